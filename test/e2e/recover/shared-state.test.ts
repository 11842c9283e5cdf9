import { randomUUID } from 'node:crypto';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from 'vitest';
import { createPki } from '../../../src/kubeadm/pki.ts';
import { Bucket } from '../../../src/s3/bucket.ts';
import { BucketStore } from '../../../src/state/bucket.ts';
import { generateKey } from '../../../src/util/age.ts';
import { Cli } from '../../bed/cli.ts';
import { startRelay } from '../../bed/relay.ts';
import { startS3, type TestS3 } from '../../bed/s3.ts';
import { COUNTER, seed, storeContract } from '../../bed/store-contract.ts';

const { signal } = new AbortController();
const scratch = new Cli();
const users = [scratch];
const { identity } = await generateKey();
let s3: TestS3;
let bucket: Bucket;
let relay: Awaited<ReturnType<typeof startRelay>>;

function newStore() {
  const key = `team one/${randomUUID()}`;
  const open = (format = COUNTER, lockExpiryMs?: number, more: object = {}) => {
    const env = { HOME: scratch.directory, ...s3.env, SLIPWAY_STATE_KEY: identity, ...more };
    return new BucketStore({ bucket: s3.bucket, key }, format, { env, home: scratch.home, lockExpiryMs });
  };
  return Object.assign(open, { folder: `${key}/clusters/dev/` });
}

beforeAll(async () => {
  s3 = await startS3();
  [bucket, relay] = [await Bucket.open(s3.bucket, {}, { env: s3.env }), await startRelay(s3.port)];
});
afterEach(() => (relay.meddle = undefined));
afterAll(async () => {
  await relay?.stop();
  await s3?.stop();
  for (const { directory } of users) fs.rmSync(directory, { recursive: true });
});

describe('the contract', () => {
  storeContract(newStore);
});

test('the state is encrypted; a wrong key and damage are told apart; a new key takes over at the next write', async () => {
  const open = newStore();
  const key = `${open.folder}state.json.age`;
  const revision = await seed(open(), 'dev', 12345678);
  const { body } = (await bucket.read(key, 2 ** 20, signal))!;
  expect(body.toString('latin1')).toMatch(/^age-encryption.org\/v1\n(?!.*12345678)/s);
  const fresh = (await generateKey()).identity;
  const withKey = (text: string) => open(COUNTER, undefined, { SLIPWAY_STATE_KEY: text });
  await expect(withKey('').read('dev')).rejects.toMatchObject({ code: 'STATE_KEY_MISSING' });
  await expect(seed(withKey(fresh))).rejects.toMatchObject({ code: 'STATE_KEY_WRONG' });

  const lock = await withKey(`${fresh}\r\n${identity}`).lock('dev', 'apply');
  await lock.write({ count: 1 }, revision);
  await lock.release();
  expect((await withKey(fresh).read('dev'))?.value).toEqual({ count: 1 });
  await bucket.put(key, body.subarray(0, -1), signal);
  await expect(open().read('dev')).rejects.toMatchObject({ code: 'STATE_DAMAGED' });
});

test('a write that got past the lock is not overwritten, and a deleted cluster leaves no object', async () => {
  const open = newStore();
  const lock = await open().lock('dev', 'apply');
  const revision = await lock.write({ count: 0 }, undefined);
  await bucket.put(`${open.folder}state.json.age`, Buffer.from('by hand'), signal);
  await expect(lock.write({ count: 1 }, revision)).rejects.toMatchObject({ code: 'STATE_CONFLICT' });
  await lock.remove();
  await lock.release();
  expect(await bucket.list(open.folder, signal)).toEqual([]);
});

test('a lock is kept while it is renewed; cut off, its holder stops, and it expires by the clock of the server', async () => {
  const open = newStore();
  const lock = await open(COUNTER, 6000, { SLIPWAY_STATE_ENDPOINT: relay.endpoint }).lock('dev', 'apply');
  let renewals = 0;
  relay.meddle = ({ method }, _, pass) => ((renewals += Number(method === 'PUT')), pass());
  await vi.waitFor(() => expect(renewals).toBeGreaterThan(7), 60_000);
  await expect(open(COUNTER, 6000).lock('dev', 'apply')).rejects.toThrow(/expires in .*, at 2/);
  relay.meddle = () => Promise.reject(new Error('cut off'));
  const next = await vi.waitFor(() => open(COUNTER, 6000).lock('dev', 'apply'), { timeout: 60_000, interval: 500 });
  expect(lock.lost.reason).toMatchObject({ code: 'LOCK_LOST' });
  relay.meddle = undefined;
  await lock.release();
  await next.write({ count: 0 }, undefined);
  await next.release();
});

