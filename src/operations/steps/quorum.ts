import type { Task } from '../../engine/step.ts';
import { waitUntil } from '../../engine/wait.ts';
import type { EtcdClient, EtcdMember, EtcdStatus } from '../../kube/etcd.ts';
import { SlipwayError } from '../../model/error.ts';
import { machineSubject } from '../../model/finding.ts';
import type { MachineRecord } from '../../state/record.ts';
import { within } from '../../util/deadline.ts';
import { peerUrlOf } from '../clients.ts';
import { confirmGeneration } from '../generation.ts';
import { controlPlanesOf, etcdMembersOf, isEtcdMember, isSettled, isStaying } from '../roster.ts';
import type { Session } from '../session.ts';
import { whyNotServing } from './control-plane.ts';

const ANSWER_DEADLINE_MS = 3000;
/** Long enough for an election, or for a member that has just been started. */
const PATIENCE_MS = 45_000;

/** A member that has just served a linearizable read, and so votes in a working quorum. */
export interface Voter {
  readonly machine: MachineRecord;
  readonly client: EtcdClient;
  readonly status: EtcdStatus;
}

export async function healthyVoters(session: Session, outer: AbortSignal): Promise<Voter[]> {
  const signal = within(outer, ANSWER_DEADLINE_MS);
  const reachable = etcdMembersOf(session.record).filter((machine) => machine.addresses && !session.outage(machine));
  const answers = await Promise.allSettled(
    reachable.map(async (machine): Promise<Voter> => {
      const client = await session.clients.etcd(machine);
      await client.read(signal);
      return { machine, client, status: await client.status(signal) };
    }),
  );
  outer.throwIfAborted();
  return answers.flatMap((answer) => (answer.status === 'fulfilled' ? [answer.value] : []));
}

/** A healthy member, other than the one on `apart`. The error is transient while there is none. */
export async function someVoter(session: Session, signal: AbortSignal, apart?: MachineRecord): Promise<Voter> {
  const voter = (await healthyVoters(session, signal)).find(({ machine }) => machine !== apart);
  if (voter) return voter;
  throw new SlipwayError('No member of etcd answers with a quorum.', {
    code: 'QUORUM_AT_RISK',
    fix: `Bring etcd's machines back, then repeat the command. If they are lost, run \`slipway restore ${session.name}\`.`,
    transient: true,
  });
}

export const memberOn = (machine: MachineRecord, members: readonly EtcdMember[]): EtcdMember | undefined =>
  machine.addresses && members.find(({ peerUrls }) => peerUrls.includes(peerUrlOf(machine)));

/** `mend` is a restart of a machine that may not be serving as it is. */
export type Absence = 'restart' | 'mend' | 'remove';

/** Whether etcd goes on without a member. `others` counts the healthy voters apart from it. */
export function canSpare(
  absence: Absence,
  { voters, others, healthy }: { voters: number; others: number; healthy: boolean },
): boolean {
  if (absence === 'remove') return others > (voters - 1) / 2;
  // The only member has no quorum to keep, and the plan has called that an outage.
  return voters === 1 || others > voters / 2 || (absence === 'mend' && !healthy && others === 0);
}

async function etcdObjection(
  session: Session,
  machine: MachineRecord,
  absence: Absence,
  signal: AbortSignal,
): Promise<string | undefined> {
  const healthy = await healthyVoters(session, signal);
  const members = await healthy[0]?.client.members(signal);
  const own = members && memberOn(machine, members);
  if (members && (!own || own.isLearner)) return undefined;
  const expected = etcdMembersOf(session.record).filter((each) => each === machine || isSettled(each));
  const voters =
    members?.filter(({ isLearner }) => !isLearner).map(({ name, id }) => name || id) ??
    expected.map(({ name }) => name);
  const others = healthy.map((voter) => voter.machine.name).filter((name) => name !== machine.name);
  const count = { voters: voters.length, others: others.length, healthy: healthy.length > others.length };
  if (canSpare(absence, count)) return undefined;
  const silent = voters.filter((name) => name !== machine.name && !others.includes(name));
  const why = silent.length > 0 ? `; ${silent.join(', ')} ${silent.length > 1 ? 'do' : 'does'} not answer` : '';
  return `etcd would be left with ${others.length} healthy of its ${voters.length} members${why}`;
}

async function apiObjection(
  session: Session,
  machine: MachineRecord,
  absence: Absence,
  signal: AbortSignal,
): Promise<string | undefined> {
  const others = controlPlanesOf(session.record).filter((other) => other !== machine && isSettled(other));
  if (others.length === 0) return absence === 'remove' ? 'it is the last control plane' : undefined;
  const serves = async (one: MachineRecord): Promise<boolean> =>
    (await whyNotServing(session, one, signal)) === undefined;
  if ((await Promise.all(others.map(serves))).includes(true)) return undefined;
  return absence === 'mend' && !(await serves(machine)) ? undefined : 'no other API server is ready';
}

/** For just before a machine is taken out of service. Throws unless the cluster is ours to change, and can spare it. */
export const requireSpare = (session: Session, machine: MachineRecord, absence: Absence, task: Task): Promise<void> =>
  requireSpared(session, machine, { absence, withEtcd: isEtcdMember(session.record, machine) }, task);

/** The same for a restart of a control plane that leaves its etcd running. It may not be serving as it is. */
export const requireSpareApi = (session: Session, machine: MachineRecord, task: Task): Promise<void> =>
  requireSpared(session, machine, { absence: 'mend', withEtcd: false }, task);

async function requireSpared(
  session: Session,
  machine: MachineRecord,
  { absence, withEtcd }: { absence: Absence; withEtcd: boolean },
  task: Task,
): Promise<void> {
  const { signal } = task;
  const deadline = Date.now() + PATIENCE_MS;
  await waitUntil(task, async () => {
    const [ofEtcd, ofApi] = await Promise.all([
      withEtcd ? etcdObjection(session, machine, absence, signal) : undefined,
      machine.role === 'control-plane' ? apiObjection(session, machine, absence, signal) : undefined,
    ]);
    const objection = ofEtcd ?? ofApi;
    if (objection === undefined || Date.now() < deadline) return objection;
    throw new SlipwayError(`${machine.name} was not taken out of service: ${objection}.`, {
      code: 'QUORUM_AT_RISK',
      subject: machineSubject(machine.name),
      fix: 'Mend or replace the machines that do not serve, then repeat the command.',
    });
  });
  await confirmGeneration(session, signal);
}

/** Spares the cluster an election. The first member that stays is chosen, since in a roll it has had its turn. */
export async function moveLeadership(session: Session, machine: MachineRecord, task: Task): Promise<void> {
  await waitUntil(task, async () => {
    const voters = await healthyVoters(session, task.signal);
    const own = voters.find((voter) => voter.machine === machine);
    const others = voters.filter((voter) => voter !== own);
    const next = others.find((voter) => isStaying(voter.machine)) ?? others[0];
    if (!own || !next || own.status.leader !== own.status.memberId) return undefined;
    await own.client.moveLeader(next.status.memberId, task.signal);
    return undefined;
  });
}
