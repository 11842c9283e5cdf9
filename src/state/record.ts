import * as z from 'zod';
import { storedAddons } from '../addons/stored.ts';
import { parseCluster } from '../spec/load.ts';
import { hostEntry } from '../spec/schema/login.ts';
import { adopted } from './adopted.ts';
import { encryptionState, unfinishedRotations } from './rotations.ts';

const keyPair = z.object({ certificate: z.string(), key: z.string() });
/** It becomes part of paths and URLs, and a state may come from a tenant's Secret or backup. */
const tag = z.string().regex(/^[\w.+-]*$/);
const address = z.object({ host: z.string(), port: z.number() });

const machine = z.object({
  name: z.string(),
  role: z.enum(['control-plane', 'etcd', 'worker']),
  group: z.string(),
  ordinal: z.number(),
  /** The `address` of its entry under `hosts`, for a machine that the user brought. */
  host: z.string().optional(),
  /** That entry's `port`, or 0 for none. Kept only once forwarded ports put several of its group behind one address. */
  hostPort: z.number().optional(),
  /** These two are saved once the machine has been seen. */
  identity: z.string().optional(),
  addresses: z.array(z.string()).optional(),
  /** What its provider calls it, and further names and addresses that a cloud controller puts on its Node. */
  providerId: z.string().optional(),
  aliases: z.array(z.string()).optional(),
  /** It has been part of a proof that passed. */
  proven: z.boolean().optional(),
  /** The Kubernetes version that it was last brought to. */
  version: tag.optional(),
  /** The fingerprint of the size and image that the provider made it with. */
  shape: z.string().optional(),
  /** It is being added to a running cluster, and does not serve yet. */
  joining: z.boolean().optional(),
  /** The user has asked for it to be replaced, by its name or along with all the others. */
  condemned: z.enum(['named', 'all']).optional(),
  /** It is to be removed. Until that is `final`, an edit of the spec can take it back. */
  leaving: z.object({ reason: z.string(), final: z.boolean().optional() }).optional(),
  /** How to reach a host whose entry has left the spec. */
  formerHost: hostEntry.optional(),
});

const record = z.object({
  /** Everything that a provider makes carries it. */
  id: z.string(),
  createdAt: z.string(),
  /** Counts the runs that changed the cluster. The control planes keep it too, which shows up an older copy. */
  generation: z.number().default(0),
  /** Which command reached each of the last generations. It tells apart two copies that have the same count. */
  runs: z.array(z.object({ generation: z.number(), run: z.string() })).optional(),
  phase: z.enum(['creating', 'created', 'stopped', 'deleting']),
  cluster: z.unknown().transform(parseCluster),
  /** The files that the spec refers to, in base64, by the path that it gives. */
  attachments: z.record(z.string(), z.string()),
  /** What the machines run, or are being brought to just now. */
  version: tag,
  /** Takes the place of the release's etcd, as the step that etcd requires before its next minor. */
  etcdTag: tag.optional(),
  /** By version of Kubernetes: the tags of its images that do not follow from it. A later version table leaves them be. */
  imageTags: z.record(tag, z.object({ etcd: tag, coredns: tag, pause: tag, probe: tag }).partial()).optional(),
  /** Where an upgrade will end. */
  targetVersion: tag.optional(),
  /** Set while the machines move to `version`. Once that is `committed`, there is no way back. */
  upgrade: z.object({ from: z.object({ version: tag, etcdTag: tag.optional() }), committed: z.boolean() }).optional(),
  /** Defaults as they were resolved at creation. */
  releaseSource: z.enum(['packages', 'upstream']),
  proxyMode: z.enum(['iptables', 'nftables', 'none']).optional(),
  providerMemory: z.record(z.string(), z.string()),
  infrastructure: z
    .object({
      endpoint: address,
      published: address.optional(),
      routesPodTraffic: z.boolean(),
      floating: z.boolean().optional(),
    })
    .optional(),
  pki: z.object({
    ca: keyPair,
    etcdCa: keyPair,
    frontProxyCa: keyPair,
    serviceAccount: z.object({ publicKey: z.string(), key: z.string() }),
    admin: keyPair,
    encryptionKey: z.string(),
    encryption: encryptionState.optional(),
  }),
  rotations: unfinishedRotations.optional(),
  machines: z.array(machine),
  etcd: z.object({
    /** Saved before any of them starts. */
    founders: z.array(z.object({ name: z.string(), peerUrl: z.string() })),
    /** Once true, the cluster is never founded again. */
    formed: z.boolean(),
  }),
  /** The fingerprint of the settings that kubeadm last stored in the cluster. */
  initialized: z.string().optional(),
  /** The same for kube-proxy, CoreDNS and the builtin network. */
  core: z.string().optional(),
  /** As rendered, and what of them has been put in the cluster. */
  addons: storedAddons,
  /** Set for a cluster that Slipway did not create. */
  adopted: adopted.optional(),
  /** The age key that Slipway made for backups. The copy of the record in a backup lacks its secret half. */
  backupKey: z.object({ recipient: z.string(), identity: z.string().optional() }).optional(),
  /** The last backup that was made by hand. */
  lastBackup: z.object({ createdAt: z.string(), location: z.string() }).optional(),
  /** Set while a restore is unfinished. `gone` has the names and addresses of the machines that it goes on without. */
  restore: z.object({ from: z.string(), gone: z.array(z.string()) }).optional(),
  /** Set while its management is being moved, on the copy at either end. A copy that has it may change nothing. */
  handover: z.object({ role: z.enum(['incoming', 'outgoing']), peer: z.string(), location: z.string() }).optional(),
  /** The fingerprints of the spec that was last in the git repository, and of all that was done for `spec.gitops`. */
  gitops: z.object({ spec: z.string(), done: z.string() }).optional(),
});

export type ClusterRecord = z.output<typeof record>;
export type MachineRecord = z.output<typeof machine>;
export type Pki = ClusterRecord['pki'];
export type KeyPair = z.output<typeof keyPair>;

export { record as RECORD_SCHEMA };
export const RECORD_FORMAT = { version: 1, parse: (value: unknown): ClusterRecord => record.parse(value) };
