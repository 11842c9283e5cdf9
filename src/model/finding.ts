/** The thing that a finding, change or cause is about: a machine, a cluster, a Kubernetes object. */
export interface Subject {
  readonly kind: string;
  readonly name: string;
  readonly namespace?: string;
}

/** A place in a user's file. Lines and columns count from 1. */
export interface Location {
  readonly file: string;
  readonly line?: number;
  readonly column?: number;
}

/** Something observed, quoted as it was seen. */
export interface Evidence {
  readonly source: string;
  readonly text: string;
}

export type Severity = 'error' | 'warning' | 'info';

export interface Finding {
  /** Stable: scripts and tests match this, never the message. */
  readonly code: Uppercase<string>;
  readonly severity: Severity;
  readonly subject: Subject;
  readonly message: string;
  readonly fix: string;
  readonly location?: Location;
  readonly evidence?: readonly Evidence[];
  /** An option, and its value, that would settle it: ['--kubernetes-version', '1.34']. */
  readonly flags?: readonly string[];
}

/** A group's findings leave the rest of the plan to be worked out. */
export const groupSubject = (name: string): Subject => ({ kind: 'Group', name });
export const machineSubject = (name: string): Subject => ({ kind: 'Machine', name });
export const clusterSubject = (name: string): Subject => ({ kind: 'Cluster', name });
export const isError = (finding: Finding): boolean => finding.severity === 'error';

/** A cluster has one etcd, so that goes by its name alone. */
export const describeSubject = ({ kind, name, namespace }: Subject): string =>
  kind === 'Etcd' && !namespace ? name : `${kind} ${namespace ? `${namespace}/` : ''}${name}`;
