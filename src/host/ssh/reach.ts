import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { codeOf, messageOf } from '../../model/error.ts';
import { excerpt, Failure } from './failure.ts';

export async function dialDirectly(host: string, port: number, signal: AbortSignal): Promise<Socket> {
  signal.throwIfAborted();
  const socket = connect({ host, port, noDelay: true });
  await once(socket, 'connect', { signal }).catch((error: unknown) => {
    socket.destroy();
    throw signal.aborted ? signal.reason : error;
  });
  return socket;
}

/** sshd refuses to forward. Older versions give no reason but "open failed". */
export const isProhibited = (error: unknown): boolean =>
  error instanceof Error &&
  (('reason' in error && error.reason === 1) || /prohibited|: open failed$/i.test(error.message));

export const reasonOf = (error: unknown): string =>
  excerpt(messageOf(error).replace('(SSH) Channel open failure: ', '')) || (codeOf(error) ?? 'no reason given');

/** Why no TCP connection to an SSH port came about, as this computer or a jump host reports it. */
export function unreachable(error: unknown, port: number, from: string): Failure {
  const reason = reasonOf(error);
  const text = `${codeOf(error)} ${reason}`;
  if (/ENOTFOUND|EAI_|not known|name resolution|No address associated|nodename/i.test(text)) {
    return new Failure(
      'SSH_NAME_UNRESOLVED',
      `has a name that does not resolve on ${from}.`,
      'Correct the name, or give its IP address.',
      { transient: /EAI_AGAIN|Temporary/.test(text) },
    );
  }
  if (/refused/i.test(text)) {
    return new Failure(
      'SSH_REFUSED',
      `refuses connections to port ${port} from ${from}.`,
      'Start sshd on it, or correct the port.',
      { transient: true },
    );
  }
  const fix = `Check the address, that the machine is up, and that firewalls let port ${port} through. A host on a private network needs a jump host.`;
  return /TimeoutError|ETIMEDOUT|timed out/i.test(`${(error as Error).name} ${text}`)
    ? new Failure('SSH_TIMEOUT', `does not answer on port ${port} from ${from}.`, fix, { transient: true })
    : new Failure('SSH_NO_ROUTE', `cannot be reached from ${from}: ${reason}.`, fix, { transient: true });
}
