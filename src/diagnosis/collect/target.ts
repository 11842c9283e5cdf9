import type { Host } from '../../host/host.ts';
import type { ProofTarget } from '../../kube/proof/index.ts';
import type { ClusterFacts, MachineState, Snapshot } from '../snapshot.ts';

export interface MachineTarget {
  readonly known: Omit<MachineState, 'host'>;
  /** Absent when it takes no commands. */
  readonly host?: Host;
}

/** A cluster to collect from. */
export interface Target {
  readonly origin: NonNullable<Snapshot['origin']>;
  readonly cluster: ClusterFacts;
  /** Absent until the cluster has an endpoint and its servers have been set up. */
  readonly servers?: ProofTarget;
  readonly machines?: readonly MachineTarget[];
  /** Where to look when the credentials may not list the whole cluster. */
  readonly namespace?: string;
}

/**
 * - `passive` only reads.
 * - `paths` also tries connections from the machines, which changes nothing either.
 * - `proof` also runs the proof, with its short-lived pods.
 */
export type Depth = 'passive' | 'paths' | 'proof';
