import type { Snapshot } from '../../diagnosis/snapshot.ts';
import { amend, type Explain } from '../../engine/execution.ts';
import type { RunOptions } from '../../engine/run.ts';
import { shared } from '../../kube/proof/run.ts';
import type { Cause } from '../../model/cause.ts';
import { codeOf, SlipwayError } from '../../model/error.ts';
import type { Subject } from '../../model/finding.ts';
import type { ClusterRecord, MachineRecord } from '../../state/record.ts';
import type { Lock } from '../../state/store.ts';
import { withTimeout } from '../../util/deadline.ts';
import { examine, type Examination, type Source } from '../examine.ts';
import { redactedDiagnosis } from '../redaction.ts';
import { leaveBundle } from '../support-bundle.ts';

const LOOK_MS = 30_000;
/** Steps that stall together share one look. */
const FRESH_MS = 8000;
/** Kinds that any wait may depend on. */
const SHARED = /^(EtcdMember|APIService|\w+WebhookConfiguration)$/;

/** The steps that put a machine right. */
const MENDING =
  /^(again-\w+\/)?(release|infrastructure|machine|prepare|images|configure|start|wake|admit|renew-core)([/@]|$)/;
/** The steps that take a machine out of service on purpose. They name what holds them up, and must live to put it back. */
const DISRUPTING = /^(again-\w+\/)?(stage|roll|upkeep|restore|retire)\//;

interface Look {
  readonly snapshot: Snapshot;
  readonly causes: readonly Cause[];
}

const look = (source: Source, depth: Examination['depth'], outer?: AbortSignal): Promise<Look> =>
  withTimeout(
    LOOK_MS,
    async (signal) => {
      const snapshot = await examine(source, { depth, changing: true }, { signal, progress: () => undefined });
      return { snapshot, causes: (await redactedDiagnosis(snapshot, source, signal)).diagnosis.causes };
    },
    outer,
  );

/**
 * The first cause that can hold up this wait: one that is about its subject or something that it names, or about a
 * part that the whole cluster needs. A broken application or worker elsewhere is not its concern. It is `blocking` if
 * the wait cannot succeed beside it, as it can beside one broken control plane of three.
 */
export function causeBehind(
  { snapshot, causes }: Look,
  waiting: Subject,
  said: string,
): { cause?: Cause; blocking: boolean } {
  const words = new Set([waiting.name, ...said.split(/[^\w.-]+/).map((word) => word.replace(/\.$/, ''))]);
  const servers = snapshot.machines?.filter(({ role }) => role !== 'worker') ?? [];
  const onServer = ({ subject }: Cause): boolean =>
    subject.namespace === undefined && servers.some(({ name }) => name === subject.name);
  const allNeeded = servers.length === 1 || snapshot.cluster?.phase === 'creating';
  const blocks = (cause: Cause): boolean =>
    words.has(cause.subject.name) ||
    (waiting.kind === 'Machine' && cause.summary.split(/[^\w-]+/).includes(waiting.name)) ||
    cause.effects.some(
      (effect) => effect === 'no pod network' || words.has(/^(\S+) cannot start/.exec(effect)?.[1] ?? '\n'),
    ) ||
    /^(Cluster|Endpoint)$/.test(cause.subject.kind) ||
    (allNeeded && onServer(cause));
  const cause = causes.find(
    (each) =>
      blocks(each) || onServer(each) || SHARED.test(each.subject.kind) || each.subject.namespace === 'kube-system',
  );
  return { cause, blocking: cause !== undefined && blocks(cause) };
}

const chainOf = ({ summary, effects }: Cause): string =>
  [effects.length > 0 ? summary.replace(/\.$/, '') : summary, ...effects].join(' -> ');

/** Nothing in the cluster can hold up the provider's making of a machine. */
const isBeingMade = (machines: readonly MachineRecord[], { kind, name }: Subject): boolean =>
  kind === 'Machine' && machines.some((each) => each.name === name && each.host === undefined && !each.identity);

/** Until a machine exists there is nothing to look at, and until etcd is founded only a machine's own wait can be helped. */
function worthLooking(source: Source, { kind, name }: Subject): boolean {
  if (!('session' in source)) return true;
  const { session } = source;
  const { etcd, machines } = session.record;
  if (isBeingMade(machines, { kind, name })) return false;
  if (etcd.founders.length > 0) return true;
  return kind === 'Machine' && machines.some((machine) => machine.name === name && !session.outage(machine));
}

