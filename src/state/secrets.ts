import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { type KubeClient, withQuery } from '../kube/client.ts';
import { fingerprint } from '../util/fingerprint.ts';
import { checkName, conflictError } from './errors.ts';
import { isKeptKey } from './folder.ts';
import { decode, encode, type Format, revisionOf } from './format.ts';
import type { Holder } from './holder.ts';
import { type Holding, readingSignal, RemoteLock } from './remote-lock.ts';
import { breakLease, HeldLease, type LeasePlace } from './secrets-lease.ts';
import { ClusterSecret, type Secret, type SecretKind, secretName, secretsPath, secretType } from './secrets-object.ts';
import type { Lock, Store, Stored } from './store.ts';

const STATE = 'state.json.gz';
const MAX_STATE_BYTES = 64 * 2 ** 20;
const WRITE_MS = 120_000;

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
    const holding = { held, copy: held.uid, directory, writeMs: WRITE_MS };
    return new LockedSecret((kind) => this.#secret(kind, cluster), this.#format, holding).withFolder();
  }

  async breakLock(cluster: string, approve: (holder: Holder) => Promise<void>): Promise<Holder | undefined> {
    return breakLease(this.#leaseOf(cluster), approve, this.#signal());
  }

  #signal(): AbortSignal {
    return readingSignal(this.#options.signal);
  }

  #secret(kind: SecretKind, cluster: string): ClusterSecret {
    return new ClusterSecret(this.#api, this.#namespace, kind, checkName(cluster));
  }

  #leaseOf(cluster: string): LeasePlace {
    return { api: this.#api, namespace: this.#namespace, name: `slipway-lock-${checkName(cluster)}`, cluster };
  }
}

class LockedSecret<T> extends RemoteLock<T> {
  readonly #secret: (kind: SecretKind) => ClusterSecret;
  readonly #format: Format<T>;

  constructor(secret: (kind: SecretKind) => ClusterSecret, format: Format<T>, holding: Holding) {
    super(holding);
    this.#secret = secret;
    this.#format = format;
  }

  write(value: T, revision: string | undefined): Promise<string> {
    const content = encode(this.#format, value);
    return this.inTurn(async (signal) => {
      const secret = this.#secret('state');
      const current = await secret.read(signal);
      if ((current && revisionOf(contentOf(current))) !== revision) throw conflictError(secret.cluster, secret.title);
      if (revisionOf(content) !== revision) await secret.swap(STATE, gzipSync(content), current, signal);
      return revisionOf(content);
    });
  }

  /** The kubeconfig and the keys of backups also go into Secrets, since a pod's files end with it. */
  override async publish(name: string, content: string): Promise<string> {
    const path = await super.publish(name, content);
    if (name === 'kubeconfig' || isKeptKey(name)) {
      const secret = this.#secret(name === 'kubeconfig' ? name : 'backup-keys');
      await this.inTurn(async (signal) => secret.swap(name, Buffer.from(content), await secret.read(signal), signal));
    }
    return path;
  }

  protected async hasState(signal: AbortSignal): Promise<boolean> {
    return (await this.#secret('state').read(signal)) !== undefined;
  }

  protected async removeState(signal: AbortSignal): Promise<void> {
    await this.#secret('kubeconfig').delete(signal);
    await this.#secret('state').delete(signal);
  }
}
