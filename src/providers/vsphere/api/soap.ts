import type { ApiClient, Reply } from '../../../guest/http.ts';
import { SlipwayError } from '../../../model/error.ts';
import type { ProviderContext } from '../../provider.ts';
import { FIELD, loginOf, serverOf, SUBJECT } from '../settings.ts';
import { faultError, faultOf } from './faults.ts';
import { Session } from './session.ts';
import { encode, encodeFields, type Fields, parseXml, Ref, type Xml } from './xml.ts';

/** Every vCenter answers the first call in this version. Later calls use its own. */
const FIRST_VERSION = '6.5';
const TIMEOUT_MS = 120_000;
const NAMESPACES = [
  'xmlns:soapenv="http://schemas.xmlsoap.org/soap/envelope/"',
  'xmlns:xsd="http://www.w3.org/2001/XMLSchema"',
  'xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"',
].join(' ');

export interface Login {
  /** The service content: the managers, the root folder and the version. */
  readonly content: Xml;
  readonly cookie?: string | undefined;
  readonly key?: string | undefined;
}

export interface Request {
  /** A name stands for one of the service content's objects, such as `searchIndex`. */
  readonly on: Ref | string;
  /** Those that start with Pbm go to the storage policy service. */
  readonly method: string;
  readonly fields?: Fields;
  /** Completes "could not ...". */
  readonly purpose: string;
  readonly repeatable?: boolean;
}

export const managerIn = ({ content }: Login, name: string): Ref => content.get(name)?.asRef ?? new Ref('', name);

/** The vSphere Web Services API. */
export class Soap {
  readonly #context: ProviderContext;
  readonly #http: ApiClient;
  readonly #session: Session<Login>;

  /** `lifetime` ends a login that is under way, which no single caller may do to the others. */
  constructor(context: ProviderContext, http: ApiClient, lifetime: AbortSignal) {
    this.#context = context;
    this.#http = http;
    this.#session = new Session(() => this.#logIn(lifetime));
  }

  /** Runs calls that belong to one session, and all of them again if that has expired. */
  inSession<T>(work: (login: Login) => Promise<T>, signal: AbortSignal): Promise<T> {
    return this.#session.use(work, (error) => faultOf(error) === 'NotAuthenticated', signal);
  }

  /** The values that the method returns. */
  call(request: Request, signal: AbortSignal): Promise<Xml[]> {
    return this.inSession((login) => this.send(login, request, signal), signal);
  }

  async send(login: Login, request: Request, signal: AbortSignal): Promise<Xml[]> {
    return (await this.#exchange(login, request, signal)).values;
  }

  close(signal: AbortSignal): Promise<void> {
    return this.#session.end((login) =>
      this.send(login, { on: 'sessionManager', method: 'Logout', purpose: 'end the session' }, signal),
    );
  }

  async #logIn(signal: AbortSignal): Promise<Login> {
    const { user, password } = await loginOf(this.#context);
    const on = new Ref('ServiceInstance', 'ServiceInstance');
    const nobody = { content: parseXml('') };
    const first = { on, method: 'RetrieveServiceContent', purpose: 'describe itself', repeatable: true };
    const [content = nobody.content] = await this.send(nobody, first, signal);
    if (content.text('about.apiType') !== 'VirtualCenter') {
      throw new SlipwayError(
        `${serverOf(this.#context).host} is ${content.text('about.fullName')}, and not a vCenter.`,
        {
          code: 'VSPHERE_NOT_VCENTER',
          subject: SUBJECT,
          fix: `A host cannot clone. Put the vCenter that manages it in ${FIELD}.server.`,
        },
      );
    }
    const fields = { userName: user, password };
    const request = { on: 'sessionManager', method: 'Login', fields, purpose: 'accept the login', repeatable: true };
    const { values, reply } = await this.#exchange({ content }, request, signal);
    const cookie = /vmware_soap_session=([^;]+)/.exec(reply.headers('set-cookie').join(';'))?.[1];
    return { content, cookie, key: values[0]?.text('key') };
  }

  async #exchange(login: Login, request: Request, signal: AbortSignal): Promise<{ values: Xml[]; reply: Reply }> {
    const { on, method, fields = {}, purpose, repeatable = false } = request;
    const policies = method.startsWith('Pbm');
    const namespace = policies ? 'urn:pbm' : 'urn:vim25';
    const version = policies ? '2.0' : (login.content.text('about.apiVersion') ?? FIRST_VERSION);
    const header = policies ? encode('soapenv:Header', { vcSessionCookie: login.cookie?.replaceAll('"', '') }) : '';
    const inner = encodeFields({ _this: typeof on === 'string' ? managerIn(login, on) : on, ...fields });
    const body = `<soapenv:Body><${method} xmlns="${namespace}">${inner}</${method}></soapenv:Body>`;
    const reply = await this.#http.send(
      {
        url: new URL(policies ? '/pbm' : '/sdk', serverOf(this.#context)),
        method: 'POST',
        headers: {
          'content-type': 'text/xml; charset=utf-8',
          soapaction: `${namespace}/${version}`,
          ...(login.cookie && { cookie: `vmware_soap_session=${login.cookie}` }),
        },
        body: `<?xml version="1.0" encoding="UTF-8"?><soapenv:Envelope ${NAMESPACES}>${header}${body}</soapenv:Envelope>`,
        repeatable,
        ...(login.cookie && { timeoutMs: TIMEOUT_MS }),
      },
      signal,
    );
    const answer = parseXml(reply.text).get('Envelope.Body')?.children[0];
    if (answer?.name === 'Fault')
      throw faultError(purpose, answer.get('detail')?.children[0], answer.text('faultstring'));
    if (reply.ok && answer?.name === `${method}Response`) return { values: answer.all('returnval'), reply };
    if (!reply.ok && reply.status !== 404) throw this.#http.refusal(reply, purpose);
    throw new SlipwayError(`${reply.url.href} does not answer as a vCenter does (HTTP ${reply.status}).`, {
      code: 'PROVIDER_REPLY_INVALID',
      subject: SUBJECT,
      fix: `Check ${FIELD}.server, and that no proxy or login page answers in its place.`,
    });
  }
}
