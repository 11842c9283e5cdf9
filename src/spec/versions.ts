/** What one Kubernetes minor is made of when it comes from `upstream`. Versions have no leading v; tags are literal. */
export interface MinorVersions {
  /** The patch that "1.34" stands for, by source. `packages` has that patch and no other. */
  readonly patch: { readonly upstream: string; readonly packages?: string };
  readonly etcdTag: string;
  readonly corednsTag: string;
  /** What this minor's kubeadm expects, so both sources use it. */
  readonly pauseTag: string;
  /** containerd supports an upgrade only to its next minor, or from one long-term release to the next: 1.7, 2.3. */
  readonly containerd: string;
}

type Row = [
  upstream: string,
  packages: string | undefined,
  etcd: string,
  coredns: string,
  pause: string,
  containerd: string,
];

// Any value may change, since a cluster records its images' tags. No row may go: clusters and archives of its minor exist.
// prettier-ignore
const ROWS: Readonly<Record<string, Row>> = {
  //       upstream   packages   etcd        CoreDNS    pause     containerd
  '1.29': ['1.29.15', '1.29.4',  '3.5.16-0', 'v1.11.1', '3.9',    '1.7.28'],
  '1.30': ['1.30.14', '1.30.3',  '3.5.16-0', 'v1.11.3', '3.9',    '1.7.28'],
  '1.31': ['1.31.14', '1.31.4',  '3.5.24-0', 'v1.11.3', '3.10',   '1.7.28'],
  '1.32': ['1.32.11', '1.32.3',  '3.5.24-0', 'v1.11.3', '3.10',   '1.7.28'],
  '1.33': ['1.33.7',  '1.33.4',  '3.5.24-0', 'v1.12.0', '3.10',   '2.3.4'],
  '1.34': ['1.34.3',  '1.34.3',  '3.6.5-0',  'v1.12.1', '3.10.1', '2.3.4'],
  '1.35': ['1.35.3',  undefined, '3.6.6-0',  'v1.13.1', '3.10.1', '2.3.4'],
  '1.36': ['1.36.1',  undefined, '3.6.8-0',  'v1.14.2', '3.10.2', '2.3.4'],
  '1.37': ['1.37.3',  undefined, '3.7.0-0',  'v1.14.6', '3.10.2', '2.3.4'],
};

/** By etcd minor: the patch that every member must run before any of them goes on to the next minor. */
export const ETCD_BRIDGE_TAGS: Readonly<Record<string, string>> = { '3.5': '3.5.32-0', '3.6': '3.6.11-0' };

/** The parts of `upstream` that every minor shares. */
export const UPSTREAM_VERSIONS = {
  runc: '1.3.4',
  cni: '1.8.0',
  helm: '3.19.0',
  busyboxTag: '1.37.0',
  kubeVipTag: 'v1.0.1',
  debianTag: 'trixie-slim',
} as const;

/** The parts of `packages` that every minor shares. The Debian suite fixes etcd and containerd. */
export const PACKAGES_VERSIONS = {
  debianSuite: 'trixie',
  etcdTag: '3.5.16-0',
  coredns: '1.8.4',
  helm: '3',
} as const;

/** Oldest first, such as "1.29". */
export const SUPPORTED_MINORS: readonly string[] = Object.keys(ROWS);

/** 34 for "1.34.3", "v1.34.3" or "1.34"; NaN for what is no version. */
export const minorOf = (version: string): number => Number(/^v?\d+\.(\d+)/.exec(version)?.[1]);

/** The table's row for a version's minor, if that is supported. */
export function versionsOf(version: string): MinorVersions | undefined {
  const row = ROWS[/^v?(\d+\.\d+)(?:\.|$)/.exec(version)?.[1] ?? ''];
  if (!row) return undefined;
  const [upstream, packages, etcdTag, corednsTag, pauseTag, containerd] = row;
  return { patch: { upstream, packages }, etcdTag, corednsTag, pauseTag, containerd };
}
