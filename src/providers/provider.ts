import type { Task } from '../engine/step.ts';
import type { Host } from '../host/host.ts';
import type { KubeObject } from '../kube/objects.ts';
import type { Evidence, Finding } from '../model/finding.ts';
import type { Role } from '../model/results.ts';
import type { Architecture, Release } from '../release/release.ts';
import type { Cluster, Group, HostEntry, SecretRef } from '../spec/schema.ts';
import type { Environment } from '../util/process.ts';

/** A machine that the cluster should have. */
export interface MachineRequest {
  readonly name: string;
  readonly role: Role;
  readonly group: Group;
  /** `control-plane`, `etcd`, or the name of its group of workers. */
  readonly groupName: string;
  /** It is being added to a running cluster, and does not serve yet. */
  readonly joining?: boolean;
  /** It is to be removed, and may no longer be what its group asks for. */
  readonly leaving?: boolean;
  /** A small number that no other machine of the cluster has. */
  readonly ordinal: number;
  /** Set for a machine that the user brought. */
  readonly host?: HostEntry;
  /** As recorded when the machine was first seen. A machine that has another is not this one. */
  readonly identity?: string;
  /** As recorded then. They never move. */
  readonly addresses?: readonly string[];
}

export interface Machine {
  readonly name: string;
  /** Tells this machine from any other that has, or later gets, its name or address. Empty while unreachable. */
  readonly identity: string;
  /** What other nodes reach it by: one address for each of the cluster's IP families, in their order. */
  readonly addresses: readonly string[];
  /** That of its request, from a provider that made it. With it, a machine that is on no record can be taken in. */
  readonly ordinal?: number;
  readonly state: 'running' | 'stopped' | 'unreachable';
  /** Why it is unreachable, or why a running one cannot be a node. */
  readonly problem?: Finding;
  /** Its making was cut short, so it holds nothing yet. It counts as stopped. */
  readonly unfinished?: boolean;
  /** For the Node's `spec.providerID`. */
  readonly providerId?: string;
  /** Further names and addresses that a cloud controller puts on its Node. */
  readonly aliases?: readonly string[];
}

export interface Address {
  readonly host: string;
  readonly port: number;
}

export interface Infrastructure {
  /** The API's address for the nodes. */
  readonly endpoint: Address;
  /** The API's address on this computer, where that is another. */
  readonly published?: Address;
  /** Whether the network carries packets with pods' addresses, so that no tunnel is needed. */
  readonly routesPodTraffic: boolean;
  /** The control planes pass `endpoint` among themselves, though the spec does not say so. */
  readonly floating?: boolean;
}

export interface Inventory {
  /** A machine is left out only when it is known not to exist. */
  readonly machines: readonly Machine[];
  /** Set when all of it exists and runs. */
  readonly infrastructure?: Infrastructure;
  /** Ids of other clusters that the provider holds under this cluster's name. */
  readonly namesakes: readonly string[];
}

export interface Removal {
  /** Erase the disks of machines that outlive the cluster. */
  readonly wipe: boolean;
}

/** What a Node says of the machine under it. */
export interface NodeHint {
  readonly name: string;
  readonly providerId?: string | undefined;
  readonly systemUuid?: string | undefined;
  readonly addresses: readonly string[];
}

/** Software that ties a cluster to its provider. An entry of `spec.addons` with the same name takes its objects' place. */
export interface CloudAddon {
  /** The StorageClass belongs to `csi`. */
  readonly name: 'cloud-controller' | 'csi';
  /**
   * Known before anything is made, stored with the cluster, and so free of credentials. The cloud controller's pods must
   * use the host's network and tolerate the `uninitialized`, `not-ready` and control-plane taints.
   */
  readonly objects: readonly KubeObject[];
  /** Secrets and ConfigMaps with credentials or ids. Asked for once the infrastructure exists, and never stored. */
  configuration?(signal: AbortSignal): Promise<KubeObject[]>;
}

