import type { Boot, Instance } from '../../guest/driver.ts';
import { SlipwayError } from '../../model/error.ts';
import { type Finding, machineSubject } from '../../model/finding.ts';
import { familyOf } from '../../util/cidr.ts';
import { WITH_VOLUME_TYPES } from './api.ts';
import { type Cloud, obtain, owned, persist, poll } from './cloud.ts';
import { allowsPairs, ensureFloatingIp, type Infrastructure } from './infrastructure.ts';
import { faultOf, instanceOf, machineOf, ownServers, portName } from './instances.ts';
import { Mismatch } from './lookup.ts';
import { failure } from './names.ts';
import { FLOATING_IPS, type Port, PORTS, type Server, SERVERS } from './resources.ts';
import type { Purpose } from './security.ts';
import { type Kin, type Shape, shapeOf } from './shape.ts';

/** Of its base64. */
const MAX_USER_DATA = 65_535;
const WAKE: Readonly<Record<string, string>> = {
  SHUTOFF: 'os-start',
  PAUSED: 'unpause',
  SUSPENDED: 'resume',
  SHELVED: 'unshelve',
  SHELVED_OFFLOADED: 'unshelve',
};
const PURPOSES: Readonly<Record<Kin['role'], readonly Purpose[]>> = {
  'control-plane': ['nodes', 'api'],
  etcd: ['nodes'],
  worker: ['nodes'],
  bastion: ['bastion'],
};

/** A server to have. What only a new one needs is asked for when it is made. */
export interface Order {
  readonly name: string;
  readonly kin: Kin;
  readonly identity?: string | undefined;
  readonly boot: Boot;
  infrastructure(): Promise<Infrastructure>;
  isPublic(infrastructure: Infrastructure): boolean;
  serverGroup?(): Promise<string | undefined>;
  zone?(): Promise<string | undefined>;
  addresses?(): Promise<(string | undefined)[]>;
}

async function ensurePorts(cloud: Cloud, order: Order, shape: Shape): Promise<Port[]> {
  const { home, securityGroups, shared } = await order.infrastructure();
  const { role } = order.kin;
  const addresses = await order.addresses?.();
  const pods =
    role === 'bastion' ? [] : cloud.context.cluster.spec.network.pods.filter((range) => familyOf(range) === 'ipv4');
  const pairs = [...pods, ...(shared && role === 'control-plane' ? [shared] : [])].map((ip_address) => ({
    ip_address,
  }));
  const security_groups = [
    ...new Set([...PURPOSES[role].flatMap((purpose) => securityGroups.get(purpose) ?? []), ...shape.securityGroups]),
  ];
  const ports: Port[] = [];
  for (const [index, link = home] of shape.links.entries()) {
    const fields = {
      name: portName(order.name, index),
      network_id: link.network.id,
      fixed_ips: [{ subnet_id: link.subnet.id, ip_address: addresses?.[index] }],
      // Nova applies no security group to a port that it did not make.
      ...(link.network.port_security_enabled !== false && { security_groups }),
      ...(index === 0 && pairs.length > 0 && (await allowsPairs(cloud, link)) && { allowed_address_pairs: pairs }),
    };
    ports.push(await obtain(cloud, PORTS, fields));
  }
  return ports;
}

function disksOf({ diskGiB, diskType, dataDisks = [] }: Kin['machine'], image: string): object {
  if (!diskGiB && dataDisks.length === 0) return { imageRef: image };
  const root = diskGiB
    ? { destination_type: 'volume', volume_size: diskGiB, volume_type: diskType }
    : { destination_type: 'local' };
  const disks = [
    { boot_index: 0, source_type: 'image', uuid: image, ...root },
    ...dataDisks.map(({ name, sizeGiB, type }) => ({
      boot_index: -1,
      source_type: 'blank',
      destination_type: 'volume',
      volume_size: sizeGiB,
      volume_type: type,
      tag: name,
    })),
  ];
  return {
    imageRef: diskGiB ? '' : image,
    block_device_mapping_v2: disks.map((disk) => ({ ...disk, delete_on_termination: true })),
  };
}

export const volumeTypesOf = ({ diskType, dataDisks = [] }: Kin['machine']): string[] =>
  [diskType, ...dataDisks.map(({ type }) => type)].filter((type) => type !== undefined);

async function create(cloud: Cloud, order: Order): Promise<string> {
  const { api, marks, settings, signal } = cloud;
  const { name, kin, boot } = order;
  const { machine } = kin;
  const user_data = Buffer.from(boot.userData).toString('base64');
  if (user_data.length > MAX_USER_DATA) {
    const message = `The user data of ${name} has ${user_data.length} characters in base64, and Nova takes ${MAX_USER_DATA}.`;
    throw failure(
      'USER_DATA_TOO_LARGE',
      message,
      "Give the group's os fewer users, keys or certificates.",
      machineSubject(name),
    );
  }
  const findings: Finding[] = [];
  const shape = await shapeOf(cloud, kin, findings);
  if (!shape) throw new Mismatch(findings[0] as Finding);
  const ports = await ensurePorts(cloud, order, shape);
  const group = shape.placement ?? (await order.serverGroup?.());
  const fields = {
    name,
    flavorRef: shape.flavor.id,
    ...disksOf(machine, shape.image.id),
    networks: ports.map(({ id }) => ({ port: id })),
    user_data,
    config_drive: machine.configDrive,
    key_name: settings.keyPair,
    availability_zone: await order.zone?.(),
    tags: [...new Set([marks.idTag, marks.nameTag, ...(machine.tags ?? [])])],
    metadata: machine.metadata,
  };
  cloud.progress('creating the server');
  const { id } = await api.create(SERVERS, fields, signal, {
    ...(group && { json: { 'os:scheduler_hints': { group } } }),
    ...(volumeTypesOf(machine).length > 0 && { microversion: WITH_VOLUME_TYPES }),
  });
  return id;
}

