import { type KubeClient, statusOf } from '../kube/client.ts';
import type { Metadata } from '../kube/objects.ts';
import { messageOf } from '../model/error.ts';
import { contestedError, lockedError, lostError } from './errors.ts';
import { describeHolder, type Holder, livenessOf, parseHolder, thisProcess } from './holder.ts';

const MOST_ATTEMPTS = 5;
const HOLDER = 'slipway.dev/holder';

export interface LeasePlace {
  readonly api: KubeClient;
  readonly namespace: string;
  readonly name: string;
  /** What it guards, for messages. */
  readonly cluster: string;
}

interface Lease {
  readonly metadata: Metadata & { readonly managedFields?: readonly { readonly time?: string }[] };
  readonly spec?: {
    readonly holderIdentity?: string;
    readonly leaseDurationSeconds?: number;
    readonly renewTime?: string;
  };
}

const folderOf = ({ namespace }: LeasePlace): string => `/apis/coordination.k8s.io/v1/namespaces/${namespace}/leases`;
const pathOf = (place: LeasePlace): string => `${folderOf(place)}/${place.name}`;
const look = (place: LeasePlace, signal: AbortSignal): Promise<Lease | undefined> =>
  place.api.find(pathOf(place), signal);

const holderOf = (lease: Lease | undefined): Holder | undefined =>
  lease?.spec?.holderIdentity ? parseHolder(lease.metadata.annotations?.[HOLDER] ?? '') : undefined;

const isSame = (a: Holder | undefined, b: Holder): boolean =>
  a?.pid === b.pid && a.pidScope === b.pidScope && a.since === b.since;

/** Both times are the API server's, so the clocks of those who compete do not count. */
async function timeLeft(place: LeasePlace, { metadata, spec }: Lease, signal: AbortSignal): Promise<number> {
  const trial = { metadata: { generateName: 'slipway-clock-' } };
  const now = (await place.api.create<Lease>(`${folderOf(place)}?dryRun=All`, trial, signal)).metadata
    .creationTimestamp;
  // If somebody has cleared the server's notes of who wrote when, there is only the holder's word.
  const written = metadata.managedFields?.length ? metadata.managedFields.map(({ time }) => time) : [spec?.renewTime];
  const times = [metadata.creationTimestamp, ...written];
  const renewed = Math.max(...times.map((time) => Date.parse(time ?? '') || 0));
  // The server counts in whole seconds.
  return renewed + ((spec?.leaseDurationSeconds ?? 0) + 1) * 1000 - Date.parse(now ?? '');
}

/** Returns nothing if the Lease is no longer as it was seen. */
async function swap(
  place: LeasePlace,
  seen: Lease | undefined,
  next: { holder: Holder; expiryMs: number } | undefined,
  signal: AbortSignal,
): Promise<Lease | undefined> {
  const { uid, resourceVersion } = seen?.metadata ?? {};
  const lease = {
    metadata: {
      name: place.name,
      uid,
      resourceVersion,
      annotations: next && { [HOLDER]: JSON.stringify(next.holder) },
    },
    spec: {
      ...(next && { holderIdentity: next.holder.host, leaseDurationSeconds: Math.ceil(next.expiryMs / 1000) }),
      // A free Lease keeps this. Once an object has had no field, the server never again notes when it is written.
      renewTime: new Date().toISOString().replace('Z', '000Z'),
    },
  };
  try {
    return await (seen
      ? place.api.replace<Lease>(pathOf(place), lease, signal)
      : place.api.create<Lease>(folderOf(place), lease, signal));
  } catch (error) {
    if (statusOf(error) === 409 || (seen && statusOf(error) === 404)) return undefined;
    throw error;
  }
}

/** Writes the Lease anew for as long as it is this holder's. */
async function replace(
  place: LeasePlace,
  holder: Holder,
  known: Lease,
  next: { holder: Holder; expiryMs: number } | undefined,
  signal: AbortSignal,
): Promise<Lease | undefined> {
  let seen: Lease | undefined = known;
  for (let attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
    const written = await swap(place, seen, next, signal);
    if (written) return written;
    // A renewal may have got through although its answer did not.
    seen = await look(place, signal);
    if (!isSame(holderOf(seen), holder)) return undefined;
  }
  throw contestedError(place.cluster);
}

