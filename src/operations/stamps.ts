import type { HostFacts } from '../host/facts.ts';
import type { ClusterRecord, MachineRecord } from '../state/record.ts';
import { fingerprint } from '../util/fingerprint.ts';
import { controlPlanesOf, externalEtcdOf, groupOf, isStaying } from './roster.ts';

// A stage that has finished on a machine leaves the fingerprint of the settings that it used. It runs again when the
// spec no longer gives the same one. These fingerprints are stored on machines, so what goes into them must not change.

/** The fingerprint of a part of a spec, together with the content of the files that it names. */
export const contentFingerprint = (value: unknown, attachments: Readonly<Record<string, string>>): string =>
  fingerprint(
    JSON.parse(
      JSON.stringify([value], (_key, item: unknown) =>
        typeof item === 'string' && Object.hasOwn(attachments, item) ? `${item}\n${attachments[item]}` : item,
      ),
    ),
  );

/** A host may keep its name at another address. A machine that is made has its address only once it exists. */
const namesOf = (machines: readonly MachineRecord[]): string[] =>
  machines.map(({ name, host }) => host ?? name).toSorted();

/** NO_PROXY follows the control planes and etcd, but a new worker is no reason to touch the other machines. */
function proxySettings({ cluster, machines }: ClusterRecord): unknown {
  const { proxy } = cluster.spec;
  return proxy && [proxy, namesOf(machines.filter((machine) => machine.role !== 'worker' && isStaying(machine)))];
}

/** What a kubelet takes up only after a drain. */
export function kubeletStamp(record: ClusterRecord, machine: MachineRecord): string {
  const { kubelet, featureGates } = record.cluster.spec.kubernetes;
  const gates = machine.role === 'etcd' ? undefined : featureGates;
  return fingerprint([record.version, kubelet, groupOf(record, machine).kubelet, gates]);
}

export function preparedStamp(record: ClusterRecord, machine: MachineRecord): string {
  const { os, files, commands } = groupOf(record, machine);
  const { registry } = record.cluster.spec;
  const parts = [kubeletStamp(record, machine), os, files, commands.before, proxySettings(record), registry];
  return contentFingerprint(parts, record.attachments);
}

/** Of the static pods: those of the control planes, unless another role is given. */
export function configuredStamp(record: ClusterRecord, role: MachineRecord['role'] = 'control-plane'): string {
  const { spec } = record.cluster;
  const { version: _version, kubelet: _kubelet, etcd, ...kubernetes } = spec.kubernetes;
  const own = [record.version, record.etcdTag, etcd];
  if (role === 'etcd') return fingerprint(own);
  const store = spec.etcd ? [record.version, namesOf(externalEtcdOf(record))] : own;
  const parts = [store, kubernetes, spec.endpoint?.interface, kubernetes.oidc && proxySettings(record)];
  return contentFingerprint(parts, record.attachments);
}

/** CoreDNS tolerates only the usual taint of control planes, so with others they may be no place for it. */
export const spreadsCoreDns = (record: ClusterRecord): boolean =>
  controlPlanesOf(record).filter(isStaying).length > 1 && !record.cluster.spec.controlPlane.taints?.length;

export const coreStamp = (record: ClusterRecord): string =>
  record.adopted
    ? fingerprint([record.version])
    : fingerprint([record.version, record.cluster.spec.kubernetes.featureGates, spreadsCoreDns(record)]);

/**
 * Goes before each stamp of a machine that runs as the spec says, but as kubeadm's packages laid it out. Such a machine
 * needs nothing while the spec stays as it is. To all else no stage has run on it, so its first change does them all.
 */
export const AS_ADOPTED = 'adopted-';

export const isAsAdopted = ({ stamps }: Pick<HostFacts, 'stamps'>): boolean =>
  stamps.prepared?.startsWith(AS_ADOPTED) ?? false;
