import { ApiClient, type Call, type Reply, tlsOf } from '../../guest/http.ts';
import { codeOf } from '../../model/error.ts';
import { within } from '../../util/deadline.ts';
import { Once } from '../../util/once.ts';
import type { ProviderContext } from '../provider.ts';
import { failure, fault, FIELD, loginOf, originOf, placeOf, settingsOf, SUBJECT } from './settings.ts';
import { all, attribute, type Element, parseXml, textAt, writeXml } from './xml.ts';

/** That of Cloud Director 10.4. */
const OLDEST_VERSION = '37.0';
const PAGE_SIZE = '128';
const LOGOUT_MS = 3000;

export type Filter = Readonly<Record<string, string>>;
export type QueryRecord = Element['attributes'];

interface Session {
  readonly version: string;
  readonly token: string;
}

interface Page<T> {
  readonly values?: readonly T[] | null;
  readonly resultTotal?: number;
}

const compare = (a: string, b: string): number => a.localeCompare(b, 'en', { numeric: true });

/** The oldest that will do, since later ones drop fields. */
export const chooseVersion = (offered: readonly string[]): string | undefined =>
  offered.filter((each) => /^\d+\.\d+$/.test(each) && compare(each, OLDEST_VERSION) >= 0).toSorted(compare)[0];

/** Since version 35 the server decodes a filter before it splits it, so no encoding protects ";", "," or "*". */
const isPlain = (value: string): boolean => /^[\w.:/-]+$/.test(value);

const filterOf = (terms: readonly (readonly [string, string])[]): string =>
  terms.map((term) => term.join('==')).join(';');

/** Refusals that say more than their HTTP status does. */
export function problemOf(
  minorCode: string,
  message: string,
): { code: Uppercase<string>; fix: string; transient: boolean } | undefined {
  if (minorCode === 'BUSY_ENTITY' || /BUSY_ENTITY|\b(is|are) (currently )?busy\b/i.test(message))
    return { code: 'VCD_BUSY', fix: 'Repeat the command once the other task has ended.', transient: true };
  if (minorCode === 'DUPLICATE_NAME')
    return {
      code: 'VCD_NAME_TAKEN',
      fix: "Choose another name. The holder may be another user's, and hidden from this one.",
      transient: false,
    };
  if (/\bquota\b|run out of/i.test(message))
    return { code: 'QUOTA_EXCEEDED', fix: 'Free something, ask for more quota, or ask for less.', transient: false };
  return undefined;
}

function reasonIn({ text }: Reply): { minorCode: string; message: string } {
  const error = parseXml(text);
  if (error) return { minorCode: attribute(error, 'minorErrorCode'), message: attribute(error, 'message') };
  try {
    const { minorErrorCode, message, error_description: description } = JSON.parse(text) as Record<string, unknown>;
    return { minorCode: String(minorErrorCode), message: String(message ?? description ?? '') };
  } catch {
    return { minorCode: '', message: '' };
  }
}

/** For what only an administrator may read. */
export const unlessForbidden = <T>(reading: Promise<T>): Promise<T | undefined> =>
  reading.catch((error: unknown) => (codeOf(error) === 'PROVIDER_FORBIDDEN' ? undefined : Promise.reject(error)));

/** Both of Cloud Director's APIs under one session. A `purpose` completes "Cloud Director refused to ...". */
export class Api {
  readonly #context: ProviderContext;
  readonly #client: ApiClient;
  readonly #sessions = new Once<Session>();
  readonly #versions = new Once<string[]>();
  #generation = 0;
  #latest: Session | undefined;

  constructor(context: ProviderContext) {
    this.#context = context;
    const tls = tlsOf(context, settingsOf(context));
    this.#client = new ApiClient({ service: SUBJECT.name, env: context.env, tls, subject: SUBJECT });
  }

