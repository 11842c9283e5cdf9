import { mkdir, rmdir } from 'node:fs/promises';
import { join } from 'node:path';
import type { Event } from '../model/event.ts';
import type { Bucket } from '../s3/bucket.ts';
import { folderOf, type S3Place, s3Url } from '../s3/url.ts';
import { within } from '../util/deadline.ts';
import { fingerprint } from '../util/fingerprint.ts';
import type { Environment } from '../util/process.ts';
import { BucketLock, breakLock, type LockPlace } from './bucket-lock.ts';
import { checkName, conflictError, SAFE_NAME, unusable } from './errors.ts';
import { Folder, isKeptKey } from './folder.ts';
import { decode, encode, type Format, revisionOf } from './format.ts';
import type { Holder } from './holder.ts';
import type { Sealing } from './sealing.ts';
import type { Lock, Store, Stored } from './store.ts';

const STATE = 'state.json.age';
const LOCK = 'lock.json';
const MAX_STATE_BYTES = 256 * 2 ** 20;
const WRITE_MS = 300_000;
const LAST_LOOK_MS = 5000;

export interface BucketStoreOptions {
  readonly env: Environment;
  /** The state directory, under which the files go that stay on this computer. */
  readonly home: string;
  /** Ends reads and the wait for a lock. A write is seen through. */
  readonly signal?: AbortSignal | undefined;
  readonly lockExpiryMs?: number;
}

interface Version {
  readonly etag: string;
  readonly revision: string;
}

/** One cluster's encrypted object. */
class StateObject {
  readonly cluster: string;
  readonly url: string;
  readonly #bucket: Bucket;
  readonly #key: string;
  readonly #sealing: Sealing;

  constructor(bucket: Bucket, key: string, sealing: Sealing, cluster: string) {
    this.cluster = cluster;
    this.url = s3Url({ bucket: bucket.name, key });
    this.#bucket = bucket;
    this.#key = key;
    this.#sealing = sealing;
  }

  async exists(signal: AbortSignal): Promise<boolean> {
    return (await this.#bucket.list(this.#key, signal)).length > 0;
  }

  async read(signal: AbortSignal): Promise<(Version & { content: Buffer }) | undefined> {
    const found = await this.#bucket.read(this.#key, MAX_STATE_BYTES, signal);
    if (!found) return undefined;
    const content = await this.#sealing.open(found.body, this.cluster, this.url);
    return { content, etag: found.etag, revision: revisionOf(content) };
  }

  async swap(content: string, current: Version | undefined, signal: AbortSignal): Promise<Version> {
    const etag = await this.#bucket.swap(this.#key, await this.#sealing.seal(content), current?.etag, signal);
    if (etag === undefined) throw conflictError(this.cluster, this.url);
    return { etag, revision: revisionOf(content) };
  }

  delete(signal: AbortSignal): Promise<void> {
    return this.#bucket.delete(this.#key, signal);
  }
}

/** Keeps each cluster under `clusters/<name>/` in an S3 bucket. Nothing is loaded or sent before the first call. */
export class BucketStore<T> implements Store<T> {
  readonly location: string;
  readonly #place: S3Place;
  readonly #root: string;
  readonly #format: Format<T>;
  readonly #options: BucketStoreOptions;
  #bucket: Promise<Bucket> | undefined;
  #sealing: Promise<Sealing> | undefined;

  constructor(place: S3Place, format: Format<T>, options: BucketStoreOptions) {
    this.location = s3Url({ ...place, key: folderOf(place) }).replace(/\/$/, '');
    this.#place = place;
    this.#root = `${folderOf(place)}clusters/`;
    this.#format = format;
    this.#options = options;
  }

