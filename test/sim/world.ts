// All that the simulator knows, as plain data: `structuredClone` copies a world with its clusters.

export interface SimMachine {
  readonly identity: string;
  readonly address: string;
  name: string;
  /** The id of the cluster that the provider made it for. A host that the user brought has none. */
  readonly cluster?: string;
  readonly ordinal?: number;
  state: 'running' | 'stopped';
  files: Record<string, string>;
  stamps: Record<string, string>;
  /** By seal: the files under it, as they were then. */
  seals: Record<string, Record<string, string>>;
  /** Digests, by path and by reference. */
  programs: Record<string, string>;
  images: Record<string, string>;
  containerd: boolean;
  /** Set while it runs, to what it was started from. */
  kubelet?: { version: string; unit: string } | undefined;
  /** The containers of static pods, each with the manifest that it was started from. They outlive the kubelet. */
  pods: Record<string, string>;
  /** Files that the control plane reads only when it starts, as they were then. */
  readByApiServer?: Record<string, string>;
  /** The one-off container that founds etcd is running. */
  founder?: boolean;
  etcdData?: { store: string; member: string } | undefined;
}

export interface SimCluster {
  readonly name: string;
  /** The address of its load balancer. */
  readonly endpoint: string;
  /** The names of the machines behind that. */
  backends: string[];
}

export interface Member {
  readonly id: string;
  /** Empty until it has started. */
  name: string;
  readonly peerUrl: string;
  isLearner: boolean;
}

/** One cluster of etcd. Kubernetes' objects are in it, so founding another one leaves them behind. */
export interface EtcdStore {
  readonly id: string;
  readonly token: string;
  members: Member[];
  leader?: string;
  revision: number;
  /** By resource, such as `pods`, and then by NAMESPACE/NAME. */
  objects: Record<string, Record<string, any>>;
}

export interface World {
  /** By address. */
  machines: Record<string, SimMachine>;
  /** By id. */
  clusters: Record<string, SimCluster>;
  /** The users' own load balancers: by address, the addresses behind each. */
  balancers?: Record<string, readonly string[]>;
  stores: Record<string, EtcdStore>;
  /** The addresses of kubelets that have started, and have yet to reach their API. */
  unheard: string[];
  foundings: number;
  /** The last number that was given to anything. */
  serial: number;
}

/** Work that no real machine would have taken, or that the simulator does not know. */
export class Fault extends Error {}

export const emptyWorld = (): World => ({
  machines: {},
  clusters: {},
  stores: {},
  unheard: [],
  foundings: 0,
  serial: 0,
});

/** From the range that is set aside for benchmarks. */
export function nextAddress(world: World): string {
  const serial = ++world.serial;
  return `198.${18 + (serial >> 16)}.${(serial >> 8) & 255}.${serial & 255}`;
}

/** A plain system that runs and holds nothing. */
export const blankMachine = (identity: string, address: string, name: string): SimMachine => ({
  identity,
  address,
  name,
  state: 'running',
  files: {},
  stamps: {},
  seals: {},
  programs: {},
  images: {},
  containerd: false,
  pods: {},
});

export function addMachine(world: World, name: string, made: Pick<SimMachine, 'cluster' | 'ordinal'> = {}): SimMachine {
  const address = nextAddress(world);
  const identity = world.serial.toString(16).padStart(32, '0');
  return (world.machines[address] = { ...blankMachine(identity, address, name), ...made });
}

export const hostOf = (url: string) => new URL(url).hostname;
