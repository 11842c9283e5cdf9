import { clusterSubject, type Finding } from '../../model/finding.ts';
import type { ClusterRecord } from '../../state/record.ts';
import { parseKeys } from '../../util/age.ts';
import { readIfPresent } from '../../util/files.ts';

/**
 * No machine has the secret half of the backup key. It is taken from the file beside the state if that has outlasted
 * it. Otherwise the key is dropped, so that no further backup is made which nobody may be able to open.
 */
export async function settleBackupKey(record: ClusterRecord, keyFile: string): Promise<Finding[]> {
  const { backupKey } = record;
  if (!backupKey || backupKey.identity) return [];
  const text = (await readIfPresent(keyFile))?.toString();
  const keys = text === undefined ? [] : await parseKeys(text, keyFile);
  record.backupKey = keys.find(({ recipient }) => recipient === backupKey.recipient);
  if (record.backupKey) return [];
  return [
    {
      code: 'BACKUP_KEY_LOST',
      severity: 'warning',
      subject: clusterSubject(record.cluster.metadata.name),
      message: `The backup key ${backupKey.recipient} was lost with the state. Earlier backups open only with your own copy of it, and later ones get a new key.`,
      fix: `To keep the key, put your copy at ${keyFile} and repeat the command. Otherwise run \`slipway apply\` and \`slipway backup\` next.`,
    },
  ];
}
