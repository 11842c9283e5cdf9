import { readAsset } from '../util/assets.ts';
import { HOME } from './files.ts';
import type { Host } from './host.ts';
import { quote } from './quote.ts';
import { parseReport, runScript } from './script.ts';
import type { Seal } from './seal.ts';

/**
 * Small notes that Slipway leaves on a machine: whose it is, and which settings a finished stage was given. A machine
 * with `adopted` keeps the system, runtime and CNI plugins that it came with; the value is their cgroup driver.
 */
export type Stamp =
  | 'cluster'
  | 'machine'
  | 'adopted'
  | 'generation'
  | 'owner'
  | 'lease'
  | 'backups'
  | 'prepared'
  | 'kubelet'
  | 'configured'
  | 'before'
  | 'after';

export interface HostFacts {
  readonly hostname: string;
  readonly kernel: string;
  /** As Go names it: amd64, arm64. */
  readonly architecture: string;
  readonly machineId: string;
  /** From /etc/os-release. */
  readonly os: { readonly id: string; readonly like: readonly string[]; readonly version: string };
  /** The machine shares its kernel with others, so host-wide settings are only read. */
  readonly container: boolean;
  readonly cgroupVersion: 1 | 2;
  /** Without CAP_SYS_RESOURCE, no process can be shielded from the out-of-memory killer. */
  readonly canLowerOomScore: boolean;
  readonly addresses: readonly { readonly interface: string; readonly cidr: string }[];
  /** The resolver file that names servers which pods can reach. */
  readonly resolvConf: string;
  /** The version of a containerd that the host came with. */
  readonly ownContainerd?: string;
  readonly nftVersion?: string;
  readonly stamps: Readonly<Partial<Record<Stamp, string>>>;
  /** Sealed files that have been edited or removed since. */
  readonly drift: readonly { readonly seal: Seal; readonly path: string }[];
  /** A change of the machine was begun, and neither finished nor taken back. */
  readonly interrupted: boolean;
  readonly containerdActive: boolean;
  readonly kubeletActive: boolean;
  readonly hasKubeletCredentials: boolean;
  readonly hasEtcdManifest: boolean;
  readonly hasEtcdData: boolean;
}

const ARCHITECTURES: Readonly<Record<string, string>> = { x86_64: 'amd64', aarch64: 'arm64' };
const CAP_SYS_RESOURCE = 1n << 24n;

export function parseFacts(text: string): HostFacts {
  const all = parseReport(text);
  const one = (key: string): string => all(key)[0] ?? '';
  const pairs = (key: string): [string, string][] =>
    all(key).map((line) => {
      const [first = '', second = ''] = line.split(' ');
      return [first, second];
    });
  const [containerd, kubelet] = all('active');
  return {
    hostname: one('hostname'),
    kernel: one('kernel'),
    architecture: ARCHITECTURES[one('machine')] ?? one('machine'),
    machineId: one('machineId'),
    os: { id: one('os'), like: one('osLike').split(' ').filter(Boolean), version: one('osVersion') },
    container: !['', 'none'].includes(one('container')),
    cgroupVersion: one('cgroupFs') === 'cgroup2fs' ? 2 : 1,
    canLowerOomScore: (BigInt(`0x0${one('capabilities')}`) & CAP_SYS_RESOURCE) !== 0n,
    addresses: pairs('address').map(([name, cidr]) => ({ interface: name, cidr })),
    resolvConf: one('resolvConf') || '/etc/resolv.conf',
    ...(one('ownContainerd') && { ownContainerd: one('ownContainerd').replace(/^v/, '') }),
    ...(one('nft') && { nftVersion: one('nft') }),
    stamps: Object.fromEntries(pairs('stamp')),
    drift: all('drift').map((line) => ({ seal: line.split(' ')[0] as Seal, path: line.replace(/^\S+ /, '') })),
    interrupted: all('present').includes(`${HOME}/previous`),
    containerdActive: containerd === 'active',
    kubeletActive: kubelet === 'active',
    hasKubeletCredentials: all('present').includes('/etc/kubernetes/kubelet.conf'),
    hasEtcdManifest: all('present').includes('/etc/kubernetes/manifests/etcd.yaml'),
    hasEtcdData: all('present').includes('/var/lib/etcd/member/wal'),
  };
}

export async function gatherFacts(host: Host, signal: AbortSignal): Promise<HostFacts> {
  return parseFacts(await runScript(host, { purpose: 'describe itself', text: readAsset('node/facts.sh') }, signal));
}

const STAMPS = `${HOME}/stamps`;

/** A shell command that leaves a stamp. */
export const writeStamp = (stamp: Stamp, value: string): string =>
  `(umask 022; mkdir -p ${STAMPS}); echo ${quote(value)} >${STAMPS}/.${stamp}; mv ${STAMPS}/.${stamp} ${STAMPS}/${stamp}`;

/** A shell command that prints a stamp, or nothing. */
export const readStamp = (stamp: Stamp): string => `cat ${STAMPS}/${stamp} 2>/dev/null || true`;

/** A shell condition. */
export const hasStamp = (stamp: Stamp, value: string): string => `[ "$(${readStamp(stamp)})" = ${quote(value)} ]`;
