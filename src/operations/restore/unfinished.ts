import { clusterSubject, type Finding } from '../../model/finding.ts';
import type { ClusterRecord } from '../../state/record.ts';

/** In the middle of a restore some machines have the old data, some the new and some none. Only `restore` may go on. */
export function unfinishedRestore({ cluster, restore }: ClusterRecord): Finding[] {
  if (!restore) return [];
  const { name } = cluster.metadata;
  return [
    {
      code: 'RESTORE_UNFINISHED',
      severity: 'error',
      subject: clusterSubject(name),
      message: `The restore of "${name}" from ${restore.from} was started and not finished.`,
      fix: `Run \`slipway restore ${name}\` to finish it, with --key again if the backup is for a key of your own.`,
    },
  ];
}
