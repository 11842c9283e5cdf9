import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import * as z from 'zod';
import type { Context } from '../operations/context.ts';
import { decodeText } from '../util/text.ts';
import type { ErrorBody } from './api-types.ts';
import { checked, refusal } from './errors.ts';
import { type Authenticate, authenticator, type Principal, requireRole } from './identity.ts';
import type { Call, Note, Route, Services, Workspace } from './route.ts';
import { shownTo } from './shown.ts';

const WORK_MS = 600_000;
const NO_QUERY = z.strictObject({});

interface Visit {
  readonly note: Note;
  readonly controller: AbortController;
  principal?: Principal;
  workspace?: Workspace;
  recorded?: boolean;
}

type Params = Call<unknown, unknown>['params'] & { readonly tenant?: string };
type Limiter = ReturnType<FastifyInstance['createRateLimit']>;

function bodyFor({ body: schema, takesFile }: Route, { body }: FastifyRequest): unknown {
  if (!schema) return undefined;
  const text = decodeText((body as Buffer | undefined) ?? '', 'The body');
  if (takesFile) return text;
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    throw refusal(
      'REQUEST_INVALID',
      'The body is not JSON.',
      'Send JSON. Only POST .../clusters takes a file as it is.',
    );
  }
  return checked(schema, value, 'body');
}

/** Every route goes through here: its token, rate and role are checked before its body is read, and it is audited. */
export class Gate {
  readonly #services: Services;
  readonly #authenticate: Authenticate;
  readonly #byUser: Limiter;
  readonly #byAddress: Limiter;
  readonly #visits = new WeakMap<FastifyRequest, Visit>();
  readonly #open = new Map<Workspace, number>();

  constructor(app: FastifyInstance, services: Services) {
    const { config, oidc } = services;
    this.#services = services;
    this.#authenticate = authenticator(config.tokens, oidc && ((token) => oidc.verify(token)));
    const keyGenerator = (request: FastifyRequest): string => this.#visits.get(request)?.principal?.name ?? '';
    this.#byUser = app.createRateLimit({ max: config.limits.requestsPerMinute, timeWindow: 60_000, keyGenerator });
    this.#byAddress = app.createRateLimit({ max: config.limits.anonymousRequestsPerMinute, timeWindow: 60_000 });
  }

  async admit({ access }: Route, request: FastifyRequest, reply: FastifyReply): Promise<void> {
    const visit: Visit = { note: {}, controller: new AbortController() };
    this.#visits.set(request, visit);
    reply.raw.once('close', () =>
      visit.controller.abort(refusal('REQUEST_INVALID', 'The client has gone.', 'Repeat the request.')),
    );
    try {
      if (access !== 'public') visit.principal = await this.#authenticate(request.headers.authorization);
    } finally {
      await this.#pace(visit.principal ? this.#byUser : this.#byAddress, request, reply);
    }
    if (!visit.principal || access === 'public' || access === 'signed-in') return;
    const { tenant = '' } = request.params as Params;
    requireRole(visit.principal, tenant, access);
    visit.workspace = this.#services.workspaces.get(tenant) as Workspace;
    this.#occupy(visit.workspace, visit.controller.signal);
  }

  async handle(route: Route, request: FastifyRequest, reply: FastifyReply): Promise<unknown> {
    const { principal, workspace, note, controller } = this.#visits.get(request) as Visit;
    const { signal } = controller;
    const services = this.#services;
    const [query, body] = [checked(route.query ?? NO_QUERY, request.query, 'query'), bodyFor(route, request)];
    if (route.method === 'POST') await services.audit.check();
    const call = { services, request, reply, principal, params: request.params as Params, body, query, note, signal };
    const context = (): Promise<Context> | undefined => workspace?.tenant.context({ signal });
    const expire = (): void =>
      controller.abort(refusal('TIMEOUT', 'The request has taken too long.', 'Check the machines, and repeat it.'));
    const deadline = setTimeout(expire, WORK_MS);
    try {
      const answer = await route.handle({ ...call, ...workspace, context } as never);
      reply.code(route.status ?? 200).type(route.produces ?? 'application/json');
      return route.produces ? answer : this.#json(request, answer);
    } catch (error) {
      throw signal.aborted ? signal.reason : error;
    } finally {
      clearTimeout(deadline);
    }
  }

  /** The text of an error's answer. */
  failed(request: FastifyRequest, body: ErrorBody): string {
    const visit = this.#visits.get(request);
    if (visit) visit.note.detail = body.error.code;
    return this.#json(request, body);
  }

  /** Runs before the answer is sent, so no credential leaves without an entry. What any viewer may read gets none. */
  async record({ name, access }: Route, request: FastifyRequest, { statusCode }: FastifyReply): Promise<void> {
    const visit = this.#visits.get(request);
    if (!visit || visit.recorded || statusCode === 429) return;
    const { note, principal } = visit;
    const isNoted =
      note.user !== undefined || note.detail === 'probe' || (statusCode === 302 && note.detail !== undefined);
    if (access !== 'operator' && statusCode !== 401 && statusCode !== 403 && !isNoted) return;
    visit.recorded = true;
    const { tenant = '', cluster } = request.params as Partial<Params>;
    const recording = this.#services.audit.record({
      user: principal?.name ?? null,
      tenant: this.#services.workspaces.has(tenant) ? tenant : null,
      address: request.ip ?? null,
      action: name,
      outcome: statusCode,
      cluster,
      ...note,
    });
    await (statusCode < 400 ? recording : recording.catch(this.#services.report));
  }

  #json(request: FastifyRequest, value: unknown): string {
    const workspace = this.#visits.get(request)?.workspace;
    return workspace ? shownTo(workspace, value) : JSON.stringify(value);
  }

  async #pace(limiter: Limiter, request: FastifyRequest, reply: FastifyReply): Promise<void> {
    const verdict = await limiter(request);
    if (verdict.isAllowed || !verdict.isExceeded) return;
    reply.header('retry-after', verdict.ttlInSeconds);
    throw refusal(
      'RATE_LIMITED',
      `More than ${verdict.max} requests have come in a minute.`,
      `Wait ${verdict.ttlInSeconds} seconds.`,
    );
  }

  #occupy(workspace: Workspace, closed: AbortSignal): void {
    const { openRequests } = this.#services.config.limits;
    const count = (): number => this.#open.get(workspace) ?? 0;
    closed.throwIfAborted();
    if (count() >= openRequests)
      throw refusal(
        'TENANT_BUSY',
        `The tenant has ${openRequests} requests open, which is its limit.`,
        'Close some event streams, or wait.',
      );
    this.#open.set(workspace, count() + 1);
    closed.addEventListener('abort', () => this.#open.set(workspace, count() - 1));
  }
}
