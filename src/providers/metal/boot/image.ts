import { createHash, randomUUID } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { type FileHandle, mkdir, open, rm } from 'node:fs/promises';
import { join, posix } from 'node:path';
import { constants, gunzipSync } from 'node:zlib';
import type { Task } from '../../../engine/step.ts';
import { codeOf, findingOf, messageOf, SlipwayError } from '../../../model/error.ts';
import type { Evidence, Finding } from '../../../model/finding.ts';
import { Http, type HttpOptions } from '../../../release/upstream/http.ts';
import type { DiskImage } from './job.ts';

export type Compression = 'none' | 'gzip' | 'xz' | 'zstd' | 'bzip2';

/** An image on this computer. Its file has no name, so it goes with the process however that ends. */
export interface Fetched {
  readonly file: FileHandle;
  readonly size: number;
  readonly sha256: string;
  readonly compression: Compression;
}

export type Route = Omit<HttpOptions, 'signal'>;

const HEAD_BYTES = 64 * 1024;
const COMPRESSIONS = { gzip: '1f8b', xz: 'fd377a585a00', zstd: '28b52ffd', bzip2: '425a68' } as const;
const OTHER_FORMATS: readonly (readonly [name: string, offset: number, magic: string])[] = [
  ['a qcow2 image', 0, 'QFI\xfb'],
  ['a VMDK image', 0, 'KDMV'],
  ['a VHDX image', 0, 'vhdxfile'],
  ['a tar archive', 257, 'ustar'],
  ['an ISO', 32769, 'CD001'],
];
const CONVERT = 'Name a raw image of a whole disk. `qemu-img convert -O raw` makes one, and it may then be compressed.';

