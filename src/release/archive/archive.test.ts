import { once } from 'node:events';
import { mkdir, mkdtemp, readdir, readFile, rm, truncate, writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { Header } from 'tar';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Cache, sha256Of } from '../cache.ts';
import { entriesOf } from '../entries.ts';
import { imageEntry } from '../images.ts';
import { cachedImages, findRelease, preferCached } from '../index.ts';
import { childrenOf } from '../oci/documents.ts';
import { archiveOf, assembleImage, digestOf, layerOf } from '../oci/image.ts';
import { bufferOf } from '../oci/members.ts';
import { parseReference } from '../oci/reference.ts';
import { type Member, tarOf } from '../oci/tar.ts';
import type { Architecture, ReleaseSource } from '../release.ts';
import { bundlesOf } from './bundles.ts';
import { checkDestination, listingOf, writeArchive } from './export.ts';
import { openArchive } from './format.ts';
import { checkUsable, importArchive } from './import.ts';
import { pushImages } from './push.ts';

const task = { signal: new AbortController().signal, progress: () => undefined };
const BOTH: Architecture[] = ['amd64', 'arm64'];
const WEB = 'docker.io/library/web:1';

async function emptyCache() {
  const cacheDirectory = await mkdtemp(join(tmpdir(), 'slipway-archive-'));
  onTestFinished(() => rm(cacheDirectory, { recursive: true, force: true }));
  return { cacheDirectory, env: {} };
}
type Place = Awaited<ReturnType<typeof emptyCache>>;

async function fill({ cacheDirectory }: Place, source: ReleaseSource, version: string, images = [WEB]) {
  const cache = new Cache(cacheDirectory);
  const file = (text: string) => cache.add([Buffer.from(text)], cacheDirectory);
  for (const architecture of BOTH) {
    const image = async (reference: string) => {
      const parts = assembleImage(architecture, [await layerOf([{ path: 'name', text: reference }])]);
      return {
        ...(await cache.add(archiveOf(reference, parts), cacheDirectory)),
        reference,
        digest: digestOf(parts.manifest),
      };
    };
    const key = { source, version, architecture };
    const save = (entry: { name: string; recipe: string }, content: object) =>
      cache.save(entry, content, cacheDirectory);
    const files = [
      { ...(await file(`kubelet ${architecture}`)), target: '/usr/local/bin/kubelet', part: 'kubernetes' },
    ];
    await save(entriesOf(key).contents, {
      ...key,
      files,
      images: { pause: await image('registry.k8s.io/pause:3') },
      optionalImages: {},
    });
    await save(entriesOf(key).tools, { kubectl: await file('kubectl'), helm: await file('helm') });
    for (const name of images) await save(imageEntry(name, architecture), { image: await image(name), others: [] });
  }
}

async function exported(images = [WEB]) {
  const from = await emptyCache();
  await fill(from, 'upstream', '1.33.1', images);
  const download = join(from.cacheDirectory, 'addon.yaml');
  await writeFile(download, 'kind: List');
  const selection = { source: 'upstream', version: '1.33.1', architectures: BOTH, nodeBase: false } as const;
  const listing = await listingOf(from, { ...selection, images, downloads: [download] });
  const file = join(from.cacheDirectory, 'release.tar');
  await writeArchive(file, listing, task);
  return { from, file, listing };
}

async function take(into: Place, file: string) {
  const archive = await openArchive(file);
  checkUsable(file, archive.listing);
  await importArchive(into, file, archive, task);
  return archive.listing;
}

test('an import gives the same release, images and downloads for each architecture', async () => {
  const [{ from, file }, into] = [await exported(), await emptyCache()];
  await take(into, file);
  for (const architecture of BOTH) {
    const request = { source: 'upstream', version: '1.33.1', architecture, nodeBase: false } as const;
    const release = await findRelease(into, request);
    expect(release?.id).toBe((await findRelease(from, request))?.id);
    expect(await readFile(release!.files[0]!.path, 'utf8')).toBe(`kubelet ${architecture}`);
    const images = await cachedImages(into, ['web:1', WEB, 'absent:1', 'Not An Image'], architecture);
    expect(images.map(({ reference }) => reference)).toEqual([WEB]);
  }
  expect(await readFile(join(into.cacheDirectory, 'addons/addon.yaml'), 'utf8')).toBe('kind: List');
});

test('the sample of format 1 still opens', async () => {
  const file = fileURLToPath(new URL('../../../test/fixtures/formats/release-archive-1.tar', import.meta.url));
  const [archive, into] = [await openArchive(file), await emptyCache()];
  expect(archive.listing).toMatchObject({ source: 'upstream', version: '1.33.1', architectures: ['amd64'] });
  await take(into, file);
  const { contents } = entriesOf({ ...archive.listing, architecture: 'amd64' });
  expect(await new Cache(into.cacheDirectory).load(contents)).toMatchObject({ version: '1.33.1' });
  expect(await cachedImages(into, ['web:1'], 'amd64')).toHaveLength(1);
});

