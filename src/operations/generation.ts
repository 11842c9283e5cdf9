import { type HostFacts, writeStamp } from '../host/facts.ts';
import { runScript } from '../host/script.ts';
import { clusterSubject, type Finding } from '../model/finding.ts';
import type { ClusterRecord } from '../state/record.ts';
import { controlPlanesOf } from './roster.ts';
import type { Session } from './session.ts';

/** The record is stored first, so the machines are never ahead of the copy that did the work. */
export async function advanceGeneration(session: Session, signal: AbortSignal): Promise<void> {
  const { record } = session;
  await session.update(() => record.generation++);
  const script = { purpose: 'record the change', text: writeStamp('generation', String(record.generation)) };
  await Promise.all(controlPlanesOf(record).map((machine) => runScript(session.host(machine), script, signal)));
}

/** An older copy of the state does not know of later machines and add-ons, so it must not act. */
export function staleState(record: ClusterRecord, facts: Iterable<HostFacts>): Finding[] {
  const ours = [...facts].filter(({ stamps }) => stamps.cluster === record.id);
  const newest = Math.max(0, ...ours.map(({ stamps }) => Number(stamps.generation ?? 0)));
  if (newest <= record.generation) return [];
  return [
    {
      code: 'STATE_STALE',
      severity: 'error',
      subject: clusterSubject(record.cluster.metadata.name),
      message: `The cluster was changed from another copy of its state: the machines are at generation ${newest}, and this copy at ${record.generation}.`,
      fix: 'Use the newer copy of the state.',
    },
  ];
}
