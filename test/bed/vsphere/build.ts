import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { fingerprint } from '../../../src/util/fingerprint.ts';
import { CACHE } from '../cli.ts';

const SOURCE = fileURLToPath(new URL('vcsim', import.meta.url));
const FOLDER = join(CACHE, 'test-vcsim');

const sources = (): string[] => readdirSync(SOURCE).map((file) => readFileSync(join(SOURCE, file), 'utf8'));
export const simulatorPath = (): string => join(FOLDER, `vcsim-${fingerprint(sources())}`);

/** Builds govmomi's simulator from Debian's packages alone. It is not optimized, to build sooner. */
export function prepareSimulator(): void {
  const path = simulatorPath();
  if (existsSync(path)) return;
  if (!existsSync('/usr/share/gocode/src/github.com/vmware/govmomi') || !existsSync('/usr/bin/go'))
    execFileSync('sh', ['scripts/install.sh', 'vsphere'], { stdio: 'inherit' });
  mkdirSync(FOLDER, { recursive: true });
  const go = { GO111MODULE: 'off', GOPATH: '/usr/share/gocode', GOPROXY: 'off', CGO_ENABLED: '0', GOFLAGS: '' };
  const env = { ...process.env, ...go, GOCACHE: join(FOLDER, 'go') };
  const flags = ['-gcflags=github.com/...=-N -l -dwarf=false', '-ldflags=-s -w'];
  execFileSync('/usr/bin/go', ['build', ...flags, '-o', `${path}.${process.pid}`, '.'], {
    cwd: SOURCE,
    env,
    stdio: 'inherit',
  });
  renameSync(`${path}.${process.pid}`, path);
}