  async list(): Promise<string[]> {
    const objects = await (await this.#open()).list(this.#root, this.#signal());
    const paths = objects.map(({ key }) => key.slice(this.#root.length).split('/'));
    return paths
      .flatMap(([name = '', ...rest]) => (rest.join('/') === STATE && SAFE_NAME.test(name) ? name : []))
      .sort();
  }

  async read(cluster: string): Promise<Stored<T> | undefined> {
    const object = await this.#objectOf(cluster);
    const found = await object.read(this.#signal());
    return (
      found && { value: decode(this.#format, found.content.toString(), cluster, object.url), revision: found.revision }
    );
  }

  async lock(cluster: string, operation: string): Promise<Lock<T>> {
    const { home, lockExpiryMs = 60_000 } = this.#options;
    const [object, place] = [await this.#objectOf(cluster), await this.#lockOf(cluster)];
    const copy = fingerprint([place.bucket.endpoint, this.location]);
    // The directory store passes over names that begin with a dot.
    const directory = join(home, 'clusters', `.s3-${copy.slice(0, 8)}`, cluster);
    const held = await BucketLock.acquire(place, operation, lockExpiryMs, this.#signal());
    const lock = new LockedObject(object, this.#format, held, directory, copy);
    await mkdir(directory, { recursive: true, mode: 0o700 }).catch(async (error: unknown) => {
      await lock.release();
      unusable(directory)(error);
    });
    return lock;
  }

  async breakLock(cluster: string, approve: (holder: Holder) => Promise<void>): Promise<Holder | undefined> {
    return breakLock(await this.#lockOf(cluster), approve, this.#signal());
  }

  /** An operation that has run out of time still reads its state, to leave the evidence. */
  #signal(): AbortSignal {
    const { signal = new AbortController().signal } = this.#options;
    return signal.aborted ? AbortSignal.timeout(LAST_LOOK_MS) : signal;
  }

  #open(): Promise<Bucket> {
    const { env } = this.#options;
    const settings = { endpoint: env['SLIPWAY_STATE_ENDPOINT'] || undefined, profile: env['SLIPWAY_STATE_PROFILE'] };
    return (this.#bucket ??= import('../s3/bucket.ts').then((s3) =>
      s3.Bucket.open(this.#place.bucket, settings, { env }),
    ));
  }

  async #objectOf(cluster: string): Promise<StateObject> {
    const key = `${this.#root}${checkName(cluster)}/${STATE}`;
    this.#sealing ??= import('./sealing.ts').then(({ sealingOf }) => sealingOf(this.#options.env));
    const sealing = await this.#sealing;
    return new StateObject(await this.#open(), key, sealing, cluster);
  }

  async #lockOf(cluster: string): Promise<LockPlace> {
    const key = `${this.#root}${checkName(cluster)}/${LOCK}`;
    return { bucket: await this.#open(), key, cluster };
  }
}

class LockedObject<T> implements Lock<T> {
  readonly lost: AbortSignal;
  readonly copy: string;
  readonly #object: StateObject;
  readonly #format: Format<T>;
  readonly #held: BucketLock;
  readonly #directory: string;
  readonly #folder: Folder;
  /** As last written. */
  #version: Version | undefined;
  #queue: Promise<unknown> = Promise.resolve();
  #released: Promise<void> | undefined;

  constructor(object: StateObject, format: Format<T>, held: BucketLock, directory: string, copy: string) {
    this.lost = held.lost;
    this.copy = copy;
    this.#object = object;
    this.#format = format;
    this.#held = held;
    this.#directory = directory;
    this.#folder = new Folder(directory);
  }

  write(value: T, revision: string | undefined): Promise<string> {
    const content = encode(this.#format, value);
    return this.#inTurn(async (signal) => {
      const current = this.#version ?? (await this.#object.read(signal));
      if (current?.revision !== revision) throw conflictError(this.#object.cluster, this.#object.url);
      this.#version = undefined;
      this.#version = await this.#object.swap(content, current, signal);
      return this.#version.revision;
    });
  }

  journal(event: Event): void {
    if (!this.#released && !this.lost.aborted) this.#folder.journal(event);
  }

  pathOf(name: string): string {
    return this.#folder.pathOf(name);
  }

  publish(name: string, content: string): Promise<string> {
    return this.#folder.publish(name, content).catch(unusable(this.#directory));
  }

  keepBundle(name: string, content: AsyncIterable<Uint8Array>): Promise<string> {
    return this.#folder.keepBundle(name, content).catch(unusable(this.#directory));
  }

  remove(): Promise<void> {
    return this.#inTurn(async (signal) => {
      await this.#folder.sweep((name) => !isKeptKey(name)).catch(unusable(this.#directory));
      this.#version = undefined;
      await this.#object.delete(signal);
    });
  }

  release(): Promise<void> {
    return (this.#released ??= this.#queue.then(async () => {
      const known = this.#version !== undefined || this.lost.aborted;
      const exists = known || (await this.#object.exists(AbortSignal.timeout(LAST_LOOK_MS)).catch(() => true));
      // Removing the folder fails, as it should, unless it is empty.
      if (!exists)
        await this.#folder
          .sweepRemains()
          .then(() => rmdir(this.#directory))
          .catch(() => undefined);
      await this.#held.release({ forGood: !exists });
    }));
  }

  /** One change at a time, and only while the lock is held. */
  #inTurn<R>(change: (signal: AbortSignal) => Promise<R>): Promise<R> {
    const result = this.#queue.then(async () => {
      const signal = within(this.lost, WRITE_MS);
      await this.#held.confirm(signal);
      return change(signal);
    });
    this.#queue = result.catch(() => undefined);
    return result;
  }
}
