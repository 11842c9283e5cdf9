import * as z from 'zod';
import { isAddress } from '../util/cidr.ts';
import { backups } from './schema/backups.ts';
import { complaint, labelKey, labels, type taint } from './schema/fields.ts';
import { gitops, repair } from './schema/fleet.ts';
import type { hostEntry, sshSettings } from './schema/login.ts';
import { endpoint, group, workerGroup } from './schema/machines.ts';
import { provider } from './schema/providers/index.ts';
import { addon, kubernetes, network, proxy, registry, release } from './schema/software.ts';

export type { SecretRef } from './schema/fields.ts';
export { NAMED_ADDONS } from './schema/software.ts';

export const API_VERSION = 'slipway.dev/v1';

const metadata = z.strictObject({
  name: z
    .string()
    .regex(
      /^[a-z0-9]([-a-z0-9]{0,38}[a-z0-9])?$/,
      complaint(
        'is not a valid cluster name',
        'Use at most 40 lower-case letters, digits and "-", and begin and end with a letter or digit.',
      ),
    )
    .describe('The name of the cluster: a DNS label of at most 40 characters.'),
  labels: labels.optional().describe('Labels for your own use.'),
  annotations: z.record(labelKey, z.string()).optional().describe('Annotations for your own use.'),
});

const spec = z.strictObject({
  kubernetes: kubernetes.prefault({}).describe('The version and settings of Kubernetes.'),
  provider: provider.prefault({ local: {} }).describe('Where the machines come from: exactly one provider.'),
  endpoint: endpoint.optional().describe('The address of the API. Provider `ssh` needs it for several control planes.'),
  controlPlane: group.prefault({}).describe('The control-plane machines: an odd number, unless etcd has its own.'),
  etcd: group.optional().describe('An odd number of machines for etcd. Leave it out for etcd on the control planes.'),
  workers: z.array(workerGroup).default([]).describe('Groups of worker machines.'),
  network: network.prefault({}).describe('The pod and Service networks.'),
  addons: z
    .array(addon)
    .default([])
    .describe('Software to install. Each has at most one of manifest, content, kustomize and chart.'),
  release: release.prefault({}).describe('Where the binaries and images of Kubernetes come from.'),
  proxy: proxy.optional().describe('The HTTP proxy of the machines.'),
  registry: registry.prefault({}).describe('Image registries.'),
  backups: backups.optional().describe('Where backups go, who can open them, and how often they are made.'),
  gitops: gitops.optional().describe('Keep the spec in a git repository, and install Flux to read it.'),
  repair: repair.optional().describe('Have the manager replace failed machines, with no one acting.'),
  deletionProtection: z.boolean().optional().describe('While this is true, `delete` refuses the cluster.'),
});

export const clusterSchema = z.strictObject({
  apiVersion: z.literal(API_VERSION).default(API_VERSION).describe('The version of this format.'),
  kind: z.literal('Cluster').default('Cluster').describe('The kind of this document.'),
  metadata: metadata.describe('What identifies the cluster.'),
  spec: spec.prefault({}).describe('What the cluster should be.'),
});

/** A cluster with its defaults filled in. Parsing it again gives the same value. */
export type Cluster = z.output<typeof clusterSchema>;
export type ClusterSpec = Cluster['spec'];
export type Group = z.output<typeof group>;
export type HostEntry = z.output<typeof hostEntry>;
export type Addon = z.output<typeof addon>;
export type SshSettings = z.output<typeof sshSettings>;
export type Taint = z.output<typeof taint>;
export type Endpoint = z.output<typeof endpoint>;

export const endpointType = ({ host, type }: Pick<Endpoint, 'host' | 'type'>): NonNullable<Endpoint['type']> =>
  type ?? (isAddress(host) ? 'floating' : 'external');
