import { type Group, endpointType } from '../../spec/schema.ts';
import { groupsOf, type NamedGroup } from '../../spec/groups.ts';
import { contains, familyOf, isAddress } from '../../util/cidr.ts';
import { type Cloud, owned } from './cloud.ts';
import { choose, find, findLink, type Link, linkOf, mismatch, type Naming } from './lookup.ts';
import {
  BALANCERS,
  FLOATING_IPS,
  type FloatingIp,
  type Network,
  NETWORKS,
  PORTS,
  type Router,
  ROUTERS,
  SUBNETS,
} from './resources.ts';

export const API_PORT = 6443;
export const SUBNET_KEY = 'openstack/subnet';
export const FRONT_KEY = 'openstack/front';
const DEFAULT_RANGE = '10.6.0.0/24';

/** What Slipway puts in front of the API. */
export interface Front {
  /** `port`: an address on the subnet is set aside, and the control planes pass it among themselves. */
  readonly kind: 'balancer' | 'port';
  /** On the subnet, if the spec chooses it. */
  readonly address?: string | undefined;
  readonly isPublic: boolean;
  /** A floating IP that the user brought. */
  readonly brought?: FloatingIp | undefined;
}

/** What the spec comes to in this cloud. Working it out changes nothing. */
export interface Site {
  /** The cluster's subnet, if the user brought it. */
  readonly borrowed?: Link | undefined;
  readonly range: string;
  readonly router?: Router | undefined;
  readonly external?: Network | undefined;
  readonly front?: Front | undefined;
}

const named = (name: string | undefined, field: string): Naming | undefined =>
  name === undefined ? undefined : { name, field };

export const pathOf = ({ role, name }: Pick<NamedGroup, 'role' | 'name'>): string =>
  role === 'worker' ? `spec.workers[${name}]` : role === 'etcd' ? 'spec.etcd' : 'spec.controlPlane';

export const madeGroups = ({ context }: Cloud): NamedGroup[] =>
  groupsOf(context.cluster.spec).filter(({ group }) => !group.hosts);

/** For each host that the user brought, its IPv4 address as far as the spec tells. */
export const hostAddresses = ({ context }: Cloud): (string | undefined)[] =>
  groupsOf(context.cluster.spec)
    .flatMap(({ group }) => group.hosts ?? [])
    .map(({ address, nodeAddresses = [address] }) =>
      nodeAddresses.find((each) => isAddress(each) && familyOf(each) === 'ipv4'),
    );

/** On a network of Slipway's own, a floating IP is the only way in, unless there is a jump host. */
export const isPublic = ({ settings }: Cloud, { borrowed }: Pick<Site, 'borrowed'>, { machine }: Group): boolean =>
  machine.publicAddress ??
  (!borrowed &&
    !machine.networks?.[0]?.name &&
    !machine.networks?.[0]?.subnet &&
    !settings.bastion &&
    !settings.ssh?.jump?.length);

async function subnetOfHosts(cloud: Cloud): Promise<Link> {
  const { api, signal } = cloud;
  for (const address of hostAddresses(cloud).filter((each) => each !== undefined)) {
    const [floating] = await api.list(FLOATING_IPS, { floating_ip_address: address }, signal);
    const ports = await api.list(
      PORTS,
      floating?.port_id ? { id: floating.port_id } : { fixed_ips: `ip_address=${address}` },
      signal,
    );
    const [port, ...others] = ports.filter(({ device_owner }) => device_owner.startsWith('compute:'));
    const fixed = port?.fixed_ips.find(
      ({ ip_address }) => ip_address === address || (floating && familyOf(ip_address) === 'ipv4'),
    );
    const subnet = fixed && others.length === 0 && (await api.get(SUBNETS, fixed.subnet_id, signal));
    if (subnet) return linkOf(cloud, subnet);
  }
  throw mismatch(
    'NETWORK_UNKNOWN',
    "No network is named, and the hosts' addresses do not tell which of the project's they are on.",
    'Name it in provider.openstack.network, or in the network of a group of workers.',
  );
}

