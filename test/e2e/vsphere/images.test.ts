import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { task } from '../../bed/conformance-subject.ts';
import { makeOva } from '../../bed/vsphere/ova.ts';
import { ENDPOINT, TestSite } from '../../bed/vsphere/site.ts';

const site = new TestSite('none');
const sum = (bytes: Buffer): string => createHash('sha256').update(bytes).digest('hex');

const STOCK = 'ubuntu-24.04-server-cloudimg-amd64';
const [stock, rocky, other] = [makeOva('ubuntu'), makeOva('rocky'), makeOva('x'.repeat(100_000))];
const files: Record<string, Buffer> = {
  [`/releases/noble/release/${STOCK}.ova`]: stock,
  '/releases/noble/release/SHA256SUMS': Buffer.from(`${sum(stock)} *${STOCK}.ova\n`),
  '/rocky.ova': rocky,
  '/other.ova': other,
  '/disk.qcow2': Buffer.from('no archive'),
};
const fetched: string[] = [];
const mirror = createServer(({ url = '' }, response) => {
  fetched.push(url);
  response.writeHead(files[url] ? 200 : 404).end(files[url]);
});
const urlOf = (path: string): string => `http://127.0.0.1:${(mirror.address() as AddressInfo).port}${path}`;
beforeAll(() => once(mirror.listen(0, '127.0.0.1'), 'listening'));
afterAll(() => void mirror.close());

const labOf = (path: string, bytes = files[path]!, more: object = {}) =>
  site.lab({
    ...site.spec(0, { contentLibrary: 'images' }),
    controlPlane: { machine: { image: urlOf(path), imageChecksum: `sha256:${sum(bytes)}`, ...more } },
  });
const vmsLike = async (start: string) => (await site.vcenter.vms()).filter(({ name }) => name.startsWith(start));

test("with no template named, Ubuntu's image is imported once, by its published checksum, and outlives the cluster", async () => {
  const spec = {
    ...site.spec(0),
    release: { mirrors: { ubuntu: urlOf('') } },
    controlPlane: {},
    workers: [{ name: 'general' }],
  };
  const first = site.lab(spec);
  await first.create();
  expect(await vmsLike('lab')).toMatchObject([{ on: true, linked: false, disksGiB: [20] }, { on: true }]);
  await first.delete();
  await site.lab(spec).create();
  expect(await vmsLike('ubuntu')).toMatchObject([{ name: `${STOCK}-${sum(stock).slice(0, 12)}`, template: true }]);
  expect(fetched.filter((path) => path.endsWith('.ova'))).toHaveLength(1);
  const [library] = await site.vcenter.rest('content/library');
  expect(await site.vcenter.rest(`content/library/id:${library}`)).toMatchObject({ name: 'slipway' });
});

test('the starter file, with the names of a site, plans its machines and both add-ons', async () => {
  const cluster = site.cluster('starter', {});
  const { spec } = parse((await cluster.cli.ok('init', cluster.name, '--provider', 'vsphere', '-f', '-')).stdout);
  Object.assign(spec.provider.vsphere, site.vcenter.settings);
  const release = { source: 'packages', mirrors: { ubuntu: urlOf('') } };
  cluster.write({ ...spec, release, kubernetes: { version: '1.34.3' }, endpoint: { host: ENDPOINT } });
  const before = await site.vcenter.inventory();
  const { code, findings, changes } = await cluster.plan();
  expect([code, findings.filter(({ severity }) => severity === 'error')]).toEqual([0, []]);
  expect(cluster.touched(changes, 'create')).toEqual(['cp-1', 'cp-2', 'cp-3', 'general-1', 'general-2']);
  expect(changes.map(({ subject }) => subject.name)).toEqual(expect.arrayContaining(['cloud-controller', 'csi']));
  expect(await site.vcenter.inventory()).toEqual(before);
});

test('an image that differs from its checksum, or is no OVA, never becomes a template', async () => {
  await expect(labOf('/rocky.ova', stock).create()).rejects.toMatchObject({ code: 'CHECKSUM_MISMATCH' });
  await expect(labOf('/disk.qcow2').create()).rejects.toThrow(/is not an OVA file/);
  expect([await vmsLike('rocky'), await vmsLike('disk'), await vmsLike('lab')]).toEqual([[], [], []]);
  expect(await site.vcenter.rest('content/library?~action=find', { spec: { name: 'images' } })).toBeFalsy();
});

test('an import that was interrupted is begun anew, and its template can be linked to', async () => {
  const lab = labOf('/other.ova', other, { cloneMode: 'linked' });
  const interrupt = new AbortController();
  const progress = (detail: string): void => void (detail.startsWith('uploading disk.vmdk') && interrupt.abort());
  await expect(lab.open().prepareImage!({ ...task(), signal: interrupt.signal, progress })).rejects.toThrow(/abort/);
  await lab.create();
  expect(await vmsLike('lab')).toMatchObject([{ linked: true, disksGiB: [10] }]);
  const name = `other-${sum(other).slice(0, 12)}`;
  const [item, ...more] = await site.vcenter.rest('content/library/item?~action=find', { spec: { name } });
  expect(more).toEqual([]);
  expect(await site.vcenter.rest(`content/library/item/file?library_item_id=${item}`)).toMatchObject([
    { name: 'image.ovf' },
    { name: 'disk.vmdk', size: 100_000 },
  ]);
});

test('an image is imported into a compute cluster that has no DRS', async () => {
  await labOf('/rocky.ova', rocky, { resourcePool: '/DC0/host/DC0_C1/Resources' }).create();
  expect(await vmsLike('rocky')).toMatchObject([{ template: true, host: expect.stringContaining('DC0_C1') }]);
});
