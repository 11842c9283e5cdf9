import { ApiClient, type Reply, tlsOf } from '../../guest/http.ts';
import type { SlipwayError } from '../../model/error.ts';
import { Once } from '../../util/once.ts';
import { quoted } from '../../util/text.ts';
import type { ProviderContext } from '../provider.ts';
import { logIn, reasonOf, type Session } from './keystone.ts';
import { type Login, loginOf, type Settings } from './login.ts';
import { failure, SUBJECT } from './names.ts';
import type { Kind, Service } from './resources.ts';

/** Queens: the first in which a server gets its tags as it is created. */
const MICROVERSION = '2.52';
/** Stein: the first in which a server's volumes may be given a type. */
export const WITH_VOLUME_TYPES = '2.67';
const PLACE_KEY = 'openstack/place';
const LOGINS = 3;
const RELISTINGS = 10;

export type Query = Readonly<Record<string, string>>;

export interface Request {
  readonly service: Service;
  readonly path: string;
  /** Completes "OpenStack refused to ...". */
  readonly purpose: string;
  readonly method?: 'GET' | 'POST' | 'PUT' | 'DELETE';
  readonly query?: Query;
  readonly json?: object;
  readonly repeatable?: boolean;
  readonly microversion?: string;
  /** Statuses that are an answer, and no error. */
  readonly accept?: readonly number[];
}

type Page = Record<string, unknown> & { readonly next?: string };

/** The services of one project in one region. */
export class Api {
  readonly #context: ProviderContext;
  readonly #settings: Settings;
  readonly #logins = new Once<{ login: Login; client: ApiClient }>();
  readonly #sessions = new Once<Session>();
  #client: ApiClient | undefined;
  /** Counts the tokens that have expired. */
  #expired = 0;

  constructor(context: ProviderContext, settings: Settings) {
    this.#context = context;
    this.#settings = settings;
  }

