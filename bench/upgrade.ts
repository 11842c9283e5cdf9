// Times the upgrade of 3 + 2 from 1.33.4 to 1.34.3: Slipway's, with its drains and its proof, against plain kubeadm's.
import { setTimeout as sleep } from 'node:timers/promises';
import { cachedRelease, TestCluster } from '../test/bed/cluster.ts';
import { stageRelease, upgradeScripts } from '../test/bed/plain-upgrade.ts';
import { podman } from '../test/bed/seal.ts';
import { callShop, deployShop, writeAndRead } from '../test/bed/traffic.ts';
import { describeComputer, inTurn, median, seconds } from './rounds.ts';

const MACHINES = ['cp-1', 'cp-2', 'cp-3', 'general-1', 'general-2'];
const next = await cachedRelease('1.34.3');
const specAt = (version: string) => ({
  kubernetes: { version },
  controlPlane: { count: 3 },
  workers: [{ name: 'general', count: 2 }],
});

async function retrying(work: () => unknown): Promise<void> {
  const deadline = performance.now() + 300_000;
  for (;;) {
    try {
      return void (await work());
    } catch (error) {
      if (performance.now() > deadline) throw error;
      await sleep(500);
    }
  }
}

async function byKubeadm(cluster: TestCluster): Promise<void> {
  for (const [index, name] of MACHINES.map((machine) => cluster.machine(machine)).entries()) {
    const run = (script: string) => podman('exec', name, 'sh', '-ec', script);
    const { install, kubeadm, kubelet } = upgradeScripts(next, index === 0);
    run(install);
    await retrying(() => run(kubeadm));
    run(kubelet);
    await retrying(async () => {
      const node = await cluster.kubectl(['get', 'node', name, '--no-headers']);
      if (!node.includes(' Ready ') || !node.includes(next.version)) throw new Error(node);
      await cluster.kubectl(['get', '--raw', '/readyz']);
    });
  }
  await retrying(() => cluster.kubectl(['rollout', 'status', '-n', 'kube-system', 'ds/kube-proxy', '--timeout=60s']));
}

/** Both sides start from a cluster that Slipway made. */
async function onCluster<T>(measure: (cluster: TestCluster) => Promise<T>): Promise<T> {
  const cluster = new TestCluster('bench', specAt('1.33.4'));
  try {
    await cluster.apply();
    return await measure(cluster);
  } finally {
    await cluster.dispose();
  }
}

/** It has no clients and no pods to drain, and its files are copied in untimed, all of which favours it. */
function kubeadmSide(cluster: TestCluster): Promise<number> {
  for (const machine of MACHINES) stageRelease(cluster.machine(machine), next);
  return seconds(() => byKubeadm(cluster));
}

async function slipwaySide(cluster: TestCluster) {
  await deployShop(cluster);
  const [stopCalls, stopWrites] = [await callShop(cluster, 'cp-1'), await writeAndRead(cluster)];
  cluster.write(specAt(next.version));
  const time = await seconds(() => cluster.apply('--timeout', '30m'));
  const [calls, { writes, reads, lost }] = await Promise.all([stopCalls(), stopWrites()]);
  const clients = Object.entries({ writes, reads, calls }).map(
    ([what, { longestGapSeconds, failed, succeeded }]) =>
      `${what} ${longestGapSeconds.toFixed(1)} s (${failed} of ${failed + succeeded} failed)`,
  );
  return { time, report: `longest gaps: ${clients.join(', ')}; lost writes: ${lost.length}` };
}

console.log(describeComputer());
const ratios: number[] = [];
const sides = [() => onCluster(slipwaySide), () => onCluster(kubeadmSide)] as const;
for await (const [{ time, report }, baseline] of inTurn(Number(process.argv[2] ?? 3), ...sides)) {
  ratios.push(time / baseline);
  console.log(
    `kubeadm ${baseline.toFixed(0)} s, Slipway ${time.toFixed(0)} s: ${ratios.at(-1)!.toFixed(2)}x; ${report}`,
  );
}
console.log(`median ratio: ${median(ratios).toFixed(2)}x (at most 0.6x)`);
