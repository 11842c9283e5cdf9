import type { Task } from '../engine/step.ts';
import type { Host } from '../host/host.ts';
import type { Evidence, Finding } from '../model/finding.ts';
import type { Address, CloudAddon, MachineRequest, NodeHint, Removal } from '../providers/provider.ts';

/** A VM or a server, as its provider sees it. */
export interface Instance {
  /** The name of its machine, and of its Node. */
  readonly name: string;
  /** Never given to another machine, nor to a later installation on the same server. */
  readonly id: string;
  /** One that is still being made, or that the provider failed to make, is `stopped`. */
  readonly state: 'running' | 'stopped';
  /** Those of its first interface, the likeliest first. Empty while none is known. */
  readonly addresses: readonly string[];
  /** Where SSH dials, if not port 22 of its first address: a public address, or a forwarded port. */
  readonly ssh?: Address | undefined;
  /** For the Node's `spec.providerID`. */
  readonly providerId?: string | undefined;
  /** Further names and addresses that the cloud controller will put on its Node. */
  readonly aliases?: readonly string[] | undefined;
}

/** What can be seen of a machine without logging in. Leave out what the provider cannot know. */
export interface Signs {
  /** Whether the guest agent, such as VMware Tools, reports. */
  readonly agent?: boolean | undefined;
  /** As the guest itself reports them. Empty means that it has none, whatever the provider has set aside for it. */
  readonly guestAddresses?: readonly string[] | undefined;
  /** As the guest itself reports it. */
  readonly hostname?: string | undefined;
  /** True once the guest is known to have fetched its user data, as when it has blanked `guestinfo.userdata`. */
  readonly userDataRead?: boolean | undefined;
  /** The serial console's log. */
  readonly console?: string | undefined;
  /** Anything else worth quoting: a fault, the last task, the installer's last report. No secrets. */
  readonly evidence?: readonly Evidence[] | undefined;
}

/** What a new machine is started with. Its host name and network are the driver's to pass, as cloud-init's metadata. */
export interface Boot {
  /** `#cloud-config` text. It is a secret, as it holds the machine's first host key. */
  readonly userData: string;
  /** The login that it sets up, for an API that insists on being told of one. */
  readonly user: string;
  readonly publicKey: string;
}

export interface Network {
  /** The provider's own address for the API. Without one it is the spec's endpoint, or else the one control plane. */
  readonly endpoint?: Address | undefined;
  /** The control planes are to pass `endpoint` among themselves by VRRP, though the spec names no floating address. */
  readonly floating?: boolean | undefined;
  /** The API's address for users, where that is another. It is added to the API server's certificate. */
  readonly published?: Address | undefined;
  /** Whether packets with pods' addresses pass between the machines, so that no tunnel is needed. */
  readonly routesPodTraffic: boolean;
}

/** All that carries the cluster's id. */
export interface Estate {
  /** With the extras. One is left out only when it is known not to exist. */
  readonly instances: readonly Instance[];
  /** Set when all that `ensureInfrastructure` makes exists and is as the spec says. */
  readonly network?: Network | undefined;
  /** Ids of other clusters that the provider holds under this cluster's name. */
  readonly namesakes: readonly string[];
}

/** A machine that is no node: a bastion, an NFS server. It is made after the network, and goes with it. */
export interface Extra {
  readonly name: string;
  /** SSH reaches all other machines that the provider makes through it. */
  readonly jump?: boolean;
  /** Shell to run as root once it can be logged in to. It may be run again after an interrupt. */
  readonly script?: string;
  /** As `Driver.ensure`. */
  ensure(boot: Boot, task: Task): Promise<Instance>;
}

/**
 * The part of a provider that talks to its API. `new GuestProvider(context, driver)` adds the rest: keys, user data, the
 * first login, image checks, rollback, and the hosts that the user brought, of which a driver never hears.
 *
 * Every call may be repeated, run beside others, and killed at any point. Only `plan` and `apply` call `check` first, so
 * a driver logs in when it first needs to. An error that is marked transient makes the engine repeat the whole call.
 */
export interface Driver {
  /**
   * All that is wrong, at once. Changes nothing. An error about a subject of kind `Provider` ends planning before
   * `observe`. `madeRequests(context)` lists the machines; those with no `identity` may still have to be made.
   */
  check(signal: AbortSignal): Promise<Finding[]>;
  /** Changes nothing, and throws rather than guess. */
  observe(signal: AbortSignal): Promise<Estate>;
  /** Slow work that new machines need first, such as importing a stock image. It has an hour. */
  prepareImage?(task: Task): Promise<void>;
  ensureInfrastructure(task: Task): Promise<Network>;
  extras?(): readonly Extra[];

  /**
   * Finds the machine or makes it, finishes one that is half made, and powers it on. It does not wait for an address.
   * A request with an `identity` is for that instance alone, and is never a reason to make one.
   *
   * Where the provider chooses the name, as for a server of an inventory, return that name:
   * the machine is renamed on record before anything else is done. For a request with no `identity`, first look for an
   * instance whose name no request has, since an interrupted run may have left one.
   */
  ensure(request: MachineRequest, boot: Boot, task: Task): Promise<Instance>;
  /** Shell to run as root on a new machine, once it can be logged in to. It may be run again after an interrupt. */
  script?(request: MachineRequest): string | undefined;
  /** The instance as it is now. Polled every few seconds until the first login, and asked by `doctor`. */
  inspect(instance: Instance, signal: AbortSignal): Promise<Instance & Signs>;
  /** Where the provider's limit on requests allows no more. */
  readonly inspectEveryMs?: number;
  /** Shuts the guest down, by force if need be. `ensure` starts it again. `host` is given if it can be logged in to. */
  stop(instance: Instance, task: Task, host?: Host): Promise<void>;
  /** With its disks, ports and addresses. One that is gone already is no error. */
  remove(instance: Instance, task: Task, removal: Removal, host?: Host): Promise<void>;
  /** Removes whatever still carries the cluster's id, instances too. Returns warnings on what is kept, such as volumes. */
  removeInfrastructure(task: Task, removal: Removal): Promise<Finding[] | void>;

  /**
   * Points the provider's load balancer at exactly these control planes, and leaves open connections alone. Called as
   * they are made, come and go, one call at a time. `instance` is left out for a host that the user brought.
   */
  setBackends?(backends: readonly Backend[], task: Task): Promise<void>;
  /** The cloud controller and the storage driver. Those that the spec turns off are dropped by the caller. */
  addons?(signal: AbortSignal): Promise<CloudAddon[]>;

  /** More for the plan's line on a machine that is to be made: "erases /dev/sda of rack1-3". Asked after `observe`. */
  describeCreation?(request: MachineRequest): string | undefined;
  /** In place of "with all its data": "powers it off; its disk is kept". */
  describeRemoval?(instance: Instance, removal: Removal): string | undefined;
  /** Its machines are servers, which take many minutes to start and hours to wipe, and are given that time. */
  readonly physical?: boolean;

  /** For `adopt`: the VM behind a Node that another tool made. Changes nothing. */
  locate?(node: NodeHint, signal: AbortSignal): Promise<Instance | undefined>;
  /** Tags it with the cluster's id, so that `observe` lists it, under the request's name, and `remove` may destroy it. */
  bind?(instance: Instance, request: MachineRequest, task: Task): Promise<void>;

  /** Logs out, and stops whatever it serves. */
  close(): Promise<void>;
}

export interface Backend {
  readonly name: string;
  readonly address: string;
  readonly instance?: Instance | undefined;
}