describe('a bad archive is refused and leaves nothing', () => {
  const headerOf = (path: string, size: number, type: 'File' | 'Link' = 'File') => {
    const block = Buffer.alloc(512);
    new Header({ path, size, type, mtime: new Date(0), ...(type === 'Link' && { linkpath: 'archive.json' }) }).encode(
      block,
    );
    return block;
  };
  const plus = (tail: Buffer) => (whole: Buffer) => Buffer.concat([whole.subarray(0, -1024), tail, Buffer.alloc(1024)]);
  const member = async (it: Member) => (await bufferOf(tarOf([it]))).subarray(0, -1024);
  const swap = (from: string, to: string) => (whole: Buffer) =>
    Buffer.from(whole.toString('latin1').replace(from, to), 'latin1');
  const blob = `blobs/${'0'.repeat(64)}`;
  const cases: [string, string, (whole: Buffer) => Buffer | Promise<Buffer>][] = [
    ['empty', 'ARCHIVE_INVALID', () => Buffer.alloc(0)],
    ['compressed', 'ARCHIVE_INVALID', (whole) => gzipSync(whole)],
    ['some other tar', 'ARCHIVE_INVALID', () => bufferOf(tarOf([{ path: 'a', text: 'a' }]))],
    ['a changed program', 'ARCHIVE_DAMAGED', swap('kubelet arm64', 'kubelet ARM64')],
    ['a changed list', 'ARCHIVE_DAMAGED', swap('/usr/local/bin', '/usr/local/BIN')],
    ['a changed header', 'ARCHIVE_DAMAGED', swap('blobs/\0', 'blobz/\0')],
    ['a newer format', 'ARCHIVE_NEWER', swap('"format": 1', '"format": 2')],
    ['a path outside', 'ARCHIVE_UNSAFE', plus(headerOf('../outside', 0))],
    ['an absolute path', 'ARCHIVE_UNSAFE', plus(headerOf('/outside', 0))],
    ['a hard link', 'ARCHIVE_UNSAFE', plus(headerOf(blob, 0, 'Link'))],
    ['a symbolic link', 'ARCHIVE_UNSAFE', async (whole) => plus(await member({ path: blob, link: 'x' }))(whole)],
    ['an unlisted file', 'ARCHIVE_DAMAGED', plus(headerOf(blob, 0))],
    ['a huge file', 'ARCHIVE_TOO_LARGE', plus(headerOf(blob, 2 ** 34))],
    ['a huge list', 'ARCHIVE_TOO_LARGE', () => headerOf('archive.json', 2 ** 25)],
  ];
  test.each(cases)('%s', async (_, code, change) => {
    const [{ file }, into] = [await exported(), await emptyCache()];
    await writeFile(file, await change(await readFile(file)));
    await expect(take(into, file)).rejects.toMatchObject({ code, badInput: true });
    const left = await readdir(into.cacheDirectory, { recursive: true });
    expect(left.filter((path) => !['releases', 'releases/work'].includes(path))).toEqual([]);
  });

  test('cut short anywhere', async () => {
    const { file } = await exported();
    for (let size = (await readFile(file)).length - 1; size >= 512; size -= 389) {
      await truncate(file, size);
      await expect(openArchive(file)).rejects.toMatchObject({ code: 'ARCHIVE_TRUNCATED' });
    }
  });

  test('with a part that no release has, or naming a file outside the cache', async () => {
    const { file, listing } = await exported();
    const rewritten = async (change: object) => {
      await writeArchive(file, { ...listing, entries: listing.entries.map((it) => ({ ...it, ...change })) }, task);
      return take(await emptyCache(), file);
    };
    await expect(rewritten({ name: 'later-part' })).rejects.toMatchObject({ code: 'ARCHIVE_INCOMPATIBLE' });
    await expect(rewritten({ name: 'image-/../../x' })).rejects.toMatchObject({ code: 'ARCHIVE_DAMAGED' });
  });
});

test('a destination that cannot be written is refused', async () => {
  const { cacheDirectory } = await emptyCache();
  await mkdir(join(cacheDirectory, 'folder'));
  for (const name of ['folder', 'absent/release.tar']) {
    await expect(checkDestination(join(cacheDirectory, name))).rejects.toMatchObject({ code: 'ARCHIVE_UNWRITABLE' });
  }
});

test('what is cached fills in an open source or version, and never overrides a stated one', async () => {
  const place = await emptyCache();
  const choice = async (wish: object) => Object.values(await preferCached(place, { local: false, ...wish })).join(' ');
  const newest = await choice({});
  await fill(place, 'packages', '1.33.4');
  expect(await choice({})).toBe('packages 1.33.4');
  expect(await choice({ version: 'v1.33' })).toBe('packages 1.33.4');
  expect(await choice({ version: '1.33.2' })).toBe('upstream 1.33.2');
  expect(await choice({ source: 'upstream' })).toBe(newest);
  expect(await choice({ local: true })).toBe(newest);
  await expect(choice({ version: '1.3' })).rejects.toMatchObject({ code: 'VERSION_UNSUPPORTED' });
  await fill(place, 'upstream', '1.32.1');
  expect(await choice({})).toBe('upstream 1.32.1');
  expect(await choice({ version: '1.32' })).toBe('upstream 1.32.1');
});

