import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { CACHE } from '../bed/cli.ts';
import { podmanLines } from './podman.ts';

/** The engine's helpers end a moment after their container. */
const GRACE_MS = 10_000;

/** Where the engine keeps something for each container, volume and network. */
const ENGINE_FOLDERS = [
  '/var/lib/containers/storage/overlay-containers',
  '/var/lib/containers/storage/volumes',
  '/run/containers/storage/overlay-containers',
  '/run/runc',
  '/run/netns',
  '/etc/cni/net.d',
  '/etc/containers/networks',
  '/var/lib/cni/networks',
  '/var/lib/cni/results',
  '/run/libpod/exits',
];

/** What the engine sets up at its first use, and keeps for all containers to come. */
const ENGINES_OWN = /\/(containers\.(json|lock)|cni\.lock|netavark\.lock|backingFsBlockDev)$/;
const ENGINES_MOUNTS = ['/run/netns', '/var/lib/containers/storage/overlay'];

function orNothing<T>(read: () => T[]): T[] {
  try {
    return read();
  } catch (error: any) {
    if (['ENOENT', 'ESRCH', 'EACCES'].includes(error.code)) return [];
    throw error;
  }
}

const linesOf = (program: string, ...args: string[]) =>
  execFileSync(program, args, { encoding: 'utf8', stdio: 'pipe' }).split('\n').filter(Boolean);

const entriesOf = (folder: string, recursive = false) =>
  orNothing(() => readdirSync(folder, { recursive, encoding: 'utf8' })).map((name) => join(folder, name));

function cgroups(folder: string): string[] {
  return orNothing(() => readdirSync(folder, { withFileTypes: true }))
    .filter((entry) => entry.isDirectory())
    .flatMap(({ name }) => [join(folder, name), ...cgroups(join(folder, name))]);
}

/** Those in the soak's network namespace, which all that it starts inherit, and those in containers. */
function processes(): string[] {
  const own = readlinkSync('/proc/self/ns/net');
  const describe = (pid: string) => {
    const read = (file: string) => readFileSync(`/proc/${pid}/${file}`, 'utf8');
    const ours = readlinkSync(`/proc/${pid}/ns/net`) === own || read('cgroup').includes('libpod-');
    return ours ? [`${pid} ${read('cmdline').replaceAll('\0', ' ').slice(0, 200)}`] : [];
  };
  return readdirSync('/proc').flatMap((pid) => (/^\d+$/.test(pid) ? orNothing(() => describe(pid)) : []));
}

/** The engine's shared chains stay. Whatever is a cluster's names an address, a bridge or an id. */
const firewallRules = () =>
  [...linesOf('iptables-save'), ...linesOf('nft', '--stateless', 'list', 'ruleset')].filter(
    (line) => !line.startsWith('#') && /\b(?!127\.0\.0\.0)\d+(\.\d+){3}|podman\d|[0-9a-f]{16}/.test(line),
  );

export type Inventory = Record<string, string[]>;

/** All that a cluster could leave on this computer. `home` holds the user's home, state and temporary folders. */
export async function inventory(home: string): Promise<Inventory> {
  const [container, volume, network] = await Promise.all([
    podmanLines('ps', '--all', '--external', '--format={{.Names}}'),
    podmanLines('volume', 'ls', '--quiet'),
    podmanLines('network', 'ls', '--format={{.Name}}'),
  ]);
  return {
    container,
    volume,
    network,
    link: linesOf('ip', '-brief', 'link').map((line) => line.split(' ')[0]!),
    port: linesOf('ss', '-Hltun').map((line) => line.split(/\s+/)[4]!),
    mount: readFileSync('/proc/self/mountinfo', 'utf8')
      .split('\n')
      .flatMap((line) => line.split(' ')[4] ?? [])
      .filter((path) => !ENGINES_MOUNTS.includes(path)),
    cgroup: cgroups('/sys/fs/cgroup').filter((path) => /libpod-|libpod_parent\/|kubepods|slipway/.test(path)),
    process: processes(),
    'firewall rule': firewallRules(),
    file: [...entriesOf(home, true), ...entriesOf(join(CACHE, 'releases', 'work'))],
    "engine's file": ENGINE_FOLDERS.flatMap((folder) => entriesOf(folder)).filter((path) => !ENGINES_OWN.test(path)),
  };
}

const added = (before: Inventory, now: Inventory) =>
  Object.entries(now).map(([kind, items]) => ({ kind, items: items.filter((item) => !before[kind]!.includes(item)) }));

/** A running cluster has something of every kind. A kind that shows nothing of it would not show a leak either. */
export const blindSpots = (before: Inventory, running: Inventory): string[] =>
  added(before, running).flatMap(({ kind, items }) => (items.length === 0 ? kind : []));

export async function leaksSince(before: Inventory, home: string): Promise<string[]> {
  const deadline = performance.now() + GRACE_MS;
  for (;;) {
    const leaks = added(before, await inventory(home)).flatMap(({ kind, items }) =>
      items.map((item) => `${kind} ${item}`),
    );
    if (leaks.length === 0 || performance.now() > deadline) return leaks;
    await sleep(500);
  }
}