export async function breakLease(
  place: LeasePlace,
  approve: (holder: Holder) => Promise<void>,
  signal: AbortSignal,
): Promise<Holder | undefined> {
  const seen = await look(place, signal);
  const holder = holderOf(seen);
  if (!seen || !holder) return undefined;
  await approve(holder);
  await replace(place, holder, seen, undefined, signal);
  return holder;
}

/** A Kubernetes Lease, held and renewed. */
export class HeldLease {
  readonly #place: LeasePlace;
  readonly #terms: { holder: Holder; expiryMs: number };
  readonly #lost = new AbortController();
  readonly #heartbeat: NodeJS.Timeout;
  readonly #expiry: NodeJS.Timeout;
  #lease: Lease;
  #renewing: Promise<void> | undefined;
  #trouble = 'was not renewed in time';
  #released = false;

  private constructor(place: LeasePlace, terms: { holder: Holder; expiryMs: number }, lease: Lease) {
    this.#place = place;
    this.#terms = terms;
    this.#lease = lease;
    const beat = (): void => void (this.#renewing ??= this.#renew().finally(() => (this.#renewing = undefined)));
    this.#heartbeat = setInterval(beat, terms.expiryMs / 6).unref();
    // The server's count began before its answer arrived, so the holder gives up before others may take over.
    this.#expiry = setTimeout(() => this.#lose(this.#trouble), (terms.expiryMs * 5) / 6).unref();
  }

  /** Refuses at once with CLUSTER_LOCKED while another holds it. */
  static async acquire(
    place: LeasePlace,
    operation: string,
    expiryMs: number,
    signal: AbortSignal,
  ): Promise<HeldLease> {
    const terms = { holder: await thisProcess(operation), expiryMs };
    for (let attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
      const seen = await look(place, signal);
      const holder = holderOf(seen);
      if (seen && holder && (await livenessOf(holder)) !== 'dead') {
        const leftMs = await timeLeft(place, seen, signal);
        if (leftMs > 0) throw lockedError(place.cluster, holder, leftMs);
      }
      const lease = await swap(place, seen, terms, signal);
      if (lease) return new HeldLease(place, terms, lease);
    }
    throw contestedError(place.cluster);
  }

  get lost(): AbortSignal {
    return this.#lost.signal;
  }

  /** A copy of the object in another cluster has another. */
  get uid(): string {
    return this.#lease.metadata.uid ?? '';
  }

  /** Throws if the Lease has been lost. */
  async confirm(signal: AbortSignal): Promise<void> {
    if (this.#released) throw new Error(`The lock on cluster ${this.#place.cluster} was used after its release.`);
    this.lost.throwIfAborted();
    const holder = holderOf(await look(this.#place, signal));
    if (!isSame(holder, this.#terms.holder))
      this.#lose(holder ? `is held by ${describeHolder(holder)}` : 'names no holder');
    this.lost.throwIfAborted();
  }

  /** Never fails: a Lease that stays behind expires. `forGood` leaves no object. */
  async release({ forGood }: { forGood: boolean }): Promise<void> {
    this.#released = true;
    this.#stopTimers();
    const signal = AbortSignal.timeout(5000);
    try {
      // It is renewed first, which shows that it is ours to delete.
      const next = forGood ? this.#terms : undefined;
      const ours = await replace(this.#place, this.#terms.holder, this.#lease, next, signal);
      if (ours && forGood) await this.#place.api.delete(pathOf(this.#place), signal);
    } catch {
      // The operation's own outcome is what counts.
    }
  }

  async #renew(): Promise<void> {
    try {
      const signal = AbortSignal.timeout(this.#terms.expiryMs / 3);
      const lease = await replace(this.#place, this.#terms.holder, this.#lease, this.#terms, signal);
      if (this.#released || this.lost.aborted) return;
      if (!lease) return this.#lose('is no longer held by this command');
      this.#lease = lease;
      this.#expiry.refresh();
    } catch (error) {
      this.#trouble = `could not be renewed: ${messageOf(error)}`;
    }
  }

  #lose(text: string): void {
    const { cluster, namespace, name } = this.#place;
    this.#stopTimers();
    this.#lost.abort(lostError(cluster, { source: `Lease ${namespace}/${name}`, text }));
  }

  #stopTimers(): void {
    clearInterval(this.#heartbeat);
    clearTimeout(this.#expiry);
  }
}
