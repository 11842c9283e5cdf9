// What kubelets and controllers do to a cluster's objects. It happens when the API is asked, so nothing needs a timer.
import ipaddr from 'ipaddr.js';
import { leaderOf, memberOn } from './etcd.ts';
import { KUBELET_CONF, type Manifest } from './machine.ts';
import { all, find, put } from './objects.ts';
import { type EtcdStore, hostOf, type SimMachine, type World } from './world.ts';
import { signingRequest } from './x509.ts';

export const SYSTEM = 'kube-system';
export const SERVING_CERTIFICATE = '/var/lib/kubelet/pki/kubelet-server-current.pem';
const SIGNER = 'kubernetes.io/kubelet-serving';

export interface InCluster {
  readonly world: World;
  readonly store: EtcdStore;
}

/** The data behind a machine's API server, if that runs and has a quorum to read from. */
export function storeBehind(world: World, machine: SimMachine | undefined): EtcdStore | undefined {
  const manifest = machine?.pods['kube-apiserver'];
  for (const address of manifest ? (JSON.parse(manifest) as Manifest).etcd! : []) {
    const { store, member } = memberOn(world, world.machines[address]) ?? {};
    if (store && !member!.isLearner && leaderOf(world, store)) return store;
  }
  return undefined;
}

/** The machine that answers at an address: itself, or a ready one behind a load balancer. */
export function machineAt(world: World, address: string): SimMachine | undefined {
  if (world.machines[address]) return world.machines[address];
  const behind = world.balancers?.[address]?.map((each) => world.machines[each]);
  if (behind) return behind.find((machine) => storeBehind(world, machine));
  const [id, cluster] = Object.entries(world.clusters).find(([, { endpoint }]) => endpoint === address) ?? [];
  return Object.values(cluster ? world.machines : {}).find(
    (machine) =>
      machine.stamps['cluster'] === id && cluster!.backends.includes(machine.name) && storeBehind(world, machine),
  );
}

/** The cluster that a kubeconfig leads to just now. */
export const storeFor = (world: World, kubeconfig: string) =>
  storeBehind(world, machineAt(world, hostOf(/server: (\S+)/.exec(kubeconfig)![1]!)));

/** Kept with each API server's flags in a real cluster. */
const rangesOf = (store: EtcdStore) => find(store, 'configmaps', 'simulated-ranges', SYSTEM)?.data;

export function addressIn(range: string, offset: number): string | undefined {
  const [base, length] = ipaddr.IPv4.parseCIDR(range);
  const number = Buffer.from(base.octets).readUInt32BE() + offset;
  return offset < 2 ** (32 - length) ? [24, 16, 8, 0].map((shift) => (number >>> shift) & 255).join('.') : undefined;
}

/** What an API server does when it first sees an empty etcd. */
export function bootstrap(store: EtcdStore, ranges: { pods?: string; services: string }): void {
  if (rangesOf(store)) return;
  put(store, 'configmaps', { metadata: { name: 'simulated-ranges', namespace: SYSTEM }, data: ranges });
  for (const name of ['default', SYSTEM, 'kube-public', 'kube-node-lease'])
    put(store, 'namespaces', { metadata: { name } });
  const spec = { clusterIP: addressIn(ranges.services, 1), ports: [{ port: 443, targetPort: 6443 }] };
  put(store, 'services', { metadata: { name: 'kubernetes', namespace: 'default' }, spec });
}

/** The first /24 that no Node has. When there is none left, the Node gets no pod network. */
function freePodRange(store: EtcdStore): string | undefined {
  const taken = new Set(all(store, 'nodes').map(({ spec }) => spec.podCIDR));
  const free = (index: number) => {
    const address = addressIn(rangesOf(store).pods, index * 256);
    return address && !taken.has(`${address}/24`) ? `${address}/24` : undefined;
  };
  let range = free(taken.size);
  for (let index = 0; !range && index < taken.size; index++) range = free(index);
  return range;
}

function register({ store }: InCluster, { name, address, identity, files, kubelet }: SimMachine): void {
  const labels = { 'kubernetes.io/hostname': name, 'kubernetes.io/os': 'linux', 'kubernetes.io/arch': 'amd64' };
  const podCIDR = find(store, 'nodes', name) ? undefined : freePodRange(store);
  const known = find(store, 'nodes', name) ?? {
    metadata: { name, labels },
    spec: podCIDR ? { podCIDR, podCIDRs: [podCIDR] } : {},
  };
  const status = {
    addresses: [
      { type: 'InternalIP', address },
      { type: 'Hostname', address: name },
    ],
    nodeInfo: {
      kubeletVersion: `v${kubelet!.version}`,
      operatingSystem: 'linux',
      machineID: identity,
      systemUUID: identity,
    },
    // They make a Node as large as a real one.
    images: Array.from({ length: 20 }, (_, index) => ({
      names: [`image-${index}@sha256:${identity}${identity}`],
      sizeBytes: 1e8,
    })),
  };
  const { uid } = put(store, 'nodes', { ...known, status }).metadata;
  const metadata = { name, namespace: 'kube-node-lease', ownerReferences: [{ kind: 'Node', name, uid }] };
  put(store, 'leases', { metadata, spec: { holderIdentity: name } });

  const leaf = { user: `system:node:${name}`, group: 'system:nodes', names: [name, address] };
  const csr = `csr-${identity.slice(-6)}`;
  if (files[SERVING_CERTIFICATE] || find(store, 'certificatesigningrequests', csr)) return;
  const request = btoa(signingRequest(leaf));
  const usages = ['digital signature', 'server auth'];
  put(store, 'certificatesigningrequests', {
    metadata: { name: csr },
    spec: { request, signerName: SIGNER, usages, username: leaf.user, groups: [leaf.group, 'system:authenticated'] },
    status: {},
  });
}

