import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { createReadStream, existsSync } from 'node:fs';
import { mkdir, readdir, rm, symlink, writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { Cache, sha256Of } from '../../../src/release/cache.ts';
import { cachedImages, findRelease } from '../../../src/release/index.ts';
import { childrenOf } from '../../../src/release/oci/documents.ts';
import { bufferOf } from '../../../src/release/oci/members.ts';
import { tarOf } from '../../../src/release/oci/tar.ts';
import { CACHE, Cli } from '../../bed/cli.ts';
import {
  LOGIN,
  type PrivateRegistry,
  PROXY_LOGIN,
  startPrivateRegistry,
  startProxy,
} from '../../bed/mirror-registry.ts';
import { assertSealed } from '../../bed/seal.ts';

// Not 127.0.0.1, which is never reached through a proxy.
const ADDRESS = '127.0.0.3';
const RELEASE = { source: 'packages', version: '1.34.3', architecture: 'amd64', nodeBase: true } as const;
const SECRETS = {
  USERNAME: LOGIN.username,
  PASSWORD: LOGIN.password,
  PROXY_USER: PROXY_LOGIN.username,
  PROXY_PASSWORD: PROXY_LOGIN.password,
};

const NAMED_ADDON = { name: 'metrics-server', version: '0.8.1' };
const NAMED_FILE = 'kubernetes-sigs-metrics-server-releases-download-v0.8.1-components.yaml';
const pod = (name: string, image: string) =>
  JSON.stringify({ apiVersion: 'v1', kind: 'Pod', metadata: { name }, spec: { containers: [{ name, image }] } });

const [outside, inside] = [new Cli(SECRETS), new Cli(SECRETS)];
for (const cli of [outside, inside]) cli.env.SLIPWAY_CACHE = join(cli.directory, 'cache');
const imported = { cacheDirectory: join(inside.directory, 'cache'), env: {} };
const archive = join(outside.directory, 'release.tar');
let origin: PrivateRegistry;
let target: PrivateRegistry;
let proxy: Awaited<ReturnType<typeof startProxy>>;
let digest: string;

const mirrorAt = ({ url, caFile }: PrivateRegistry, registry: string, path = '') => ({
  registry,
  url: url + path,
  caFile,
  username: { env: 'USERNAME' },
  password: { env: 'PASSWORD' },
});

async function specFile(cli: Cli, spec: object): Promise<string> {
  const file = join(cli.directory, 'cluster.yaml');
  await writeFile(
    file,
    JSON.stringify({ apiVersion: 'slipway.dev/v1', kind: 'Cluster', metadata: { name: 'closed' }, spec }),
  );
  return file;
}

/** Reads an image and all that it refers to, checking each digest. Returns its own. */
async function readBack(registry: PrivateRegistry, name: string, reference: string): Promise<string> {
  const body = await registry.get(`${name}/manifests/${reference}`);
  const { manifests, blobs } = childrenOf(body)!;
  for (const child of manifests) expect(await readBack(registry, name, child.digest)).toBe(child.digest);
  for (const blob of blobs)
    expect(`sha256:${sha256Of(await registry.get(`${name}/blobs/${blob.digest}`))}`).toBe(blob.digest);
  return `sha256:${sha256Of(body)}`;
}

beforeAll(async () => {
  assertSealed();
  [origin, target, proxy] = await Promise.all([
    startPrivateRegistry(ADDRESS),
    startPrivateRegistry(ADDRESS),
    startProxy(ADDRESS),
  ]);
  // A copy of the shared cache's manifests, so that the test's images stay out of it.
  const releases = join(outside.directory, 'cache/releases');
  await mkdir(join(releases, 'blobs'), { recursive: true });
  execFileSync('cp', ['-r', join(CACHE, 'releases/manifests'), join(CACHE, 'releases/verified'), releases]);
  for (const name of await readdir(join(CACHE, 'releases/blobs')))
    await symlink(join(CACHE, 'releases/blobs', name), join(releases, 'blobs', name));

  const served = async (reference: string) => {
    const tar = await bufferOf(tarOf([{ path: 'name', text: reference }]));
    const layer = await new Cache(outside.directory).add([gzipSync(tar)], outside.directory);
    const config = {
      os: 'linux',
      architecture: 'amd64',
      rootfs: { type: 'layers', diff_ids: [`sha256:${sha256Of(tar)}`] },
    };
    return { reference, config, layers: [layer] };
  };
  await origin.fill([await served('docker.io/library/web:1'), await served('quay.example/team/pinned:2')]);
  digest = await readBack(origin, 'team/pinned', '2');
});

afterAll(async () => {
  await Promise.all([origin, target, proxy].map((server) => server?.stop()));
  for (const cli of [outside, inside]) await rm(cli.directory, { recursive: true, force: true });
});

const exportWith = async (spec: object, ...args: string[]) =>
  outside.run(
    'release',
    'export',
    '1.34.3',
    '-o',
    'json',
    '--to',
    archive,
    '-f',
    await specFile(outside, spec),
    ...args,
  );

test('an export names every image that it cannot get, and writes nothing', async () => {
  const mirror = mirrorAt(origin, '*');
  const absent = await exportWith({ registry: { mirrors: [mirror] } }, '--image=no:1', '--image=neither:1');
  expect(absent.json.findings).toMatchObject([{ code: 'DOWNLOAD_NOT_FOUND' }, { code: 'DOWNLOAD_NOT_FOUND' }]);
  const untrusted = await exportWith({ registry: { mirrors: [{ ...mirror, caFile: undefined }] } }, '--image=no:1');
  expect(untrusted.json.error.code).toBe('DOWNLOAD_UNTRUSTED');
  const unverified = { ...mirror, caFile: undefined, insecureSkipVerify: true };
  expect((await exportWith({ registry: { mirrors: [unverified] } }, '--image=no:1')).json.error.code).toBe(
    'DOWNLOAD_NOT_FOUND',
  );
  expect(existsSync(archive)).toBe(false);
});

test('a proxy that wants a login is named, and a range in noProxy goes round it', async () => {
  const registry = { mirrors: [mirrorAt(origin, '*')] };
  expect((await exportWith({ registry, proxy: { https: proxy.url } }, '--image=no:1')).json.error.code).toBe(
    'PROXY_DENIED',
  );
  const direct = await exportWith({ registry, proxy: { https: proxy.url, noProxy: ['127.0.0.0/24'] } }, '--image=no:1');
  expect(direct.json.error.code).toBe('DOWNLOAD_NOT_FOUND');
});

test('the release and add-ons with images by tag and by digest are exported through a proxy and a TLS mirror', async () => {
  proxy.tunnels.length = 0;
  // The named add-on is in the download cache, as after an earlier `plan`.
  await mkdir(join(outside.directory, 'cache/addons'));
  await writeFile(join(outside.directory, 'cache/addons', NAMED_FILE), pod('metrics', 'web:1'));
  await writeFile(join(outside.directory, 'own.yaml'), pod('own', `quay.example/team/pinned:2@${digest}`));
  const spec = {
    addons: [NAMED_ADDON, { name: 'own', manifest: './own.yaml' }],
    registry: { mirrors: [mirrorAt(origin, '*')] },
    proxy: { https: proxy.url, username: { env: 'PROXY_USER' }, password: { env: 'PROXY_PASSWORD' } },
  };
  const { json, stderr } = await exportWith(spec);
  expect(json, stderr).toMatchObject({
    source: 'packages',
    images: ['docker.io/library/web:1', `quay.example/team/pinned@${digest}`],
  });
  expect(new Set(proxy.tunnels)).toEqual(new Set([origin.host]));
});

test('an import into an empty cache gives the same release, which becomes the default', async () => {
  await origin.stop();
  origin = undefined as never;
  await inside.ok('release', 'import', archive);
  const release = await findRelease(imported, RELEASE);
  expect(release?.id).toBe((await findRelease({ cacheDirectory: CACHE, env: {} }, RELEASE))!.id);
  expect(execFileSync(release!.tools.kubectl.path, ['version', '--client']).toString()).toContain('v1.34.3');
  const again = join(inside.directory, 'again.tar');
  const ssh = await specFile(inside, {
    provider: { ssh: {} },
    controlPlane: { hosts: [ADDRESS] },
    addons: [NAMED_ADDON],
  });
  const { json } = await inside.ok('release', 'export', '-f', ssh, '--to', again, '-o', 'json');
  await rm(again);
  expect(json).toMatchObject({ source: 'packages', version: '1.34.3', images: ['docker.io/library/web:1'] });
});

test("the release's containerd stores the images under the kubelet's names", async () => {
  const release = (await findRelease(imported, RELEASE))!;
  const folder = join(inside.directory, 'containerd');
  await mkdir(folder);
  const program = (name: string) => release.files.find((file) => basename(file.target) === name)!.path;
  // The programs look for their libraries in /opt/slipway, which exists only in this mount namespace.
  const libraries = release.files.filter((file) => file.target.startsWith('/opt/slipway/'));
  const links = libraries.map(({ path, target }) => `mkdir -p "$(dirname ${target})" && ln -s ${path} ${target}`);
  const confined = (name: string, ...args: string[]) => [
    '--mount',
    'sh',
    '-ec',
    ['mount -t tmpfs none /opt', 'mount -t tmpfs none /run', ...links, 'exec "$@"'].join('\n'),
    'sh',
    program(name),
    ...args,
  ];
  const socket = join(folder, 'socket');
  await writeFile(join(folder, 'config.toml'), 'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\n');
  const flags = [
    `--config=${folder}/config.toml`,
    `--root=${folder}/root`,
    `--state=${folder}/state`,
    `--address=${socket}`,
  ];
  const daemon = spawn('unshare', confined('containerd', ...flags), { stdio: 'ignore' });
  const closed = once(daemon, 'close');
  onTestFinished(async () => void (daemon.kill(), await closed));
  await expect.poll(() => existsSync(socket), { timeout: 60_000 }).toBe(true);
  const ctr = (...args: string[]) => confined('ctr', `--address=${socket}`, '-n', 'k8s.io', 'images', ...args);
  const images = await cachedImages(imported, ['web:1', `quay.example/team/pinned:2@${digest}`], 'amd64');
  for (const { path } of images) {
    const child = spawn('unshare', ctr('import', '--snapshotter=native', '-'), {
      stdio: ['pipe', 'ignore', 'inherit'],
    });
    createReadStream(path).pipe(child.stdin);
    expect((await once(child, 'close'))[0]).toBe(0);
  }
  const rows = execFileSync('unshare', ctr('list'))
    .toString()
    .trim()
    .split('\n')
    .slice(1)
    .map((row) => row.split(/\s+/));
  expect(rows.map(([name, , id]) => [name, id])).toEqual([
    ['docker.io/library/web:1', images[0]?.digest],
    [`quay.example/team/pinned@${digest}`, digest],
  ]);
  expect(images[1]?.digest).toBe(digest);
});

test('a push names a missing CA and a wrong password', async () => {
  const push = (...args: string[]) =>
    inside.run('release', 'import', archive, '-o', 'json', '--push', target.host, ...args);
  expect((await push()).json.error.code).toBe('REGISTRY_UNTRUSTED');
  const wrong = await push(
    '--ca-file',
    target.caFile,
    '--username',
    LOGIN.username,
    '--password-env',
    'PROXY_PASSWORD',
  );
  expect(wrong.json.error).toMatchObject({ code: 'REGISTRY_DENIED', message: expect.stringContaining('401') });
  expect(wrong.stdout + wrong.stderr).not.toContain(PROXY_LOGIN.password);
});

test('everything that is pushed reads back, under the names that containerd asks a mirror for', async () => {
  const login = ['--ca-file', target.caFile, '--username', LOGIN.username, '--password-env', 'PASSWORD'];
  const { json } = await inside.ok(
    'release',
    'import',
    archive,
    '-o',
    'json',
    '--push',
    `${target.host}/k8s`,
    ...login,
  );
  expect(json.images).toHaveLength(11);
  for (const { to, digest: pushed } of json.images) {
    const [, name = '', reference = ''] = /^[^/]+\/(k8s\/[^:@]+)[:@](.+)$/.exec(to) ?? [];
    expect(await readBack(target, name, reference)).toBe(pushed);
  }
  expect(await readBack(target, 'k8s/team/pinned', digest)).toBe(digest);
  expect(await readBack(target, 'k8s/team/pinned', '2')).toBe(digest);
});

test("with a spec, each image goes to its registry's mirror", async () => {
  const file = await specFile(inside, { registry: { mirrors: [mirrorAt(target, 'docker.io', '/hub')] } });
  const { json } = await inside.ok('release', 'import', archive, '-f', file, '-o', 'json');
  const pushed = json.images.filter((image: { to?: string }) => image.to);
  expect(pushed).toMatchObject([{ to: `${target.host}/hub/library/web:1` }]);
  expect(await readBack(target, 'hub/library/web', '1')).toBe(pushed[0].digest);
});
