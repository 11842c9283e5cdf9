import { expect, test } from 'vitest';
import { recordOf, World } from '../../test/model/world.ts';
import { parseSpec } from '../spec/load.ts';
import { hazards } from './hazards.ts';
import { planSteps } from './planner/index.ts';
import { leftOut } from './release-addons.ts';
import { providerWarnings } from './rotate/credentials.ts';
import { specInForce } from './spec-in-force.ts';

const cluster = (worker: object = {}, vsphere: object = {}) => ({
  provider: { vsphere },
  workers: [{ name: 'w', count: 1, ...worker }],
});
const codesOf = (findings: readonly { code: string }[]) => findings.map(({ code }) => code);
const planned = (world: World, seen: any) => planSteps(world.record, seen, {} as any, { changes: true });

test.for<[string, object]>([
  ['image', { machine: { image: 'other' } }],
  ['accounts', { os: { users: [{ name: 'ops' }] } }],
])("an edit of a group's %s replaces its machines", async ([, edit]) => {
  const world = await World.created(cluster());
  expect(await world.edit(cluster(edit))).toEqual([]);
  await world.apply();
  expect([...world.machines.keys()]).toEqual(['c-cp-1', 'c-w-2']);
});

test('a worker whose group has no rollout is removed only once its successor serves', async () => {
  const world = await World.created(cluster());
  await world.edit(cluster({ machine: { cpus: 8 } }));
  const removal = planned(world, world.observe()).find(({ id }) => id === 'retire/c-w-1');
  expect(removal?.needs).toContain('settle/c-w-2');
});

test('an unfinished cluster may change the image of a machine that never came up, and of no other', async () => {
  const world = new World(recordOf(cluster()));
  world.record.machines[0].identity = 'made';
  const machine = { image: 'other' };
  expect(codesOf(await world.edit({ ...cluster(), controlPlane: { machine } }))).toEqual(['CREATION_UNFINISHED']);
  expect(await world.edit(cluster({ machine }))).toEqual([]);
  expect(world.record.machines.map(({ name, leaving }: any) => leaving ?? name)).toEqual(['c-cp-1', 'c-w-1']);
});

test("nodes keep waiting for a cloud controller, whoever's it is", async () => {
  const world = await World.created(cluster());
  expect(await world.edit(cluster({}, { cloudController: 'external' }))).toEqual([]);
  expect(codesOf(await world.edit(cluster({}, { cloudController: false })))).toEqual(['FIELD_IMMUTABLE']);
});

test('the control plane whose address is the endpoint is not replaced', async () => {
  const world = await World.created(cluster());
  world.record.machines[0].addresses = ['192.0.2.1'];
  world.record.infrastructure = { endpoint: { host: '192.0.2.1', port: 6443 } };
  await world.edit({ ...cluster(), controlPlane: { machine: { cpus: 8 } } });
  expect(codesOf(hazards(world.record, world.observe(), { isStored: true, repairs: true }))).toEqual([
    'ENDPOINT_IS_MACHINE',
  ]);
});

test('nothing is removed while a bastion that is down hides the machines', async () => {
  const world = await World.created(cluster());
  await world.edit(cluster({ count: 0 }));
  const seen = world.observe();
  for (const machine of seen.inventory.machines) machine.state = 'unreachable';
  const hidden = { ...seen, facts: new Map(), inventory: { ...seen.inventory, infrastructure: undefined } };
  expect(planned(world, hidden).map(({ id }) => id)).toEqual(['infrastructure', 'look-again']);
});

test('an address that the provider chose floats, and the published one is in the certificate', () => {
  const [endpoint, published] = ['10.0.0.9', '192.0.2.9'].map((host) => ({ host, port: 6443 }));
  const spec = specInForce({ ...recordOf(cluster()), infrastructure: { endpoint, published, floating: true } });
  expect(spec).toMatchObject({ endpoint: { ...endpoint, type: 'floating' }, kubernetes: { certSANs: ['192.0.2.9'] } });
});

test("an export and a rotation of credentials name the provider's add-ons that they pass over", () => {
  const namesOf = (findings: readonly any[]) => findings.map(({ subject }) => subject.name);
  const exported = (spec: object) =>
    namesOf(leftOut(parseSpec(JSON.stringify({ metadata: { name: 'c' }, spec }), 'f')));
  expect(exported(cluster())).toEqual(['cloud-controller', 'csi']);
  expect(exported(cluster({}, { cloudController: 'external' }))).toEqual(['csi']);
  expect(exported({ ...cluster(), addons: [{ name: 'csi', manifest: 'csi.yaml' }] })).toEqual(['cloud-controller']);
  expect(exported({})).toEqual([]);
  const addons = { wanted: [{ name: 'csi' }] };
  expect(namesOf(providerWarnings({ ...recordOf(cluster()), addons }))).toEqual(['csi']);
  expect(providerWarnings({ ...recordOf({}), addons })).toEqual([]);
});
