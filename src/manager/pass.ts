import { codeOf } from '../model/error.ts';
import type { ClusterResource } from '../state/secrets-resource.ts';
import type { Report } from './report.ts';
import type { Surroundings } from './settings.ts';

/** What lasts from one look at a cluster to the next. A new leader begins without it, and so only waits longer. */
export interface Memory {
  failingSince: ReadonlyMap<string, number>;
  certificatesSeen: number;
  /** The last failure of each operation, and when it may be tried again. */
  readonly setbacks: Map<string, { error: unknown; count: number; until: number; fingerprint: string }>;
}

/** One turn at one cluster. */
export interface Pass extends Surroundings {
  readonly resource: ClusterResource;
  readonly report: Report;
  readonly memory: Memory;
  readonly signal: AbortSignal;
}

const FIRST_RETRY_MS = 10_000;
const LAST_RETRY_MS = 600_000;

/** Somebody else is at work on the cluster, or a leader that has died has left a lock to expire. */
export const isBusy = (error: unknown): boolean => codeOf(error) === 'CLUSTER_LOCKED';

/** Runs an operation, unless it has just failed on the same spec and Secrets: then that failure is thrown again. */
export async function attempt(
  { memory: { setbacks }, signal, count }: Pass,
  operation: string,
  fingerprint: string,
  run: () => Promise<unknown>,
): Promise<void> {
  const known = setbacks.get(operation);
  const setback = known?.fingerprint === fingerprint ? known : undefined;
  if (setback && Date.now() < setback.until) throw setback.error;
  const started = Date.now();
  try {
    await run();
    setbacks.delete(operation);
    count(operation, 'success', (Date.now() - started) / 1000);
  } catch (error) {
    if (signal.aborted || isBusy(error)) throw error;
    const failures = setback?.count ?? 0;
    const until = Date.now() + Math.min(FIRST_RETRY_MS * 2 ** failures, LAST_RETRY_MS);
    setbacks.set(operation, { error, count: failures + 1, until, fingerprint });
    count(operation, 'failure', (Date.now() - started) / 1000);
    throw error;
  }
}
