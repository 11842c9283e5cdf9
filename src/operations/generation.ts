import { hasStamp, type HostFacts, readStamp, writeStamp } from '../host/facts.ts';
import { runScript, type Script } from '../host/script.ts';
import { refuseOnErrors } from '../model/error.ts';
import { clusterSubject, type Finding } from '../model/finding.ts';
import type { ClusterRecord, MachineRecord } from '../state/record.ts';
import { Once } from '../util/once.ts';
import { controlPlanesOf, isSettled } from './roster.ts';
import type { Session } from './session.ts';

const ANSWER_DEADLINE_MS = 10_000;

/** The control planes that keep the count, and can be asked for it. */
const keepersOf = (session: Session): MachineRecord[] =>
  controlPlanesOf(session.record).filter((machine) => isSettled(machine) && session.outage(machine) === undefined);

/** One answer is enough, so that a control plane which hangs can still be replaced. */
async function onKeepers(session: Session, { purpose, text }: Script, outer: AbortSignal): Promise<string[]> {
  const script = { purpose, text: `${hasStamp('cluster', session.record.id)} || exit 0\n${text}` };
  const signal = AbortSignal.any([outer, AbortSignal.timeout(ANSWER_DEADLINE_MS)]);
  const results = await Promise.allSettled(
    keepersOf(session).map((machine) => runScript(session.host(machine), script, signal)),
  );
  const answers = results.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []));
  const [first] = results;
  if (answers.length === 0 && first?.status === 'rejected') throw first.reason;
  return answers;
}

/** The record is stored first, so the machines are never ahead of the copy that did the work. */
export async function advanceGeneration(session: Session, signal: AbortSignal): Promise<void> {
  const { record } = session;
  await session.update(() => record.generation++);
  await onKeepers(
    session,
    { purpose: 'record the change', text: writeStamp('generation', String(record.generation)) },
    signal,
  );
}

const claims = new WeakMap<Session, Once<void>>();

/**
 * For just before a disruptive step. It refuses if another copy of the state has acted meanwhile, and the first time
 * advances the count, so that such a copy is refused from now on.
 */
export async function confirmGeneration(session: Session, signal: AbortSignal): Promise<void> {
  const { record } = session;
  const counts = await onKeepers(session, { purpose: 'tell its generation', text: readStamp('generation') }, signal);
  refuseOnErrors(
    staleState(
      record,
      counts.map((count) => ({ stamps: { cluster: record.id, generation: count.trim() } })),
    ),
  );
  const claim = claims.get(session) ?? new Once<void>();
  claims.set(session, claim);
  await claim.get('', () => advanceGeneration(session, signal));
}

/** An older copy of the state does not know of later machines and add-ons, so it must not act. */
export function staleState(record: ClusterRecord, facts: Iterable<Pick<HostFacts, 'stamps'>>): Finding[] {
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
