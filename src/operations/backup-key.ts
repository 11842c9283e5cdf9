import { clusterSubject } from '../model/finding.ts';
import type { ClusterRecord } from '../state/record.ts';
import type { Lock } from '../state/store.ts';
import { generateKey, keyFileOf } from '../util/age.ts';
import { readIfPresent, writeAtomically } from '../util/files.ts';
import { fingerprint } from '../util/fingerprint.ts';
import type { Session } from './session.ts';

export const KEY_FILE = 'backup.key';

export interface Recipients {
  /** None if the spec turns encryption off. */
  readonly recipients: readonly string[];
  /** Where the key is, if it is the one that Slipway made. */
  readonly keyFile?: string;
}

/** Writes the key that Slipway made beside the state, if there is one, and says where. */
export async function publishBackupKey(
  { backupKey }: Pick<ClusterRecord, 'backupKey'>,
  lock: Pick<Lock<ClusterRecord>, 'pathOf'>,
): Promise<string | undefined> {
  if (!backupKey?.identity) return undefined;
  const path = lock.pathOf(KEY_FILE);
  await writeAtomically(path, keyFileOf({ recipient: backupKey.recipient, identity: backupKey.identity }));
  return path;
}

/** Copies the key to a name that outlasts the state, and that no other key can take. Says where. */
export async function keepBackupKey(
  record: Pick<ClusterRecord, 'backupKey'>,
  lock: Pick<Lock<ClusterRecord>, 'pathOf' | 'publish'>,
): Promise<string | undefined> {
  await publishBackupKey(record, lock);
  // A state that was rebuilt from the machines lacks the key, and the file may be there all the same.
  const text = (await readIfPresent(lock.pathOf(KEY_FILE)))?.toString();
  return text && lock.publish(`backup-${fingerprint(text)}.key`, text);
}

/** Whom the cluster's backups are encrypted for. With nobody in the spec, a key is made and stored first, once. */
export async function recipientsFor(session: Session): Promise<Recipients> {
  const { record, context } = session;
  const { encrypt = true, recipients = [] } = record.cluster.spec.backups ?? {};
  if (!encrypt || recipients.length > 0) return { recipients };
  const isNew = !record.backupKey;
  const key = record.backupKey ?? (await generateKey());
  await session.update(() => (record.backupKey = key));
  const keyFile = await publishBackupKey(record, session);
  if (isNew) {
    context.emit({
      type: 'finding',
      finding: {
        code: 'BACKUP_KEY_MADE',
        severity: 'warning',
        subject: clusterSubject(session.name),
        message: `Backups of "${session.name}" are encrypted with a new key, which exists only with its state: ${keyFile}`,
        fix: 'Keep a copy of that file elsewhere, apart from the backups. Without it, no backup can be restored.',
      },
    });
  }
  return { recipients: [key.recipient], keyFile };
}