/**
 * Options for the engine that diagnose the cluster when a wait stalls. The first look only reads; if the stall lasts,
 * paths are tried too. A cause that cannot heal ends the wait, unless a step that may mend it is still at work.
 */
export function explained(source: Source, context: RunOptions): RunOptions {
  const [mending, disrupting] = [new Set<string>(), new Set<string>()];
  const emit: RunOptions['emit'] = (event) => {
    if (event.type === 'step-started' && MENDING.test(event.step)) mending.add(event.step);
    if (event.type === 'step-started' && DISRUPTING.test(event.step)) disrupting.add(event.step);
    if (event.type === 'step-finished') for (const steps of [mending, disrupting]) steps.delete(event.step);
    context.emit(event);
  };
  let looks = 0;
  let signal: AbortSignal | undefined;
  const latest = shared(async () => {
    // A machine that is about to be removed may well be broken for good.
    const leaving = 'session' in source && source.session.record.machines.some((machine) => machine.leaving);
    const settled = mending.size === 0 && !leaving;
    return { settled, ...(await look(source, looks++ === 0 ? 'passive' : 'paths', signal)) };
  }, FRESH_MS);
  const explain: Explain = async (subject, own, detail = '') => {
    if (disrupting.size > 0 || !worthLooking(source, subject)) return undefined;
    signal = own;
    // Whatever keeps the diagnosis from being made is no verdict on the wait.
    const seen = await latest().catch(() => undefined);
    if (!seen) return undefined;
    const { cause, blocking } = causeBehind(seen, subject, detail);
    if (!cause?.permanent || !blocking || !seen.settled || disrupting.size > 0)
      return cause && `likely cause: ${chainOf(cause)}`;
    const effects = cause.effects.length > 0 ? [{ source: 'effects', text: cause.effects.join(' -> ') }] : [];
    throw new SlipwayError(cause.summary, { ...cause, evidence: [...cause.evidence, ...effects] });
  };
  return { ...context, emit, explain };
}

/** These quote the failing program itself, or are no fault of the cluster. */
const SELF_EXPLANATORY =
  /^((COMPONENT|KUBELET|ROLLBACK)_FAILED|ROLLED_BACK|DRAIN_BLOCKED|DECLINED|PLAN_STALE|STATE_STALE)$/;

function withCause(error: SlipwayError, seen: Look): SlipwayError {
  const { code, subject, message, evidence = [] } = error.finding;
  if (SELF_EXPLANATORY.test(code) || seen.causes.some((cause) => cause.code === code)) return error;
  // A new machine's failure has been judged by what its provider sees, of which the diagnosis knows less.
  if (evidence.some(({ source }) => source === 'provider')) return error;
  const { cause } = causeBehind(
    seen,
    subject,
    [message, ...evidence.flatMap(({ source, text }) => [source, text])].join(' '),
  );
  if (!cause) return error;
  const rest = evidence.filter(({ source }) => source !== 'likely cause');
  return amend(error, {
    evidence: [{ source: 'likely cause', text: chainOf(cause) }, ...cause.evidence, ...rest],
    fix: cause.fix,
  });
}

/**
 * Runs work that changes a cluster. If it fails, the error gains the diagnosed cause, and a support bundle is left
 * with the cluster's state. A caller that holds no lock gets one for as long as that takes, unless another has it.
 */
export async function explaining<T>(
  source: Source,
  { signal, lock }: { readonly signal: AbortSignal; readonly lock?: Lock<ClusterRecord> },
  work: () => Promise<T>,
): Promise<T> {
  try {
    return await work();
  } catch (error) {
    if (!(error instanceof SlipwayError) || error.badInput) throw error;
    if (signal.aborted && codeOf(signal.reason) !== 'TIMEOUT') throw error;
    const session = 'session' in source ? source.session : undefined;
    if (session && session.record.machines.every((machine) => session.outage(machine))) throw error;
    // The operation's own signal has fired if it ran out of time, which is when a diagnosis is wanted most.
    const depth = /^(TIMEOUT|PROOF_FAILED)$/.test(error.code) ? 'paths' : 'passive';
    const seen = await look(source, depth, signal.aborted ? undefined : signal).catch(() => undefined);
    if (session && seen) {
      const held = lock ?? (await session.context.store.lock(session.name, 'support-bundle').catch(() => undefined));
      if (held) await leaveBundle(session, held, seen.snapshot);
      if (held !== lock) await held?.release();
    }
    throw seen && !isBeingMade(session?.record.machines ?? [], error.finding.subject) ? withCause(error, seen) : error;
  }
}