/** The provider's, else that of the first group, else the hosts'. With none of them, Slipway makes one. */
async function borrowedLink(cloud: Cloud): Promise<Link | undefined> {
  const { settings, context, api, signal } = cloud;
  const given = await findLink(cloud, {
    network: named(settings.network, 'spec.provider.openstack.network'),
    subnet: named(settings.subnet, 'spec.provider.openstack.subnet'),
  });
  const pinned = context.recall(SUBNET_KEY);
  if (pinned && given && given.subnet.id !== pinned) {
    const message = `The cluster is on ${pinned === 'own' ? 'a subnet of its own' : `the subnet ${pinned}`}, and cannot move to ${given.subnet.cidr}.`;
    throw mismatch('NETWORK_CHANGED', message, 'Undo the change of provider.openstack.network or subnet.');
  }
  if (given || pinned === 'own') return given;
  const kept = pinned && (await api.get(SUBNETS, pinned, signal));
  if (kept) return linkOf(cloud, kept);
  const [first] = madeGroups(cloud);
  const [wanted] = first?.group.machine.networks ?? [];
  const field = `${first && pathOf(first)}.machine.networks[0]`;
  const ofGroup = await findLink(cloud, {
    network: named(wanted?.name, `${field}.name`),
    subnet: named(wanted?.subnet, `${field}.subnet`),
  });
  return ofGroup ?? (hostAddresses(cloud).length > 0 ? subnetOfHosts(cloud) : undefined);
}

async function frontOf(cloud: Cloud, range: string, borrowed: Link | undefined): Promise<Front | undefined> {
  const { api, settings, context, signal } = cloud;
  const { endpoint, controlPlane } = context.cluster.spec;
  const type = endpoint ? endpointType(endpoint) : 'provider';
  if (type === 'external' || (type === 'floating' && controlPlane.hosts)) return undefined;
  const wantsBalancer = settings.loadBalancer?.enabled ?? (await api.has('load-balancer', signal));
  const chosen = type === 'provider' && wantsBalancer ? 'balancer' : 'port';
  const pinned = context.recall(FRONT_KEY) as Front['kind'] | undefined;
  if (pinned && pinned !== chosen && settings.loadBalancer)
    throw mismatch(
      'ENDPOINT_CHANGED',
      'What stands in front of the API cannot be changed.',
      'Undo the change of loadBalancer.enabled.',
    );
  const kind = pinned ?? chosen;
  if (kind === 'balancer' && !(await api.has('load-balancer', signal))) {
    const fix = 'Set provider.openstack.loadBalancer.enabled to false, and the API gets a floating address.';
    throw mismatch('SERVICE_MISSING', 'The cloud has no load balancer service (Octavia) in this region.', fix);
  }
  const isReachable = borrowed?.network['router:external'] === true;
  const isPublic = type === 'provider' && !settings.loadBalancer?.internal && !isReachable;
  if (!endpoint) return { kind, isPublic };
  const { host } = endpoint;
  if (isAddress(host) && contains(range, host)) return { kind, address: host, isPublic: false };
  const [brought] = isAddress(host) ? await api.list(FLOATING_IPS, { floating_ip_address: host }, signal) : [];
  if (!brought || !isPublic) {
    const fix = brought
      ? 'For a floating IP, set endpoint.type to provider, and leave loadBalancer.internal out.'
      : 'Give one of those, or leave the endpoint out. For a load balancer of your own, set endpoint.type to external.';
    const message = `The endpoint ${host} is not an address of the subnet ${range}${brought ? '' : ', nor a floating IP of the project'}.`;
    throw mismatch('ENDPOINT_UNUSABLE', message, fix);
  }
  const ours =
    kind === 'port'
      ? (await owned(cloud, PORTS)).map(({ id }) => id)
      : (await owned(cloud, BALANCERS)).map(({ vip_port_id }) => vip_port_id);
  if (brought.port_id && !ours.includes(brought.port_id))
    throw mismatch(
      'FLOATING_ADDRESS_IN_USE',
      `The floating IP ${host} belongs to the port ${brought.port_id}.`,
      'Release it from that port, or choose another.',
    );
  return { kind, isPublic, brought };
}

