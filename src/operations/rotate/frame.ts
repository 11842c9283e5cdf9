import type { Step, Task } from '../../engine/step.ts';
import { SlipwayError } from '../../model/error.ts';
import { clusterSubject, type Finding, isError, machineSubject } from '../../model/finding.ts';
import type { Change, Disruption, Proof } from '../../model/results.ts';
import type { ClusterRecord, MachineRecord } from '../../state/record.ts';
import type { Lock } from '../../state/store.ts';
import { converge } from '../apply.ts';
import { claimCluster, refuseIfHeld } from '../generation.ts';
import { hazards } from '../hazards.ts';
import { type Observation, observe } from '../observe.ts';
import { asStep, changesOf, requireConsent } from '../plan.ts';
import { inStages } from '../planner/work.ts';
import { controlPlanesOf, isEstablished, isSettled, isStaying } from '../roster.ts';
import type { Session } from '../session.ts';
import { whyNotServing } from '../steps/control-plane.ts';
import { explaining } from '../steps/explain.ts';

// What renewals and rotations share: check, ask, act, prove.

export interface Rotated {
  readonly name: string;
  readonly changes: readonly Change[];
  /** Left out where nothing in the cluster itself was touched. */
  readonly proof?: Proof;
  readonly durationMs: number;
}

export const checking = <T>(session: Session, run: (task: Task) => Promise<T>): Promise<T> =>
  asStep(
    session.context,
    { id: 'check', title: 'checking', subject: clusterSubject(session.name), timeoutMs: 300_000 },
    run,
  );

/** Observes the cluster, and says what forbids a change of it or of one of its machines. */
export async function look(session: Session, task: Task): Promise<{ seen: Observation; objections: Finding[] }> {
  const { record, name } = session;
  if (!isEstablished(record)) {
    throw new SlipwayError(`The creation of "${name}" has not finished.`, {
      code: 'CREATION_UNFINISHED',
      subject: clusterSubject(name),
      fix: `Run \`slipway apply ${name}\` first.`,
    });
  }
  const seen = await observe(session, task.signal);
  await refuseIfHeld(session);
  const objections = hazards(record, seen, { isStored: true, repairs: false }).filter(isError);
  const unseen = record.machines.filter(
    (machine) =>
      isSettled(machine) &&
      !seen.facts.has(machine.name) &&
      !objections.some(({ subject }) => subject.name === machine.name),
  );
  const outages = unseen.map((machine): Finding => ({
    code: 'MACHINE_UNAVAILABLE',
    severity: 'error',
    subject: machineSubject(machine.name),
    message: `${session.outage(machine) ?? `${machine.name} does not answer`}.`.replace(/\.\.$/, '.'),
    fix: `Run \`slipway start ${name}\`, then repeat the command.`,
  }));
  return { seen, objections: [...objections, ...outages] };
}

/** A machine that is half in or half out may run programs that a rotation would miss. */
export const turnoverFindings = ({ cluster, machines }: ClusterRecord): Finding[] =>
  machines
    .filter((machine) => !isSettled(machine) || !isStaying(machine))
    .map(({ name }) => ({
      code: 'CHANGE_UNFINISHED',
      severity: 'error',
      subject: machineSubject(name),
      message: `${name} is on its way into or out of the cluster.`,
      fix: `Run \`slipway apply ${cluster.metadata.name}\` first.`,
    }));

export const restartCost = (record: ClusterRecord, { role }: MachineRecord): Disruption =>
  role === 'control-plane' && controlPlanesOf(record).filter(isSettled).length === 1 ? 'outage' : 'restart';

/** A server that an interrupted run left down goes first, since the others cannot be spared until it is back. */
export async function ailingFirst<T>(
  session: Session,
  items: readonly T[],
  machineOf: (item: T) => MachineRecord,
  signal: AbortSignal,
): Promise<T[]> {
  const reasons = await Promise.all(items.map((item) => whyNotServing(session, machineOf(item), signal)));
  return [...items.filter((_, index) => reasons[index]), ...items.filter((_, index) => !reasons[index])];
}

/** Shows the warnings, asks, and makes sure that the cluster is ours to change. */
export async function begin(
  session: Session,
  steps: readonly Step[],
  warnings: readonly Finding[] = [],
): Promise<Change[]> {
  for (const finding of warnings) session.context.emit({ type: 'finding', finding });
  const changes = changesOf(steps);
  await requireConsent(session, changes);
  await claimCluster(session, session.context.signal);
  return changes;
}

export const markUnfinished = (session: Session, marks: ClusterRecord['rotations']): Promise<void> =>
  session.update((record) => {
    const all = { ...record.rotations, ...marks };
    record.rotations = Object.values(all).some(Boolean) ? all : undefined;
  });

/** Runs the steps, records that they are done, and runs the proof. */
export function finish(
  session: Session,
  lock: Lock<ClusterRecord>,
  steps: readonly Step[],
  done: () => Promise<void>,
): Promise<Proof> {
  const last: Step = {
    id: 'rotated',
    title: 'recording the rotation',
    subject: clusterSubject(session.name),
    run: done,
  };
  return explaining({ session }, { ...session.context, lock }, () => converge(session, inStages([steps, [last]])));
}
