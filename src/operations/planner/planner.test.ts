import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { recordOf, World } from '../../../test/model/world.ts';
import { reviseRoster } from '../revise.ts';
import { etcdMembersOf, nodesOf } from '../roster.ts';
import { planSteps } from './index.ts';

const kills = (most: number) => fc.array(fc.tuple(fc.nat(most), fc.boolean()), { maxLength: 4 });
const idsOf = (steps) => steps.map(({ id }) => id);
const changesOf = (world) =>
  world
    .plan()
    .flatMap(({ change }) => (change?.subject.kind === 'Machine' ? `${change.subject.name} ${change.disruption}` : []));
const HA = { controlPlane: { count: 3 }, workers: [{ name: 'w', count: 2 }] };

test('whatever the shape and wherever it is cut short, a create ends whole, founded once, with nothing left to do', async () => {
  const shape = fc.record({
    controlPlane: fc.record({ count: fc.constantFrom(1, 3) }),
    etcd: fc.option(fc.record({ count: fc.constantFrom(1, 3) }), { nil: undefined }),
    workers: fc.tuple(fc.record({ name: fc.constant('w'), count: fc.nat(3) })),
  });
  await fc.assert(
    fc.asyncProperty(shape, kills(25), async (spec, moments) => {
      const world = new World(recordOf(spec));
      await world.applyThrough(moments);
      expect([world.foundings, world.installed.size, world.nodes.size]).toEqual([1, 3, nodesOf(world.record).length]);
      expect([...world.machines.values()].every(({ kubeletActive }) => kubeletActive)).toBe(true);
      expect(world.plan()).toEqual([]);
    }),
    { seed: 3, numRuns: 200 },
  );
});

test('whatever the edit and wherever it is cut short, a change keeps the quorum and the skew, and ends as the spec says', async () => {
  const rollout = fc.constantFrom({}, { strategy: 'replace' });
  const servers = fc.record({ count: fc.constantFrom(1, 3, 5), rollout });
  const specs = (external: boolean, ...versions: string[]) =>
    fc.record({
      kubernetes: fc.record({ version: fc.constantFrom(...versions), certSANs: fc.subarray(['a.example']) }),
      controlPlane: servers,
      ...(external && { etcd: servers }),
      workers: fc
        .subarray(['a', 'b'])
        .chain((names) =>
          fc.tuple(...names.map((name) => fc.record({ name: fc.constant(name), count: fc.nat(3), rollout }))),
        ),
    });
  const edit = fc
    .boolean()
    .chain((external) => fc.tuple(specs(external, '1.32'), specs(external, '1.32', '1.33', '1.34')));
  const source = fc.constantFrom(['1.32.3', 'packages'], ['1.32.11', 'upstream']);
  await fc.assert(
    fc.asyncProperty(edit, source, kills(40), fc.boolean(), async ([before, after], release, moments, loses) => {
      const world = await World.created(before, ...release);
      if (loses && world.members.size > 1) world.machines.delete([...world.members][0]!);
      await world.applyThrough(moments, after, { dropGroups: true });
      const { record } = world;
      const size =
        after.controlPlane.count +
        ((after as any).etcd?.count ?? 0) +
        after.workers.reduce((sum, { count }) => sum + count, 0);
      expect([world.machines.size, record.machines.length, world.foundings]).toEqual([size, size, 1]);
      expect(world.members).toEqual(new Set(etcdMembersOf(record).map(({ name }) => name)));
      for (const { runs, store } of world.machines.values()) {
        expect(runs).toMatch(after.kubernetes.version);
        expect(new Set(store ?? world.etcdAddresses())).toEqual(world.etcdAddresses());
      }
      await world.edit();
      expect(idsOf(world.plan())).toEqual([]);
    }),
    { seed: 5, numRuns: 150 },
  );
}, 60_000);

test('replaced workers stay within the surge and the unavailable limits', async () => {
  const limits = fc.tuple(fc.nat(3), fc.nat(3)).filter(([surge, unavailable]) => surge + unavailable > 0);
  await fc.assert(
    fc.asyncProperty(
      fc.integer({ min: 1, max: 6 }),
      limits,
      kills(30),
      async (count, [maxSurge, maxUnavailable], moments) => {
        const workers = [{ name: 'w', count, rollout: { strategy: 'replace', maxSurge, maxUnavailable } }];
        const world = await World.created({ workers }, '1.33.4');
        world.watch = () => {
          expect(world.all('worker').length).toBeLessThanOrEqual(count + maxSurge);
          expect(world.all('worker').filter(({ kubeletActive }) => kubeletActive).length).toBeGreaterThanOrEqual(
            count - maxUnavailable,
          );
        };
        await world.applyThrough(moments, { kubernetes: { version: '1.34' }, workers });
        expect([...world.machines.keys()]).not.toContain('c-w-1');
      },
    ),
    { seed: 7, numRuns: 150 },
  );
}, 60_000);

