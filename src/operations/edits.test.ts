import { expect, test } from 'vitest';
import { recordOf, World } from '../../test/model/world.ts';
import { requestFor } from './roster.ts';

const hosts = ['192.0.2.1', '192.0.2.2', '192.0.2.3'];
const onHosts = (list: string[]) => ({ provider: { ssh: {} }, controlPlane: { hosts: list } });
const codesFor = async (world: World, spec: object, request?: object) =>
  (await world.edit(spec, request)).map(({ code }) => code);

test('reordering hosts changes nothing', async () => {
  const world = await World.created(onHosts(hosts));
  expect(await codesFor(world, onHosts(hosts.toReversed()))).toEqual([]);
  expect(world.plan()).toEqual([]);
});

test('hosts behind one address are told apart by their ports', async () => {
  const behind = (...ports: number[]) => ({
    ...onHosts(hosts),
    workers: [{ name: 'w', hosts: ports.map((port) => ({ address: '192.0.2.9', port, name: `w${port}` })) }],
  });
  const workers = ({ record }: World) =>
    record.machines
      .slice(3)
      .map((machine) => [machine.name, requestFor(record, machine).host?.port, !!machine.leaving]);
  const both = [
    ['w2201', 2201, false],
    ['w2202', 2202, false],
  ];
  const created = await World.created(behind(2201, 2202));
  expect(workers(created)).toEqual(both);

  const grown = await World.created(behind(2201));
  expect(await codesFor(grown, behind(2202, 2201))).toEqual([]);
  expect(workers(grown)).toEqual(both);

  expect(await codesFor(created, behind(2202))).toEqual([]);
  expect(workers(created)).toEqual([['w2201', 2201, true], both[1]]);
});

test('a host on record keeps its name, whichever port it is reached at', async () => {
  const withHosts = (...list: object[]) => ({
    ...onHosts(hosts),
    workers: [{ name: 'w', hosts: list.map((host) => ({ address: '192.0.2.9', ...host })) }],
  });
  const [one, two] = [2201, 2202].map((port) => ({ port, name: `w${port}` }));
  const edited = async (before: object[], after: object[]) =>
    codesFor(await World.created(withHosts(...before)), withHosts(...after));
  expect(await edited([one], [{ ...one, port: 22 }])).toEqual([]);
  expect(await edited([one], [two])).toEqual(['FIELD_IMMUTABLE']);
  expect(await edited([one], [two, { ...one, name: 'other' }])).toEqual(['FIELD_IMMUTABLE']);
  expect(await edited([one, two], [{ ...two, name: 'other' }])).toEqual(['FIELD_IMMUTABLE']);
});

test('the host that stands in for an endpoint cannot leave', async () => {
  expect(await codesFor(await World.created(onHosts(['192.0.2.1'])), onHosts(['192.0.2.2']))).toEqual([
    'FIELD_IMMUTABLE',
  ]);
});

test("before the first proof a worker's host can be taken out, and it can never be renamed", async () => {
  const withWorkers = (...list) => ({ ...onHosts(hosts), workers: [{ name: 'w', hosts: list }] });
  const world = new World(recordOf(withWorkers('192.0.2.8', '192.0.2.9')));
  expect(await codesFor(world, withWorkers('192.0.2.8', { address: '192.0.2.9', name: 'new' }))).toEqual([
    'FIELD_IMMUTABLE',
  ]);
  expect(await codesFor(world, withWorkers('192.0.2.8'))).toEqual([]);
  expect(world.record.machines.map(({ host }) => host)).toEqual([...hosts, '192.0.2.8']);
});

test.each([
  [{ kubernetes: { version: '1.33' } }, [], []],
  [{ kubernetes: { version: '1.32' } }, ['DOWNGRADE'], ['DOWNGRADE']],
  [{ kubernetes: { version: '1.34' } }, ['CREATION_UNFINISHED'], []],
  [{ controlPlane: { count: 3 } }, ['CREATION_UNFINISHED'], []],
  [{ kubernetes: { apiServer: { extraArgs: { v: '2' } } } }, [], []],
  [{ network: { mtu: 1400 } }, [], ['FIELD_IMMUTABLE']],
  [{ network: { pods: ['10.1.0.0/16'] } }, ['FIELD_IMMUTABLE'], ['FIELD_IMMUTABLE']],
  [{ etcd: { count: 1 } }, ['FIELD_IMMUTABLE'], ['FIELD_IMMUTABLE']],
  [onHosts(hosts), ['PROVIDER_CHANGED'], ['PROVIDER_CHANGED']],
])('%j, before the first proof and after it', async (spec, early, late) => {
  expect(await codesFor(new World(recordOf({}, '1.33.4')), spec)).toEqual(early);
  expect(await codesFor(await World.created({}, '1.33.4'), spec)).toEqual(late);
});

test('a whole group goes only with its own flag', async () => {
  const world = await World.created({ workers: [{ name: 'w' }] });
  expect(await codesFor(world, {})).toEqual(['GROUP_REMOVAL_UNCONFIRMED']);
  expect(await codesFor(world, {}, { dropGroups: true })).toEqual([]);
});

test.each([
  [false, []],
  [true, ['DOWNGRADE']],
])('the earlier version can be put back in the file until the hop is committed: %s', async (committed, codes) => {
  const world = await World.created({}, '1.33.4');
  Object.assign(world.record, { version: '1.34.3', upgrade: { from: { version: '1.33.4' }, committed } });
  expect(await codesFor(world, { kubernetes: { version: '1.33' } })).toEqual(codes);
});

test('the control plane whose own address is the endpoint cannot leave', async () => {
  const behind = (list: string[]) => ({ ...onHosts(list), endpoint: { host: hosts[1], type: 'external' } });
  const world = await World.created(behind(hosts));
  for (const machine of world.record.machines) machine.addresses = [machine.host];
  expect(await codesFor(world, behind(hosts.slice(0, 1)))).toEqual(['FIELD_IMMUTABLE']);
  expect(await codesFor(world, behind(hosts.slice(1, 2)))).toEqual([]);
});
