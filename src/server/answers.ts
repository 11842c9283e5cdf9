import * as z from 'zod';
import type * as Api from './api-types.ts';

/** The compiler holds each schema to its type. They describe the answers in OpenAPI. */
const named = <T>(id: string, schema: z.ZodType<T>): z.ZodType<T> => schema.meta({ id });
const list = <T>(item: z.ZodType<T>): z.ZodType<readonly T[]> => z.array(item);

const text = z.string();
const flag = z.boolean();
const time = z.iso.datetime();
const code = text.describe('Stable: match this, never the message.') as unknown as z.ZodType<Uppercase<string>>;
const role = z.enum(['control-plane', 'etcd', 'worker']);
const evidence = list(z.object({ source: text, text }));

const subject = named<Api.Subject>('Subject', z.object({ kind: text, name: text, namespace: text.optional() }));

const finding = named<Api.Finding>(
  'Finding',
  z.object({
    code,
    severity: z.enum(['error', 'warning', 'info']),
    subject,
    message: text,
    fix: text,
    location: z.object({ file: text, line: z.int().optional(), column: z.int().optional() }).optional(),
    evidence: evidence.optional(),
    flags: list(text).optional(),
  }),
);
const findings = list(finding);

const changes = list(
  named<Api.Change>(
    'Change',
    z.object({
      action: z.enum(['create', 'start', 'configure', 'join', 'install', 'update', 'remove']),
      subject,
      disruption: z.enum(['none', 'restart', 'drain', 'outage', 'data-loss', 'access-loss']),
      reason: text,
    }),
  ),
);

export const errorBody = named<Api.ErrorBody>('Error', z.object({ error: finding, findings }));
export const signIn = named<Api.SignIn>('SignIn', z.object({ oidc: text.nullable() }));
export const starter = z.object({ text });

export const me = named<Api.Me>(
  'Me',
  z.object({
    name: text,
    version: text,
    tenants: list(z.object({ name: text, role: z.enum(['viewer', 'operator']), providers: list(text) })),
  }),
);

const item = {
  name: text,
  provider: text,
  version: text,
  machines: z.int(),
  phase: z.enum(['creating', 'created', 'stopped', 'deleting', 'unreadable']),
  operation: text.nullable(),
};
export const clusters = z.object({ clusters: list(named<Api.ClusterItem>('ClusterItem', z.object(item))) });

const machine = { name: text, role, group: text, address: text.nullable() };
export const cluster = named<Api.ClusterDetail>(
  'Cluster',
  z.object({ ...item, createdAt: time, roster: list(z.object(machine)), deletionProtection: flag }),
);

export const status = named<Api.ClusterStatus>(
  'Status',
  z.object({
    name: text,
    healthy: flag,
    version: text,
    provider: text,
    machines: list(
      z.object({
        ...machine,
        state: z.enum(['ready', 'not-ready', 'not-joined', 'stopped', 'missing', 'unknown']),
        version: text.optional(),
        serves: z.object({ apiServer: flag.optional(), etcd: flag.optional() }).optional(),
      }),
    ),
    findings,
  }),
);

export const diagnosis = named<Api.Diagnosis>(
  'Diagnosis',
  z.object({
    healthy: flag,
    causes: list(
      z.object({
        code,
        summary: text,
        subject,
        confidence: z.enum(['high', 'medium', 'low']),
        evidence,
        fix: text,
        effects: list(text),
        permanent: flag.optional(),
      }),
    ),
    unchecked: list(text),
  }),
);

export const backups = named<Api.Backups>(
  'Backups',
  z.object({
    place: text.nullable(),
    schedule: text.nullable(),
    backups: list(z.object({ file: text, createdAt: time, encrypted: flag })),
    findings,
  }),
);

export const certificates = named<Api.Certificates>(
  'Certificates',
  z.object({
    name: text,
    ok: flag,
    certificates: list(
      z.object({
        machine: text.nullable(),
        name: text,
        path: text.nullable(),
        kind: z.enum(['authority', 'certificate', 'automatic', 'self-signed']),
        subject: text.nullable(),
        notAfter: text.nullable(),
        daysLeft: z.int().nullable(),
        status: z.enum(['valid', 'expiring', 'expired', 'unreadable']),
      }),
    ),
    findings,
  }),
);

export const spec = named<Api.StoredSpec>(
  'Spec',
  z.object({ cluster: z.unknown().describe('See /schema.'), yaml: text }),
);

export const validation = named<Api.Validation>(
  'Validation',
  z.object({
    ok: flag,
    findings,
    name: text.nullable(),
    format: z.enum(['slipway', 'eksa', 'kubeone', 'capi', 'cse']).nullable(),
    spec: spec.nullable(),
  }),
);

export const plan = named<Api.PlanResult>(
  'Plan',
  z.object({ ok: flag, name: text.nullable(), exists: flag, findings, changes, plan: text.nullable() }),
);

const state = z.enum(['running', 'waiting', 'succeeded', 'failed', 'cancelled', 'interrupted']);
const check = z.object({ name: text, status: z.enum(['passed', 'failed', 'skipped', 'unknown']), detail: text });
const proof = named<Api.Proof>('Proof', z.object({ ok: flag, checks: list(check), warnings: findings }));

export const operation = named<Api.Operation>(
  'Operation',
  z.object({
    id: text,
    kind: z.enum([
      'apply',
      'delete',
      'start',
      'stop',
      'verify',
      'backup',
      'renew-certificates',
      'restore',
      'reboot',
      'replace',
    ]),
    cluster: text,
    user: text,
    state,
    startedAt: time,
    endedAt: time.nullable(),
    question: z.object({ id: text, text, changes, expiresAt: time }).nullable(),
    result: z.object({ changes: changes.optional(), proof: proof.optional(), backup: text.optional() }).nullable(),
    failure: errorBody.nullable(),
  }),
);
export const operations = z.object({ operations: list(operation) });

const at = { time: z.number().describe('Milliseconds since the epoch.') };
const step = { ...at, step: text, title: text, subject };
export const streamItem = named<Api.StreamItem>(
  'Event',
  z.discriminatedUnion('type', [
    z.object({ type: z.literal('step-started'), ...step }),
    z.object({ type: z.literal('step-progress'), ...step, detail: text }),
    z.object({ type: z.literal('step-retrying'), ...step, detail: text, attempt: z.int() }),
    z.object({ type: z.literal('step-finished'), ...step, durationMs: z.number() }),
    z.object({ type: z.literal('step-failed'), ...step, durationMs: z.number(), finding }),
    z.object({ type: z.literal('step-cancelled'), ...step }),
    z.object({ type: z.literal('note'), ...at, message: text }),
    z.object({ type: z.literal('bundle-saved'), ...at, path: text }),
    z.object({ type: z.literal('finding'), ...at, finding }),
    z.object({ type: z.literal('operation'), ...at, operation }),
  ]),
);

export const audit = z.object({
  entries: list(
    named<Api.AuditEntry>(
      'AuditEntry',
      z.object({
        time,
        user: text.nullable(),
        tenant: text.nullable(),
        address: text.nullable(),
        action: text,
        outcome: z.union([z.int(), state]),
        cluster: text.optional(),
        operation: text.optional(),
        detail: text.optional(),
      }),
    ),
  ),
});
