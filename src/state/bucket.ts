import { join } from 'node:path';
import type { Bucket } from '../s3/bucket.ts';
import { folderOf, type S3Place, s3Url } from '../s3/url.ts';
import { fingerprint } from '../util/fingerprint.ts';
import type { Environment } from '../util/process.ts';
import { BucketLock, breakLock, type LockPlace } from './bucket-lock.ts';
import { checkName, conflictError, SAFE_NAME } from './errors.ts';
import { decode, encode, type Format, revisionOf } from './format.ts';
import type { Holder } from './holder.ts';
import { type Holding, readingSignal, RemoteLock } from './remote-lock.ts';
import type { Sealing } from './sealing.ts';
import type { Lock, Store, Stored } from './store.ts';

const STATE = 'state.json.age';
const LOCK = 'lock.json';
const MAX_STATE_BYTES = 256 * 2 ** 20;
const WRITE_MS = 300_000;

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
    return new LockedObject(object, this.#format, { held, copy, directory, writeMs: WRITE_MS }).withFolder();
  }

  async breakLock(cluster: string, approve: (holder: Holder) => Promise<void>): Promise<Holder | undefined> {
    return breakLock(await this.#lockOf(cluster), approve, this.#signal());
  }

  #signal(): AbortSignal {
    return readingSignal(this.#options.signal);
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

class LockedObject<T> extends RemoteLock<T> {
  readonly #object: StateObject;
  readonly #format: Format<T>;
  /** As last written. */
  #version: Version | undefined;

  constructor(object: StateObject, format: Format<T>, holding: Holding) {
    super(holding);
    this.#object = object;
    this.#format = format;
  }

  write(value: T, revision: string | undefined): Promise<string> {
    const content = encode(this.#format, value);
    return this.inTurn(async (signal) => {
      const current = this.#version ?? (await this.#object.read(signal));
      if (current?.revision !== revision) throw conflictError(this.#object.cluster, this.#object.url);
      this.#version = undefined;
      this.#version = await this.#object.swap(content, current, signal);
      return this.#version.revision;
    });
  }

  protected async hasState(signal: AbortSignal): Promise<boolean> {
    return this.#version !== undefined || this.#object.exists(signal);
  }

  protected removeState(signal: AbortSignal): Promise<void> {
    this.#version = undefined;
    return this.#object.delete(signal);
  }
}
