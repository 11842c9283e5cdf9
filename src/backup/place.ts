import { createReadStream } from 'node:fs';
import { mkdir, readdir, rm, stat } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { codeOf, diskFull, isDiskFull, messageOf, SlipwayError } from '../model/error.ts';
import type { Bucket } from '../s3/bucket.ts';
import { folderOf, isS3Url, parseS3Url, s3Url } from '../s3/url.ts';
import { ignoring, removeDrafts, writeAtomically } from '../util/files.ts';
import { fileError } from '../util/text.ts';
import { type BackupName, idPrefixOf, parseFileName } from './format.ts';

type Bytes = AsyncIterable<Uint8Array>;

/** A directory, or a prefix in a bucket. */
export interface Place {
  /** Set when the user has named one file in it. */
  readonly file?: string;
  /** A path or a URL that names this file again. */
  locate(name: string): string;
  has(name: string, signal: AbortSignal): Promise<boolean>;
  list(signal: AbortSignal): Promise<string[]>;
  read(name: string, signal: AbortSignal): Bytes;
  /** The file appears whole or not at all. */
  write(name: string, content: Bytes, signal: AbortSignal): Promise<void>;
  remove(name: string, signal: AbortSignal): Promise<void>;
  close(): Promise<void>;
}

/** Tells a file from a folder where neither exists yet. */
const FILE_ENDING = /\.(age|tar|gz|tgz|bak|backup|enc)$/i;

const absent = (file: string): SlipwayError =>
  fileError('BACKUP_NOT_FOUND', { file }, `${file} does not exist.`, 'Check the path.');

/** Gives a file system's error a fix. */
export function unusable(path: string, cause: unknown): unknown {
  if (cause instanceof SlipwayError || !/^E[A-Z]+$/.test(codeOf(cause) ?? '')) return cause;
  if (isDiskFull(cause)) return diskFull(path, cause);
  return new SlipwayError(`${path} cannot be used.`, {
    code: 'BACKUP_PLACE_UNUSABLE',
    subject: { kind: 'File', name: path },
    evidence: [{ source: 'file system', text: messageOf(cause) }],
    fix: 'Check the path and its permissions.',
    cause,
  });
}

const ownerOf = (name: string): string => parseFileName(name)?.cluster ?? name;

async function onDisk(path: string): Promise<Place> {
  const refuse = (error: unknown): never => {
    throw unusable(path, error);
  };
  const found = await stat(path).catch(ignoring('ENOENT')).catch(refuse);
  const isFile = found ? !found.isDirectory() : FILE_ENDING.test(path);
  const directory = isFile ? dirname(path) : path;
  const locate = (name: string): string => join(directory, name);
  return {
    ...(isFile && { file: basename(path) }),
    locate,
    has: async (name) => (await stat(locate(name)).catch(ignoring('ENOENT')).catch(refuse)) !== undefined,
    list: async () => (await readdir(directory).catch(ignoring('ENOENT')).catch(refuse)) ?? [],
    async *read(name, signal) {
      try {
        yield* createReadStream(locate(name), { signal, highWaterMark: 1 << 20 });
      } catch (error) {
        throw codeOf(error) === 'ENOENT' ? absent(locate(name)) : unusable(locate(name), error);
      }
    },
    async write(name, content) {
      await mkdir(directory, { recursive: true, mode: 0o700 }).catch(refuse);
      // The writer holds the cluster's lock, so a draft of the same cluster is what a killed run has left.
      await removeDrafts(directory, (drafted) => ownerOf(drafted) === ownerOf(name));
      await writeAtomically(locate(name), content).catch(refuse);
    },
    remove: (name) => rm(locate(name), { force: true }),
    close: () => Promise.resolve(),
  };
}

function inBucket(url: string, bucket: Bucket): Place {
  const given = parseS3Url(url);
  const isFile = FILE_ENDING.test(given.key);
  const folder = isFile ? given.key.replace(/[^/]*$/, '') : folderOf(given);
  const locate = (name: string): string => s3Url({ ...given, key: folder + name });
  const names = async (start: string, signal: AbortSignal): Promise<string[]> =>
    (await bucket.list(folder + start, signal)).map(({ key }) => key.slice(folder.length));
  return {
    ...(isFile && { file: given.key.slice(folder.length) }),
    locate,
    has: async (name, signal) => (await names(name, signal)).includes(name),
    list: (signal) => names('', signal),
    async *read(name, signal) {
      const found = await bucket.get(folder + name, signal);
      if (!found) throw absent(locate(name));
      yield* found.body;
    },
    write: (name, content, signal) => bucket.put(folder + name, content, signal),
    remove: (name, signal) => bucket.delete(folder + name, signal),
    close: () => bucket.close(),
  };
}

/** `where` is an absolute path or an s3:// URL. */
export async function openPlace(where: string, openBucket: (name: string) => Promise<Bucket>): Promise<Place> {
  return isS3Url(where) ? inBucket(where, await openBucket(parseS3Url(where).bucket)) : onDisk(where);
}

/** The backups of a cluster among these files, newest first. Given its id, those of its namesakes are left out. */
export function backupsAmong(
  files: readonly string[],
  cluster: { readonly name: string; readonly id?: string | undefined },
): (BackupName & { readonly file: string })[] {
  return files
    .flatMap((file) => {
      const named = parseFileName(file);
      const isOwn = named?.cluster === cluster.name && (!cluster.id || named.idPrefix === idPrefixOf(cluster.id));
      return isOwn ? [{ ...named, file }] : [];
    })
    .toSorted((a, b) => b.time - a.time);
}
