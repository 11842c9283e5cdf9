import type { HostFacts } from '../host/facts.ts';
import type { Role } from '../model/results.ts';
import type { Release } from '../release/release.ts';
import type { ClusterSpec, Group, SecretRef } from '../spec/schema.ts';

/** One machine, with all that decides how it is set up. */
export interface NodeSettings {
  readonly clusterId: string;
  readonly clusterName: string;
  readonly spec: ClusterSpec;
  readonly name: string;
  readonly providerId?: string | undefined;
  readonly role: Role;
  readonly group: Group;
  readonly addresses: readonly string[];
  /** The addresses of every machine that is known so far, this one included. */
  readonly peers: readonly string[];
  readonly endpoint: { readonly host: string; readonly port: number };
  readonly facts: HostFacts;
  readonly release: Release;
  /** A file that the spec refers to. */
  attachment(path: string): Buffer;
  secret(reference: SecretRef): Promise<string>;
  /** Like `secret`, but with any final line break kept. */
  secretFile(reference: SecretRef): Promise<string>;
}

/** systemd cannot hand out cgroup v1 trees inside a container; everywhere else it must be their only manager. */
export function cgroupDriver({ container, cgroupVersion, stamps }: HostFacts): 'systemd' | 'cgroupfs' {
  if (stamps.adopted) return stamps.adopted === 'systemd' ? 'systemd' : 'cgroupfs';
  return container && cgroupVersion === 1 ? 'cgroupfs' : 'systemd';
}

/** Whether the kubelet gets its serving certificate from the cluster. Otherwise it signs one itself. */
export const asksForCertificate = (spec: ClusterSpec, group?: Group): boolean =>
  (group?.kubelet.config?.['serverTLSBootstrap'] ?? spec.kubernetes.kubelet.config?.['serverTLSBootstrap']) !== false;
