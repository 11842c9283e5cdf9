import { HOME } from '../host/files.ts';
import { quote } from '../host/quote.ts';
import type { ClusterRecord } from '../state/record.ts';
import { STATE_FILE, stateFileOf } from './format.ts';

export const TIMER_FOLDER = `${HOME}/backup`;
const FILE = `${TIMER_FOLDER}/${STATE_FILE}`;

/** Shell lines that give a control plane the state that its scheduled backups pack. Without it, none is made. */
export function keepTimerState(record: ClusterRecord): string {
  if (record.cluster.spec.backups?.schedule === undefined || record.restore) return `rm -f ${FILE}`;
  return `mkdir -p ${TIMER_FOLDER}; printf %s ${quote(stateFileOf(record))} >${FILE}.new; mv ${FILE}.new ${FILE}`;
}
