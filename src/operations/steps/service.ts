import type { Task } from '../../engine/step.ts';
import { waitUntil } from '../../engine/wait.ts';
import { statusOf } from '../../kube/client.ts';
import { drain, uncordon } from '../../kube/drain.ts';
import { heartbeatOf, type Leadership, leadersOn, releaseLeadership } from '../../kube/leases.ts';
import { conditionOf, isNodeReady, kubeletVersionOf, type Node } from '../../kube/objects.ts';
import { type Components, readComponents } from '../../kubeadm/components.ts';
import { HOLDERS } from '../../kubeadm/floating-address.ts';
import { stopComponents } from '../../kubeadm/stop.ts';
import { isTransient, messageOf, SlipwayError } from '../../model/error.ts';
import { machineSubject } from '../../model/finding.ts';
import { floatingAddress } from '../../node/system/needs.ts';
import { rolloutOf } from '../../spec/groups.ts';
import type { MachineRecord } from '../../state/record.ts';
import { within } from '../../util/deadline.ts';
import { formatDuration } from '../../util/duration.ts';
import { controlPlanesOf, groupOf, isEtcdMember } from '../roster.ts';
import type { Session } from '../session.ts';
import { specInForce } from '../spec-in-force.ts';
import { checkComponents, componentsOf, whyNotServing } from './control-plane.ts';
import { moveLeadership } from './quorum.ts';

// Taking a machine out of service, and seeing it back in.

const RETURN_PATIENCE_MS = 4 * 60_000;
const LOOK_EVERY_MS = 2000;
const ELECTED = ['kube-controller-manager', 'kube-scheduler'];

const briefly = (signal: AbortSignal): AbortSignal => within(signal, 3000);

export async function liftCordon(session: Session, { name }: MachineRecord, task: Task): Promise<void> {
  const api = await session.clients.endpoint();
  await waitUntil(task, () => uncordon(api, name, task.signal).then(() => undefined));
}

export async function drainNode(session: Session, machine: MachineRecord, task: Task, dead?: boolean): Promise<void> {
  const { drainTimeoutMs: timeoutMs } = rolloutOf(groupOf(session.record, machine));
  await drain(await session.clients.endpoint(), machine.name, { timeoutMs, dead }, task);
}

/** Runs `work` on a machine that is drained first if asked. If that fails or is interrupted, the cordon is lifted. */
export async function whileOut(
  session: Session,
  machine: MachineRecord,
  { drain: drains }: { drain: boolean },
  task: Task,
  work: () => Promise<void>,
): Promise<void> {
  session.outOfService.add(machine.name);
  try {
    if (drains) await drainNode(session, machine, task);
    await work();
  } catch (error) {
    // Should this fail too, the next run finds the cordon by its mark.
    const last = { signal: AbortSignal.timeout(5000), progress: () => undefined };
    if (machine.role !== 'etcd') await liftCordon(session, machine, last).catch(() => undefined);
    throw error;
  } finally {
    session.outOfService.delete(machine.name);
  }
}

/** All the static pods that a machine may run. */
export const everyComponentOf = (session: Session, machine: MachineRecord): string[] => [
  ...componentsOf(session, machine),
  ...(machine.role === 'control-plane' && floatingAddress(specInForce(session.record)) ? HOLDERS : []),
];

/** Gives up the leases of controllers that have been stopped. Without the API, they run out by themselves. */
export async function releaseLeases(session: Session, leases: readonly Leadership[], { signal }: Task): Promise<void> {
  const api = await session.clients.endpoint();
  const task = { signal: briefly(signal), progress: () => undefined };
  await Promise.allSettled(
    leases.map((lease) => waitUntil(task, () => releaseLeadership(api, lease, task.signal).then(() => undefined))),
  );
}

/**
 * Stops the kubelet and these static pods, and hands whatever they lead to their peers. The only control plane has
 * none, so its leases are returned, for when its API server is back.
 */
