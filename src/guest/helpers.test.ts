import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import type { MachineRequest } from '../providers/provider.ts';
import { parseCluster } from '../spec/load.ts';
import { addressFindings, fixedAddresses } from './addresses.ts';
import { objectionsTo, parseContents } from './contents.ts';
import { claimFindings, downloadImage, stockImage } from './images.ts';
import { notFound } from './names.ts';
import { zoneFor } from './requests.ts';
import { userData } from './user-data.ts';

const task = { signal: new AbortController().signal, progress: () => undefined };

function site(controlPlane: object, count = 1, rest = {}) {
  const cluster = parseCluster({ metadata: { name: 'a' }, spec: { provider: { vsphere: {} }, controlPlane, ...rest } });
  const group = cluster.spec.controlPlane;
  const request = (ordinal: number): MachineRequest => ({
    name: `m${ordinal}`,
    role: 'control-plane',
    group,
    groupName: 'control-plane',
    ordinal,
  });
  const all = Array.from({ length: count }, (_, ordinal) => request(ordinal));
  const memory = new Map<string, string>();
  const recall = (key: string) => memory.get(key);
  const remember = async (key: string, value: string) => void memory.set(key, value);
  return { cluster, group, all, request, requests: () => all, recall, remember, env: {}, attachment: () => '' };
}

test('fixed addresses are stable, spare the gateway and the endpoint, and return with a machine that leaves', async () => {
  const networks = [{ addresses: ['10.0.0.1-10.0.0.4', '10.0.0.9'], prefixLength: 24, gateway: '10.0.0.1' }, {}];
  const context = site({ machine: { networks } }, 3, { endpoint: { host: '10.0.0.3' } });
  const give = async () =>
    (await Promise.all(context.all.map((each) => fixedAddresses(context, each)))).map((each) =>
      each.map((one) => one?.address),
    );
  const first = [
    ['10.0.0.2', undefined],
    ['10.0.0.4', undefined],
    ['10.0.0.9', undefined],
  ];
  expect([addressFindings(context), await give(), await give()]).toEqual([[], first, first]);
  context.all.push(context.request(3));
  expect(addressFindings(context)).toMatchObject([{ code: 'ADDRESS_POOL_EXHAUSTED', subject: { name: 'm3' } }]);
  context.all.splice(1, 1);
  expect(await give()).toEqual([first[0], first[2], first[1]]);
  context.all.splice(0, 1, context.request(1));
  expect((await fixedAddresses(context, context.request(1)))[0]?.address).toBe('10.0.0.2');
});

test('a gateway off the subnet is refused', () => {
  const networks = [{ addresses: ['10.0.0.5'], prefixLength: 24, gateway: '10.0.1.1' }];
  expect(addressFindings(site({ machine: { networks } }))).toMatchObject([{ code: 'ADDRESS_POOL_INVALID' }]);
});

test('a replacement goes to the zone of the machine that leaves', async () => {
  const context = site({ zones: ['a', 'b', 'c'] }, 3);
  expect(await Promise.all(context.all.map((each) => zoneFor(context, each)))).toEqual(['a', 'b', 'c']);
  context.all.splice(1, 1, { ...context.request(1), leaving: true }, context.request(3));
  expect(await zoneFor(context, context.request(3))).toBe('b');
});

test.for([
  ['datastor1', 'Did you mean "/dc/datastore/datastore1"?'],
  ['/dc/datastore/fast', 'Did you mean "/dc/datastore/nvme-fast-01"?'],
  ['tape', 'Use one of: /dc/datastore/datastore1, /dc/datastore/nvme-fast-01.'],
])('the wrong name %s gets: %s', ([name = '', fix]) => {
  const candidates = ['/dc/datastore/nvme-fast-01', '/dc/datastore/datastore1'];
  expect(notFound({ code: 'X', what: 'datastore', name, field: 'f', candidates }).fix).toBe(fix);
});

