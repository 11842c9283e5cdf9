import type { Condition, Metadata } from '../kube/objects.ts';

/** The Cluster resource of a management cluster, as the controller and those who hand clusters to it both know it. */

export const CRD_NAME = 'clusters.slipway.dev';
export const MANAGER_NAMESPACE = 'slipway-system';
export const FINALIZER = 'slipway.dev/machines';

export const ANNOTATIONS = {
  /** While it is there, with any value, the controller changes and removes nothing. The value says why. */
  paused: 'slipway.dev/paused',
  /** The `id` of the state. With it, a missing or another state is refused and no cluster is made in its place. */
  id: 'slipway.dev/cluster-id',
  /** The Secrets, with commas, whose keys are the spec's variables and files. By default `NAME-credentials`. */
  secrets: 'slipway.dev/secrets',
  /** `remove-machines` or `keep-machines`. Without it, a deleted resource waits. */
  onDelete: 'slipway.dev/on-delete',
  /** Flags of `apply`, with commas and without dashes, such as `drop-groups`. */
  allow: 'slipway.dev/allow',
} as const;

export interface ClusterCondition extends Condition {
  readonly observedGeneration?: number;
  readonly lastTransitionTime?: string;
}

export type Phase = 'Creating' | 'Updating' | 'Repairing' | 'Ready' | 'Degraded' | 'Failed' | 'Paused' | 'Deleting';

export interface ClusterStatus {
  readonly phase?: Phase;
  /** What is being waited for, or the cause of the trouble. */
  readonly message?: string;
  readonly observedGeneration?: number;
  /** The last generation that was applied and proven. */
  readonly appliedGeneration?: number;
  /** The fingerprint of that spec and its Secrets. */
  readonly appliedFingerprint?: string;
  readonly version?: string;
  readonly endpoint?: string;
  /** Those that are well and all, as `2/3`. */
  readonly machines?: string;
  readonly certificatesExpire?: string;
  /** `Ready`, `Reconciling` and `Stalled`, and `GitOps` with `spec.gitops`. */
  readonly conditions?: readonly ClusterCondition[];
}

export interface ClusterResource {
  readonly apiVersion: string;
  readonly kind: string;
  readonly metadata: Metadata & { readonly namespace: string; readonly finalizers?: readonly string[] };
  readonly spec?: unknown;
  readonly status?: ClusterStatus;
}

/** Of one resource, one namespace or all namespaces. */
export const clustersPath = (namespace?: string, name?: string): string =>
  `/apis/slipway.dev/v1${namespace ? `/namespaces/${encodeURIComponent(namespace)}` : ''}/clusters${name ? `/${encodeURIComponent(name)}` : ''}`;

export const credentialSecretsOf = ({ metadata }: Pick<ClusterResource, 'metadata'>): string[] =>
  (metadata.annotations?.[ANNOTATIONS.secrets] ?? `${metadata.name}-credentials`).split(/[\s,]+/).filter(Boolean);
