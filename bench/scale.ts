// Large clusters on simulated machines. The simulator runs here, and each `apply` in a process of its own.
// Arguments: [ROUNDS] [hosts|made] [create|add] [SIZE]. `hosts` are the user's and get the early checks.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import '../test/sim/inspection.ts';
import { fillCache } from '../test/sim/release.ts';
import { serveSimulator } from '../test/sim/remote.ts';
import { Simulator } from '../test/sim/simulator.ts';
import { loaded, simulatedSpec, specOnHosts } from '../test/sim/spec.ts';
import { addMachine, emptyWorld, nextAddress, type World } from '../test/sim/world.ts';
import { describeComputer, inTurn, median } from './rounds.ts';

const [rounds = '3', kind = 'hosts', only = '', size = '1000'] = process.argv.slice(2);
const ROUND_TRIP_MS = 50;
const CONTROL_PLANES = 3;
const APPLY = fileURLToPath(new URL('scale-apply.ts', import.meta.url));

const root = mkdtempSync(join(tmpdir(), 'slipway-scale-'));
const socket = join(root, 'socket');
const simulator = new Simulator();
const server = await serveSimulator(simulator, socket);

interface Site {
  readonly world: World;
  readonly home: string;
  readonly endpoint: string;
  readonly hosts: readonly string[];
}

function emptySite(machines: number): Site {
  const world = emptyWorld();
  const hosts = Array.from(
    { length: kind === 'hosts' ? machines : 0 },
    (_, index) => addMachine(world, `host-${index}`).address,
  );
  return { world, hosts, endpoint: nextAddress(world), home: mkdtempSync(join(root, 'home-')) };
}

function copyOf(site: Site): Site {
  const home = mkdtempSync(join(root, 'home-'));
  cpSync(site.home, home, { recursive: true });
  return { ...site, home, world: structuredClone(site.world) };
}

type Cost = Record<'seconds' | 'cpuSeconds' | 'megabytes' | 'provenNodes', number>;

async function applyOn(
  { world, home, endpoint, hosts }: Site,
  machines: number,
  roundTripMs = ROUND_TRIP_MS,
): Promise<Cost> {
  Object.assign(simulator, { world, roundTripMs });
  const spec =
    kind === 'hosts' ? specOnHosts(endpoint, hosts.slice(0, machines)) : simulatedSpec(machines - CONTROL_PLANES);
  const file = join(home, 'cluster.yaml');
  writeFileSync(file, JSON.stringify(loaded('large', spec).cluster));
  const child = spawn(process.execPath, [...process.execArgv, APPLY, socket, root, home, file], {
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  const [output, [code]] = await Promise.all([text(child.stdout), once(child, 'exit')]);
  if (code !== 0 || simulator.faults.length > 0)
    throw new Error(['The apply has failed.', ...new Set(simulator.faults)].join('\n'));
  const nodes = Object.values(world.stores).map(({ objects }) => Object.keys(objects['nodes']!).length);
  if (nodes.join() !== `${machines}`) throw new Error(`There are ${nodes.join(' and ')} Nodes, not ${machines}.`);
  return JSON.parse(output);
}

const described = ({ seconds, cpuSeconds, megabytes, provenNodes }: Cost) =>
  `${seconds.toFixed(2)} s, ${cpuSeconds.toFixed(2)} s of CPU, ${megabytes.toFixed(0)} MB, ${provenNodes} nodes proven`;

async function create(large: number): Promise<void> {
  const small = large / 10;
  const run = (machines: number) => () => applyOn(emptySite(machines), machines);
  const [ratios, peaks] = [[] as number[], [] as number[]];
  for await (const [few, many] of inTurn(Number(rounds), run(small), run(large))) {
    console.log(`create on ${small}: ${described(few)}; on ${large}: ${described(many)}`);
    ratios.push(many.cpuSeconds / few.cpuSeconds);
    peaks.push(many.megabytes);
  }
  const peak = Math.max(...peaks).toFixed(0);
  console.log(
    `${large} against ${small}: ${median(ratios).toFixed(1)}x the CPU time (at most 11), ${peak} MB (under 500)`,
  );
}

async function addWorker(): Promise<void> {
  const growing = async (workers: number) => {
    const machines = CONTROL_PLANES + workers;
    const site = emptySite(machines + 1);
    await applyOn(site, machines, 0);
    return () => applyOn(copyOf(site), machines + 1);
  };
  const ratios: number[] = [];
  for await (const [few, many] of inTurn(Number(rounds), await growing(3), await growing(100))) {
    console.log(`one more worker for 3: ${described(few)}; for 100: ${described(many)}`);
    ratios.push(many.seconds / few.seconds);
  }
  console.log(`one more worker for 100 against 3: ${median(ratios).toFixed(2)}x the time (at most 2)`);
}

try {
  console.log(`${describeComputer()}; ${kind}, ${ROUND_TRIP_MS} ms round trips`);
  await fillCache(root, ['1.34']);
  if (only !== 'add') await create(Number(size));
  if (only !== 'create') await addWorker();
} finally {
  server.close();
  rmSync(root, { recursive: true, force: true });
}