  /** Only the path of a link is followed, so the token goes to no other host, and a site behind a proxy works. */
  url(href: string, parameters: Filter = {}): URL {
    const url = new URL(originOf(placeOf(this.#context, 'server')));
    const { pathname, search } = new URL(href, url);
    Object.assign(url, { pathname, search });
    for (const [key, value] of Object.entries(parameters)) url.searchParams.set(key, value);
    return url;
  }

  async send(call: Call, purpose: string, signal: AbortSignal): Promise<Reply> {
    const url = this.url(String(call.url));
    const type = url.pathname.startsWith('/cloudapi') ? 'json' : '*+xml';
    // Node warns of more than ten listeners on one signal, and the checks make more calls at once.
    const own = AbortSignal.any([signal]);
    for (let attempt = 1; ; attempt++) {
      const generation = this.#generation;
      const { version, token } = await this.#sessions.get(String(generation), () => this.#login(signal));
      const headers = {
        ...call.headers,
        accept: `application/${type};version=${version}`,
        authorization: `Bearer ${token}`,
      };
      // A change that is sent twice meets its own task, so its caller looks again instead.
      const reply = await this.#client.send({ repeatable: !call.method, ...call, url, headers }, own);
      if (reply.ok) return reply;
      if (reply.status !== 401 || attempt === 3) throw this.#refusal(reply, purpose);
      this.#generation = Math.max(this.#generation, generation + 1);
    }
  }

  async xml(href: string | URL, purpose: string, signal: AbortSignal): Promise<Element> {
    return this.#document(await this.send({ url: href }, purpose, signal));
  }

  /** Answers with a task, or with the new object that holds one. */
  async submit(change: Change, purpose: string, signal: AbortSignal): Promise<Element> {
    const { method, href, type, body } = change;
    const content = body && {
      body: writeXml(body),
      headers: { 'content-type': `application/vnd.vmware.vcloud.${type}+xml` },
    };
    return this.#document(await this.send({ url: href, method, ...content }, purpose, signal));
  }

  /** A value that a filter cannot carry is compared here. */
  async query(type: string, filter: Filter, signal: AbortSignal): Promise<QueryRecord[]> {
    const terms = Object.entries(filter);
    const [sent, kept] = [terms.filter(([, value]) => isPlain(value)), terms.filter(([, value]) => !isPlain(value))];
    const records: QueryRecord[] = [];
    for (let page = 1; ; page++) {
      const path = `/api/query?type=${type}&format=records&sortAsc=name&page=${page}&pageSize=${PAGE_SIZE}${sent.length > 0 ? `&filter=${filterOf(sent)}` : ''}`;
      const result = await this.xml(path, `search for the type ${type}`, signal);
      const found = result.children.flatMap((each) =>
        typeof each !== 'string' && each.name.endsWith('Record') ? [each.attributes] : [],
      );
      records.push(...found);
      if (found.length === 0 || records.length >= Number(attribute(result, 'total')))
        return records.filter((record) => kept.every(([key, value]) => record[key] === value));
    }
  }

  async json<T>(path: string, purpose: string, signal: AbortSignal): Promise<T> {
    return (await this.send({ url: path }, purpose, signal)).json<T>();
  }

  /** Some lists link to their next page, and others only count their items. */
  async list<T>(path: string, filter: Filter, purpose: string, signal: AbortSignal): Promise<T[]> {
    const items: T[] = [];
    const terms = filterOf(Object.entries(filter));
    const start = this.url(path, { pageSize: PAGE_SIZE, ...(terms && { filter: terms }) });
    for (let [url, page] = [start, 1]; ; page++) {
      const reply = await this.send({ url }, purpose, signal);
      const { values, resultTotal = 0 } = reply.json<Page<T>>();
      items.push(...(values ?? []));
      const next = /<([^>]+)>[^<]*\brel="[^"]*\bnextPage\b/.exec(reply.header('link') ?? '')?.[1];
      if (!values?.length || (!next && items.length >= resultTotal)) return items;
      url = next ? this.url(next) : this.url(start.href, { page: String(page + 1) });
    }
  }

  async close(): Promise<void> {
    if (this.#latest) {
      const { version, token } = this.#latest;
      const headers = { accept: `application/json;version=${version}`, authorization: `Bearer ${token}` };
      const logout = {
        url: this.url('/cloudapi/1.0.0/sessions/current'),
        method: 'DELETE',
        headers,
        repeatable: false,
      } as const;
      // A session that is not ended expires.
      await this.#client.send(logout, within(new AbortController().signal, LOGOUT_MS)).catch(() => {});
    }
    await this.#client.close();
  }

  /** The API versions that the site offers. */
  versions(signal: AbortSignal): Promise<string[]> {
    return this.#versions.get('', () => this.#readVersions(signal));
  }

  async #readVersions(signal: AbortSignal): Promise<string[]> {
    const reply = await this.#client.send({ url: this.url('/api/versions') }, signal);
    if (reply.status >= 500 || reply.status === 429) throw this.#refusal(reply, 'list its API versions');
    const offered = all(this.#document(reply), 'VersionInfo').map((each) => textAt(each, 'Version') ?? '');
    if (offered.length === 0) throw this.#notCloudDirector(reply);
    return offered;
  }

  async #negotiate(signal: AbortSignal): Promise<string> {
    const offered = await this.versions(signal);
    const version = chooseVersion(offered);
    if (version) return version;
    const message = `The newest API version of this Cloud Director is ${offered.toSorted(compare).at(-1)}, and Slipway needs ${OLDEST_VERSION}.`;
    throw failure(fault('VCD_VERSION_UNSUPPORTED', message, 'Use a site with Cloud Director 10.4 or later.'));
  }

  async #login(signal: AbortSignal): Promise<Session> {
    const [org, login] = [placeOf(this.#context, 'org'), await loginOf(this.#context)];
    const version = await this.#negotiate(signal);
    const accept = `application/json;version=${version}`;
    const call: Call =
      'apiToken' in login
        ? {
            url: this.url(`/oauth/tenant/${encodeURIComponent(org)}/token`),
            headers: { accept, 'content-type': 'application/x-www-form-urlencoded' },
            body: String(new URLSearchParams({ grant_type: 'refresh_token', refresh_token: login.apiToken })),
          }
        : {
            url: this.url('/cloudapi/1.0.0/sessions'),
            headers: {
              accept,
              authorization: `Basic ${Buffer.from(`${login.username}@${org}:${login.password}`).toString('base64')}`,
            },
          };
    const reply = await this.#client.send({ ...call, method: 'POST', repeatable: true }, signal);
    if ([400, 401, 403, 404].includes(reply.status)) {
      const message = `Cloud Director refused the ${'apiToken' in login ? 'API token' : 'user name or password'} for the organization "${org}".`;
      throw failure(
        fault(
          'PROVIDER_LOGIN_REFUSED',
          message,
          "Check the credentials and the organization's name, as it stands in the portal's URL.",
        ),
      );
    }
    if (!reply.ok) throw this.#refusal(reply, 'log in');
    const token = reply.header('x-vmware-vcloud-access-token') ?? reply.json<{ access_token?: string }>().access_token;
    if (!token) throw this.#notCloudDirector(reply);
    this.#latest = { version, token };
    return this.#latest;
  }

  #document(reply: Reply): Element {
    const document = parseXml(reply.text);
    // A login page of a proxy must not read as an empty list.
    if (document && Object.values(document.attributes).some((value) => value.includes('vmware.com/vcloud')))
      return document;
    throw this.#notCloudDirector(reply);
  }

  #notCloudDirector({ url, status }: Reply): Error {
    const message = `${url.origin}${url.pathname} does not answer as Cloud Director does (HTTP ${status}).`;
    return failure(
      fault('PROVIDER_REPLY_INVALID', message, `Check ${FIELD}.server, and that no proxy answers in its place.`),
    );
  }

  #refusal(reply: Reply, purpose: string): Error {
    const { minorCode, message } = reasonIn(reply);
    return this.#client.refusal(reply, purpose, message, problemOf(minorCode, message));
  }
}

/** A request to the XML API. `type` is the middle of the body's media type. */
export interface Change {
  readonly method: 'POST' | 'PUT' | 'DELETE';
  readonly href: string;
  readonly type?: string;
  readonly body?: Element;
}
