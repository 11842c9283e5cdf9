import { randomUUID } from 'node:crypto';
import { constants } from 'node:fs';
import { access, open, rename, rm, stat } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import type { Task } from '../../engine/step.ts';
import { codeOf, messageOf, SlipwayError } from '../../model/error.ts';
import { artifactsIn, Cache, type Entry, measure, readBytes } from '../cache.ts';
import { entriesOf } from '../entries.ts';
import { imageEntry } from '../images.ts';
import { installerEntry } from '../installer/recipe.ts';
import type { Architecture } from '../release.ts';
import type { ReleaseContext, ReleaseRequest } from '../request.ts';
import { archiveBytes, archiveError, type Listing } from './format.ts';

export interface Selection extends Pick<ReleaseRequest, 'source' | 'version' | 'nodeBase' | 'kubeVip'> {
  readonly architectures: readonly Architecture[];
  /** The program for scheduled backups goes along. */
  readonly age?: boolean;
  /** So does the bare-metal installer. */
  readonly installer?: boolean;
  /** Canonical references of cached images. */
  readonly images: readonly string[];
  /** Paths of files in the add-ons' download cache. */
  readonly downloads: readonly string[];
}

const unwritable = (file: string, reason: string): SlipwayError =>
  archiveError(
    file,
    'ARCHIVE_UNWRITABLE',
    `cannot be written: ${reason}`,
    'Give --to a file in a writable folder with room for it.',
  );

/** For before the release is fetched, which takes long. */
export async function checkDestination(file: string): Promise<void> {
  const found = await stat(file).catch(() => undefined);
  if (file.endsWith('/') || (found && !found.isFile())) throw unwritable(file, 'it is not a regular file');
  await access(`${dirname(file)}/`, constants.W_OK).catch((error: unknown) => {
    throw unwritable(file, codeOf(error) === 'ENOENT' ? 'its folder does not exist' : messageOf(error));
  });
}

/** What the cache holds of the selection, all of which must be there. */
export async function listingOf(context: ReleaseContext, selection: Selection): Promise<Listing> {
  const { source, version, architectures } = selection;
  const cache = new Cache(context.cacheDirectory);
  const wanted = architectures.flatMap((architecture): Entry<object>[] => {
    const { contents, tools, nodeBase, kubeVip, age } = entriesOf({ source, version, architecture });
    return [
      contents,
      tools,
      ...(selection.nodeBase ? [nodeBase] : []),
      ...(selection.kubeVip && source === 'upstream' ? [kubeVip] : []),
      ...(selection.age ? [age] : []),
      ...(selection.installer ? [installerEntry()] : []),
      ...selection.images.map((reference) => imageEntry(reference, architecture)),
    ];
  });
  const entries = [...new Map(wanted.map((entry) => [entry.name, entry])).values()].map(async (entry) => {
    const found = await cache.read(entry);
    if (found) return { name: entry.name, recipe: found.recipe, content: { ...found.content } };
    throw new SlipwayError(`Files in ${cache.directory} changed during the export.`, {
      code: 'RELEASE_CACHE_CHANGED',
      fix: 'Repeat the command.',
    });
  });
  const downloads = selection.downloads.map(async (path) => ({
    name: basename(path),
    file: { ...(await measure(readBytes(path))), path },
  }));
  const [cached, files] = await Promise.all([Promise.all(entries), Promise.all(downloads)]);
  return { source, version, architectures: [...architectures], entries: cached, downloads: files };
}

/** The file takes its name only once it is whole and on the disk. Returns its size. */
export async function writeArchive(file: string, listing: Listing, task: Task): Promise<number> {
  const partial = join(dirname(file), `.slipway-export.${randomUUID()}.tmp`);
  const total = artifactsIn(listing).reduce((sum, { size }) => sum + size, 1);
  let [written, shown] = [0, -1];
  try {
    const handle = await open(partial, 'wx', 0o644);
    try {
      for await (const chunk of archiveBytes(file, listing)) {
        task.signal.throwIfAborted();
        await handle.writeFile(chunk);
        const tenths = Math.min(Math.floor(((written += chunk.length) / total) * 10), 9);
        if (tenths > shown) task.progress(`writing the archive, ${(shown = tenths) * 10}%`);
      }
      await handle.sync();
    } finally {
      await handle.close();
    }
    await rename(partial, file);
    return written;
  } catch (error) {
    await rm(partial, { force: true });
    task.signal.throwIfAborted();
    throw error instanceof SlipwayError || !codeOf(error) ? error : unwritable(file, messageOf(error));
  }
}
