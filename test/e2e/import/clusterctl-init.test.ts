import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { CORE, INFRASTRUCTURE, looseDefinition, manifestOf, writeRelease } from '../../bed/capi.ts';
import { launch, succeeding } from '../../bed/cli.ts';
import { cachedRelease, measured, TestCluster } from '../../bed/cluster.ts';
import { podman } from '../../bed/seal.ts';
import { buildWebhookImage, WEBHOOK_IMAGE, webhookManifests, type WebhookOptions } from '../../bed/webhook.ts';

const LATE_MS = 20_000;

let cluster: TestCluster;

const start = (...args: string[]) => cluster.cli.start('clusterctl', ...args);
const clusterctl = (...args: string[]) => start(...args, '-o', 'json').done;
const answered = ({ checks }: any) =>
  checks
    .filter(({ status }: any) => status === 'passed')
    .map(({ name }: any) => name.split('/')[1])
    .sort();
const inventory = async () =>
  JSON.parse(await cluster.kubectl(['get', 'providers', '-A', '-o', 'json'])).items.map(
    ({ metadata, type, version }: any) => `${metadata.namespace}/${metadata.name} ${type} ${version}`,
  );

/** A controller whose pod is Ready whether or not it listens, and which reviews the creation of its own kinds. */
function controller(options: WebhookOptions, group: string, kinds: string[], version = 'v1beta2'): string {
  const objects: any[] = webhookManifests(options);
  const [webhook] = objects.at(-1).webhooks;
  delete webhook.namespaceSelector;
  webhook.rules = [{ apiGroups: [group], apiVersions: ['*'], operations: ['CREATE'], resources: ['*'] }];
  const text = manifestOf([...objects, ...kinds.map((kind) => looseDefinition(group, kind, { version }))]);
  return text.replace(WEBHOOK_IMAGE, 'registry.example.com/webhook:0');
}

const TEMPLATE = manifestOf([
  {
    apiVersion: `${CORE}/v1beta2`,
    kind: 'Cluster',
    metadata: { name: '${CLUSTER_NAME}' },
    spec: { version: '${KUBERNETES_VERSION}' },
  },
  { apiVersion: `${INFRASTRUCTURE}/v1beta2`, kind: 'LatePool', metadata: { name: '${CLUSTER_NAME}-mp-0' } },
]);

beforeAll(async () => {
  cluster = new TestCluster('capi');
  const { directory, env } = cluster.cli;
  const release = (label: string, components: string, more = {}) =>
    writeRelease(join(directory, 'repository'), label, 'v1.0.0', { 'components.yaml': components, ...more });
  const bare = (name: string) => manifestOf([{ apiVersion: 'v1', kind: 'Namespace', metadata: { name } }]);
  const late = controller({ name: 'late', listenDelayMs: LATE_MS }, INFRASTRUCTURE, ['LatePool']);
  const deaf = controller({ name: 'deaf', wrongPort: true }, `deaf.${CORE}`, ['DeafPool']);
  const config = {
    providers: [
      {
        name: 'cluster-api',
        type: 'CoreProvider',
        url: release('cluster-api', controller({ name: 'core' }, CORE, ['Cluster'])),
      },
      { name: 'kubeadm', type: 'BootstrapProvider', url: release('bootstrap-kubeadm', bare('bootstrap')) },
      { name: 'kubeadm', type: 'ControlPlaneProvider', url: release('control-plane-kubeadm', bare('control-plane')) },
      {
        name: 'late',
        type: 'InfrastructureProvider',
        url: release('infrastructure-late', late, { 'cluster-template-machinepool.yaml': TEMPLATE }),
      },
      { name: 'deaf', type: 'IPAMProvider', url: release('ipam-deaf', deaf) },
    ],
    'cert-manager': {
      version: 'v1.0.0',
      url: release('cert-manager', controller({ name: 'cert-manager' }, 'cert-manager.io', ['Issuer'], 'v1')),
    },
    images: { all: { repository: 'slipway.test', tag: '1' } },
  };
  env.XDG_CONFIG_HOME = directory;
  mkdirSync(join(directory, 'cluster-api'));
  writeFileSync(join(directory, 'cluster-api', 'clusterctl.yaml'), JSON.stringify(config));
  const [{ path }] = await Promise.all([
    buildWebhookImage(directory),
    cluster.cli.ok('apply', '-f', cluster.file, '--yes', '--timeout', '5m'),
  ]);
  env.KUBECONFIG = join(cluster.stateDirectory, 'kubeconfig');
  podman('cp', path, `${cluster.machine('cp-1')}:/var/webhook.tar`);
  await cluster.on('cp-1', 'ctr -n k8s.io images import /var/webhook.tar');
});
afterAll(() => cluster?.dispose());

