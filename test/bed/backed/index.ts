// What stands behind a simulator's VMs. A simulator keeps the inventory, and calls this when a VM powers on, powers
// off or is destroyed. All of it lives in the test's own network namespace, which has no route out.

/**
 * - `nodes`: a container with systemd and Debian's real cloud-init, which can become a node.
 * - `light`: Debian's real sshd in namespaces of its own, with no systemd and no cloud-init. The bed itself applies the
 *   user data's users, keys, files and commands. It starts at once and can never become a node.
 * - `none`: nothing runs and nothing listens. It only keeps the books, so it needs neither root nor a namespace.
 */
export type BackingKind = 'nodes' | 'light' | 'none';

/** What the provider sent, unchanged. Cloud-init is pinned to this one datasource, and asks no metadata address. */
export type Seed =
  /** Plain text. Also for a cloud whose own datasource needs a metadata service. `metaData` defaults to the VM's id and name. */
  | { datasource: 'NoCloud'; userData: string; metaData?: string; networkConfig?: string }
  /** The VM's extraConfig as it is, such as `guestinfo.userdata` and `guestinfo.userdata.encoding`. */
  | { datasource: 'VMware'; guestinfo: Readonly<Record<string, string>> }
  /** The properties of the OVF environment as they are, such as `instance-id`, `hostname` and `user-data` (base64). */
  | { datasource: 'OVF'; properties: Readonly<Record<string, string>> }
  /** `user_data` decoded, `meta_data.json` (it needs `uuid`) and `network_data.json`. */
  | { datasource: 'ConfigDrive'; userData: string; metaData: object; networkData?: object };

export type GuestImage =
  /** The default. It holds the test release's programs and images already, which spares most of a node's CPU time. */
  | 'preloaded'
  /** As a distribution ships it: nothing of Kubernetes. */
  | 'stock'
  /** Has the kubelet, kubeadm and kubectl of 1.33.4 in /usr/bin. That release must be among the test's needs. */
  | 'other-kubernetes'
  /** Gets its address and runs sshd under keys of its own, but cloud-init never runs. */
  | 'ignores-user-data'
  /** Boots, and no DHCP server answers it. */
  | 'no-lease';

export interface PowerOn {
  /** The simulator's id for the VM. Its disk lasts until `destroy`, so a second power-on is a reboot. */
  readonly id: string;
  /** For messages and `on`. The guest calls itself localhost until its seed gives it a name. */
  readonly name: string;
  readonly seed: Seed;
  /**
   * What DHCP gives this VM; by default the next free address of `network`. A seed that configures a static address
   * gets that one instead. No two VMs of a bed may have one address, even where two clouds' networks would allow it.
   */
  readonly address?: string;
  /** The CIDR of an added network. The default is `NETWORK`. */
  readonly network?: string;
  /** Give it when the seed matches on it. The interface is called eth0. */
  readonly mac?: string;
  readonly image?: GuestImage;
}

/** What a hypervisor and its guest tools can see. */
export interface Guest {
  readonly running: boolean;
  /** The IPv4 addresses that eth0 holds now, a floating one last. Empty until it has one, and while it is off. */
  readonly addresses: readonly string[];
  readonly mac: string;
  /** Cloud-init's output, with its `-----BEGIN SSH HOST KEY KEYS-----` block once it has finished. */
  readonly console: string;
}

export interface Network {
  /** IPv4. */
  readonly cidr: string;
  /** Also the name server. The default is the first address. */
  readonly gateway?: string;
  /** Refuses the test's and Slipway's own connections: they need `expose`, `balance` or a jump host. */
  readonly private?: boolean;
}

export interface Target {
  readonly address: string;
  readonly port: number;
}

/** A host that the user brought. Its user has sudo without a password, and all such hosts take the same key. */
export interface PlainHost {
  readonly address: string;
  readonly user: string;
  readonly keyFile: string;
  /** As "type base64". */
  readonly hostKey: string;
}

/** Every call can be repeated, and the calls for one VM take effect in the order in which they were made. */
export interface Backing {
  readonly kind: BackingKind;
  /** Returns once the VM is started, not booted. A simulator need not wait: `stop` throws what a call failed with. */
  powerOn(vm: PowerOn): Promise<void>;
  /** As a power cut. */
  powerOff(id: string): Promise<void>;
  destroy(id: string): Promise<void>;
  /** Cheap enough to call for each request. Undefined for a VM that was never powered on, or is destroyed. */
  guest(id: string): Guest | undefined;
  /** The VMs that have a disk. */
  ids(): string[];
  /** Runs a bash script as root in a VM, given by id or name, and not through SSH. Throws if it fails. */
  on(vm: string, script: string): Promise<string>;

  /** All networks reach each other, and the test's own servers at `TESTER`. */
  addNetwork(network: Network): Promise<void>;
  /** A floating or public address: all its ports lead to `inner`, which never sees it. Without `inner` it is released. */
  expose(outer: string, inner?: string): Promise<void>;
  /**
   * A TCP load balancer, or with one backend a forwarded port, on any address that no VM has. It passes over backends
   * that refuse. Calling it again changes the backends and keeps open connections; without `backends` it is removed.
   */
  balance(front: Target, backends?: readonly Target[]): Promise<void>;
  /** A site's own jump host, which reaches the private networks. A bastion that a provider makes is just a VM. */
  startJumpHost(): Promise<PlainHost>;
  /** A host for a group's `hosts`, which no simulator knows of. It is not among `ids`. */
  startHost(host: Pick<PowerOn, 'name' | 'address' | 'network' | 'image'>): Promise<PlainHost>;
  /** Destroys everything. */
  stop(): Promise<void>;
}

export { BRIDGE, NETWORK, PUBLIC_PREFIX, TESTER } from './addresses.ts';
export { serverCertificate } from './certificate.ts';

/**
 * A namespace holds one at a time. `nodes` and `light` need root, and `backed` among the test's needs. Turn `dhcp` off
 * where Slipway serves it itself.
 */
export async function startBacking(kind: BackingKind, { dhcp = true } = {}): Promise<Backing> {
  const { Bed } = await import('./bed.ts');
  return Bed.start(kind, dhcp);
}
