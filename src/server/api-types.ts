/**
 * The REST API's routes and their JSON. Types only, so the console can share them.
 *
 * Every route under /api/v1 but `sign-in` wants `Authorization: Bearer TOKEN`. No cookie authenticates, so downloads
 * and event streams are read with `fetch`. The console's files are public. It finds its token in the URL's fragment,
 * `/#token=...`, which `slipway serve` prints and an OIDC sign-in ends at.
 */
import type { Diagnosis } from '../model/cause.ts';
import type { Event } from '../model/event.ts';
import type { Finding } from '../model/finding.ts';
import type { Change, ClusterStatus, ClusterSummary, Proof, Role } from '../model/results.ts';

export type { Cause, Diagnosis } from '../model/cause.ts';
export type { Event } from '../model/event.ts';
export type { Evidence, Finding, Subject } from '../model/finding.ts';
export type { Change, ClusterStatus, MachineStatus, Proof } from '../model/results.ts';

export type TenantRole = 'viewer' | 'operator';

/** The body of every answer with a status of 400 or more. */
export interface ErrorBody {
  readonly error: Finding;
  /** All that was found, the error included. */
  readonly findings: readonly Finding[];
}

export interface SignIn {
  /** Where to send the browser to sign in with OIDC. It comes back to `/#token=...` or `/#error=MESSAGE`. */
  readonly oidc: string | null;
}

export interface Me {
  readonly name: string;
  /** Slipway's. */
  readonly version: string;
  /** `providers` are spelled as in `slipway init --provider`. */
  readonly tenants: readonly {
    readonly name: string;
    readonly role: TenantRole;
    readonly providers: readonly string[];
  }[];
}

export interface ClusterItem extends ClusterSummary {
  /** The id of the operation that is changing it. */
  readonly operation: string | null;
}

/** What is on record. It is answered at once; `status` looks at the cluster itself. */
export interface ClusterDetail extends ClusterItem {
  readonly createdAt: string;
  readonly roster: readonly {
    readonly name: string;
    readonly role: Role;
    readonly group: string;
    readonly address: string | null;
  }[];
  readonly deletionProtection: boolean;
}

export interface StoredSpec {
  /** A native spec, with its defaults filled in. As JSON or as `yaml`, it can be edited and sent back as a `Source`. */
  readonly cluster: unknown;
  readonly yaml: string;
}

/** A cluster's file in any format that `slipway apply -f` takes. */
export interface Source {
  readonly text: string;
  /** For the locations of findings. */
  readonly fileName?: string | undefined;
  /** The texts of the files that it names, by their relative paths. They are kept for the cluster's later edits. */
  readonly files?: Readonly<Record<string, string>> | undefined;
  /** The command line's options. `hardwareCsv`, `terraform`, `credentials` and `include` name entries of `files`. */
  readonly options?: SourceOptions | undefined;
}

export interface SourceOptions {
  readonly clusterName?: string | undefined;
  readonly kubernetesVersion?: string | undefined;
  readonly osFamily?: string | undefined;
  readonly networkPlugin?: string | undefined;
  readonly cloudController?: 'external' | 'none' | undefined;
  readonly csi?: boolean | undefined;
  readonly provider?: 'local' | undefined;
  readonly acceptLosses?: boolean | undefined;
  readonly hardwareCsv?: string | undefined;
  readonly terraform?: string | undefined;
  readonly credentials?: string | undefined;
  readonly include?: readonly string[] | undefined;
}

/** A file that is wrong is a result, with status 200. */
export interface Validation {
  readonly ok: boolean;
  readonly findings: readonly Finding[];
  readonly name: string | null;
  readonly format: 'slipway' | 'eksa' | 'kubeone' | 'capi' | 'cse' | null;
  /** What it reads as. */
  readonly spec: StoredSpec | null;
}

export interface ApplyOptions {
  readonly pruneData?: boolean | undefined;
  readonly dropGroups?: boolean | undefined;
  readonly abandonUnreachable?: boolean | undefined;
  readonly allowRemovedApis?: boolean | undefined;
}

/** With no `source`, the stored spec of `cluster`. */
export interface PlanRequest extends ApplyOptions {
  readonly source?: Source | undefined;
  readonly cluster?: string | undefined;
}

/** A plan that cannot be applied is a result too. */
export interface PlanResult {
  readonly ok: boolean;
  readonly name: string | null;
  /** Whether the cluster is on record already. */
  readonly exists: boolean;
  readonly findings: readonly Finding[];
  readonly changes: readonly Change[];
  /** Opaque. Send it with the same request to have these changes made without a question, or none. Null unless `ok`. */
  readonly plan: string | null;
}

export type OperationRequest = (
  | (PlanRequest & { readonly kind: 'apply'; readonly plan?: string | undefined })
  | {
      readonly kind: 'delete';
      readonly cluster: string;
      readonly abandonUnreachable?: boolean | undefined;
      readonly ignoreProtection?: boolean | undefined;
    }
  | { readonly kind: 'start' | 'stop' | 'verify' | 'backup' | 'renew-certificates'; readonly cluster: string }
  /** `backup` is a `file` from the list of backups. By default the newest. */
  | { readonly kind: 'restore'; readonly cluster: string; readonly backup?: string | undefined }
  | { readonly kind: 'reboot' | 'replace'; readonly cluster: string; readonly machines: readonly string[] }
) & {
  /** Agree beforehand to whatever would be asked. */
  readonly yes?: boolean | undefined;
};

