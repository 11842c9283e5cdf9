// A strict fake of Keystone, Nova, Glance, Neutron, Octavia and Cinder. It refuses the fields that it does not know.
import { once } from 'node:events';
import * as http from 'node:http';
import * as https from 'node:https';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { type Backing, NETWORK, PUBLIC_PREFIX, serverCertificate } from '../backed/index.ts';
import { hypervisorOf } from './hypervisor.ts';
import { APPLICATION, keystone, REGION, USER } from './keystone.ts';
import { attachRouter, MAKE, neutron } from './neutron.ts';
import { nova } from './nova.ts';
import { octavia } from './octavia.ts';
import { type Answer, OPERATOR, PROJECT, Refusal, refuse, type Route, type Row, State } from './state.ts';
import { cinder, glance } from './storage.ts';

export { CLIENT } from './hypervisor.ts';
export { APPLICATION, REGION, USER } from './keystone.ts';
export { PROJECT } from './state.ts';

export const MACHINE = { image: 'debian-13', size: 'm1.medium' } as const;

export interface Options {
  readonly backing?: Backing;
  /** Types to leave out of the catalog. */
  readonly without?: readonly string[];
  /** What the catalog says in place of a service's true path, or with `undefined` that it leaves a service out. */
  readonly listed?: Readonly<Record<string, string | undefined>>;
  readonly pageSize?: number;
  /** HTTP, which is much quicker where a test opens many clients. */
  readonly plain?: boolean;
}

const ROOTS: Record<string, string> = {
  identity: '/identity',
  compute: '/compute/v2.1',
  network: '/network',
  image: '/image',
  'load-balancer': '/load-balancer',
  volumev3: `/volume/v3/${PROJECT.id}`,
};

function wrap(service: string | undefined, { status: code, type, message }: Refusal): unknown {
  if (service === 'network') return { NeutronError: { type, message, detail: '' } };
  if (service === 'load-balancer') return { faultcode: 'Client', faultstring: message, debuginfo: null };
  if (service === 'image') return { message, code: `${code} ${type}`, title: type };
  return service === 'identity' || code === 401
    ? { error: { code, title: type, message } }
    : { [type]: { code, message } };
}

/** What an operator and the project's people have set up. */
function furnish(state: State): void {
  const make = (kind: string, fields: Row) => MAKE[kind]!(state, fields);
  const external = make('network', { name: 'public', 'router:external': true, project_id: OPERATOR });
  make('subnet', { name: 'public', network_id: external.id, cidr: `${PUBLIC_PREFIX}0/24`, project_id: OPERATOR });
  const network = make('network', { name: 'site' });
  const subnet = make('subnet', { name: 'site-v4', network_id: network.id, cidr: NETWORK.cidr });
  attachRouter(state, make('router', { name: 'edge', external_gateway_info: { network_id: external.id } }), subnet);
  make('security_group', { name: 'default' });
  const flavors = {
    'm1.tiny': [1, 512, 1],
    'm1.small': [1, 2048, 20],
    'm1.medium': [2, 4096, 40],
    'v1.medium': [2, 4096, 0],
  };
  for (const [name, [vcpus, ram, disk]] of Object.entries(flavors)) state.add('flavors', { name, vcpus, ram, disk });
  for (const fields of [
    { name: MACHINE.image },
    { name: 'appliance', guest: 'ignores-user-data' },
    { name: 'draft', status: 'queued' },
  ])
    state.add('images', { status: 'active', min_disk: 5, min_ram: 0, project_id: OPERATOR, ...fields });
}

let certificate: ReturnType<typeof serverCertificate> | undefined;

