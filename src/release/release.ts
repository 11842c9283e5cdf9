export type ReleaseSource = 'packages' | 'upstream';
export type Architecture = 'amd64' | 'arm64';

/** A file in the cache. */
export interface Artifact {
  readonly path: string;
  readonly sha256: string;
  readonly size: number;
}

/** A program for the machines. It runs on any supported distribution as it is. */
export interface NodeFile extends Artifact {
  /** Its absolute path on a machine, such as /usr/local/bin/kubelet. */
  readonly target: string;
  /** `runtime`: containerd, its shim, ctr and runc. */
  readonly part: 'kubernetes' | 'runtime' | 'cni';
}

export type ImageName =
  | 'kube-apiserver'
  | 'kube-controller-manager'
  | 'kube-scheduler'
  | 'kube-proxy'
  | 'etcd'
  | 'coredns'
  | 'pause'
  | 'probe';

/** A one-platform image as an OCI archive, which `ctr images import` stores under `reference`. */
export interface Image extends Artifact {
  readonly reference: string;
  /** The digest of its manifest, as `ctr images list` shows it. */
  readonly digest: string;
  /** The name in the archive, where `reference` is another that the image has yet to be given. */
  readonly archivedAs?: string;
}

/** Where the local provider's node image starts from. */
export type NodeBase =
  /** A root file system that has `NODE_PACKAGES` installed, as an uncompressed tar. */
  | { readonly kind: 'rootfs'; readonly archive: Artifact }
  /** A plain Debian image, into which the container engine has yet to install `NODE_PACKAGES`. */
  | { readonly kind: 'image'; readonly image: Image; readonly aptMirror?: string };

/** Everything that one Kubernetes version needs on one architecture. */
export interface Release {
  readonly source: ReleaseSource;
  /** A full version with no leading v. */
  readonly version: string;
  readonly architecture: Architecture;
  /** Changes whenever any content does. */
  readonly id: string;
  /** With these three, kubeadm asks for exactly the references in `images`. */
  readonly imageRepository: string;
  readonly etcdTag: string;
  readonly corednsTag: string;
  readonly containerdVersion: string;
  readonly files: readonly NodeFile[];
  readonly images: Readonly<Record<ImageName, Image>>;
  /** Images that only some clusters need, and only some sources have. */
  readonly optionalImages: Readonly<Partial<Record<'kube-vip' | 'keepalived', Image>>>;
  /** For the computer that Slipway runs on. */
  readonly tools: { readonly kubectl: Artifact; readonly helm: Artifact };
  /** Present when the release was asked for with one. */
  readonly nodeBase?: NodeBase;
}

/** Debian's packages in a local node. The container runtime and Kubernetes come from `files`. */
export const NODE_PACKAGES: readonly string[] = [
  'systemd',
  'systemd-sysv',
  'dbus',
  'iproute2',
  'nftables',
  'iptables',
  'conntrack',
  'kmod',
  'mount',
  'util-linux',
  'procps',
  'ca-certificates',
  'curl',
  'openssl',
  'socat',
  'attr',
  'haproxy',
  'busybox-static',
];
