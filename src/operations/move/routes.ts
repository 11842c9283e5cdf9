import { join } from 'node:path';
import { SlipwayError } from '../../model/error.ts';
import { clusterSubject } from '../../model/finding.ts';
import type { Holder } from '../../state/holder.ts';
import type { ClusterRecord } from '../../state/record.ts';
import type { Lock, Store, Stored } from '../../state/store.ts';
import { fingerprint } from '../../util/fingerprint.ts';
import type { Environment } from '../../util/process.ts';
import type { Hub } from './hub.ts';
import { type Address, Pointers } from './pointers.ts';

interface Surroundings {
  readonly home: string;
  readonly env: Environment;
  readonly signal: AbortSignal;
}

/** This computer's own store, and through it the clusters that have been moved to management clusters. */
export class Routes implements Store<ClusterRecord> {
  readonly own: Store<ClusterRecord>;
  readonly location: string;
  readonly pointers: Pointers;
  readonly around: Surroundings;

  constructor(own: Store<ClusterRecord>, around: Surroundings) {
    this.own = own;
    this.location = own.location;
    this.around = around;
    // Two buckets may each have a cluster of one name.
    const scope = own.location === around.home ? '' : `.${fingerprint(own.location).slice(0, 16)}`;
    this.pointers = new Pointers(join(around.home, 'managed', scope));
  }

  async open(address: Address, name: string): Promise<Hub> {
    return (await import('./hub.ts')).Hub.open(address, name, this.around);
  }

  async list(): Promise<string[]> {
    return [...new Set([...(await this.own.list()), ...(await this.pointers.names())])].sort();
  }

  async read(name: string): Promise<Stored<ClusterRecord> | undefined> {
    const { at } = await this.pointers.read(name);
    return at ? (await import('./managed.ts')).readManaged(this, at, name) : this.own.read(name);
  }

  async lock(name: string, operation: string): Promise<Lock<ClusterRecord>> {
    const { at } = await this.pointers.read(name);
    if (operation === 'delete') await this.#refuseIfHub(name);
    if (at) return (await import('./managed.ts')).lockManaged(this, at, name, operation);
    return this.own.lock(name, operation);
  }

  async breakLock(name: string, approve: (holder: Holder) => Promise<void>): Promise<Holder | undefined> {
    const { at } = await this.pointers.read(name);
    if (!at) return this.own.breakLock(name, approve);
    const hub = await this.open(at, name);
    return hub.store.breakLock(name, approve).finally(() => hub.close());
  }

  /** The states of the clusters that it manages would go with it. */
  async #refuseIfHub(name: string): Promise<void> {
    for (const other of await this.pointers.names()) {
      if (other === name || (await this.pointers.read(other)).at?.hub !== name) continue;
      throw new SlipwayError(`"${name}" manages "${other}", and holds its only state.`, {
        code: 'CLUSTER_IS_MANAGER',
        subject: clusterSubject(name),
        fix: `Run \`slipway move ${other} --here\` first.`,
      });
    }
  }
}
