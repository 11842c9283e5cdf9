import * as z from 'zod';
import { encode } from '../state/format.ts';
import { type ClusterRecord, RECORD_FORMAT } from '../state/record.ts';

// A backup is a tar of four plain files in any order, gzipped, and then encrypted with age unless the user opts out.
// A shell makes one with: sha256sum backup.json state.json etcd.db >SHA256SUMS; tar -cz SHA256SUMS ... | age -r KEY

export const FORMAT = 'slipway-backup';
export const FORMAT_VERSION = 1;

export const DESCRIPTION_FILE = 'backup.json';
export const STATE_FILE = 'state.json';
/** As etcd streams it, with its SHA-256 at the end. */
export const SNAPSHOT_FILE = 'etcd.db';
/** The digests of the other three, as `sha256sum` prints them. */
export const DIGESTS_FILE = 'SHA256SUMS';

export const description = z.object({
  format: z.literal(FORMAT),
  formatVersion: z.literal(FORMAT_VERSION),
  cluster: z.object({ name: z.string(), id: z.string() }),
  createdAt: z.iso.datetime(),
});

/** What `backup.json` holds. */
export type Description = z.output<typeof description>;

export const describeBackup = ({ cluster, id }: ClusterRecord, time: Date): Description => ({
  format: FORMAT,
  formatVersion: FORMAT_VERSION,
  cluster: { name: cluster.metadata.name, id },
  createdAt: time.toISOString(),
});

/** What `state.json` holds: the record, without the secret key that opens backups. */
export function stateFileOf(record: ClusterRecord): string {
  const backupKey = record.backupKey && { recipient: record.backupKey.recipient };
  return encode(RECORD_FORMAT, { ...record, backupKey, lastBackup: undefined });
}

/** What a backup's file name says. Names of one cluster sort by age. */
export interface BackupName {
  readonly cluster: string;
  /** In milliseconds. */
  readonly time: number;
  /** Tells a cluster from an earlier one of its name. */
  readonly idPrefix: string;
}

export const idPrefixOf = (id: string): string => id.slice(0, 8);

/** `prod-20260102T030405Z-1a2b3c4d.tar.gz.age` */
export function fileNameOf({ cluster, createdAt }: Description, encrypted: boolean): string {
  const time = createdAt.replace(/\.\d+/, '').replace(/[-:]/g, '');
  return `${cluster.name}-${time}-${idPrefixOf(cluster.id)}.tar.gz${encrypted ? '.age' : ''}`;
}

/** The timer marks its own, so that its retention never removes one that was made by hand. */
const FILE_NAME =
  /^([a-z0-9-]+)-(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)Z-([0-9a-f]{8})(?:-scheduled)?\.tar\.gz(?:\.age)?$/;

export function parseFileName(name: string): BackupName | undefined {
  const [, cluster, year, month, day, hour, minute, second, idPrefix] = FILE_NAME.exec(name) ?? [];
  const time = Date.parse(`${year}-${month}-${day}T${hour}:${minute}:${second}Z`);
  return cluster && idPrefix && !Number.isNaN(time) ? { cluster, time, idPrefix } : undefined;
}
