import type { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { checkServerIdentity, connect } from 'node:tls';
import type { Host } from '../host/host.ts';
import type { KeyPair } from '../state/record.ts';
import { DAY_MS, issueClientCertificate } from './pki.ts';

/** The certificate that a port shows in a new, verified handshake. Throws if there is none. */
export async function servedCertificate(
  host: Host,
  { address, port }: { address: string; port: number },
  authority: KeyPair,
  signal: AbortSignal,
): Promise<X509Certificate | undefined> {
  const { certificate: cert, key } = await issueClientCertificate(authority, {
    user: 'slipway',
    groups: [],
    lifetimeMs: DAY_MS,
  });
  const stream = await host.dial(address, port, signal);
  const socket = connect({
    socket: stream,
    ca: authority.certificate,
    cert,
    key,
    checkServerIdentity: (_, shown) => checkServerIdentity(address, shown),
  });
  try {
    await once(
      socket.on('error', () => undefined),
      'secureConnect',
      { signal },
    );
    return socket.getPeerX509Certificate();
  } finally {
    socket.destroy();
    stream.destroy();
  }
}
