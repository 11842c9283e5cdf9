import type { Task } from '../../../engine/step.ts';
import { waitUntil } from '../../../engine/wait.ts';
import { ApiClient, type Reply, type Tls } from '../../../guest/http.ts';
import { codeOf, messageOf, type SlipwayError } from '../../../model/error.ts';
import { machineSubject } from '../../../model/finding.ts';
import { httpsUrl } from '../../../util/address.ts';
import { within } from '../../../util/deadline.ts';
import { Once } from '../../../util/once.ts';
import type { Environment } from '../../../util/process.ts';
import type { BmcSettings } from './bmc.ts';
import { bmcError, loginRefused, silent } from './errors.ts';
import { type Collection, type Fault, pathOf, type ServiceRoot } from './redfish-resources.ts';

export interface RedfishSettings extends BmcSettings {
  readonly tls: Tls;
  readonly system?: string | undefined;
  readonly env: Environment;
}

interface Login {
  readonly headers: Readonly<Record<string, string>>;
  readonly location?: string | undefined;
}

interface Call {
  readonly method?: 'GET' | 'POST' | 'PATCH' | 'DELETE';
  readonly path: string;
  readonly json?: object;
  readonly headers?: Readonly<Record<string, string>>;
  readonly timeoutMs?: number;
  readonly repeatable?: boolean;
}

const ROOT = '/redfish/v1/';
const GREETING_MS = 10_000;
/** A slow BMC takes most of a minute over a login or an ISO. */
const PATIENCE_MS = 90_000;
const BUSY_DEADLINE_MS = 120_000;
const BUSY_POLL_MS = 1000;
/** How iDRAC and iLO say "not yet". */
const BUSY = /SYS518|InvalidOperationForSystemState|UnableToModifyDuringSystemPOST/;

function parse<T>({ text }: Reply): T | undefined {
  try {
    const value: unknown = JSON.parse(text);
    return value && typeof value === 'object' ? (value as T) : undefined;
  } catch {
    return undefined;
  }
}

/** What an error reply says, with its message ids and the properties that it blames. */
export function faultOf(reply: Reply): string {
  const { error } = parse<Fault>(reply) ?? {};
  const details = [error?.['@Message.ExtendedInfo'] ?? []]
    .flat()
    .flatMap(({ MessageId, Message, RelatedProperties = [] }) => [MessageId, Message, ...RelatedProperties]);
  return [`HTTP ${reply.status}`, ...(details.length > 0 ? details : [error?.message])].filter(Boolean).join(' ');
}

/** Requests to one Redfish service, under one login. */
export class RedfishSession {
  readonly settings: RedfishSettings;
  readonly #client: ApiClient;
  readonly #root = new Once<ServiceRoot>();
  #logins = new Once<Login>();
  #login: Login | undefined;
  /** Kept, so that a wrong password costs the account one failure. */
  #refusal: SlipwayError | undefined;

  constructor(settings: RedfishSettings) {
    this.settings = settings;
    const { machine, env, tls } = settings;
    this.#client = new ApiClient({ service: `The BMC of ${machine}`, env, tls, subject: machineSubject(machine) });
  }

