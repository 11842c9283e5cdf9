import { expect } from 'vitest';
import { PROBE_IMAGE, type TestCluster } from './cluster.ts';

/** Deploys two web servers with kubectl and fetches their page through their Service, by name, from a third pod. */
export async function expectWorkloadToServe(cluster: TestCluster, name = 'web'): Promise<void> {
  const image = await PROBE_IMAGE();
  const serve = `mkdir /tmp/www; echo hello from ${name} >/tmp/www/index.html; exec httpd -f -p 8080 -h /tmp/www`;
  await cluster.kubectl(['create', 'deployment', name, `--image=${image}`, '--replicas=2', '--', 'sh', '-c', serve]);
  await cluster.kubectl(['expose', 'deployment', name, '--port=80', '--target-port=8080']);
  await cluster.kubectl(['run', `${name}-client`, `--image=${image}`, '--command', '--', 'sleep', '3600']);
  await cluster.kubectl(['rollout', 'status', `deployment/${name}`, '--timeout=90s']);
  await cluster.kubectl(['wait', `pod/${name}-client`, '--for=condition=Ready', '--timeout=90s']);
  await expectPage(cluster, name);
}

export async function expectPage(cluster: TestCluster, name = 'web'): Promise<void> {
  const fetch = [
    'exec',
    `${name}-client`,
    '--',
    'timeout',
    '3',
    'wget',
    '-qO-',
    `http://${name}.default.svc.cluster.local`,
  ];
  await expect
    .poll(async () => (await cluster.tryKubectl(fetch)).stdout, { timeout: 90_000, interval: 500 })
    .toContain(`hello from ${name}`);
}
