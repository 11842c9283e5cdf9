import { setMaxListeners } from 'node:events';
import { applyObjects } from '../../src/addons/apply.ts';
import { coreKind, customKinds, type Kind, listObjects } from '../../src/capi/kinds.ts';
import type { KubeObject } from '../../src/kube/objects.ts';
import { Once } from '../../src/util/once.ts';
import type { Review } from './admission.ts';
import type { ThrowawayApi } from './api-server.ts';
import { CORE, coreDefinitions, INFRASTRUCTURE, looseDefinition } from './capi.ts';

const signal = new AbortController().signal;
setMaxListeners(0, signal);
const [CORE_API, INFRASTRUCTURE_API] = [`${CORE}/v1beta2`, `${INFRASTRUCTURE}/v1beta2`];

export const put = ({ api, connection }: ThrowawayApi, objects: readonly KubeObject[]): Promise<void> =>
  applyObjects({ target: { endpoint: api }, connection }, objects, 'default', { signal, progress: () => undefined });

export const installDefinitions = (server: ThrowawayApi): Promise<void> =>
  put(server, [
    ...coreDefinitions(),
    ...['TestCluster', 'TestMachine', 'TestClusterTemplate'].map((kind) => looseDefinition(INFRASTRUCTURE, kind)),
    looseDefinition(INFRASTRUCTURE, 'TestIdentity', { scope: 'Cluster' }),
  ]);

/** Makes objects as Cluster API's controllers would, with owners, finalizers and a status. */
export function maker({ api }: ThrowawayApi, namespace?: string) {
  return async (
    apiVersion: string,
    kind: string,
    name: string,
    fields: any = {},
    ...owners: KubeObject[]
  ): Promise<KubeObject> => {
    const { status, metadata, ...rest } = fields;
    const ownerReferences = owners.map(({ metadata: { name: owner, uid }, ...typed }, index) => ({
      apiVersion: typed.apiVersion,
      kind: typed.kind,
      name: owner,
      uid,
      ...(index === 0 && { controller: true, blockOwnerDeletion: true }),
    }));
    const object = { apiVersion, kind, metadata: { name, namespace, ownerReferences, ...metadata }, ...rest };
    const live = await api.apply(object, signal, { fieldManager: 'capi-topology' });
    if (status) await api.patch(`${await api.pathOf(object, signal)}/status`, { status }, 'merge', signal);
    return live;
  };
}

/** A provisioned Cluster called `prod`, made from a class, with two workers. `classNamespace` must have its class already. */
export async function makeFleet(server: ThrowawayApi, namespace: string, classNamespace?: string): Promise<void> {
  await maker(server)('v1', 'Namespace', namespace);
  const make = maker(server, namespace);
  const held = { finalizers: [`${CORE}/test`], labels: { [`${CORE}/cluster-name`]: 'prod' } };
  const ref = (kind: string, name: string) => ({ apiGroup: INFRASTRUCTURE, kind, name });
  const condition = (type: string) => ({
    type,
    status: 'True',
    reason: type,
    message: '',
    lastTransitionTime: '2025-01-01T00:00:00Z',
  });
  if (!classNamespace) {
    const templateRef = { apiVersion: INFRASTRUCTURE_API, kind: 'TestClusterTemplate', name: 'standard' };
    const made = await make(CORE_API, 'ClusterClass', 'standard', { spec: { infrastructure: { templateRef } } });
    await make(INFRASTRUCTURE_API, 'TestClusterTemplate', 'standard', { spec: { region: 'north' } }, made);
  }
  const cluster = await make(CORE_API, 'Cluster', 'prod', {
    metadata: held,
    spec: {
      controlPlaneEndpoint: { host: `${namespace}.example.com`, port: 6443 },
      infrastructureRef: ref('TestCluster', 'prod'),
      topology: { classRef: { name: 'standard', namespace: classNamespace }, version: 'v1.34.1' },
    },
    status: {
      initialization: { infrastructureProvisioned: true, controlPlaneInitialized: true },
      conditions: [condition('ControlPlaneInitialized'), condition('Available')],
    },
  });
  await make(INFRASTRUCTURE_API, 'TestCluster', 'prod', { metadata: held, spec: { network: 'net-1' } }, cluster);
  await make('v1', 'Secret', 'prod-ca', { data: { 'tls.key': btoa('the key') } });
  await make('v1', 'Secret', 'prod-kubeconfig', { data: { value: btoa('kind: Config\n') } }, cluster);
  const machineSpec = (name: string) => ({
    clusterName: 'prod',
    bootstrap: { dataSecretName: name },
    infrastructureRef: ref('TestMachine', name),
  });
  const labels = held.labels;
  const spec = {
    clusterName: 'prod',
    replicas: 2,
    selector: { matchLabels: labels },
    template: { metadata: { labels }, spec: machineSpec('any') },
  };
  const deployment = await make(
    CORE_API,
    'MachineDeployment',
    'workers',
    { spec, status: { replicas: 2, readyReplicas: 2 } },
    cluster,
  );
  const set = await make(CORE_API, 'MachineSet', 'workers-1', { spec }, deployment);
  for (const name of ['worker-a', 'worker-b']) {
    const status = { nodeRef: { name }, conditions: [condition('Ready')] };
    const machine = await make(CORE_API, 'Machine', name, { metadata: held, spec: machineSpec(name), status }, set);
    await make(INFRASTRUCTURE_API, 'TestMachine', name, { metadata: held, spec: { id: name } }, machine, cluster);
  }
}

