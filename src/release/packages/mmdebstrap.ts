import { join } from 'node:path';
import { PACKAGES_VERSIONS } from '../../spec/versions.ts';
import { type Build, store } from '../build.ts';
import { readBytes } from '../cache.ts';
import { NODE_PACKAGES, type NodeBase } from '../release.ts';
import { runProgram } from './programs.ts';

const UNWANTED = ['usr/share/doc', 'usr/share/info', 'usr/share/locale', 'usr/share/man'];

export async function mmdebstrap(
  build: Build,
  root: string,
  packages: readonly string[],
  options: readonly string[],
): Promise<void> {
  const mirror = build.request.mirrors?.apt;
  const args = [
    ...options,
    '--format=directory',
    // With nothing mounted, a build that is killed leaves only plain files behind.
    '--skip=chroot/mount',
    ...packages.map((name) => `--include=${name}`),
    '--',
    PACKAGES_VERSIONS.debianSuite,
    root,
    ...(mirror ? [mirror] : []),
  ];
  await runProgram(build, 'mmdebstrap', args, { TMPDIR: undefined });
}

/** A minimal Debian with `packages` installed, as a tar. `hooks` are further mmdebstrap options. */
export async function debianRoot(
  build: Build,
  name: string,
  packages: readonly string[],
  hooks: readonly string[] = [],
): Promise<string> {
  const root = join(build.scratch, name);
  // Given through --dpkgopt, the exclusions would start a Python filter for every package.
  const settings = ['force-unsafe-io', ...UNWANTED.map((path) => `path-exclude=/${path}/*/*`)];
  const lines = [...settings, 'path-include=/usr/share/doc/*/copyright'].map((line) => `'${line}'`).join(' ');
  const folder = '"$1/etc/dpkg/dpkg.cfg.d"';
  await mmdebstrap(build, root, packages, [
    '--mode=root',
    '--variant=minbase',
    `--setup-hook=mkdir -p ${folder} && printf '%s\\n' ${lines} > ${folder}/lean`,
    ...hooks,
  ]);
  const left = ['dev/*', 'etc/hostname', 'etc/resolv.conf', ...UNWANTED.slice(1).map((path) => `${path}/*/*`)];
  const options = ['--sort=name', '--numeric-owner', '--xattrs', ...left.map((path) => `--exclude=./${path}`)];
  await runProgram(build, 'tar', ['-c', '-f', `${root}.tar`, '-C', root, ...options, '.']);
  return `${root}.tar`;
}

export const buildNodeBase = (build: Build): Promise<NodeBase> =>
  build.doing("installing the nodes' Debian system", async () => ({
    kind: 'rootfs',
    archive: await store(build, readBytes(await debianRoot(build, 'node', NODE_PACKAGES))),
  }));
