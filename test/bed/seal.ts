import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** Has a file for each run that is under way, named by its process. */
const RUNS = join(tmpdir(), 'slipway-e2e-runs');

/** Why real nodes cannot run here, if they cannot. */
export function obstacle(): string | undefined {
  if (process.platform !== 'linux') return 'they need Linux';
  if (process.getuid?.() !== 0) return 'they need root';
  const absent = ['podman', 'micromamba', 'mmdebstrap'].filter((name) => spawnSync(name, ['--version']).error);
  return absent.length > 0 ? `they need ${absent.join(' and ')} on the PATH` : undefined;
}

/** Runs a command in a new network namespace that has loopback and nothing else. Returns its exit code. */
export function runSealed(command: readonly string[]): number {
  const args = ['--net', 'sh', '-c', 'ip link set lo up && exec "$@"', 'sh', ...command];
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !/_proxy$/i.test(name)));
  const mark = join(RUNS, String(process.pid));
  mkdirSync(RUNS, { recursive: true });
  writeFileSync(mark, '');
  const { status } = spawnSync('unshare', args, { stdio: 'inherit', env });
  rmSync(mark, { force: true });
  return status ?? 1;
}

/** Whether a suite, a benchmark or a soak is under way, whose containers `sweep` would take for left over. */
export function isAnotherRunning(): boolean {
  const marks = existsSync(RUNS) ? readdirSync(RUNS) : [];
  const dead = marks.filter((pid) => !existsSync(`/proc/${pid}`));
  for (const pid of dead) rmSync(join(RUNS, pid), { force: true });
  return dead.length < marks.length;
}

/** Nodes must never be started where there is a way out. */
export function assertSealed(): void {
  const routes = ['-4', '-6'].map((family) => execFileSync('ip', [family, 'route', 'show', 'default']).toString());
  if (routes.join('').trim()) throw new Error('This network namespace has a route out. Use `npm run test:e2e`.');
}

export const podman = (...args: string[]): string =>
  execFileSync('podman', ['--cgroup-manager=cgroupfs', ...args], { encoding: 'utf8', stdio: 'pipe' }).trim();

/** Removes the clusters of tests that were killed. Their names, and no user's, begin with this. */
export const TEST_PREFIX = 'slipway-e2e-';

export function sweep(): void {
  const names = (...args: string[]) => podman(...args).split('\n');
  const containers = names('ps', '--all', '--format={{.Names}}').filter((name) => name.startsWith(TEST_PREFIX));
  if (containers.length > 0) podman('rm', '--force', '--volumes', '--time=0', ...containers);
  for (const name of names('network', 'ls', '--format={{.Name}}')) {
    if (name.startsWith(`slipway-${TEST_PREFIX}`)) podman('network', 'rm', name);
  }
}
