import type { EventBody } from '../model/event.ts';
import type { Change } from '../model/results.ts';
import type { ClusterRecord } from '../state/record.ts';
import type { Store } from '../state/store.ts';
import type { Environment } from '../util/process.ts';

/** All that an operation knows of the world around it. A front end supplies it. */
export interface Context {
  readonly store: Store<ClusterRecord>;
  readonly cacheDirectory: string;
  readonly env: Environment;
  readonly signal: AbortSignal;
  /** Set under the store's lock on a cluster: what the lock was taken for, and its `copy`. */
  readonly locked?: { readonly operation: string; readonly copy: string };
  emit(event: EventBody): void;
  /** Asked before changes that disrupt or destroy. */
  confirm(question: string, changes: readonly Change[]): Promise<boolean>;
}
