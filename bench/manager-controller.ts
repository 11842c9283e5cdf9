// The controller of bench/manager.ts, in a process of its own so that its memory can be read.
import { connectionFromKubeconfig } from '../src/kube/foreign.ts';
import { runController } from '../src/manager/controller.ts';
// oxlint-disable-next-line import/no-unassigned-import -- The engine's code is loaded, so that it counts in the memory.
import '../src/manager/settings.ts';
import { CACHE } from '../test/bed/cli.ts';
import { SimulatedMachines } from '../test/bed/simulated-machines.ts';

const [kubeconfig = '', home = '', port, ...stuck] = process.argv.slice(2);
const machines = new SimulatedMachines(500);
for (const name of stuck) machines.stuck.add(name);
await runController(
  await connectionFromKubeconfig(kubeconfig),
  {
    home,
    cacheDirectory: CACHE,
    env: {},
    providers: ['cloudDirector'],
    mirrors: [],
    intervalMs: 60_000,
    metricsPort: Number(port),
    operations: machines,
    log: ({ level, cluster, message }) =>
      (level === 'warning' || !cluster) && console.error(cluster ?? 'controller:', message),
  },
  new AbortController().signal,
);