export type OperationKind = OperationRequest['kind'];

/** `waiting`: for an answer to `question`. `interrupted`: the server stopped, and the same request resumes it. */
export type OperationState = 'running' | 'waiting' | 'succeeded' | 'failed' | 'cancelled' | 'interrupted';

export interface Question {
  readonly id: string;
  readonly text: string;
  readonly changes: readonly Change[];
  /** With no answer by then, it is no. */
  readonly expiresAt: string;
}

export interface Operation {
  readonly id: string;
  readonly kind: OperationKind;
  readonly cluster: string;
  readonly user: string;
  readonly state: OperationState;
  readonly startedAt: string;
  readonly endedAt: string | null;
  readonly question: Question | null;
  readonly result: { readonly changes?: readonly Change[]; readonly proof?: Proof; readonly backup?: string } | null;
  readonly failure: ErrorBody | null;
}

export interface Answer {
  /** The id of the question, so that an answer never counts for changes that were not shown. */
  readonly question: string;
  readonly approve: boolean;
}

/**
 * The `data` of one server-sent event, on one line. A stream replays from the start, or from after `Last-Event-ID`, and
 * ends with the operation's last state. A step of a machine has the subject `{kind: 'Machine', name}`.
 */
export type StreamItem = Event | { readonly type: 'operation'; readonly time: number; readonly operation: Operation };

export interface Backups {
  /** Null if the spec names no place: the server then keeps them. */
  readonly place: string | null;
  readonly schedule: string | null;
  /** The newest first. */
  readonly backups: readonly { readonly file: string; readonly createdAt: string; readonly encrypted: boolean }[];
  readonly findings: readonly Finding[];
}

export interface Certificates {
  readonly name: string;
  readonly ok: boolean;
  readonly certificates: readonly {
    /** Null for the authorities and the administrator's. */
    readonly machine: string | null;
    readonly name: string;
    readonly path: string | null;
    readonly kind: 'authority' | 'certificate' | 'automatic' | 'self-signed';
    readonly subject: string | null;
    readonly notAfter: string | null;
    readonly daysLeft: number | null;
    readonly status: 'valid' | 'expiring' | 'expired' | 'unreadable';
  }[];
  readonly findings: readonly Finding[];
}

export interface AuditEntry {
  readonly time: string;
  readonly user: string | null;
  readonly tenant: string | null;
  readonly address: string | null;
  /** A route's name, or `operation-ended`. */
  readonly action: string;
  /** The HTTP status, or the operation's last state. */
  readonly outcome: number | OperationState;
  readonly cluster?: string;
  readonly operation?: string;
  readonly detail?: string;
}

/** Under /api/v1. */
export interface Routes {
  'GET /sign-in': { answer: SignIn };
  'GET /me': { answer: Me };
  'GET /openapi.json': { answer: unknown };
  /** The JSON Schema of a native spec. */
  'GET /schema': { answer: unknown };
  /** A commented file to start from. `?name=` names its cluster. */
  'GET /starters/:provider': { answer: { text: string } };
}

/** Under /api/v1/tenants/:tenant. With no configuration there is one tenant, `default`. */
export interface TenantRoutes {
  'GET /clusters': { role: 'viewer'; answer: { clusters: ClusterItem[] } };
  /** 404 until a first `apply` has passed its checks. */
  'GET /clusters/:cluster': { role: 'viewer'; answer: ClusterDetail };
  'GET /clusters/:cluster/status': { role: 'viewer'; answer: ClusterStatus };
  /** `?probe=true` also sends traffic and starts short-lived pods, and is for operators. */
  'GET /clusters/:cluster/diagnosis': { role: 'viewer'; answer: Diagnosis };
  'GET /clusters/:cluster/backups': { role: 'viewer'; answer: Backups };
  'GET /clusters/:cluster/certificates': { role: 'viewer'; answer: Certificates };
  'GET /clusters/:cluster/spec': { role: 'operator'; answer: StoredSpec };
  /** Downloads, named by Content-Disposition. */
  'GET /clusters/:cluster/kubeconfig': { role: 'operator'; answer: string };
  'GET /clusters/:cluster/bundle': { role: 'operator'; answer: Uint8Array };
  'POST /validations': { role: 'operator'; body: Source; answer: Validation };
  'POST /plans': { role: 'operator'; body: PlanRequest; answer: PlanResult };
  /** 202. 409 while another operation changes the cluster, 422 for a file that is wrong. */
  'POST /operations': { role: 'operator'; body: OperationRequest; answer: Operation };
  /** The newest first. `?cluster=` picks one cluster's. */
  'GET /operations': { role: 'viewer'; answer: { operations: Operation[] } };
  'GET /operations/:id': { role: 'viewer'; answer: Operation };
  /** text/event-stream. */
  'GET /operations/:id/events': { role: 'viewer'; answer: StreamItem };
  'POST /operations/:id/answer': { role: 'operator'; body: Answer; answer: Operation };
  'POST /operations/:id/cancel': { role: 'operator'; answer: Operation };
  /** The newest first. */
  'GET /audit': { role: 'operator'; answer: { entries: AuditEntry[] } };
}
