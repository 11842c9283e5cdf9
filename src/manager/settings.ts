import type { KubeClient } from '../kube/client.ts';
import { apply } from '../operations/apply.ts';
import { checkCertificates } from '../operations/certs/check.ts';
import { renewCertificates } from '../operations/certs/renew.ts';
import { deleteCluster } from '../operations/delete.ts';
import { machine } from '../operations/machine.ts';
import { status } from '../operations/status.ts';
import type { Environment } from '../util/process.ts';

type Unread<F extends (...args: never[]) => unknown> = (...args: Parameters<F>) => Promise<unknown>;

/** All that the controller ever does to a cluster. */
export interface Operations {
  readonly apply: Unread<typeof apply>;
  readonly machine: Unread<typeof machine>;
  readonly renewCertificates: Unread<typeof renewCertificates>;
  readonly deleteCluster: Unread<typeof deleteCluster>;
  readonly status: typeof status;
  readonly checkCertificates: typeof checkCertificates;
}

export const OPERATIONS: Operations = { apply, machine, renewCertificates, deleteCluster, status, checkCertificates };

export interface LogEntry {
  readonly level: 'info' | 'warning';
  /** As NAMESPACE/NAME. */
  readonly cluster?: string;
  readonly message: string;
}

export interface Settings {
  /** For the files that credentials become, and for journals, bundles and snapshots. */
  readonly home: string;
  readonly cacheDirectory: string;
  readonly env: Environment;
  readonly providers: readonly string[];
  readonly mirrors: readonly string[];
  /** How often each cluster is looked at. */
  readonly intervalMs: number;
  readonly operations: Operations;
  log(entry: LogEntry): void;
}

/** What the work on all clusters shares. */
export interface Surroundings extends Settings {
  readonly api: KubeClient;
  /** The authority of the cluster that the controller runs in. */
  readonly ownCa: string | undefined;
  count(operation: string, outcome: 'success' | 'failure', seconds: number): void;
}
