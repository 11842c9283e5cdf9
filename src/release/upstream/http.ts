import { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Dispatcher, request } from 'undici';
import { codeOf, isTransient, messageOf, type Problem, SlipwayError } from '../../model/error.ts';
import type { Evidence } from '../../model/finding.ts';
import { abortable } from '../../util/deadline.ts';
import { pauseAskedBy } from '../../util/retry-after.ts';
import type { Bytes } from '../cache.ts';
import type { RegistryCredentials } from '../request.ts';
import { openRoutes, type RouteOptions, UNTRUSTED } from './routes.ts';

export interface HttpOptions extends RouteOptions {
  readonly signal: AbortSignal;
  readonly attempts?: number;
}

export interface Call {
  readonly method?: Dispatcher.HttpMethod;
  readonly headers?: Readonly<Record<string, string>>;
  /** Called for each attempt. */
  readonly body?: (() => Bytes) | undefined;
}

export interface Response {
  /** Where the answer came from, after redirects. */
  readonly url: URL;
  readonly status: number;
  header(name: string): string | undefined;
  bytes(): AsyncIterable<Uint8Array>;
  discard(): Promise<void>;
}

const MAX_REDIRECTS = 10;
const SMALL_BODY_LIMIT = 4 << 20;

export const basicAuthorization = ({ username, password }: RegistryCredentials): string =>
  `Basic ${Buffer.from(`${username}:${password}`).toString('base64')}`;

/** A URL without the parts that may hold secrets. */
export const shown = (url: URL): string => `${url.origin}${url.pathname}`;

export const downloadError = (url: URL, message: string, problem: Problem): SlipwayError =>
  new SlipwayError(message, { subject: { kind: 'Server', name: url.host }, ...problem });

export class Http {
  readonly #dispatcherFor: (url: URL) => Dispatcher;
  readonly #options: HttpOptions;
  /** The latest time that a busy server has named in Retry-After. */
  #notBefore = 0;

  private constructor(dispatcherFor: (url: URL) => Dispatcher, options: HttpOptions) {
    this.#dispatcherFor = dispatcherFor;
    this.#options = options;
  }

  static async use<T>(options: HttpOptions, work: (http: Http) => Promise<T>): Promise<T> {
    const routes = await openRoutes(options);
    try {
      return await work(new Http(routes.dispatcherFor, options));
    } finally {
      await routes.close();
    }
  }

  /** Follows redirects. Credentials, from the headers or the URL, go only to the origin that they were meant for. */
  async send(start: URL, { method = 'GET', headers = {}, body }: Call = {}): Promise<Response> {
    const { authorization = authorizationIn(start), ...plain } = headers;
    let url = start;
    for (let hops = 0; ; hops++) {
      const sent = {
        'user-agent': 'slipway',
        ...plain,
        ...(authorization && url.origin === start.origin && { authorization }),
      };
      const response = await this.#once(url, { method, headers: sent, body });
      const asked = [429, 503].includes(response.status) && pauseAskedBy(response.header('retry-after'));
      if (asked) this.#notBefore = Math.max(this.#notBefore, Date.now() + asked);
      const location = response.header('location');
      if (![301, 302, 303, 307, 308].includes(response.status) || !location) return response;
      await response.discard();
      const next = URL.canParse(location, url.href) ? new URL(location, url) : undefined;
      const safe = next && (next.protocol === 'https:' || next.protocol === url.protocol);
      if (!safe || hops === MAX_REDIRECTS) {
        throw downloadError(
          url,
          `${shown(url)} redirects ${safe ? 'in a loop' : 'to an insecure or invalid address'}.`,
          {
            code: 'DOWNLOAD_REDIRECT',
            fix: "Correct the mirror's configuration.",
          },
        );
      }
      url = next;
    }
  }

  async get(url: URL, call?: Call): Promise<Response> {
    return expectSuccess(await this.send(url, call));
  }

