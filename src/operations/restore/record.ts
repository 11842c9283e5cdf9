import { inherit } from '../../adopt/inherit.ts';
import { clusterSubject, type Finding } from '../../model/finding.ts';
import type { Attached } from '../../spec/attachments.ts';
import type { LoadedSpec } from '../../spec/load.ts';
import type { Cluster } from '../../spec/schema.ts';
import type { ClusterRecord } from '../../state/record.ts';
import type { AgeKey } from '../../util/age.ts';
import { fingerprint } from '../../util/fingerprint.ts';
import { refusedEdits } from '../edits.ts';
import { withoutHop } from '../versions.ts';

export interface Sources {
  readonly backedUp: ClusterRecord;
  readonly stored: ClusterRecord | undefined;
  readonly file: (Attached & Pick<LoadedSpec, 'locate'>) | undefined;
  readonly keys: readonly AgeKey[];
}

export interface Restored {
  readonly record: ClusterRecord;
  /** The spec that its machines came from. */
  readonly previous: Cluster;
  readonly findings: readonly Finding[];
}

/** A key whose secret half is not at hand is dropped, so that no later backup is made for a key that nobody may have. */
function backupKeyOf({ backedUp, stored, keys }: Sources): ClusterRecord['backupKey'] {
  return stored?.backupKey ?? keys.find(({ recipient }) => recipient === backedUp.backupKey?.recipient);
}

function leftToApply({ backedUp, file }: Sources, newest: Cluster): Finding[] {
  const fields = (['kubernetes', 'addons'] as const).filter(
    (field) => fingerprint(newest.spec[field]) !== fingerprint(backedUp.cluster.spec[field]),
  );
  if (fields.length === 0) return [];
  return [
    {
      code: 'SPEC_FROM_BACKUP',
      severity: 'warning',
      subject: clusterSubject(backedUp.cluster.metadata.name),
      message: `The backup's ${fields.map((field) => `spec.${field}`).join(' and ')} will replace the ${file ? "file's" : 'stored'}, since its data was written with them.`,
      fix: 'To have the newer settings again, apply your file after the restore.',
    },
  ];
}

/**
 * The record that a restore starts from. All that describes etcd's data is the backup's: the version, the keys, the
 * settings of Kubernetes and the add-ons. All that describes the machines is the newest that is known.
 */
export function restoredRecord(sources: Sources): Restored {
  const { backedUp, stored, file } = sources;
  const known = structuredClone(stored ?? backedUp);
  const inherited = known.adopted?.inherited ?? [];
  const newest = file ? { ...file, ...inherit(file.cluster, inherited) } : { ...known, inherited };
  const { kubernetes, addons } = backedUp.cluster.spec;
  const cluster = { ...newest.cluster, spec: { ...newest.cluster.spec, kubernetes, addons } };
  const attachments = { ...backedUp.attachments, ...newest.attachments };
  const { version, etcdTag } = withoutHop(backedUp);
  const record: ClusterRecord = {
    ...structuredClone(backedUp),
    phase: 'created',
    generation: known.generation,
    runs: known.runs,
    cluster,
    attachments,
    ...(backedUp.adopted && { adopted: structuredClone({ ...backedUp.adopted, inherited: newest.inherited }) }),
    version,
    etcdTag,
    targetVersion: undefined,
    upgrade: undefined,
    providerMemory: known.providerMemory,
    infrastructure: known.infrastructure,
    machines: known.machines.map((machine) => ({ ...machine, version })),
    // It stays formed throughout, so that nothing can found it empty.
    etcd: { ...known.etcd, formed: true },
    initialized: undefined,
    rotations: undefined,
    backupKey: backupKeyOf(sources),
    lastBackup: stored?.lastBackup,
    restore: stored?.restore,
    handover: stored?.handover,
  };
  // Unlike `apply`, a restore can move the endpoint and do without any of the machines.
  const old = { ...backedUp.cluster, spec: { ...backedUp.cluster.spec, endpoint: cluster.spec.endpoint } };
  const edit = { cluster, attachments, version, source: file?.cluster.spec.release.source };
  const refused = refusedEdits({ ...record, cluster: old, machines: [] }, edit, file?.locate).map((finding) => ({
    ...finding,
    fix: 'Set it as it was when the backup was made.',
  }));
  return { record, previous: known.cluster, findings: [...refused, ...leftToApply(sources, newest.cluster)] };
}
