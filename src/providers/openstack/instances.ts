import type { Instance, Signs } from '../../guest/driver.ts';
import type { Evidence } from '../../model/finding.ts';
import { type Cloud, owned } from './cloud.ts';
import { bastionName, failure } from './names.ts';
import { FLOATING_IPS, type FloatingIp, type Port, PORTS, type Server, SERVERS } from './resources.ts';

const RUNNING = ['ACTIVE', 'REBOOT', 'HARD_REBOOT', 'MIGRATING', 'VERIFY_RESIZE', 'PASSWORD'];
const CONSOLE_LINES = 400;

export const portName = (machine: string, index: number): string => `${machine}/${index}`;
export const machineOfPort = ({ name }: Port): string | undefined => /^(.+)\/\d+$/.exec(name)?.[1];

const rank = ({ status, created, id }: Server): string => `${status === 'ERROR' ? 1 : 0} ${created} ${id}`;

/** The cluster's servers. Of two with one name, the one that Nova gave the port to comes first. */
export async function ownServers({ api, marks, signal }: Cloud): Promise<Server[]> {
  return (await api.list(SERVERS, { tags: marks.idTag }, signal))
    .filter(({ tags }) => tags.includes(marks.idTag))
    .toSorted((a, b) => rank(a).localeCompare(rank(b)));
}

/** A server keeps the name of its machine in its first port, so it may be renamed in the dashboard. */
export const machineOf = (server: Server, ports: readonly Port[]): string =>
  ports.flatMap((port) => (port.device_id === server.id && machineOfPort(port)) || [])[0] ?? server.name;

export function instanceOf(
  cloud: Cloud,
  server: Server,
  ports: readonly Port[],
  floatingIps: readonly FloatingIp[],
): Instance {
  const name = machineOf(server, ports);
  const attached = ports.filter(({ device_id }) => device_id === server.id);
  const first = attached.find((port) => port.name === portName(name, 0));
  const addresses = first?.fixed_ips.map(({ ip_address }) => ip_address) ?? [];
  const floating = floatingIps.find(({ port_id }) => first && port_id === first.id)?.floating_ip_address;
  const further = attached
    .filter((port) => port !== first)
    .flatMap(({ fixed_ips }) => fixed_ips.map(({ ip_address }) => ip_address));
  const aliases = [...further, ...(floating ? [floating] : [])];
  // From the bastion, only the address on the subnet is open.
  const isDialled = floating && (!cloud.settings.bastion || name === bastionName(cloud.marks));
  return {
    name,
    id: server.id,
    state: RUNNING.includes(server.status) ? 'running' : 'stopped',
    addresses,
    providerId: `openstack:///${server.id}`,
    ...(isDialled && { ssh: { host: floating, port: 22 } }),
    ...(aliases.length > 0 && { aliases }),
  };
}

export async function instancesOf(cloud: Cloud, servers: readonly Server[]): Promise<Instance[]> {
  if (servers.length === 0) return [];
  const [ports, floatingIps] = await Promise.all([owned(cloud, PORTS), owned(cloud, FLOATING_IPS)]);
  return servers
    .map((server) => instanceOf(cloud, server, ports, floatingIps))
    .filter(({ name }, index, all) => all.findIndex((other) => other.name === name) === index);
}

export const faultOf = ({ id, fault }: Server): Evidence[] =>
  fault ? [{ source: `Nova, fault of the server ${id}`, text: fault.message }] : [];

export async function inspect(cloud: Cloud, { id, name }: Instance): Promise<Instance & Signs> {
  const { api, signal } = cloud;
  const server = await api.get(SERVERS, id, signal);
  const [instance] = server ? await instancesOf(cloud, [server]) : [];
  if (!server || !instance)
    throw failure('MACHINE_MISSING', `The server ${id} of ${name} has been deleted.`, 'Repeat the command.', {
      kind: 'Machine',
      name,
    });
  const reply = await api.send(
    {
      service: 'compute',
      path: `servers/${id}/action`,
      method: 'POST',
      purpose: `show the console log of ${name}`,
      json: { 'os-getConsoleOutput': { length: CONSOLE_LINES } },
      repeatable: true,
      // It is forbidden, not there yet, or unknown to the hypervisor.
      accept: [403, 404, 409, 501],
    },
    signal,
  );
  const status = server.status === 'ACTIVE' ? [] : [{ source: `Nova, server ${id}`, text: `status ${server.status}` }];
  return {
    ...instance,
    console: reply.ok ? reply.json<{ output: string }>().output : undefined,
    evidence: [...status, ...faultOf(server)],
  };
}
