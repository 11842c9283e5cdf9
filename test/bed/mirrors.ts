/** Local stand-ins for everything that the `upstream` source downloads, filled from a `packages` release. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createReadStream } from 'node:fs';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { createServer, type RequestListener, type Server } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { Agent, request } from 'undici';
import type { Mirrors } from '../../src/release/index.ts';
import { type Blob, blobOfFile, blobOfJson, descriptorOf, digestOf, MEDIA_TYPES } from '../../src/release/oci/image.ts';
import type { Architecture, Release } from '../../src/release/release.ts';
import { findProgram } from '../../src/util/process.ts';
import { type Files, mirrorContent, must, prepareDebian, type ServedImage } from './mirror-content.ts';

export interface MirrorOptions {
  /** A `packages` release. Ask `upstream` for the same version, with a cache of its own: the content is not upstream's. */
  readonly release: Release;
  /** An IPv4 address of this namespace. The container engine's builds must reach it too. */
  readonly listen: string;
  /** The one given to `prepareMirrors`. By default, the cache that holds `release`. */
  readonly cacheDirectory?: string;
}

export interface RunningMirrors {
  readonly mirrors: Mirrors;
  readonly ca: string;
  /** "GET /path" for each request since the start, the registry's included. */
  readonly requests: string[];
  stop(): Promise<void>;
}

/** The part that needs Debian's archive. Call it before the network is sealed; it is done once per cache. */
export async function prepareMirrors(cacheDirectory: string): Promise<void> {
  for (const program of ['docker-registry', 'mmdebstrap', 'gpg', 'gpg-agent', 'openssl']) {
    if (!findProgram(program, process.env)) throw new Error(`The mirrors need ${program}: apt-get install ${program}`);
  }
  await prepareDebian(cacheDirectory);
}