  async login(): Promise<Login> {
    return (await this.#open()).login;
  }

  session(signal: AbortSignal): Promise<Session> {
    return this.#sessions.get(String(this.#expired), async () => {
      const { client, login } = await this.#open();
      const session = await logIn(client, login, signal);
      const pinned = this.#context.recall(PLACE_KEY);
      // Elsewhere the cluster's servers would seem to be gone.
      if (pinned && pinned !== placeOf(session)) {
        throw failure(
          'PROJECT_MISMATCH',
          `The cluster is in the ${pinned}, but the login leads to the ${placeOf(session)} (${quoted(session.project.name)}).`,
          "Use the credentials and the region of the cluster's project: check OS_CLOUD and the other OS_* variables.",
        );
      }
      return session;
    });
  }

  /** From now on, a login that leads to another project or region is refused. */
  async pin(signal: AbortSignal): Promise<void> {
    if (!this.#context.recall(PLACE_KEY)) await this.#context.remember(PLACE_KEY, placeOf(await this.session(signal)));
  }

  async has(service: Service, signal: AbortSignal): Promise<boolean> {
    return service in (await this.session(signal)).roots;
  }

  async send(request: Request, signal: AbortSignal): Promise<Reply> {
    const { service, path, purpose, method, query, json, repeatable, microversion = MICROVERSION } = request;
    const { client } = await this.#open();
    for (let attempt = 1; ; attempt++) {
      const expired = this.#expired;
      const { token, roots, region } = await this.session(signal);
      if (!roots[service]) {
        const message = `The cloud has no ${service} service in the region ${quoted(region)}, and it is needed to ${purpose}.`;
        throw failure('SERVICE_MISSING', message, 'Check `openstack catalog list`.');
      }
      const headers = {
        accept: 'application/json',
        'x-auth-token': token,
        ...(service === 'compute' && { 'openstack-api-version': `compute ${microversion}` }),
      };
      const url = `${roots[service]}/${path}${query ? `?${new URLSearchParams(query)}` : ''}`;
      const reply = await client.send({ url, method, headers, json, repeatable }, signal);
      if (reply.ok || request.accept?.includes(reply.status)) return reply;
      if (reply.status !== 401 || attempt === LOGINS) throw refusalOf(client, reply, request);
      this.#expired = Math.max(this.#expired, expired + 1);
    }
  }

  async list<T>({ service, path, singular, noun, detail }: Kind<T>, query: Query, signal: AbortSignal): Promise<T[]> {
    const request = { service, path: detail ? `${path}/detail` : path, purpose: `list the ${noun}s` };
    const items: T[] = [];
    let relistings = 0;
    for (let paging: Query = {}; ;) {
      const accept = paging.marker && relistings < RELISTINGS ? [400, 404] : [];
      const reply = await this.send({ ...request, query: { ...query, ...paging }, accept }, signal);
      if (!reply.ok) {
        // The last item of the page before has been deleted meanwhile.
        [paging, items.length] = [{}, 0];
        relistings++;
        continue;
      }
      const page = reply.json<Page>();
      const found = page[`${singular}s`];
      if (!Array.isArray(found)) throw invalid(reply, `a list of ${noun}s`);
      items.push(...(found as T[]));
      const links = page[`${singular}s_links`] as { rel: string; href: string }[] | undefined;
      const next = page.next ?? links?.find(({ rel }) => rel === 'next')?.href;
      // Behind a proxy, a link often names a host that cannot be reached, so only its marker is taken.
      const marker = next && new URL(next, reply.url).searchParams.get('marker');
      if (!marker || marker === paging.marker || found.length === 0) return items;
      paging = { marker };
    }
  }

  /** Nothing only if the service says that there is none. */
  async get<T>({ service, path, singular, noun }: Kind<T>, id: string, signal: AbortSignal): Promise<T | undefined> {
    const request = { service, path: `${path}/${encodeURIComponent(id)}`, purpose: `show the ${noun} ${id}` };
    const reply = await this.send({ ...request, accept: [404] }, signal);
    if (!reply.ok) return undefined;
    return service === 'image' ? reply.json<T>() : itemIn<T>(reply, singular);
  }

  /** Sent once: after a transient error the resource may or may not exist. */
  async create<T>(kind: Kind<T>, fields: object, signal: AbortSignal, more: Partial<Request> = {}): Promise<T> {
    const { service, path, singular, noun } = kind;
    const purpose = 'name' in fields ? `create the ${noun} ${String(fields.name)}` : `create a ${noun}`;
    const json = { [singular]: fields, ...more.json };
    return itemIn<T>(await this.send({ service, path, purpose, method: 'POST', ...more, json }, signal), singular);
  }

  async update<T>(
    { service, path, singular, noun }: Kind<T>,
    id: string,
    fields: object,
    signal: AbortSignal,
  ): Promise<T> {
    const request = { service, path: `${path}/${id}`, purpose: `change the ${noun} ${id}` };
    return itemIn<T>(await this.send({ ...request, method: 'PUT', json: { [singular]: fields } }, signal), singular);
  }

  async remove({ service, path, noun }: Kind<unknown>, id: string, signal: AbortSignal, query?: Query): Promise<void> {
    const request = { service, path: `${path}/${id}`, purpose: `delete the ${noun} ${id}` };
    await this.send({ ...request, method: 'DELETE', query, accept: [404] }, signal);
  }

  async close(): Promise<void> {
    await this.#client?.close();
  }

  #open(): Promise<{ login: Login; client: ApiClient }> {
    return this.#logins.get('', async () => {
      const [{ env, secret }, settings] = [this.#context, this.#settings];
      const login = await loginOf({ settings, env, secret, ca: tlsOf(this.#context, settings).ca });
      this.#client = new ApiClient({ service: 'OpenStack', env, tls: login.tls, subject: SUBJECT });
      return { login, client: this.#client };
    });
  }
}

const placeOf = ({ project, region }: Session): string => `project ${project.id} of the region ${region}`;

const invalid = (reply: Reply, what: string): SlipwayError =>
  failure(
    'PROVIDER_REPLY_INVALID',
    `${reply.url.origin}${reply.url.pathname} did not answer with ${what}.`,
    'Check `openstack catalog list`, and that no proxy answers in its place.',
  );

function itemIn<T>(reply: Reply, key: string): T {
  const item = reply.json<Record<string, T | undefined>>()[key];
  if (!item) throw invalid(reply, `a ${key}`);
  return item;
}

function refusalOf(
  client: ApiClient,
  reply: Reply,
  { purpose, service, microversion = MICROVERSION }: Request,
): SlipwayError {
  const reason = reasonOf(reply);
  const refusal = (problem?: Parameters<ApiClient['refusal']>[3]): SlipwayError =>
    client.refusal(reply, purpose, reason, problem);
  // Nova and Octavia say 403, Neutron 409 and Cinder 413.
  if ([403, 409, 413].includes(reply.status) && /quota (exceeded|has been met)/i.test(reason)) {
    const fix = "Free some in the project, or have the cloud's operator raise the quota. Then repeat the command.";
    return refusal({ code: 'QUOTA_EXCEEDED', fix });
  }
  if (reply.status === 406 && service === 'compute') {
    const fix =
      microversion === MICROVERSION
        ? 'Slipway needs OpenStack Queens or later.'
        : 'Remove the disk types, which need OpenStack Stein or later.';
    return refusal({ code: 'PROVIDER_TOO_OLD', fix });
  }
  // Something else is under way, or has not let go yet.
  const isBusy = reply.status === 409 && !/already allocated|no more IP addresses|is locked/i.test(reason);
  return refusal(isBusy ? { code: 'PROVIDER_CONFLICT', transient: true } : undefined);
}
