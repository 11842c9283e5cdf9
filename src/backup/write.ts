import { pipeline } from 'node:stream';
import { createGzip } from 'node:zlib';
import type { SavedSnapshot } from '../kube/etcd-snapshot.ts';
import { sha256Of } from '../release/cache.ts';
import { tarOf } from '../release/oci/tar.ts';
import type { ClusterRecord } from '../state/record.ts';
import { encrypt } from '../util/age.ts';
import { type Description, DESCRIPTION_FILE, DIGESTS_FILE, SNAPSHOT_FILE, STATE_FILE, stateFileOf } from './format.ts';

export interface Contents {
  readonly description: Description;
  readonly record: ClusterRecord;
  readonly snapshot: SavedSnapshot & { readonly path: string };
}

/** The bytes of a backup. With no recipients it is not encrypted. */
export function packBackup(
  { description, record, snapshot }: Contents,
  recipients: readonly string[],
): AsyncIterable<Uint8Array> {
  const texts = [
    { path: DESCRIPTION_FILE, text: `${JSON.stringify(description, null, 2)}\n` },
    { path: STATE_FILE, text: stateFileOf(record) },
  ];
  const digests = [
    ...texts.map(({ path, text }) => `${sha256Of(text)}  ${path}`),
    `${snapshot.sha256}  ${SNAPSHOT_FILE}`,
  ];
  const members = [
    ...texts,
    { path: SNAPSHOT_FILE, file: snapshot.path },
    { path: DIGESTS_FILE, text: `${digests.join('\n')}\n` },
  ];
  // A failure reaches the reader through the last stream.
  const packed = pipeline(tarOf(members.map((member) => ({ ...member, mode: 0o600 }))), createGzip(), () => undefined);
  return recipients.length > 0 ? encrypt(packed, recipients) : packed;
}
