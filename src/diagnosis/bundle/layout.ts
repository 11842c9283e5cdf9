import type { ApiObjects, ContainerLog, Snapshot } from '../snapshot.ts';

/** Of `slipway/snapshot.json`. */
export const FORMAT_VERSION = 1;
export const INDEX = 'slipway/snapshot.json';
export const RESOURCES = 'cluster-resources';
export const CLUSTER_VERSION = 'cluster-info/cluster_version.json';

const MIB = 2 ** 20;
export const LIMITS = {
  archiveBytes: 512 * MIB,
  unpackedBytes: 2048 * MIB,
  files: 200_000,
  /** One JSON file. */
  fileBytes: 256 * MIB,
  /** All that is held in memory: the JSON files and the ends of the logs. It also bounds a bundle that is written. */
  keptBytes: 512 * MIB,
  /** The end of one log. */
  logBytes: 128 * 1024,
  /** All logs of a bundle that is written. */
  allLogsBytes: 64 * MIB,
};
export type Limits = typeof LIMITS;

export type ListName = Exclude<keyof ApiObjects, 'version'>;

export interface Kind {
  /** Under `cluster-resources`: `FILE.json`, or `FILE/NAMESPACE.json`. */
  readonly file: string;
  readonly apiVersion: string;
  readonly kind: string;
  readonly namespaced: boolean;
}

const inNamespace = (file: string, apiVersion: string, kind: string): Kind => ({
  file,
  apiVersion,
  kind,
  namespaced: true,
});
const inCluster = (file: string, apiVersion: string, kind: string): Kind => ({
  file,
  apiVersion,
  kind,
  namespaced: false,
});
const ADMISSION = 'admissionregistration.k8s.io/v1';

const TABLE: Record<ListName, Kind> = {
  namespaces: inCluster('namespaces', 'v1', 'Namespace'),
  nodes: inCluster('nodes', 'v1', 'Node'),
  pods: inNamespace('pods', 'v1', 'Pod'),
  events: inNamespace('events', 'v1', 'Event'),
  services: inNamespace('services', 'v1', 'Service'),
  endpointSlices: inNamespace('endpointslices', 'discovery.k8s.io/v1', 'EndpointSlice'),
  deployments: inNamespace('deployments', 'apps/v1', 'Deployment'),
  replicaSets: inNamespace('replicasets', 'apps/v1', 'ReplicaSet'),
  daemonSets: inNamespace('daemonsets', 'apps/v1', 'DaemonSet'),
  statefulSets: inNamespace('statefulsets', 'apps/v1', 'StatefulSet'),
  jobs: inNamespace('jobs', 'batch/v1', 'Job'),
  podDisruptionBudgets: inNamespace('pod-disruption-budgets', 'policy/v1', 'PodDisruptionBudget'),
  persistentVolumeClaims: inNamespace('pvcs', 'v1', 'PersistentVolumeClaim'),
  storageClasses: inCluster('storage-classes', 'storage.k8s.io/v1', 'StorageClass'),
  networkPolicies: inNamespace('network-policy', 'networking.k8s.io/v1', 'NetworkPolicy'),
  resourceQuotas: inNamespace('resource-quota', 'v1', 'ResourceQuota'),
  validatingWebhooks: inCluster('validating-webhook-configurations', ADMISSION, 'ValidatingWebhookConfiguration'),
  mutatingWebhooks: inCluster('mutating-webhook-configurations', ADMISSION, 'MutatingWebhookConfiguration'),
  customResourceDefinitions: inCluster(
    'custom-resource-definitions',
    'apiextensions.k8s.io/v1',
    'CustomResourceDefinition',
  ),
  apiServices: inCluster('apiservices', 'apiregistration.k8s.io/v1', 'APIService'),
  certificateSigningRequests: inCluster(
    'certificatesigningrequests',
    'certificates.k8s.io/v1',
    'CertificateSigningRequest',
  ),
  leases: inNamespace('leases', 'coordination.k8s.io/v1', 'Lease'),
  configMaps: inNamespace('configmaps', 'v1', 'ConfigMap'),
};
export const KINDS = Object.entries(TABLE) as [ListName, Kind][];

/** Replaces the text of every log and journal. `place` is where the layout keeps it, in segments. */
export function mapTexts(snapshot: Snapshot, change: (text: string, place: readonly string[]) => string): Snapshot {
  const logsIn = (logs: readonly ContainerLog[]): ContainerLog[] =>
    logs.map((log) => {
      const file = `${log.container}${log.previous ? '-previous' : ''}.log`;
      return { ...log, text: log.text && change(log.text, [RESOURCES, 'pods', 'logs', log.namespace, log.pod, file]) };
    });
  const logs = snapshot.logs && logsIn(snapshot.logs);
  const machines = snapshot.machines?.map((machine) => {
    const { host, name } = machine;
    if (!host) return machine;
    const journals = Object.entries(host.journals ?? {}).map(([unit, text]): [string, string] => [
      unit,
      text && change(text, ['host-collectors', 'journald', name, `${unit}.txt`]),
    ]);
    const onDisk = host.logs && logsIn(host.logs);
    return {
      ...machine,
      host: {
        ...host,
        ...(onDisk && { logs: onDisk }),
        ...(host.journals && { journals: Object.fromEntries(journals) }),
      },
    };
  });
  return { ...snapshot, ...(logs && { logs }), ...(machines && { machines }) };
}

/** The last whole lines that fit, or the end of a line that does not. */
export function tailOf(bytes: Buffer, maxBytes: number): Buffer {
  if (bytes.length <= maxBytes) return bytes;
  let start = bytes.length - maxBytes;
  const lineEnd = bytes.indexOf('\n', start - 1);
  if (lineEnd >= 0 && lineEnd < bytes.length - 1) return bytes.subarray(lineEnd + 1);
  while (((bytes[start] ?? 0) & 0xc0) === 0x80) start++;
  return bytes.subarray(start);
}
