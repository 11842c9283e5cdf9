import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { runSteps } from '../engine/run.ts';
import { parseFacts } from '../host/facts.ts';
import { refuseOnErrors } from '../model/error.ts';
import { parseCluster } from '../spec/load.ts';
import { refusedEdits } from './edits.ts';
import { hazards } from './hazards.ts';
import { planSteps } from './planner.ts';
import { controlPlanesOf, etcdMembersOf, extendRoster, nodesOf } from './roster.ts';
import { configuredStamp, preparedStamp } from './stamps.ts';

const clusterOf = (spec: object) => parseCluster({ metadata: { name: 'c' }, spec });

function recordOf(spec: object): any {
  const cluster = clusterOf(spec);
  const machines = extendRoster(cluster, []);
  return {
    id: 'id',
    phase: 'creating',
    generation: 0,
    cluster,
    attachments: {},
    version: '1.34.3',
    releaseSource: 'packages',
    machines,
    etcd: { founders: [], formed: false },
  };
}

/** A cluster in memory that refuses work which comes too early, as a real one would. */
class World {
  machines = new Map<string, any>();
  nodes = new Map<string, any>();
  installed = new Set<string>();
  foundings = 0;
  /** How many more pieces of work succeed. The one after those fails, before or after its effect. */
  budget = Infinity;
  failsAfterEffect = false;
  record: any;

  constructor(record) {
    this.record = record;
  }

  facts = ({ name }) => this.machines.get(name);
  apiIsUp = () =>
    etcdMembersOf(this.record).every((member) => this.facts(member)?.hasEtcdManifest) &&
    controlPlanesOf(this.record).some((machine) => this.facts(machine)?.kubeletActive);

  observe(): any {
    const machines = [...this.machines.keys()].map((name) => ({
      name,
      identity: name,
      addresses: [],
      state: 'running',
    }));
    const api = this.record.initialized && {
      nodes: new Map(this.nodes),
      installed: new Set(this.installed),
      awaitingCertificate: new Set(),
    };
    return {
      inventory: { machines, infrastructure: this.record.infrastructure, namesakes: [] },
      facts: structuredClone(this.machines),
      api,
      problems: [],
    };
  }

  work(): any {
    const { record, facts } = this;
    const need = (condition) => expect(condition).toBeTruthy();
    const effects = {
      fetchRelease: () => undefined,
      ensureInfrastructure: () => (record.infrastructure = {}),
      ensureMachine: (machine) => {
        need(record.infrastructure);
        if (!facts(machine)) this.machines.set(machine.name, parseFacts(''));
        machine.identity = machine.name;
      },
      prepare: (machine) =>
        (Object.assign(facts(machine), { containerdActive: true }).stamps.prepared = preparedStamp(record, machine)),
      configure: (machine) => {
        need(facts(machine).containerdActive);
        Object.assign(facts(machine), { kubeletActive: false, hasEtcdManifest: false }).stamps.configured =
          configuredStamp(record);
      },
      foundEtcd: () => {
        for (const member of etcdMembersOf(record))
          need(facts(member).stamps.configured && (facts(member).hasEtcdData = true));
        this.foundings++;
        record.etcd.formed = true;
      },
      releaseEtcd: (machine) => need(record.etcd.formed && (facts(machine).hasEtcdManifest = true)),
      startComponents: async (machine, { signal }) => {
        need(facts(machine).stamps.configured && (facts(machine).kubeletActive = true));
        while (!this.apiIsUp()) await new Promise(setImmediate).then(() => signal.throwIfAborted());
      },
      initialize: () => need(this.apiIsUp() && (record.initialized = configuredStamp(record))),
      installCore: (addon) => need(this.apiIsUp() && this.installed.add(addon)),
      join: (machine) => {
        need(record.initialized && facts(machine).containerdActive);
        Object.assign(facts(machine), { kubeletActive: true, hasKubeletCredentials: true });
        this.nodes.set(machine.name, { metadata: {} });
      },
      register: (machine) =>
        need(
          this.apiIsUp() &&
            facts(machine).kubeletActive &&
            this.nodes.set(machine.name, { metadata: { labels: { 'slipway.dev/group': 'x' } } }),
        ),
    };
    const failing =
      (effect) =>
      async (...args) => {
        const fails = this.budget-- <= 0;
        if (!fails || this.failsAfterEffect) await effect(...args);
        if (fails) throw new Error('killed');
      };
    return Object.fromEntries(Object.entries(effects).map(([name, effect]) => [name, failing(effect)]));
  }

