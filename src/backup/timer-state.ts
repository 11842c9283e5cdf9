import { createHash } from 'node:crypto';
import { HOME } from '../host/files.ts';
import { quote } from '../host/quote.ts';
import { isEncryptionConfig } from '../kubeadm/carried.ts';
import type { ClusterRecord } from '../state/record.ts';
import { STATE_FILE, stateFileOf } from './format.ts';

export const TIMER_FOLDER = `${HOME}/backup`;
const FILE = `${TIMER_FOLDER}/${STATE_FILE}`;

/** The digests of an adopted cluster's own encryption configuration as the state holds it, for `sha256sum -c`. */
function ownKeyDigests({ adopted }: ClusterRecord): string {
  return (adopted?.files ?? [])
    .filter(isEncryptionConfig)
    .map(({ path, content }) => `${createHash('sha256').update(content, 'base64').digest('hex')}  ${path}\n`)
    .join('');
}

/** Shell lines that give a control plane the state that its scheduled backups pack. Without it, none is made. */
export function keepTimerState(record: ClusterRecord): string {
  if (record.cluster.spec.backups?.schedule === undefined || record.restore) return `rm -f ${FILE}`;
  return `mkdir -p ${TIMER_FOLDER}; printf %s ${quote(stateFileOf(record))} >${FILE}.new; mv ${FILE}.new ${FILE}
printf %s ${quote(ownKeyDigests(record))} >${TIMER_FOLDER}/own-keys.sha256`;
}
