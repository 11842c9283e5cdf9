import { once } from 'node:events';
import type { ClientRequest, IncomingMessage } from 'node:http';
import { Agent, request } from 'node:https';
import { isIP } from 'node:net';
import type { Duplex } from 'node:stream';
import { text as readText } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { checkServerIdentity, connect, createSecureContext, type SecureContext } from 'node:tls';
import { codeOf, messageOf, type Problem, SlipwayError } from '../model/error.ts';
import { pauseAskedBy } from '../util/retry-after.ts';
import type { Connection } from './connection.ts';

export const REQUEST_TIMEOUT_MS = 40_000;
const CONNECT_TIMEOUT_MS = 10_000;
const THROTTLED_RETRIES = 10;
const MAX_REPLY_BYTES = 256 * 2 ** 20;

export interface HttpRequest {
  readonly method: string;
  readonly path: string;
  readonly body?: unknown;
  readonly contentType?: string;
  readonly timeoutMs?: number;
  /** For a caller to whom a 429 is an answer, and who asks again by itself. */
  readonly once?: boolean;
}

export interface HttpReply {
  readonly status: number;
  readonly text: string;
  readonly retryAfter?: string | undefined;
}

/** The server answered, and said no. `body` is its parsed reply, for Kubernetes a Status. */
export class HttpError extends SlipwayError {
  readonly status: number;
  readonly body: unknown;

  constructor(message: string, status: number, body: unknown, problem: Problem) {
    super(message, problem);
    this.status = status;
    this.body = body;
  }
}

/** The HTTP status of a refused request; nothing when no answer came. */
export const statusOf = (error: unknown): number | undefined => (error instanceof HttpError ? error.status : undefined);

/** JSON over verified TLS to one server, with connections kept open between requests. */
export class Http {
  readonly agent = new Agent({ keepAlive: true, maxFreeSockets: 32 });
  readonly #connection: Connection;
  readonly #closed = new AbortController();
  #context: SecureContext | undefined;

  constructor(connection: Connection) {
    this.#connection = connection;
    Object.assign(this.agent, {
      createConnection: (_: unknown, done: (error: unknown, socket?: Duplex) => void): void => {
        this.#connect().then((socket) => done(null, socket), done);
      },
    });
  }

  urlOf(path: string): string {
    return this.#connection.url.replace(/\/+$/, '') + path;
  }