test.each(['if-match', 'if-none-match', 'unimplemented'])('a server is refused that lacks %s', async (lack) => {
  const open = newStore();
  relay.meddle = async ({ headers, method }, response, pass) => {
    if (method === 'PUT' && lack === 'unimplemented') return void response.writeHead(501).end();
    // The condition is signed, so the real server cannot be shown the request without it.
    if (!headers[lack]) return pass();
    const answer = await pass();
    if (answer.statusCode === 200) return answer;
    response.writeHead(200, { etag: '"ignored"' }).end();
  };
  const store = open(COUNTER, undefined, { SLIPWAY_STATE_ENDPOINT: relay.endpoint });
  await expect(store.lock('dev', 'apply')).rejects.toMatchObject({ code: 'STATE_STORE_UNSAFE' });
  expect(await bucket.list(open.folder, signal)).toEqual([]);
});

test('a state moves into a bucket, is seen by a fresh runner, and moves back', async () => {
  const SLIPWAY_STATE = `s3://${s3.bucket}/moved`;
  const keyFile = join(scratch.directory, 'team.key');
  await scratch.ok('state', 'new-key', keyFile);
  expect((await scratch.run('state', 'new-key', keyFile)).code).toBe(2);
  const owner = new Cli({ ...s3.env, SLIPWAY_STATE_KEY_FILE: keyFile });
  const runner = new Cli({ ...s3.env, SLIPWAY_STATE, SLIPWAY_STATE_KEY: fs.readFileSync(keyFile, 'utf8') });
  users.push(owner, runner);
  const folder = join(owner.home, 'clusters/sample');
  const stored = JSON.parse(fs.readFileSync('test/fixtures/formats/state-1.json', 'utf8'));
  const sample = JSON.stringify({ ...stored, state: { ...stored.state, pki: await createPki() } }, null, 2);
  const putSample = (text: string) => {
    fs.mkdirSync(folder, { recursive: true });
    fs.writeFileSync(join(folder, 'state.json'), text);
  };
  putSample(sample);
  fs.writeFileSync(join(folder, 'etcd-before-1.34.3.db'), 'snapshot');
  const seenBy = async (user: Cli) => [(await user.ok('list')).stdout, (await user.ok('kubeconfig')).stdout];
  const before = await seenBy(owner);

  const moved = (await owner.ok('state', 'move', '--to', SLIPWAY_STATE, '-o', 'json')).json;
  expect(moved.warnings).toMatchObject([{ code: 'STATE_NAMES_FILES' }]);
  expect(fs.readFileSync(join(moved.kubeconfigPath, '../etcd-before-1.34.3.db'), 'utf8')).toBe('snapshot');
  expect([(await owner.ok('list', '-o', 'json')).json.items, await seenBy(runner)]).toEqual([[], before]);

  putSample(sample.replace('"generation": 2', '"generation": 1'));
  expect((await owner.run('state', 'move', '--to', SLIPWAY_STATE, '-o', 'json')).json.error.code).toBe('STATE_EXISTS');
  // As a move leaves it that is killed before its last step.
  putSample(sample);
  await owner.ok('state', 'move', '--to', SLIPWAY_STATE);

  await runner.ok('state', 'move', 'sample', '--to', owner.home);
  expect([await bucket.list('moved/', signal), await seenBy(owner)]).toEqual([[], before]);
});

test("a dead colleague's lock is named, and broken only with consent", async () => {
  const user = new Cli({ ...s3.env, SLIPWAY_STATE: `s3://${s3.bucket}/dead`, SLIPWAY_STATE_KEY: identity });
  users.push(user);
  const holder = { user: 'ada', host: 'laptop', pid: 7, pidScope: 'laptop', operation: 'apply', since: '2026-01-02' };
  await bucket.put('dead/clusters/dev/lock.json', Buffer.from(JSON.stringify(holder)), signal);
  const errorOf = async (...args: string[]) => (await user.run(...args, '-o', 'json')).json.error;
  expect((await errorOf('stop', 'dev')).message).toContain('ada on laptop');
  expect((await errorOf('state', 'unlock', 'dev')).code).toBe('CONSENT_NEEDED');
  expect((await user.ok('state', 'unlock', 'dev', '--yes')).stdout).toContain('taken from ada');
  expect((await errorOf('stop', 'dev')).code).toBe('CLUSTER_NOT_FOUND');
});
