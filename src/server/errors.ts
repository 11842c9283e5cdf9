import type * as z from 'zod';
import { findingOf, SlipwayError } from '../model/error.ts';
import { describePath } from '../spec/fault.ts';
import type { Path } from '../util/yaml.ts';
import type { ErrorBody } from './api-types.ts';

const STATUSES = {
  REQUEST_INVALID: 400,
  UNAUTHENTICATED: 401,
  TENANT_FORBIDDEN: 403,
  ROLE_FORBIDDEN: 403,
  NOT_FOUND: 404,
  CLUSTER_NOT_FOUND: 404,
  CLUSTER_LOCKED: 409,
  CLUSTER_NOT_CREATED: 409,
  PLAN_STALE: 409,
  QUESTION_STALE: 409,
  OPERATION_ENDED: 409,
  REQUEST_TOO_LARGE: 413,
  RATE_LIMITED: 429,
  TENANT_BUSY: 429,
  AUDIT_UNWRITABLE: 500,
  UNEXPECTED: 500,
  OIDC_UNAVAILABLE: 503,
  SERVER_STOPPING: 503,
  TIMEOUT: 504,
} as const;

export const refusal = (code: keyof typeof STATUSES, message: string, fix: string): SlipwayError =>
  new SlipwayError(message, { code, fix, subject: { kind: 'Server', name: 'slipway' } });

/** The text of a bug stays on the server. */
export function reported(error: unknown, report: (error: unknown) => void): SlipwayError {
  if (error instanceof SlipwayError) return error;
  report(error);
  return refusal('UNEXPECTED', 'The server has failed.', "Repeat the request. The server's log says what went wrong.");
}

/** What is left is a failure of the machines or the services behind the server. */
export function statusOf(error: unknown): number {
  if (!(error instanceof SlipwayError)) return 500;
  return (STATUSES as Record<string, number>)[error.code] ?? (error.badInput ? 422 : 502);
}

export const bodyOf = (error: unknown): ErrorBody => ({
  error: findingOf(error),
  findings: error instanceof SlipwayError ? error.findings : [findingOf(error)],
});

export const complaintOf = ({ path, message }: { path: readonly PropertyKey[]; message: string }): string =>
  `${path.length > 0 ? `${describePath(path as Path)}: ` : ''}${message.slice(0, 300)}`;

export function checked<T>(schema: z.ZodType<T>, value: unknown, part: string): T {
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  const complaints = parsed.error.issues.slice(0, 5).map(complaintOf).join('; ');
  throw refusal('REQUEST_INVALID', `The ${part} is not valid. ${complaints}.`, 'See /api/v1/openapi.json.');
}
