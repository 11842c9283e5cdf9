import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import { selfSigned } from '../../test/fixtures/webhook/certificate.ts';
import { planAddons } from '../operations/steps/addons.ts';
import { parseCluster } from '../spec/load.ts';
import { addonsOf, type CollectionRequest, renderCollection } from './collection.ts';
import { objectsOf } from './objects.ts';
import { checkPlacement } from './placement.ts';
import { imageFault, imagesOf } from './workloads.ts';

const directory = mkdtempSync(join(tmpdir(), 'slipway-addons-'));
afterAll(() => rmSync(directory, { recursive: true }));
const { signal } = new AbortController();
const specOf = (spec: object) => parseCluster({ metadata: { name: 'test' }, spec }).spec;
const offline = { env: {}, cacheDirectory: directory, signal, githubMirror: 'http://127.0.0.1:1' };

const render = (spec: object, more: Partial<CollectionRequest> = {}) =>
  renderCollection({
    spec: specOf(spec),
    source: 'packages',
    kubernetes: '1.34.3',
    directory,
    previous: [],
    task: { signal, progress: () => undefined },
    downloads: offline,
    tools: { run: () => Promise.reject(new Error('These cases need no program.')) },
    ...more,
  });

const asText = (objects: object[]) => objects.map((object) => JSON.stringify(object)).join('\n---\n');
function addon(name: string, content: string | Buffer | object[], rest: object = {}) {
  writeFileSync(join(directory, `${name}.yaml`), Array.isArray(content) ? asText(content) : content);
  return { name, manifest: `${name}.yaml`, ...rest };
}
const codesOf = async (...addons: object[]) => (await render({ addons })).findings.map(({ code }) => code);

const labels = { app: 'web' };
const workload = (kind: string, pod: object = {}, name = 'web') => ({
  apiVersion: 'apps/v1',
  kind,
  metadata: { name },
  spec: {
    selector: { matchLabels: labels },
    template: { metadata: { labels }, spec: { containers: [{ name: 'main', image: 'web:1' }], ...pod } },
  },
});
const SHOP = readFileSync(new URL('../../test/fixtures/addons/manifests/shop.yaml', import.meta.url), 'utf8');
const shelf = { apiVersion: 'shop.slipway.test/v1', kind: 'Shelf', metadata: { name: 'second' } };

test('every fault is reported at once, with its line', async () => {
  const text = `apiVersion: batch/v1beta1
kind: CronJob
metadata: {name: nightly}
spec:
  jobTemplate:
    spec:
      template:
        spec:
          initContainers:
            - {name: first, image: ""}
          containers:
            - name: second
              image: "registry.test/app:"
              env: [{name: DEBUG, value: on}]
---
kind: Service
metadata: {name: web}
`;
  const { findings } = await render({ addons: [addon('bad', text), { name: 'lost', manifest: 'lost.yaml' }] });
  expect(findings.map(({ code, location }) => [code, location?.line])).toEqual([
    ['FILE_NOT_FOUND', undefined],
    ['ADDON_OBJECT_INVALID', 16],
    ['ADDON_API_REMOVED', 1],
    ['ADDON_IMAGE_EMPTY', 10],
    ['ADDON_IMAGE_INVALID', 13],
    ['ADDON_OBJECT_INVALID', 14],
  ]);
  expect(findings[3]?.message).toBe(
    'CronJob default/nightly in the add-on bad has an empty image in init container "first".',
  );
});