  /** Needs no login. */
  root(signal: AbortSignal): Promise<ServiceRoot> {
    return this.#root.get('', async () => {
      const reply = await this.#send({ path: ROOT, timeoutMs: GREETING_MS }, signal);
      const root = reply.ok ? parse<ServiceRoot>(reply) : undefined;
      if (!root?.Systems) throw silent(this.settings, 'Redfish', `GET ${ROOT}: HTTP ${reply.status}, and no systems`);
      return root;
    });
  }

  async get<T>(path: string, signal: AbortSignal): Promise<T> {
    const reply = this.require(await this.#call({ path }, signal), `show ${path}`);
    const resource = parse<T>(reply);
    if (!resource) throw silent(this.settings, 'Redfish', `GET ${path}: the reply is not JSON`);
    return resource;
  }

  async members(path: string | undefined, signal: AbortSignal): Promise<string[]> {
    const members: string[] = [];
    const pages = new Set(path ? [path] : []);
    for (const page of pages) {
      const { Members = [], 'Members@odata.nextLink': next } = await this.get<Collection>(page, signal);
      members.push(...Members.flatMap((member) => pathOf(member) ?? []));
      if (next) pages.add(next);
    }
    return members;
  }

  post(path: string, json: object, task: Task): Promise<Reply> {
    return this.#whenReady(task, () => this.#call({ method: 'POST', path, json }, task.signal));
  }

  /** Firmware that refuses its own ETag takes it without `W/`, or takes none. */
  patch(path: string, json: object, task: Task): Promise<Reply> {
    return this.#whenReady(task, async () => {
      const current = await this.#call({ path }, task.signal);
      const etag = current.header('etag') ?? parse<{ '@odata.etag'?: string }>(current)?.['@odata.etag'];
      let reply = current;
      for (const candidate of new Set([etag, etag?.replace(/^W\//, ''), undefined])) {
        const headers = candidate === undefined ? undefined : { 'if-match': candidate };
        reply = await this.#call({ method: 'PATCH', path, json, headers }, task.signal);
        if (reply.status !== 412) break;
      }
      return reply;
    });
  }

  /** Throws unless the reply is a success. `what` continues "refused to". */
  require(reply: Reply, what: string): Reply {
    if (reply.ok) return reply;
    const evidence = [{ source: 'Redfish', text: faultOf(reply).replaceAll(this.settings.password, '***') }];
    if (reply.status === 403) {
      const fix =
        'Give the user the Operator role, with virtual media if you use it, and check the licence of the BMC.';
      throw bmcError(this.settings, `does not let this user ${what}.`, { code: 'BMC_FORBIDDEN', evidence, fix });
    }
    // A changed ETag passes, as does a BMC that is restarting.
    const transient = [412, 428, 429].includes(reply.status) || reply.status >= 500;
    const fix = "Look in the BMC's event log, or restart the BMC, then repeat the command.";
    throw bmcError(this.settings, `refused to ${what}.`, { code: 'BMC_REFUSED', evidence, fix, transient });
  }

  async close(): Promise<void> {
    const { location: path, headers } = this.#login ?? {};
    const signal = within(new AbortController().signal, GREETING_MS);
    this.#forget();
    if (path) await this.#send({ method: 'DELETE', path, headers }, signal).catch(() => undefined);
    await this.#client.close();
  }

  async #whenReady(task: Task, attempt: () => Promise<Reply>): Promise<Reply> {
    const deadline = Date.now() + BUSY_DEADLINE_MS;
    let last: Promise<Reply> | undefined;
    const busy = async (): Promise<string | undefined> => {
      last = attempt();
      // A failure is thrown below: whether to send a change again is for a caller that has looked at the state.
      const reply = await last.catch(() => undefined);
      const isBusy = reply && !reply.ok && BUSY.test(reply.text) && Date.now() < deadline;
      return isBusy ? `the BMC is not ready: ${faultOf(reply)}` : undefined;
    };
    await waitUntil(task, busy, BUSY_POLL_MS);
    return last as Promise<Reply>;
  }

  async #call(call: Call, signal: AbortSignal, isFresh = false): Promise<Reply> {
    if (this.#refusal) throw this.#refusal;
    const login = await this.#logins.get('', async () => (this.#login = await this.#logIn(signal)));
    const reply = await this.#send({ ...call, headers: { ...call.headers, ...login.headers } }, signal);
    if (reply.status !== 401) return reply;
    if (isFresh || login.headers['authorization']) throw this.#refuse(reply);
    if (this.#login === login) this.#forget();
    return this.#call(call, signal, true);
  }

  async #logIn(signal: AbortSignal): Promise<Login> {
    const { username, password } = this.settings;
    const path = pathOf((await this.root(signal)).Links?.Sessions);
    if (path) {
      const reply = await this.#send(
        { method: 'POST', path, json: { UserName: username, Password: password }, repeatable: true },
        signal,
      );
      if (reply.status === 401) throw this.#refuse(reply);
      const token = reply.header('x-auth-token');
      const location = reply.header('location') ?? pathOf(parse(reply));
      if (reply.ok && token) return { headers: { 'x-auth-token': token }, location };
    }
    // Also for a BMC whose few sessions are all taken.
    return { headers: { authorization: `Basic ${Buffer.from(`${username}:${password}`).toString('base64')}` } };
  }

  #forget(): void {
    this.#logins = new Once();
    this.#login = undefined;
  }

  #refuse(reply: Reply): SlipwayError {
    return (this.#refusal = loginRefused(this.settings, 'Redfish', `HTTP ${reply.status}`));
  }

  async #send({ path, headers, ...rest }: Call, signal: AbortSignal): Promise<Reply> {
    const { address, port = 443 } = this.settings;
    // Only the path of a link is used, so that no reply can send the login to another host.
    const { pathname, search } = new URL(path, httpsUrl(address, port));
    const url = `${httpsUrl(address, port)}${pathname}${search}`;
    const usual = { accept: 'application/json', 'odata-version': '4.0', connection: 'close' };
    try {
      return await this.#client.send(
        { url, headers: { ...usual, ...headers }, timeoutMs: PATIENCE_MS, ...rest },
        signal,
      );
    } catch (error) {
      signal.throwIfAborted();
      if (codeOf(error) === 'PROVIDER_UNREACHABLE') throw silent(this.settings, 'Redfish', messageOf(error));
      if (codeOf(error) !== 'PROVIDER_UNTRUSTED' || this.settings.tls.thumbprint) throw error;
      throw bmcError(this.settings, 'has a certificate that is not trusted.', {
        code: 'BMC_UNTRUSTED',
        evidence: [{ source: 'Redfish', text: messageOf(error) }],
        fix: 'Give its CA as bmc.caFile or $BMC_CA_FILE, or its bmc.thumbprint. To go unchecked, set bmc.insecureSkipVerify or BMC_INSECURE=true.',
      });
    }
  }
}
