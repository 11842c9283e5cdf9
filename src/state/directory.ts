import { readdir, realpath, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import type { Event } from '../model/event.ts';
import { fingerprint } from '../util/fingerprint.ts';
import { ignoring, isTemporary, readIfPresent, writeAtomically } from '../util/files.ts';
import { acquire, breakLock, type HeldLock } from './directory-lock.ts';
import { checkName, conflictError, SAFE_NAME, unusable } from './errors.ts';
import { Folder, isKeptKey, STATE } from './folder.ts';
import { decode, encode, type Format, revisionOf } from './format.ts';
import { type Holder, ownPidScope } from './holder.ts';
import type { Lock, Store, Stored } from './store.ts';

/** Keeps each cluster in `<home>/clusters/<name>`, readable by its owner only. */
export class DirectoryStore<T> implements Store<T> {
  readonly location: string;
  readonly #format: Format<T>;
  readonly #lockExpiryMs: number;

  constructor(home: string, format: Format<T>, { lockExpiryMs = 60_000 }: { lockExpiryMs?: number } = {}) {
    this.location = home;
    this.#format = format;
    this.#lockExpiryMs = lockExpiryMs;
  }

  async list(): Promise<string[]> {
    const root = join(this.location, 'clusters');
    const names = (await readdir(root).catch(ignoring('ENOENT')).catch(unusable(root))) ?? [];
    const candidates = names.filter((name) => SAFE_NAME.test(name)).sort();
    // A cluster that cannot be looked at is listed all the same: reading it will say why.
    const present = await Promise.all(candidates.map((name) => hasState(join(root, name)).catch(() => true)));
    return candidates.filter((_, index) => present[index]);
  }

  async read(cluster: string): Promise<Stored<T> | undefined> {
    const file = join(this.#directoryOf(cluster), STATE);
    const bytes = await readIfPresent(file).catch(unusable(file));
    return bytes && { value: decode(this.#format, bytes.toString(), cluster, file), revision: revisionOf(bytes) };
  }

  async lock(cluster: string, operation: string): Promise<Lock<T>> {
    const directory = this.#directoryOf(cluster);
    const request = { directory, cluster, operation, expiryMs: this.#lockExpiryMs };
    const held = await acquire(request).catch(unusable(directory));
    return new LockedDirectory(directory, cluster, this.#format, held, await identityOf(directory));
  }

  async breakLock(cluster: string, approve: (holder: Holder) => Promise<void>): Promise<Holder | undefined> {
    const directory = this.#directoryOf(cluster);
    return breakLock(directory, approve).catch(unusable(directory));
  }

  #directoryOf(cluster: string): string {
    return join(this.location, 'clusters', checkName(cluster));
  }
}

class LockedDirectory<T> implements Lock<T> {
  readonly lost: AbortSignal;
  readonly copy: string;
  readonly #folder: Folder;
  readonly #directory: string;
  readonly #cluster: string;
  readonly #format: Format<T>;
  readonly #held: HeldLock;
  #queue: Promise<unknown> = Promise.resolve();
  #released: Promise<void> | undefined;

  constructor(directory: string, cluster: string, format: Format<T>, held: HeldLock, copy: string) {
    this.copy = copy;
    this.#folder = new Folder(directory);
    this.lost = held.lost;
    this.#directory = directory;
    this.#cluster = cluster;
    this.#format = format;
    this.#held = held;
  }

  write(value: T, revision: string | undefined): Promise<string> {
    const content = encode(this.#format, value);
    const file = join(this.#directory, STATE);
    return this.#inTurn(async () => {
      const current = await readIfPresent(file);
      if ((current && revisionOf(current)) !== revision) throw conflictError(this.#cluster, file);
      await writeAtomically(file, content);
      return revisionOf(content);
    });
  }

  journal(event: Event): void {
    if (!this.#released && !this.lost.aborted) this.#folder.journal(event);
  }

  pathOf(name: string): string {
    return this.#folder.pathOf(name);
  }

  publish(name: string, content: string): Promise<string> {
    return this.#inTurn(() => this.#folder.publish(name, content));
  }

  keepBundle(name: string, content: AsyncIterable<Uint8Array>): Promise<string> {
    return this.#inTurn(() => this.#folder.keepBundle(name, content));
  }

  remove(): Promise<void> {
    return this.#inTurn(async () => {
      // The state goes last: as long as anything is left, the cluster is listed and can be deleted again.
      await this.#folder.sweep((name) => name !== STATE && !isKeptKey(name));
      await rm(join(this.#directory, STATE), { force: true });
    });
  }

  release(): Promise<void> {
    return (this.#released ??= this.#tidyAndRelease());
  }

  async #tidyAndRelease(): Promise<void> {
    const tidied = this.#inTurn(async () => {
      const exists = await hasState(this.#directory);
      await (exists ? this.#folder.sweep(isTemporary) : this.#folder.sweepRemains());
    });
    // What is left is tidied by the next holder, and a failure here must not hide the operation's own.
    await tidied.catch(() => undefined);
    await this.#held.release().catch(unusable(this.#directory));
  }

  /** One change at a time, so that a comparison and its swap are not parted, and only while the lock is held. */
  #inTurn<R>(change: () => Promise<R>): Promise<R> {
    const result = this.#queue.then(() => this.#held.confirm()).then(change);
    this.#queue = result.catch(() => undefined);
    return result.catch(unusable(this.#directory));
  }
}

/** Nothing in the directory can say which copy it is, since that would be copied too. */
async function identityOf(directory: string): Promise<string> {
  const [{ dev, ino }, path] = await Promise.all([stat(directory), realpath(directory)]);
  return fingerprint([await ownPidScope(), path, dev, ino]);
}

const hasState = async (directory: string): Promise<boolean> =>
  (await stat(join(directory, STATE)).catch(ignoring('ENOENT', 'ENOTDIR'))) !== undefined;
