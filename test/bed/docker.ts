import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { waitUntil } from '../../src/engine/wait.ts';
import { CACHE } from './cli.ts';
import { assertSealed } from './seal.ts';

const PROGRAMS = join(CACHE, 'test-docker');

/** Unpacks Debian's Docker into the cache. It is not installed, so no daemon of the computer's is started or touched. */
export function prepareDocker(): void {
  if (existsSync(PROGRAMS)) return;
  const cwd = `${PROGRAMS}.partial`;
  rmSync(cwd, { recursive: true, force: true });
  mkdirSync(cwd, { recursive: true });
  const script = `apt-get update -qq; apt-get download -qq docker.io containerd; apt-get download -qq docker-cli 2>/dev/null || true
    for deb in *.deb; do dpkg -x $deb .; rm $deb; done`;
  execFileSync('sh', ['-ec', script], { cwd, stdio: 'inherit' });
  renameSync(cwd, PROGRAMS);
}

/** A Docker daemon of the test's own, and the variables that lead to it. */
export async function startDocker() {
  assertSealed();
  const folder = mkdtempSync(join(tmpdir(), 'slipway-docker-'));
  const env = {
    PATH: `${PROGRAMS}/usr/bin:${PROGRAMS}/usr/sbin:${process.env.PATH}`,
    DOCKER_HOST: `unix://${folder}/socket`,
  };
  const flags = [
    `--host=${env.DOCKER_HOST}`,
    `--data-root=${folder}/data`,
    `--exec-root=${folder}/run`,
    `--pidfile=${folder}/pid`,
  ];
  // Its mounts end with its own mount namespace.
  const daemon = spawn('unshare', ['--mount', 'dockerd', ...flags], { env, stdio: ['ignore', 'ignore', 'pipe'] });
  let log = '';
  daemon.stderr.on('data', (text) => (log += text));
  const exited = once(daemon, 'exit');
  await waitUntil({ signal: AbortSignal.timeout(60_000), progress: () => undefined }, async () => {
    if (daemon.exitCode !== null) throw new Error(`dockerd exited:\n${log}`);
    return spawnSync('docker', ['ps'], { env }).status === 0 ? undefined : 'starting';
  });
  return {
    env,
    call: (...args: string[]) => execFileSync('docker', args, { env, encoding: 'utf8' }).trim(),
    async stop() {
      daemon.kill();
      await exited;
      rmSync(folder, { recursive: true, force: true });
    },
  };
}
