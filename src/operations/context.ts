import type { EventBody } from '../model/event.ts';
import type { Change } from '../model/results.ts';
import type { LoadedSpec } from '../spec/load.ts';
import type { Provider, ProviderContext } from '../providers/provider.ts';
import type { ClusterRecord } from '../state/record.ts';
import type { Store } from '../state/store.ts';
import type { Environment } from '../util/process.ts';

type Narrow = (context: Context, record: ClusterRecord, file: LoadedSpec | undefined) => Promise<Context>;

/** All that an operation knows of the world around it. A front end supplies it. */
export interface Context {
  readonly store: Store<ClusterRecord>;
  readonly cacheDirectory: string;
  readonly env: Environment;
  readonly signal: AbortSignal;
  /** Set under the store's lock on a cluster: what the lock was taken for, and its `copy`. */
  readonly locked?: { readonly operation: string; readonly copy: string };
  /** Set where the store may hold records that others have written. See `contextFor`. */
  readonly narrow?: Narrow | undefined;
  /** Set once `env` has been narrowed: the user's own, for what only they have named. */
  readonly outerEnv?: Environment;
  /** The front end says for itself what becomes of `spec.gitops`. */
  readonly runsNoGit?: boolean;
  /** Takes the place of the provider that the spec names. */
  readonly openProvider?: ((context: ProviderContext) => Promise<Provider>) | undefined;
  emit(event: EventBody): void;
  /** Asked before changes that disrupt or destroy. */
  confirm(question: string, changes: readonly Change[]): Promise<boolean>;
}

/**
 * The context in which a record's files and variables may be read. Throws if the record reaches further than its
 * author may. `file` is the user's own spec, if the record was made from one.
 */
export const contextFor = async (context: Context, record: ClusterRecord, file?: LoadedSpec): Promise<Context> =>
  context.narrow?.({ ...context, narrow: undefined }, record, file) ?? context;
