import { randomBytes } from 'node:crypto';
import type { Task } from '../../engine/step.ts';
import { FILE_FUNCTIONS, writeFiles } from '../../host/files.ts';
import { quote, quoteAll } from '../../host/quote.ts';
import { runScript } from '../../host/script.ts';
import { imagesFor, importImages, pinImages, uploadFiles } from '../../node/install.ts';
import { NODE_PACKAGES, type NodeBase, type Release } from '../../release/release.ts';
import { PACKAGES_VERSIONS } from '../../spec/versions.ts';
import { readAsset } from '../../util/assets.ts';
import { fingerprint } from '../../util/fingerprint.ts';
import type { Engine } from './engine.ts';
import { ContainerHost } from './host.ts';
import { nodeFlags } from './run-flags.ts';

export const BOOT = '/usr/local/bin/slipway-boot';
const SCRIPTS = ['boot', 'image-system', 'image-preload'] as const;
const script = (name: (typeof SCRIPTS)[number]): string => readAsset(`node/${name}.sh`);

export const nodeImageName = (release: Release): string =>
  `localhost/slipway-node:${release.version}-${fingerprint([release.id, SCRIPTS.map(script), NODE_PACKAGES])}`;

const hasImage = async (engine: Engine, name: string, signal: AbortSignal): Promise<boolean> =>
  (await engine.try(['image', 'inspect', '--format={{.Id}}', name], { signal })).exitCode === 0;

async function ensureBase(engine: Engine, base: NodeBase, architecture: string, task: Task): Promise<string> {
  const { path, sha256 } = base.kind === 'rootfs' ? base.archive : base.image;
  const name = `localhost/slipway-base:${sha256.slice(0, 16)}`;
  if (await hasImage(engine, name, task.signal)) return name;
  task.progress(`loading Debian into ${engine.name}`);
  if (base.kind === 'rootfs') {
    await engine.call(['import', ...(engine.name === 'podman' ? [`--arch=${architecture}`] : []), path, name]);
    return name;
  }
  const loaded = await engine.call(['load', '--quiet', '--input', path]);
  await engine.call(['tag', /^Loaded image[^:]*: *(\S+?)(,|$)/m.exec(loaded)?.[1] ?? base.image.reference, name]);
  return name;
}

function installPackages(aptMirror: string | undefined, proxy: Readonly<Record<string, string>>): string {
  const source = `deb ${aptMirror} ${PACKAGES_VERSIONS.debianSuite} main`;
  return `umask 022
${Object.entries(proxy)
  .map(([name, value]) => `export ${name}=${quote(value)}`)
  .join('\n')}
${aptMirror ? `rm -f /etc/apt/sources.list.d/*; echo ${quote(source)} >/etc/apt/sources.list` : ''}
apt-get update -q --error-on=any >&2
DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends -o Dpkg::Options::=--force-unsafe-io ${quoteAll(NODE_PACKAGES)} >&2
apt-get clean; rm -rf /var/lib/apt/lists/*`;
}

const START_CONTAINERD = `containerd --root /scratch/containerd >/run/containerd.log 2>&1 &
echo $! >/run/containerd.pid
for attempt in $(seq 200); do
  if [ -S /run/containerd/containerd.sock ] && ctr version >/dev/null 2>&1; then exit 0; fi
  [ $attempt -lt 200 ] || { tail -n 5 /run/containerd.log >&2; exit 1; }
  sleep 0.1
done`;

/**
 * Builds the image of a release's nodes inside the engine, unless it is there. It gets its name last, so a build that
 * was cut short is never used. `labels` let the owner find a builder that a killed run left; it also ends by itself.
 */
export async function ensureNodeImage(
  engine: Engine,
  release: Release,
  labels: readonly string[],
  task: Task,
): Promise<string> {
  const name = nodeImageName(release);
  const { signal } = task;
  if (await hasImage(engine, name, signal)) return name;
  if (!release.nodeBase) throw new TypeError('The release was asked for without a node base.');
  const base = await ensureBase(engine, release.nodeBase, release.architecture, task);
  const builder = `slipway-builder-${randomBytes(4).toString('hex')}`;
  const needsApt = release.nodeBase.kind === 'image';
  const flags = [...nodeFlags(engine), ...labels, '--volume=/scratch', ...(needsApt ? [] : ['--network=none'])];
  try {
    await engine.call(['run', '--detach', '--rm', `--name=${builder}`, ...flags, '--entrypoint=sleep', base, '1800']);
    const host = new ContainerHost(engine, { id: builder, name: builder, ports: new Map() });
    const run = (purpose: string, text: string): Promise<string> => runScript(host, { purpose, text }, signal);
    if (release.nodeBase.kind === 'image') {
      task.progress("installing Debian's packages");
      const proxy = ['http_proxy', 'https_proxy', 'no_proxy'].flatMap((key) => {
        const value = engine.env[key] ?? engine.env[key.toUpperCase()];
        return value ? [[key, value] as const] : [];
      });
      await run("install Debian's packages", installPackages(release.nodeBase.aptMirror, Object.fromEntries(proxy)));
    }
    const boot = writeFiles([{ path: BOOT, content: script('boot'), mode: '0755' }]);
    await run('set up systemd', [FILE_FUNCTIONS, boot, script('image-system')].join('\n'));
    await uploadFiles(host, release.files, task);
    await run('start containerd', START_CONTAINERD);
    const images = imagesFor('control-plane', release);
    await importImages(host, images, task);
    await run('preload the images', [pinImages(images), script('image-preload')].join('\n'));
    task.progress('saving the node image');
    await engine.call(['commit', builder, name]);
    return name;
  } finally {
    await engine.remove([builder]);
  }
}
