import { mkdir, rmdir } from 'node:fs/promises';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { type KubeClient, withQuery } from '../kube/client.ts';
import type { Event } from '../model/event.ts';
import { within } from '../util/deadline.ts';
import { fingerprint } from '../util/fingerprint.ts';
import { checkName, conflictError, unusable } from './errors.ts';
import { Folder, isKeptKey } from './folder.ts';
import { decode, encode, type Format, revisionOf } from './format.ts';
import type { Holder } from './holder.ts';
import { breakLease, HeldLease, type LeasePlace } from './secrets-lease.ts';
import { ClusterSecret, type Secret, type SecretKind, secretName, secretsPath, secretType } from './secrets-object.ts';
import type { Lock, Store, Stored } from './store.ts';

const STATE = 'state.json.gz';
const MAX_STATE_BYTES = 64 * 2 ** 20;
const WRITE_MS = 120_000;
const LAST_LOOK_MS = 5000;

export interface SecretStoreOptions {
  /** The state directory, under which the files go that stay on this computer. */
  readonly home: string;
  /** Ends reads and the wait for a lock. A write is seen through. */
  readonly signal?: AbortSignal | undefined;
  readonly lockExpiryMs?: number | undefined;
}

/** What cannot be unpacked is empty, which `decode` reports as damage. */
function contentOf({ data }: Secret): string {
  try {
    return gunzipSync(Buffer.from(data?.[STATE] ?? '', 'base64'), { maxOutputLength: MAX_STATE_BYTES }).toString();
  } catch {
    return '';
  }
}

/** Keeps each cluster in Secrets of one namespace, with a Lease as its lock. The caller closes the client. */
export class SecretStore<T> implements Store<T> {
  readonly location: string;
  readonly #api: KubeClient;
  readonly #namespace: string;
  readonly #format: Format<T>;
  readonly #options: SecretStoreOptions;

  constructor(api: KubeClient, namespace: string, format: Format<T>, options: SecretStoreOptions) {
    this.location = `the namespace ${namespace} of ${api.url}`;
    this.#api = api;
    this.#namespace = encodeURIComponent(namespace);
    this.#format = format;
    this.#options = options;
  }

  async list(): Promise<string[]> {
    const path = withQuery(secretsPath(this.#namespace), { fieldSelector: `type=${secretType('state')}` });
    const prefix = secretName('state', '');
    const names = (await this.#api.list<Secret>(path, this.#signal())).map(({ metadata }) => metadata.name);
    return names.flatMap((name) => (name.startsWith(prefix) ? name.slice(prefix.length) : [])).sort();
  }

  async read(cluster: string): Promise<Stored<T> | undefined> {
    const secret = this.#secret('state', cluster);
    const found = await secret.read(this.#signal());
    if (!found) return undefined;
    const content = contentOf(found);
    return { value: decode(this.#format, content, cluster, secret.title), revision: revisionOf(content) };
  }

  async lock(cluster: string, operation: string): Promise<Lock<T>> {
    const { home, lockExpiryMs = 60_000 } = this.#options;
    const held = await HeldLease.acquire(this.#leaseOf(cluster), operation, lockExpiryMs, this.#signal());
    // The directory store passes over names that begin with a dot.
    const directory = join(home, 'clusters', `.managed-${fingerprint(this.location).slice(0, 16)}`, cluster);
    const lock = new LockedSecret((kind) => this.#secret(kind, cluster), this.#format, held, directory);
    await mkdir(directory, { recursive: true, mode: 0o700 }).catch(async (error: unknown) => {
      await lock.release();
      unusable(directory)(error);
    });
    return lock;
  }

  async breakLock(cluster: string, approve: (holder: Holder) => Promise<void>): Promise<Holder | undefined> {
    return breakLease(this.#leaseOf(cluster), approve, this.#signal());
  }

  /** An operation that has run out of time still reads its state, to leave the evidence. */
  #signal(): AbortSignal {
    const { signal = new AbortController().signal } = this.#options;
    return signal.aborted ? AbortSignal.timeout(LAST_LOOK_MS) : signal;
  }

  #secret(kind: SecretKind, cluster: string): ClusterSecret {
    return new ClusterSecret(this.#api, this.#namespace, kind, checkName(cluster));
  }

  #leaseOf(cluster: string): LeasePlace {
    return { api: this.#api, namespace: this.#namespace, name: `slipway-lock-${checkName(cluster)}`, cluster };
  }
}

class LockedSecret<T> implements Lock<T> {
  readonly lost: AbortSignal;
  readonly copy: string;
  readonly #secret: (kind: SecretKind) => ClusterSecret;
  readonly #format: Format<T>;
  readonly #held: HeldLease;
  readonly #directory: string;
  readonly #folder: Folder;
  #queue: Promise<unknown> = Promise.resolve();
  #released: Promise<void> | undefined;

  constructor(secret: (kind: SecretKind) => ClusterSecret, format: Format<T>, held: HeldLease, directory: string) {
    this.lost = held.lost;
    this.copy = held.uid;
    this.#secret = secret;
    this.#format = format;
    this.#held = held;
    this.#directory = directory;
    this.#folder = new Folder(directory);
  }

  write(value: T, revision: string | undefined): Promise<string> {
    const content = encode(this.#format, value);
    return this.#inTurn(async (signal) => {
      const secret = this.#secret('state');
      const current = await secret.read(signal);
      if ((current && revisionOf(contentOf(current))) !== revision) throw conflictError(secret.cluster, secret.title);
      if (revisionOf(content) !== revision) await secret.swap(STATE, gzipSync(content), current, signal);
      return revisionOf(content);
    });
  }

  journal(event: Event): void {
    if (!this.#released && !this.lost.aborted) this.#folder.journal(event);
  }

  pathOf(name: string): string {
    return this.#folder.pathOf(name);
  }

  /** The kubeconfig and the keys of backups also go into Secrets, since a pod's files end with it. */
  async publish(name: string, content: string): Promise<string> {
    const path = await this.#folder.publish(name, content).catch(unusable(this.#directory));
    if (name === 'kubeconfig' || isKeptKey(name)) {
      const secret = this.#secret(name === 'kubeconfig' ? name : 'backup-keys');
      await this.#inTurn(async (signal) => secret.swap(name, Buffer.from(content), await secret.read(signal), signal));
    }
    return path;
  }

  keepBundle(name: string, content: AsyncIterable<Uint8Array>): Promise<string> {
    return this.#folder.keepBundle(name, content).catch(unusable(this.#directory));
  }

  remove(): Promise<void> {
    return this.#inTurn(async (signal) => {
      await this.#folder.sweep((name) => !isKeptKey(name)).catch(unusable(this.#directory));
      await this.#secret('kubeconfig').delete(signal);
      await this.#secret('state').delete(signal);
    });
  }

  release(): Promise<void> {
    return (this.#released ??= this.#queue.then(async () => {
      const reading = this.#secret('state').read(AbortSignal.timeout(LAST_LOOK_MS));
      const exists = await reading.then(Boolean, () => true);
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
