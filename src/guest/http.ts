import { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import type { PeerCertificate } from 'node:tls';
import { type Dispatcher, request } from 'undici';
import { codeOf, messageOf, type Problem, SlipwayError } from '../model/error.ts';
import type { Subject } from '../model/finding.ts';
import type { ProviderContext } from '../providers/provider.ts';
import type { Bytes } from '../release/cache.ts';
import { shown } from '../release/upstream/http.ts';
import { openRoutes, type Routes, UNTRUSTED } from '../release/upstream/routes.ts';
import { abortable } from '../util/deadline.ts';
import { Once } from '../util/once.ts';
import type { Environment } from '../util/process.ts';
import { pauseAskedBy } from '../util/retry-after.ts';

const ATTEMPTS = 8;
const TIMEOUT_MS = 30_000;
const LARGEST_REPLY = 64 * 2 ** 20;
const REPEATABLE = ['GET', 'HEAD', 'PUT', 'DELETE', 'OPTIONS'];
/** With these, nothing was sent. */
const UNCONNECTED = /^(ECONNREFUSED|EHOSTUNREACH|ENETUNREACH|ENOTFOUND|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT)$/;

export interface Tls {
  /** PEM text, trusted besides the usual authorities. */
  readonly ca?: string | undefined;
  /** SHA-1 or SHA-256 of the server's certificate, which then needs no authority. */
  readonly thumbprint?: string | undefined;
  readonly insecureSkipVerify?: boolean | undefined;
  readonly client?: { readonly cert: string; readonly key: string } | undefined;
}

export interface ApiOptions {
  /** For messages: "vCenter". */
  readonly service: string;
  /** Its proxy variables are honoured. */
  readonly env: Environment;
  readonly tls?: Tls | undefined;
  /** Of its errors. By default the provider, under the service's name. */
  readonly subject?: Subject | undefined;
}

export interface Call {
  readonly url: string | URL;
  readonly method?: Dispatcher.HttpMethod | undefined;
  readonly headers?: Readonly<Record<string, string>> | undefined;
  /** A function is called for each attempt. */
  readonly body?: string | Uint8Array | (() => Bytes) | undefined;
  readonly json?: unknown;
  /** Whether doing it twice is harmless. By default that follows from the method. */
  readonly repeatable?: boolean | undefined;
  /** How long the server may say nothing. */
  readonly timeoutMs?: number | undefined;
}

export interface Reply {
  readonly url: URL;
  readonly status: number;
  readonly ok: boolean;
  readonly text: string;
  header(name: string): string | undefined;
  headers(name: string): string[];
  /** Throws if the body is not JSON. */
  json<T = unknown>(): T;
}

/** The TLS fields of a provider's spec, with `caFile` read. */
export const tlsOf = (
  { attachment }: Pick<ProviderContext, 'attachment'>,
  { caFile, ca, thumbprint, insecureSkipVerify }: Tls & { readonly caFile?: string | undefined } = {},
): Tls => ({ ca: caFile ? attachment(caFile) : ca, thumbprint, insecureSkipVerify });

const isPassing = (status: number): boolean => [408, 429, 500, 502, 503, 504].includes(status);
const digitsOf = (thumbprint: string): string => thumbprint.replace(/[:\s]/g, '').toUpperCase();

/** Calls to one provider's API. It follows no redirect, so credentials go only where they were sent. */
export class ApiClient {
  readonly #options: ApiOptions;
  readonly #routes = new Once<Routes>();
  #opened: Routes | undefined;

  constructor(options: ApiOptions) {
    this.#options = options;
  }

  /**
   * Returns whatever status comes. A call that was turned away (429, or 503 with Retry-After) is repeated; one that may
   * have taken effect is repeated only if it is repeatable, and otherwise left to the caller, who must look before retrying.
   */
  async send(call: Call, signal: AbortSignal): Promise<Reply> {
    const repeatable = call.repeatable ?? REPEATABLE.includes(call.method ?? 'GET');
    for (let attempt = 1; ; attempt++) {
      let asked: number | undefined;
      try {
        const reply = await this.#once(call, signal);
        asked = pauseAskedBy(reply.header('retry-after'));
        const turnedAway = reply.status === 429 || (reply.status === 503 && asked !== undefined);
        // SOAP reports every fault as a 500.
        const fault = reply.status === 500 && /<(\w+:)?Fault\b/.test(reply.text);
        if (attempt === ATTEMPTS || fault || !(turnedAway || (repeatable && isPassing(reply.status)))) return reply;
      } catch (error) {
        if (!(error instanceof SlipwayError) || !error.transient) throw error;
        const code = codeOf(error.cause) ?? '';
        // A server that is not there, or that hangs, is reported soon.
        const most = UNCONNECTED.test(code) || code.endsWith('_TIMEOUT') ? 3 : ATTEMPTS;
        if (attempt >= most || !(repeatable || UNCONNECTED.test(code))) throw error;
      }
      const pause = asked ?? Math.min(100 * 2 ** (attempt - 1), 5000) * (0.5 + Math.random() / 2);
      await sleep(pause, undefined, { signal }).catch(() => signal.throwIfAborted());
    }
  }

  /** For a reply that is no success. `purpose` completes "refused to ...", and `detail` is the service's own reason. */
  refusal(reply: Reply, purpose: string, detail?: string, problem: Partial<Problem> = {}): SlipwayError {
    const { service } = this.#options;
    const { status } = reply;
    const [code, fix]: [Uppercase<string>, string] =
      status === 401
        ? ['PROVIDER_LOGIN_REFUSED', `Check the credentials for ${service}.`]
        : status === 403
          ? ['PROVIDER_FORBIDDEN', "Give the account the privileges that the provider's manual page lists."]
          : isPassing(status)
            ? ['PROVIDER_UNAVAILABLE_NOW', `Repeat the command once ${service} is well.`]
            : ['PROVIDER_REFUSED', 'Mend what it names, then repeat the command.'];
    const reason = detail
      ?.replace(/[\s\p{Cc}]+/gu, ' ')
      .trim()
      .slice(0, 500)
      .replace(/\.$/, '');
    const verb = status >= 500 ? 'failed' : 'refused';
    return this.#error(`${service} ${verb} to ${purpose} (HTTP ${status})${reason ? `: ${reason}` : ''}.`, {
      code,
      fix,
      transient: isPassing(status),
      ...problem,
    });
  }

  async close(): Promise<void> {
    await this.#opened?.close();
  }

  #error(message: string, problem: Problem): SlipwayError {
    const { service, subject = { kind: 'Provider', name: service } } = this.#options;
    return new SlipwayError(message, { subject, ...problem });
  }

  async #open(): Promise<Routes> {
    const { env, service, tls: { ca, thumbprint, insecureSkipVerify, client } = {} } = this.#options;
    const pin = thumbprint && digitsOf(thumbprint);
    if (pin && !/^([0-9A-F]{40}|[0-9A-F]{64})$/.test(pin)) {
      throw this.#error(`The thumbprint for ${service} is neither SHA-1 nor SHA-256.`, {
        code: 'PROVIDER_THUMBPRINT_INVALID',
        fix: 'Write the pairs of digits that `openssl x509 -noout -fingerprint -sha256` prints.',
      });
    }
    const objectionTo = ({ fingerprint, fingerprint256 }: PeerCertificate): Error | undefined => {
      const seen = (pin?.length === 40 ? fingerprint : fingerprint256) ?? 'none';
      if (digitsOf(seen) === pin) return undefined;
      return this.#error(`${service} shows a certificate with the thumbprint ${seen}, and not ${thumbprint}.`, {
        code: 'PROVIDER_UNTRUSTED',
        fix: 'If its certificate was renewed, confirm the new thumbprint with its administrator and put it in the spec.',
      });
    };
    const unverifiedHosts = insecureSkipVerify ? 'all' : undefined;
    this.#opened = await openRoutes({ env, ca, client, unverifiedHosts, ...(pin && { objectionTo }) }).catch(
      (error: unknown) => {
        if (codeOf(error) !== 'RELEASE_CA_INVALID') throw error;
        const { fix } = (error as SlipwayError).finding;
        throw this.#error(`The CA for ${service} is not a PEM certificate.`, { code: 'PROVIDER_CA_INVALID', fix });
      },
    );
    return this.#opened;
  }

  async #once(call: Call, signal: AbortSignal): Promise<Reply> {
    const { method = 'GET', body, json, timeoutMs = TIMEOUT_MS } = call;
    signal.throwIfAborted();
    const url = this.#parse(call.url);
    const routes = await this.#routes.get('', () => this.#open());
    const typed = json === undefined ? {} : { 'content-type': 'application/json' };
    const given = Object.entries(call.headers ?? {}).map(([name, value]) => [name.toLowerCase(), value]);
    try {
      const sent = request(`${shown(url)}${url.search}`, {
        method,
        headers: { 'user-agent': 'slipway', ...typed, ...Object.fromEntries(given) },
        body:
          typeof body === 'function' ? Readable.from(body(), { objectMode: false }) : (body ?? JSON.stringify(json)),
        headersTimeout: timeoutMs,
        bodyTimeout: timeoutMs,
        // Otherwise undici would send a PUT again by itself.
        idempotent: false,
        signal,
        dispatcher: routes.dispatcherFor(url),
      });
      const response = await abortable(sent, signal);
      const chunks: Buffer[] = [];
      let size = 0;
      for await (const chunk of response.body as AsyncIterable<Buffer>) {
        if ((size += chunk.length) > LARGEST_REPLY) throw this.#unexpected(url, 'more than 64 MiB');
        chunks.push(chunk);
      }
      return this.#reply(url, response, Buffer.concat(chunks).toString());
    } catch (cause) {
      signal.throwIfAborted();
      throw cause instanceof SlipwayError ? cause : this.#outage(url, cause);
    }
  }

  #parse(url: string | URL): URL {
    if (URL.canParse(String(url)) && /^https?:\/\//i.test(String(url))) return new URL(url);
    throw this.#error(`The address of ${this.#options.service} is not an http:// or https:// URL.`, {
      code: 'PROVIDER_ADDRESS_INVALID',
      fix: 'Correct it in the spec or the environment.',
    });
  }

  #reply(url: URL, { statusCode: status, headers }: Dispatcher.ResponseData, text: string): Reply {
    const all = (name: string): string[] => [headers[name.toLowerCase()] ?? []].flat();
    return {
      url,
      status,
      ok: status >= 200 && status < 300,
      text,
      header: (name) => all(name).join(', ') || undefined,
      headers: all,
      json: <T>(): T => {
        try {
          return JSON.parse(text) as T;
        } catch {
          throw this.#unexpected(url, `something other than JSON (HTTP ${status})`);
        }
      },
    };
  }

  #unexpected(url: URL, what: string): SlipwayError {
    return this.#error(`${shown(url)} answered with ${what}.`, {
      code: 'PROVIDER_REPLY_INVALID',
      fix: `Check that this is the address of ${this.#options.service}, and that no proxy or login page answers in its place.`,
    });
  }

  #outage(url: URL, cause: unknown): SlipwayError {
    const place = `${this.#options.service} at ${url.origin}`;
    const code = codeOf(cause) ?? '';
    const reason = (messageOf(cause) || code).split('\n')[0]?.replace(/\.$/, '');
    if (UNTRUSTED.test(code)) {
      return this.#error(`There is no trusted connection to ${place}: ${reason}.`, {
        code: 'PROVIDER_UNTRUSTED',
        fix: "Check the address, and name the CA that signed its certificate in the provider's caFile.",
        cause,
      });
    }
    const denied = /Proxy response \(40[137]\)/.test(reason ?? '');
    return this.#error(`${place} ${UNCONNECTED.test(code) ? 'cannot be reached' : 'did not answer'}: ${reason}.`, {
      code: denied ? 'PROXY_DENIED' : 'PROVIDER_UNREACHABLE',
      fix: 'Check its address, the network, and the variables HTTPS_PROXY and NO_PROXY.',
      transient: !denied && code !== 'ENOTFOUND' && code !== 'UND_ERR_INVALID_ARG',
      cause,
    });
  }
}
