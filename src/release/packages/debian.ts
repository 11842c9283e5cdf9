import { join } from 'node:path';
import { PACKAGES_VERSIONS } from '../../spec/versions.ts';
import { type Build, remember, store } from '../build.ts';
import { entry, readBytes } from '../cache.ts';
import { CONTAINERD_PROGRAMS, REVISIONS } from '../entries.ts';
import { type Member, tarOf } from '../oci/tar.ts';
import type { Artifact, NodeFile } from '../release.ts';
import { DebianTree } from './debian-tree.ts';
import { mmdebstrap } from './mmdebstrap.ts';
import { runProgram } from './programs.ts';

/** What every Kubernetes version takes from Debian. */
export interface DebianParts {
  readonly containerdVersion: string;
  readonly runtime: readonly NodeFile[];
  /** `base` lies under each of the others. */
  readonly layers: Readonly<Record<'base' | 'etcd' | 'netfilter' | 'keepalived', Artifact>>;
}

export const LIBRARY_FOLDER = '/opt/slipway/lib';

// prettier-ignore
const PACKAGES = [
  'busybox-static', 'netbase', 'patchelf', 'containerd', 'runc', 'etcd-server', 'etcd-client',
  'nftables', 'iptables', 'conntrack', 'keepalived', 'curl',
];

/** What Go programs that were linked against an older C library may still name. */
const BASE_LIBRARIES = ['libc.so.6', 'libdl.so.2', 'libpthread.so.0', 'libresolv.so.2'];

export function debianParts(build: Build): Promise<DebianParts> {
  const recipe = [REVISIONS.packages, PACKAGES_VERSIONS.debianSuite, PACKAGES];
  return remember(build, entry<DebianParts>(`debian-${build.request.architecture}`, recipe), () =>
    build.doing('unpacking containerd and etcd from Debian', async () => {
      const tree = new DebianTree(build, join(build.scratch, 'debian'));
      await mmdebstrap(build, tree.root, PACKAGES, ['--mode=chrootless', '--variant=extract']);
      const banner = await tree.run('usr/bin/containerd', ['--version']);
      const [runtime, base, etcd, netfilter, keepalived] = await build.all([
        portableRuntime(build, tree),
        baseMembers(build, tree).then((members) => store(build, tarOf(members))),
        layer(build, tree, ['usr/bin/etcd', 'usr/bin/etcdctl', 'usr/bin/etcdutl']),
        netfilterLayer(build, tree),
        layer(
          build,
          tree,
          ['usr/sbin/keepalived', 'usr/bin/curl'],
          tree.members(['etc/keepalived/keepalived.config-opts']),
        ),
      ]);
      const containerdVersion = /\d+\.\d+\.\d+/.exec(banner)?.[0] ?? banner.trim();
      return { containerdVersion, runtime, layers: { base, etcd, netfilter, keepalived } };
    }),
  );
}

/**
 * Debian's programs need Debian's C library, so it travels with them. A wrapper script would not do:
 * runc starts itself again through /proc/self/exe.
 */
async function portableRuntime(build: Build, tree: DebianTree): Promise<NodeFile[]> {
  const { loader } = tree.platform;
  const programs = [...CONTAINERD_PROGRAMS.map((name) => `usr/bin/${name}`), 'usr/sbin/runc'];
  const libraries = new Set([loader, ...(await tree.librariesOf(programs))]);
  const nodeFile = async (path: string, target: string): Promise<NodeFile> => ({
    ...(await store(build, readBytes(join(tree.root, path)))),
    target,
    part: 'runtime',
  });
  const files: NodeFile[] = [];
  for (const name of libraries) files.push(await nodeFile(tree.library(name), `${LIBRARY_FOLDER}/${name}`));
  for (const path of programs) {
    // In two calls and in this order: any other way leaves Go programs that crash as they start.
    // Unlike the newer RUNPATH, an RPATH also holds for the libraries' own needs.
    await tree.run('usr/bin/patchelf', ['--force-rpath', '--set-rpath', LIBRARY_FOLDER, join(tree.root, path)]);
    await tree.run('usr/bin/patchelf', ['--set-interpreter', `${LIBRARY_FOLDER}/${loader}`, join(tree.root, path)]);
    await tree.run(path, ['-v']);
    files.push(await nodeFile(path, path.replace('usr/', '/usr/local/')));
  }
  return files;
}

/** conda-forge's programs ask for the loader even when they need no library. */
async function baseMembers(build: Build, tree: DebianTree): Promise<Member[]> {
  const { loader, loaderFolder } = tree.platform;
  const applets = (await runProgram(build, join(tree.root, 'usr/bin/busybox'), ['--list'])).trim().split('\n');
  const users = ['root:x:0:0::/root', 'nonroot:x:65532:65532::/tmp', 'nobody:x:65534:65534::/tmp'];
  return [
    ...applets.map((name) => ({ path: `usr/bin/${name}`, link: 'busybox' })),
    ...tree.members(['usr/bin/busybox', ...[loader, ...BASE_LIBRARIES].map((name) => tree.library(name))]),
    ...tree.members(['etc/protocols', 'etc/services'], 0o644),
    { path: `${loaderFolder}/${loader}`, link: `/${tree.library(loader)}` },
    ...['bin', 'sbin', 'lib', 'lib64'].map((path) => ({ path, link: `usr/${path}` })),
    ...['usr/sbin', 'usr/lib64', 'root', 'run'].map((path) => ({ path, directory: true as const })),
    { path: 'var/run', link: '/run' },
    { path: 'tmp', directory: true, mode: 0o1777 },
    { path: 'etc/passwd', mode: 0o644, text: users.map((user) => `${user}:/bin/sh\n`).join('') },
    { path: 'etc/group', mode: 0o644, text: 'root:x:0:\nnonroot:x:65532:\nnogroup:x:65534:\n' },
  ];
}

async function netfilterLayer(build: Build, tree: DebianTree): Promise<Artifact> {
  const links = ['iptables', 'ip6tables']
    .flatMap((name) => [name, `${name}-save`, `${name}-restore`])
    .map((name) => ({ path: `usr/sbin/${name}`, link: 'xtables-nft-multi' }));
  const programs = ['usr/sbin/nft', 'usr/sbin/conntrack', 'usr/sbin/xtables-nft-multi'];
  return layer(build, tree, [...programs, ...(await tree.list(tree.library('xtables')))], links);
}

async function layer(build: Build, tree: DebianTree, paths: string[], more: Member[] = []): Promise<Artifact> {
  const inBase = [tree.platform.loader, ...BASE_LIBRARIES];
  const libraries = (await tree.librariesOf(paths)).filter((name) => !inBase.includes(name));
  return store(build, tarOf([...tree.members([...paths, ...libraries.map((name) => tree.library(name))]), ...more]));
}