export async function startOpenStack({
  backing,
  without = [],
  listed = {},
  pageSize = 2,
  plain = false,
}: Options = {}) {
  const state = new State(pageSize);
  furnish(state);
  if (backing) state.hypervisor = hypervisorOf(state, backing);
  const tokens = new Set<string>();
  const catalog = Object.fromEntries(Object.entries(ROOTS).filter(([type]) => !without.includes(type)));
  const routes: Record<string, Route[]> = {
    identity: keystone(state, tokens, { ...catalog, ...listed }),
    compute: nova(state),
    network: neutron(state),
    image: glance(state),
    'load-balancer': octavia(state),
    volumev3: cinder(state),
  };
  /** Those that could change something, as "POST /network/v2.0/ports". */
  const writes: string[] = [];

  async function answer(request: http.IncomingMessage, url: URL, service: string | undefined): Promise<Answer> {
    const { method = '', headers } = request;
    const sent = await text(request);
    if (!service) refuse(404, 'itemNotFound', 'The resource could not be found.');
    if (service !== 'identity' && !tokens.has(String(headers['x-auth-token'])))
      refuse(401, 'Unauthorized', 'The request you have made requires authentication.');
    if (sent && headers['content-type'] !== 'application/json') refuse(415, 'badMediaType', 'Unsupported Content-Type');
    const microversion = Number(/^compute 2\.(\d+)$/.exec(String(headers['openstack-api-version']))?.[1] ?? 1);
    if (service === 'compute' && microversion > state.maxMicroversion)
      refuse(
        406,
        'computeFault',
        `Version 2.${microversion} is not supported by the API. Minimum is 2.1 and maximum is 2.${state.maxMicroversion}.`,
      );
    const path = url.pathname.slice(ROOTS[service]!.length);
    const [, pattern, handle] =
      routes[service]!.find(([verb, pattern]) => verb === method && pattern.test(path)) ??
      refuse(404, 'itemNotFound', 'The resource could not be found.');
    const isWrite = method !== 'GET' && service !== 'identity' && !sent.includes('os-getConsoleOutput');
    if (isWrite) writes.push(`${method} ${url.pathname}`);
    const call = { method, path, query: url.searchParams, body: sent ? JSON.parse(sent) : undefined, microversion };
    const result = await handle(call, ...pattern.exec(path)!.slice(1));
    if (isWrite && service === 'network') await state.hypervisor?.rewire();
    return result;
  }

  const tls = (certificate ??= serverCertificate());
  const server = plain ? http.createServer() : https.createServer(tls);
  server.on('request', async (request, response) => {
    const url = new URL(request.url!, state.url);
    const service = Object.keys(catalog).find((type) => url.pathname.startsWith(`${ROOTS[type]}/`));
    const [status, body, headers] = await answer(request, url, service).catch((error): Answer => {
      if (error instanceof Refusal) return [error.status, wrap(service, error)];
      if (!request.readableAborted) state.crashes.push(error);
      return [500];
    });
    response.writeHead(status, { ...(body !== undefined && { 'content-type': 'application/json' }), ...headers });
    response.end(JSON.stringify(body));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  state.url = `${plain ? 'http' : 'https'}://127.0.0.1:${(server.address() as AddressInfo).port}`;

  const list = () =>
    Object.entries(state.rows).flatMap(([table, rows]) =>
      rows.map(({ id, name }) => ({ id, line: `${table} ${name}`.trim() })),
    );
  let furniture = new Set(list().map(({ id }) => id));
  return {
    /** Its `url` is the one that the catalog gives, and may be set to a proxy's. */
    state,
    tls,
    writes,
    /** For `spec.provider.openstack`. */
    settings: () => ({ authUrl: `${state.url}/identity`, ...(!plain && { ca: tls.ca }) }),
    env: { OS_APPLICATION_CREDENTIAL_ID: APPLICATION.id, OS_APPLICATION_CREDENTIAL_SECRET: APPLICATION.secret },
    passwordEnv: {
      OS_USERNAME: USER.name,
      OS_PASSWORD: USER.password,
      OS_PROJECT_NAME: PROJECT.name,
      OS_REGION_NAME: REGION,
    },
    /** All that was not there from the start, as "ports alpha-cp-1/0". */
    inventory: () =>
      list()
        .flatMap(({ id, line }) => (furniture.has(id) ? [] : [line]))
        .toSorted(),
    /** What is there now counts as there from the start. */
    settle: () => void (furniture = new Set(list().map(({ id }) => id))),
    expireSessions: () => tokens.clear(),
    async stop(): Promise<void> {
      server.closeAllConnections();
      await new Promise((resolve) => server.close(resolve));
      await state.settled();
      if (state.crashes.length > 0) throw state.crashes[0];
    },
  };
}

export type FakeOpenStack = Awaited<ReturnType<typeof startOpenStack>>;
