import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { create } from 'tar';
import { expect, onTestFinished, test } from 'vitest';
import { violationsIfCheckable } from '../../bed/cloud-director/schemas.ts';
import { vmsOf } from '../../bed/cloud-director/site.ts';
import { fakeForTest, task, Tenant } from '../../bed/cloud-director/tenant.ts';

const FILE = 'ubuntu-24.04-server-cloudimg-amd64.ova';

/** A mirror of Ubuntu's images, with a disk of this many bytes. */
async function startMirror(size: number): Promise<{ url: string; sum: string }> {
  const cwd = mkdtempSync(join(tmpdir(), 'slipway-test-'));
  writeFileSync(
    join(cwd, 'a.ovf'),
    `<Envelope><References><File ovf:href="a.vmdk" ovf:size="${size}"/></References></Envelope>`,
  );
  writeFileSync(join(cwd, 'a.vmdk'), Buffer.alloc(size));
  create({ cwd, file: join(cwd, FILE), sync: true }, ['a.ovf', 'a.vmdk']);
  const ova = readFileSync(join(cwd, FILE));
  rmSync(cwd, { recursive: true });
  const sum = createHash('sha256').update(ova).digest('hex');
  const files: Record<string, string | Buffer> = { SHA256SUMS: `${sum} *${FILE}\n`, [FILE]: ova };
  const server = createServer(({ url = '' }, response) => {
    const body = files[url.replace(/.*\//, '')];
    response.writeHead(body ? 200 : 404).end(body);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, sum };
}

test("with no template named, Ubuntu's is imported once, in pieces", async () => {
  const [fake, { url, sum }] = await Promise.all([fakeForTest(), startMirror(17 * 2 ** 20)]);
  const wishes = { machine: { image: undefined }, spec: { release: { mirrors: { ubuntu: url } } } };
  await new Tenant(fake, wishes).apply();
  await new Tenant(fake, { ...wishes, name: 'blog' }).apply();
  const template = { catalog: 'cse', name: `ubuntu-24.04-server-cloudimg-amd64-${sum.slice(0, 12)}` };
  expect(vmsOf(fake.site)).toMatchObject([{ template, hardware: { memoryMb: 4096 } }, { template }]);
  expect(fake.requests.filter((line) => line.endsWith('a.vmdk'))).toHaveLength(2);
  expect(violationsIfCheckable(fake.documents)).toEqual([]);
});

test('an upload that was cut short is started again', async () => {
  const [fake, { url, sum }] = await Promise.all([fakeForTest(), startMirror(100)]);
  const tenant = new Tenant(fake, { machine: { image: `${url}/${FILE}`, imageChecksum: `sha256:${sum}` } });
  const killed = new AbortController();
  const progress = (text: string): void => void (text.startsWith('uploading') && killed.abort(new Error('killed')));
  await expect(tenant.open().prepareImage!({ ...task(killed.signal), progress })).rejects.toThrow('killed');
  expect(fake.site.templates.at(-1)?.upload).toBeDefined();
  await tenant.apply();
  expect(fake.site.templates.filter(({ name }) => name.includes('cloudimg')).map(({ upload }) => upload)).toEqual([
    undefined,
  ]);
});
