import { copyFileSync, existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { BIN, launch, succeeding } from '../../bed/cli.ts';
import { cachedRelease, measured, TestCluster } from '../../bed/cluster.ts';

const cluster = new TestCluster('eksa');
const { name, cli } = cluster;
const folder = cli.directory;
const kubeconfig = join(folder, name, `${name}-eks-a-cluster.kubeconfig`);
const savedSpec = join(name, `${name}-eks-a-cluster.yaml`);
// Cilium's images cannot be pulled in the sealed network.
const FILE = ['-f', 'eksa-docker.yaml', '--network-plugin', 'builtin'];

copyFileSync('test/fixtures/eksa/docker.yaml', join(folder, 'eksa-docker.yaml'));

const eksa = (args: string[], env: NodeJS.ProcessEnv = {}) =>
  launch('env', ['-C', folder, process.execPath, BIN, 'eksa', ...args], { ...cli.env, CLUSTER_NAME: name, ...env })
    .done;

/** Through the kubeconfig that EKS Anywhere's users look for. */
async function worker() {
  const kubectl = (await cachedRelease()).tools.kubectl.path;
  const nodes = await succeeding(
    launch(kubectl, ['--kubeconfig', kubeconfig, 'get', 'nodes', '-o', 'json'], cli.env).done,
  );
  expect(nodes.json.items).toHaveLength(2);
  return nodes.json.items.find((node: any) => node.metadata.name === cluster.machine('md-0-1'));
}

afterAll(() => cluster.dispose());

test('create cluster builds the Docker spec, and leaves its files where EKS Anywhere does', async () => {
  const created = await succeeding(
    eksa(['anywhere', 'create', 'cluster', ...FILE, '--force-cleanup', '-v', '6', '--timeout', '5m']),
  );
  measured('eksa create cluster, 1 + 1', created.seconds);
  expect(created.stdout).toContain(`export KUBECONFIG=${kubeconfig}`);
  expect(created.stderr).toContain('--force-cleanup has no effect');
  expect(created.stderr).toContain('NetworkPolicy is not enforced');
  expect(statSync(kubeconfig).mode & 0o777).toBe(0o600);
  expect(readFileSync(join(folder, savedSpec), 'utf8')).toBe(readFileSync(join(folder, 'eksa-docker.yaml'), 'utf8'));
  expect(await worker()).toMatchObject({
    metadata: { labels: { tier: 'web' } },
    spec: { podCIDR: expect.stringMatching(/^192\.168\./), taints: [{ key: 'shared', effect: 'PreferNoSchedule' }] },
    status: { capacity: { pods: '42' } },
  });
});

test('a second create changes nothing', async () => {
  const again = await eksa(['create', 'cluster', ...FILE, '-o', 'json'], { TIER: 'other' });
  expect([again.code, again.json.error.code]).toEqual([2, 'CLUSTER_EXISTS']);
});

test('upgrade plan shows an edit, and upgrade cluster makes it without asking', async () => {
  const plan = async (env = {}) =>
    (await succeeding(eksa(['upgrade', 'plan', 'cluster', ...FILE, '-o', 'json'], env))).json;
  expect(await plan()).toMatchObject({ components: [], changes: [] });
  expect((await plan({ TIER: 'shop' })).changes).not.toEqual([]);
  await succeeding(eksa(['upgrade', 'cluster', ...FILE, '--timeout', '4m'], { TIER: 'shop' }));
  expect((await worker()).metadata.labels.tier).toBe('shop');
});

test('generate support-bundle writes an archive that doctor reads', async () => {
  await succeeding(eksa(['generate', 'support-bundle', '-f', 'eksa-docker.yaml', '--since', '1h']));
  const bundles = readdirSync(folder).filter((file) => /^support-bundle-.*\.tar\.gz$/.test(file));
  expect(bundles).toHaveLength(1);
  const { json } = await cli.run('doctor', '--from', join(folder, ...bundles), '-o', 'json');
  expect(json).toMatchObject({ healthy: true });
});

test('delete cluster removes the cluster and its kubeconfig', async () => {
  await succeeding(eksa(['delete', 'cluster', '-f', savedSpec]));
  expect((await cli.ok('list', '-o', 'json')).json.items).toEqual([]);
  expect(existsSync(kubeconfig)).toBe(false);
});