/** Makes infrastructure and machines for one cluster. Every call can be repeated. */
export interface Provider {
  /** Its machines are servers, which take many minutes to start and hours to wipe. */
  readonly physical?: boolean;
  /** What would stop the provider from working at all. Changes nothing. */
  check(signal: AbortSignal): Promise<Finding[]>;
  /** Changes nothing, and throws rather than guess. */
  observe(signal: AbortSignal): Promise<Inventory>;
  /** Slow work that machines need first and that clusters share, such as an image. */
  prepareImage?(task: Task): Promise<void>;
  ensureInfrastructure(task: Task): Promise<Infrastructure>;
  /** Makes or adopts the machine, starts it, and returns once it takes commands. */
  ensureMachine(request: MachineRequest, task: Task): Promise<Machine>;
  /** Points the provider's own load balancer at these control planes, and leaves open connections alone. */
  setBackends?(machines: readonly MachineRequest[], task: Task): Promise<void>;
  stopMachine?(machine: Machine, task: Task): Promise<void>;
  stopInfrastructure?(task: Task): Promise<void>;
  /** Destroys a machine that the provider made; resets one that the user brought. */
  removeMachine(machine: Machine, task: Task, removal?: Removal): Promise<void>;
  /** Removes whatever still carries the cluster's id. Returns warnings on what it keeps. */
  removeInfrastructure(task: Task, removal?: Removal): Promise<Finding[] | void>;
  /** More for the plan's line on a machine that is to be made. */
  describeCreation?(request: MachineRequest): string | undefined;
  /** What becomes of a machine's data, if it does not simply go with it. */
  describeRemoval?(machine: Machine, removal: Removal): string | undefined;
  /** What the provider sees of a machine without logging in. */
  evidence?(machine: Machine, signal: AbortSignal): Promise<Evidence[]>;
  /** For `adopt`: the identity of the machine behind a Node that another tool made. Changes nothing. */
  locate?(node: NodeHint, signal: AbortSignal): Promise<Machine | undefined>;
  /** Makes that machine the cluster's own. It goes on being logged in to as `entry` says. */
  bind?(node: NodeHint, request: MachineRequest, entry: HostEntry, task: Task): Promise<void>;
  addons?(signal: AbortSignal): Promise<CloudAddon[]>;
  host(machine: Machine): Host;
  close(): Promise<void>;
}

export interface Neighbour {
  readonly id: string;
  readonly name: string;
  /** What its provider has remembered. */
  readonly memory: Readonly<Record<string, string>>;
}

/** What a provider is given. */
export interface ProviderContext {
  readonly clusterId: string;
  readonly cluster: Cluster;
  /** The full version of Kubernetes that the cluster runs, or is being upgraded to, with no leading `v`. */
  readonly version: string;
  readonly env: Environment;
  /** The cluster's certificate authority, for a load balancer's health checks. */
  readonly caCertificate: string;
  /** Shared by all clusters on this computer. */
  readonly cacheDirectory: string;
  requests(): readonly MachineRequest[];
  /** Gives a machine that has just been made the name that the provider chose for it. */
  rename(from: string, to: string): Promise<void>;
  /**
   * Choices that must not move, and pinned host keys. Stored with the cluster. Remembering '' forgets.
   * What stands under a key that begins with `secret/` never reaches a machine or a support bundle.
   */
  recall(key: string): string | undefined;
  remember(key: string, value: string): Promise<void>;
  /** The other clusters in the store, as they are now. */
  neighbours(): Promise<Neighbour[]>;
  secret(reference: SecretRef): Promise<string>;
  /** The text of a file that is stored with the spec, such as a `caFile`. */
  attachment(path: string): string;
  /** Tells the user something that must not scroll by as progress does: "Power rack1-3 on now." */
  notify(message: string): void;
  release(architecture: Architecture, task: Task): Promise<Release>;
}