/** The URL without the parts that may hold secrets. */
export const shownImage = ({ url }: DiskImage): string => url.replace(/\/\/[^/]*@/, '//').replace(/[?#].*/, '');

const imageError = (
  image: DiskImage,
  code: Uppercase<string>,
  complaint: string,
  fix: string,
  evidence: Evidence[] = [],
): SlipwayError =>
  new SlipwayError(`The image ${shownImage(image)} ${complaint}.`, {
    code,
    subject: { kind: 'Image', name: posix.basename(shownImage(image)) },
    fix,
    evidence,
  });

/** Told by the first bytes, never by the name. Throws if they are not those of a disk. */
function compressionOf(image: DiskImage, head: Buffer): Compression {
  const start = head.toString('hex', 0, 6);
  const compression = (Object.entries(COMPRESSIONS).find(([, magic]) => start.startsWith(magic))?.[0] ??
    'none') as Compression;
  if (compression !== 'none' && compression !== 'gzip') return compression;
  let disk = head;
  try {
    if (compression === 'gzip') disk = gunzipSync(head, { finishFlush: constants.Z_SYNC_FLUSH });
  } catch (error) {
    throw imageError(image, 'IMAGE_CORRUPT', `is corrupt: gzip says "${messageOf(error)}"`, 'Put a whole copy there.');
  }
  const other = OTHER_FORMATS.find(([, at, magic]) => disk.toString('latin1', at, at + magic.length) === magic);
  if (other) throw imageError(image, 'IMAGE_FORMAT', `is ${other[0]}, which cannot be written to a disk`, CONVERT);
  if (disk.toString('hex', 510, 512) === '55aa') return compression;
  throw imageError(image, 'IMAGE_FORMAT', 'does not begin with a partition table', CONVERT);
}

async function reading<T>(
  image: DiskImage,
  options: HttpOptions,
  read: (bytes: AsyncIterable<Uint8Array>) => Promise<T>,
): Promise<T> {
  const url = URL.canParse(image.url) ? new URL(image.url) : undefined;
  if (!url || !['http:', 'https:', 'file:'].includes(url.protocol)) {
    throw imageError(image, 'IMAGE_NOT_FOUND', 'is not a URL', 'Write an http, https or file URL in machine.image.');
  }
  try {
    if (url.protocol === 'file:') return await read(createReadStream(url, { signal: options.signal }));
    return await Http.use(options, (http) => http.retrying(async () => read((await http.get(url)).bytes())));
  } catch (error) {
    options.signal.throwIfAborted();
    const code = codeOf(error) ?? '';
    if (['DOWNLOAD_NOT_FOUND', 'ENOENT', 'EISDIR'].includes(code)) {
      throw imageError(image, 'IMAGE_NOT_FOUND', 'does not exist', 'Correct machine.image, or put the image there.');
    }
    if (code.startsWith('IMAGE_')) throw error;
    const fix =
      code === 'ENOSPC'
        ? 'Make room for it in the cache, or set SLIPWAY_CACHE to another folder.'
        : 'This computer fetches it for the machines. Check its way there, HTTPS_PROXY and spec.release.caFile.';
    throw imageError(image, 'IMAGE_UNREACHABLE', `cannot be fetched: ${messageOf(error).replace(/\.$/, '')}`, fix);
  }
}

export async function checkImage(image: DiskImage, route: Route, signal: AbortSignal): Promise<Finding[]> {
  try {
    await reading(image, { ...route, signal, attempts: 2, stallMs: 10_000 }, async (bytes) => {
      let head = Buffer.alloc(0);
      for await (const chunk of bytes) {
        head = Buffer.concat([head, chunk]);
        if (head.length >= HEAD_BYTES) break;
      }
      compressionOf(image, head.subarray(0, HEAD_BYTES));
    });
  } catch (error) {
    signal.throwIfAborted();
    return [findingOf(error)];
  }
  if (image.checksum || !/^http:/i.test(image.url)) return [];
  const complaint = 'comes over plain HTTP with no checksum, so a changed copy would be installed';
  const { finding } = imageError(image, 'IMAGE_UNVERIFIED', complaint, 'Set machine.imageChecksum.');
  return [{ ...finding, severity: 'warning' }];
}

/** The whole image is here and verified before any disk is erased for it. */
export async function fetchImage(image: DiskImage, route: Route, folder: string, task: Task): Promise<Fetched> {
  const [algorithm = 'sha256', expected] = image.checksum?.toLowerCase().split(':') ?? [];
  const path = join(folder, `.${randomUUID()}.tmp`);
  await mkdir(folder, { recursive: true });
  const file = await open(path, 'wx+', 0o600);
  await rm(path);
  return reading(image, { ...route, signal: task.signal }, async (bytes) => {
    const hashes = [...new Set(['sha256', algorithm])].map((name) => createHash(name));
    let [size, shownAt] = [0, 0];
    for await (const chunk of bytes) {
      for (const hash of hashes) hash.update(chunk);
      for (let at = 0; at < chunk.length;) at += (await file.write(chunk, at, undefined, size + at)).bytesWritten;
      size += chunk.length;
      if (Date.now() - shownAt < 1000) continue;
      shownAt = Date.now();
      task.progress(`fetching ${posix.basename(shownImage(image))}: ${Math.round(size / 2 ** 20)} MiB`);
    }
    const [sha256 = '', actual = sha256] = hashes.map((hash) => hash.digest('hex'));
    if (expected !== undefined && actual !== expected) {
      const fix = 'No disk was touched. Put a whole copy there, or correct machine.imageChecksum.';
      throw imageError(image, 'IMAGE_CORRUPT', 'is corrupt: it does not match its checksum', fix, [
        { source: 'machine.imageChecksum', text: `${algorithm}:${expected}` },
        { source: 'downloaded', text: `${algorithm}:${actual} (${size} bytes)` },
      ]);
    }
    const { buffer } = await file.read(Buffer.alloc(Math.min(size, HEAD_BYTES)), { position: 0 });
    return { file, size, sha256, compression: compressionOf(image, buffer) };
  }).catch(async (error: unknown) => {
    await file.close();
    throw error;
  });
}
