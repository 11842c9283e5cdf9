import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { SlipwayError } from '../../model/error.ts';
import { clusterSubject } from '../../model/finding.ts';
import type { LoadedSpec } from '../../spec/load.ts';
import type { Holder } from '../../state/holder.ts';
import type { ClusterRecord } from '../../state/record.ts';
import type { Lock, Store, Stored } from '../../state/store.ts';
import { fingerprint } from '../../util/fingerprint.ts';
import type { Environment } from '../../util/process.ts';
import type { Context } from '../context.ts';
import { forward, type Forwarding, movedAway, type Whereabouts } from './forwarding.ts';
import type { Hub } from './hub.ts';
import { type Address, type Pointer, Pointers } from './pointers.ts';
import type { Reading } from './trust.ts';

interface Surroundings {
  readonly home: string;
  readonly signal: AbortSignal;
  /** Beside a store that other computers share. */
  readonly forwardings?: Store<Forwarding> | undefined;
}

/** This computer's own store, and through it the clusters that have been moved to management clusters. */
export class Routes implements Store<ClusterRecord> {
  readonly own: Store<ClusterRecord>;
  readonly location: string;
  readonly pointers: Pointers;
  readonly around: Surroundings;
  readonly #readings = new Map<string, Reading>();
  readonly #variables = new Map<string, Environment>();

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
    const { forwardings } = this.around;
    const [own, noted, shared] = await Promise.all([this.own.list(), this.pointers.names(), forwardings?.list() ?? []]);
    const names = new Set([...own, ...shared]);
    for (const name of noted.filter((each) => !names.has(each))) {
      // A colleague may have deleted it. A note that cannot be read is listed, so that it is reported.
      const pointer = forwardings && (await this.locate(name).catch(() => undefined));
      if (!pointer || pointer.at || pointer.leaving) names.add(name);
    }
    return [...names].sort();
  }

  async read(name: string): Promise<Stored<ClusterRecord> | undefined> {
    const at = await this.#addressOf(name);
    const found = at && (await (await import('./managed.ts')).readManaged(this, at, name));
    if (found) this.#readings.set(name, found.reading);
    else this.#readings.delete(name);
    return at ? found?.stored : this.own.read(name);
  }

  async lock(name: string, operation: string): Promise<Lock<ClusterRecord>> {
    const at = await this.#addressOf(name);
    if (operation === 'delete') await this.#refuseIfHub(name);
    if (at) return (await import('./managed.ts')).lockManaged(this, at, name, operation);
    return this.own.lock(name, operation);
  }

  async breakLock(name: string, approve: (holder: Holder) => Promise<void>): Promise<Holder | undefined> {
    const at = await this.#addressOf(name);
    if (!at) return this.own.breakLock(name, approve);
    const hub = await this.open(at, name);
    return hub.store.breakLock(name, approve).finally(() => hub.close());
  }

  /** Confines the work on a record that was read from a management cluster. */
  async narrow(outer: Context, record: ClusterRecord, file: LoadedSpec | undefined): Promise<Context> {
    const { name } = record.cluster.metadata;
    const reading = this.#readings.get(name);
    if (!reading) return outer;
    const context = reading.address.trusted
      ? outer
      : (await import('./trust.ts')).narrowed(outer, reading, record, file);
    this.#variables.set(name, context.env);
    return context;
  }

  /** Those that the work on a managed cluster was given. No others may go into its Secret. */
  variablesOf(name: string): Environment {
    return this.#variables.get(name) ?? {};
  }

  /** This computer's own note, or else the team's. `shared` is the latter, which may lack the login to follow it. */
  async locate(name: string): Promise<Pointer & { shared?: Forwarding }> {
    const pointer = await this.pointers.read(name);
    const { forwardings } = this.around;
    if (!forwardings || pointer.leaving) return pointer;
    const shared = (await forwardings.read(name))?.value;
    if (pointer.at) {
      const isCurrent = pointer.at.noted === undefined || pointer.at.noted === shared?.identity;
      if (isCurrent) return pointer;
      // A colleague has moved it on, or deleted it.
      await this.pointers.write(name, {});
    }
    // A move that has not cleared the shared state is still to be finished from there.
    if (!shared || (await this.own.read(name))) return {};
    const { location: _location, identity, kubeconfig, ...rest } = shared;
    if (!kubeconfig) return { shared };
    return {
      shared,
      at: { ...rest, noted: identity, kubeconfig: await this.pointers.keep(`${name}.shared.kubeconfig`, kubeconfig) },
    };
  }

  /** Notes where a cluster is, for this computer and for those that share its state. */
  async note(name: string, pointer: Pointer, place?: Whereabouts): Promise<void> {
    const { forwardings } = this.around;
    const { at } = pointer;
    if (!forwardings || !at || !place) {
      await this.pointers.write(name, pointer);
      return forwardings && forward(forwardings, name, undefined);
    }
    const { namespace, hub, self, allowed } = at;
    const kubeconfig = hub || self ? await readFile(at.kubeconfig, 'utf8') : undefined;
    await forward(forwardings, name, { ...place, namespace, hub, self, allowed, kubeconfig });
    await this.pointers.write(name, { ...pointer, at: { ...at, noted: place.identity } });
  }

  async #addressOf(name: string): Promise<Address | undefined> {
    const { at, shared } = await this.locate(name);
    if (shared && !at) throw movedAway(name, shared);
    return at;
  }

  /** The states of the clusters that it manages would go with it. This holds while its API is down, too. */
  async #refuseIfHub(name: string): Promise<void> {
    for (const other of new Set([
      ...(await this.pointers.names()),
      ...((await this.around.forwardings?.list()) ?? []),
    ])) {
      if (other === name || (await this.locate(other)).at?.hub !== name) continue;
      throw new SlipwayError(`"${name}" manages "${other}", and holds its only state.`, {
        code: 'CLUSTER_IS_MANAGER',
        subject: clusterSubject(name),
        fix: `Run \`slipway move ${other} --here\` first.`,
      });
    }
  }
}

export function routesOf({ store }: Context): Routes {
  if (store instanceof Routes) return store;
  throw new TypeError('This front end keeps no note of where clusters are managed.');
}
