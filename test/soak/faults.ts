import type { ChildProcess } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { launch, succeeding } from '../bed/cli.ts';
import type { Dice } from './dice.ts';
import { nodesOf, tryPodman } from './podman.ts';

export const FAULTS = ['kill', 'interrupt', 'drop-api', 'drop-node', 'restart'] as const;
export type Fault = (typeof FAULTS)[number];

export interface Target {
  readonly child: ChildProcess;
  readonly cluster: string;
  readonly dice: Dice;
}

/** How long connections keep being cut, from the first that was. */
const LONGEST_OUTAGE_MS = 2000;

export const isRunning = (child: ChildProcess) => child.exitCode === null && child.signalCode === null;

const linesOf = async (program: string, ...args: string[]) =>
  (await succeeding(launch(program, args, process.env).done)).stdout.split('\n').filter(Boolean);

/** Resets the command's own TCP connections: those to the endpoint, the API servers and etcd. */
async function cutSockets({ child }: Target): Promise<number> {
  const ports = (await linesOf('ss', '-Htnp', 'state', 'established'))
    .filter((line) => line.includes(`pid=${child.pid},`))
    .flatMap((line) => /127\.0\.0\.1:(\d+)/.exec(line)?.[1] ?? []);
  if (ports.length === 0) return 0;
  const filter = `( ${ports.map((port) => `sport = :${port}`).join(' or ')} )`;
  return (await linesOf('ss', '-Htn', '--kill', 'state', 'established', filter)).length;
}

/** Ends the command's own `podman exec` children, which are its connections to the nodes. */
function cutSessions({ child }: Target): number {
  const read = (file: string) => readFileSync(`/proc/${file}`, 'utf8');
  let cut = 0;
  try {
    for (const pid of read(`${child.pid}/task/${child.pid}/children`).match(/\d+/g) ?? []) {
      if (/^podman\0(--[^\0]*\0)*exec\0/.test(read(`${pid}/cmdline`)) && process.kill(Number(pid), 'SIGKILL')) cut++;
    }
  } catch (error: any) {
    if (error.code !== 'ENOENT' && error.code !== 'ESRCH') throw error;
  }
  return cut;
}

async function outage(target: Target, cut: (target: Target) => number | Promise<number>) {
  const lastsMs = target.dice.fraction() * LONGEST_OUTAGE_MS;
  let [count, end] = [0, Infinity];
  while (isRunning(target.child) && performance.now() < end) {
    count += await cut(target);
    if (count > 0) end = Math.min(end, performance.now() + lastsMs);
    await sleep(100);
  }
  return count > 0 ? `${count} cut` : undefined;
}

/** As a power cut would: nothing on the node gets to stop in order. */
async function restart({ child, cluster, dice }: Target) {
  const choice = dice.fraction();
  while (isRunning(child)) {
    const nodes = await nodesOf(cluster, '--filter=status=running');
    const node = nodes[Math.floor(choice * nodes.length)];
    if (!node || !isRunning(child)) await sleep(300);
    // It fails for a node that the command is just removing.
    else if ((await tryPodman('restart', '--time=0', node)).code === 0) return node.replace(`${cluster}-`, '');
  }
  return undefined;
}

const send = (signal: NodeJS.Signals) => async (target: Target) => (target.child.kill(signal) ? signal : undefined);

/** Each strikes as soon as there is something to hit, and says what it hit. Nothing, if the command ended first. */
export const STRIKES: Record<Fault, (target: Target) => Promise<string | undefined>> = {
  kill: send('SIGKILL'),
  interrupt: send('SIGINT'),
  'drop-api': (target) => outage(target, cutSockets),
  'drop-node': (target) => outage(target, cutSessions),
  restart,
};
