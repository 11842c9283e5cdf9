import { createHash } from 'node:crypto';
import { codeOf } from '../model/error.ts';
import { openRoutes, type Routes } from '../release/upstream/routes.ts';
import type { Environment } from '../util/process.ts';
import { describeSize } from '../util/text.ts';
import { notS3, type Refusal, s3Error } from './errors.ts';
import { resolveAccess, type S3Settings } from './settings.ts';
import { type Answer, type Call, type Patience, textOf, timeOf, Transport } from './transport.ts';
import { s3Url } from './url.ts';

export interface BucketOptions extends Patience {
  readonly env: Environment;
  /** In place of the one that the environment names. */
  readonly proxy?: string | undefined;
  /** The size of the parts of a large upload, of which there can be 10,000. */
  readonly partBytes?: number;
  readonly pageSize?: number;
}

export interface Listed {
  readonly key: string;
  readonly size: number;
  readonly modified: Date;
}

export interface Fetched<Body> {
  readonly etag: string;
  readonly size: number | undefined;
  /** Since it was written, by the server's own clock, to the second. */
  readonly ageMs: number | undefined;
  readonly body: Body;
}

const PART_BYTES = 16 * 2 ** 20;
const CLEAN_UP_MS = 5000;

const isAbsent = ({ code }: Refusal): boolean => code === 'NoSuchKey';
const isUnmet = (refusal: Refusal): boolean => refusal.status === 412 || isAbsent(refusal);

/** One bucket of an S3 server. Every call repeats what may pass by itself, and ends with its signal. */
export class Bucket {
  readonly name: string;
  readonly #transport: Transport;
  readonly #routes: Routes;
  readonly #options: BucketOptions;
  #wantsBareEtags = false;

  private constructor(name: string, transport: Transport, routes: Routes, options: BucketOptions) {
    this.name = name;
    this.#transport = transport;
    this.#routes = routes;
    this.#options = options;
  }

  /** Sends nothing yet. */
  static async open(name: string, settings: S3Settings, options: BucketOptions): Promise<Bucket> {
    const access = await resolveAccess(settings, options.env);
    const routes = await openRoutes({ env: options.env, proxy: options.proxy, ca: access.ca });
    return new Bucket(name, new Transport(name, access, routes, options), routes, options);
  }

  /** As given, or as the server has corrected it. */
  get region(): string {
    return this.#transport.region;
  }

  /** The server that was named, or nothing for AWS itself. */
  get endpoint(): string | undefined {
    return this.#transport.endpoint;
  }

  /** Drops the connections. Idle ones do not keep a process alive. */
  close(): Promise<void> {
    return this.#routes.close();
  }

  /** Nothing if there is no such object. The body must be read; a download that breaks goes on where it was. */
  async get(key: string, signal: AbortSignal): Promise<Fetched<AsyncIterable<Uint8Array>> | undefined> {
    const call: Call = { method: 'GET', verb: 'read', key, expected: isAbsent };
    const answer = await this.#transport.retrying(signal, () => this.#transport.send(call, signal));
    if (answer.refused) return undefined;
    const etag = await this.#etagOf(call, answer);
    const [length, written] = [answer.header('content-length'), timeOf(answer.header('last-modified'))];
    return {
      etag,
      size: length === undefined ? undefined : Number(length),
      ageMs: written && answer.serverTime && Math.max(0, answer.serverTime - written),
      body: this.#resuming(call, answer, etag, signal),
    };
  }

  /** A small object, whole. */
  async read(key: string, maxBytes: number, signal: AbortSignal): Promise<Fetched<Buffer> | undefined> {
    const found = await this.get(key, signal);
    if (!found) return undefined;
    const body = await startOf(found.body, maxBytes + 1);
    if (body.length <= maxBytes) return { ...found, body };
    const place = s3Url({ bucket: this.name, key });
    throw s3Error(place, `${place} is larger than the limit of ${describeSize(maxBytes)}.`, {
      code: 'FILE_TOO_LARGE',
      fix: 'Check that this is the right object.',
    });
  }

