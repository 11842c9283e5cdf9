import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { serveHere, twoTenants } from '../../test/bed/serve.ts';
import { readConfig } from './config.ts';
import { Tenant } from './tenant.ts';
import { Uploads } from './uploads.ts';

const specWith = (keyFile: string) =>
  JSON.stringify({
    metadata: { name: 'till' },
    spec: { provider: { ssh: { keyFile } }, controlPlane: { hosts: ['192.0.2.1'] } },
  });

async function serve(settings: Record<string, unknown> = {}) {
  const server = await serveHere(twoTenants(settings), { 'shop/key': 'of the shop', 'bank/key': 'of the bank' });
  onTestFinished(server.stop);
  return server;
}

test("a spec may name its own files and its tenant's, and no others", async () => {
  const server = await serve({ shop: { files: 'shop' }, bank: { files: 'bank', trusted: true } });
  const validate = async (user: string, keyFile: string) =>
    (await server.as(user).post('/validations', { text: specWith(keyFile) })).json;
  for (const own of ['key', join(server.directory, 'shop/key')])
    expect((await validate('shop-operator', own)).ok).toBe(true);
  for (const other of [join(server.directory, 'bank/key'), '../../../bank/uploads/till/key', '~/key']) {
    expect(await validate('shop-operator', other)).toMatchObject({
      ok: false,
      findings: [{ code: 'SPEC_CONFINED', location: { file: 'cluster.yaml', line: 1 } }],
    });
  }
  expect((await validate('bank-operator', join(server.directory, 'server.yaml'))).ok).toBe(true);
  expect(readdirSync(join(server.home, 'server/shop/uploads'))).toEqual([]);
});

test('no file is written outside its folder', async () => {
  const server = await serve();
  const outside = join(server.directory, 'outside');
  for (const more of [
    ...[outside, '../../../../../outside', 'a//b', '', 'a\0b', '~/outside'].map((name) => ({ files: { [name]: '' } })),
    { files: { a: '', 'a/b': '' } },
    { fileName: '../cluster.yaml' },
    { options: { hardwareCsv: outside } },
    { options: { include: ['absent.yaml'] } },
  ])
    expect((await server.as('shop-operator').post('/validations', { text: specWith('key'), ...more })).code).toBe(
      'REQUEST_INVALID',
    );
  expect(existsSync(outside)).toBe(false);
});

test('applied files are kept for the next edit, and those of a plan leave them alone', async () => {
  const server = await serve();
  await server.seed('shop', 'till');
  const tenant = new Tenant((await readConfig(join(server.directory, 'server.yaml'))).tenants[0]!, {
    SLIPWAY_HOME: server.home,
  });
  const uploads = new Uploads(tenant);
  const open = (files: Record<string, string>) => uploads.open({ text: specWith('key'), files });
  const applied = await open({ key: 'first', 'app/a.yaml': '', 'app/b.yaml': '' });
  await applied.keep();
  await applied.release();
  const planned = await open({ key: 'second', 'app/a.yaml': '' });
  expect(readdirSync(join(planned.spec.directory, 'app'))).toEqual(['a.yaml']);
  await planned.release();
  expect(existsSync(planned.spec.directory)).toBe(false);
  const { directory } = (await open({})).spec;
  expect(directory).toBe(applied.spec.directory);
  expect(readFileSync(join(directory, 'key'), 'utf8')).toBe('first');
  expect(uploads.withSentNames(JSON.stringify([join(directory, 'app/a.yaml')]))).toBe('["app/a.yaml"]');
});