test('init, killed and repeated, returns once a late webhook answers, and the very next kubectl apply succeeds', async () => {
  const killed = start('init', '--infrastructure', 'late');
  await killed.saw(/cluster-api: installing v1\.0\.0: done/);
  killed.child.kill('SIGKILL');
  await killed.done;
  const flags = ['my-cluster', '--kubernetes-version', 'v1.34.1', '--flavor', 'machinepool'];
  const { stdout: objects } = await cluster.cli.ok('clusterctl', 'config', 'cluster', ...flags, '-i', 'late:v1.0.0');
  const kubectl = (await cachedRelease()).tools.kubectl.path;

  const { json, stderr, seconds } = await succeeding(clusterctl('init', '--infrastructure', 'late'));
  const applied = await succeeding(launch(kubectl, ['apply', '-f', '-'], cluster.cli.env, objects).done);
  measured(`init with a webhook that listens ${LATE_MS / 1000} s late`, seconds);
  expect(applied.stdout).toContain('my-cluster-mp-0 created');
  expect(stderr).toMatch(/webhook\/late\.slipway\.test.* -> Service late\/late: .*connection refused/);
  expect(answered(json)).toEqual(['core.slipway.test', 'late.slipway.test']);
  expect(await inventory()).toEqual([
    'bootstrap/bootstrap-kubeadm BootstrapProvider v1.0.0',
    'control-plane/control-plane-kubeadm ControlPlaneProvider v1.0.0',
    'core/cluster-api CoreProvider v1.0.0',
    'late/infrastructure-late InfrastructureProvider v1.0.0',
  ]);
  expect((await cluster.cli.ok('clusterctl', 'generate', 'cluster', ...flags)).stdout).toBe(objects);
  const again = await succeeding(clusterctl('init', '-i', 'late'));
  expect(again.json.providers.filter(({ installed }: any) => installed)).toEqual([]);
  expect(answered(again.json)).toEqual(answered(json));
});

test('init names the hop to a webhook that never answers', async () => {
  const { code, json } = await clusterctl(
    'init',
    '--ipam',
    'deaf',
    '--wait-providers=true',
    '--wait-provider-timeout',
    '25',
  );
  expect(code).toBe(1);
  expect(JSON.stringify(json.error)).toMatch(/API server on \S+ -> Service deaf\/deaf: .*connection refused/);
});

test('delete removes a provider, and keeps the CRDs that have objects', async () => {
  expect((await clusterctl('delete', '-i', 'late', '--include-crd')).json.error.message).toContain(
    'LatePool default/my-cluster-mp-0',
  );
  await succeeding(clusterctl('delete', '--ipam', 'deaf', '--include-crd', '--include-namespace'));
  await succeeding(clusterctl('delete', '-i', 'late'));
  const left = await cluster.kubectl([
    'get',
    'crd,namespace,validatingwebhookconfigurations,deployment,latepools',
    '-A',
    '-o',
    'name',
  ]);
  expect(left.split('\n').filter((name) => /late|deaf/.test(name))).toEqual([
    `customresourcedefinition.apiextensions.k8s.io/latepools.${INFRASTRUCTURE}`,
    'namespace/late',
    `latepool.${INFRASTRUCTURE}/my-cluster-mp-0`,
  ]);
  expect(await inventory()).toHaveLength(3);
});
