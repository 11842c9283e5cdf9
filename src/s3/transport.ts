import { createHash } from 'node:crypto';
import { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { AwsV4Signer } from 'aws4fetch';
import { XMLParser } from 'fast-xml-parser';
import { request } from 'undici';
import { isTransient } from '../model/error.ts';
import type { Routes } from '../release/upstream/routes.ts';
import { abortable } from '../util/deadline.ts';
import { type Attempted, networkError, notS3, type Refusal, refusalError } from './errors.ts';
import { bucketUrl, DEFAULT_REGION, isRegion, type S3Access } from './settings.ts';
import { escape, s3Url } from './url.ts';

export interface Call {
  readonly method: 'GET' | 'PUT' | 'POST' | 'DELETE';
  readonly verb: Attempted['verb'];
  readonly key: string;
  readonly query?: Readonly<Record<string, string>>;
  readonly headers?: Readonly<Record<string, string>>;
  readonly body?: Uint8Array;
  /** The refusals that are an answer to the caller, not an error. */
  readonly expected?: (refusal: Refusal) => boolean;
}

export interface Answer {
  readonly refused: boolean;
  readonly serverTime: number | undefined;
  header(name: string): string | undefined;
  readonly body: AsyncIterable<Uint8Array>;
  discard(): Promise<void>;
}

export interface Patience {
  /** How long a server may send nothing. */
  readonly stallMs?: number | undefined;
  readonly attempts?: number | undefined;
}

type Element = Record<string, unknown>;

const MAX_XML_BYTES = 8 * 2 ** 20;
const PIECE_BYTES = 2 ** 16;
const parser = new XMLParser({ parseTagValue: false, trimValues: false, removeNSPrefix: true, htmlEntities: true });

export const textOf = (element: unknown, name: string): string | undefined => {
  const value = (element as Element | undefined)?.[name];
  return typeof value === 'string' ? value : undefined;
};

export const timeOf = (text: string | undefined): number | undefined => Date.parse(text ?? '') || undefined;

/** Signed requests to one bucket. A redirect is never followed, so the credentials go to no other server. */
export class Transport {
  readonly #bucket: string;
  readonly #access: S3Access;
  readonly #routes: Routes;
  readonly #patience: Patience;
  readonly #signingKeys = new Map<string, ArrayBuffer>();
  #region: string;

  constructor(bucket: string, access: S3Access, routes: Routes, patience: Patience) {
    this.#bucket = bucket;
    this.#access = access;
    this.#routes = routes;
    this.#patience = patience;
    this.#region = access.region ?? DEFAULT_REGION;
  }

  get region(): string {
    return this.#region;
  }

  get endpoint(): string | undefined {
    return this.#access.endpoint;
  }

  /** Repeats `work` while it fails in a way that may pass. */
  async retrying<T>(signal: AbortSignal, work: (attempt: number) => Promise<T>): Promise<T> {
    for (let attempt = 1; ; attempt++) {
      await this.pause(attempt, signal);
      try {
        return await work(attempt);
      } catch (error) {
        if (!this.mayRetry(error, attempt)) throw error;
      }
    }
  }

  mayRetry(error: unknown, attempt: number): boolean {
    return isTransient(error) && attempt < (this.#patience.attempts ?? 4);
  }

  async pause(attempt: number, signal: AbortSignal): Promise<void> {
    if (attempt === 1) return;
    const ms = 200 * 3 ** (attempt - 2) * (0.5 + Math.random());
    await sleep(ms, undefined, { signal }).catch(() => signal.throwIfAborted());
  }

  async send(call: Call, signal: AbortSignal): Promise<Answer> {
    for (let moved = false; ; moved = true) {
      const about = this.about(call);
      const { status, answer } = await this.#once(call, about, signal);
      if (status < 300) return answer;
      const refusal = refusalOf(status, answer, (await documentOf(answer))['Error']);
      if (call.expected?.(refusal)) return { ...answer, refused: true };
      const { region = about.region } = refusal;
      if (moved || region === about.region || this.#access.region !== undefined) throw refusalError(about, refusal);
      this.#region = region;
    }
  }

  /** The answer's root element, which must be `root`. A failure that comes late is sent with status 200. */
  async xml(call: Call, root: string, signal: AbortSignal): Promise<Element> {
    const answer = await this.send(call, signal);
    const document = await documentOf(answer);
    const about = this.about(call);
    if (document['Error']) throw refusalError(about, refusalOf(500, answer, document['Error']));
    if (Object.keys(document).every((name) => name === '?xml') && call.method === 'POST')
      throw networkError(about, new Error('the answer ended before its result'));
    if (document[root] === undefined) throw notS3(about.place, about.origin);
    return document[root] as Element;
  }

  about({ verb, key, query }: Call): Attempted {
    const place = s3Url({ bucket: this.#bucket, key: key || (query?.['prefix'] ?? '') });
    return { verb, place, origin: new URL(this.#base()).origin, region: this.#region };
  }

  #base(): string {
    return bucketUrl(this.#bucket, { ...this.#access, region: this.#region });
  }

  async #once(call: Call, about: Attempted, signal: AbortSignal): Promise<{ status: number; answer: Answer }> {
    signal.throwIfAborted();
    const { method, key, body } = call;
    const query = Object.entries(call.query ?? {}).map(([name, value]) => `${name}=${escape(value)}`);
    const url = `${this.#base()}${key.split('/').map(escape).join('/')}${query.length > 0 ? '?' : ''}${query.join('&')}`;
    const signed = await new AwsV4Signer({
      ...this.#access.credentials,
      method,
      url,
      service: 's3',
      region: about.region,
      cache: this.#signingKeys,
      headers: {
        ...call.headers,
        'user-agent': 'slipway',
        'x-amz-content-sha256': createHash('sha256')
          .update(body ?? '')
          .digest('hex'),
      },
    }).sign();
    const fail = (cause: unknown): never => {
      signal.throwIfAborted();
      throw networkError(about, cause);
    };
    const { stallMs = 30_000 } = this.#patience;
    const response = await abortable(
      request(url, {
        method,
        headers: { ...Object.fromEntries(signed.headers), ...(body && { 'content-length': String(body.length) }) },
        body: body && body.length > PIECE_BYTES ? Readable.from(piecesOf(body)) : body,
        signal,
        headersTimeout: stallMs,
        bodyTimeout: stallMs,
        dispatcher: this.#routes.dispatcherFor(signed.url),
      }),
      signal,
    ).catch(fail);
    // A reader hears of the error by itself; this covers the time before one has started.
    response.body.on('error', () => undefined);
    const header = (name: string): string | undefined => [response.headers[name] ?? []].flat().join(', ') || undefined;
    async function* chunks(): AsyncGenerator<Uint8Array> {
      try {
        yield* response.body;
      } catch (cause) {
        fail(cause);
      }
    }
    const discard = (): Promise<void> => response.body.dump().catch(() => undefined);
    const answer = { refused: false, serverTime: timeOf(header('date')), header, body: chunks(), discard };
    return { status: response.statusCode, answer };
  }
}

/** The limit on silence begins anew with each piece that leaves. A body in one piece would have to leave within it. */
function* piecesOf(body: Uint8Array): Iterable<Uint8Array> {
  for (let start = 0; start < body.length; start += PIECE_BYTES) yield body.subarray(start, start + PIECE_BYTES);
}

async function documentOf(answer: Answer): Promise<Element> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of answer.body) {
    size += chunk.length;
    if (size > MAX_XML_BYTES) return {};
    chunks.push(chunk);
  }
  try {
    return parser.parse(Buffer.concat(chunks).toString()) as Element;
  } catch {
    return {};
  }
}

function refusalOf(status: number, answer: Answer, error: unknown): Refusal {
  const region = answer.header('x-amz-bucket-region') ?? textOf(error, 'Region');
  return {
    status,
    code: /^[\w.]{1,80}$/.exec(textOf(error, 'Code') ?? '')?.[0] ?? '',
    message: textOf(error, 'Message') ?? '',
    region: region !== undefined && isRegion(region) ? region : undefined,
    serverTime: answer.serverTime,
  };
}
