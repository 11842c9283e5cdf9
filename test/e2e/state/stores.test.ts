import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Pointers } from '../../../src/operations/move/pointers.ts';
import { Bucket } from '../../../src/s3/bucket.ts';
import { BucketStore } from '../../../src/state/bucket.ts';
import { type ClusterRecord, RECORD_FORMAT } from '../../../src/state/record.ts';
import { SecretStore } from '../../../src/state/secrets.ts';
import type { Store } from '../../../src/state/store.ts';
import { startApiServer, type ThrowawayApi } from '../../bed/api-server.ts';
import { expectAllToRefuse, NEWER, storeNewerState } from '../../bed/newer-state.ts';
import { startS3, type TestS3 } from '../../bed/s3.ts';
import { filesIn, sample, sampleJson } from '../../fixtures/formats/sample.ts';

const { signal } = new AbortController();
const root = fs.mkdtempSync(join(tmpdir(), 'slipway-stores-'));
afterAll(() => fs.rmSync(root, { recursive: true }));

function newUser() {
  const HOME = fs.mkdtempSync(join(root, 'user-'));
  return { HOME, SLIPWAY_HOME: join(HOME, 'state') };
}

/** Each sample was taken while `apply` held its lock. */
async function expectSampleToOpen(store: Store<ClusterRecord>): Promise<void> {
  expect(await store.list()).toEqual(['sample']);
  const { value, revision } = (await store.read('sample'))!;
  expect(value).toMatchObject(sampleJson('state-1.json').state);
  expect(await store.breakLock('sample', async () => undefined)).toMatchObject({ host: 'laptop', operation: 'apply' });
  const lock = await store.lock('sample', 'apply');
  await lock.write({ ...value, generation: 3 }, revision).finally(() => lock.release());
  expect((await store.read('sample'))?.value.generation).toBe(3);
}

describe('a bucket', () => {
  let s3: TestS3;
  let bucket: Bucket;
  const variables = () => ({ ...newUser(), ...s3.env, SLIPWAY_STATE_KEY_FILE: sample('backup-1.key') });
  beforeAll(async () => {
    s3 = await startS3();
    bucket = await Bucket.open(s3.bucket, {}, { env: s3.env });
  });
  afterAll(() => s3?.stop());

  test('of layout 1 is read and written', async () => {
    for (const name of filesIn('bucket-1'))
      await bucket.put(`old/${name}`, fs.readFileSync(sample(`bucket-1/${name}`)), signal);
    const env = variables();
    const place = { bucket: s3.bucket, key: 'old' };
    await expectSampleToOpen(new BucketStore(place, RECORD_FORMAT, { env, home: env.SLIPWAY_HOME }));
  });

  test('with a newer format is refused by every command, and left as it is', async () => {
    const env = { ...variables(), SLIPWAY_STATE: `s3://${s3.bucket}/new` };
    await storeNewerState(new BucketStore({ bucket: s3.bucket, key: 'new' }, NEWER, { env, home: env.SLIPWAY_HOME }));
    await expectAllToRefuse(env, async () => [
      (await bucket.list('new/', signal)).map(({ key }) => key),
      (await bucket.read('new/clusters/sample/state.json.age', 2 ** 20, signal))!.body,
    ]);
  });
});

describe('Secrets', () => {
  let server: ThrowawayApi;
  beforeAll(async () => {
    server = await startApiServer();
    await server.api.create('/api/v1/namespaces', { metadata: { name: 'new' } }, signal);
  });
  afterAll(() => server?.stop());

  test('of layout 1 are read and written', async () => {
    for (const object of sampleJson('secrets-1.json')) await server.api.apply(object, signal);
    await expectSampleToOpen(new SecretStore(server.api, 'default', RECORD_FORMAT, { home: newUser().SLIPWAY_HOME }));
  });

  test('with a newer format are refused by every command, and left as they are', async () => {
    const env = newUser();
    await storeNewerState(new SecretStore(server.api, 'new', NEWER, { home: env.SLIPWAY_HOME }));
    const at = { kubeconfig: server.kubeconfig, namespace: 'new' };
    await new Pointers(join(env.SLIPWAY_HOME, 'managed')).write('sample', { at });
    // `state move` refuses every managed cluster before it reads anything.
    const contents = () => server.api.list('/api/v1/namespaces/new/secrets', signal);
    await expectAllToRefuse(env, contents, { except: /^state move/ });
  });
});