  plan = () => planSteps(this.record, this.observe(), this.work());

  async apply() {
    refuseOnErrors(hazards(this.record, this.observe(), true));
    await runSteps(this.plan(), { signal: AbortSignal.timeout(5000), emit: () => undefined });
    this.record.phase = 'created';
    for (const machine of this.record.machines) machine.proven = true;
  }
}

async function created(spec: object) {
  const world = new World(recordOf(spec));
  await world.apply();
  return world;
}

test('whatever the shape and wherever it is cut short, a create ends whole, founded once, with nothing left to do', async () => {
  const shape = fc.record({
    controlPlane: fc.record({ count: fc.constantFrom(1, 3) }),
    etcd: fc.option(fc.record({ count: fc.constantFrom(1, 3) }), { nil: undefined }),
    workers: fc.tuple(fc.record({ name: fc.constant('w'), count: fc.nat(3) })),
  });
  const kills = fc.array(fc.tuple(fc.nat(25), fc.boolean()), { maxLength: 4 });
  await fc.assert(
    fc.asyncProperty(shape, kills, async (spec, moments) => {
      const world = new World(recordOf(spec));
      for (const [budget, failsAfterEffect] of moments) {
        await Object.assign(world, { budget, failsAfterEffect })
          .apply()
          .catch((error) => error.message === 'killed' || Promise.reject(error));
      }
      await Object.assign(world, { budget: Infinity }).apply();
      expect([world.foundings, world.installed.size, world.nodes.size]).toEqual([1, 3, nodesOf(world.record).length]);
      expect([...world.machines.values()].every(({ kubeletActive }) => kubeletActive)).toBe(true);
      expect(world.plan()).toEqual([]);
    }),
    { seed: 3, numRuns: 300 },
  );
});

test('a new worker is the only machine that is worked on', async () => {
  const world = await created({ controlPlane: { count: 3 }, workers: [{ name: 'w', count: 2 }] });
  const cluster = clusterOf({ controlPlane: { count: 3 }, workers: [{ name: 'w', count: 3 }] });
  Object.assign(world.record, { cluster, machines: extendRoster(cluster, world.record.machines) });
  expect(world.plan().map(({ id }) => id)).toEqual([
    'release',
    'machine/c-w-3',
    'prepare/c-w-3',
    'join/c-w-3',
    'register/c-w-3',
  ]);
});

test('while the API is silent, nothing is taken to be missing from it', async () => {
  const world = await created({ workers: [{ name: 'w' }] });
  expect(planSteps(world.record, { ...world.observe(), api: undefined }, world.work()).map(({ id }) => id)).toEqual([
    'look-again',
  ]);
});

test('a stopped runtime is started although the API is silent for it', async () => {
  const world = await created({});
  world.machines.get('c-cp-1').containerdActive = false;
  const steps = planSteps(world.record, { ...world.observe(), api: undefined }, world.work());
  expect(steps.map(({ id }) => id)).toEqual(['release', 'prepare/c-cp-1', 'look-again']);
});

