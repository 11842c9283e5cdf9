import type { Role } from '../model/results.ts';
import { durationOf } from '../util/duration.ts';
import { fingerprint } from '../util/fingerprint.ts';
import type { ClusterSpec, Group } from './schema.ts';
import { type ProviderName, PROVIDERS } from './schema/providers/index.ts';

export type { ProviderName } from './schema/providers/index.ts';

export interface NamedGroup {
  readonly role: Role;
  readonly name: string;
  readonly size: number;
  readonly group: Group;
}

/** Names that Slipway's own machines use, and so no worker group may. */
export const RESERVED_GROUP_NAMES: readonly string[] = ['control-plane', 'etcd', 'cp', 'lb'];

const named = (role: Role, name: string, group: Group): NamedGroup => ({
  role,
  name,
  size: group.hosts?.length ?? group.count ?? 1,
  group,
});

/** The control planes, then etcd if it has its own machines, then the workers. */
export const groupsOf = (spec: ClusterSpec): NamedGroup[] => [
  named('control-plane', 'control-plane', spec.controlPlane),
  ...(spec.etcd ? [named('etcd', 'etcd', spec.etcd)] : []),
  ...spec.workers.map((group) => named('worker', group.name, group)),
];

export const providerName = (spec: ClusterSpec): ProviderName =>
  PROVIDERS.find((name) => spec.provider[name]) ?? 'local';

/** How the groups' `hosts` are logged in to, under whichever provider. */
export function sshOf({ provider }: ClusterSpec): ClusterSpec['provider']['ssh'] {
  const { vsphere, metal, openstack, azure, cloudDirector } = provider;
  return provider.ssh ?? (vsphere ?? metal ?? openstack ?? azure ?? cloudDirector)?.ssh;
}

export interface Rollout {
  readonly strategy: 'in-place' | 'replace';
  readonly maxSurge: number;
  readonly maxUnavailable: number;
  readonly drainTimeoutMs: number;
}

/** A group's `rollout` with its defaults, which depend on the strategy. */
export function rolloutOf({ rollout = {} }: Pick<Group, 'rollout'>): Rollout {
  const { strategy = 'in-place', maxSurge = 1, drainTimeout = '' } = rollout;
  const { maxUnavailable = strategy === 'replace' && maxSurge > 0 ? 0 : 1 } = rollout;
  return { strategy, maxSurge, maxUnavailable, drainTimeoutMs: durationOf(drainTimeout) ?? 600_000 };
}

type Cloud = Pick<
  NonNullable<ClusterSpec['provider']['vsphere']>,
  'cloudController' | 'cloudConfig' | 'csi' | 'rollbackOnFailure'
>;

/** The settings that the providers of virtual machines share. */
export const cloudOf = ({ provider }: ClusterSpec): Cloud | undefined =>
  provider.vsphere ?? provider.openstack ?? provider.azure ?? provider.cloudDirector;

/** Whether the provider's nodes are tainted until a cloud controller has initialised them. */
export const awaitsCloudController = (spec: ClusterSpec): boolean => {
  const cloud = cloudOf(spec);
  return cloud !== undefined && cloud.cloudController !== false;
};

/** The add-ons that the provider brings, and gives its credentials to. */
export function providedAddons(spec: ClusterSpec): ('cloud-controller' | 'csi')[] {
  const cloud = cloudOf(spec);
  if (!cloud) return [];
  const wanted = { 'cloud-controller': (cloud.cloudController ?? true) === true, csi: cloud.csi?.enabled ?? true };
  return (['cloud-controller', 'csi'] as const).filter((name) => wanted[name]);
}

/** The fingerprint of all that a machine is made with. Only a new machine takes up a change of it. */
export function shapeOf({ provider }: ClusterSpec, { machine, pool, os }: Group): string {
  const { users, ntpServers, trustedCa } = os;
  return fingerprint(provider.local ? machine : [machine, pool ?? false, { users, ntpServers, trustedCa }]);
}
