// One controller, a real API server, and a fleet on simulated machines, of which some clusters are stuck for good.
import { spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { loadavg } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { waitUntil } from '../src/engine/wait.ts';
import { watchClusters } from '../src/manager/watch.ts';
import type { ClusterResource, ClusterStatus } from '../src/state/secrets-resource.ts';
import { mapLimit } from '../src/util/concurrency.ts';
import { freePort, startApiServer } from '../test/bed/api-server.ts';
import { clusterResource, installManagerOn } from '../test/bed/manager.ts';
import { simulatedSpec } from '../test/bed/simulated-machines.ts';

const SIZE = Number(process.argv[2] ?? 200);
const EDITS = Math.min(20, Math.floor(SIZE / 2));
/** More than the controller starts at once. */
const STUCK = Array.from({ length: 10 }, (_, index) => `stuck-${index}`);
const names = Array.from({ length: SIZE }, (_, index) => `fleet-${index}`);

const ending = new AbortController();
const { signal } = ending;
const server = await startApiServer();
const manager = await installManagerOn(server);
const port = await freePort();
const args = ['--import=tsx', 'bench/manager-controller.ts', manager.account, manager.cli.home, `${port}`, ...STUCK];
const controller = spawn(process.execPath, args, { stdio: 'inherit' });
controller.on('exit', () => ending.abort(new Error('The controller has ended.')));

const statuses = new Map<string, ClusterStatus>();
const note = ({ metadata, status = {} }: ClusterResource) => void statuses.set(metadata.name, status);
const watcher = { listed: (all: readonly ClusterResource[]) => all.forEach(note), changed: note, removed: note };
const watching = watchClusters(server.connection, { ...watcher, failed: console.error }, signal);

const put = (name: string, workers: number) => server.api.apply(clusterResource(name, simulatedSpec(workers)), signal);
const until = (isDone: () => boolean) =>
  waitUntil({ signal, progress: () => undefined }, async () => (isDone() ? undefined : 'waiting'), 10);
const seconds = (since: number) => (performance.now() - since) / 1000;
const spread = (times: number[]) =>
  `median ${times.toSorted((a, b) => a - b)[times.length >> 1]!.toFixed(2)} s, slowest ${Math.max(...times).toFixed(2)} s`;

/** Adds a worker to each cluster in turn. */
async function edit(what: string, chosen: readonly string[]): Promise<void> {
  const [writes, reactions, ends] = [[] as number[], [] as number[], [] as number[]];
  for (const name of chosen) {
    const started = performance.now();
    const { generation } = (await put(name, 4)).metadata;
    writes.push(seconds(started));
    await until(() => statuses.get(name)?.observedGeneration === generation);
    reactions.push(seconds(started));
    await until(() => statuses.get(name)?.phase === 'Ready' && statuses.get(name)?.machines === '7/7');
    ends.push(seconds(started));
  }
  console.log(
    `${chosen.length} edits, ${what}: stored: ${spread(writes)}; taken up: ${spread(reactions)}; Ready again: ${spread(ends)}`,
  );
}

try {
  const started = performance.now();
  await mapLimit(names, 8, (name) => put(name, 3));
  await until(() => names.every((name) => statuses.get(name)?.phase === 'Ready'));
  console.log(`${SIZE} clusters of 6 machines, applied at once: all Ready after ${seconds(started).toFixed(0)} s`);
  await edit('none stuck', names.slice(0, EDITS));
  await mapLimit(STUCK, 8, (name) => put(name, 3));
  await until(() => STUCK.every((name) => statuses.get(name)?.message?.endsWith('making it')));
  await edit(`${STUCK.length} other clusters stuck`, names.slice(EDITS, 2 * EDITS));

  // Long enough for every cluster to be looked at again.
  await sleep(70_000, undefined, { signal });
  const peak = /VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${controller.pid}/status`, 'utf8'))![1];
  const metrics = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
  console.log(metrics.match(/^(slipway_clusters|slipway_operations_total|process_cpu_seconds_total).*/gm)!.join('\n'));
  console.log(`peak memory: ${((Number(peak) * 1024) / 1e6).toFixed(0)} MB; load average: ${loadavg()[1]!.toFixed(1)}`);
} finally {
  controller.kill('SIGKILL');
  ending.abort();
  await Promise.all([watching, manager.stop(), server.stop()]);
}