describe('hazards', () => {
  test.each([
    [
      'two of three members gone',
      (world) => ['c-cp-1', 'c-cp-2'].map((name) => world.machines.delete(name)),
      ['QUORUM_LOST'],
    ],
    [
      'every member emptied',
      (world) => world.machines.forEach((facts) => (facts.hasEtcdData = false)),
      ['QUORUM_LOST'],
    ],
    ['one member emptied', (world) => (world.machines.get('c-cp-3').hasEtcdData = false), ['ETCD_MEMBER_EMPTY']],
    [
      'a newer generation',
      (world) => Object.assign(world.machines.get('c-cp-1').stamps, { cluster: 'id', generation: '1' }),
      ['STATE_STALE'],
    ],
    [
      'an upgrade by hand',
      (world) => (world.nodes.get('c-cp-1').status = { nodeInfo: { kubeletVersion: 'v1.35.0' } }),
      ['VERSION_DRIFT'],
    ],
    ['one member gone', (world) => world.machines.delete('c-cp-3'), ['MACHINE_MISSING']],
    [
      'another machine under a known name',
      (world) => (world.record.machines[0].identity = 'earlier'),
      ['MACHINE_REPLACED'],
    ],
    [
      "another cluster's host",
      (world) => (world.machines.get('c-cp-1').stamps.cluster = 'other'),
      ['HOST_IN_OTHER_CLUSTER'],
    ],
  ])('%s', async (_name, damage, codes) => {
    const world = await created({ controlPlane: { count: 3 } });
    damage(world);
    expect(hazards(world.record, world.observe(), true).map(({ code }) => code)).toEqual(codes);
  });
});

describe('edits', () => {
  const hosts = ['192.0.2.1', '192.0.2.2', '192.0.2.3'];
  const onHosts = (list) => ({ provider: { ssh: {} }, controlPlane: { hosts: list } });
  const codesFor = (stored, spec) =>
    refusedEdits(stored, { cluster: clusterOf(spec), attachments: {}, source: undefined }).map(({ code }) => code);

  test('reordering hosts changes nothing', () => {
    const stored = recordOf(onHosts(hosts));
    expect(codesFor(stored, onHosts(hosts.toReversed()))).toEqual([]);
    expect(extendRoster(clusterOf(onHosts(hosts.toReversed())), stored.machines)).toEqual(stored.machines);
  });

  test("a worker's host can be taken out until it has been proven, and cannot be renamed", () => {
    const withWorkers = (...list) => ({ ...onHosts(hosts), workers: [{ name: 'w', hosts: list }] });
    const stored = recordOf(withWorkers('192.0.2.8', '192.0.2.9'));
    expect(codesFor(stored, withWorkers('192.0.2.8', { address: '192.0.2.9', name: 'new' }))).toEqual([
      'FIELD_IMMUTABLE',
    ]);
    expect(codesFor(stored, withWorkers('192.0.2.8'))).toEqual([]);
    expect(extendRoster(clusterOf(withWorkers('192.0.2.8')), stored.machines)).toEqual(stored.machines.slice(0, 4));
    stored.machines[4].proven = true;
    expect(codesFor(stored, withWorkers('192.0.2.8'))).toEqual(['CHANGE_UNSUPPORTED']);
  });

  test('settings can be corrected until the first proof, and not silently ignored after it', async () => {
    const edit = { kubernetes: { apiServer: { extraArgs: { v: '2' } } } };
    expect(codesFor(recordOf({}), edit)).toEqual([]);
    expect(codesFor((await created({})).record, edit)).toEqual(['CHANGE_UNSUPPORTED']);
  });

  test.each([
    [{ kubernetes: { version: '1.34' } }, []],
    [{ kubernetes: { version: '1.33' } }, ['CHANGE_UNSUPPORTED']],
    [{ controlPlane: { count: 3 } }, ['CHANGE_UNSUPPORTED']],
    [{ network: { pods: ['10.1.0.0/16'] } }, ['FIELD_IMMUTABLE']],
    [onHosts(hosts), ['PROVIDER_CHANGED']],
  ])('%j', (spec, codes) => expect(codesFor(recordOf({}), spec)).toEqual(codes));
});
