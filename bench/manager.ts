// One controller with the real engine, a real API server, and a fleet on simulated machines, which run in this process.
// Some further clusters are stuck for good. Arguments: [CLUSTERS] [CONTROL_PLANES].
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parse } from 'yaml';
import { waitUntil } from '../src/engine/wait.ts';
import { watchClusters } from '../src/manager/watch.ts';
import type { ClusterResource, ClusterStatus } from '../src/state/secrets-resource.ts';
import { mapLimit } from '../src/util/concurrency.ts';
import { freePort, startApiServer } from '../test/bed/api-server.ts';
import { clusterResource, installManagerOn } from '../test/bed/manager.ts';
import '../test/sim/inspection.ts';
import '../test/sim/keys.ts';
import { fillCache } from '../test/sim/release.ts';
import { serveSimulator } from '../test/sim/remote.ts';
import { Simulator } from '../test/sim/simulator.ts';
import { simulatedSpec } from '../test/sim/spec.ts';
import { describeComputer, median, seconds } from './rounds.ts';

const SIZE = Number(process.argv[2] ?? 200);
const PLANES = Number(process.argv[3] ?? 1);
const WORKERS = 2;
const EDITS = Math.min(8, Math.floor(SIZE / 2));
/** More than the controller starts at once. */
const STUCK = Array.from({ length: Math.min(10, SIZE) }, (_, index) => `stuck-${index}`);
const CONTROLLER = fileURLToPath(new URL('manager-controller.ts', import.meta.url));
const names = Array.from({ length: SIZE }, (_, index) => `fleet-${index}`);

const simulator = new Simulator({ roundTripMs: 10 });
const [hung, diagnosed, lookedAt] = [new Set<string>(), new Set<string>(), new Set<string>()];
simulator.intercept = ({ cluster, label }, perform) => {
  const name = simulator.world.clusters[cluster]?.name ?? '';
  if (label === 'list its certificates') lookedAt.add(name);
  if (label === 'describe itself' && hung.has(name)) diagnosed.add(name);
  if (!STUCK.includes(name) || label !== 'join the cluster') return perform();
  // The engine then watches those machines, and diagnoses their cluster again and again.
  hung.add(name);
  return new Promise<never>(() => undefined);
};

const ending = new AbortController();
const { signal } = ending;
setTimeout(() => ending.abort(new Error('The benchmark has not ended within 30 minutes.')), 30 * 60_000).unref();
const server = await startApiServer();
const manager = await installManagerOn(server).catch((error) => server.stop().then(() => Promise.reject(error)));
const [home, socket] = ['controller', 'socket'].map((name) => join(manager.cli.directory, name)) as [string, string];
const [port, machines] = await Promise.all([freePort(), serveSimulator(simulator, socket), fillCache(home, ['1.34'])]);
const args = [...process.execArgv, CONTROLLER, home, socket, `${port}`];
const controller = spawn(process.execPath, args, { stdio: ['pipe', 'inherit', 'inherit'] });
const { token } = parse(readFileSync(manager.account, 'utf8')).users[0].user;
controller.stdin.end(JSON.stringify({ url: server.connection.url, ca: server.connection.ca, token }));
const ended = once(controller, 'exit').then(() => ending.abort(new Error('The controller has ended.')));

const statuses = new Map<string, ClusterStatus>();
const falseAlarms = new Set<string>();
function note({ metadata: { name }, status = {} }: ClusterResource): void {
  statuses.set(name, status);
  // Nothing is wrong with these, so a controller that says otherwise has been overwhelmed.
  if (names.includes(name) && /Failed|Degraded/.test(status.phase ?? '')) falseAlarms.add(name);
}
const watcher = { listed: (all: readonly ClusterResource[]) => all.forEach(note), changed: note, removed: note };
const watching = watchClusters(server.connection, { ...watcher, failed: console.error }, signal);

const put = (name: string, workers: number) =>
  server.api.apply(clusterResource(name, simulatedSpec(workers, { controlPlane: { count: PLANES } })), signal);
const until = (isDone: () => boolean) =>
  waitUntil({ signal, progress: () => undefined }, async () => (isDone() ? undefined : 'waiting'), 10).catch(() =>
    Promise.reject(signal.reason),
  );
const spread = (times: number[]) => `median ${median(times).toFixed(2)} s, slowest ${Math.max(...times).toFixed(2)} s`;
const peak = () =>
  (Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${controller.pid}/status`, 'utf8'))![1]) * 1024) / 1e6;

async function usage(): Promise<string> {
  const metrics = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
  const cpu = Number(/^process_cpu_seconds_total (.*)/m.exec(metrics)![1]);
  return `so far ${cpu.toFixed(0)} s of CPU and at most ${peak().toFixed(0)} MB`;
}

/** Adds a worker to each cluster in turn. Returns how long it took until each was Ready with it. */
async function edit(what: string, chosen: readonly string[]): Promise<number> {
  const grown = PLANES + WORKERS + 1;
  const [reactions, ends] = [[] as number[], [] as number[]];
  for (const name of chosen) {
    const reaction = await seconds(async () => {
      const { generation } = (await put(name, WORKERS + 1)).metadata;
      await until(() => statuses.get(name)?.observedGeneration === generation);
    });
    const rest = await seconds(() =>
      until(() => statuses.get(name)?.phase === 'Ready' && statuses.get(name)?.machines === `${grown}/${grown}`),
    );
    reactions.push(reaction);
    ends.push(reaction + rest);
  }
  console.log(
    `${chosen.length} edits, ${what}: taken up: ${spread(reactions)} (within 2); Ready again: ${spread(ends)}`,
  );
  return median(ends);
}

try {
  console.log(describeComputer());
  const creating = await seconds(async () => {
    await mapLimit(names, 8, (name) => put(name, WORKERS));
    await until(() => names.every((name) => statuses.get(name)?.phase === 'Ready'));
  });
  console.log(
    `${SIZE} clusters of ${PLANES + WORKERS} machines, applied at once: all Ready after ${creating.toFixed(0)} s; ${await usage()}`,
  );

  lookedAt.clear();
  const looking = seconds(() => until(() => names.every((name) => lookedAt.has(name))));
  looking.catch(() => undefined);
  const free = await edit('none stuck', names.slice(0, EDITS));
  await mapLimit(STUCK, 8, (name) => put(name, WORKERS));
  await until(() => diagnosed.size === STUCK.length);
  const beside = await edit(`${STUCK.length} other clusters stuck`, names.slice(EDITS, 2 * EDITS));
  console.log(`an edit beside stuck clusters takes ${(beside / free).toFixed(2)}x the time`);

  console.log(`every cluster was looked at again within ${(await looking).toFixed(0)} s; ${await usage()} (under 500)`);
  console.log(`${falseAlarms.size} sound clusters were called Degraded or Failed at some time (none)`);
  if (falseAlarms.size > 0) process.exitCode = 1;
  if (simulator.faults.length > 0) throw new Error([...new Set(simulator.faults)].join('\n'));
} finally {
  controller.kill();
  await Promise.all([ended, watching]);
  machines.close();
  await Promise.all([manager.stop(), server.stop()]);
}