const definitions = new Once<Kind[]>();

export async function objectsIn({ api }: ThrowawayApi, namespace: string): Promise<KubeObject[]> {
  const custom = await definitions.get(api.url, () => customKinds(api, signal));
  const kinds = [...custom.filter(({ namespaced }) => namespaced), coreKind('Secret'), coreKind('ConfigMap')];
  return (await Promise.all(kinds.map((kind) => listObjects(api, kind, signal, namespace)))).flat();
}

/** A namespace's objects by `Kind/name`, with each uid replaced by the object that has it, so that clusters compare. */
export async function portraitOf(server: ThrowawayApi, namespace: string): Promise<Record<string, any>> {
  const objects = await objectsIn(server, namespace);
  const names = new Map(objects.map(({ kind, metadata }) => [metadata.uid, `${kind}/${metadata.name}`]));
  const portrait = ({ spec, data, metadata }: any) => ({
    spec,
    data,
    labels: metadata.labels,
    annotations: metadata.annotations,
    finalizers: metadata.finalizers,
    deleting: metadata.deletionTimestamp !== undefined,
    owners: metadata.ownerReferences?.map((owner: any) => ({
      ...owner,
      uid: names.get(owner.uid) ?? 'nothing in the namespace',
    })),
    managed: JSON.stringify(
      metadata.managedFields?.find(({ manager }: any) => manager === 'capi-topology')?.fieldsV1['f:spec'],
    ),
  });
  return Object.fromEntries(objects.map((object) => [names.get(object.metadata.uid), portrait(object)]));
}

export const is = (operation: string, kind: string) => (review: Review) =>
  review.operation === operation && review.kind === kind;

/** One write of each phase of a move, in order, with the side that sees it. */
export const KILLS: [string, 'source' | 'target', (review: Review) => unknown][] = [
  ['pausing', 'source', is('UPDATE', 'Cluster')],
  ['creating the Cluster', 'target', is('CREATE', 'Cluster')],
  ['creating a Machine', 'target', is('CREATE', 'Machine')],
  ['noting that all is copied', 'source', ({ object }) => object?.metadata.annotations?.['slipway.dev/move-copied']],
  ['deleting a Machine', 'source', is('DELETE', 'Machine')],
  ['deleting the Cluster', 'source', is('DELETE', 'Cluster')],
  ['deleting the class', 'source', is('DELETE', 'ClusterClass')],
  [
    'resuming',
    'target',
    ({ kind, object, oldObject }) =>
      kind === 'ClusterClass' &&
      oldObject &&
      !object.metadata.annotations?.[`${CORE}/paused`] &&
      !object.metadata.annotations?.['slipway.dev/move'],
  ],
];
