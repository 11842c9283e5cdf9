import { spawn } from 'node:child_process';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import ssh2 from 'ssh2';
import { selfSigned } from '../fixtures/webhook/certificate.ts';
import { CACHE } from './cli.ts';
import { prepareProgram } from './conda-program.ts';

export const FLUX = join(CACHE, 'test-flux', 'flux');

/** Puts the flux program from conda-forge into the cache. */
export const prepareFlux = () => prepareProgram(FLUX, 'flux>=2.3');

/** Git's own HTTP backend for the repositories in `root`, behind TLS and a token. */
export async function serveGit(root: string, token: string) {
  const tls = selfSigned('127.0.0.1');
  const caFile = join(root, 'ca.pem');
  fs.writeFileSync(caFile, tls.cert);
  const server = createServer(tls, async (request, response) => {
    const { authorization = '', 'content-type': type, 'content-encoding': encoding } = request.headers;
    if (atob(authorization.slice('Basic '.length)).split(':')[1] !== token)
      return void response.writeHead(401, { 'www-authenticate': 'Basic' }).end();
    const [path, query] = request.url!.split('?');
    const env = {
      PATH: process.env.PATH,
      GIT_PROJECT_ROOT: root,
      GIT_HTTP_EXPORT_ALL: '1',
      REMOTE_USER: 'git',
      REQUEST_METHOD: request.method,
      PATH_INFO: path,
      QUERY_STRING: query,
      CONTENT_TYPE: type,
      HTTP_CONTENT_ENCODING: encoding,
    };
    const backend = spawn('git', ['http-backend'], { env });
    request.pipe(backend.stdin.on('error', () => undefined));
    const output = await buffer(backend.stdout);
    const end = output.indexOf('\r\n\r\n');
    const lines = output.subarray(0, end).toString().split('\r\n');
    const { Status: status = '200', ...headers } = Object.fromEntries(lines.map((line) => line.split(': ')));
    response.writeHead(Number.parseInt(status), headers).end(output.subarray(end + 4));
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  return { url: `https://127.0.0.1:${(server.address() as AddressInfo).port}`, caFile, stop: () => server.close() };
}

/** Git's own upload and receive programs, for whoever has the key. */
export async function serveGitOverSsh(hostKeyFile: string, publicKeyFile: string) {
  const allowed = ssh2.utils.parseKey(fs.readFileSync(publicKeyFile)) as ssh2.ParsedKey;
  const server = new ssh2.Server({ hostKeys: [fs.readFileSync(hostKeyFile)] }, (client) => {
    client.on('error', () => undefined);
    client.on('authentication', (login) =>
      login.method === 'publickey' && login.key.data.equals(allowed.getPublicSSH())
        ? login.accept()
        : login.reject(['publickey']),
    );
    client.on('session', (open) =>
      open().on('exec', (accept, reject, { command }) => {
        const [, verb, path] = /^git-(upload-pack|receive-pack) '(.*)'$/.exec(command) ?? [];
        if (!verb) return reject();
        const [channel, child] = [accept(), spawn('git', [verb, path])];
        channel.pipe(child.stdin.on('error', () => undefined));
        child.stdout.pipe(channel, { end: false });
        child.on('close', (code) => (channel.exit(code ?? 1), channel.end()));
      }),
    );
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  return { port: (server.address() as AddressInfo).port, stop: () => void server.close() };
}
