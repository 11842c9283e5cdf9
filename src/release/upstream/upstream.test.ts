import { once } from 'node:events';
import { mkdtemp, readdir, readFile, rm, stat, utimes, writeFile } from 'node:fs/promises';
import { createServer, type IncomingMessage, type RequestListener, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { Readable } from 'node:stream';
import { gzipSync } from 'node:zlib';
import { describe, expect, onTestFinished, test } from 'vitest';
import { sha256Of } from '../cache.ts';
import { CNI_PLUGINS, CONTAINERD_PROGRAMS } from '../entries.ts';
import {
  checkRelease,
  ensureRelease,
  findRelease,
  hostArchitecture,
  listReleases,
  type ReleaseRequest,
} from '../index.ts';
import { MEDIA_TYPES } from '../oci/image.ts';
import { tarOf } from '../oci/tar.ts';
import { withTags } from '../other-tags.ts';
import { checksumIn } from './downloads.ts';
import { Http, smallBody } from './http.ts';

/** Returns true when it has answered in the usual handler's place. */
type Fault = (request: IncomingMessage, response: ServerResponse) => unknown;

const never = new AbortController().signal;
const task = { signal: never, progress: () => undefined };

async function listen(handler: RequestListener): Promise<string> {
  const server = createServer(handler);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

async function closedPort(): Promise<string> {
  const server = createServer();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return `http://127.0.0.1:${port}`;
}

const mirrorsAt = (url: string) => ({
  kubernetes: url,
  github: url,
  helm: `${url}/`,
  registries: { 'registry.k8s.io': url, 'docker.io': `${url}/hub`, 'ghcr.io': url },
});

/** Every program's content says where it was published. */
async function published(path: string): Promise<Buffer> {
  const folder = /helm-v[\d.]+-(.*)\.tar\.gz$/.exec(path)?.[1];
  const members = path.includes('containerd-static')
    ? CONTAINERD_PROGRAMS.map((name) => `bin/${name}`)
    : path.endsWith('.tgz')
      ? [...CNI_PLUGINS, 'dhcp'].map((name) => `./${name}`)
      : folder && [`${folder}/helm`];
  if (!members) return Buffer.from(path);
  return gzipSync(await buffer(Readable.from(tarOf(members.map((name) => ({ path: name, text: `${path} ${name}` }))))));
}

/** A registry that wants a token, keeps its blobs on another origin, and has every tag for two architectures. */
async function upstream(options: { fault?: Fault; password?: string; architectures?: string[] } = {}) {
  const { fault, password, architectures = ['amd64', 'arm64'] } = options;
  const blobs = new Map<string, string>();
  const add = (text: string) => {
    blobs.set(`sha256:${sha256Of(text)}`, text);
    return { digest: `sha256:${sha256Of(text)}`, size: text.length };
  };
  const indexOf = (name: string) => ({
    mediaType: MEDIA_TYPES.dockerIndex,
    manifests: architectures.map((architecture) => {
      const platform = { os: 'linux', architecture };
      const parts = { config: add(JSON.stringify(platform)), layers: [add(`layer of ${name} for ${architecture}`)] };
      return { ...add(JSON.stringify({ mediaType: MEDIA_TYPES.dockerManifest, ...parts })), platform };
    }),
  });
  const requests: string[] = [];
  const leaked: string[] = [];
  const storage = await listen((request, response) => {
    if (request.headers.authorization) leaked.push(request.headers.authorization);
    if (!fault?.(request, response)) response.end(blobs.get(basename(request.url!.split('?')[0]!)));
  });
  const url: string = await listen(async (request, response) => {
    const { pathname: path, searchParams } = new URL(request.url!, url);
    requests.push(path);
    if (fault?.(request, response)) return;
    const { authorization, accept } = request.headers;
    if (path === '/token') {
      const allowed = !password || authorization === `Basic ${btoa(`ann:${password}`)}`;
      return response
        .writeHead(allowed ? 200 : 401)
        .end(JSON.stringify({ token: allowed && searchParams.get('scope') }));
    }
    const [, name, kind, id = ''] = /^\/v2\/(.+)\/(manifests|blobs)\/(.+)$/.exec(path) ?? [];
    if (name) {
      const scope = `repository:${name}:pull`;
      const challenge = { 'www-authenticate': `Bearer realm="${url}/token",service="test",scope="${scope}"` };
      if (authorization !== `Bearer ${scope}`) return response.writeHead(401, challenge).end();
      if (kind === 'blobs')
        return response.writeHead(307, { location: `${storage}/stored/${id}?signature=hush` }).end();
      if (!accept?.includes(MEDIA_TYPES.dockerIndex)) return response.writeHead(404).end();
      return response.end(blobs.get(id) ?? JSON.stringify(indexOf(name)));
    }
    const files = path.endsWith('runc.sha256sum')
      ? ['amd64', 'arm64'].map((architecture) => path.replace('sha256sum', architecture))
      : [path.replace(/\.sha256(sum)?$/, '')];
    if (files[0] === path) return response.end(await published(path));
    for (const file of files) response.write(`${sha256Of(await published(file))}  ${basename(file)}\n`);
    return response.end();
  });
  const cacheDirectory = await mkdtemp(join(tmpdir(), 'slipway-release-'));
  onTestFinished(() => rm(cacheDirectory, { recursive: true, force: true }));
  const request: ReleaseRequest = {
    source: 'upstream',
    version: '1.34.3',
    architecture: 'amd64',
    nodeBase: false,
    mirrors: mirrorsAt(url),
  };
  const context = { cacheDirectory, env: {} };
  const ensure = (change: Partial<ReleaseRequest> = {}) => ensureRelease(context, { ...request, ...change }, task);
  return { url, context, request, requests, leaked, ensure };
}

const text = (file: { path: string } | undefined) => readFile(file!.path, 'latin1');
const isKubelet = (request: IncomingMessage) => request.url!.endsWith('/kubelet');

describe('downloading', () => {
  test('takes the nodes’ architecture for the nodes and this computer’s for the tools', async () => {
    const { ensure, leaked } = await upstream();
    const release = await ensure({ architecture: 'arm64', nodeBase: true, kubeVip: true });
    expect(release.files).toHaveLength(13);
    for (const file of release.files) expect(await text(file)).toContain('arm64');
    expect(await text(release.files.find((file) => file.target === '/opt/cni/bin/ptp'))).toMatch(/ \.\/ptp$/);
    expect(await text(release.images.coredns)).toContain('layer of coredns/coredns for arm64');
    expect(await text(release.images.probe)).toContain('layer of hub/library/busybox for arm64');
    expect(await text(release.optionalImages['kube-vip'])).toContain('layer of kube-vip/kube-vip for arm64');
    expect(release.nodeBase).toMatchObject({ image: { reference: 'docker.io/library/debian:trixie-slim' } });
    expect(await text(release.tools.kubectl)).toBe(
      `/release/v1.34.3/bin/${process.platform}/${hostArchitecture()}/kubectl`,
    );
    expect(leaked).toEqual([]);
  });

  test('puts another tag of etcd in a release, and pulls it once', async () => {
    const { ensure, context, request, requests } = await upstream();
    const release = await ensure();
    const bridged = await withTags(context, request, release, { etcd: '3.5.32-0' }, task);
    expect(bridged).toMatchObject({
      etcdTag: '3.5.32-0',
      images: { etcd: { reference: 'registry.k8s.io/etcd:3.5.32-0' } },
    });
    expect(requests.splice(0)).toContain('/v2/etcd/manifests/3.5.32-0');
    expect([await withTags(context, request, release, { etcd: '3.5.32-0' }, task), requests]).toEqual([bridged, []]);
  });

  test('logs in for a token, and names a refusal without the password', async () => {
    const { url, ensure, leaked } = await upstream({ password: 'right' });
    const as = (password: string) =>
      ensure({ registryCredentials: { [new URL(url).host]: { username: 'ann', password } } });
    const error = await as('wrong').catch((thrown) => thrown);
    expect(error).toMatchObject({ code: 'DOWNLOAD_DENIED' });
    expect(JSON.stringify(error.finding)).not.toContain('wrong');
    expect(await text((await as('right')).images.etcd)).toContain('layer of etcd');
    expect(leaked).toEqual([]);
  });

  test('answers a challenge for basic authentication', async () => {
    const { url, ensure } = await upstream({
      fault(request, response) {
        const name = /^\/v2\/(.+)\/(manifests|blobs)\//.exec(request.url!)?.[1];
        if (!name) return false;
        if (request.headers.authorization !== `Basic ${btoa('ann:secret')}`) {
          return response.writeHead(401, { 'www-authenticate': 'Basic realm="test"' }).end();
        }
        request.headers.authorization = `Bearer repository:${name}:pull`;
        return false;
      },
    });
    await expect(ensure()).rejects.toMatchObject({ code: 'DOWNLOAD_DENIED' });
    const registryCredentials = { [new URL(url).host]: { username: 'ann', password: 'secret' } };
    await expect(ensure({ registryCredentials })).resolves.toMatchObject({ version: '1.34.3' });
  });

  test.each<[string, string, Fault]>([
    ['a program that differs from its checksum', 'CHECKSUM_MISMATCH', (q, r) => isKubelet(q) && r.end('other')],
    [
      'a blob that differs from its digest',
      'CHECKSUM_MISMATCH',
      (q, r) => q.url!.includes(sha256Of('layer of etcd for amd64') + '?') && r.end('other'),
    ],
    [
      'a login page in place of a checksum',
      'DOWNLOAD_INVALID',
      (q, r) => q.url!.endsWith('.sha256') && r.end('<html>'),
    ],
    [
      'a login page in place of a manifest',
      'DOWNLOAD_INVALID',
      (q, r) => q.url!.includes('/manifests/') && r.end('<html>'),
    ],
    ['a missing file', 'DOWNLOAD_NOT_FOUND', (q, r) => isKubelet(q) && r.writeHead(404).end()],
    ['endless redirects', 'DOWNLOAD_REDIRECT', (q, r) => isKubelet(q) && r.writeHead(302, { location: q.url! }).end()],
  ])('refuses %s and keeps no release', async (_, code, fault) => {
    const { ensure, context, request } = await upstream({ fault });
    const error = await ensure().catch((thrown) => thrown);
    expect(error).toMatchObject({ code });
    expect(error.message).not.toContain('hush');
    expect(await findRelease(context, request)).toBeUndefined();
    expect(await readdir(join(context.cacheDirectory, 'releases/work'))).toEqual([]);
    expect(await readdir(join(context.cacheDirectory, 'releases/blobs')).catch(() => [])).not.toContain(
      sha256Of('other'),
    );
  });

  test('refuses an image that lacks the architecture', async () => {
    const { ensure } = await upstream({ architectures: ['amd64'] });
    await expect(ensure({ architecture: 'arm64' })).rejects.toMatchObject({ code: 'IMAGE_PLATFORM_MISSING' });
  });

  test('tries again after a truncated download and a busy server', async () => {
    const faults = [
      (response: ServerResponse) =>
        response.writeHead(200, { 'content-length': 999 }).write('/rel', () => response.destroy()),
      (response: ServerResponse) => response.writeHead(503).end(),
    ];
    const { ensure } = await upstream({ fault: (q, r) => isKubelet(q) && faults.length > 0 && [faults.shift()!(r)] });
    const kubelet = (await ensure()).files.find((file) => file.target.endsWith('/kubelet'));
    expect(faults).toEqual([]);
    expect(await text(kubelet)).toBe('/release/v1.34.3/bin/linux/amd64/kubelet');
  });

  test('stays away for as long as a server that limits its rate asks', async () => {
    const times: number[] = [];
    const url = await listen((_, response) =>
      response.writeHead(times.push(Date.now()) === 1 ? 429 : 200, { 'retry-after': '1' }).end(),
    );
    await Http.use({ env: {}, signal: never }, (http) => http.retrying(() => http.get(new URL(url))));
    expect(times[1]! - times[0]!).toBeGreaterThan(900);
  });

  test('gives up on a download that stalls', async () => {
    const url = await listen((_, response) => response.write('the start'));
    const read = Http.use({ env: {}, signal: never, stallMs: 200 }, async (http) =>
      smallBody(await http.get(new URL(url))),
    );
    await expect(read).rejects.toMatchObject({ code: 'DOWNLOAD_UNREACHABLE', transient: true });
  });

  test('stops when cancelled, and finishes on the next run', async () => {
    const cancel = new AbortController();
    const { ensure, context, request } = await upstream({
      fault: (q, r) => isKubelet(q) && !cancel.signal.aborted && [r.write('/rel'), cancel.abort(new Error('stop'))],
    });
    await expect(ensureRelease(context, request, { ...task, signal: cancel.signal })).rejects.toThrow('stop');
    expect(await findRelease(context, request)).toBeUndefined();
    await expect(ensure()).resolves.toMatchObject({ version: '1.34.3' });
  });

  test('goes through the proxy', async () => {
    const proxy = await listen((request, response) => response.end(`proxied ${request.url}`));
    const body = await Http.use({ env: {}, signal: never, proxy }, async (http) =>
      smallBody(await http.get(new URL('http://mirror.invalid/a'))),
    );
    expect(body.toString()).toBe('proxied http://mirror.invalid/a');
  });
});

describe('the cache', () => {
  test('serves two builds at once with one download, and then needs no network', async () => {
    const { ensure, context, request, requests } = await upstream();
    const [first, second] = await Promise.all([ensure(), ensure()]);
    expect(second).toEqual(first);
    expect(requests.filter((path) => path.endsWith('/kubelet'))).toHaveLength(1);
    requests.length = 0;
    expect(await checkRelease(context, request, never)).toEqual([]);
    expect(await ensure()).toEqual(first);
    expect(requests).toEqual([]);
    expect((await listReleases(context)).filter((listing) => listing.cached)).toEqual([
      { source: 'upstream', version: '1.34.3', architecture: 'amd64', cached: true, size: expect.any(Number) },
    ]);
  });

  test('replaces only a damaged file, even one that kept its size and date', async () => {
    const { ensure, context, request, requests } = await upstream();
    const release = await ensure();
    const kubelet = release.files.find((file) => file.target.endsWith('/kubelet'))!;
    const { atime, mtime } = await stat(kubelet.path);
    await writeFile(kubelet.path, 'x'.repeat(kubelet.size));
    await utimes(kubelet.path, atime, mtime);
    expect(await findRelease(context, request)).toBeUndefined();
    requests.length = 0;
    expect(await ensure()).toEqual(release);
    expect(requests.map((path) => basename(path))).toEqual(['kubelet.sha256', 'kubelet']);
    expect(sha256Of(await readFile(kubelet.path))).toBe(kubelet.sha256);
  });
});

describe('the early check', () => {
  test('passes when the servers answer', async () => {
    const { context, request, requests } = await upstream();
    expect(await checkRelease(context, request, never)).toEqual([]);
    expect(requests).toContain('/v2/kube-apiserver/manifests/v1.34.3');
  });

  test('says so when neither source can work', async () => {
    const { context, request } = await upstream();
    const findings = await checkRelease(context, { ...request, mirrors: mirrorsAt(await closedPort()) }, never);
    expect(findings).toMatchObject([{ code: 'RELEASE_NO_SOURCE', fix: expect.stringMatching(/mirrors.*micromamba/) }]);
    expect(JSON.stringify(findings)).toContain('ECONNREFUSED');
  });

  test('does not wait for a server that never answers', async () => {
    const { context, request } = await upstream({ fault: () => true });
    expect(JSON.stringify(await checkRelease(context, request, never))).toContain('did not answer within 5 s');
  });

  test('names a version that was never released', async () => {
    const { context, request } = await upstream({
      fault: (q, r) => q.url!.includes('v1.34.99') && r.writeHead(404).end(),
    });
    const findings = await checkRelease(context, { ...request, version: '1.34.99' }, never);
    expect(findings).toMatchObject([{ code: 'DOWNLOAD_NOT_FOUND', message: expect.stringContaining('v1.34.99') }]);
  });

  test.each([
    ['PROXY_INVALID', { proxy: 'ftp://proxy.invalid' }],
    ['RELEASE_CA_INVALID', { ca: 'not a certificate' }],
  ])('reports %s', async (code, change) => {
    const { context, request } = await upstream();
    await expect(checkRelease(context, { ...request, ...change }, never)).rejects.toMatchObject({
      code,
      badInput: true,
    });
  });
});

const [A, B] = ['a'.repeat(64), 'b'.repeat(64)];
test.each([
  [`${A}\n`, A],
  [`\uFEFF${A.toUpperCase()} *out/runc.amd64\r\n`, A],
  [`-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n${B}  runc.amd64.asc\n${A}  runc.amd64\n`, A],
  [`${B}  runc.arm64\n`, undefined],
  ['', undefined],
])('reads the checksum in %j', (file, want) => expect(checksumIn(file, 'runc.amd64')).toBe(want));
