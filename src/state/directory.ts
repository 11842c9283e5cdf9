import { createHash } from 'node:crypto';
import { appendFileSync, renameSync, statSync } from 'node:fs';
import { readdir, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { codeOf, messageOf, SlipwayError } from '../model/error.ts';
import type { Event } from '../model/event.ts';
import { clusterSubject } from '../model/finding.ts';
import { ignoring, isTemporary, readIfPresent, writeAtomically } from '../util/files.ts';
import { acquire, type HeldLock, LOCK_DIRECTORY } from './directory-lock.ts';
import { decode, encode, type Format } from './format.ts';
import type { Lock, Store, Stored } from './store.ts';

const STATE = 'state.json';
const JOURNAL = 'journal.jsonl';
const OLDER_JOURNAL = 'journal.1.jsonl';
const JOURNAL_BYTES = 1024 * 1024;
const BUNDLE = /^support-bundle-[\w-]+\.tar\.gz$/;
const BUNDLES_KEPT = 3;
const SAFE_NAME = /^[a-z0-9][a-z0-9._-]{0,127}$/i;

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
    return new LockedDirectory(directory, cluster, this.#format, await acquire(request).catch(unusable(directory)));
  }

  #directoryOf(cluster: string): string {
    if (SAFE_NAME.test(cluster)) return join(this.location, 'clusters', cluster);
    throw new SlipwayError(`${JSON.stringify(cluster.slice(0, 140))} cannot be the name of a cluster.`, {
      code: 'INVALID_NAME',
      fix: 'Give the name that `slipway list` shows: lower-case letters, digits and hyphens.',
      badInput: true,
    });
  }
}

class LockedDirectory<T> implements Lock<T> {
  readonly lost: AbortSignal;
  readonly #directory: string;
  readonly #cluster: string;
  readonly #format: Format<T>;
  readonly #held: HeldLock;
  #queue: Promise<unknown> = Promise.resolve();
  #released: Promise<void> | undefined;

  constructor(directory: string, cluster: string, format: Format<T>, held: HeldLock) {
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
      if ((current && revisionOf(current)) !== revision) {
        throw new SlipwayError(`The state of cluster ${this.#cluster} has changed since this command read it.`, {
          code: 'STATE_CONFLICT',
          subject: clusterSubject(this.#cluster),
          location: { file },
          fix: 'Make sure that nothing else writes to the state directory, then repeat the command.',
        });
      }
      await writeAtomically(file, content);
      return revisionOf(content);
    });
  }

  journal(event: Event): void {
    if (this.#released || this.lost.aborted) return;
    const file = join(this.#directory, JOURNAL);
    try {
      const line = `${JSON.stringify(event)}\n`;
      const bytes = Buffer.byteLength(line);
      if (bytes > JOURNAL_BYTES) return;
      const size = statSync(file, { throwIfNoEntry: false })?.size ?? 0;
      if (size + bytes > JOURNAL_BYTES) renameSync(file, join(this.#directory, OLDER_JOURNAL));
      appendFileSync(file, line, { mode: 0o600 });
    } catch {
      // Nothing depends on the journal.
    }
  }

  pathOf(name: string): string {
    if (!SAFE_NAME.test(name) || [STATE, JOURNAL, OLDER_JOURNAL, LOCK_DIRECTORY].includes(name.toLowerCase())) {
      throw new Error(`A published file cannot be named ${JSON.stringify(name)}.`);
    }
    return join(this.#directory, name);
  }

  async publish(name: string, content: string): Promise<string> {
    const file = this.pathOf(name);
    await this.#inTurn(() => writeAtomically(file, content));
    return file;
  }

  async keepBundle(name: string, content: AsyncIterable<Uint8Array>): Promise<string> {
    if (!BUNDLE.test(name)) throw new Error(`A support bundle cannot be named ${JSON.stringify(name)}.`);
    const file = join(this.#directory, name);
    await this.#inTurn(async () => {
      await writeAtomically(file, content);
      const others = (await readdir(this.#directory)).filter((each) => BUNDLE.test(each) && each !== name);
      const old = others.toSorted().slice(0, 1 - BUNDLES_KEPT);
      await this.#sweep((each) => old.includes(each));
    });
    return file;
  }

  remove(): Promise<void> {
    return this.#inTurn(async () => {
      // The state goes last: as long as anything is left, the cluster is listed and can be deleted again.
      await this.#sweep((name) => name !== STATE);
      await rm(join(this.#directory, STATE), { force: true });
    });
  }

  release(): Promise<void> {
    return (this.#released ??= this.#tidyAndRelease());
  }

  async #tidyAndRelease(): Promise<void> {
    const tidied = this.#inTurn(async () => {
      const exists = await hasState(this.#directory);
      // A state.json.bak is somebody's repair in progress, and may be the only copy of the cluster's keys.
      await this.#sweep(exists ? isTemporary : (name) => !name.startsWith(STATE));
    });
    // What is left is tidied by the next holder, and a failure here must not hide the operation's own.
    await tidied.catch(() => undefined);
    await this.#held.release().catch(unusable(this.#directory));
  }

  async #sweep(unwanted: (name: string) => boolean): Promise<void> {
    for (const name of await readdir(this.#directory)) {
      if (name === LOCK_DIRECTORY || !unwanted(name)) continue;
      // A contender may be filling its prepared lock just now; it removes that itself.
      await rm(join(this.#directory, name), { recursive: true, force: true }).catch(ignoring('ENOTEMPTY'));
    }
  }

  /** One change at a time, so that a comparison and its swap are not parted, and only while the lock is held. */
  #inTurn<R>(change: () => Promise<R>): Promise<R> {
    const result = this.#queue.then(() => this.#held.confirm()).then(change);
    this.#queue = result.catch(() => undefined);
    return result.catch(unusable(this.#directory));
  }
}

const revisionOf = (content: string | Buffer): string => createHash('sha256').update(content).digest('hex');

const hasState = async (directory: string): Promise<boolean> =>
  (await stat(join(directory, STATE)).catch(ignoring('ENOENT', 'ENOTDIR'))) !== undefined;

/** For `.catch`: gives a file system's error a fix. */
const unusable =
  (path: string) =>
  (cause: unknown): never => {
    const code = codeOf(cause);
    if (cause instanceof SlipwayError || code === undefined) throw cause;
    const full = ['ENOSPC', 'EDQUOT', 'EFBIG'].includes(code);
    throw new SlipwayError(full ? `There is no room to write to ${path}.` : `Cannot use ${path} for Slipway's state.`, {
      code: full ? 'DISK_FULL' : 'STATE_INACCESSIBLE',
      evidence: [{ source: 'file system', text: messageOf(cause) }],
      fix: full
        ? 'Free some space, then repeat the command. What was stored before is intact.'
        : 'Check its owner and permissions, or set SLIPWAY_HOME to a directory that you can write to.',
      cause,
    });
  };
