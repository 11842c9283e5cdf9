import { clusterSubject, type Finding } from '../model/finding.ts';
import type { MachineStatus } from '../model/results.ts';
import type { ClusterRecord } from '../state/record.ts';
import { durationOf } from '../util/duration.ts';

const MINUTE_MS = 60_000;
/** `unknown` is not among them: what cannot be seen is not known to have failed. */
const FAILED: readonly MachineStatus['state'][] = ['missing', 'stopped', 'not-ready', 'not-joined'];

export interface Repair {
  /** The provider no longer has them. Any `apply` makes their successors. */
  readonly gone: readonly string[];
  /** They exist, and have been failing for too long. */
  readonly failed: readonly string[];
  /** Why nothing is done although machines have failed. */
  readonly withheld?: Finding;
}

const NOTHING: Repair = { gone: [], failed: [] };

/** When each failing machine was first seen to fail, given when they were before. */
export const failingSince = (
  machines: readonly MachineStatus[],
  before: ReadonlyMap<string, number>,
  now: number,
): Map<string, number> =>
  new Map(machines.filter(({ state }) => FAILED.includes(state)).map(({ name }) => [name, before.get(name) ?? now]));

const limitOf = (text: string, size: number): number =>
  text.endsWith('%') ? Math.ceil((size * Number.parseInt(text, 10)) / 100) : Number(text);

/** Which machines `spec.repair` has replaced now. */
export function chooseRepair(
  record: Pick<ClusterRecord, 'cluster' | 'phase' | 'machines'>,
  machines: readonly MachineStatus[],
  since: ReadonlyMap<string, number>,
  now: number,
): Repair {
  const { repair } = record.cluster.spec;
  if (!repair?.enabled || record.phase !== 'created') return NOTHING;
  const { unhealthyTimeout = '', startupTimeout = '', maxUnhealthy = '40%' } = repair;
  const recorded = new Map(record.machines.map((machine) => [machine.name, machine]));
  // One that has yet to be made has not failed, and one that is leaving is being seen to.
  const failing = machines.filter(
    ({ name }) => since.has(name) && recorded.get(name)?.identity && !recorded.get(name)?.leaving,
  );
  for (const group of new Set(failing.map((machine) => machine.group))) {
    const [count = 0, size = 0] = [failing, machines].map((all) => all.filter((each) => each.group === group).length);
    if (count <= limitOf(maxUnhealthy, size)) continue;
    const withheld: Finding = {
      code: 'REPAIR_WITHHELD',
      severity: 'error',
      subject: clusterSubject(record.cluster.metadata.name),
      message: `${count} of the ${size} machines of ${group} have failed, which is more than ${maxUnhealthy}, so none is replaced.`,
      fix: 'Look for what they have in common, or raise spec.repair.maxUnhealthy.',
    };
    return { ...NOTHING, withheld };
  }

  const isReplaceable = ({ name, role }: MachineStatus): boolean =>
    recorded.get(name)?.host === undefined &&
    (role === 'worker' || machines.some((other) => other.role === role && other.state === 'ready'));
  const isOverdue = ({ name }: MachineStatus): boolean => {
    const patienceMs = recorded.get(name)?.joining
      ? (durationOf(startupTimeout) ?? 10 * MINUTE_MS)
      : (durationOf(unhealthyTimeout) ?? 5 * MINUTE_MS);
    return now - (since.get(name) ?? now) >= patienceMs;
  };
  const candidates = failing.filter(isReplaceable);
  const overdue = candidates.filter((machine) => machine.state !== 'missing' && isOverdue(machine));
  const server = overdue.find(({ role }) => role !== 'worker');
  return {
    gone: candidates.filter(({ state }) => state === 'missing').map(({ name }) => name),
    failed: (server ? [server] : overdue).map(({ name }) => name),
  };
}
