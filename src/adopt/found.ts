import { isDeepStrictEqual } from 'node:util';
import type { Node } from '../kube/objects.ts';
import type { Finding, Subject } from '../model/finding.ts';
import type { Role } from '../model/results.ts';
import type { HostEntry } from '../spec/schema.ts';
import type { Reading } from './reading.ts';

export interface FoundMachine {
  /** That of its Node, or the one that its kubelet goes by. */
  readonly name: string;
  readonly role: Role;
  readonly entry: HostEntry;
  readonly identity: string;
  /** One for each of the cluster's families. The first is the one that its servers announce. */
  readonly addresses: readonly string[];
  readonly reading: Reading;
  readonly node?: Node | undefined;
}

/** The fields of kubeadm's ClusterConfiguration that the manifests do not show. */
export interface KubeadmSettings {
  readonly controlPlaneEndpoint?: string;
  readonly imageRepository?: string;
  readonly featureGates?: Readonly<Record<string, boolean>>;
  readonly certificateValidityPeriod?: string;
  readonly networking?: { readonly dnsDomain?: string; readonly podSubnet?: string; readonly serviceSubnet?: string };
  readonly apiServer?: { readonly certSANs?: readonly string[] };
  readonly etcd?: {
    readonly local?: { readonly serverCertSANs?: readonly string[]; readonly peerCertSANs?: readonly string[] };
  };
}

/** A running cluster, as its machines and its API show it. */
export interface Found {
  /** The control plane that was reached first comes first. */
  readonly machines: readonly FoundMachine[];
  /** As the API server gives it, such as v1.33.4. */
  readonly version: string;
  readonly kubeadm: KubeadmSettings;
  /** Absent where kube-proxy does not run. */
  readonly kubeProxy?: { readonly mode?: string; readonly clusterCIDR?: string } | undefined;
  readonly corednsImage?: string | undefined;
  readonly etcdVersion: string;
}

/** Collects what cannot be carried over. */
export class Remarks {
  readonly findings: Finding[] = [];

  refuse(subject: Subject, message: string, fix: string): void {
    this.findings.push({ code: 'ADOPT_UNSUPPORTED', severity: 'error', subject, message, fix });
  }

  /** For what the cluster has, and would lose or do differently under Slipway. */
  warn(subject: Subject, message: string, fix: string): void {
    this.findings.push({ code: 'ADOPT_NOT_CARRIED', severity: 'warning', subject, message, fix });
  }
}

/** The entries that all the maps have, with the same value. */
export function sharedBy<T>([first = {}, ...others]: readonly Readonly<Record<string, T>>[]): Record<string, T> {
  const isShared = ([key, value]: [string, T]): boolean =>
    others.every((other) => isDeepStrictEqual(other[key], value));
  return Object.fromEntries(Object.entries(first).filter(isShared));
}

/** The keys on which the maps do not all agree. */
export function disputedIn(maps: readonly Readonly<Record<string, unknown>>[]): string[] {
  const shared = sharedBy(maps);
  return [...new Set(maps.flatMap((map) => Object.keys(map)))].filter((key) => !Object.hasOwn(shared, key));
}

export const without = <T>(map: Readonly<Record<string, T>>, keys: readonly string[]): Record<string, T> =>
  Object.fromEntries(Object.entries(map).filter(([key]) => !keys.includes(key)));
