import type { Evidence, Subject } from './finding.ts';

/** `high`: seen directly. `medium`: the best reading of the evidence. `low`: only the deepest thing found failing. */
export type Confidence = 'high' | 'medium' | 'low';

export interface Cause {
  /** Stable: scripts and tests match this, never the summary. */
  readonly code: Uppercase<string>;
  readonly summary: string;
  readonly subject: Subject;
  readonly confidence: Confidence;
  readonly evidence: readonly Evidence[];
  readonly fix: string;
  /** What follows from it, as short phrases, nearest first: "no pod network", "the webhook cannot start". */
  readonly effects: readonly string[];
  /** It cannot heal unless somebody acts, even on a cluster that is still being built. Such a cause ends a wait. */
  readonly permanent?: boolean;
}

export interface Diagnosis {
  /** No cause was found and nothing is unchecked. */
  readonly healthy: boolean;
  /** The likeliest and deepest first. */
  readonly causes: readonly Cause[];
  /** What could not be looked at and why, one sentence each. */
  readonly unchecked: readonly string[];
}
