import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { fingerprint } from '../../../src/util/fingerprint.ts';
import { serverCertificate } from './certificate.ts';
import { BMC_LOGIN, type BmcOptions } from './chassis.ts';
import { type Body, type Identity, onlyKnown, RedfishService, Refusal, ROOT, SESSIONS } from './redfish-service.ts';
import { type Quirks, type Vendor, VENDORS } from './redfish-vendors.ts';

export interface RedfishFake {
  readonly address: string;
  readonly port: number;
  /** Its certificate, which it signed itself, as BMCs do. */
  readonly ca: string;
  readonly service: RedfishService;
  /** Tokens by their sessions' paths. Clear it to let them expire. */
  readonly sessions: Map<string, string>;
  /** Each request, as `METHOD path status`. */
  readonly calls: string[];
  stop(): Promise<void>;
}

interface Reply {
  readonly status: number;
  readonly headers?: Record<string, string>;
  readonly body?: Body;
}

const MOST_SESSIONS = 4;

async function bodyOf(request: IncomingMessage): Promise<Body> {
  if (!request.headers['content-type']?.startsWith('application/json'))
    throw new Refusal(415, 'HeaderInvalid', 'The body must be application/json.');
  try {
    return { ...JSON.parse(await text(request)) };
  } catch {
    throw new Refusal(400, 'MalformedJSON', 'The body is not JSON.');
  }
}

function checkEtag({ etags }: Quirks, current: string, given: string | undefined): void {
  if (etags === 'none' || (etags === 'broken' && given === undefined)) return;
  if (given === undefined) throw new Refusal(428, 'PreconditionRequired', 'An If-Match header is required.');
  if (etags === 'broken' || given !== current) throw new Refusal(412, 'PreconditionFailed', 'The ETag does not match.');
}

/** One server's Redfish service over TLS. It refuses what it does not know. */
export async function startRedfish(options: BmcOptions & Identity & { vendor?: Vendor }): Promise<RedfishFake> {
  const { chassis, address = '127.0.0.1', username = BMC_LOGIN.username, password = BMC_LOGIN.password } = options;
  const quirks: Quirks = VENDORS[options.vendor ?? 'generic'];
  const service = new RedfishService(chassis, quirks, options);
  const sessions = new Map<string, string>();
  const calls: string[] = [];
  const denied = () => new Refusal(401, 'NoValidSession', 'There is no valid session.');

  function logIn(body: Body): Reply {
    onlyKnown(body, ['UserName', 'Password']);
    if (body['UserName'] !== username || body['Password'] !== password) throw denied();
    if (sessions.size >= MOST_SESSIONS) throw new Refusal(503, 'SessionLimitExceeded', 'There are too many sessions.');
    const [id, token] = [randomUUID(), randomUUID()];
    const location = `${SESSIONS}/${id}`;
    sessions.set(location, token);
    return { status: 201, headers: { 'x-auth-token': token, location }, body: { '@odata.id': location, Id: id } };
  }

  async function answer(request: IncomingMessage, method: string, path: string): Promise<Reply> {
    const { authorization, 'x-auth-token': token, 'if-match': ifMatch } = request.headers;
    if (method === 'GET' && path === '/redfish') return { status: 200, body: { v1: `${ROOT}/` } };
    if (method === 'POST' && path === SESSIONS && !quirks.basicOnly) return logIn(await bodyOf(request));
    const isKnown =
      authorization === `Basic ${Buffer.from(`${username}:${password}`).toString('base64')}` ||
      [...sessions.values()].includes(String(token));
    if (!isKnown && !(method === 'GET' && path === ROOT)) throw denied();
    if (method === 'DELETE' && sessions.delete(path)) return { status: 204 };
    const body = service.read(path);
    const etag = `"${fingerprint(body ?? {})}"`;
    if (method === 'GET' && body) {
      const tagged = quirks.etags !== 'none' && { etag: quirks.etags === 'weak' ? `W/${etag}` : etag };
      return { status: 200, body, headers: { allow: service.takesPatch(path) ? 'GET, PATCH' : 'GET', ...tagged } };
    }
    if (method === 'PATCH' && body) checkEtag(quirks, etag, ifMatch);
    await service.change(method, path, ['POST', 'PATCH'].includes(method) ? await bodyOf(request) : {});
    return { status: 204 };
  }

  const { cert, key } = serverCertificate(address);
  const server = createServer({ cert, key }, async (request, response) => {
    const [method, path] = [request.method ?? '', (request.url ?? '').replace(/\/$/, '')];
    const { status, headers, body } = await answer(request, method, path).catch((error: unknown): Reply =>
      error instanceof Refusal ? error : new Refusal(500, 'InternalError', String(error)),
    );
    calls.push(`${method} ${path} ${status}`);
    response.writeHead(status, {
      'odata-version': '4.0',
      ...(body && { 'content-type': 'application/json' }),
      ...headers,
    });
    response.end(body && JSON.stringify(body));
  }).listen(options.port ?? 0, address);
  await once(server, 'listening');
  const stop = async () => {
    server.closeAllConnections();
    await new Promise((resolve) => server.close(resolve));
  };
  return { address, port: (server.address() as AddressInfo).port, ca: cert, service, sessions, calls, stop };
}
