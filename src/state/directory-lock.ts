import { randomUUID } from 'node:crypto';
import { mkdir, readdir, readFile, rename, rm, rmdir, stat, utimes, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { codeOf } from '../model/error.ts';
import { ignoring } from '../util/files.ts';
import { contestedError, lockedError, lostError } from './errors.ts';
import { type Holder, livenessOf, parseHolder, thisProcess } from './holder.ts';

/*
 * The lock is a directory that holds one file, named uniquely for its holder. A contender prepares such a directory and
 * renames it into place, which the kernel allows only where there is no directory or an empty one. To take over from a
 * dead holder is to delete that holder's own file, so a slow contender can never delete the lock of a faster one.
 */
export const LOCK_DIRECTORY = 'lock';
const MOST_ATTEMPTS = 100;

export interface LockRequest {
  readonly directory: string;
  readonly cluster: string;
  readonly operation: string;
  /** A holder whose process cannot be seen from here is given up after this long without a heartbeat. */
  readonly expiryMs: number;
}

export interface HeldLock {
  readonly lost: AbortSignal;
  /** Beats once, and throws if the lock has been lost. */
  confirm(): Promise<void>;
  release(): Promise<void>;
}

export async function acquire(request: LockRequest): Promise<HeldLock> {
  const self = await thisProcess(request.operation);
  for (let attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
    await evictDeadHolder(request);
    const file = await claim(request.directory, self);
    if (file) return hold(file, request);
  }
  throw contestedError(request.cluster);
}

/** Returns the holder's file, or nothing if another process was faster. */
async function claim(directory: string, self: Holder): Promise<string | undefined> {
  const id = randomUUID();
  const prepared = join(directory, `.lock.${id}.tmp`);
  const file = join(directory, LOCK_DIRECTORY, id);
  try {
    await mkdir(prepared, { recursive: true, mode: 0o700 });
    await writeFile(join(prepared, id), JSON.stringify(self), { mode: 0o600 });
    await rename(prepared, join(directory, LOCK_DIRECTORY));
    // The last holder's tidying may have emptied the prepared directory just before the rename.
    await stat(file);
    return file;
  } catch (error) {
    await rm(prepared, { recursive: true, force: true });
    await removeIfEmpty(directory);
    return ignoring('ENOTEMPTY', 'EEXIST', 'ENOENT')(error);
  }
}

/** Throws if the holder lives. */
async function evictDeadHolder(request: LockRequest): Promise<void> {
  const lock = join(request.directory, LOCK_DIRECTORY);
  for (const name of (await readdir(lock).catch(ignoring('ENOENT'))) ?? []) {
    const file = join(lock, name);
    const seen = await Promise.all([readFile(file, 'utf8'), stat(file)]).catch(ignoring('ENOENT'));
    if (!seen) continue;
    // The file is complete before it is in place, so only a power cut leaves one that does not parse.
    const holder = parseHolder(seen[0]);
    if (holder) {
      const liveness = await livenessOf(holder);
      const expiresInMs = seen[1].mtimeMs + request.expiryMs - Date.now();
      if (liveness === 'alive') throw lockedError(request.cluster, holder);
      if (liveness === 'unknown' && expiresInMs > 0) throw lockedError(request.cluster, holder, expiresInMs);
    }
    await rm(file, { force: true });
  }
}

function hold(file: string, { directory, cluster, expiryMs }: LockRequest): HeldLock {
  const controller = new AbortController();
  let released = false;
  const beat = async (): Promise<void> => {
    const now = new Date();
    await utimes(file, now, now).catch((error: unknown) => {
      if (codeOf(error) !== 'ENOENT') throw error;
      if (!released) controller.abort(lostError(cluster, { source: file, text: 'no longer exists' }));
    });
  };
  // A missed beat does no harm by itself: if it costs the lock, the next beat or write finds the file gone.
  const heartbeat = setInterval(() => void beat().catch(() => undefined), expiryMs / 12).unref();
  return {
    lost: controller.signal,
    async confirm() {
      if (released) throw new Error(`The lock on cluster ${cluster} was used after its release.`);
      await beat();
      controller.signal.throwIfAborted();
    },
    async release() {
      released = true;
      clearInterval(heartbeat);
      await rm(file, { force: true });
      await removeIfEmpty(join(directory, LOCK_DIRECTORY));
      await removeIfEmpty(directory);
    },
  };
}

const removeIfEmpty = (path: string): Promise<void> => rmdir(path).catch(ignoring('ENOENT', 'ENOTEMPTY', 'EEXIST'));

export async function breakLock(
  directory: string,
  approve: (holder: Holder) => Promise<void>,
): Promise<Holder | undefined> {
  const lock = join(directory, LOCK_DIRECTORY);
  for (const name of (await readdir(lock).catch(ignoring('ENOENT'))) ?? []) {
    const holder = parseHolder((await readFile(join(lock, name), 'utf8').catch(ignoring('ENOENT'))) ?? '');
    if (!holder) continue;
    await approve(holder);
    await rm(join(lock, name), { force: true });
    return holder;
  }
  return undefined;
}
