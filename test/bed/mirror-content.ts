/** What the mirrors serve. It is kept in a cache of its own inside the release cache. */
import { readFileSync } from 'node:fs';
import { mkdir, mkdtemp, readdir, readFile, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { pipeline, Readable } from 'node:stream';
import { createGzip } from 'node:zlib';
import { extract } from 'tar';
import { type Build, remember, startBuild, store } from '../../src/release/build.ts';
import { type Bytes, Cache, entry, readBytes, sha256Of } from '../../src/release/cache.ts';
import { DEBIAN_IMAGE, describeRelease, hostArchitecture, resolveVersion } from '../../src/release/catalog.ts';
import { type Blob, blobOfFile, digestOf, layerOf } from '../../src/release/oci/image.ts';
import { type Member, tarOf } from '../../src/release/oci/tar.ts';
import { LIBRARY_FOLDER } from '../../src/release/packages/debian.ts';
import { debianRoot } from '../../src/release/packages/mmdebstrap.ts';
import { type Artifact, type ImageName, NODE_PACKAGES, type Release } from '../../src/release/release.ts';
import { inWorkspace } from '../../src/release/workspace.ts';
import { UPSTREAM_VERSIONS, versionsOf } from '../../src/spec/versions.ts';
import { run } from '../../src/util/process.ts';

/** By URL path. */
export type Files = Record<string, Artifact | string>;

export interface ServedImage {
  readonly reference: string;
  readonly config: object;
  /** Compressed. */
  readonly layers: readonly Artifact[];
}

/** CoreDNS 1.8.4 refuses the `disable` lines of kubeadm's Corefile. The root file system is read-only; /dev/shm is not. */
const COREDNS_WRAPPER = `#!/bin/sh
[ "$1" = -conf ] || exec /coredns "$@"
sed '/^ *disable /d' "$2" > /dev/shm/Corefile && exec /coredns -conf /dev/shm/Corefile
`;

/** kubeadm chooses etcd's flags by the image's tag, and behind a 3.6 tag there is etcd 3.5. */
const ETCD_WRAPPER = `#!/bin/sh
for flag do
  shift
  case $flag in
    --feature-gates=InitialCorruptCheck=true) flag=--experimental-initial-corrupt-check=true ;;
    --watch-progress-notify-interval=*) flag=--experimental-\${flag#--} ;;
  esac
  set -- "$@" "$flag"
done
exec /usr/bin/etcd "$@"
`;

export async function must(program: string, args: string[], input?: string): Promise<string> {
  const { exitCode, stdout, stderr } = await run(program, args, { env: process.env, input });
  if (exitCode !== 0) throw new Error(`${program} ${args.join(' ')}: ${stderr}`);
  return stdout;
}

function inBuild<T>(cacheDirectory: string, work: (build: Build) => Promise<T>): Promise<T> {
  const cache = new Cache(join(cacheDirectory, 'test-mirrors'));
  const task = { signal: new AbortController().signal, progress: () => undefined };
  const version = resolveVersion('packages');
  const request = { source: 'packages', version, architecture: hostArchitecture(), nodeBase: true } as const;
  return inWorkspace(cache, task, (scratch) =>
    work(startBuild({ request, cache, scratch, env: process.env, signal: task.signal }, task.progress)),
  );
}

const DEBIAN = entry<{ root: Artifact; key: string; apt: Files }>('debian', [1, NODE_PACKAGES]);

/** A plain Debian root, and a signed apt repository of what a node adds to it. */
export const prepareDebian = (cacheDirectory: string) =>
  inBuild(cacheDirectory, (build) =>
    remember(build, DEBIAN, async () => {
      const download = `apt-get --yes --download-only -o Dir::Cache::Archives="$1/../debs" install ${NODE_PACKAGES.join(' ')}`;
      await mkdir(join(build.scratch, 'debs/partial'), { recursive: true });
      const tar = await debianRoot(
        build,
        'plain',
        [],
        [`--customize-hook=APT_CONFIG="$MMDEBSTRAP_APT_CONFIG" ${download}`],
      );
      const apt: Files = {};
      let packages = '';
      for (const name of (await readdir(join(build.scratch, 'debs'))).filter((file) => file.endsWith('.deb'))) {
        const deb = await store(build, readBytes(join(build.scratch, 'debs', name)));
        const path = `pool/${name.replace(/\d+%3a/, '')}`;
        apt[`/debian/${path}`] = deb;
        packages += `${await must('dpkg-deb', ['--field', deb.path])}Filename: ${path}\nSize: ${deb.size}\nSHA256: ${deb.sha256}\n\n`;
      }
      const index = `main/binary-${hostArchitecture()}/Packages`;
      const { key, signed } = await signWithNewKey(
        `Suite: trixie\nCodename: trixie\nComponents: main\nArchitectures: ${hostArchitecture()}\n` +
          `Date: ${new Date().toUTCString()}\nSHA256:\n ${sha256Of(packages)} ${Buffer.byteLength(packages)} ${index}\n`,
      );
      apt[`/debian/dists/trixie/${index}`] = packages;
      apt['/debian/dists/trixie/InRelease'] = signed;
      return { root: await store(build, readBytes(tar)), key, apt };
    }),
  );

async function signWithNewKey(text: string) {
  const home = await mkdtemp(join(tmpdir(), 'slipway-gpg-'));
  const gpg = (args: string[], input?: string) => must('gpg', ['--homedir', home, '--batch', ...args], input);
  try {
    await gpg(['--passphrase', '', '--quick-generate-key', 'Slipway test mirror', 'ed25519', 'sign', 'never']);
    return {
      key: await gpg(['--armor', '--export']),
      signed: await gpg(['--digest-algo', 'SHA512', '--clearsign'], text),
    };
  } finally {
    await must('gpgconf', ['--homedir', home, '--kill', 'gpg-agent']);
    await rm(home, { recursive: true, force: true });
  }
}

/** Needs no network once `prepareDebian` has run. */
export const mirrorContent = (cacheDirectory: string, release: Release) =>
  inBuild(cacheDirectory, async (build) => {
    const debian = await build.cache.load(DEBIAN);
    if (!debian)
      throw new Error(`Call prepareMirrors(${JSON.stringify(cacheDirectory)}) before the network is sealed.`);
    const digests = [...release.files, ...Object.values(release.images), debian.root].map(({ sha256 }) => sha256);
    const recipe = [
      digests,
      UPSTREAM_VERSIONS,
      versionsOf(release.version),
      readFileSync(new URL(import.meta.url), 'utf8'),
    ];
    const content = entry<{ downloads: Files; images: ServedImage[] }>(`content-${release.version}`, recipe);
    const served = await remember(build, content, async () => {
      const { references } = describeRelease('upstream', release.version);
      const [downloads, ...images] = await Promise.all([
        downloadsFrom(build, release),
        baseImage(build, release, debian.root, debian.key),
        ...Object.entries(references).map(([name, reference]) => renamed(build, release, name as ImageName, reference)),
      ]);
      return { downloads, images };
    });
    return { ...served, apt: debian.apt };
  });

const gzipped = (build: Build, bytes: Bytes) =>
  store(
    build,
    pipeline(Readable.from(bytes), createGzip({ level: 1, chunkSize: 1 << 20 }), () => undefined),
  );

/** The paths are spelled out here, not taken from the product, so that a mistake in either shows. */
async function downloadsFrom(build: Build, { files, tools, version, architecture }: Release): Promise<Files> {
  const served: Files = {};
  const program = (name: string) => files.find(({ target }) => basename(target) === name)!;
  const archive = (members: Member[]) => gzipped(build, tarOf(members));
  const publish = (path: string, file: Artifact, suffix: string, bare = false) => {
    served[path] = { path: file.path, sha256: file.sha256, size: file.size };
    served[path + suffix] = bare ? file.sha256 : `${file.sha256}  ${basename(path)}\n`;
  };
  const { runc, cni, helm } = UPSTREAM_VERSIONS;
  const { containerd } = versionsOf(version)!;
  const linux = `linux-${architecture}`;

  for (const name of ['kubeadm', 'kubelet', 'kubectl']) {
    publish(`/kubernetes/release/v${version}/bin/linux/${architecture}/${name}`, program(name), '.sha256', true);
  }
  publish(
    `/github/containerd/containerd/releases/download/v${containerd}/containerd-static-${containerd}-${linux}.tar.gz`,
    await archive(
      ['containerd', 'containerd-shim-runc-v2', 'ctr'].map((name) => ({
        path: `bin/${name}`,
        file: program(name).path,
      })),
    ),
    '.sha256sum',
  );
  publish(
    `/github/containernetworking/plugins/releases/download/v${cni}/cni-plugins-${linux}-v${cni}.tgz`,
    await archive(
      files
        .filter(({ part }) => part === 'cni')
        .map((file) => ({ path: `./${basename(file.target)}`, file: file.path })),
    ),
    '.sha256',
  );
  publish(
    `/helm/helm-v${helm}-${linux}.tar.gz`,
    await archive([{ path: `${linux}/helm`, file: tools.helm.path }]),
    '.sha256',
    true,
  );

  const runcFolder = `/github/opencontainers/runc/releases/download/v${runc}`;
  served[`${runcFolder}/runc.${architecture}`] = program('runc');
  served[`${runcFolder}/runc.sha256sum`] =
    `-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n${sha256Of('')}  runc.s390x\n${program('runc').sha256}  runc.${architecture}\n`;

  // Copied, so that this cache stands on its own.
  for (const [path, file] of Object.entries(served)) {
    if (typeof file !== 'string') served[path] = await store(build, readBytes(file.path));
  }
  return served;
}

async function renamed(build: Build, release: Release, name: ImageName, reference: string): Promise<ServedImage> {
  const cwd = await mkdtemp(join(build.scratch, 'image-'));
  await extract({ file: release.images[name].path, cwd });
  const [{ Config, Layers }] = JSON.parse(await readFile(join(cwd, 'manifest.json'), 'utf8'));
  const config = JSON.parse(await readFile(join(cwd, Config), 'utf8'));
  const layers: Artifact[] = await Promise.all(
    Layers.map((path: string) => gzipped(build, readBytes(join(cwd, path)))),
  );
  const addScript = async (path: string, text: string) => {
    const layer = await layerOf([{ path, text }]);
    config.rootfs.diff_ids.push(digestOf(layer));
    layers.push(await gzipped(build, layer.read()));
  };
  if (name === 'etcd') await addScript('usr/local/bin/etcd', ETCD_WRAPPER);
  if (name === 'coredns') {
    await addScript('start', COREDNS_WRAPPER);
    // As any other user, the shell in between would lose the right to bind port 53.
    Object.assign(config.config, { Entrypoint: ['/start'], User: '0' });
  }
  return { reference, config, layers };
}

/** Plain Debian, plus the repository's key and the libraries that the served containerd and runc load. */
async function baseImage(build: Build, release: Release, root: Artifact, key: string): Promise<ServedImage> {
  const libraries = release.files.filter(({ target }) => target.startsWith(LIBRARY_FOLDER));
  const layers: Blob[] = [
    blobOfFile(root),
    await layerOf([
      { path: 'etc/apt/trusted.gpg.d/test-mirror.asc', mode: 0o644, text: key },
      ...libraries.map(({ target, path }) => ({ path: target.slice(1), file: path })),
    ]),
  ];
  return {
    reference: DEBIAN_IMAGE,
    config: {
      os: 'linux',
      architecture: release.architecture,
      config: { Env: ['PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin'], Cmd: ['bash'] },
      rootfs: { type: 'layers', diff_ids: layers.map(digestOf) },
    },
    layers: await Promise.all(layers.map((layer) => gzipped(build, layer.read()))),
  };
}