  async headers(): Promise<Record<string, string>> {
    return { 'user-agent': 'slipway', ...(await this.#connection.authorize?.()) };
  }

  /**
   * The body of a 2xx reply. Anything else is an error. A 429 with Retry-After has had no effect, so it is sent again:
   * a server gives that under load, and for some lists while it fills its cache after a start.
   */
  async text(call: HttpRequest, signal: AbortSignal): Promise<string> {
    let patienceMs = call.timeoutMs ?? REQUEST_TIMEOUT_MS;
    for (let retries = call.once ? 0 : THROTTLED_RETRIES; ; retries--) {
      const reply = await this.#send(call, await this.headers(), signal);
      if (reply.status >= 200 && reply.status <= 299) return reply.text;
      const pauseMs = reply.status === 429 && retries > 0 ? pauseAskedBy(reply.retryAfter) : undefined;
      if (pauseMs === undefined || (patienceMs -= pauseMs) < 0) throw this.refusal(call, reply);
      await sleep(pauseMs, undefined, { signal }).catch(() => signal.throwIfAborted());
    }
  }

  async json<T>(call: HttpRequest, signal: AbortSignal): Promise<T> {
    const text = await this.text(call, signal);
    const value = parseJson(text);
    if (value !== undefined) return value as T;
    throw new SlipwayError(`${this.#connection.url} did not answer ${call.path} with JSON.`, {
      code: 'API_BAD_REPLY',
      subject: { kind: 'Server', name: this.#connection.url },
      evidence: [{ source: `${call.method} ${call.path}`, text: text.slice(0, 300) }],
      fix: 'Check that this address and port belong to the cluster.',
    });
  }

  /** The body of a 2xx reply of any size, piece by piece. The call's timeout limits each silence, not the whole. */
  async *stream(call: HttpRequest, signal: AbortSignal): AsyncIterable<Buffer> {
    const { method, path, body, timeoutMs = REQUEST_TIMEOUT_MS } = call;
    const headers = { ...(await this.headers()), 'content-type': 'application/json' };
    const sent = request(this.urlOf(path), { method, headers, agent: this.agent, signal });
    const silence = setTimeout(() => sent.destroy(new Error(`no data within ${timeoutMs / 1000} s`)), timeoutMs);
    try {
      // Once the reply has begun, it is the reply that reports a failure.
      sent.on('error', () => undefined).end(JSON.stringify(body));
      const [response] = (await once(sent, 'response')) as [IncomingMessage];
      const status = response.statusCode ?? 0;
      if (status < 200 || status > 299) throw this.refusal(call, { status, text: await readText(response) });
      for await (const chunk of response) {
        silence.refresh();
        yield chunk as Buffer;
      }
    } catch (error) {
      throw signal.aborted ? signal.reason : this.failure(error);
    } finally {
      clearTimeout(silence);
      sent.destroy();
    }
  }

  refusal(call: Pick<HttpRequest, 'method' | 'path'>, { status, text }: HttpReply): HttpError {
    const body = parseJson(text) as { message?: unknown } | null | undefined;
    const message = typeof body?.message === 'string' ? body.message : text.trim().slice(0, 4000);
    const denied = status === 401 || status === 403;
    return new HttpError(message || `HTTP ${status}`, status, body, {
      code: denied ? 'API_DENIED' : 'API_REFUSED',
      subject: { kind: 'Server', name: this.#connection.url },
      evidence: [{ source: this.#connection.url, text: `${call.method} ${call.path}: HTTP ${status}` }],
      fix: denied
        ? 'Use credentials that are valid and allowed to do this.'
        : 'Correct what the message names, then repeat the command.',
      transient: status === 429 || status >= 500,
    });
  }

  /** Explains why no answer came. */
  failure(cause: unknown): SlipwayError {
    if (cause instanceof SlipwayError) return cause;
    const { url } = this.#connection;
    const subject = { kind: 'Server', name: url };
    const code = codeOf(cause) ?? '';
    const reason = messageOf(cause).trim() || code;
    if (/CERT|SIGNATURE|ISSUER|UNKNOWN_CA|INVALID_(CA|PURPOSE)|^ERR_(O?SSL|TLS)_|^EPROTO$/.test(code)) {
      const fix = "Check the CA, the client certificate, the names in the server's certificate and both clocks.";
      return new SlipwayError(`TLS with ${url} failed: ${reason}`, { code: 'API_TLS', subject, fix, cause });
    }
    return new SlipwayError(`${url} cannot be reached: ${reason}`, {
      code: 'API_UNREACHABLE',
      subject,
      fix: 'Check that the server runs and that this computer has a route to it.',
      transient: !this.#closed.signal.aborted,
      cause,
    });
  }

  close(): void {
    this.#closed.abort();
    this.agent.destroy();
  }

  #send(call: HttpRequest, credentials: Record<string, string>, signal: AbortSignal): Promise<HttpReply> {
    const { method, path, contentType = 'application/json', timeoutMs = REQUEST_TIMEOUT_MS } = call;
    const body = call.body === undefined ? undefined : Buffer.from(JSON.stringify(call.body));
    const headers = {
      ...credentials,
      accept: 'application/json, */*',
      ...(body && { 'content-type': contentType, 'content-length': body.length }),
    };
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      let current: ClientRequest | undefined;
      let settled = false;
      const settle = (): void => {
        settled = true;
        clearTimeout(timer);
        signal.removeEventListener('abort', fail);
      };
      const fail = (cause: unknown): void => {
        if (settled) return;
        settle();
        current?.destroy();
        reject(signal.aborted ? signal.reason : this.failure(cause));
      };
      const timer = setTimeout(() => fail(new Error(`no answer within ${timeoutMs / 1000} s`)), timeoutMs);
      signal.addEventListener('abort', fail);
      const start = (): void => {
        const sent = request(this.urlOf(path), { method, headers, agent: this.agent }, (response) => {
          const chunks: Buffer[] = [];
          let size = 0;
          response.on('data', (chunk: Buffer) => {
            chunks.push(chunk);
            if ((size += chunk.length) > MAX_REPLY_BYTES) fail(new Error('its reply is larger than 256 MiB'));
          });
          response.on('error', fail);
          response.on('end', () => {
            settle();
            const retryAfter = response.headers['retry-after'];
            resolve({ status: response.statusCode ?? 0, text: Buffer.concat(chunks).toString(), retryAfter });
          });
        });
        current = sent;
        // The server may have closed a kept connection. Only a read is certain to be safe to send again.
        sent.on('error', (error) =>
          !settled && sent.reusedSocket && method === 'GET' && codeOf(error) === 'ECONNRESET' ? start() : fail(error),
        );
        sent.end(body);
      };
      try {
        start();
      } catch (error) {
        fail(error);
      }
    });
  }

  async #connect(): Promise<Duplex> {
    const { url, dial, ca, cert, key, serverName, skipTlsVerify } = this.#connection;
    this.#closed.signal.throwIfAborted();
    const { hostname, port } = new URL(url);
    const host = hostname.replace(/^\[|\]$/g, '');
    const name = serverName ?? host;
    const secureContext = (this.#context ??= createSecureContext({ ca, cert, key }));
    const late = new AbortController();
    const reason = new Error(`no connection within ${CONNECT_TIMEOUT_MS / 1000} s`);
    const timer = setTimeout(() => late.abort(reason), CONNECT_TIMEOUT_MS).unref();
    const stream = await dial?.(late.signal);
    const socket = connect({
      ...(stream ? { socket: stream } : { host, port: Number(port || 443) }),
      ...(isIP(name) === 0 && { servername: name }),
      secureContext,
      rejectUnauthorized: !skipTlsVerify,
      checkServerIdentity: (_, certificate) => checkServerIdentity(name, certificate),
    });
    socket.setNoDelay(true);
    socket.once('secureConnect', () => clearTimeout(timer));
    socket.once('close', () => stream?.destroy());
    // A request that gave up while we dialled leaves nobody to hear this socket's errors.
    socket.on('error', () => undefined);
    late.signal.addEventListener('abort', () => socket.destroy(reason));
    if (late.signal.aborted || this.#closed.signal.aborted) socket.destroy(reason);
    return socket;
  }
}

export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
