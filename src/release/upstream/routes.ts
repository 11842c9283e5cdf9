import { BlockList, isIP } from 'node:net';
import { createSecureContext, type PeerCertificate, type TLSSocket } from 'node:tls';
import { buildConnector, type Dispatcher, EnvHttpProxyAgent, Pool } from 'undici';
import { SlipwayError } from '../../model/error.ts';
import { boundsOf } from '../../util/confined.ts';
import { isMetadataAddress } from '../../util/metadata-address.ts';
import type { Environment } from '../../util/process.ts';
import { trustedCertificates } from '../trust.ts';
import { fenced, fencedLookup } from './fence.ts';

export interface RouteOptions {
  readonly env: Environment;
  readonly ca?: string | undefined;
  readonly proxy?: string | undefined;
  readonly unverifiedHosts?: readonly string[] | 'all' | undefined;
  /** Judges each server's certificate in place of the authorities, before anything is sent. */
  readonly objectionTo?: ((certificate: PeerCertificate) => Error | undefined) | undefined;
  /** To show to servers, in PEM form. */
  readonly client?: { readonly cert: string; readonly key: string } | undefined;
  /** How long a server may send nothing. */
  readonly stallMs?: number;
}

export interface Routes {
  dispatcherFor(this: void, url: URL): Dispatcher;
  close(): Promise<void>;
}

/** The codes of the errors that mean a server's certificate was not accepted. */
export const UNTRUSTED = /CERT|UNABLE_TO_VERIFY|ERR_TLS|ERR_SSL/;

/** The way to each server: through a proxy or direct, and with which authorities. */
export async function openRoutes(options: RouteOptions): Promise<Routes> {
  const { env, ca, proxy, stallMs = 30_000, unverifiedHosts = [], objectionTo, client } = options;
  const variable = (name: string): string => env[name] || env[name.toUpperCase()] || '';
  const proxyFor = (scheme: string): string => proxyUrl(proxy ?? variable(`${scheme}_proxy`));
  const tls = { timeout: Math.min(stallMs, 10_000), ...(ca && { ca: await trustedCertificates(ca, env) }) };
  // Otherwise all the authorities are parsed again for each connection.
  const parsed = tls.ca && { secureContext: createSecureContext({ ca: tls.ca, ...client }) };
  const proxies = { httpProxy: proxyFor('http'), httpsProxy: proxyFor('https') };
  const noProxy = variable('no_proxy');
  const isConfined = boundsOf(env) !== undefined;
  const dispatchers = new Map<string, Dispatcher>();
  const dispatcherFor = (url: URL): Dispatcher => {
    if (isConfined && isMetadataAddress(url.hostname)) throw fenced(url.hostname);
    const direct = noProxy.split(/[,\s]+/).includes('*') || inListedRange(noProxy, url);
    const unverified = unverifiedHosts === 'all' || unverifiedHosts.includes(url.host);
    const server = {
      ...tls,
      ...client,
      ...parsed,
      ...(isConfined && { lookup: fencedLookup }),
      ...(unverified && { rejectUnauthorized: false }),
      // A resumed session shows no certificate.
      ...(objectionTo && { rejectUnauthorized: false, maxCachedSessions: 0 }),
    };
    const key = `${direct} ${unverified}`;
    const dispatcher =
      dispatchers.get(key) ??
      new EnvHttpProxyAgent({
        ...proxies,
        noProxy: direct ? '*' : `${noProxy},localhost,127.0.0.1,[::1]`,
        // Most proxies allow CONNECT only to port 443.
        proxyTunnel: false,
        connect: server,
        requestTls: server,
        proxyTls: tls,
        ...(objectionTo && { factory: (origin, settings) => judgingPool(origin, settings, objectionTo) }),
      });
    dispatchers.set(key, dispatcher);
    return dispatcher;
  };

  return {
    dispatcherFor,
    close: async () => void (await Promise.all([...dispatchers.values()].map((dispatcher) => dispatcher.destroy()))),
  };
}

function judgingPool(
  origin: string | URL,
  settings: Pool.Options,
  objectionTo: NonNullable<RouteOptions['objectionTo']>,
): Pool {
  const { connect: given } = settings;
  const open = typeof given === 'function' ? given : buildConnector(given as buildConnector.BuildOptions);
  const connect: buildConnector.connector = (target, done) =>
    open(target, (error, socket) => {
      if (error) return done(error, null);
      const objection = target.protocol === 'https:' && objectionTo((socket as TLSSocket).getPeerCertificate());
      if (!objection) return done(null, socket);
      socket.destroy();
      done(objection, null);
    });
  return new Pool(origin, { ...settings, connect });
}

/** undici compares NO_PROXY's entries as names only. */
function inListedRange(noProxy: string, { hostname }: URL): boolean {
  const familyOf = (address: string): 'ipv4' | 'ipv6' => (isIP(address) === 4 ? 'ipv4' : 'ipv6');
  const ranges = new BlockList();
  for (const item of noProxy.split(/[,\s]+/)) {
    const [, first = '', bits] = /^([^/]+)(?:\/(\d+))?$/.exec(item) ?? [];
    const most = isIP(first) === 4 ? 32 : 128;
    if (isIP(first) && Number(bits ?? most) <= most) ranges.addSubnet(first, Number(bits ?? most), familyOf(first));
  }
  const address = hostname.replace(/^\[|\]$/g, '');
  return isIP(address) !== 0 && ranges.check(address, familyOf(address));
}

function proxyUrl(text: string): string {
  const url = text === '' || text.includes('://') ? text : `http://${text}`;
  if (url === '' || (URL.canParse(url) && /^https?:/.test(url))) return url;
  throw new SlipwayError('The proxy is not an http:// or https:// URL.', {
    code: 'PROXY_INVALID',
    fix: 'Correct spec.proxy, or HTTPS_PROXY and HTTP_PROXY, to the form http://host:port.',
    badInput: true,
  });
}
