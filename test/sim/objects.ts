// Kubernetes' objects in a simulated etcd, with the rules that all kinds share.
import { type EtcdStore, Fault } from './world.ts';

/** A server's "no". */
export class Refusal extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** The kinds that are served, by group and version. A `*` marks one that has no namespace. */
const SERVED: Record<string, string> = {
  v1: '*Node *Namespace *PersistentVolume Pod Service ServiceAccount ConfigMap Secret Event PersistentVolumeClaim ResourceQuota',
  'apps/v1': 'DaemonSet Deployment ReplicaSet StatefulSet',
  'batch/v1': 'Job',
  'policy/v1': 'PodDisruptionBudget',
  'coordination.k8s.io/v1': 'Lease',
  'discovery.k8s.io/v1': 'EndpointSlice',
  'networking.k8s.io/v1': 'NetworkPolicy',
  'storage.k8s.io/v1': '*StorageClass *VolumeAttachment',
  'certificates.k8s.io/v1': '*CertificateSigningRequest',
  'rbac.authorization.k8s.io/v1': '*ClusterRole *ClusterRoleBinding Role RoleBinding',
  'admissionregistration.k8s.io/v1': '*MutatingWebhookConfiguration *ValidatingWebhookConfiguration',
  'apiextensions.k8s.io/v1': '*CustomResourceDefinition',
  'apiregistration.k8s.io/v1': '*APIService',
};

export const RESOURCES = Object.entries(SERVED).flatMap(([apiVersion, kinds]) =>
  kinds.split(' ').map((entry) => {
    const kind = entry.replace('*', '');
    const name = `${kind.toLowerCase().replace(/y$/, 'ie').replace(/s$/, 'se')}s`;
    return { apiVersion, kind, name, namespaced: kind === entry };
  }),
);

export const keyOf = ({ namespace = '', name }: { namespace?: string | undefined; name: string }) =>
  `${namespace}/${name}`;
export const collection = (store: EtcdStore, resource: string) => (store.objects[resource] ??= {});
export const all = (store: EtcdStore, resource: string): any[] => Object.values(collection(store, resource));
export const find = (store: EtcdStore, resource: string, name: string, namespace?: string) =>
  collection(store, resource)[keyOf({ namespace, name })];

/** Stores an object, new or changed. */
export function put(store: EtcdStore, resource: string, object: any): any {
  const { apiVersion, kind } = RESOURCES.find(({ name }) => name === resource)!;
  const before = collection(store, resource)[keyOf(object.metadata)];
  const revision = ++store.revision;
  const {
    uid = `${store.id}-${revision}`,
    creationTimestamp = new Date().toISOString(),
    generation = 0,
  } = before?.metadata ?? {};
  const edited = JSON.stringify(before?.spec) !== JSON.stringify(object.spec);
  const own = { uid, creationTimestamp, generation: generation + Number(edited), resourceVersion: `${revision}` };
  const stored = { apiVersion, kind, ...object, metadata: { ...object.metadata, ...own } };
  return (collection(store, resource)[keyOf(object.metadata)] = stored);
}

/** With all that it owns. */
export function remove(store: EtcdStore, resource: string, { metadata }: any): void {
  delete collection(store, resource)[keyOf(metadata)];
  if (resource === 'pods' || resource === 'secrets') return;
  for (const owned of ['pods', 'services', 'leases']) {
    for (const each of all(store, owned))
      if (each.metadata.ownerReferences?.some(({ uid }: any) => uid === metadata.uid)) remove(store, owned, each);
  }
}

const isMapping = (value: unknown) => typeof value === 'object' && value !== null && !Array.isArray(value);

/** A merge patch. A strategic one also merges lists whose items have names. */
export function merged(target: any, patch: any, strategic = false): any {
  if (strategic && Array.isArray(target) && Array.isArray(patch) && patch.every((item) => item?.name)) {
    const kept = target.map((item) => merged(item, patch.find(({ name }) => name === item.name) ?? {}, true));
    return [...kept, ...patch.filter(({ name }) => !target.some((item) => item.name === name))];
  }
  if (!isMapping(patch)) return patch;
  const result = isMapping(target) ? { ...target } : {};
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) delete result[key];
    else result[key] = merged(result[key], value, strategic);
  }
  return result;
}

export function jsonPatched(target: any, operations: { op: string; path: string; value?: unknown }[]): any {
  const result = structuredClone(target);
  for (const { op, path, value } of operations) {
    const keys = path.split('/').map((key) => key.replaceAll('~1', '/'));
    const parent = keys.slice(1, -1).reduce((object, key) => object?.[key], result);
    const last = keys.at(-1)!;
    if (!parent || (op === 'test' && parent[last] !== value))
      throw new Refusal(422, `the patch does not apply at ${path}`);
    if (op === 'remove') delete parent[last];
    else parent[last] = value;
  }
  return result;
}

/** The real server selects by these fields only. */
const FIELDS = /^(metadata\.(name|namespace)|spec\.(nodeName|signerName)|status\.phase|type|involvedObject\.\w+)$/;

export function selector(query: URLSearchParams): (object: any) => boolean {
  const terms = (name: string, read: (key: string) => (object: any) => string | undefined) =>
    (query.get(name)?.split(',') ?? []).map((term) => {
      const parts = /^(!?)([\w./-]+)(?:(!?)==?([\w./-]*))?$/.exec(term);
      if (!parts) throw new Fault(`The simulated API does not know the selector ${term}.`);
      const [, absent, key, unequal, value] = parts;
      const valueOf = read(key!);
      return (object: any) =>
        (value === undefined ? valueOf(object) !== undefined : valueOf(object) === value) !==
        Boolean(absent || unequal);
    });
  const tests = [
    ...terms('labelSelector', (key) => (object) => object.metadata.labels?.[key]),
    ...terms('fieldSelector', (key) => {
      if (!FIELDS.test(key)) throw new Refusal(400, `field label not supported: ${key}`);
      return (object) => key.split('.').reduce((part, name) => part?.[name], object);
    }),
  ];
  return (object) => tests.every((test) => test(object));
}
