import { randomBytes } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { quote } from '../../../src/host/quote.ts';
import { hostPort } from '../../../src/util/address.ts';
import { selfSigned } from '../../fixtures/webhook/certificate.ts';
import { ipv4, type Place } from './network.ts';

export interface Service {
  readonly address: string;
  readonly port: number;
  /** What the program has printed: one line or more for each request. */
  log(): Promise<string>;
}

export interface Proxy extends Service {
  readonly url: string;
}

export interface Registry extends Service {
  /** Address and port, as in an image's name. */
  readonly host: string;
  readonly url: string;
  readonly ca: string;
  readonly caFile: string;
  readonly username: string;
  readonly password: string;
  /** A second user, who has the same password backwards. */
  readonly successor: { readonly username: string; readonly password: string };
}

/** Runs a script in a container of the services image, and returns once the port listens. */
export type Launch = (name: string, place: Place, port: number, script: string) => Promise<Service>;

const write = (path: string, text: string): string => `printf '%s\\n' ${quote(text)} >${path}`;

export async function startProxy(launch: Launch): Promise<Proxy> {
  const config = write('/proxy.conf', 'Port 3128\nTimeout 600\nMaxClients 200\nLogLevel Connect');
  const service = await launch('proxy', { subnet: 0, number: 4 }, 3128, `${config}\nexec tinyproxy -d -c /proxy.conf`);
  return { ...service, url: `http://${service.address}:3128` };
}

export async function startRegistry(launch: Launch, directory: string): Promise<Registry> {
  const place = { subnet: 0, number: 5 };
  const { cert, key } = selfSigned(ipv4(place));
  const [username, password] = ['pusher', randomBytes(12).toString('hex')];
  const successor = { username: 'successor', password: [...password].toReversed().join('') };
  const config = {
    version: '0.1',
    storage: { filesystem: { rootdirectory: '/srv/registry' } },
    http: { addr: ':5000', tls: { certificate: '/tls.crt', key: '/tls.key' } },
    auth: { htpasswd: { realm: 'bed', path: '/htpasswd' } },
  };
  const script = [
    write('/tls.crt', cert),
    write('/tls.key', key),
    write('/registry.yml', JSON.stringify(config)),
    `htpasswd -Bbc /htpasswd ${username} ${password}`,
    `htpasswd -Bb /htpasswd ${successor.username} ${successor.password}`,
    'exec docker-registry serve /registry.yml',
  ];
  const service = await launch('registry', place, 5000, script.join('\n'));
  const caFile = join(directory, 'registry-ca.crt');
  await writeFile(caFile, cert);
  const host = `${service.address}:5000`;
  return { ...service, host, url: `https://${host}`, ca: cert, caFile, username, password, successor };
}

/** On the hosts' first subnet, so that it is behind the jump host too. */
export function startLoadBalancer(launch: Launch, backends: readonly string[], port: number): Promise<Service> {
  const config = `global
  maxconn 1000
  log stdout format raw local0
defaults
  mode tcp
  log global
  option redispatch 1
  timeout connect 1s
  timeout client 1h
  timeout server 1h
listen api
  bind :${port}
${backends.map((address, index) => `  server s${index} ${hostPort(address, port)} check inter 500ms rise 1 fall 2`).join('\n')}`;
  const script = `${write('/haproxy.cfg', config)}\nexec haproxy -db -f /haproxy.cfg`;
  return launch('balancer', { subnet: 1, number: 5 }, port, script);
}
