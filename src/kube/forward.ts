import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import type { Duplex } from 'node:stream';
import type { Connection, Dial } from './connection.ts';

/** Lets another program use `dial`: a loopback port that lasts as long as `use`. TLS passes through unopened. */
async function forwarding<T>(dial: Dial, use: (port: number) => Promise<T>): Promise<T> {
  const closed = new AbortController();
  const open = new Set<Duplex>();
  const track = (stream: Duplex): void => {
    open.add(stream);
    stream.on('error', () => stream.destroy()).once('close', () => open.delete(stream));
  };
  const server = createServer({ noDelay: true }, (near) => {
    track(near);
    dial(closed.signal).then(
      (far) => {
        track(far);
        if (near.destroyed) return void far.destroy();
        near.once('close', () => far.destroy());
        // Ending, unlike destroying, still delivers what the far side sent last.
        far.once('close', () => near.end());
        near.pipe(far).pipe(near);
      },
      () => near.destroy(),
    );
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  try {
    return await use((server.address() as AddressInfo).port);
  } finally {
    closed.abort();
    server.close();
    for (const stream of open) stream.destroy();
  }
}

/** Calls `use` with the text of a kubeconfig for a connection that logs in by certificate. */
export function withKubeconfig<T>(connection: Connection, use: (kubeconfig: string) => Promise<T>): Promise<T> {
  const { url, dial, ca, cert, key, serverName = new URL(url).hostname.replace(/^\[|\]$/g, '') } = connection;
  const data = (pem?: string): string | undefined => pem && Buffer.from(pem).toString('base64');
  const at = (server: string): string =>
    JSON.stringify({
      apiVersion: 'v1',
      kind: 'Config',
      clusters: [
        { name: 'slipway', cluster: { server, 'tls-server-name': serverName, 'certificate-authority-data': data(ca) } },
      ],
      users: [{ name: 'slipway', user: { 'client-certificate-data': data(cert), 'client-key-data': data(key) } }],
      contexts: [{ name: 'slipway', context: { cluster: 'slipway', user: 'slipway' } }],
      'current-context': 'slipway',
    });
  return dial ? forwarding(dial, (port) => use(at(`https://127.0.0.1:${port}`))) : use(at(url));
}
