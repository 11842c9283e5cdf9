import { randomBytes } from 'node:crypto';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from 'vitest';
import { Bucket, type BucketOptions } from '../../../src/s3/bucket.ts';
import type { S3Settings } from '../../../src/s3/settings.ts';
import { type Meddle, startRelay } from '../../bed/relay.ts';
import { startS3, type TestS3 } from '../../bed/s3.ts';

const { signal } = new AbortController();
const MiB = 2 ** 20;
const bytes = (text: string) => Buffer.from(text);
let s3: TestS3;
let relay: Awaited<ReturnType<typeof startRelay>>;
let bucket: Bucket;
let relayed: Bucket;

const open = (settings: S3Settings = {}, options: Partial<BucketOptions> = {}, name = s3.bucket) =>
  Bucket.open(name, settings, { ...options, env: { HOME: '/nonexistent', ...s3.env, ...options.env } });
const textAt = async (key: string) => (await bucket.read(key, MiB, signal))?.body.toString();
const refusal = (code: string, more = '') => `<Error><Code>${code}</Code><Message>no</Message>${more}</Error>`;

beforeAll(async () => {
  s3 = await startS3();
  relay = await startRelay(s3.port);
  [bucket, relayed] = [await open(), await open({ endpoint: relay.endpoint }, { partBytes: 5 * MiB })];
});
afterEach(() => {
  relay.meddle = undefined;
  vi.useRealTimers();
});
afterAll(async () => {
  await relay?.stop();
  await s3?.stop();
});

test('objects with awkward names are written, listed page by page, read and deleted', async () => {
  const keys = ['a b', 'a+b', 'a%20b', "it's (1)*!", 'ü/日本', 'x&y<z>', 'q?r#s', '007', 'e=f;g'].map(
    (key) => `n m/${key}`,
  );
  for (const key of keys) await bucket.put(key, bytes(key), signal);
  const listed = await (await open({}, { pageSize: 2 })).list('n m/', signal);
  expect(listed.map(({ key, size }) => [key, size]).sort()).toEqual(keys.map((key) => [key, bytes(key).length]).sort());
  expect(await Promise.all(keys.map(textAt))).toEqual(keys);
  for (const key of [...keys, 'never there']) await bucket.delete(key, signal);
  expect([await bucket.list('n m/', signal), await textAt(keys[0]!)]).toEqual([[], undefined]);
});

test.each([0, 5 * MiB - 1, 5 * MiB, 11 * MiB + 3])('a stream of %i bytes comes back the same', async (size) => {
  const content = randomBytes(size);
  await relayed.put('large', Readable.from([content.subarray(0, 7), content.subarray(7)]), signal);
  const found = await bucket.get('large', signal);
  expect([found?.size, (await buffer(found!.body)).equals(content)]).toEqual([size, true]);
});

test('an upload whose source fails leaves no object, and takes its parts back', async () => {
  const methods: string[] = [];
  relay.meddle = ({ method }, _, pass) => (methods.push(method!), pass());
  async function* failing() {
    yield randomBytes(6 * MiB);
    throw new Error('the disk failed');
  }
  await expect(relayed.put('half', failing(), signal)).rejects.toThrow('the disk failed');
  expect([methods, await textAt('half')]).toEqual([['POST', 'PUT', 'DELETE'], undefined]);
});

test('a download that breaks goes on where it was, and a limit stops one', async () => {
  const content = randomBytes(3 * MiB);
  await bucket.put('broken', content, signal);
  relay.meddle = async (_, response, pass) => {
    relay.meddle = undefined;
    const answer = await pass();
    response.writeHead(200, answer.headers).write((await buffer(answer)).subarray(0, MiB), () => response.destroy());
  };
  expect((await buffer((await relayed.get('broken', signal))!.body)).equals(content)).toBe(true);
  await expect(bucket.read('broken', MiB, signal)).rejects.toMatchObject({ code: 'FILE_TOO_LARGE' });
});

test('of many conditional writes, one wins', async () => {
  expect(await bucket.swap('swapped', bytes('0'), '"0123"', signal)).toBeUndefined();
  let etag: string | undefined;
  for (let round = 0; round < 3; round++) {
    const contents = Array.from({ length: 4 }, (_, racer) => `${round}/${racer}`);
    const results = await Promise.all(contents.map((each) => bucket.swap('swapped', bytes(each), etag, signal)));
    etag = results.find(Boolean);
    expect([await textAt('swapped')]).toEqual(contents.filter((_, racer) => results[racer]));
  }
});

test('a conditional write whose answer is lost counts as done, and a busy server is asked again', async () => {
  let calls = 0;
  relay.meddle = async (_, response, pass) => {
    if (++calls === 1) return void response.writeHead(503).end(refusal('SlowDown'));
    if (calls > 2) return pass();
    await pass();
    response.destroy();
  };
  const etag = await relayed.swap('unanswered', bytes('once'), undefined, signal);
  expect([etag]).toEqual([(await bucket.read('unanswered', MiB, signal))!.etag]);
});

