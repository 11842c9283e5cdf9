import { once } from 'node:events';
import { createReadStream } from 'node:fs';
import { createServer, type IncomingMessage, type Server as HttpServer, type ServerResponse } from 'node:http';
import { pipeline } from 'node:stream/promises';
import type { Bytes } from '../../../release/cache.ts';
import { ARGUMENT_ROOM, type Installer } from '../../../release/installer/index.ts';
import { tarOf } from '../../../release/oci/tar.ts';
import type { Attempt } from './attempt.ts';
import { firstScript, installerScript, kernelLine, LEAVE_SCRIPT } from './boot-line.ts';
import type { Fetched } from './image.ts';
import type { Seed } from './job.ts';
import { SEED_FOLDER } from './protocol.ts';
import type { Site } from './site.ts';

const BODY_LIMIT = 256 * 1024;

export interface Served {
  readonly site: Site;
  readonly installer: Installer;
  /** Oldest first, with those that have ended. */
  readonly attempts: readonly Attempt[];
}

const seedTar = ({ userData, metaData, networkConfig }: Seed): Bytes =>
  tarOf([
    { path: `${SEED_FOLDER}/user-data`, mode: 0o600, text: userData },
    { path: `${SEED_FOLDER}/meta-data`, mode: 0o600, text: metaData },
    { path: `${SEED_FOLDER}/network-config`, mode: 0o600, text: networkConfig },
    // Sorts last, so it overrules the source that the image was built for.
    { path: 'etc/cloud/cloud.cfg.d/zz_slipway.cfg', mode: 0o644, text: 'datasource_list: [ NoCloud, None ]\n' },
  ]);

/** By position, since all machines share the one open file. */
async function* imageBytes({ file, size }: Fetched): AsyncIterable<Uint8Array> {
  for (let position = 0; position < size; position += 2 ** 20) {
    yield (await file.read(Buffer.alloc(Math.min(2 ** 20, size - position)), { position })).buffer;
  }
}

/** The first and last byte that a Range header asks for, or nothing if there are no such bytes. */
function rangeOf(header: string, size: number): [number, number] | undefined {
  const [, from, to] = /^bytes=(\d*)-(\d*)$/.exec(header) ?? [];
  if (!from && !to) return undefined;
  const [first, last] = from ? [Number(from), to ? Number(to) : size] : [Math.max(size - Number(to), 0), size];
  return first < size && first <= last ? [first, Math.min(last, size - 1)] : undefined;
}

/** BMCs read an ISO piece by piece, as the machine asks for its sectors. */
async function sendIso(
  served: Served,
  attempt: Attempt,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const { iso, isoSlots } = served.installer;
  const asked = request.headers.range;
  const range = rangeOf(asked ?? 'bytes=0-', iso.size);
  if (!range) return void response.writeHead(416, { 'content-range': `bytes */${iso.size}` }).end();
  const [start, end] = range;
  response.writeHead(asked ? 206 : 200, {
    'content-type': 'application/octet-stream',
    'content-length': end - start + 1,
    'accept-ranges': 'bytes',
    ...(asked && { 'content-range': `bytes ${start}-${end}/${iso.size}` }),
  });
  if (request.method === 'HEAD') return void response.end();
  const line = Buffer.from(kernelLine(served.site, attempt.job.server, attempt.token).padEnd(ARGUMENT_ROOM, '\n'));
  async function* patched(): AsyncIterable<Uint8Array> {
    let at = start;
    for await (const chunk of createReadStream(iso.path, { start, end }) as AsyncIterable<Buffer>) {
      for (const slot of isoSlots) {
        if (slot + line.length > at) line.copy(chunk, Math.max(slot - at, 0), Math.max(at - slot, 0));
      }
      at += chunk.length;
      attempt.readIso(chunk.length, served.installer.initrd.size);
      yield chunk;
    }
  }
  await pipeline(patched, response);
}

async function bodyOf(request: IncomingMessage): Promise<string> {
  let body = '';
  for await (const chunk of request.setEncoding('utf8')) {
    body += String(chunk);
    if (body.length > BODY_LIMIT) throw new RangeError('The request is too large.');
  }
  return body;
}

function scriptFor({ site, attempts }: Served, mac: string): string {
  const attempt = attempts.findLast(({ job }) => job.server.mac === mac);
  if (attempt?.isAtWork) attempt.seen.restarted = true;
  if (!attempt || attempt.isSpent || site.mode === 'iso') return LEAVE_SCRIPT;
  attempt.reach('script');
  return installerScript(site, attempt.job.server, attempt.token);
}

async function respond(served: Served, request: IncomingMessage, response: ServerResponse): Promise<void> {
  const { url = '', method } = request;
  const say = (status: number, text: string = ''): void =>
    void response
      .writeHead(status, { 'content-type': 'text/plain', 'content-length': Buffer.byteLength(text) })
      .end(text);
  const send = (bytes: Bytes, size: number): Promise<void> =>
    pipeline(bytes, response.writeHead(200, { 'content-length': size }));
  if (url === '/boot.ipxe') return say(200, firstScript(served.site));
  const mac = /^\/boot\/([\da-f:-]{17})$/i.exec(url)?.[1];
  if (mac) return say(200, scriptFor(served, mac.toLowerCase().replaceAll('-', ':')));

  const [, token, name] = /^\/m\/(\w+)\/([\w.]+)$/.exec(url) ?? [];
  const attempt = served.attempts.find((each) => each.token === token);
  if (!attempt) return say(404);
  if (name === 'installer.iso') return sendIso(served, attempt, request, response);
  if (name === 'kernel' || name === 'initrd') {
    const { path, size } = served.installer[name];
    await send(createReadStream(path), size);
    return name === 'initrd' ? attempt.reach('loaded') : undefined;
  }

  const call = `${method} ${name}`;
  const secret = /^Bearer (\S+)$/.exec(request.headers.authorization ?? '')?.[1];
  if (!secret || !attempt.admits(secret, call === 'POST hello')) return say(403);
  const { job, image } = attempt;
  if (call === 'POST hello') return say(200, attempt.hello(await bodyOf(request), request.socket.remoteAddress));
  if (call === 'POST report') return say((await attempt.report(await bodyOf(request))) ? 200 : 409);
  if (call === 'GET image' && image && attempt.isAtWork) {
    attempt.reach('writing');
    return send(imageBytes(image), image.size);
  }
  if (call !== 'GET seed' || job.kind !== 'install' || !attempt.takeSeed()) return say(403);
  const chunks: Uint8Array[] = [];
  for await (const chunk of seedTar(job.seed)) chunks.push(chunk);
  const tar = Buffer.concat(chunks);
  return send([tar], tar.length);
}

export async function serve(served: Served): Promise<HttpServer> {
  // A client that goes away, or says too much, loses its connection. Its attempt stalls, or hears of it by a report.
  const server = createServer(
    (request, response) => void respond(served, request, response).catch(() => response.destroy()),
  );
  await once(server.listen(served.site.port, served.site.address), 'listening');
  return server;
}

/** Lets the last answers out, then cuts off what is still downloading. */
export async function stopServing(server: HttpServer): Promise<void> {
  const cutOff = setTimeout(() => server.closeAllConnections(), 1000);
  await new Promise((resolve) => server.close(resolve));
  clearTimeout(cutOff);
}
