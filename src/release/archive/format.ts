import { stat } from 'node:fs/promises';
import * as z from 'zod';
import { codeOf, messageOf, SlipwayError } from '../../model/error.ts';
import { quoted } from '../../util/text.ts';
import { artifactsIn, type Bytes, readBytes, relocatable, sha256Of } from '../cache.ts';
import { bufferOf, membersOf, type Stored, type TarFault } from '../oci/members.ts';
import { tarOf } from '../oci/tar.ts';

const ARCHIVE_FORMAT = 1;
const ARCHIVE_LIMITS = {
  files: 10_000,
  fileBytes: 8 * 2 ** 30 - 1,
  bytes: 200 * 2 ** 30,
  listBytes: 16 * 2 ** 20,
};
const LIST = 'archive.json';
const SHA256 = /^[0-9a-f]{64}$/;

const fileName = z.string().regex(/^\w[\w.-]{0,250}$/);
const artifact = { sha256: z.string().regex(SHA256), size: z.number(), path: z.string().default('') };
const Listing = z.object({
  source: z.enum(['packages', 'upstream']),
  version: z.string().regex(/^\d+\.\d+\.\d+$/),
  architectures: z.array(z.enum(['amd64', 'arm64'])).min(1),
  /** Manifests of the release cache. */
  entries: z.array(z.object({ name: fileName, recipe: z.string(), content: z.record(z.string(), z.unknown()) })),
  /** Files of the add-ons' download cache. */
  downloads: z.array(z.object({ name: fileName, file: z.object(artifact) })),
});

/** What an archive holds. Every artifact in it is a member, blobs/SHA256. */
export type Listing = z.output<typeof Listing>;

export const archiveError = (file: string, code: Uppercase<string>, complaint: string, fix: string): SlipwayError =>
  new SlipwayError(`${file} ${complaint}.`, { code, subject: { kind: 'Archive', name: file }, fix, badInput: true });

const AGAIN = 'Copy it again from where it was exported, or export it anew.';
export const damaged = (file: string, detail: string): SlipwayError =>
  archiveError(file, 'ARCHIVE_DAMAGED', `is damaged: ${detail}`, AGAIN);

function checkLimits(file: string, sizes: { count: number; largest: number; total: number }): void {
  const excess =
    (sizes.count > ARCHIVE_LIMITS.files && `more than ${ARCHIVE_LIMITS.files} files`) ||
    (sizes.largest > ARCHIVE_LIMITS.fileBytes && 'a file of 8 GiB or more') ||
    (sizes.total > ARCHIVE_LIMITS.bytes && 'more than 200 GiB');
  if (excess)
    throw archiveError(
      file,
      'ARCHIVE_TOO_LARGE',
      `is past the limit, with ${excess}`,
      'Export fewer or smaller images.',
    );
}

/** A plain tar, the same for the same content. `file` is for messages. */
export function archiveBytes(file: string, listing: Listing): Bytes {
  const blobs = artifactsIn(listing);
  const sizes = blobs.map(({ size }) => size);
  checkLimits(file, { count: sizes.length + 2, largest: Math.max(...sizes), total: sizes.reduce((a, b) => a + b, 0) });
  const text = relocatable({ format: ARCHIVE_FORMAT, sha256: sha256Of(relocatable(listing)), content: listing });
  return tarOf([
    { path: LIST, mode: 0o644, text },
    ...blobs.map(({ path, sha256, size }) => ({
      path: `blobs/${sha256}`,
      mode: 0o644,
      size,
      read: () => readBytes(path),
    })),
  ]);
}

export interface OpenArchive {
  readonly listing: Listing;
  /** By the digest that each claims. Whoever reads one has yet to check that. */
  readonly blobs: ReadonlyMap<string, Stored>;
}

/** Checks all that can be checked without reading the blobs. */
export async function openArchive(file: string): Promise<OpenArchive> {
  const fail = (fault: TarFault): Error => {
    if (fault === 'truncated') return archiveError(file, 'ARCHIVE_TRUNCATED', 'is cut short', AGAIN);
    if (fault === 'damaged') return damaged(file, 'one of its tar headers cannot be read');
    const fix = 'Give the file that `slipway release export` wrote. If it has been compressed since, decompress it.';
    return archiveError(file, 'ARCHIVE_INVALID', 'is not a release archive', fix);
  };
  const blobs = new Map<string, Stored>();
  let listing: Listing | undefined;
  let [count, total] = [0, 0];
  try {
    if (!(await stat(file)).isFile()) throw fail('foreign');
    for await (const member of membersOf(file, fail)) {
      const { path, type, size } = member;
      checkLimits(file, { count: ++count, largest: size, total: (total += size) });
      if (!listing) {
        // The list comes first in every format, so a newer archive is known as such whatever else it holds.
        if (path !== LIST || type !== 'File') throw fail('foreign');
        if (size > ARCHIVE_LIMITS.listBytes)
          throw archiveError(file, 'ARCHIVE_TOO_LARGE', 'has a list of more than 16 MiB', AGAIN);
        const text = await bufferOf(member.read());
        if (text.length < size) throw fail('truncated');
        listing = parseListing(file, text.toString());
      } else if (path !== 'blobs/' || type !== 'Directory') {
        const sha256 = /^blobs\/([0-9a-f]{64})$/.exec(path)?.[1];
        if (!sha256 || type !== 'File' || blobs.has(sha256)) {
          const what = `${type.endsWith('Link') ? 'the link ' : ''}${quoted(path)}`;
          throw archiveError(file, 'ARCHIVE_UNSAFE', `holds ${what}, which an export never writes`, AGAIN);
        }
        blobs.set(sha256, member);
      }
    }
  } catch (error) {
    if (error instanceof SlipwayError || !codeOf(error)) throw error;
    const complaint = codeOf(error) === 'ENOENT' ? 'does not exist' : `cannot be read: ${messageOf(error)}`;
    throw archiveError(file, 'ARCHIVE_UNREADABLE', complaint, 'Check the path and its permissions.');
  }
  if (!listing) throw fail('foreign');
  const listed = artifactsIn(listing);
  const absent = listed.find(({ sha256, size }) => blobs.get(sha256)?.size !== size);
  if (absent) throw damaged(file, `it lacks the listed file ${quoted(String(absent.sha256))}`);
  if (blobs.size > listed.length) throw damaged(file, 'it holds files that it does not list');
  return { listing, blobs };
}

function parseListing(file: string, text: string): Listing {
  try {
    const { format, sha256, content } = JSON.parse(text) as Record<string, unknown>;
    if (typeof format === 'number' && format > ARCHIVE_FORMAT) {
      const complaint = `has format ${format}, and this Slipway reads format ${ARCHIVE_FORMAT}`;
      throw archiveError(file, 'ARCHIVE_NEWER', complaint, 'Use the Slipway that exported it, or a newer one.');
    }
    if (format === ARCHIVE_FORMAT && sha256 === sha256Of(relocatable(content))) return Listing.parse(content);
  } catch (error) {
    if (error instanceof SlipwayError) throw error;
    throw damaged(file, `its ${LIST} cannot be read`);
  }
  throw damaged(file, `its ${LIST} does not match its digest`);
}
