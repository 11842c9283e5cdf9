import type { ClusterRecord, MachineRecord } from '../state/record.ts';
import { contentFingerprint } from './edits.ts';
import { groupOf } from './roster.ts';

// A stage that has finished on a machine leaves the fingerprint of the settings that it used. It runs again when the
// spec no longer gives the same one. These fingerprints are stored on machines, so what goes into them must not change.

export function preparedStamp(record: ClusterRecord, machine: MachineRecord): string {
  const { kubernetes, proxy, registry } = record.cluster.spec;
  const { os, files, commands, kubelet } = groupOf(record, machine);
  const parts = [record.version, kubernetes.kubelet, os, kubelet, files, commands.before, proxy, registry];
  return contentFingerprint(parts, record.attachments);
}

export function configuredStamp(record: ClusterRecord): string {
  const { endpoint, proxy } = record.cluster.spec;
  const { version: _version, kubelet: _kubelet, ...kubernetes } = record.cluster.spec.kubernetes;
  return contentFingerprint(
    [record.version, kubernetes, endpoint?.interface, kubernetes.oidc && proxy],
    record.attachments,
  );
}
