import type { Task } from '../../engine/step.ts';
import { runScript } from '../../host/script.ts';
import type { Leadership } from '../../kube/leases.ts';
import type { Components } from '../../kubeadm/components.ts';
import type { MachineRecord } from '../../state/record.ts';
import type { Session } from '../session.ts';
import { awaitReturn, baselineOf, everyComponentOf, quiesce, releaseLeases, whileOut } from './service.ts';

// Restarts that make programs read files again, on manifests that stay as they are.

/** Long enough for a stop that is still under way on the machine. */
const LAST_EFFORT_MS = 30_000;

export interface Restart {
  readonly since: Components;
  readonly leases: readonly Leadership[];
}

/** The API server, and the static pods that need it. */
export const apiComponentsOf = (session: Session, machine: MachineRecord): string[] =>
  everyComponentOf(session, machine).filter((name) => name !== 'etcd');

/** Stops the kubelet and these static pods, and starts the kubelet again, even after a failure or an interrupt. */
export async function bounce(
  session: Session,
  machine: MachineRecord,
  names: readonly string[],
  task: Task,
): Promise<Restart> {
  const text = 'systemctl reset-failed kubelet || true\nsystemctl start containerd kubelet';
  const start = (signal: AbortSignal): Promise<string> =>
    runScript(session.host(machine), { purpose: 'start its kubelet', lock: 'kubelet', text }, signal);
  try {
    const leases = await quiesce(session, machine, names, task);
    const since = await baselineOf(session, machine, task);
    await start(task.signal);
    return { since, leases };
  } catch (error) {
    await start(AbortSignal.timeout(LAST_EFFORT_MS)).catch(() => undefined);
    throw error;
  }
}

export async function awaitRestart(
  session: Session,
  machine: MachineRecord,
  { since, leases }: Restart,
  task: Task,
): Promise<void> {
  await awaitReturn(session, machine, { since, version: machine.version ?? session.record.version }, task);
  await releaseLeases(session, leases, task);
}

/** Returns once the machine has passed the health gate. The caller has asked whether it can be spared. */
export const restart = (
  session: Session,
  machine: MachineRecord,
  names: readonly string[],
  task: Task,
): Promise<void> =>
  whileOut(session, machine, { drain: false }, task, async () =>
    awaitRestart(session, machine, await bounce(session, machine, names, task), task),
  );
