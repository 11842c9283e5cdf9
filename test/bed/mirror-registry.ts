/** A real registry with TLS and a password, and a real proxy, for tests of closed networks. */
import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { Agent, request } from 'undici';
import { MEDIA_TYPES } from '../../src/release/oci/image.ts';
import { must } from './mirror-content.ts';
import { push, selfSigned, startRegistry } from './mirrors.ts';
import type { ServedImage } from './mirror-content.ts';

export const LOGIN = { username: 'ci', password: 'p@ss: w/rd' };

export type PrivateRegistry = Awaited<ReturnType<typeof startPrivateRegistry>>;

export async function startPrivateRegistry(listen: string) {
  const folder = await mkdtemp(join(tmpdir(), 'slipway-registry-'));
  const { cert } = await selfSigned(folder, listen);
  // The registry takes only bcrypt, which the C library's crypt has and Node has not.
  const script = 'open F, ">", shift; print F shift, ":", crypt(shift, q($2y$04$abcdefghijklmnopqrstuu)), "\\n"';
  await must('perl', ['-e', script, join(folder, 'htpasswd'), LOGIN.username, LOGIN.password]);
  const requests: string[] = [];
  const auth = { htpasswd: { realm: 'test', path: join(folder, 'htpasswd') } };
  const { url, stop } = await startRegistry(folder, listen, requests, { auth });
  const authorization = `Basic ${btoa(`${LOGIN.username}:${LOGIN.password}`)}`;
  const dispatcher = new Agent({ connect: { ca: cert } });
  return {
    url,
    host: new URL(url).host,
    caFile: join(folder, 'cert.pem'),
    ca: await readFile(join(folder, 'cert.pem'), 'utf8'),
    /** Its files, which show what was stored and when. */
    storage: join(folder, 'registry'),
    fill: (images: readonly ServedImage[]) => push(url, cert, images, 'amd64', { authorization }),
    async get(path: string) {
      const headers = { authorization, accept: Object.values(MEDIA_TYPES).join(', ') };
      const { statusCode, body } = await request(`${url}/v2/${path}`, { dispatcher, headers });
      const bytes = Buffer.from(await body.arrayBuffer());
      if (statusCode !== 200) throw new Error(`GET ${path}: ${statusCode} ${bytes.toString()}`);
      return bytes;
    },
    async stop() {
      await Promise.all([dispatcher.destroy(), stop()]);
      await rm(folder, { recursive: true, force: true });
    },
  };
}

export const PROXY_LOGIN = { username: 'proxy-user', password: 'proxy-secret' };

/** Debian's tinyproxy. `tunnels` lists the host:port of each CONNECT. */
export async function startProxy(listen: string) {
  const folder = await mkdtemp(join(tmpdir(), 'slipway-proxy-'));
  const probe = createServer().listen(0, listen);
  await once(probe, 'listening');
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), 'close');
  const login = `BasicAuth ${PROXY_LOGIN.username} ${PROXY_LOGIN.password}`;
  await writeFile(join(folder, 'conf'), [`Port ${port}`, `Listen ${listen}`, 'LogLevel Info', login, ''].join('\n'));
  const child: ChildProcess = spawn('tinyproxy', ['-d', '-c', join(folder, 'conf')], {
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  const closed = new Promise((resolve) => child.on('close', resolve));
  const tunnels: string[] = [];
  await new Promise((resolve, reject) => {
    createInterface(child.stdout!).on('line', (line) => {
      tunnels.push(...(/(?<=: CONNECT )\S+/.exec(line) ?? []));
      if (line.includes('Accepting connections')) resolve(undefined);
    });
    child.on('error', reject).on('close', () => reject(new Error('tinyproxy ended.')));
  });
  const stop = async () => {
    child.kill('SIGKILL');
    await closed;
    await rm(folder, { recursive: true, force: true });
  };
  return { url: `http://${listen}:${port}`, tunnels, stop };
}