test('duplicates, selectors, unknown kinds and empty files', async () => {
  const web = workload('Deployment');
  expect(await codesOf(addon('a', [web]), addon('b', [web]))).toEqual(['ADDON_DUPLICATE']);
  expect(await codesOf(addon('a', [web]), addon('b', [web], { namespace: 'other' }))).toEqual([]);
  const astray = { ...web, spec: { ...web.spec, selector: { matchLabels: { app: 'other' } } } };
  expect(await codesOf(addon('a', [astray]))).toEqual(['ADDON_SELECTOR']);
  expect(await codesOf(addon('a', [shelf]))).toEqual(['ADDON_KIND_UNKNOWN']);
  expect(await codesOf(addon('a', [shelf]), addon('b', SHOP))).toEqual([]);
  expect(await codesOf(addon('a', [shelf]), addon('b', SHOP, { dependsOn: ['a'] }))).toEqual(['ADDON_ORDER']);
  expect(await codesOf(addon('a', [workload('Deployment', {}, 'café')]))).toEqual(['ADDON_OBJECT_INVALID']);
  expect(await codesOf(addon('a', '# nothing\n'))).toEqual(['ADDON_SOURCE']);
});

test('a file saved as UTF-16 with CRLF holds the same objects', async () => {
  const read = async (content: string | Buffer) =>
    objectsOf((await render({ addons: [addon('a', content)] })).renderings[0]!.addon);
  const plain = await read(SHOP);
  expect(plain).toHaveLength(5);
  expect(await read(Buffer.from(`\uFEFF${SHOP.replaceAll('\n', '\r\n')}`, 'utf16le'))).toEqual(plain);
});

test('image references', () => {
  const digest = `@sha256:${'0'.repeat(64)}`;
  for (const good of ['busybox', 'localhost:5000/a/b_c:V1.0', '[::1]:5000/a', `a.test/b:1${digest}`])
    expect(imageFault(good)).toBeUndefined();
  for (const bad of [':', ':v1', 'a/:1', '/a', 'a:', 'Web', 'a:<no value>', 'a@sha256:12', ' a', 'https://a.test/b']) {
    expect(imageFault(bad), bad).toBeDefined();
  }
});

describe('placement', () => {
  const check = async (object: object, node: object) =>
    checkPlacement((await render({ addons: [addon('a', [object])] })).renderings, [
      { name: 'cp-1', taints: [], ...node },
    ]);

  test('a workload must tolerate the taints of some node', async () => {
    const key = 'node-role.kubernetes.io/control-plane';
    const node = { taints: [{ key, effect: 'NoSchedule' }] };
    expect(await check(workload('Deployment'), node)).toMatchObject([
      { severity: 'error', message: expect.stringContaining(key) },
    ]);
    expect(await check(workload('Deployment', { tolerations: [{ key, effect: 'NoExecute' }] }), node)).toHaveLength(1);
    for (const toleration of [{ key }, { operator: 'Exists' }]) {
      expect(await check(workload('Deployment', { tolerations: [toleration] }), node)).toEqual([]);
    }
  });

  test.each([
    ['IP_AUTODETECTION_METHOD', 'interface=ens.*', 'interface=ens.*, eth.*'],
    ['FLANNELD_IFACE_REGEX', '^ens', '^10\\.0\\.'],
    ['FLANNELD_IFACE', 'eth', 'eth0'],
  ])('%s must match an interface of each host', async (name, wrong, right) => {
    const node = { addresses: [{ interface: 'eth0', cidr: '10.0.0.5/24' }] };
    const daemon = (value: string) =>
      workload('DaemonSet', { hostNetwork: true, containers: [{ name: 'cni', image: 'cni', env: [{ name, value }] }] });
    expect(await check(daemon(wrong), node)).toMatchObject([
      { code: 'ADDON_INTERFACE_UNMATCHED', message: expect.stringContaining('cp-1 (it has eth0)') },
    ]);
    expect(await check(daemon(right), node)).toEqual([]);
  });
});

