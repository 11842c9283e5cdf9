import { randomUUID } from 'node:crypto';
import { codeOf, messageOf, SlipwayError } from '../model/error.ts';
import type { Bucket } from '../s3/bucket.ts';
import { s3Url } from '../s3/url.ts';
import { contestedError, lockedError, lostError } from './errors.ts';
import { describeHolder, type Holder, livenessOf, parseHolder, thisProcess } from './holder.ts';

/*
 * The lock is one object, which is only ever replaced by a conditional write. It names its holder, or nobody. Its age
 * is the server's own, so no computer's clock counts. Each version differs, since an ETag is a digest of the content.
 */
const MOST_ATTEMPTS = 5;
const MAX_BYTES = 2 ** 16;

export interface LockPlace {
  readonly bucket: Bucket;
  readonly key: string;
  readonly cluster: string;
}

interface Seen {
  readonly etag: string;
  readonly ageMs: number;
  readonly holder: Holder | undefined;
}

const contentOf = (holder: Holder | undefined): Buffer =>
  Buffer.from(`${JSON.stringify({ ...holder, version: randomUUID() })}\n`);

const isSame = (a: Holder | undefined, b: Holder): boolean =>
  a?.pid === b.pid && a.pidScope === b.pidScope && a.since === b.since;

const urlOf = ({ bucket, key }: LockPlace): string => s3Url({ bucket: bucket.name, key });

async function look({ bucket, key }: LockPlace, signal: AbortSignal): Promise<Seen | undefined> {
  const found = await bucket.read(key, MAX_BYTES, signal);
  return found && { etag: found.etag, ageMs: found.ageMs ?? 0, holder: parseHolder(found.body.toString()) };
}

/** Writes the lock anew for as long as it is this holder's. Returns the new ETag. */
async function replace(
  place: LockPlace,
  holder: Holder,
  next: Holder | undefined,
  known: string | undefined,
  signal: AbortSignal,
): Promise<string | undefined> {
  for (let attempt = 0, etag = known; attempt < MOST_ATTEMPTS; attempt++) {
    const written = etag && (await place.bucket.swap(place.key, contentOf(next), etag, signal));
    if (written) return written;
    // A renewal may have got through although its answer did not.
    const seen = await look(place, signal);
    if (!isSame(seen?.holder, holder)) return undefined;
    etag = seen?.etag;
  }
  throw contestedError(place.cluster);
}

export async function breakLock(
  place: LockPlace,
  approve: (holder: Holder) => Promise<void>,
  signal: AbortSignal,
): Promise<Holder | undefined> {
  const { holder, etag } = (await look(place, signal)) ?? {};
  if (!holder) return undefined;
  await approve(holder);
  await replace(place, holder, undefined, etag, signal);
  return holder;
}

const unsafeError = (place: LockPlace, cause?: unknown): SlipwayError =>
  new SlipwayError(
    `The server of ${urlOf(place)} does not honour conditional writes, so it cannot keep two commands apart.`,
    {
      code: 'STATE_STORE_UNSAFE',
      subject: { kind: 'Bucket', name: place.bucket.name },
      fix: 'Use a server that supports If-Match and If-None-Match on PutObject, and no proxy that drops them.',
      cause,
    },
  );

/** Some servers take the conditions and do nothing with them. Both of these writes must fail. */
async function requireConditions(place: LockPlace, self: Holder, signal: AbortSignal): Promise<void> {
  const { bucket, key } = place;
  for (const etag of [undefined, `"${'0'.repeat(32)}"`]) {
    if ((await bucket.swap(key, contentOf(self), etag, signal)) === undefined) continue;
    await bucket.delete(key, signal).catch(() => undefined);
    throw unsafeError(place);
  }
}

export class BucketLock {
  readonly #place: LockPlace;
  readonly #self: Holder;
  readonly #expiryMs: number;
  readonly #lost = new AbortController();
  readonly #heartbeat: NodeJS.Timeout;
  readonly #expiry: NodeJS.Timeout;
  #etag: string;
  #renewing: Promise<void> | undefined;
  #trouble = 'was not renewed in time';
  #released = false;

  private constructor(place: LockPlace, self: Holder, etag: string, expiryMs: number) {
    this.#place = place;
    this.#self = self;
    this.#etag = etag;
    this.#expiryMs = expiryMs;
    const beat = (): void => void (this.#renewing ??= this.#renew().finally(() => (this.#renewing = undefined)));
    this.#heartbeat = setInterval(beat, expiryMs / 6).unref();
    this.#expiry = setTimeout(() => this.#lose(this.#trouble), expiryMs).unref();
  }

  static async acquire(
    place: LockPlace,
    operation: string,
    expiryMs: number,
    signal: AbortSignal,
  ): Promise<BucketLock> {
    const self = await thisProcess(operation);
    let lock: BucketLock | undefined;
    try {
      for (let attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
        const seen = await look(place, signal);
        // The server counts in whole seconds.
        const leftMs = expiryMs + 1000 - (seen?.ageMs ?? 0);
        if (seen?.holder && leftMs > 0 && (await livenessOf(seen.holder)) !== 'dead') {
          throw lockedError(place.cluster, seen.holder, leftMs);
        }
        const etag = await place.bucket.swap(place.key, contentOf(self), seen?.etag, signal);
        if (etag === undefined) continue;
        lock = new BucketLock(place, self, etag, expiryMs);
        await requireConditions(place, self, signal);
        return lock;
      }
      throw contestedError(place.cluster);
    } catch (error) {
      await lock?.release({ forGood: false });
      throw codeOf(error) === 'S3_UNSUPPORTED' ? unsafeError(place, error) : error;
    }
  }

  get lost(): AbortSignal {
    return this.#lost.signal;
  }

  /** Throws if the lock has been lost. */
  async confirm(signal: AbortSignal): Promise<void> {
    if (this.#released) throw new Error(`The lock on cluster ${this.#place.cluster} was used after its release.`);
    this.lost.throwIfAborted();
    const holder = (await look(this.#place, signal))?.holder;
    if (!isSame(holder, this.#self)) this.#lose(holder ? `is held by ${describeHolder(holder)}` : 'names no holder');
    this.lost.throwIfAborted();
  }

  /** Never fails: a lock that stays behind expires. `forGood` leaves no object, for a cluster that does not exist. */
  async release({ forGood }: { forGood: boolean }): Promise<void> {
    this.#released = true;
    this.#stopTimers();
    const signal = AbortSignal.timeout(Math.max(this.#expiryMs / 6, 5000));
    try {
      // Few servers delete on a condition, so the lock is first renewed, which shows that it is ours to delete.
      const ours = await replace(this.#place, this.#self, forGood ? this.#self : undefined, this.#etag, signal);
      if (ours && forGood) await this.#place.bucket.delete(this.#place.key, signal);
    } catch {
      // The operation's own outcome is what counts.
    }
  }

  async #renew(): Promise<void> {
    try {
      const signal = AbortSignal.timeout(this.#expiryMs / 3);
      const etag = await replace(this.#place, this.#self, this.#self, this.#etag, signal);
      if (this.#released || this.lost.aborted) return;
      if (!etag) return this.#lose('is no longer held by this command');
      this.#etag = etag;
      this.#expiry.refresh();
    } catch (error) {
      this.#trouble = `could not be renewed: ${messageOf(error)}`;
    }
  }

  #lose(text: string): void {
    this.#stopTimers();
    this.#lost.abort(lostError(this.#place.cluster, { source: urlOf(this.#place), text }));
  }

  #stopTimers(): void {
    clearInterval(this.#heartbeat);
    clearTimeout(this.#expiry);
  }
}
