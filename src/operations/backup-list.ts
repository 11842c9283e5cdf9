import { backupsAmong } from '../backup/place.ts';
import type { Finding } from '../model/finding.ts';
import { atPlace, ofScheduledPlace, placeInSpec } from './backup-place.ts';
import { type Context, contextFor } from './context.ts';
import { readCluster } from './lookup.ts';

export interface BackupList {
  /** The spec's. */
  readonly place: string | null;
  readonly schedule: string | null;
  /** The newest first. */
  readonly backups: readonly { readonly file: string; readonly createdAt: string; readonly encrypted: boolean }[];
  readonly findings: readonly Finding[];
}

/** The cluster's backups in its spec's place, or in `otherwise` if the spec names none. */
export async function listBackups(context: Context, name: string, otherwise: string): Promise<BackupList> {
  const { value: record } = await readCluster(context, name);
  const { to = null, schedule = null } = record.cluster.spec.backups ?? {};
  const files = await atPlace(placeInSpec(record) ?? otherwise, record, await contextFor(context, record), (place) =>
    place.list(context.signal),
  );
  const backups = backupsAmong(files, { name, id: record.id }).map(({ file, time }) => ({
    file,
    createdAt: new Date(time).toISOString(),
    encrypted: file.endsWith('.age'),
  }));
  return { place: to, schedule, backups, findings: ofScheduledPlace(record) };
}
