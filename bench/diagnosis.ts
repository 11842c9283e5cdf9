// Times the rules on 1,000 nodes and 30,000 pods, made by multiplying a real snapshot. Each case runs in a process of
// its own, so that its peak memory, which includes the snapshot, is its own too.
import { execFileSync } from 'node:child_process';
import { diagnose } from '../src/diagnosis/rules/index.ts';
import { Scene } from '../test/fixtures/snapshots/scene.ts';

const [NODES, PODS, REPLICAS] = [1000, 30_000, 10];
/** As many as the collector reads. */
const INSPECTED = 48;
const address = (index: number) => `10.78.${index >> 8}.${index & 255}`;

function largeCluster(inspected: number, podOf: (scene: Scene, name: string, index: number) => any) {
  const scene = new Scene();
  const { snapshot, api } = scene;
  const model = scene.name('general-1');
  const own = {
    node: scene.node('general-1'),
    machine: scene.machine('general-1'),
    pods: api.pods.filter(({ spec }) => spec.nodeName === model),
    checks: snapshot.checks!.filter(({ name }) => name.endsWith(model)),
  };
  const text = JSON.stringify(own);
  for (let index = api.nodes.length; index < NODES; index++) {
    const name = `node-${index}`;
    const copy: typeof own = JSON.parse(text.replaceAll(model, name).replaceAll(own.machine.address!, address(index)));
    const range = `10.${128 + (index >> 8)}.${index & 255}.0/24`;
    Object.assign(copy.node.spec!, { podCIDR: range, podCIDRs: [range] });
    for (const { metadata } of copy.pods) metadata.name += index;
    Object.assign(copy.machine.host!, { machineId: name, neighbours: [] });
    api.nodes.push(copy.node);
    api.pods.push(...copy.pods);
    api.leases.push({ metadata: { name, namespace: 'kube-node-lease' }, spec: { renewTime: scene.ago(3) } });
    snapshot.machines!.push(index < inspected ? copy.machine : { ...copy.machine, host: undefined });
    snapshot.checks!.push(...copy.checks);
  }
  const routes = api.nodes.map(({ spec }) => `${spec!.podCIDR} via 10.244.0.0 dev slipway.vxlan proto 177 onlink`);
  for (const { host } of snapshot.machines!) if (host) host.routes = routes;
  for (const { status } of api.daemonSets)
    Object.assign(status!, { desiredNumberScheduled: NODES, currentNumberScheduled: NODES });
  for (let index = 0; api.pods.length < PODS; index++) {
    const name = `app-${Math.floor(index / REPLICAS)}`;
    if (index % REPLICAS === 0) scene.service(name);
    const { spec } = podOf(scene, name, index);
    if (spec.nodeName) spec.nodeName = api.nodes[index % NODES]!.metadata.name;
  }
  return scene;
}

const healthy = (scene: Scene, name: string) => scene.pod(name);
const LOG =
  Array.from({ length: 20 }, (_, line) => `{"level":"info","msg":"step ${line}"}\n`).join('') + 'panic: no settings';

const CASES: Record<string, () => Scene> = {
  healthy: () => largeCluster(INSPECTED, healthy),
  'healthy, every machine read': () => largeCluster(NODES, healthy),
  'every pod crashes, each with a log': () => largeCluster(INSPECTED, (scene, name) => scene.crashing(name, LOG)),
  'no pod can be scheduled': () =>
    largeCluster(INSPECTED, (scene, name) => scene.pending(name, '0/1000 nodes are available: 1000 Insufficient cpu.')),
  'no node has a network': () => {
    const scene = largeCluster(INSPECTED, (each, name) => {
      const pod = each.waiting(name, 'ContainerCreating');
      each.warn(pod, 'NetworkNotReady', 'network is not ready: cni plugin not initialized');
      return pod;
    });
    const conditions = [
      { type: 'Ready', status: 'False', message: 'NetworkPluginNotReady: cni plugin not initialized' },
    ];
    for (const { status } of scene.api.nodes) status!.conditions = conditions;
    for (const check of scene.snapshot.checks!) if (check.name.startsWith('node/')) check.status = 'failed';
    return scene;
  },
};

const [only] = process.argv.slice(2);
if (only) {
  const { snapshot } = CASES[only]!();
  const start = performance.now();
  const { causes, unchecked } = diagnose(snapshot);
  const seconds = ((performance.now() - start) / 1000).toFixed(2);
  const megabytes = Math.round(process.resourceUsage().maxRSS / 1024);
  if (unchecked.length > 0 || only.startsWith('healthy') !== (causes.length === 0)) {
    throw new Error(`${only} is diagnosed wrongly: ${unchecked[0] ?? causes[0]?.summary}`);
  }
  console.log(`| ${only} | ${seconds} | ${megabytes} | ${causes.length} |`);
} else {
  console.log(`| ${NODES} nodes, ${PODS} pods | Seconds | Peak MB | Causes |\n| --- | --- | --- | --- |`);
  for (const name of Object.keys(CASES)) {
    execFileSync(process.execPath, [...process.execArgv, process.argv[1]!, name], { stdio: 'inherit' });
  }
}
