import { statSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { ChangingCluster } from '../../bed/changing.ts';
import { measured } from '../../bed/cluster.ts';
import { callShop, deployShop, writeAndRead } from '../../bed/traffic.ts';

const specAt = (version: string) => ({
  kubernetes: { version },
  controlPlane: { count: 3 },
  workers: [{ name: 'general', count: 2 }],
});
const cluster = new ChangingCluster('upgrade', specAt('1.33.4'));
afterAll(() => cluster.dispose());

test('3 + 2 go from 1.33.4 to 1.34.3 while they serve', { timeout: 900_000 }, async () => {
  await cluster.change('creation of 3 + 2');
  await deployShop(cluster);
  const stopCalls = await callShop(cluster, 'cp-1');
  const stopWrites = await writeAndRead(cluster);
  const outcome = await cluster.change('upgrade of 3 + 2 under traffic', specAt('1.34.3')).catch((error) => error);
  const [calls, { writes, reads, lost }] = await Promise.all([stopCalls(), stopWrites()]);
  for (const [what, { longestGapSeconds, succeeded, failed, story }] of Object.entries({ writes, reads, calls })) {
    measured(`longest gap in ${what} (${succeeded} succeeded, ${failed} failed; ${story})`, longestGapSeconds);
    expect.soft(longestGapSeconds, `${what} ${story}`).toBeLessThanOrEqual(2);
  }
  if (outcome instanceof Error) throw outcome;
  expect(lost).toEqual([]);

  await cluster.expectVersion('1.34.3');
  for (const machine of ['cp-1', 'cp-2', 'cp-3']) {
    const images = await cluster.inside(machine, 'grep -h image: /etc/kubernetes/manifests/kube-*');
    expect(images.match(/v\d+\.\d+\.\d+/g), machine).toEqual(Array(3).fill('v1.34.3'));
  }
  expect(await cluster.kubectl(['get', '-n', 'kube-system', 'ds/kube-proxy', '-o', 'wide'])).toContain('v1.34.3');
  const stored = await cluster.kubectl(['get', '-n', 'kube-system', 'configmap/kubeadm-config', '-o', 'yaml']);
  expect(stored).toContain('kubernetesVersion: v1.34.3');
  const kubelet = (machine: string) => cluster.inside(machine, 'cat /var/lib/kubelet/config.yaml');
  expect(await kubelet('general-1')).toBe(await kubelet('cp-1'));
  expect(statSync(join(cluster.stateDirectory, 'etcd-before-1.34.3.db')).size).toBeGreaterThan(100_000);
  await cluster.expectSettled();
});
