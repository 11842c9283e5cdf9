// Times the upgrade of 3 + 2 from 1.33.4 to 1.34.3: Slipway's, with its drains and its proof, against plain kubeadm's.
import { cpus } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { cachedRelease, TestCluster } from '../test/bed/cluster.ts';
import { stageRelease, upgradeScripts } from '../test/bed/plain-upgrade.ts';
import { podman } from '../test/bed/seal.ts';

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

/** Both sides start from a cluster that Slipway made. kubeadm's files are copied in untimed, which favours it. */
async function measure(side: string): Promise<number> {
  const cluster = new TestCluster('bench', specAt('1.33.4'));
  try {
    await cluster.apply();
    if (side === 'kubeadm') for (const machine of MACHINES) stageRelease(cluster.machine(machine), next);
    cluster.write(specAt(next.version));
    const started = performance.now();
    await (side === 'kubeadm' ? byKubeadm(cluster) : cluster.apply('--timeout', '30m'));
    return (performance.now() - started) / 1000;
  } finally {
    await cluster.dispose();
  }
}

const sides = ['slipway', 'kubeadm'].filter((side) => (process.argv[2] ?? side) === side);
if (sides.length === 0) {
  console.error('Usage: npm run bench -- upgrade [slipway | kubeadm]');
  process.exit(2);
}
console.log(`${cpus().length} x ${cpus()[0]?.model}\n`);
const times: number[] = [];
for (const side of sides) {
  times.push(await measure(side));
  console.log(`${side}  ${times.at(-1)!.toFixed(1)} s`);
}
if (times.length === 2) console.log(`\nratio: ${(times[0]! / times[1]!).toFixed(2)}`);