test('a pod network and a cloud controller wait for nothing that needs them', async () => {
  const tolerations = [{ key: 'node.cloudprovider.kubernetes.io/uninitialized', operator: 'Exists' }];
  const addons = [
    addon('app', [shelf]),
    addon('shop', SHOP),
    addon('calico', [workload('DaemonSet', { hostNetwork: true })]),
    addon('cloud', [workload('Deployment', { hostNetwork: true, tolerations })]),
  ];
  const wanted = (await render({ network: { plugin: 'calico' }, addons })).renderings.map((each) => each.addon);
  const planned = ['core/kube-proxy', 'core/coredns', 'register/cp-1'].map((id) => ({ id }) as any);
  const work = { plugin: 'calico', addons: () => ({ wanted, installed: [] }) } as any;
  const { steps } = await planAddons(work, planned, undefined, signal);
  const all = ['core/coredns', 'core/kube-proxy', 'register/cp-1'];
  expect(Object.fromEntries(steps.map(({ id, needs }) => [id, [...new Set(needs)].sort()]))).toEqual({
    'addon/app': ['addon/calico', 'addon/shop', ...all],
    'addon/shop': ['addon/calico', ...all],
    'addon/calico': ['core/kube-proxy', 'register/cp-1'],
    'addon/cloud': ['core/kube-proxy'],
  });
});

describe('downloads', () => {
  async function mirror(body: string) {
    const { cert, key } = selfSigned('127.0.0.1');
    const asked: string[] = [];
    const server = createServer({ cert, key }, (request, reply) => {
      asked.push(request.url!);
      reply.end(body);
    }).listen(0, '127.0.0.1');
    await once(server, 'listening');
    onTestFinished(() => void server.close());
    const githubMirror = `https://127.0.0.1:${(server.address() as AddressInfo).port}`;
    return { asked, downloads: { ...offline, githubMirror, ca: cert } };
  }

  test('a URL needs https and a trusted certificate', async () => {
    const { downloads } = await mirror(asText([workload('Deployment')]));
    const addons = [{ name: 'web', manifest: `${downloads.githubMirror}/web.yaml` }];
    expect(imagesOf((await render({ addons }, { downloads })).renderings.map((each) => each.addon))).toEqual(['web:1']);
    expect(await codesOf(...addons)).toEqual(['DOWNLOAD_UNTRUSTED']);
    expect(await codesOf({ name: 'web', manifest: 'http://127.0.0.1:1/web.yaml' })).toEqual(['ADDON_SOURCE']);
  });

  test("a pod network comes from the mirror once, and gets the cluster's ranges", async () => {
    const data = { 'net-conf.json': '{"Network": "10.244.0.0/16"}' };
    const { asked, downloads } = await mirror(
      asText([{ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'kube-flannel-cfg' }, data }]),
    );
    const network = { plugin: 'flannel', pods: ['10.1.0.0/16', 'fd00::/56'], mtu: 1400 };
    await render({ network }, { downloads });
    const [settings] = objectsOf((await render({ network }, { downloads })).renderings[0]!.addon) as any[];
    expect(JSON.parse(settings.data['net-conf.json'])).toMatchObject({
      Network: '10.1.0.0/16',
      IPv6Network: 'fd00::/56',
      Backend: { MTU: 1450 },
    });
    expect(asked).toEqual([
      expect.stringMatching(/^\/flannel-io\/flannel\/releases\/download\/v[\d.]+\/kube-flannel.yml$/),
    ]);
  });

  test('a pinned file with other content is refused', async () => {
    const { downloads } = await mirror(SHOP);
    expect((await render({ network: { plugin: 'calico' } }, { downloads })).findings).toMatchObject([
      { code: 'CHECKSUM_MISMATCH' },
    ]);
  });

  test('the default storage is for local clusters from upstream, and its absence is only a warning', async () => {
    expect(addonsOf(specOf({}), 'packages')).toEqual([]);
    expect(addonsOf(specOf({ addons: [{ name: 'local-path-storage', enabled: false }] }), 'upstream')).toEqual([]);
    const { findings } = await render({}, { source: 'upstream' });
    expect(findings).toMatchObject([{ severity: 'warning', subject: { name: 'local-path-storage' } }]);
  });
});

test('an optional add-on that cannot be had is left out with a warning', async () => {
  const { renderings, findings } = await render({
    addons: [{ name: 'extra', manifest: 'absent.yaml', optional: true }],
  });
  expect([renderings, findings]).toMatchObject([[], [{ severity: 'warning', code: 'FILE_NOT_FOUND' }]]);
});