  /** Repeats `work` while it fails in a way that may pass. */
  async retrying<T>(work: () => Promise<T>): Promise<T> {
    const { signal, attempts = 4 } = this.#options;
    for (let attempt = 1; ; attempt++) {
      try {
        return await work();
      } catch (error) {
        if (!isTransient(error) || attempt >= attempts) throw error;
        const pauseMs = Math.max(200 * 3 ** (attempt - 1), this.#notBefore - Date.now());
        await sleep(pauseMs, undefined, { signal }).catch(() => signal.throwIfAborted());
      }
    }
  }

  async #once(url: URL, call: Call): Promise<Response> {
    const { signal, stallMs = 30_000 } = this.#options;
    const fail = (cause: unknown, what: string): never => {
      signal.throwIfAborted();
      throw networkError(url, what, cause);
    };
    const timeouts = { headersTimeout: stallMs, bodyTimeout: stallMs };
    const upload = call.body && Readable.from(call.body(), { objectMode: false });
    const target = `${shown(url)}${url.search}`;
    const { statusCode, headers, body } = await abortable(
      request(target, { ...call, ...timeouts, body: upload, signal, dispatcher: this.#dispatcherFor(url) }),
      signal,
    ).catch((cause: unknown) => fail(cause, `${url.origin} cannot be reached`));
    // A reader hears of the error by itself; this covers the time before one has started.
    body.on('error', () => undefined);
    return {
      url,
      status: statusCode,
      header: (name) => [headers[name] ?? []].flat().join(', ') || undefined,
      discard: () => body.dump().catch(() => undefined),
      async *bytes() {
        try {
          yield* body;
        } catch (cause) {
          fail(cause, `The download of ${shown(url)} broke off`);
        }
      },
    };
  }
}

const authorizationIn = ({ username, password }: URL): string | undefined =>
  username
    ? basicAuthorization({ username: decodeURIComponent(username), password: decodeURIComponent(password) })
    : undefined;

function networkError(url: URL, what: string, cause: unknown): SlipwayError {
  const reason = messageOf(cause) || codeOf(cause);
  if (UNTRUSTED.test(codeOf(cause) ?? '')) {
    return downloadError(url, `No trusted connection to ${url.origin}: ${reason}`, {
      code: 'DOWNLOAD_UNTRUSTED',
      fix: "Check the URL, and name the CA that signed the server's certificate in spec.release.caFile or the mirror's caFile.",
      cause,
    });
  }
  const refusal = /Proxy response \((40[137])\)/.exec(reason ?? '')?.[1];
  if (refusal) {
    return downloadError(url, `The proxy refused a connection to ${url.host} (HTTP ${refusal}).`, {
      code: 'PROXY_DENIED',
      fix: "Check the proxy's user name and password, and that it allows this host and port. Or list the host in noProxy.",
      cause,
    });
  }
  return downloadError(url, `${what}: ${reason}`, {
    code: 'DOWNLOAD_UNREACHABLE',
    fix: 'Check the network, set a proxy (spec.proxy or HTTPS_PROXY), or name mirrors in spec.release.mirrors.',
    transient: true,
    cause,
  });
}

export async function expectSuccess(response: Response, evidence?: readonly Evidence[]): Promise<Response> {
  const { url, status } = response;
  if (status >= 200 && status < 300) return response;
  await response.discard();
  if (status === 404) {
    throw downloadError(url, `${shown(url)} does not exist.`, {
      code: 'DOWNLOAD_NOT_FOUND',
      evidence,
      fix: 'Check that this version has been released and, if this is a mirror, that it carries the file.',
    });
  }
  if ([401, 403, 407].includes(status)) {
    throw downloadError(url, `Access to ${shown(url)} was refused (HTTP ${status}).`, {
      code: 'DOWNLOAD_DENIED',
      evidence,
      fix: `Check the user name and password for ${status === 407 ? 'the proxy' : url.host}.`,
    });
  }
  throw downloadError(url, `${shown(url)} answered HTTP ${status}.`, {
    code: 'DOWNLOAD_FAILED',
    evidence,
    fix: 'Repeat the command later, or name a mirror in spec.release.mirrors.',
    transient: status >= 500 || status === 429 || status === 408,
  });
}

/** The whole body of a checksum file, token or manifest. */
export async function smallBody(response: Response, limit: number = SMALL_BODY_LIMIT): Promise<Buffer> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of response.bytes()) {
    size += chunk.length;
    if (size > limit) throw unexpectedAnswer(response.url, `is larger than ${limit >> 20} MiB`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

export const unexpectedAnswer = (url: URL, complaint: string): SlipwayError =>
  downloadError(url, `${shown(url)} ${complaint}.`, {
    code: 'DOWNLOAD_INVALID',
    fix: "Check the mirror's URL, and that no proxy or login page answers in its place.",
  });

export function expectDigest(url: URL, expected: string, actual: string): void {
  if (expected === actual) return;
  throw downloadError(url, `${shown(url)} does not match its published checksum.`, {
    code: 'CHECKSUM_MISMATCH',
    evidence: [
      { source: 'published', text: `sha256:${expected}` },
      { source: 'downloaded', text: `sha256:${actual}` },
    ],
    fix: 'The download was discarded. Repeat the command; if it fails again, the mirror or proxy holds a damaged copy.',
  });
}