export async function quiesce(
  session: Session,
  machine: MachineRecord,
  names: readonly string[],
  task: Task,
): Promise<Leadership[]> {
  const { signal } = task;
  const api = await session.clients.endpoint();
  const { hostname } = await session.facts(machine, signal);
  if (names.includes('etcd')) await moveLeadership(session, machine, task);
  const elected = ELECTED.filter((name) => names.includes(name));
  const leases = await leadersOn(api, hostname, elected, briefly(signal)).catch(() => []);
  if (names.length > 0 && !machine.joining) task.progress(`stopping ${names.join(', ')}`);
  await stopComponents(session.host(machine), session.record.cluster.spec, names, signal);
  if (controlPlanesOf(session.record).length === 1) return leases;
  await releaseLeases(session, leases, task);
  return [];
}

async function whyNodeIsNotBack(
  session: Session,
  { name }: MachineRecord,
  heardAfter: number,
  version: string,
  signal: AbortSignal,
): Promise<string | undefined> {
  const api = await session.clients.endpoint();
  const [node, heartbeat] = await Promise.all([
    api.find<Node>(`/api/v1/nodes/${name}`, signal),
    heartbeatOf(api, name, signal),
  ]);
  // A Node says Ready for most of a minute after its kubelet has ended.
  if (!node || heartbeat < heardAfter) return 'waiting for its kubelet to report';
  if (kubeletVersionOf(node) !== version) return `its kubelet is still at ${kubeletVersionOf(node)}`;
  return isNodeReady(node) ? undefined : `its Node is not Ready: ${conditionOf(node, 'Ready')?.message}`;
}

/**
 * The health gate: returns once the machine serves at this version, and throws as soon as it cannot. `since` was read
 * before its kubelet was started, unless that has been `heard` from already.
 */
export async function awaitReturn(
  session: Session,
  machine: MachineRecord,
  { since, version, heard }: { since: Components; version: string; heard?: boolean },
  task: Task,
): Promise<void> {
  const { signal } = task;
  const deadline = Date.now() + RETURN_PATIENCE_MS;
  const servers = [
    ...(isEtcdMember(session.record, machine) ? ['etcd' as const] : []),
    ...(machine.role === 'control-plane' ? [machine.role] : []),
  ];
  let [nextLook, steadyLooks, idle] = [0, heard ? 1 : 0, [] as string[]];
  const missing = async (): Promise<string | undefined> => {
    if (Date.now() >= nextLook) {
      idle = await checkComponents(session, machine, since, signal);
      [nextLook, steadyLooks] = [Date.now() + LOOK_EVERY_MS, idle.length > 0 ? 0 : steadyLooks + 1];
    }
    if (idle.length > 0) return `waiting for ${idle.join(', ')} to start`;
    for (const role of servers) {
      const reason = await whyNotServing(session, { ...machine, role }, signal);
      if (reason) return reason;
    }
    const ofNode =
      machine.role === 'etcd'
        ? undefined
        : await whyNodeIsNotBack(session, machine, heard ? 0 : since.now * 1000, version, signal);
    // A program that refuses its arguments is seen running for a moment.
    return ofNode ?? (steadyLooks < 2 ? 'seeing that it stays up' : undefined);
  };
  await waitUntil(
    task,
    async () => {
      const reason = await missing().catch((error: unknown) =>
        isPassing(error) ? messageOf(error) : Promise.reject(error),
      );
      if (reason === undefined || Date.now() < deadline) return reason;
      throw new SlipwayError(`${machine.name} was not back after ${formatDuration(RETURN_PATIENCE_MS)}: ${reason}`, {
        code: 'MACHINE_NOT_BACK',
        subject: machineSubject(machine.name),
        fix: `Look at it with \`slipway exec ${session.name} ${machine.name}\`, mend the cause, then repeat the command.`,
      });
    },
    400,
  );
}

/** An API server that has just started refuses requests until it has read who may make them. */
const isPassing = (error: unknown): boolean => isTransient(error) || statusOf(error) === 403;

export const baselineOf = (session: Session, machine: MachineRecord, { signal }: Task): Promise<Components> =>
  readComponents(session.host(machine), signal);