test('workers are upgraded in place as many at once as maxUnavailable allows', async () => {
  const workers = [{ name: 'w', count: 5, rollout: { maxUnavailable: 2 } }];
  const world = await World.created({ workers }, '1.33.4');
  const counts: number[] = [];
  world.watch = () => void counts.push(world.all('worker').filter(({ out }) => out).length);
  await world.apply({ kubernetes: { version: '1.34' }, workers });
  expect(Math.max(...counts)).toBe(2);
});

test("minors are walked in turn, each after a snapshot, with etcd's required patch before its next minor", async () => {
  const world = await World.created(HA, '1.32.11', 'upstream');
  await world.apply({ ...HA, kubernetes: { version: '1.35' } });
  expect(world.snapshots).toEqual(['1.33.7', '3.5.32-0', '1.34.3', '1.35.3']);
});

test('a new worker is the only machine that is worked on', async () => {
  const world = await World.created(HA);
  await world.edit({ ...HA, workers: [{ name: 'w', count: 3 }] });
  expect(idsOf(world.plan())).toEqual([
    'release',
    ...['machine', 'prepare', 'join', 'register', 'settle'].map((kind) => `${kind}/c-w-3`),
  ]);
});

describe('only what is affected is rolled', () => {
  const planes = (disruption: string) => [1, 2, 3].map((number) => `c-cp-${number} ${disruption}`);
  const workers = (disruption: string) => [1, 2].map((number) => `c-w-${number} ${disruption}`);
  const group = (more: object) => ({ workers: [{ name: 'w', count: 2, ...more }] });
  test.each([
    [{ kubernetes: { certSANs: ['api.example'] } }, planes('restart')],
    [group({ kubelet: { extraArgs: { v: '3' } } }), workers('drain')],
    [group({ files: [{ path: '/etc/x', content: 'x' }] }), workers('restart')],
    [group({ labels: { a: 'b' } }), workers('none')],
    [group({ taints: [{ key: 'a', effect: 'NoExecute' }] }), workers('drain')],
    [group({ rollout: { maxUnavailable: 2 } }), []],
    [{ proxy: { http: 'http://proxy.example' } }, [...planes('restart'), ...workers('restart')]],
  ])('%j', async (edit, changes) => {
    const world = await World.created(HA);
    await world.edit({ ...HA, ...edit });
    expect(changesOf(world)).toEqual(changes);
  });

  test('and the only control plane is an outage', async () => {
    const world = await World.created({});
    await world.edit({ kubernetes: { certSANs: ['api.example'] } });
    expect(changesOf(world)).toEqual(['c-cp-1 outage']);
  });
});

test('a machine that was left half changed goes first, and is mended even while the API is silent for it', async () => {
  const world = await World.created(HA);
  Object.assign(world.machines.get('c-cp-3'), { interrupted: true, kubeletActive: false });
  await world.edit({ ...HA, kubernetes: { certSANs: ['api.example'] } });
  expect(changesOf(world)).toEqual(['c-cp-3 drain', 'c-cp-1 restart', 'c-cp-2 restart']);
  const blind = planSteps(world.record, { ...world.observe(), api: undefined }, world.work(), { changes: true });
  expect(idsOf(blind)).toEqual(['roll/c-cp-3', 'look-again']);
});

test('a command that only starts things carries out no pending change', async () => {
  const world = await World.created(HA, '1.33.4');
  await world.edit({ controlPlane: { count: 1 }, workers: [{ name: 'w', count: 3 }], kubernetes: { version: '1.34' } });
  expect(world.plan({ changes: false })).toEqual([]);
});

test('undoing an edit takes back a removal that has not begun', async () => {
  const world = await World.created(HA);
  await world.edit({ ...HA, controlPlane: { count: 1 } });
  expect(changesOf(world)).toEqual(['c-cp-2 drain', 'c-cp-3 drain']);
  await world.edit(HA);
  expect(world.plan()).toEqual([]);
});

test('with etcd on machines of its own, the only control plane is replaced without an API', async () => {
  const world = await World.created({ etcd: { count: 1 } });
  world.machines.delete('c-cp-1');
  await world.apply();
  expect([...world.nodes.keys()]).toEqual(['c-cp-2']);
});

