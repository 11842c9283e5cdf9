import { type ChildProcess, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { waitUntil } from '../../src/engine/wait.ts';
import { KubeClient } from '../../src/kube/client.ts';
import type { Connection } from '../../src/kube/connection.ts';
import { withKubeconfig } from '../../src/kube/forward.ts';
import { createPki, DAY_MS, issueClientCertificate } from '../../src/kubeadm/pki.ts';
import type { Image } from '../../src/release/release.ts';
import { selfSigned } from '../fixtures/webhook/certificate.ts';
import { cachedRelease } from './cluster.ts';
import { assertSealed } from './seal.ts';

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

/** Takes a program out of the top layer of its image. */
export function unpack(image: Image, name: string, directory: string): string {
  const blob = (digest: string) => `blobs/${digest.replace(':', '/')}`;
  const { layers } = JSON.parse(execFileSync('tar', ['-xOf', image.path, blob(image.digest)]).toString());
  const folder = join(directory, `${name}-image`);
  mkdirSync(folder);
  execFileSync('tar', ['-xf', image.path, '-C', folder, blob(layers.at(-1).digest)]);
  const listing = execFileSync('tar', ['-xvf', blob(layers.at(-1).digest)], { cwd: folder }).toString();
  return join(
    folder,
    listing.split('\n').find((path) => path.endsWith(`bin/${name}`))!,
  );
}

export interface ThrowawayApi {
  readonly api: KubeClient;
  readonly connection: Connection;
  /** The path of an administrator's kubeconfig. */
  readonly kubeconfig: string;
  stop(): Promise<void>;
}

/** A real etcd, API server and controller manager as plain processes. It has no nodes, so its pods stay Pending. */
export async function startApiServer(version?: string, extraFlags: Record<string, string> = {}): Promise<ThrowawayApi> {
  assertSealed();
  const [{ images }, pki] = await Promise.all([cachedRelease(version), createPki()]);
  const directory = mkdtempSync(join(tmpdir(), 'slipway-api-'));
  const file = (name: string, text: string) => {
    writeFileSync(join(directory, name), text, { mode: 0o600 });
    return join(directory, name);
  };
  const [etcdPort, peerPort, port] = await Promise.all([freePort(), freePort(), freePort()]);
  const serving = selfSigned('127.0.0.1');
  const admin = await issueClientCertificate(pki.ca, { user: 'admin', groups: ['system:masters'], lifetimeMs: DAY_MS });
  const connection = { url: `https://127.0.0.1:${port}`, ca: serving.cert, cert: admin.certificate, key: admin.key };
  const kubeconfig = await withKubeconfig(connection, async (text) => file('kubeconfig', text));
  const api = new KubeClient(connection);

  const children = new Map<string, ChildProcess>();
  const start = (name: keyof typeof images, flags: Record<string, string | number | boolean>) => {
    const log = openSync(join(directory, `${name}.log`), 'a');
    const args = Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`);
    children.set(name, spawn(unpack(images[name], name, directory), args, { stdio: ['ignore', log, log], env: {} }));
  };
  const running = (child: ChildProcess) => child.exitCode === null && child.signalCode === null;
  const stop = async () => {
    api.close();
    await Promise.all(
      [...children.values()].filter(running).map((child) => child.kill('SIGKILL') && once(child, 'exit')),
    );
    rmSync(directory, { recursive: true, force: true });
  };
  const answers = (path: string) => {
    const signal = AbortSignal.timeout(180_000);
    return waitUntil({ signal, progress: () => undefined }, async () => {
      const [dead] = [...children].find(([, child]) => !running(child)) ?? [];
      if (dead) throw new Error(`${dead} ended:\n${readFileSync(join(directory, `${dead}.log`), 'utf8').slice(-3000)}`);
      return api.text(path, signal).then(() => undefined, String);
    });
  };

  try {
    const etcd = `http://127.0.0.1:${etcdPort}`;
    start('etcd', {
      'data-dir': join(directory, 'data'),
      'listen-client-urls': etcd,
      'advertise-client-urls': etcd,
      'listen-peer-urls': `http://127.0.0.1:${peerPort}`,
      'unsafe-no-fsync': true,
    });
    start('kube-apiserver', {
      'etcd-servers': etcd,
      'bind-address': '127.0.0.1',
      'advertise-address': '127.0.0.1',
      'endpoint-reconciler-type': 'none',
      // A Service with no pods then fails at once, and its address is never dialled.
      'enable-aggregator-routing': true,
      'secure-port': port,
      'tls-cert-file': file('serving.crt', serving.cert),
      'tls-private-key-file': file('serving.key', serving.key),
      'client-ca-file': file('ca.crt', pki.ca.certificate),
      'service-account-issuer': 'https://kubernetes.default.svc',
      'service-account-key-file': file('sa.pub', pki.serviceAccount.publicKey),
      'service-account-signing-key-file': file('sa.key', pki.serviceAccount.key),
      'service-cluster-ip-range': '10.96.0.0/16',
      'authorization-mode': 'RBAC',
      'allow-privileged': true,
      ...extraFlags,
    });
    await answers('/readyz');
    start('kube-controller-manager', {
      kubeconfig,
      'leader-elect': false,
      'secure-port': 0,
      controllers: 'namespace,garbagecollector,serviceaccount,deployment,replicaset,job,disruption',
    });
    await answers('/api/v1/namespaces/default/serviceaccounts/default');
  } catch (error) {
    await stop();
    throw error;
  }
  return { api, connection, kubeconfig, stop };
}
