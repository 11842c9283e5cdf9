import type { FastifyReply, FastifyRequest } from 'fastify';
import type * as z from 'zod';
import type { Context } from '../operations/context.ts';
import type { AuditEntry, TenantRole } from './api-types.ts';
import type { Audit } from './audit.ts';
import type { Config } from './config.ts';
import type { Principal } from './identity.ts';
import type { Oidc } from './oidc.ts';
import type { Runs } from './runs.ts';
import type { Tenant } from './tenant.ts';
import type { Uploads } from './uploads.ts';

export const API = '/api/v1';

export interface Workspace {
  readonly tenant: Tenant;
  readonly uploads: Uploads;
  readonly runs: Runs;
}

export interface Services {
  readonly config: Config;
  readonly audit: Audit;
  readonly oidc: Oidc | undefined;
  readonly workspaces: ReadonlyMap<string, Workspace>;
  readonly routes: readonly Route[];
  report(error: unknown): void;
}

/** What the audit log will say of a request. A handler adds what only it knows. */
export type Note = { -readonly [K in 'user' | 'cluster' | 'operation' | 'detail']?: AuditEntry[K] };

export interface Call<Body, Query> {
  readonly services: Services;
  readonly request: FastifyRequest;
  readonly reply: FastifyReply;
  readonly principal: Principal | undefined;
  readonly params: Readonly<Record<'cluster' | 'id' | 'provider', string>>;
  readonly body: Body;
  readonly query: Query;
  readonly note: Note;
  /** Aborts when the client has gone. */
  readonly signal: AbortSignal;
}

export interface TenantCall<Body, Query> extends Call<Body, Query>, Workspace {
  readonly principal: Principal;
  /** For work that ends with the request. */
  context(): Promise<Context>;
}

interface Description<Body, Query> {
  /** OpenAPI's operationId, and the audit log's action. */
  readonly name: string;
  readonly method: 'GET' | 'POST';
  readonly path: string;
  readonly summary: string;
  readonly body?: z.ZodType<Body>;
  /** The body is a file as it is, not JSON. */
  readonly takesFile?: boolean;
  readonly query?: z.ZodType<Query>;
  readonly status?: number;
  /** Of an answer that is not JSON. */
  readonly produces?: string;
}

export type Route = Description<unknown, unknown> & { readonly answer?: z.ZodType } & (
    | { readonly access: 'public' | 'signed-in'; handle(call: Call<unknown, unknown>): unknown }
    | { readonly access: TenantRole; handle(call: TenantCall<unknown, unknown>): unknown }
  );

interface Definition<Access, Given, Answer> {
  readonly access: Access;
  readonly answer?: z.ZodType<Answer>;
  handle(call: Given): NoInfer<Answer> | Promise<NoInfer<Answer>>;
}

export const route = <Body, Query, Answer>(
  given: Description<Body, Query> & Definition<'public' | 'signed-in', Call<Body, Query>, Answer>,
): Route => given as Route;

/** Its path begins after the tenant's, and it is refused to all who lack the role in that tenant. */
export const tenantRoute = <Body, Query, Answer>(
  given: Description<Body, Query> & Definition<TenantRole, TenantCall<Body, Query>, Answer>,
): Route => ({ ...given, path: `/tenants/:tenant${given.path}` }) as Route;
