import type { Finding, Subject } from './finding.ts';

export type Role = 'control-plane' | 'etcd' | 'worker';

/** What a change costs those who use the cluster. */
export type Disruption = 'none' | 'restart' | 'drain' | 'outage' | 'data-loss' | 'access-loss';

export interface Change {
  readonly action: 'create' | 'start' | 'configure' | 'join' | 'install' | 'update' | 'remove';
  readonly subject: Subject;
  readonly disruption: Disruption;
  readonly reason: string;
}

export interface Plan {
  readonly findings: readonly Finding[];
  readonly changes: readonly Change[];
}

export interface Check {
  /** The kind of check, then what it was made on, joined by slashes: `dns/prod-cp-1`. */
  readonly name: string;
  /** `skipped`: it does not apply here. `unknown`: it could not run, which is never taken for success. */
  readonly status: 'passed' | 'failed' | 'skipped' | 'unknown';
  readonly detail: string;
}

export interface Proof {
  readonly ok: boolean;
  readonly checks: readonly Check[];
  readonly warnings: readonly Finding[];
}

export interface MachineStatus {
  readonly name: string;
  readonly role: Role;
  readonly group: string;
  readonly address: string | null;
  readonly state: 'ready' | 'not-ready' | 'not-joined' | 'stopped' | 'missing' | 'unknown';
  /** Of its kubelet, if it has a Node. */
  readonly version?: string | undefined;
  /** Whether each server that it should run answers. Left out where it runs none, or could not be asked. */
  readonly serves?: { readonly apiServer?: boolean; readonly etcd?: boolean } | undefined;
}

export interface ClusterStatus {
  readonly name: string;
  readonly healthy: boolean;
  readonly version: string;
  readonly provider: string;
  readonly machines: readonly MachineStatus[];
  /** Why the cluster is not healthy, and warnings. */
  readonly findings: readonly Finding[];
}

export interface ClusterSummary {
  readonly name: string;
  readonly provider: string;
  readonly version: string;
  readonly machines: number;
  /** As recorded; `status` looks at the cluster itself. */
  readonly phase: 'creating' | 'created' | 'stopped' | 'deleting' | 'unreadable';
}