/** A kubelet registers once after each start, as soon as it reaches its API. */
export function hearKubelets(cluster: InCluster): void {
  const { world, store } = cluster;
  world.unheard = world.unheard.filter((address) => {
    const machine = world.machines[address];
    if (!machine?.kubelet || !machine.files[KUBELET_CONF]) return false;
    if (storeFor(world, machine.files[KUBELET_CONF]) !== store) return true;
    register(cluster, machine);
    return false;
  });
}

/** The machine behind a Node, while its kubelet runs. */
export function kubeletOf({ world, store }: InCluster, node: string): SimMachine | undefined {
  const { status } = find(store, 'nodes', node) ?? {};
  const machine = world.machines[status?.addresses[0].address];
  return machine?.kubelet && machine.containerd && machine.identity === status.nodeInfo.machineID ? machine : undefined;
}

/** Its image must be on the node, which has no registry to ask. */
export const runsOn = (machine: SimMachine, workload: any): boolean =>
  workload?.spec.template.spec.containers.every(({ image }: any) => machine.images[image]) ?? false;

function readiness(cluster: InCluster, { metadata, spec }: any): { status: string; message: string } {
  if (!kubeletOf(cluster, metadata.name)) return { status: 'Unknown', message: 'Kubelet stopped posting node status.' };
  const hasNetwork = spec.podCIDR && find(cluster.store, 'daemonsets', 'slipway-network', SYSTEM);
  return hasNetwork
    ? { status: 'True', message: 'kubelet is posting ready status' }
    : { status: 'False', message: 'container runtime network not ready: cni plugin not initialized' };
}

export function isReady(cluster: InCluster, name: string): boolean {
  const node = find(cluster.store, 'nodes', name);
  return node !== undefined && readiness(cluster, node).status === 'True';
}

/** Brings an object up to date just before it is read. By resource. */
export const REFRESH: Record<string, (cluster: InCluster, object: any) => void> = {
  nodes(cluster, node) {
    node.status.conditions = [{ type: 'Ready', ...readiness(cluster, node) }];
  },

  leases(cluster, { metadata, spec }) {
    if (metadata.namespace === 'kube-node-lease' && kubeletOf(cluster, metadata.name))
      spec.renewTime = new Date().toISOString();
  },

  pods(cluster, pod) {
    if (pod.status?.phase === 'Running') return;
    const { nodeName, containers } = pod.spec;
    const machine = isReady(cluster, nodeName) ? kubeletOf(cluster, nodeName) : undefined;
    if (!machine || !runsOn(machine, { spec: { template: pod } })) {
      const state = { waiting: { reason: machine ? 'ErrImagePull' : 'ContainerCreating' } };
      pod.status = { phase: 'Pending', containerStatuses: containers.map(({ name }: any) => ({ name, state })) };
      return;
    }
    const podIP = addressIn(
      find(cluster.store, 'nodes', nodeName).spec.podCIDR,
      2 + (pod.metadata.resourceVersion % 250),
    );
    pod.status = { phase: 'Running', podIP, conditions: [{ type: 'Ready', status: 'True' }] };
  },

  services({ store }, { metadata, spec }) {
    spec.clusterIP ??= addressIn(rangesOf(store).services, 11 + (metadata.resourceVersion % 240));
  },

  daemonsets(cluster, set) {
    const machines = all(cluster.store, 'nodes').map(({ metadata }) => kubeletOf(cluster, metadata.name));
    const [wanted, ready] = [machines.length, machines.filter((machine) => machine && runsOn(machine, set)).length];
    const scheduled = {
      desiredNumberScheduled: wanted,
      currentNumberScheduled: wanted,
      updatedNumberScheduled: wanted,
    };
    set.status = {
      observedGeneration: set.metadata.generation,
      ...scheduled,
      numberReady: ready,
      numberAvailable: ready,
    };
  },

  deployments(cluster, deployment) {
    const { replicas = 1 } = deployment.spec;
    const ready = hasPlace(cluster, deployment) ? replicas : 0;
    deployment.status = {
      observedGeneration: deployment.metadata.generation,
      replicas,
      updatedReplicas: replicas,
      readyReplicas: ready,
      availableReplicas: ready,
      conditions: [{ type: 'Available', status: ready === replicas ? 'True' : 'False' }],
    };
  },
};

export const hasPlace = (cluster: InCluster, workload: any): boolean =>
  all(cluster.store, 'nodes').some(
    ({ metadata: { name } }) => isReady(cluster, name) && runsOn(kubeletOf(cluster, name)!, workload),
  );

/** The pods of the DaemonSets. They follow from the Nodes, so they are listed and never stored. */
export const daemonPods = (cluster: InCluster): any[] =>
  all(cluster.store, 'daemonsets').flatMap((set) =>
    all(cluster.store, 'nodes').map(({ metadata: { name: nodeName } }) => {
      const { name, namespace, uid } = set.metadata;
      const { metadata, spec } = set.spec.template;
      const machine = kubeletOf(cluster, nodeName);
      const ownerReferences = [{ apiVersion: 'apps/v1', kind: 'DaemonSet', name, uid, controller: true }];
      const conditions = [{ type: 'Ready', status: machine && runsOn(machine, set) ? 'True' : 'False' }];
      return {
        metadata: { ...metadata, name: `${name}-${nodeName}`, namespace, ownerReferences },
        spec: { ...spec, nodeName },
        status: { phase: 'Running', conditions },
      };
    }),
  );