  /** Writes content of any size, holding one part in memory. The object appears whole or not at all. */
  async put(key: string, content: Uint8Array | AsyncIterable<Uint8Array>, signal: AbortSignal): Promise<void> {
    const { partBytes = PART_BYTES } = this.#options;
    const transport = this.#transport;
    const base = { verb: 'write', key };
    let uploadId: string | undefined;
    const parts: string[] = [];
    let size = 0;
    try {
      for await (const body of inParts(content instanceof Uint8Array ? [content] : content, partBytes)) {
        if (uploadId === undefined && body.length < partBytes) return void (await this.#write({ key, body }, signal));
        if (body.length === 0) break;
        uploadId ??= await this.#beginUpload(key, signal);
        size += body.length;
        const partNumber = String(parts.length + 1);
        const etag = await this.#write({ key, body, query: { partNumber, uploadId } }, signal);
        const escaped = etag?.replace(/[&<]/g, (mark) => `&#${mark.charCodeAt(0)};`);
        parts.push(`<Part><PartNumber>${partNumber}</PartNumber><ETag>${escaped}</ETag></Part>`);
      }
      const body = Buffer.from(`<CompleteMultipartUpload>${parts.join('')}</CompleteMultipartUpload>`);
      const headers = { 'content-type': 'application/xml' };
      await this.#complete(
        { ...base, method: 'POST', query: { uploadId: uploadId ?? '' }, headers, body },
        size,
        signal,
      );
    } catch (error) {
      if (uploadId === undefined) throw error;
      // Parts that are left behind cannot be seen, but are paid for.
      await transport.send({ ...base, method: 'DELETE', query: { uploadId } }, AbortSignal.timeout(CLEAN_UP_MS)).then(
        (answer) => answer.discard(),
        () => undefined,
      );
      throw error;
    }
  }

