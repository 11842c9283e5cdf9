import { execFileSync } from 'node:child_process';
import { createPrivateKey, X509Certificate } from 'node:crypto';
import {
  existsSync,
  lstatSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { afterEach, beforeEach, expect, test } from 'vitest';
import { parse } from 'yaml';
import { foreignAuthority, foreignLeaf } from '../../test/bed/openssl.ts';
import { wrapScript } from '../host/script.ts';
import { seal } from '../host/seal.ts';
import type { Role } from '../model/results.ts';
import type { KeyPair, Pki } from '../state/record.ts';
import { CERTIFICATE_FUNCTIONS, objectionToRenewing, parseHoldings, reportLines } from './certificates.ts';
import { renderKubeconfig } from './kubeconfig.ts';
import { createAuthority, DAY_MS, issueClientCertificate } from './pki.ts';
import { prepareRenewal } from './renewal.ts';

// The machines' own scripts run here, on a folder that stands in for the root.

const ca = foreignAuthority('rsa:2048');
const pki = { ca, etcdCa: await createAuthority('etcd-ca'), frontProxyCa: await createAuthority('front') } as Pki;
const client = (user: string, group: string, days = -0.01, by = ca) =>
  issueClientCertificate(by, { user, groups: [group], lifetimeMs: days * DAY_MS });
const CLIENT = '/var/lib/kubelet/pki/kubelet-client-current.pem';

let root: string;
beforeEach(() => void (root = mkdtempSync(join(tmpdir(), 'slipway-renewal-'))));
afterEach(() => rmSync(root, { recursive: true }));

const read = (path: string) => readFileSync(root + path, 'utf8');
function write(path: string, content: string, mode = 0o600) {
  mkdirSync(dirname(root + path), { recursive: true });
  writeFileSync(root + path, content, { mode });
}
function writePair(stem: string, { certificate, key }: KeyPair) {
  write(`${stem}.crt`, certificate, 0o644);
  write(`${stem}.key`, key);
}
const sh = (text: string) =>
  execFileSync('sh', ['-s'], {
    input: wrapScript({ text: text.replace(/\/(etc\/(kubernetes|slipway)|var\/lib\/kubelet)\//g, `${root}$&`) }),
  })
    .toString()
    .replaceAll(root, '');
const held = (role: Role) => parseHoldings(sh([CERTIFICATE_FUNCTIONS, ...reportLines(role)].join('\n'))).found;
const renew = async (role: Role) => sh((await prepareRenewal(held(role), pki)).text);
const daysOf = (certificate: string, key: string) => {
  const parsed = new X509Certificate(certificate);
  expect(parsed.checkPrivateKey(createPrivateKey(key))).toBe(true);
  return Math.round((Date.parse(parsed.validTo) - Date.now()) / DAY_MS);
};

test("pairs, kubeconfigs and the kubelet's file get new keys, and keep their modes, chains and other content", async () => {
  const server = foreignLeaf(ca, 'P-256');
  writePair('/etc/kubernetes/pki/apiserver', { ...server, certificate: server.certificate + ca.certificate });
  writePair('/etc/kubernetes/pki/etcd/peer', await client('peer', 'etcd', 3650, pki.etcdCa));
  write(
    '/etc/kubernetes/admin.conf',
    renderKubeconfig('k', 'https://192.0.2.1:6443', ca.certificate, await client('admin', 'admins')),
  );
  const kubelet = await client('system:node:a', 'system:nodes');
  write(CLIENT.replace('current', 'old'), kubelet.certificate + kubelet.key);
  symlinkSync(root + CLIENT.replace('current', 'old'), root + CLIENT);
  const before = parse(read('/etc/kubernetes/admin.conf'));
  expect(held('control-plane').map(({ name }) => name)).toEqual([
    'apiserver',
    'etcd-peer',
    'admin.conf',
    'kubelet-client',
  ]);

  await renew('control-plane');
  const pair = (stem: string) =>
    daysOf(read(`/etc/kubernetes/pki/${stem}.crt`), read(`/etc/kubernetes/pki/${stem}.key`));
  const after = parse(read('/etc/kubernetes/admin.conf'));
  const [certificate = '', key = ''] = Object.values<string>(after.users[0].user).map(atob);
  expect([pair('apiserver'), pair('etcd/peer'), daysOf(certificate, key), daysOf(read(CLIENT), read(CLIENT))]).toEqual([
    365, 3650, 365, 365,
  ]);
  expect({ ...after, users: [] }).toEqual({ ...before, users: [] });
  expect(read('/etc/kubernetes/pki/apiserver.crt')).toContain(ca.certificate);
  expect(['crt', 'key'].map((end) => statSync(`${root}/etc/kubernetes/pki/apiserver.${end}`).mode & 0o777)).toEqual([
    0o644, 0o600,
  ]);
  expect(lstatSync(root + CLIENT).isSymbolicLink()).toBe(true);
  expect(read(`/etc/slipway/replaced${root}/etc/kubernetes/pki/apiserver.key`)).toBe(server.key);
});

test('a sealed certificate is sealed anew, and drift beside it still shows', async () => {
  const [certificate, other] = ['/etc/kubernetes/pki/apiserver.crt', '/etc/kubernetes/other.yaml'];
  writePair('/etc/kubernetes/pki/apiserver', foreignLeaf(ca, 'P-256'));
  write(other, 'as written');
  sh(seal('control-plane', [certificate, other]));
  write(other, 'edited');
  await renew('control-plane');
  expect(sh('sha256sum -c /etc/slipway/seals/control-plane 2>/dev/null || true')).toBe(
    `${certificate}: OK\n${other}: FAILED\n`,
  );
});

test("a kubelet's self-made certificate is removed for it to make anew, unless the cluster has given it one", async () => {
  writePair('/var/lib/kubelet/pki/kubelet', await client('a@17', 'none', 1, await createAuthority('a-ca@17')));
  expect(held('worker').map((found) => objectionToRenewing(found, 'a', pki))).toEqual([undefined]);
  const served = CLIENT.replace('client', 'server');
  write(served, (await client('system:node:a', 'system:nodes')).certificate);
  expect(held('worker').map(({ path }) => path)).toEqual([served]);
  rmSync(root + served);
  await renew('worker');
  expect(existsSync(`${root}/var/lib/kubelet/pki/kubelet.crt`)).toBe(false);
});

test.each([
  ["another's identity", () => client('admin', 'system:masters'), /not for this node/],
  ["another node's", () => client('system:node:b', 'system:nodes'), /not for this node/],
  [
    "a stranger's signature",
    async () => client('system:node:a', 'system:nodes', 1, await createAuthority('kubernetes')),
    /did not sign/,
  ],
  ['the authority itself', async () => ca, /is an authority/],
  [
    'damage',
    async () => ({ certificate: '-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n' }),
    /can be read/,
  ],
])('a worker gets no successor for %s', async (_, make, objection) => {
  write(CLIENT, (await make()).certificate);
  write(
    '/etc/kubernetes/admin.conf',
    renderKubeconfig('k', 'https://192.0.2.1', ca.certificate, await client('admin', 'admins')),
  );
  expect(held('worker').map((found) => objectionToRenewing(found, 'a', pki))).toEqual([
    expect.stringMatching(objection),
  ]);
});
