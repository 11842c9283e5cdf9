type Table = Readonly<Record<string, string>>;

/** What was read on one machine. */
export interface HostState {
  readonly hostname?: string;
  readonly machineId?: string;
  readonly productUuid?: string;
  /** A container shares its kernel, and so its clock, swap and product UUID, with its peers. */
  readonly container?: boolean;
  readonly uptimeSeconds?: number;
  /** Its clock less the collector's, give or take `clockErrorMs`. */
  readonly clockOffsetMs?: number;
  readonly clockErrorMs?: number;
  readonly memory?: { readonly totalBytes: number; readonly availableBytes: number };
  /** By name without `.service`: kubelet, containerd, and every unit that has failed. */
  readonly units?: Readonly<Record<string, UnitState>>;
  /** The last lines by unit, and `kernel`. Each starts with an ISO time. */
  readonly journals?: Table;
  /** The text of each file in /etc/kubernetes/manifests, by file name. */
  readonly manifests?: Table;
  /** Of kube-system's containers, read from /var/log/pods, so they are there without the API. */
  readonly logs?: readonly ContainerLog[];
  /** As the runtime lists them. */
  readonly containers?: readonly RuntimeContainer[];
  /** Kubernetes' own programs that a signal has stopped, by process name (at most 15 characters). */
  readonly frozen?: readonly string[];
  readonly runtime?: RuntimeState;
  readonly kubelet?: KubeletState;
  readonly links?: readonly Link[];
  /** Lines of `ip route`, both families. */
  readonly routes?: readonly string[];
  /** The line of `ip route get` for each other machine's address. */
  readonly routesTo?: Table;
  /** Lines of `ip neigh`. */
  readonly neighbours?: readonly string[];
  readonly listeners?: readonly Listener[];
  /** `nft list ruleset` and `iptables-save`, less kube-proxy's own rules. */
  readonly firewall?: { readonly nft?: string; readonly iptables?: string };
  readonly certificates?: readonly CertificateFacts[];
  readonly disks?: readonly Disk[];
  /** The entries of /proc/swaps. */
  readonly swap?: readonly string[];
  /** By dotted name. One that the kernel lacks is absent. */
  readonly sysctls?: Table;
  /** Which of the modules that matter are loaded, and which of the programs that matter are installed. */
  readonly modules?: Readonly<Record<string, boolean>>;
  readonly programs?: Readonly<Record<string, boolean>>;
  readonly inotify?: {
    readonly instances?: number;
    readonly maxInstances?: number;
    readonly watches?: number;
    readonly maxWatches?: number;
  };
  /** The file that the kubelet gives to pods. */
  readonly resolver?: { readonly path: string; readonly nameservers: readonly string[]; readonly text?: string };
  /** The files of /etc/cni/net.d, in the order in which the runtime tries them. */
  readonly cniConfigs?: readonly CniConfig[];
  readonly cniPlugins?: readonly string[];
  /** Proxy variables, names in upper case, of each running process: kubelet, containerd, kube-apiserver. */
  readonly proxy?: Readonly<Record<string, Table>>;
  readonly cloudInit?: { readonly result?: string; readonly dsIdentify?: string; readonly output?: string };
  /** Whether each of kubeadm's files exists, by path. */
  readonly files?: Readonly<Record<string, boolean>>;
  /**
   * Settings that should agree between machines of one role, flat: `sysctl.net.ipv4.ip_forward`,
   * `kubelet.config.cgroupDriver`, `kubelet.flag.cloud-provider`, `containerd.<table>.<key>`, `kube-apiserver.flag.<name>`,
   * `proxy.kubelet.HTTPS_PROXY`, `link.mtu`, `cni.config`. The machine's own name and address read `<name>` and `<address>`.
   */
  readonly settings?: Table;
}

/** The end of a container's log. */
export interface ContainerLog {
  readonly namespace: string;
  readonly pod: string;
  readonly container: string;
  readonly node?: string;
  /** Of the run before the latest one. */
  readonly previous?: boolean;
  /** Each line may start with an ISO time. */
  readonly text: string;
  /** When the last line was written. */
  readonly lastAt?: string;
  /** Why the API server could not get it from the kubelet. `text` is then empty. */
  readonly error?: string;
}

export interface UnitState {
  /** systemd's ActiveState, SubState, LoadState and Result. */
  readonly active: string;
  readonly sub?: string;
  readonly load?: string;
  readonly result?: string;
  readonly restarts?: number;
  readonly exitStatus?: number;
  /** For how long it has been in this state. */
  readonly forSeconds?: number;
  /** MemoryMax, TasksMax, CPUQuotaPerSecUSec and LimitNOFILE. */
  readonly limits?: Table;
}

export interface RuntimeContainer {
  readonly name: string;
  readonly pod?: string;
  readonly namespace?: string;
  readonly state: 'created' | 'running' | 'exited' | 'unknown';
  readonly attempt?: number;
  readonly createdAt?: string;
}

export interface RuntimeState {
  readonly version?: string;
  /** What a CRI call said when it failed. */
  readonly criError?: string;
  readonly conditions?: readonly { readonly type: string; readonly status: boolean; readonly message?: string }[];
  readonly disabledPlugins?: readonly string[];
  /** Plugins whose status is `error`. */
  readonly failedPlugins?: readonly string[];
  readonly systemdCgroup?: boolean;
  readonly sandboxImage?: string;
  readonly images?: readonly string[];
  /** Why containerd cannot read its configuration. */
  readonly configError?: string;
}

export interface KubeletState {
  readonly version?: string;
  /** Of the running process, without dashes. */
  readonly flags?: Table;
  /** Its configuration file, flat, with dotted keys. */
  readonly config?: Table;
  /** The API address in its kubeconfig. */
  readonly server?: string;
  /** `ok`, or what its health port said. */
  readonly healthz?: string;
}

export interface Link {
  readonly name: string;
  readonly up: boolean;
  readonly mtu?: number;
  readonly mac?: string;
  /** `vxlan`, `bridge`, `veth` and so on. */
  readonly kind?: string;
  /** With prefix lengths. */
  readonly addresses: readonly string[];
  /** A tunnel's UDP port. */
  readonly port?: number;
  readonly rxPackets?: number;
  readonly txPackets?: number;
}

export interface Listener {
  readonly protocol: 'tcp' | 'udp';
  readonly address: string;
  readonly port: number;
  readonly process?: string;
}

export interface CertificateFacts {
  /** A file's path, or `served:PORT` for what a port presents. */
  readonly path: string;
  readonly subject?: string;
  readonly issuer?: string;
  readonly names?: readonly string[];
  readonly notBefore: string;
  readonly notAfter: string;
  /** SHA-256, which tells whether two machines have the same CA. */
  readonly fingerprint?: string;
}

export interface Disk {
  /** The folder that was asked about, such as /var/lib/kubelet, and the mount that holds it. */
  readonly path: string;
  readonly mount: string;
  readonly totalBytes: number;
  readonly freeBytes: number;
  readonly totalInodes?: number;
  readonly freeInodes?: number;
  readonly readOnly?: boolean;
}

export interface CniConfig {
  readonly file: string;
  readonly modifiedAt?: string;
  /** The `type` of each plugin. Absent if the file is not JSON. */
  readonly types?: readonly string[];
  readonly text?: string;
}