test('a server that takes the quotes for part of an ETag still lets only the right one write', async () => {
  const conditions: string[] = [];
  relay.meddle = async ({ method, headers }, response, pass) => {
    const condition = method === 'PUT' && headers['if-match'];
    if (condition) conditions.push(condition);
    if (!condition || !condition.includes('"')) return pass();
    response.writeHead(412).end(refusal('PreconditionFailed'));
  };
  const other = await open({ endpoint: relay.endpoint });
  const first = await other.swap('bare', bytes('1'), undefined, signal);
  expect([await other.swap('bare', bytes('x'), '"0123"', signal), conditions]).toEqual([undefined, ['"0123"']]);
  const second = await other.swap('bare', bytes('2'), first, signal);
  expect(await other.swap('bare', bytes('x'), first, signal)).toBeUndefined();
  await other.swap('bare', bytes('3'), second, signal);
  expect([await textAt('bare'), conditions.length]).toEqual(['3', 5]);
});

describe('the completion of a large upload', () => {
  const content = randomBytes(5 * MiB + 1);
  /** Gives the requests for a completion to these, in turn, and any further one to the server. */
  function answerBy(...answers: Meddle[]): void {
    relay.meddle = (request, response, pass) => {
      const answer = request.method === 'POST' && request.url!.includes('uploadId') && answers.shift();
      return answer ? answer(request, response, pass) : pass();
    };
  }
  const gone: Meddle = async (_, response) => void response.writeHead(404).end(refusal('NoSuchUpload'));

  test('counts as done if its answer was lost, and the object is there', async () => {
    answerBy(async (_, response, pass) => void (await pass(), response.destroy()), gone);
    await relayed.put('completed', content, signal);
    expect((await bucket.read('completed', 6 * MiB, signal))!.body.equals(content)).toBe(true);
    answerBy(async (_, response) => void response.destroy(), gone);
    await expect(relayed.put('dropped', content, signal)).rejects.toMatchObject({ code: 'S3_UPLOAD_GONE' });
  });

  test('is repeated after a 200 with an error or only blanks in it, and may begin with blanks', async () => {
    answerBy(
      async (_, response) => void response.end(`  \n${refusal('InternalError')}`),
      async (_, response) => void response.end('<?xml version="1.0"?>\n   '),
      async (_, response, pass) => void response.end(`  \n${await buffer(await pass())}`),
    );
    await relayed.put('late', content, signal);
    expect((await bucket.list('late', signal)).map(({ size }) => size)).toEqual([content.length]);
  });
});

test('a backup that a lifecycle rule has archived is not taken for a lack of rights', async () => {
  relay.meddle = async (_, response) => void response.writeHead(403).end(refusal('InvalidObjectState'));
  await expect(relayed.get('cold', signal)).rejects.toMatchObject({ code: 'S3_ARCHIVED' });
});

test('TLS is verified', async () => {
  const { endpoint, caFile } = s3.secure;
  await expect((await open({ endpoint })).list('', signal)).rejects.toMatchObject({ code: 'S3_UNTRUSTED' });
  await (await open({ endpoint }, { env: { AWS_CA_BUNDLE: caFile } })).put('secure', bytes('yes'), signal);
  expect(await textAt('secure')).toBe('yes');
});

test('each refusal of the real server is named', async () => {
  const codeOf = async (opening: Promise<Bucket>) =>
    (await opening).swap('refused', bytes('x'), undefined, signal).catch((error) => error.code);
  expect(await codeOf(open({}, { env: { AWS_SECRET_ACCESS_KEY: 'wrong' } }))).toBe('S3_CREDENTIALS_REJECTED');
  expect(await codeOf(open({}, { env: { AWS_ACCESS_KEY_ID: 'wrong' } }))).toBe('S3_CREDENTIALS_REJECTED');
  expect(await codeOf(open({}, { env: s3.reader }))).toBe('S3_DENIED');
  await expect((await open({}, {}, 'absent')).get('x', signal)).rejects.toMatchObject({ code: 'S3_NO_BUCKET' });
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 3_600_000 });
  await expect(bucket.list('', signal)).rejects.toMatchObject({
    code: 'S3_CLOCK_SKEW',
    message: expect.stringContaining('1h ahead of'),
  });
});

test('a region is taken from the server only when none was given', async () => {
  relay.meddle = async ({ headers }, response, pass) => {
    if (headers.authorization!.includes('/eu-north-1/')) return pass();
    response.writeHead(400).end(refusal('AuthorizationHeaderMalformed', '<Region>eu-north-1</Region>'));
  };
  const { endpoint } = relay;
  expect(await (await open({ endpoint })).list('none/', signal)).toEqual([]);
  await expect((await open({ endpoint, region: 'us-west-2' })).list('', signal)).rejects.toMatchObject({
    code: 'S3_WRONG_REGION',
    finding: { fix: expect.stringContaining('eu-north-1') },
  });
});

test.each([200, 404])(
  'a web page with status %i is taken neither for an object nor for its absence',
  async (status) => {
    relay.meddle = async (_, response) => void response.writeHead(status).end('<html>Sign in</html>');
    for (const call of [
      () => relayed.get('x', signal),
      () => relayed.list('', signal),
      () => relayed.put('x', bytes(''), signal),
    ]) {
      await expect(call()).rejects.toMatchObject({ code: 'S3_ANSWER_INVALID' });
    }
  },
);
