import { createReadStream } from 'node:fs';
import { readdir, readlink, stat } from 'node:fs/promises';
import { join, posix } from 'node:path';
import { pipeline } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { codeOf, messageOf, SlipwayError } from '../../model/error.ts';
import { describeSize, fileError } from '../../util/text.ts';
import type { Limits } from './layout.ts';
import { damaged, pastLimit, truncated, unsafePath } from './refusals.ts';
import { type Entry, tarEntries } from './tar.ts';

async function* capped(chunks: AsyncIterable<Buffer>, maxBytes: number, refusal: () => Error): AsyncIterable<Buffer> {
  let total = 0;
  for await (const chunk of chunks) {
    total += chunk.length;
    if (total > maxBytes) throw refusal();
    yield chunk;
  }
}

/** Goes by the content, since browsers and mail programs unzip a file and leave its name. */
async function* unzipped(chunks: AsyncIterable<Buffer>): AsyncIterable<Buffer> {
  const iterator = chunks[Symbol.asyncIterator]();
  const first = await iterator.next();
  if (first.done) return;
  const all = (async function* (): AsyncIterable<Buffer> {
    yield first.value;
    yield* { [Symbol.asyncIterator]: () => iterator };
  })();
  const isGzip = first.value[0] === 0x1f && first.value[1] === 0x8b;
  // A failure reaches whoever reads the last stream.
  yield* isGzip ? pipeline(all, createGunzip({ chunkSize: 2 ** 18 }), () => undefined) : all;
}

async function* folderEntries(root: string, folder: string = ''): AsyncIterable<Entry> {
  for (const child of await readdir(join(root, folder), { withFileTypes: true })) {
    const path = posix.join(folder, child.name);
    const file = join(root, path);
    yield {
      path,
      type: child.isFile() ? 'file' : child.isSymbolicLink() ? 'symlink' : 'other',
      link: child.isSymbolicLink() ? await readlink(file) : undefined,
      size: child.isFile() ? (await stat(file)).size : 0,
      read: () => createReadStream(file),
    };
    if (child.isDirectory()) yield* folderEntries(root, path);
  }
}

const slashed = (path: string): string => path.replaceAll('\\', '/');
const isAbsolute = (path: string): boolean => /^(?:[a-z]:)?\//i.test(path);
const leaves = (path: string): boolean => isAbsolute(path) || path.split('/').includes('..');

function confined(file: string, entry: Entry): Entry {
  const path = slashed(entry.path);
  if (leaves(path)) throw unsafePath(file, entry.path);
  if (entry.type === 'symlink' || entry.type === 'hardlink') {
    const link = slashed(entry.link ?? '');
    const target = entry.type === 'symlink' ? posix.join(posix.dirname(path), link) : link;
    if (isAbsolute(link) || leaves(target)) throw unsafePath(file, entry.path, link);
  }
  return { ...entry, path: posix.normalize(path) };
}

function explained(file: string, error: unknown): unknown {
  const code = codeOf(error);
  if (error instanceof SlipwayError || code === undefined) return error;
  if (code === 'Z_BUF_ERROR') return truncated(file);
  if (code.startsWith('Z_')) return damaged(file, `it does not decompress (${messageOf(error)})`);
  return code === 'ENOENT' || code === 'ENOTDIR'
    ? fileError('FILE_NOT_FOUND', { file }, `${file} does not exist.`, 'Check the path.')
    : fileError('FILE_UNREADABLE', { file }, `${file} cannot be read: ${messageOf(error)}`, 'Check its permissions.');
}

/** Shows `visit` each plain file of an archive or a folder. Nothing is written, and no link is followed. */
export async function eachFile(
  file: string,
  limits: Limits,
  signal: AbortSignal,
  visit: (entry: Entry) => Promise<void>,
): Promise<void> {
  const tooLarge = (): Error => pastLimit(file, 'the archive is', describeSize(limits.archiveBytes));
  const unpacksTooLarge = (): Error => pastLimit(file, 'unpacked, it is', describeSize(limits.unpackedBytes));
  let stream: ReturnType<typeof createReadStream> | undefined;
  try {
    const status = await stat(file);
    if (!status.isDirectory()) {
      if (status.size > limits.archiveBytes) throw tooLarge();
      stream = createReadStream(file, { signal });
    }
    const tar = stream && unzipped(capped(stream, limits.archiveBytes, tooLarge));
    const entries = tar ? tarEntries(capped(tar, limits.unpackedBytes, unpacksTooLarge), file) : folderEntries(file);
    let [count, bytes] = [0, 0];
    for await (const found of entries) {
      signal.throwIfAborted();
      const entry = confined(file, found);
      if (++count > limits.files) throw pastLimit(file, 'the number of its files is', String(limits.files));
      // By the declared size, so that the answer comes before the content.
      if ((bytes += entry.size) > limits.unpackedBytes) throw unpacksTooLarge();
      if (entry.type === 'file') await visit(entry);
    }
  } catch (error) {
    signal.throwIfAborted();
    throw explained(file, error);
  } finally {
    stream?.destroy();
  }
}
