import { randomUUID } from 'node:crypto';
import { closeSync, fstatSync, openSync, readSync, writeFileSync } from 'node:fs';
import { open, readdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { codeOf, isDiskFull } from '../model/error.ts';

export interface WriteOptions {
  /** Exactly these permissions, whatever the umask. 0600 unless given. */
  readonly mode?: number;
  readonly owner?: { readonly uid: number; readonly gid: number };
}

/** Replaces a file so that a crash, a kill or a full disk leaves the old content or the new, never a part. */
export async function writeAtomically(
  path: string,
  content: string | Uint8Array | AsyncIterable<Uint8Array>,
  { mode = 0o600, owner }: WriteOptions = {},
): Promise<void> {
  const temporary = join(dirname(path), `.${basename(path)}.${randomUUID()}.tmp`);
  const file = await open(temporary, 'wx', 0o600);
  try {
    try {
      await writeFile(file, content);
      if (owner) await file.chown(owner.uid, owner.gid);
      await file.chmod(mode);
      await file.sync();
    } finally {
      await file.close();
    }
    await rename(temporary, path);
  } catch (error) {
    await rm(temporary, { force: true });
    throw error;
  }
  await syncDirectory(dirname(path));
}

/** Creates a file that must not exist. A write that fails leaves none, so that it can be repeated. */
export async function writeNew(path: string, content: string, mode?: number): Promise<void> {
  await writeFile(path, content, { flag: 'wx', mode, flush: true }).catch(async (error: unknown) => {
    if (isDiskFull(error)) await rm(path, { force: true });
    throw error;
  });
}

/** Adds a line to a private log. Where a kill or a full disk has cut the last one short, it begins a new one. */
export function appendLine(path: string, line: string): void {
  const file = openSync(path, 'a+', 0o600);
  try {
    const [{ size }, last] = [fstatSync(file), Buffer.from('\n')];
    if (size > 0) readSync(file, last, 0, 1, size - 1);
    writeFileSync(file, `${last.toString() === '\n' ? '' : '\n'}${line}\n`);
  } finally {
    closeSync(file);
  }
}

/** Removes what killed calls of `writeAtomically` left of the files that `isOurs` names. Nobody may be writing those. */
export async function removeDrafts(directory: string, isOurs: (name: string) => boolean): Promise<void> {
  for (const file of await readdir(directory).catch(() => [])) {
    const drafted = /^\.(.+)\.[0-9a-f-]+\.tmp$/.exec(file)?.[1];
    if (drafted !== undefined && isOurs(drafted)) await rm(join(directory, file)).catch(() => undefined);
  }
}

/** Is this the name of something that a killed writer left behind? */
export const isTemporary = (name: string): boolean => name.startsWith('.') && name.endsWith('.tmp');

/** Makes a rename survive a power cut, on the file systems that can sync a directory. */
async function syncDirectory(path: string): Promise<void> {
  const directory = await open(path, 'r').catch(ignoring('EISDIR', 'EPERM', 'EACCES'));
  try {
    await directory?.sync().catch(ignoring('EINVAL', 'ENOTSUP', 'EPERM'));
  } finally {
    await directory?.close();
  }
}

/** For `.catch`: turns the named system errors into `undefined` and lets all others through. */
export const ignoring =
  (...codes: string[]) =>
  (error: unknown): undefined => {
    if (!codes.includes(codeOf(error) ?? '')) throw error;
  };

export const readIfPresent = (path: string): Promise<Buffer | undefined> => readFile(path).catch(ignoring('ENOENT'));
