import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import type { Result } from '../bed/cli.ts';
import type { Dice } from './dice.ts';
import type { Fault } from './faults.ts';
import type { LivingCluster } from './living-cluster.ts';
import { nodesOf, podmanLines } from './podman.ts';
import { assertProven } from './soak.ts';
import type { User } from './user.ts';

export interface Turn {
  readonly living: LivingCluster;
  readonly name: string;
  readonly user: User;
  readonly dice: Dice;
  readonly fault: Fault;
}

/** Runs a command under the turn's fault. `length` is as in `Attack`. */
const attacked = ({ user, dice, fault }: Turn, length: number, ...args: string[]): Promise<Result | undefined> =>
  user.runUnder({ fault, dice, length }, ...args);

async function edit(turn: Turn, length: number, change: Partial<LivingCluster['shape']>): Promise<void> {
  turn.living.edit(change);
  assertProven(await attacked(turn, length, 'apply', '-f', turn.living.cluster.file, '--yes'));
}

const bootsOf = (...nodes: string[]) => podmanLines('inspect', '--format={{.State.StartedAt}}', ...nodes);

function assertAllChanged(what: string, before: string[], now: string[]): void {
  assert(now.length > 0 && !now.some((each) => before.includes(each)), `${what} did not all change: ${now}`);
}

/** Each does one thing to the cluster, and asserts what is special to it. `LivingCluster` checks all the rest. */
export const OPERATIONS: Record<string, (turn: Turn) => Promise<void>> = {
  'scale-control-planes': (turn) =>
    turn.living.shape.controlPlanes === 1
      ? edit(turn, 1.5, { controlPlanes: 3 })
      : edit(turn, 0.8, { controlPlanes: 1 }),

  'scale-workers': (turn) =>
    turn.living.shape.workers === 0 ? edit(turn, 0.5, { workers: 1 }) : edit(turn, 0.3, { workers: 0 }),

  setting: (turn) =>
    edit(turn, 0.6 * turn.living.shape.controlPlanes, { eventHours: turn.living.shape.eventHours + 1 }),

  upgrade: (turn) => edit(turn, 0.5 + turn.living.shape.controlPlanes, { version: '1.34.3' }),

  async replace({ name, user, dice, fault }) {
    const node = dice.pick(await nodesOf(name));
    const attack = { fault, dice, length: node.includes('-cp-') ? 1.2 : 0.7, alreadyDone: 'MACHINE_NOT_FOUND' };
    const result = await user.runUnder(attack, 'machine', 'replace', name, node, '--yes');
    assertProven(result ?? (await user.run('verify', name)));
    assert(!(await nodesOf(name)).includes(node), `${node} is still there.`);
  },

  async reboot(turn) {
    const node = turn.dice.pick(await nodesOf(turn.name));
    const before = await bootsOf(node);
    assertProven(await attacked(turn, 0.8, 'machine', 'reboot', turn.name, node, '--yes'));
    assertAllChanged(`The start of ${node}`, before, await bootsOf(node));
  },

  async backup(turn) {
    const { living, name, user } = turn;
    const { location } = (await attacked(turn, 0.06, 'backup', name, '--to', living.backups))!.json;
    const files = readdirSync(living.backups);
    assert(files.some((file) => location.endsWith(file)) && files.every((file) => file.endsWith('.age')), `${files}`);
    assertProven(await user.run('verify', name));
  },

  async restore(turn) {
    const { living, name, user } = turn;
    await user.run('backup', name, '--to', living.backups);
    await living.writeDoomed();
    assertProven(await attacked(turn, 1, 'restore', name, '--from', living.backups, '--yes'));
  },

  async 'certs-renew'(turn) {
    const { living, name } = turn;
    const before = await living.servedSerials();
    assertProven(await attacked(turn, 0.7 * living.shape.controlPlanes, 'certs', 'renew', name, '--yes'));
    assertAllChanged("The API servers' certificates", before, await living.servedSerials());
  },

  async 'stop-start'(turn) {
    const { name, user, dice } = turn;
    await user.runUnder({ fault: dice.pick(['kill', 'interrupt', undefined]), dice, length: 0.3 }, 'stop', name);
    assert.deepEqual(await nodesOf(name, '--filter=status=running'), []);
    assertProven(await attacked(turn, 0.7, 'start', name));
  },

  verify: async (turn) => assertProven(await attacked(turn, 0.15, 'verify', turn.name)),
};
