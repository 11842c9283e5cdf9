import { once } from 'node:events';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { KubeClient } from '../../../src/kube/client.ts';
import { within } from '../../../src/util/deadline.ts';
import { INSIDER } from './addresses.ts';

const TAINT = 'node.cloudprovider.kubernetes.io/uninitialized';

/** What the cloud knows of the VM behind a Node. */
export interface CloudVm {
  /** The node's own address comes first. */
  readonly addresses: readonly string[];
  readonly externalAddresses?: readonly string[];
  readonly providerId?: string;
  readonly instanceType?: string;
  readonly region?: string;
  readonly zone?: string;
}

/** Finds a Node's VM as the provider's real controller would. A Node that has none stays tainted. */
export type FindVm = (node: {
  name: string;
  providerId: string | undefined;
  address: string | undefined;
}) => CloudVm | undefined | Promise<CloudVm | undefined>;

async function initialize(api: KubeClient, { metadata, spec }: any, find: FindVm, signal: AbortSignal) {
  const { name, resourceVersion, annotations = {} } = metadata;
  const address = annotations['alpha.kubernetes.io/provided-node-ip']?.split(',')[0];
  const vm = await find({ name, providerId: spec.providerID, address });
  if (!vm) throw new Error(`the cloud has no VM for ${name} (${spec.providerID ?? 'no provider id'}, ${address})`);
  if (address && !vm.addresses.includes(address)) throw new Error(`the VM of ${name} does not have ${address}`);
  const addresses = [
    { type: 'InternalIP', address: address ?? vm.addresses[0] },
    ...(vm.externalAddresses ?? []).map((each) => ({ type: 'ExternalIP', address: each })),
    { type: 'Hostname', address: name },
  ];
  const labels = {
    'node.kubernetes.io/instance-type': vm.instanceType,
    'topology.kubernetes.io/region': vm.region,
    'topology.kubernetes.io/zone': vm.zone,
  };
  const path = `/api/v1/nodes/${name}`;
  const status = { metadata: { resourceVersion }, status: { addresses } };
  const now = await api.patch<any>(`${path}/status`, status, 'merge', signal);
  const taints = spec.taints.filter(({ key }: any) => key !== TAINT);
  const change = { taints, providerID: spec.providerID ?? vm.providerId };
  await api.patch(
    path,
    { metadata: { resourceVersion: now.metadata.resourceVersion, labels }, spec: change },
    'merge',
    signal,
  );
}

function clientOf({ infrastructure: { endpoint }, pki }: any): KubeClient {
  return new KubeClient({
    url: `https://${endpoint.host}:${endpoint.port}`,
    ca: pki.ca.certificate,
    cert: pki.admin.certificate,
    key: pki.admin.key,
    async dial(signal) {
      const socket = connect({ ...endpoint, localAddress: INSIDER });
      await once(socket, 'connect', { signal }).catch((error: unknown) => {
        socket.destroy();
        throw error;
      });
      return socket;
    },
  });
}

/**
 * Stands in for a cloud controller, whose image cannot be pulled here. From outside the cluster it does that one's node
 * initialization: addresses, labels and provider id, and then the taint. It makes no load balancers, and removes no Node.
 */
export class CloudController {
  /** The Nodes whose taint it has cleared. */
  readonly initialized = new Set<string>();
  /** Why its last round failed, if it did. */
  problem: string | undefined;
  readonly #stopping = new AbortController();
  readonly #done: Promise<void>;

  /** `record` gives the cluster's stored record, and may throw while there is none. */
  constructor(record: () => any, find: FindVm) {
    this.#done = this.#run(record, find);
  }

  stop(): Promise<void> {
    this.#stopping.abort();
    return this.#done;
  }

  async #run(record: () => any, find: FindVm): Promise<void> {
    let api: KubeClient | undefined;
    while (!this.#stopping.signal.aborted) {
      const signal = within(this.#stopping.signal, 15_000);
      try {
        const client = (api ??= clientOf(record()));
        const nodes = await client.list<any>('/api/v1/nodes', signal);
        const tainted = nodes.filter(({ spec }) => spec.taints?.some(({ key }: any) => key === TAINT));
        const problems = await Promise.all(
          tainted.map((node) =>
            initialize(client, node, find, signal).then(() => void this.initialized.add(node.metadata.name), String),
          ),
        );
        this.problem = problems.find(Boolean);
      } catch (error) {
        this.problem = String(error);
        api?.close();
        api = undefined;
      }
      await sleep(1000, undefined, { signal: this.#stopping.signal }).catch(() => undefined);
    }
    api?.close();
  }
}