export async function startMirrors({ release, listen, cacheDirectory }: MirrorOptions): Promise<RunningMirrors> {
  const content = await mirrorContent(cacheDirectory ?? join(release.tools.kubectl.path, '../../..'), release);
  const folder = await mkdtemp(join(tmpdir(), 'slipway-mirrors-'));
  const cleanups: (() => Promise<unknown>)[] = [() => rm(folder, { recursive: true, force: true })];
  const stop = async () => {
    for (const cleanup of cleanups.splice(0).toReversed()) await cleanup();
  };
  const requests: string[] = [];
  const serve = async (server: Server) => {
    await once(server.listen(0, listen), 'listening');
    cleanups.push(async () => server.close().closeAllConnections());
    return `${listen}:${(server.address() as AddressInfo).port}`;
  };
  try {
    const tls = await selfSigned(folder, listen);
    const downloads = `https://${await serve(createTlsServer(tls, fileServer(content.downloads, requests)))}`;
    // Plain HTTP, because Debian's base image has no ca-certificates. apt checks the signature instead.
    const apt = `http://${await serve(createServer(fileServer(content.apt, requests)))}/debian`;
    const registry = await startRegistry(folder, listen, requests);
    cleanups.push(registry.stop);
    await push(registry.url, tls.cert, content.images, release.architecture);
    requests.length = 0;
    const mirrors = {
      kubernetes: `${downloads}/kubernetes`,
      github: `${downloads}/github`,
      helm: `${downloads}/helm`,
      apt,
      registries: { 'registry.k8s.io': registry.url, 'docker.io': registry.url, 'ghcr.io': registry.url },
    };
    return { mirrors, ca: tls.cert, requests, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

export async function selfSigned(folder: string, address: string) {
  const [key, cert] = [join(folder, 'key.pem'), join(folder, 'cert.pem')];
  const options = `-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=mirrors`.split(' ');
  await must('openssl', ['req', ...options, '-addext', `subjectAltName=IP:${address}`, '-keyout', key, '-out', cert]);
  return { key: await readFile(key, 'utf8'), cert: await readFile(cert, 'utf8') };
}

const fileServer =
  (files: Files, requests: string[]): RequestListener =>
  ({ method, url = '' }, response) => {
    requests.push(`${method} ${url}`);
    const file = files[decodeURIComponent(url)];
    if (file === undefined) return void response.writeHead(404).end();
    if (typeof file === 'string') return void response.end(file);
    response.writeHead(200, { 'content-length': file.size });
    pipeline(createReadStream(file.path), response).catch(() => undefined);
  };

export async function startRegistry(folder: string, listen: string, requests: string[], settings = {}) {
  const config = {
    ...settings,
    version: '0.1',
    log: { level: 'info' },
    storage: { filesystem: { rootdirectory: join(folder, 'registry') } },
    http: { addr: `${listen}:0`, tls: { certificate: join(folder, 'cert.pem'), key: join(folder, 'key.pem') } },
  };
  await writeFile(join(folder, 'registry.json'), JSON.stringify(config));
  const child = spawn('docker-registry', ['serve', join(folder, 'registry.json')], {
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  const closed = new Promise((resolve) => child.on('close', resolve));
  createInterface(child.stdout).on('line', (line) =>
    requests.push(...(line.match(/(?<=")(GET|HEAD) \/v2\/\S*/) ?? []).slice(0, 1)),
  );
  const address = await new Promise<string>((resolve, reject) => {
    let last = '';
    createInterface(child.stderr).on('line', (line) => {
      last = line;
      const found = /listening on ([\d.]+:\d+)/.exec(line)?.[1];
      if (found) resolve(found);
    });
    child.on('error', reject).on('close', () => reject(new Error(`docker-registry ended: ${last}`)));
  });
  const stop = async () => {
    child.kill();
    await closed;
  };
  return { url: `https://${address}`, stop };
}

const FORMATS = {
  docker: {
    index: MEDIA_TYPES.dockerIndex,
    manifest: MEDIA_TYPES.dockerManifest,
    config: 'application/vnd.docker.container.image.v1+json',
    layer: 'application/vnd.docker.image.rootfs.diff.tar.gzip',
  },
  oci: { ...MEDIA_TYPES, layer: `${MEDIA_TYPES.layer}+gzip` },
};

/** Each tag is an index whose first entry is an empty image for the other architecture, which no client may pick. */
export async function push(
  registry: string,
  ca: string,
  images: readonly ServedImage[],
  architecture: Architecture,
  login = {},
) {
  const dispatcher = new Agent({ connect: { ca } });
  const send = async (method: 'POST' | 'PUT', url: string, blob?: Blob, type = 'application/octet-stream') => {
    const headers = { ...login, 'content-type': type, 'content-length': String(blob?.size ?? 0) };
    const response = await request(url, { dispatcher, method, headers, body: blob && Readable.from(blob.read()) });
    const text = await response.body.text();
    if (response.statusCode >= 300) throw new Error(`${method} ${url}: ${response.statusCode} ${text}`);
    return String(response.headers['location']);
  };
  const pushImage = async ({ reference, config, layers }: ServedImage) => {
    const [, host, name, tag] = /^([^/]+)\/(.+):(.+)$/.exec(reference)!;
    const types = FORMATS[host === 'docker.io' ? 'oci' : 'docker'];
    const base = `${registry}/v2/${name}`;
    const platform = async (architecture: string, config: Blob, layers: Blob[]) => {
      for (const blob of [config, ...layers]) {
        await send('PUT', `${await send('POST', `${base}/blobs/uploads/`)}&digest=${digestOf(blob)}`, blob);
      }
      const manifest = blobOfJson({
        schemaVersion: 2,
        mediaType: types.manifest,
        config: descriptorOf(types.config, config),
        layers: layers.map((layer) => descriptorOf(types.layer, layer)),
      });
      await send('PUT', `${base}/manifests/${digestOf(manifest)}`, manifest, types.manifest);
      return { ...descriptorOf(types.manifest, manifest), platform: { os: 'linux', architecture } };
    };
    const other = architecture === 'amd64' ? 'arm64' : 'amd64';
    const manifests = [
      await platform(
        other,
        blobOfJson({ os: 'linux', architecture: other, rootfs: { type: 'layers', diff_ids: [] } }),
        [],
      ),
      await platform(architecture, blobOfJson(config), layers.map(blobOfFile)),
    ];
    await send(
      'PUT',
      `${base}/manifests/${tag}`,
      blobOfJson({ schemaVersion: 2, mediaType: types.index, manifests }),
      types.index,
    );
  };
  try {
    for (const image of images) await pushImage(image);
  } finally {
    await dispatcher.destroy();
  }
}
