import { cpSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { launch, succeeding } from '../../bed/cli.ts';
import { cachedRelease, measured, PROBE_IMAGE, TestCluster } from '../../bed/cluster.ts';
import { podman } from '../../bed/seal.ts';
import { buildWebhookImage, webhookManifests, webhookNames } from '../../bed/webhook.ts';

const FIXTURES = fileURLToPath(new URL('../../fixtures/addons', import.meta.url));
const LATE_MS = 30_000;

let cluster: TestCluster;
let sources: string;
let addons: object[];

function manifest(name: string, objects: object[]): string {
  const file = join(cluster.cli.directory, `${name}.yaml`);
  writeFileSync(file, objects.map((object) => JSON.stringify(object)).join('\n---\n'));
  return file;
}

beforeAll(async () => {
  cluster = new TestCluster('addons');
  sources = join(cluster.cli.directory, 'addons');
  cpSync(FIXTURES, sources, { recursive: true });
  addons = [
    { name: 'shop', manifest: 'addons/manifests' },
    { name: 'built', kustomize: 'addons/kustomize', namespace: 'shop', dependsOn: ['shop'] },
    { name: 'web', chart: 'addons/web-chart', namespace: 'web', values: { image: await PROBE_IMAGE(), hook: true } },
  ];
  cluster.write({ addons });
  await cluster.apply();
});
afterAll(() => cluster?.dispose());

test('a spec with a manifest, a kustomization and a chart passes the proof', async () => {
  const { problems, status } = await cluster.verify();
  expect(problems).toEqual({});
  expect(status).toMatchObject({ 'addon/shop': 'passed', 'addon/built': 'passed', 'addon/web': 'passed' });
  const env = { ...cluster.cli.env, KUBECONFIG: join(cluster.stateDirectory, 'kubeconfig') };
  const listed = await succeeding(
    launch((await cachedRelease()).tools.helm.path, ['list', '-A', '-o', 'json'], env).done,
  );
  expect(listed.json).toMatchObject([{ name: 'web', namespace: 'web', status: 'deployed' }]);
  const again = await cluster.apply();
  measured('apply with three unchanged add-ons', again.seconds);
  expect(again.json.changes).toEqual([]);
});

test('a broken add-on fails its check, and apply mends it with no file', async () => {
  await cluster.kubectl(['-n', 'web', 'set', 'image', 'deployment/web', 'server=Not/An:Image:']);
  await cluster.kubectl(['-n', 'shop', 'delete', 'configmap', 'settings']);
  const { code, problems } = await cluster.verify('15s');
  expect(code).toBe(1);
  expect(problems).toEqual({
    'addon/web': expect.stringMatching(/Deployment web\/web.*InvalidImageName/),
    'addon/shop': expect.stringContaining('ConfigMap shop/settings: it does not exist'),
  });
  rmSync(sources, { recursive: true });
  try {
    const { json } = await cluster.cli.ok('apply', cluster.name, '-o', 'json');
    expect(json.changes.map(({ subject }: any) => subject.name).sort()).toEqual(['shop', 'web']);
    expect(json.proof.ok).toBe(true);
  } finally {
    cpSync(FIXTURES, sources, { recursive: true });
  }
});

test('install returns only once a late webhook answers, and the very next kubectl apply succeeds', async () => {
  const { path } = await buildWebhookImage(cluster.cli.directory);
  podman('cp', path, `${cluster.machine('cp-1')}:/var/webhook.tar`);
  await cluster.on('cp-1', 'ctr -n k8s.io images import /var/webhook.tar');
  const file = manifest('late', webhookManifests({ name: 'late', listenDelayMs: LATE_MS }));

  const result = await cluster.cli.ok('install', file, cluster.name, '-o', 'json', '--timeout', '5m');
  await cluster.kubectl(['apply', '-f', '-'], {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: 'next', namespace: 'late' },
  });
  measured('install with a webhook that listens 30 s late', result.seconds);
  expect(result.seconds * 1000).toBeGreaterThan(LATE_MS);
  expect(result.stderr).toContain(`webhook/${webhookNames('late').webhook}`);
  expect(result.json.checks).toMatchObject([{ status: 'passed' }]);
});

test('install ends with the log of a Job that failed', async () => {
  const container = {
    name: 'main',
    image: await PROBE_IMAGE(),
    command: ['busybox', 'sh', '-c', 'echo no database; exit 3'],
  };
  const spec = { backoffLimit: 0, template: { spec: { restartPolicy: 'Never', containers: [container] } } };
  const file = manifest('job', [{ apiVersion: 'batch/v1', kind: 'Job', metadata: { name: 'migrate' }, spec }]);
  const kubeconfig = join(cluster.stateDirectory, 'kubeconfig');
  const { code, json } = await cluster.cli.run(
    'install',
    file,
    '--kubeconfig',
    kubeconfig,
    '-o',
    'json',
    '--timeout',
    '3m',
  );
  expect(code).toBe(1);
  expect(json.error).toMatchObject({ code: 'ADDON_FAILED', message: expect.stringContaining('no database') });
});

test('pruning needs --yes, and pruning data needs its own flag', async () => {
  const namespaces = () => cluster.kubectl(['get', 'namespaces', '-o', 'name']);
  cluster.write({ addons: addons.slice(2) });
  expect((await cluster.cli.run('apply', '-f', cluster.file, '-o', 'json')).json.error.code).toBe('CONSENT_NEEDED');
  expect((await cluster.apply()).stderr).toContain('--prune-data');
  expect(await cluster.kubectl(['-n', 'shop', 'get', 'networkpolicies', '-o', 'name'])).toBe('');
  expect(await namespaces()).toContain('namespace/shop');
  await cluster.apply('--prune-data');
  expect(await namespaces()).not.toContain('namespace/shop');
});