function failed(name: string, server: Server): SlipwayError {
  const reason = server.fault?.message.split('\n')[0]?.replace(/\.$/, '') ?? 'it gives no reason';
  const fix = /no valid host/i.test(reason)
    ? 'No hypervisor has room that the zone, the flavor and antiAffinity allow. Change one of them, then repeat the command.'
    : server['OS-SRV-USG:launched_at']
      ? `Try \`openstack server reboot --hard ${server.id}\`, or replace the machine with \`slipway machine replace\`.`
      : "Mend what it names, or ask the cloud's operator. Repeating the command makes the server anew.";
  return new SlipwayError(`Nova has put the server of ${name} in the state ERROR: ${reason}.`, {
    code: 'SERVER_FAILED',
    subject: machineSubject(name),
    evidence: faultOf(server),
    fix,
  });
}

/** Waits until Nova has finished with the server, and asks for the action that `next` names until it names none. */
async function drive(
  cloud: Cloud,
  { id, name }: Pick<Server, 'id' | 'name'>,
  next: (server: Server) => string | undefined,
): Promise<Server> {
  const { api, signal } = cloud;
  let server: Server | undefined;
  await poll(cloud, async () => {
    server = await api.get(SERVERS, id, signal);
    if (!server) return undefined;
    const busy = server['OS-EXT-STS:task_state'] ?? (server.status === 'BUILD' ? 'scheduling' : undefined);
    const action = busy ? undefined : next(server);
    if (action) {
      const request = { service: 'compute', path: `servers/${id}/action`, method: 'POST' } as const;
      await api.send(
        { ...request, json: { [action]: null }, purpose: `${action.replace('os-', '')} the server of ${name}` },
        signal,
      );
    }
    return (busy ?? action) && `the server is ${server.status}${busy ? `: ${busy}` : ''}`;
  });
  if (server) return server;
  throw failure(
    'MACHINE_MISSING',
    `The server ${id} of ${name} has been deleted.`,
    'Repeat the command.',
    machineSubject(name),
  );
}

export async function stopServer(cloud: Cloud, instance: Instance): Promise<void> {
  await drive(cloud, instance, ({ status }) => (status === 'ACTIVE' ? 'os-stop' : undefined));
}

export async function removeServer(cloud: Cloud, id: string): Promise<void> {
  const { api, marks, signal } = cloud;
  let isAsked = false;
  await poll(cloud, async () => {
    const server = await api.get(SERVERS, id, signal);
    if (!server?.tags.includes(marks.idTag)) return undefined;
    // Some clouds keep a deleted server for a while, and its ports with it.
    if (server.status === 'SOFT_DELETED' && !server['OS-EXT-STS:task_state']) {
      const request = { service: 'compute', path: `servers/${id}/action`, method: 'POST' } as const;
      await api.send(
        { ...request, json: { forceDelete: null }, accept: [404], purpose: `delete the server ${id}` },
        signal,
      );
    } else if (!server['OS-EXT-STS:task_state']?.endsWith('deleting')) {
      if (isAsked && server.status === 'ERROR') throw failed(server.name, server);
      await api.remove(SERVERS, id, signal);
      isAsked = true;
    }
    return `deleting the server ${server.name}`;
  });
}

/** Also those that a call without an answer has left. */
async function serversNamed(cloud: Cloud, name: string): Promise<Server[]> {
  const [servers, ports] = await Promise.all([ownServers(cloud), owned(cloud, PORTS)]);
  return servers.filter((server) => machineOf(server, ports) === name);
}

async function findOrCreate(cloud: Cloud, order: Order): Promise<Pick<Server, 'id' | 'name'>> {
  const { name, identity } = order;
  if (identity) return { id: identity, name };
  // One that an earlier run failed to build has never run, and so holds nothing.
  for (const server of await serversNamed(cloud, name))
    if (server.status === 'ERROR' && !server['OS-SRV-USG:launched_at']) await removeServer(cloud, server.id);
  return persist(cloud, async () => (await serversNamed(cloud, name))[0] ?? { id: await create(cloud, order), name });
}

export async function ensureServer(cloud: Cloud, order: Order): Promise<Instance> {
  const { name } = order;
  const server = await drive(cloud, await findOrCreate(cloud, order), ({ status }) => WAKE[status]);
  if (server.status === 'ERROR') throw failed(name, server);
  for (const { id } of await serversNamed(cloud, name)) if (id !== server.id) await removeServer(cloud, id);
  const ports = await owned(cloud, PORTS);
  const first = ports.find((port) => port.device_id === server.id && port.name === portName(name, 0));
  const infrastructure = await order.infrastructure();
  if (first && order.isPublic(infrastructure)) await ensureFloatingIp(cloud, infrastructure.site, first.id);
  return instanceOf(cloud, server, ports, await owned(cloud, FLOATING_IPS));
}
