import type { Event } from '../model/event.ts';
import type { Holder } from './holder.ts';

export interface Stored<T> {
  readonly value: T;
  /** Opaque. A write must name the revision that it replaces. */
  readonly revision: string;
}

/** The right to change one cluster. */
export interface Lock<T> {
  /** Aborts if the lock is lost. */
  readonly lost: AbortSignal;
  /** Tells this store from every copy of it. Whoever holds this lock knows that no earlier holder with the same does. */
  readonly copy: string;
  /** Compare-and-swap; `revision` is undefined for the first write. Returns the new revision. */
  write(value: T, revision: string | undefined): Promise<string>;
  /** Appends to the cluster's bounded journal. Never throws: nothing depends on the journal. */
  journal(event: Event): void;
  /** Keeps a file for the user beside the state, such as a kubeconfig, and says where it is. */
  publish(name: string, content: string): Promise<string>;
  /** Where a file that is too large to publish can be kept on this computer, such as a snapshot. */
  pathOf(name: string): string;
  /** Keeps a support bundle beside the state, drops all but the last few, and says where it is. Names sort by age. */
  keepBundle(name: string, content: AsyncIterable<Uint8Array>): Promise<string>;
  /** Removes all that is stored for the cluster, but for keys that were published as `backup-DIGEST.key`. */
  remove(): Promise<void>;
  release(): Promise<void>;
}

/** Where clusters are remembered. */
export interface Store<T> {
  /** For messages: a directory, a bucket. */
  readonly location: string;
  list(): Promise<string[]>;
  read(cluster: string): Promise<Stored<T> | undefined>;
  /** Refuses at once, naming the holder, when the lock is taken. `operation` is what others are told. */
  lock(cluster: string, operation: string): Promise<Lock<T>>;
  /** Takes the lock from its holder, unless `approve` throws, and says who that was. A later holder keeps it. */
  breakLock(cluster: string, approve: (holder: Holder) => Promise<void>): Promise<Holder | undefined>;
}
