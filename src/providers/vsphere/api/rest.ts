import type { ApiClient, Call } from '../../../guest/http.ts';
import type { ProviderContext } from '../../provider.ts';
import { loginOf, serverOf, SUBJECT } from '../settings.ts';
import { faultOf } from './faults.ts';
import { Session } from './session.ts';

const SESSION = 'cis/session';
const FAULTS: Readonly<Record<number, string>> = { 401: 'unauthenticated', 403: 'unauthorized', 404: 'not_found' };

export interface RestCall extends Omit<Call, 'url'> {
  /** Below /rest/com/vmware, unless it starts with a slash. */
  readonly path: string;
  /** Completes "refused to ...". */
  readonly purpose: string;
}

/** The path of one object, or of an action on it. Ids keep their colons, as in govmomi. */
export const pathOf = (kind: string, id: string, action?: string): string =>
  `${kind}/id:${encodeURIComponent(id).replaceAll('%3A', ':')}${action ? `?~action=${action}` : ''}`;

/** All that vCenter says in an error, at whatever depth. */
export function messagesIn(value: unknown): string[] {
  if (typeof value !== 'object' || value === null) return [];
  return 'default_message' in value ? [String(value.default_message)] : Object.values(value).flatMap(messagesIn);
}

function bodyOf(text: string): { type?: string } {
  try {
    return (JSON.parse(text) as { type?: string } | null) ?? {};
  } catch {
    return {};
  }
}

/** The vSphere Automation API, for tags and content libraries. It has a session of its own. */
export class Rest {
  readonly #context: ProviderContext;
  readonly #http: ApiClient;
  readonly #session: Session<string>;

  constructor(context: ProviderContext, http: ApiClient, lifetime: AbortSignal) {
    this.#context = context;
    this.#http = http;
    this.#session = new Session(async () => {
      const { user, password } = await loginOf(context);
      const authorization = `Basic ${Buffer.from(`${user}:${password}`).toString('base64')}`;
      const headers = { authorization, 'vmware-use-header-authn': 'true' };
      return this.#send(
        { path: SESSION, method: 'POST', headers, purpose: 'accept the login', repeatable: true },
        lifetime,
      );
    });
  }

  call<T = unknown>(call: RestCall, signal: AbortSignal): Promise<T> {
    const send = (id: string): Promise<T> =>
      this.#send({ ...call, headers: { ...call.headers, 'vmware-api-session-id': id } }, signal);
    return this.#session.use(send, (error) => faultOf(error) === 'unauthenticated', signal);
  }

  async list(call: RestCall, signal: AbortSignal): Promise<string[]> {
    return (await this.call<string[] | null | undefined>({ repeatable: true, ...call }, signal)) ?? [];
  }

  close(signal: AbortSignal): Promise<void> {
    const call = { path: SESSION, method: 'DELETE', purpose: 'end the session', repeatable: false };
    return this.#session.end((id) => this.#send({ ...call, headers: { 'vmware-api-session-id': id } }, signal));
  }

  async #send<T>({ path, purpose, ...call }: RestCall, signal: AbortSignal): Promise<T> {
    const url = new URL(path.startsWith('/') ? path : `/rest/com/vmware/${path}`, serverOf(this.#context).origin);
    const headers = {
      accept: 'application/json',
      ...(call.method === 'POST' && { 'content-type': 'application/json' }),
    };
    const method = call.method ?? (call.json === undefined ? 'GET' : 'POST');
    const reply = await this.#http.send({ ...call, url, method, headers: { ...headers, ...call.headers } }, signal);
    if (reply.ok) return (reply.text.trim() && !call.body ? reply.json<{ value?: T }>().value : undefined) as T;
    const body = bodyOf(reply.text);
    const fault = body.type?.split('.').at(-1) ?? FAULTS[reply.status];
    const detail = messagesIn(body).join(' ') || fault;
    throw this.#http.refusal(reply, purpose, detail, { subject: SUBJECT, cause: { fault } });
  }
}
