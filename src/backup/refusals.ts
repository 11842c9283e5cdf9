import type { SlipwayError } from '../model/error.ts';
import { fileError } from '../util/text.ts';
import { FORMAT_VERSION } from './format.ts';

export const damaged = (file: string, how: string): SlipwayError =>
  fileError(
    'BACKUP_DAMAGED',
    { file },
    `The backup ${file} is damaged: ${how}.`,
    'Copy it again from where it is kept, or name an older one.',
  );

export const notABackup = (file: string, why: string): SlipwayError =>
  fileError('NOT_A_BACKUP', { file }, `${file} is not a backup: ${why}.`, 'Give a file that `slipway backup` wrote.');

export const tooNew = (file: string, version: number): SlipwayError =>
  fileError(
    'BACKUP_TOO_NEW',
    { file },
    `The backup ${file} has format ${version}, and this Slipway reads format ${FORMAT_VERSION}.`,
    'Upgrade Slipway.',
  );

const KEY_FIX =
  "Add --key FILE, with your copy of the cluster's backup.key or with the key of one of the backup's recipients.";

export const keyNeeded = (file: string): SlipwayError =>
  fileError('BACKUP_KEY_NEEDED', { file }, `The backup ${file} is encrypted, and there is no key for it.`, KEY_FIX);

export const wrongKey = (file: string, recipients: readonly string[]): SlipwayError =>
  fileError(
    'BACKUP_KEY_WRONG',
    { file },
    `The backup ${file} was not encrypted for ${recipients.slice(0, 5).join(' or ')}, or its first bytes are damaged.`,
    KEY_FIX,
  );