test("users' text stays text in the user data", () => {
  const text = fc.oneof(fc.constantFrom('no', '0755', '1:30', '~', '#a', '- b: c'), fc.string({ minLength: 1 }));
  const property = fc.property(text, (word) => {
    const os = { users: [{ name: word, sshAuthorizedKeys: [word], sudo: false }], ntpServers: [word] };
    const config = parse(userData('login', { private: 'one\ntwo\n', public: 'p' }, os), { version: '1.1' });
    expect(config.users[2]).toEqual({ name: word, shell: '/bin/bash', lock_passwd: true, ssh_authorized_keys: [word] });
    expect([config.ntp.servers, config.ssh_keys.ed25519_private]).toEqual([[word], 'one\ntwo\n']);
  });
  fc.assert(property, { seed: 1 });
});

test('an image is judged by what it holds, and only warned of by what it claims', () => {
  const { group, all } = site({ os: { family: 'ubuntu', ntpServers: ['time'] } });
  const codes = (id: string, version: string, report: string) =>
    objectionsTo('m', group, { os: { id, like: [], version }, architecture: 'amd64' }, parseContents(report)).map(
      ({ code }) => code,
    );
  const failed = (module: string): string =>
    `result=${JSON.stringify({ v1: { errors: [`('${module}', OSError())`] } })}`;
  expect(codes('ubuntu', '24.04', `kubelet=v1.27.1\n${failed('growpart')}`)).toEqual([]);
  expect(codes('ubuntu', '18.04', 'result={')).toEqual(['OS_UNSUPPORTED']);
  expect(codes('rocky', '9.4', 'remains=/var/lib/etcd/member')).toEqual([
    'OS_FAMILY_MISMATCH',
    'IMAGE_IN_OTHER_CLUSTER',
  ]);
  expect(codes('ubuntu', '24.04', failed('ntp'))).toEqual(['CLOUD_INIT_FAILED']);
  const trusting = { ...group, os: { ...group.os, trustedCa: 'PEM' } };
  const facts = { os: { id: 'ubuntu', like: [], version: '20.04' }, architecture: 'amd64' };
  const withCloudInit = (version: string) => objectionsTo('m', trusting, facts, parseContents(`cloudInit=${version}`));
  expect([withCloudInit('20.4.1'), withCloudInit('22.1-14')]).toMatchObject([[{ code: 'CLOUD_INIT_FAILED' }], []]);
  const claims = ['/rocky/ubuntu-2204-kube-v1.27', 'rocky-9', 'bottlerocket-v1', 'base'].map(
    (name) => claimFindings(all[0]!, { name })[0]?.code,
  );
  expect(claims).toEqual([undefined, 'IMAGE_OS_MISMATCH', 'IMAGE_OS_UNSUPPORTED', undefined]);
});

test('the stock image is pinned by its published checksum, and only a whole copy is kept or used', async () => {
  const [file, folder] = ['ubuntu-24.04-server-cloudimg-amd64.ova', '/releases/noble/release-20251201'];
  const sum = createHash('sha256').update('image').digest('hex');
  const files = new Map([
    ['/releases/noble/release/unpacked/build-info.txt', 'serial=20251201\n'],
    [`${folder}/SHA256SUMS`, `${'0'.repeat(64)} *${file}.sig\r\n${sum} *${file}\r\n`],
    [`${folder}/${file}`, 'damaged'],
  ]);
  const server = createServer(({ url = '' }, response) =>
    response.writeHead(files.has(url) ? 200 : 404).end(files.get(url)),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const cacheDirectory = mkdtempSync(join(tmpdir(), 'slipway-test-'));
  onTestFinished(() => (server.close(), rmSync(cacheDirectory, { recursive: true })));
  const ubuntu = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const context = { ...site({}, 1, { release: { mirrors: { ubuntu } } }), cacheDirectory };

  const source = await stockImage(context, { format: 'ova' }, task.signal);
  expect(source).toMatchObject({ url: `${ubuntu}${folder}/${file}`, checksum: `sha256:${sum}` });
  await expect(downloadImage(context, source, task)).rejects.toMatchObject({ code: 'CHECKSUM_MISMATCH' });
  expect(readdirSync(join(cacheDirectory, 'images'))).toEqual([]);
  files.clear();
  files.set(`${folder}/${file}`, 'image');
  expect(await stockImage(context, { format: 'ova' }, task.signal)).toEqual(source);
  writeFileSync(await downloadImage(context, source, task), 'spoilt in the cache');
  expect(readFileSync(await downloadImage(context, source, task), 'utf8')).toBe('image');
});
