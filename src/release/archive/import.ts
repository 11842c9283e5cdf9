import { mkdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Task } from '../../engine/step.ts';
import { versionsOf } from '../../spec/versions.ts';
import { writeAtomically } from '../../util/files.ts';
import { quoted } from '../../util/text.ts';
import { Cache, type Entry } from '../cache.ts';
import { entriesOf } from '../entries.ts';
import { keepReplacedImages } from '../images.ts';
import { installerEntry } from '../installer/recipe.ts';
import type { Artifact } from '../release.ts';
import type { ReleaseContext } from '../request.ts';
import { inWorkspace, unwritable } from '../workspace.ts';
import { archiveError, damaged, type Listing, type OpenArchive } from './format.ts';

const downloadsFolder = (cacheDirectory: string): string => join(cacheDirectory, 'addons');

/** Refuses what only a later Slipway can use. An earlier one's parts are welcome, whatever their recipes. */
export function checkUsable(file: string, { source, version, architectures, entries }: Listing): void {
  const fix = 'Import it with the Slipway that exported it, or a newer one.';
  const mismatch = (complaint: string): Error => archiveError(file, 'ARCHIVE_INCOMPATIBLE', complaint, fix);
  if (!versionsOf(version)) throw mismatch(`holds Kubernetes ${version}, which this Slipway does not support`);
  const own = architectures.map((architecture) => entriesOf({ source, version, architecture }));
  const usable: Entry<unknown>[] = [...own.flatMap((parts) => Object.values(parts)), installerEntry()];
  const names = new Set(usable.map(({ name }) => name));
  for (const { name } of entries) {
    const known = names.has(name) || name.startsWith('image-') || name.startsWith(`tools-${source}-${version}-`);
    if (!known) throw mismatch(`holds ${quoted(name)}, which is no part of its release`);
  }
  const absent = own.find(({ contents }) => !entries.some(({ name }) => name === contents.name));
  if (absent) throw damaged(file, `it lacks ${absent.contents.name}`);
}

/** Nothing enters the cache until every digest has been checked, and the release's own manifests enter last. */
export function importArchive(context: ReleaseContext, file: string, archive: OpenArchive, task: Task): Promise<void> {
  const { listing, blobs } = archive;
  const cache = new Cache(context.cacheDirectory);
  return inWorkspace(cache, task, async (scratch) => {
    const staging = new Cache(scratch);
    const staged = new Map<string, Artifact>();
    for (const [sha256, member] of blobs) {
      task.progress(`checking its files, ${Math.floor((staged.size / blobs.size) * 10) * 10}%`);
      async function* bytes(): AsyncIterable<Uint8Array> {
        for await (const chunk of member.read()) {
          task.signal.throwIfAborted();
          yield chunk;
        }
      }
      const blob = await staging.add(bytes(), scratch, (found) => {
        if (found.sha256 !== sha256) throw damaged(file, `${member.path} does not match its digest`);
      });
      staged.set(sha256, blob);
    }
    for (const { name, file: download } of listing.downloads) {
      const folder = downloadsFolder(context.cacheDirectory);
      await mkdir(folder, { recursive: true });
      await writeAtomically(join(folder, name), await readFile(staged.get(download.sha256)?.path ?? ''), {
        mode: 0o644,
      });
    }
    for (const blob of staged.values()) await cache.adopt(blob);
    for (const architecture of listing.architectures) {
      const { name } = entriesOf({ ...listing, architecture }).contents;
      const next = listing.entries.find((each) => each.name === name);
      if (next) await keepReplacedImages(cache, next, scratch);
    }
    const isRelease = ({ name }: { name: string }): number => Number(name.startsWith(`${listing.source}-`));
    for (const { name, recipe, content } of listing.entries.toSorted((a, b) => isRelease(a) - isRelease(b))) {
      await cache.save({ name, recipe }, content, scratch, { imported: true });
    }
  }).catch(unwritable(cache));
}