  /**
   * Writes only if the object still has this ETag or, with none given, does not exist. Returns the new ETag, or nothing
   * if the condition failed.
   */
  async swap(
    key: string,
    body: Uint8Array,
    etag: string | undefined,
    signal: AbortSignal,
  ): Promise<string | undefined> {
    const write = (headers: Call['headers']): Promise<string | undefined> =>
      this.#write({ key, body, headers, expected: isUnmet }, signal);
    if (etag === undefined) return write({ 'if-none-match': '*' });
    const bare = etag.replaceAll('"', '');
    if (this.#wantsBareEtags) return write({ 'if-match': bare });
    const written = await write({ 'if-match': etag });
    if (written !== undefined || bare === etag) return written;
    // Some servers that are built on Ceph take the quotes for part of the ETag, and so refuse the right one.
    const found = await this.get(key, signal);
    if (found) await startOf(found.body, 1);
    if (found?.etag !== etag) return undefined;
    const second = await write({ 'if-match': bare });
    this.#wantsBareEtags ||= second !== undefined;
    return second;
  }

  /** Every object whose key begins with the prefix. */
  async list(prefix: string, signal: AbortSignal): Promise<Listed[]> {
    const objects: Listed[] = [];
    const first = { 'list-type': '2', prefix, 'max-keys': String(this.#options.pageSize ?? 1000) };
    for (let token: string | undefined; ;) {
      const query = { ...first, ...(token !== undefined && { 'continuation-token': token }) };
      const call: Call = { method: 'GET', verb: 'list', key: '', query };
      const page = await this.#transport.retrying(signal, () => this.#transport.xml(call, 'ListBucketResult', signal));
      for (const item of [page['Contents'] ?? []].flat()) {
        const modified = new Date(timeOf(textOf(item, 'LastModified')) ?? 0);
        objects.push({ key: textOf(item, 'Key') ?? '', size: Number(textOf(item, 'Size')), modified });
      }
      if (textOf(page, 'IsTruncated')?.trim() !== 'true') return objects;
      const next = textOf(page, 'NextContinuationToken');
      if (!next || next === token) throw this.#notS3(call);
      token = next;
    }
  }

  /** Succeeds if there is no such object. */
  async delete(key: string, signal: AbortSignal): Promise<void> {
    const call: Call = { method: 'DELETE', verb: 'delete', key, expected: isAbsent };
    await (await this.#transport.retrying(signal, () => this.#transport.send(call, signal))).discard();
  }

  async #beginUpload(key: string, signal: AbortSignal): Promise<string> {
    const call: Call = { method: 'POST', verb: 'write', key, query: { uploads: '' } };
    const result = await this.#transport.retrying(signal, () =>
      this.#transport.xml(call, 'InitiateMultipartUploadResult', signal),
    );
    const id = textOf(result, 'UploadId');
    if (!id) throw this.#notS3(call);
    return id;
  }

  #complete(call: Call, size: number, signal: AbortSignal): Promise<void> {
    return this.#transport.retrying(signal, async (attempt) => {
      await this.#transport.xml(call, 'CompleteMultipartUploadResult', signal).catch(async (error: unknown) => {
        // An attempt whose answer was lost may have completed the upload, which then no longer exists.
        const mayBeDone = attempt > 1 && codeOf(error) === 'S3_UPLOAD_GONE';
        const found = mayBeDone ? await this.list(call.key, signal) : [];
        if (!found.some((object) => object.key === call.key && object.size === size)) throw error;
      });
    });
  }

  #write(
    given: Omit<Call, 'method' | 'verb'> & { body: Uint8Array },
    signal: AbortSignal,
  ): Promise<string | undefined> {
    // Buckets with Object Lock take no write without this checksum.
    const checksum = { 'content-md5': createHash('md5').update(given.body).digest('base64') };
    const call: Call = { ...given, method: 'PUT', verb: 'write', headers: { ...given.headers, ...checksum } };
    return this.#transport.retrying(signal, async (attempt) => {
      const answer = await this.#transport.send(call, signal);
      await answer.discard();
      if (!answer.refused) return this.#etagOf(call, answer);
      if (attempt === 1) return undefined;
      // An attempt whose answer was lost may have succeeded, and so have failed the condition of this one.
      const found = await this.get(call.key, signal);
      return found && (await startOf(found.body, given.body.length + 1)).equals(given.body) ? found.etag : undefined;
    });
  }

  async *#resuming(call: Call, first: Answer, etag: string, signal: AbortSignal): AsyncGenerator<Uint8Array> {
    let offset = 0;
    let answer: Answer | undefined = first;
    for (let attempt = 1; ; attempt++) {
      try {
        answer ??= await this.#rest(call, etag, offset, signal);
        for await (const chunk of answer.body) {
          offset += chunk.length;
          attempt = 1;
          yield chunk;
        }
        return;
      } catch (error) {
        if (!this.#transport.mayRetry(error, attempt)) throw error;
        answer = undefined;
        await this.#transport.pause(attempt + 1, signal);
      }
    }
  }

  async #rest(call: Call, etag: string, offset: number, signal: AbortSignal): Promise<Answer> {
    const headers = { range: `bytes=${offset}-`, 'if-match': etag };
    const answer = await this.#transport.send({ ...call, headers, expected: isUnmet }, signal);
    if (!answer.refused && answer.header('content-range')?.startsWith(`bytes ${offset}-`)) return answer;
    await answer.discard();
    const { place } = this.#transport.about(call);
    throw s3Error(place, `The download of ${place} broke off, and the rest of it is no longer to be had.`, {
      code: 'S3_FAILED',
      fix: 'Repeat the command.',
    });
  }

  async #etagOf(call: Call, answer: Answer): Promise<string> {
    const etag = answer.header('etag');
    if (etag !== undefined) return etag;
    await answer.discard();
    throw this.#notS3(call);
  }

  #notS3(call: Call): Error {
    const { place, origin } = this.#transport.about(call);
    return notS3(place, origin);
  }
}

async function startOf(source: AsyncIterable<Uint8Array>, size: number): Promise<Buffer> {
  for await (const part of inParts(source, size)) return part;
  return Buffer.alloc(0);
}

/** Parts of exactly `size`, and then always a shorter one, which may be empty. */
async function* inParts(
  source: AsyncIterable<Uint8Array> | Iterable<Uint8Array>,
  size: number,
): AsyncGenerator<Buffer> {
  let held: Uint8Array[] = [];
  let length = 0;
  for await (let chunk of source) {
    while (length + chunk.length >= size) {
      const fits = size - length;
      yield Buffer.concat([...held, chunk.subarray(0, fits)]);
      [held, length, chunk] = [[], 0, chunk.subarray(fits)];
    }
    held.push(chunk);
    length += chunk.length;
  }
  yield Buffer.concat(held);
}
