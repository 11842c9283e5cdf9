import { writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { BIN, launch, succeeding } from '../../bed/cli.ts';
import { measured, TestCluster } from '../../bed/cluster.ts';
import { selfSigned } from '../../fixtures/webhook/certificate.ts';

const cluster = new TestCluster('capi');
const FILE = ['-f', resolve('test/fixtures/capi/docker.yaml'), '-o', 'json'];
const slipway = (...args: string[]) =>
  succeeding(launch(process.execPath, [BIN, ...args], { ...cluster.cli.env, CLUSTER_NAME: cluster.name }).done);
const worker = async () => JSON.parse(await cluster.kubectl(['get', 'node', cluster.machine('web-1'), '-o', 'json']));

afterAll(() => cluster.dispose());

test('a topology Cluster with its ClusterClass and a resource set becomes a proven cluster', async () => {
  measured('a Cluster API topology, 1 + 1', (await slipway('apply', ...FILE, '--yes', '--timeout', '5m')).seconds);
  expect(await worker()).toMatchObject({
    metadata: { labels: { tier: 'web', 'node-role.kubernetes.io/web': '' } },
    status: { capacity: { pods: '42' } },
  });
  expect(await cluster.on('web-1', 'cat /etc/pool')).toBe('web\nsecond');
  expect(await cluster.kubectl(['get', 'configmap', 'greeting', '-o', 'jsonpath={.data.text}'])).toBe('hello');
  expect((await slipway('plan', ...FILE)).json.changes).toEqual([]);
});

test("the class's admission file reaches the API server through its volume", async () => {
  const { stderr } = await cluster.tryKubectl(['run', 'a', '--image=a', '--privileged', '--dry-run=server']);
  expect(stderr).toContain('violates PodSecurity "baseline');
});

test('the converted spec takes inline CAs and policy, kubelet settings, and a secret under a key', async () => {
  const { spec } = (await slipway('convert', ...FILE)).json;
  const { cert: ca } = selfSigned('127.0.0.1');
  const file = join(cluster.cli.directory, 'credentials.yaml');
  writeFileSync(file, 'OTHER: a\nPIN: 0123\n');
  const rules = [{ level: 'RequestResponse', resources: [{ resources: ['configmaps'] }] }];
  spec.kubernetes.audit.policy = JSON.stringify({ apiVersion: 'audit.k8s.io/v1', kind: 'Policy', rules });
  spec.kubernetes.oidc = { issuerUrl: 'https://127.0.0.1:5998', clientId: 'a', ca };
  spec.kubernetes.kubelet.config = { containerLogMaxFiles: 7, podPidsLimit: 5000 };
  spec.registry.mirrors = [{ registry: 'images.example.test', url: 'https://127.0.0.1:5999', ca }];
  spec.workers[0].kubelet.config = { podPidsLimit: 6000 };
  spec.workers[0].files = [{ path: '/etc/pin', secret: { file, key: 'PIN' } }];
  for (const group of [spec.controlPlane, ...spec.workers]) delete group.rollout;
  cluster.write(spec);
  await cluster.apply();

  for (const [machine, podPidsLimit] of [
    ['cp-1', 5000],
    ['web-1', 6000],
  ] as const) {
    const live = await cluster.kubectl(['get', '--raw', `/api/v1/nodes/${cluster.machine(machine)}/proxy/configz`]);
    expect(JSON.parse(live).kubeletconfig).toMatchObject({ containerLogMaxFiles: 7, podPidsLimit });
  }
  expect(await cluster.on('web-1', 'cat /etc/pin')).toBe('0123');
  const trusted = 'cat $(sed -n \'s/^ca = "\\(.*\\)"/\\1/p\' /etc/containerd/certs.d/images.example.test/hosts.toml)';
  expect(await cluster.on('web-1', trusted)).toBe(ca.trim());
  const issuers = "cat $(sed -n 's/.*--oidc-ca-file=//p' /etc/kubernetes/manifests/kube-apiserver.yaml)";
  expect(await cluster.on('cp-1', issuers)).toBe(ca.trim());
  await cluster.kubectl(['create', 'configmap', 'audited', '--from-literal=a=in-the-body']);
  const logged =
    "grep -c in-the-body $(sed -n 's/.*--audit-log-path=//p' /etc/kubernetes/manifests/kube-apiserver.yaml)";
  expect(Number(await cluster.on('cp-1', logged))).toBeGreaterThan(0);
});
