import { once } from 'node:events';
import { type ClientRequest, type IncomingMessage, request, type RequestOptions } from 'node:http';
import { isIP, type Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { checkServerIdentity, connect } from 'node:tls';
import type { Host } from '../../host/host.ts';
import { codeOf, messageOf } from '../../model/error.ts';
import { hostPort } from '../../util/address.ts';

export interface Proxy {
  readonly url: URL;
  readonly authorization: string | undefined;
}

export interface Trust {
  readonly authorities: readonly string[];
  readonly verify: boolean;
}

export interface Way {
  readonly host: Host;
  readonly proxy: Proxy | undefined;
  readonly trust: Trust;
  readonly signal: AbortSignal;
}

/** How far a request came. */
export type Answer =
  | { readonly kind: 'status'; readonly status: number; readonly challenge: string }
  | { readonly kind: 'proxy-status'; readonly status: number }
  | { readonly kind: 'untrusted' | 'failed'; readonly reason: string };

export const addressOf = ({ hostname, port, protocol }: URL): [host: string, port: number] => [
  hostname.replace(/^\[|\]$/g, ''),
  Number(port) || (protocol === 'https:' ? 443 : 80),
];

export const basic = (username: string, password: string): string =>
  `Basic ${Buffer.from(`${username}:${password}`).toString('base64')}`;

/** The host opens no connections for us, which tells nothing of the target. */
export const cannotForward = (error: unknown): boolean => codeOf(error) === 'SSH_FORWARDING_PROHIBITED';

class Untrusted extends Error {}

async function secure(stream: Duplex, url: URL, { trust, signal }: Way): Promise<Duplex> {
  const [name] = addressOf(url);
  const socket = connect({
    socket: stream,
    ca: [...trust.authorities],
    rejectUnauthorized: trust.verify,
    checkServerIdentity: (_, certificate) => checkServerIdentity(name, certificate),
    ...(!isIP(name) && { servername: name }),
  }).on('error', () => undefined);
  await once(socket, 'secureConnect', { signal }).catch((cause: unknown) => {
    socket.destroy();
    throw socket.authorizationError ? new Untrusted(messageOf(cause)) : cause;
  });
  return socket;
}

async function exchange(stream: Duplex, options: RequestOptions, signal: AbortSignal): Promise<IncomingMessage> {
  const call: ClientRequest = request({ ...options, createConnection: () => stream as Socket }).on(
    'error',
    () => undefined,
  );
  const [response] = await once(call.end(), options.method === 'CONNECT' ? 'connect' : 'response', { signal });
  return (response as IncomingMessage).on('error', () => undefined);
}

/** One GET over the host's own network. The body is not read. */
export async function get(url: URL, authorization: string | undefined, way: Way): Promise<Answer> {
  const { host, proxy, signal } = way;
  const opened: Duplex[] = [];
  const keep = (stream: Duplex): Duplex => (opened.push(stream), stream.on('error', () => undefined));
  try {
    let stream = keep(await host.dial(...addressOf(proxy?.url ?? url), signal));
    if (proxy?.url.protocol === 'https:') stream = keep(await secure(stream, proxy.url, way));
    const login = proxy?.authorization ? { 'proxy-authorization': proxy.authorization } : {};
    const tls = url.protocol === 'https:';
    if (proxy && tls) {
      const path = hostPort(...addressOf(url));
      const { statusCode = 0 } = await exchange(
        stream,
        { method: 'CONNECT', path, headers: { host: path, ...login } },
        signal,
      );
      if (statusCode !== 200) return { kind: 'proxy-status', status: statusCode };
    }
    if (tls) stream = keep(await secure(stream, url, way));
    const relayed = proxy !== undefined && !tls;
    const headers = { host: url.host, ...(authorization && { authorization }), ...(relayed && login) };
    const response = await exchange(stream, { path: relayed ? url.href : url.pathname + url.search, headers }, signal);
    const status = response.statusCode ?? 0;
    if (relayed && (status === 407 || status >= 500)) return { kind: 'proxy-status', status };
    return { kind: 'status', status, challenge: response.headers['www-authenticate'] ?? '' };
  } catch (error) {
    if (cannotForward(error)) throw error;
    if (error instanceof Untrusted) return { kind: 'untrusted', reason: error.message };
    return { kind: 'failed', reason: signal.aborted ? 'no answer in time' : messageOf(error) };
  } finally {
    for (const stream of opened.toReversed()) stream.destroy();
  }
}