async function routerOf(cloud: Cloud, borrowed: Link | undefined): Promise<Router | undefined> {
  const { api, settings, signal } = cloud;
  const naming = named(settings.router, 'spec.provider.openstack.router');
  const given = naming && (await find(cloud, ROUTERS, naming));
  if (!borrowed) return given;
  const ports = await api.list(PORTS, { fixed_ips: `subnet_id=${borrowed.subnet.id}` }, signal);
  const ids = ports
    .filter(({ device_owner }) => /^network:.*router.*interface/.test(device_owner))
    .map(({ device_id }) => device_id);
  if (given && !ids.includes(given.id)) {
    const message = `The router ${settings.router} has no interface on the subnet ${borrowed.subnet.cidr}.`;
    throw mismatch('ROUTER_UNATTACHED', message, 'Add one, or remove provider.openstack.router.');
  }
  return given ?? (ids[0] ? api.get(ROUTERS, ids[0], signal) : undefined);
}

async function externalOf(cloud: Cloud, router: Router | undefined, isNeeded: boolean): Promise<Network | undefined> {
  const all = await cloud.api.list(NETWORKS, { 'router:external': 'true' }, cloud.signal);
  const naming = named(cloud.settings.externalNetwork, 'spec.provider.openstack.externalNetwork');
  if (naming) return choose(all, 'external network', naming);
  const gateway = (router ?? (await owned(cloud, ROUTERS))[0])?.external_gateway_info?.network_id;
  const found = all.find(({ id }) => id === gateway) ?? (all.length === 1 ? all[0] : undefined);
  if (found || !isNeeded) return found;
  if (all.length === 0) {
    const fix =
      'Name an existing network in provider.openstack.network, set loadBalancer.internal, and ask for no publicAddress or bastion.';
    throw mismatch(
      'EXTERNAL_NETWORK_NOT_FOUND',
      'The project sees no external network, so it can have no floating IP.',
      fix,
    );
  }
  const fix = `Set provider.openstack.externalNetwork to one of: ${all.map(({ name, id }) => name || id).join(', ')}.`;
  throw mismatch('EXTERNAL_NETWORK_AMBIGUOUS', 'The project sees several external networks.', fix);
}

/** Nothing if all machines and the endpoint are the user's, so that nothing is made. */
export async function siteOf(cloud: Cloud): Promise<Site | undefined> {
  const { settings, context, api, signal } = cloud;
  const { endpoint } = context.cluster.spec;
  const groups = madeGroups(cloud);
  if (groups.length === 0 && !settings.bastion && endpoint && endpointType(endpoint) !== 'provider') return undefined;
  const borrowed = await borrowedLink(cloud);
  const range = borrowed?.subnet.cidr ?? settings.subnetRange ?? DEFAULT_RANGE;
  const [front, router] = await Promise.all([frontOf(cloud, range, borrowed), routerOf(cloud, borrowed)]);
  const floats =
    Boolean(front?.isPublic || settings.bastion) || groups.some(({ group }) => isPublic(cloud, { borrowed }, group));
  const external = await externalOf(cloud, router, floats || (!borrowed && !router));
  // Another project's routers cannot be seen.
  const isSeen = router !== undefined || borrowed?.network.project_id === (await api.session(signal)).project.id;
  if (floats && isSeen && router?.external_gateway_info?.network_id !== external?.id) {
    throw mismatch(
      'EXTERNAL_NETWORK_UNREACHABLE',
      `No router leads from the subnet ${range} to the external network ${external?.name}, so floating IPs cannot work.`,
      'Add such a router. Or set loadBalancer.internal, and ask for no publicAddress or bastion.',
    );
  }
  return { borrowed, range, router, external, front };
}