test('an emptied member joins again under its name', async () => {
  const world = await World.created(HA);
  world.machines.get('c-cp-2').hasEtcdData = false;
  expect(changesOf(world)).toEqual(['c-cp-2 restart']);
});

test('hosts that are replaced are reset and come back one at a time', async () => {
  const hosts = (from: number) => ({ hosts: [0, 1, 2].map((index) => `192.0.2.${from + index}`) });
  const spec = { provider: { ssh: {} }, endpoint: { host: '192.0.2.100' }, controlPlane: hosts(1), etcd: hosts(11) };
  const world = await World.created(spec);
  const before = new Set(world.machines.values());
  for (const machine of world.record.machines) machine.condemned = 'all';
  world.record.machines = reviseRoster(world.record);
  world.watch = () => expect(world.machines.size).toBeGreaterThanOrEqual(5);
  await world.apply(undefined, { keepsReplacements: true });
  expect([...world.machines.values()].filter((machine) => !before.has(machine))).toHaveLength(6);
  expect(world.plan()).toEqual([]);
});

test('a leaving host that another cluster has taken over is neither drained nor stopped', async () => {
  const specOf = (...hosts: string[]) => ({
    provider: { ssh: {} },
    controlPlane: { hosts: ['192.0.2.1'] },
    workers: [{ name: 'w', hosts }],
  });
  const world = await World.created(specOf('192.0.2.8', '192.0.2.9'));
  world.machines.get('c-w-2').stamps.cluster = 'other';
  await world.edit(specOf('192.0.2.8'));
  const retire = vi.fn();
  await planSteps(world.record, world.observe(), { ...world.work(), retire }, { changes: true })[0]!.run({} as any);
  expect(retire.mock.calls).toMatchObject([[{ name: 'c-w-2' }, {}, 'idle']]);
});

test("the API servers follow etcd's hosts when those keep their names at new addresses", async () => {
  const specOf = (from: number) => ({
    provider: { ssh: {} },
    controlPlane: { hosts: ['192.0.2.1'] },
    etcd: { hosts: ['a', 'b', 'c'].map((name, index) => ({ name, address: `192.0.2.${from + index}` })) },
  });
  const world = await World.created(specOf(10));
  await world.apply(specOf(20));
  expect(world.machines.get('c-cp-1').store).toEqual(['192.0.2.20', '192.0.2.21', '192.0.2.22']);
});

test('a broken control plane goes before its successor comes, unwoken, and a plain apply spares it', async () => {
  const world = await World.created(HA);
  world.record.machines[1].condemned = 'named';
  world.record.machines = reviseRoster(world.record);
  const firstSteps = (seen) => idsOf(planSteps(world.record, seen, world.work(), { changes: true })).slice(1, 3);
  expect(firstSteps(world.observe())).toEqual(['machine/c-cp-4', 'prepare/c-cp-4']);
  expect(firstSteps({ ...world.observe(), ailing: new Set(['c-cp-2']) })).toEqual(['retire/c-cp-2', 'machine/c-cp-4']);
  const seen = world.observe();
  seen.facts.get('c-cp-2').kubeletActive = false;
  expect(firstSteps(seen)).toEqual(['retire/c-cp-2', 'machine/c-cp-4']);
  await world.apply();
  expect([...world.members]).toEqual(['c-cp-1', 'c-cp-2', 'c-cp-3']);
});

test('a plan that has to look again lists what waits for that', async () => {
  const world = await World.created(HA, '1.33.4');
  await world.edit({ ...HA, workers: [{ name: 'w' }], kubernetes: { version: '1.34' } });
  const [step] = planSteps(world.record, { ...world.observe(), api: undefined }, world.work(), { changes: true });
  expect(step?.change).toMatchObject({ disruption: 'drain', reason: expect.stringMatching(/1\.34\.3; remove c-w-2/) });
});

test('while the API is silent, nothing is taken to be missing from it', async () => {
  const world = await World.created({ workers: [{ name: 'w' }] });
  const seen = { ...world.observe(), api: undefined };
  expect(idsOf(planSteps(world.record, seen, world.work(), { changes: true }))).toEqual(['look-again']);
});

test('a stopped runtime is started although the API is silent for it', async () => {
  const world = await World.created({});
  world.machines.get('c-cp-1').containerdActive = false;
  const seen = { ...world.observe(), api: undefined };
  expect(idsOf(planSteps(world.record, seen, world.work(), { changes: true }))).toEqual(['wake/c-cp-1', 'look-again']);
});