test('references get the names that the kubelet asks for', () => {
  const digest = `sha256:${'a'.repeat(64)}`;
  const written = [
    'nginx',
    'index.docker.io/a/b:1',
    'localhost:5000/a',
    `quay.io/a/b:1@${digest}`,
    'a//b',
    'A:1',
    'a@sha256:0',
  ];
  const canonical = [
    'docker.io/library/nginx:latest',
    'docker.io/a/b:1',
    'localhost:5000/a:latest',
    `quay.io/a/b@${digest}`,
  ];
  expect(written.flatMap((text) => parseReference(text)?.canonical ?? [])).toEqual(canonical);
  const texts = fc
    .array(fc.constantFrom('a', 'b.c', '/', ':', '1', '..', '-', '?', `@${digest}`))
    .map((it) => it.join(''));
  const stable = (text: string) => {
    const first = parseReference(text)?.canonical;
    return first === undefined || parseReference(first)?.canonical === first;
  };
  fc.assert(fc.property(texts, stable), { seed: 1, numRuns: 2000 });
});

/** Wants a token with the right scope, checks digests, and refuses a manifest whose parts it lacks. */
async function tokenRegistry() {
  const stored = new Map<string, Buffer>();
  const state = { uploads: 0, busy: 1 };
  const server = createServer(async (request, response) => {
    const address = new URL(request.url ?? '', url);
    const body = await buffer(request);
    const answer = (status: number, headers = {}, text = '') => void response.writeHead(status, headers).end(text);
    if (address.pathname === '/token') {
      const known = request.headers.authorization === `Basic ${btoa('ci:secret')}`;
      return answer(known ? 200 : 401, {}, JSON.stringify({ token: address.searchParams.get('scope') }));
    }
    const [, name, kind, rest = ''] = /^\/v2\/(.+)\/(blobs|manifests)\/(.*)$/.exec(address.pathname) ?? [];
    const scope = `repository:${name}:${request.method === 'HEAD' ? 'pull' : 'pull,push'}`;
    if (!request.headers.authorization?.startsWith(`Bearer ${scope}`)) {
      return answer(401, { 'www-authenticate': `Bearer realm="${url}/token",service="test",scope="${scope}"` });
    }
    if (request.method === 'HEAD') return answer(stored.has(`${name}@${rest}`) ? 200 : 404);
    if (request.method === 'POST') return answer(202, { location: `/v2/${name}/blobs/uploads/1?state=a%3D` });
    if (state.busy-- > 0) return answer(503);
    const digest = `sha256:${sha256Of(body)}`;
    const children = kind === 'manifests' ? childrenOf(body) : undefined;
    const valid = children
      ? [...children.blobs, ...children.manifests].every((child) => stored.has(`${name}@${child.digest}`))
      : address.search === `?state=a%3D&digest=${digest}`;
    if (!valid) return answer(400);
    if (children) stored.set(`${name}:${rest}`, body);
    else state.uploads++;
    stored.set(`${name}@${digest}`, body);
    answer(201, { 'docker-content-digest': digest });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const host = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  const url = `http://${host}`;
  const push = async (images: string[], registry: string, password = 'secret') => {
    const { from, listing } = await exported(images);
    const to = {
      mirrors: { registries: { [registry]: `${url}/team` } },
      registryCredentials: { [host]: { username: 'ci', password } },
    };
    return pushImages(await bundlesOf(from, listing), to, {}, task);
  };
  return { host, stored, state, push };
}

describe('a push', () => {
  test('logs in by token, outlasts a busy moment, joins architectures and sends nothing twice', async () => {
    const { host, stored, state, push } = await tokenRegistry();
    const pushed = await push([WEB], 'docker.io');
    expect(pushed.map(({ to }) => to)).toEqual([`${host}/team/library/web:1`, undefined]);
    const { manifests } = JSON.parse(String(stored.get('team/library/web:1')));
    expect(manifests).toMatchObject(BOTH.map((architecture) => ({ platform: { architecture } })));
    expect(state.uploads).toBe(3);
    await push([WEB], 'docker.io');
    expect(state.uploads).toBe(3);
  });

  test('names a wrong password, and refuses two images under one name before it sends anything', async () => {
    const { stored, push } = await tokenRegistry();
    await expect(push([WEB], '*', 'wrong')).rejects.toMatchObject({ code: 'REGISTRY_DENIED' });
    await expect(push(['one.example/a:1', 'two.example/a:1'], '*')).rejects.toMatchObject({
      code: 'REGISTRY_NAME_CLASH',
    });
    expect(stored.size).toBe(0);
  });
});
