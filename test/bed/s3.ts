import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { AwsClient } from 'aws4fetch';
import { waitUntil } from '../../src/engine/wait.ts';
import { selfSigned } from '../fixtures/webhook/certificate.ts';
import { freePort } from './api-server.ts';
import { CACHE } from './cli.ts';
import { prepareProgram } from './conda-program.ts';
import { assertSealed } from './seal.ts';

const WEED = join(CACHE, 'test-s3', 'weed');

/** Puts SeaweedFS from conda-forge into the cache. It is one static program. */
export const prepareS3 = () => prepareProgram(WEED, 'seaweedfs>=4.18');

export interface TestS3 {
  /** Plain HTTP on loopback. The same port is open on every address of this network namespace. */
  readonly endpoint: string;
  readonly port: number;
  /** The same server over HTTPS, with a certificate for `tlsName`. */
  readonly secure: { readonly endpoint: string; readonly caFile: string };
  /** It exists, and is empty. */
  readonly bucket: string;
  /** The variables that lead to the server, with credentials that may do everything. */
  readonly env: Record<'AWS_ENDPOINT_URL' | 'AWS_ACCESS_KEY_ID' | 'AWS_SECRET_ACCESS_KEY', string>;
  /** Credentials that may only read and list. */
  readonly reader: Record<'AWS_ACCESS_KEY_ID' | 'AWS_SECRET_ACCESS_KEY', string>;
  stop(): Promise<void>;
}

const newLogin = () => ({
  AWS_ACCESS_KEY_ID: randomBytes(10).toString('hex').toUpperCase(),
  AWS_SECRET_ACCESS_KEY: `${randomBytes(27).toString('base64')}+/ab`,
});

/** A real S3 server as a plain process, which checks every signature. */
export async function startS3({ tlsName = '127.0.0.1' } = {}): Promise<TestS3> {
  assertSealed();
  const directory = fs.mkdtempSync(join(tmpdir(), 'slipway-s3-'));
  const file = (name: string, text: string) => {
    fs.writeFileSync(join(directory, name), text, { mode: 0o600 });
    return join(directory, name);
  };
  const [admin, reader] = [newLogin(), newLogin()];
  const identity = (name: string, login: typeof admin, actions: string[]) => ({
    name,
    actions,
    credentials: [{ accessKey: login.AWS_ACCESS_KEY_ID, secretKey: login.AWS_SECRET_ACCESS_KEY }],
  });
  const identities = [identity('admin', admin, ['Admin']), identity('reader', reader, ['Read', 'List'])];
  const listeners = ['master', 'volume', 'filer', 's3'].flatMap((part) => [`${part}.port`, `${part}.port.grpc`]);
  const ports = Object.fromEntries(
    await Promise.all([...listeners, 's3.port.https'].map(async (flag) => [flag, await freePort()] as const)),
  );
  const { cert, key } = selfSigned(tlsName);
  const flags = {
    ...ports,
    dir: directory,
    ip: '127.0.0.1',
    'master.peers': 'none',
    'master.telemetry': false,
    'master.volumeSizeLimitMB': 256,
    'volume.max': 100,
    'volume.minFreeSpace': '1MiB',
    'filer.localSocket': join(directory, 'filer.sock'),
    s3: true,
    's3.ip.bind': '0.0.0.0',
    's3.port.iceberg': 0,
    's3.localSocket': join(directory, 's3.sock'),
    's3.config': file('s3.json', JSON.stringify({ identities })),
    's3.cert.file': file('s3.crt', cert),
    's3.key.file': file('s3.key', key),
  };
  const logFile = join(directory, 'weed.log');
  const log = fs.openSync(logFile, 'a');
  const args = Object.entries(flags).map(([flag, value]) => `-${flag}=${value}`);
  const env = { TMPDIR: directory };
  const child = spawn(WEED, ['server', ...args], { cwd: directory, env, stdio: ['ignore', log, log] });
  const kill = () => child.kill('SIGKILL');
  process.once('exit', kill);
  const exited = once(child, 'exit');
  const stop = async () => {
    process.off('exit', kill);
    kill();
    await exited.finally(() => fs.rmSync(directory, { recursive: true, force: true }));
  };

  const [port, bucket] = [ports['s3.port']!, 'slipway'];
  const endpoint = `http://127.0.0.1:${port}`;
  const login = { accessKeyId: admin.AWS_ACCESS_KEY_ID, secretAccessKey: admin.AWS_SECRET_ACCESS_KEY };
  const client = new AwsClient({ ...login, service: 's3', retries: 0 });
  const send = (method: string, path: string, body?: string) =>
    client.fetch(`${endpoint}/${path}`, { method, body }).then(
      ({ ok }) => ok,
      () => false,
    );
  try {
    await waitUntil({ signal: AbortSignal.timeout(120_000), progress: () => undefined }, async () => {
      if (child.exitCode !== null) throw new Error('it ended');
      await send('PUT', bucket);
      // The first writes wait some seconds for the volume server.
      const write = () => send('PUT', `${bucket}/ready`, 'x');
      const ready = (await write()) && (await write());
      return ready && (await send('DELETE', `${bucket}/ready`)) ? undefined : 'starting';
    });
  } catch (cause) {
    const tail = fs.readFileSync(logFile, 'utf8').slice(-3000);
    await stop();
    throw new Error(`SeaweedFS did not start:\n${tail}`, { cause });
  }
  const secure = { endpoint: `https://${tlsName}:${ports['s3.port.https']}`, caFile: flags['s3.cert.file'] };
  return { endpoint, port, secure, bucket, env: { ...admin, AWS_ENDPOINT_URL: endpoint }, reader, stop };
}
