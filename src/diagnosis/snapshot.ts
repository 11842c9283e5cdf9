import type { EtcdAlarm, EtcdMember, EtcdStatus } from '../kube/etcd.ts';
import type { Check, Role } from '../model/results.ts';
import type { ApiObjects } from './snapshot-api.ts';
import type { ContainerLog, HostState } from './snapshot-host.ts';

export type * from './snapshot-api.ts';
export type * from './snapshot-host.ts';

/**
 * Everything that was seen of a cluster at one moment, as plain JSON. A part that is absent was not collected, which
 * differs from one that is empty. Times are ISO 8601.
 */
export interface Snapshot {
  /** When collecting began, by the collector's clock. Rules take this for "now". */
  readonly time?: string;
  readonly origin?: 'slipway' | 'kubeconfig' | 'bundle';
  readonly cluster?: ClusterFacts;
  readonly api?: ApiObjects;
  readonly logs?: readonly ContainerLog[];
  /** The cluster's endpoint, as the collector reaches it. */
  readonly endpoint?: ApiServerState;
  readonly apiServers?: readonly ApiServerState[];
  readonly etcd?: readonly EtcdState[];
  /** The proof's checks. Absent on a passive run. */
  readonly checks?: readonly Check[];
  readonly probes?: readonly Probe[];
  readonly machines?: readonly MachineState[];
  readonly gaps?: readonly Gap[];
}

/** What the cluster is meant to be. Only its name is known of a foreign one. */
export interface ClusterFacts {
  readonly name?: string;
  readonly provider?: string;
  /** Without the leading `v`. */
  readonly version?: string;
  readonly phase?: string;
  readonly createdAt?: string;
  /** An operation is under way, so machines may be half set up and nodes may not have joined yet. */
  readonly changing?: boolean;
  /** The endpoint as the nodes know it. */
  readonly endpoint?: { readonly host: string; readonly port: number };
  readonly floatingAddress?: string;
  readonly podCidrs?: readonly string[];
  readonly serviceCidrs?: readonly string[];
  readonly dnsDomain?: string;
  /** `builtin`, `calico`, `none` and so on. */
  readonly networkPlugin?: string;
}

/** Something that could not be collected. */
export interface Gap {
  /** Joined by slashes: `api/pods`, `logs/kube-system/etcd-a/etcd`, `machine/prod-cp-1`, `etcd/prod-cp-1`, `proof`. */
  readonly what: string;
  readonly reason: string;
  readonly kind?: 'forbidden' | 'timeout' | 'unreachable' | 'failed';
  /** Only evidence is missing, such as one log; no check depends on it. */
  readonly minor?: boolean;
}

export interface ApiServerState {
  readonly machine?: string;
  readonly url?: string;
  readonly ready: boolean;
  /** The lines of `/readyz?verbose` that failed: `[-]etcd failed: reason withheld`. */
  readonly failing?: readonly string[];
  /** Why there was no answer, or the answer if it was not a readiness report. */
  readonly error?: string;
  readonly latencyMs?: number;
  /** Its own counts of webhook calls since it started. */
  readonly webhookCalls?: readonly WebhookCalls[];
}

export interface WebhookCalls {
  readonly name: string;
  readonly count: number;
  readonly totalSeconds: number;
  readonly failedOpen?: number;
}

export interface EtcdState {
  readonly machine: string;
  readonly peerUrl?: string;
  /** Why it gave no status. */
  readonly error?: string;
  readonly status?: EtcdStatus;
  /** Did a linearizable read succeed? */
  readonly healthy?: boolean;
  readonly members?: readonly EtcdMember[];
  readonly alarms?: readonly EtcdAlarm[];
  /** Since the member started. Percentiles are the upper bounds of histogram buckets. */
  readonly metrics?: {
    readonly walFsyncP99Seconds?: number;
    readonly walFsyncCount?: number;
    readonly backendCommitP99Seconds?: number;
    readonly peerRoundTripP99Seconds?: number;
    readonly quotaBytes?: number;
    readonly dbSizeBytes?: number;
    readonly dbSizeInUseBytes?: number;
    readonly leaderChanges?: number;
    readonly hasLeader?: boolean;
  };
}

export interface MachineState {
  /** Also the name of its Node. */
  readonly name: string;
  readonly role?: Role;
  readonly group?: string;
  readonly address?: string;
  /** As the provider sees it. */
  readonly state?: 'running' | 'stopped' | 'missing' | 'unknown';
  /** Why no command could be run on it. */
  readonly error?: string;
  /** What its provider sees without logging in: power, guest agent, the end of its console. */
  readonly sightings?: readonly { readonly source: string; readonly text: string }[];
  readonly host?: HostState;
}

/**
 * One hop, tried from a machine's own network.
 * - `tcp`: a port of a machine (`from` equal to `to` is the local control), or of the endpoint (`to` is `endpoint`).
 * - `udp`: the tunnel's port. `failed` means that TCP passes and nothing sent to that port arrived.
 * - `packet-size`: `failed` when `largestBytes` is below `mtu`.
 * - `dns`: a query to one of the machine's own name servers.
 * - `webhook-service`, `webhook-pod`: TCP to a webhook's Service address or pod address, from an API server's machine
 *   or from the pod's own node (`from` equal to `to`).
 * - `webhook-tls`: a handshake with the pod, verified against the caBundle and the Service's name.
 */
export interface Probe {
  readonly kind: 'tcp' | 'udp' | 'packet-size' | 'dns' | 'webhook-service' | 'webhook-pod' | 'webhook-tls';
  readonly from: string;
  /** The machine at the far end, or the node of the webhook's pod. */
  readonly to?: string;
  readonly address?: string;
  readonly port?: number;
  /** `untrusted`: TLS completed and the certificate did not verify. `unknown`: the probe could not run. */
  readonly outcome: 'ok' | 'refused' | 'timeout' | 'unreachable' | 'untrusted' | 'failed' | 'unknown';
  readonly detail?: string;
  readonly durationMs?: number;
  readonly mtu?: number;
  readonly largestBytes?: number;
  /** On a refused `webhook-pod` probe from the pod's own node: the TCP ports that do listen in the pod. */
  readonly listening?: readonly number[];
  /** The Service behind the webhook, as `namespace/name`. */
  readonly service?: string;
  /** The webhook's pod, as `namespace/name`. */
  readonly pod?: string;
  /** The webhook's own name, or the CRD's for a conversion webhook. */
  readonly webhook?: string;
}
