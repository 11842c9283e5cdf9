import { parseFileName } from '../../backup/format.ts';
import { backupsAmong, type Place, unusable } from '../../backup/place.ts';
import { type Backup, readBackup } from '../../backup/read.ts';
import { SlipwayError } from '../../model/error.ts';
import { clusterSubject } from '../../model/finding.ts';
import type { ClusterRecord } from '../../state/record.ts';
import type { AgeKey } from '../../util/age.ts';

export interface Wanted {
  readonly name: string;
  /** The cluster's state, if there is one. */
  readonly stored: ClusterRecord | undefined;
  readonly keys: readonly AgeKey[];
  readonly snapshotPath: string;
}

export interface Fetched extends Backup {
  readonly location: string;
}

export const ofOtherCluster = (name: string, message: string, fix: string): SlipwayError =>
  new SlipwayError(message, { code: 'BACKUP_OF_OTHER_CLUSTER', subject: clusterSubject(name), fix, badInput: true });

async function newest(place: Place, { name, stored }: Wanted, signal: AbortSignal): Promise<string> {
  const files = await place.list(signal);
  // A namesake's backup is taken only to be refused, which says more than that there is none.
  const [found] = [...backupsAmong(files, { name, id: stored?.id }), ...backupsAmong(files, { name })];
  if (found) return found.file;
  const others = [...new Set(files.flatMap((file) => parseFileName(file)?.cluster ?? []))].slice(0, 10);
  const location = place.locate('');
  const message = `There is no backup of "${name}" in ${location}`;
  if (others.length > 0)
    throw ofOtherCluster(name, `${message}, only of ${others.join(', ')}.`, 'Check the name and the place.');
  throw new SlipwayError(`${message}.`, {
    code: 'BACKUP_NOT_FOUND',
    subject: clusterSubject(name),
    fix: 'Check the place. A backup that was renamed or given a name has to be named in full.',
    badInput: true,
  });
}

/** Reads the backup whole, and leaves its snapshot at `snapshotPath`. Refuses one that is not this cluster's. */
export async function fetchBackup(place: Place, wanted: Wanted, signal: AbortSignal): Promise<Fetched> {
  const { name, stored, keys, snapshotPath } = wanted;
  const file = place.file ?? (await newest(place, wanted, signal));
  const location = place.locate(file);
  const backup = await readBackup(place.read(file, signal), { file: location, keys, snapshotPath }).catch(
    (error: unknown) => Promise.reject(unusable(snapshotPath, error)),
  );
  const { cluster } = backup.description;
  if (cluster.name !== name) {
    const message = `${location} is a backup of the cluster "${cluster.name}", not of "${name}".`;
    throw ofOtherCluster(name, message, `Give a backup of "${name}". A cluster is restored under its own name.`);
  }
  if (stored && stored.id !== cluster.id) {
    throw ofOtherCluster(
      name,
      `${location} is a backup of another cluster that was also named "${name}": its id is ${cluster.id}, and this one's is ${stored.id}.`,
      `Give a backup of this one. To bring the other back, first run \`slipway delete ${name}\`.`,
    );
  }
  return { ...backup, location };
}
