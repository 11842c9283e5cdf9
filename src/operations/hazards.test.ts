import { expect, test } from 'vitest';
import { World } from '../../test/model/world.ts';
import { hazards } from './hazards.ts';
import { canSpare } from './steps/quorum.ts';

const destroy =
  (...names: string[]) =>
  (world) =>
    names.forEach((name) => world.machines.delete(name));
const codesOf = (findings) => findings.map(({ code }) => code);

test.each([
  ['two of three members gone', destroy('c-cp-1', 'c-cp-2'), ['QUORUM_LOST']],
  ['every member emptied', (world) => world.machines.forEach((facts) => (facts.hasEtcdData = false)), ['QUORUM_LOST']],
  ['one member emptied', (world) => (world.machines.get('c-cp-3').hasEtcdData = false), []],
  ['one member and one worker gone', destroy('c-cp-3', 'c-w-1'), []],
  ['most machines gone', destroy('c-cp-3', 'c-w-1', 'c-w-2'), ['TOO_MANY_DEAD']],
  [
    'most machines gone, and the user has named one',
    (world) => {
      destroy('c-cp-3', 'c-w-1', 'c-w-2')(world);
      world.record.machines.at(-1).condemned = 'named';
    },
    [],
  ],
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
  [
    'a host that has had another name',
    (world) => Object.assign(world.machines.get('c-w-1').stamps, { cluster: 'id', machine: 'old' }),
    ['HOST_NOT_RESET'],
  ],
])('%s', async (_name, damage, codes) => {
  const world = await World.created({ controlPlane: { count: 3 }, workers: [{ name: 'w', count: 2 }] });
  damage(world);
  expect(codesOf(world.hazards())).toEqual(codes);
});

test('a command that repairs nothing refuses a cluster that has lost a machine', async () => {
  const world = await World.created({ controlPlane: { count: 3 } });
  destroy('c-cp-3')(world);
  expect(codesOf(world.hazards({ repairs: false }))).toEqual(['MACHINE_MISSING']);
});

test('a machine that runs and does not answer is not destroyed undrained, unless the user has named it', async () => {
  const world = await World.created({ workers: [{ name: 'w', count: 2 }] });
  await world.edit({ workers: [{ name: 'w', count: 1 }] });
  const seen = { ...world.observe(), problems: [{ subject: { name: 'c-w-2' }, message: 'No answer.' }] };
  seen.facts.delete('c-w-2');
  const judge = () => codesOf(hazards(world.record, seen, { isStored: true, repairs: true }));
  expect(judge()).toEqual(['HOST_UNREACHABLE_UNCONFIRMED']);
  world.record.machines.at(-1).condemned = 'named';
  expect(judge()).toEqual([]);
});

test('only apply finishes a change that was cut short', async () => {
  const world = await World.created({});
  world.machines.get('c-cp-1').interrupted = true;
  expect([world.hazards(), codesOf(world.hazards({ repairs: false }))]).toEqual([[], ['CHANGE_UNFINISHED']]);
});

test('a host that does not answer is not replaced, and is given up only with its own flag', async () => {
  const specOf = (...hosts: string[]) => ({
    provider: { ssh: {} },
    controlPlane: { hosts: ['192.0.2.1'] },
    workers: [{ name: 'w', hosts }],
  });
  const world = await World.created(specOf('192.0.2.8', '192.0.2.9'));
  const seen = world.observe();
  const problem = { code: 'SSH_TIMEOUT', severity: 'error', message: 'No answer.' };
  Object.assign(
    seen.inventory.machines.find(({ name }) => name === 'c-w-2'),
    { identity: '', state: 'unreachable', problem },
  );
  seen.facts.delete('c-w-2');
  const judge = (abandonUnreachable) =>
    codesOf(hazards(world.record, seen, { isStored: true, repairs: true, abandonUnreachable }));
  expect([judge(false), judge(true)]).toEqual([['SSH_TIMEOUT'], ['SSH_TIMEOUT']]);
  await world.edit(specOf('192.0.2.8'));
  expect([judge(false), judge(true)]).toEqual([['HOST_UNREACHABLE_UNCONFIRMED'], ['HOST_ABANDONED']]);
});

test.each([
  ['restart', 3, 2, true, true],
  ['restart', 3, 1, true, false],
  ['restart', 2, 1, true, false],
  ['restart', 1, 0, true, true],
  ['restart', 3, 0, false, false],
  ['mend', 3, 1, true, false],
  ['mend', 3, 1, false, false],
  ['mend', 3, 0, false, true],
  ['remove', 3, 2, false, true],
  ['remove', 3, 1, true, false],
  ['remove', 2, 1, true, true],
  ['remove', 1, 0, true, false],
] as const)(
  'to %s one of %i members, with %i others healthy and itself %s: %s',
  (absence, voters, others, healthy, allowed) => expect(canSpare(absence, { voters, others, healthy })).toBe(allowed),
);
