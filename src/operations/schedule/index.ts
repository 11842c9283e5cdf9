import type { Step } from '../../engine/step.ts';
import type { HostFacts } from '../../host/facts.ts';
import type { Finding } from '../../model/finding.ts';
import { inStages } from '../planner/work.ts';
import type { Session } from '../session.ts';

// What only a cluster with scheduled backups needs is loaded only for one.

/** The steps, and around them those that set, change or remove the timers for backups. */
export async function withSchedule(
  session: Session,
  facts: ReadonlyMap<string, HostFacts>,
  steps: readonly Step[],
  signal: AbortSignal,
): Promise<{ findings: readonly Finding[]; steps: readonly Step[] }> {
  const wanted = session.record.cluster.spec.backups?.schedule !== undefined;
  if (!wanted && ![...facts.values()].some(({ stamps }) => stamps.backups)) return { findings: [], steps };
  const { findings, first, last } = await (await import('./steps.ts')).planSchedule(session, facts, signal);
  return { findings, steps: last.length > 0 ? inStages([first, steps, last]) : steps };
}

/** For `status`: scheduled backups that are late, failing or not set up. */
export async function scheduleWarnings(session: Session): Promise<Finding[]> {
  const { cluster, phase } = session.record;
  if (cluster.spec.backups?.schedule === undefined || phase !== 'created') return [];
  return (await import('./health.ts')).checkSchedule(session);
}
