import type { Network } from '../../guest/driver.ts';
import { ensureBalancer } from './balancer.ts';
import { type Cloud, intend, obtain, owned, persist } from './cloud.ts';
import { type Link, mismatch } from './lookup.ts';
import { FLOATING_IPS, type FloatingIp, NETWORKS, PORTS, ROUTERS, SUBNETS } from './resources.ts';
import { ensureSecurityGroups, type Purpose } from './security.ts';
import { API_PORT, type Front, FRONT_KEY, hostAddresses, madeGroups, type Site, SUBNET_KEY } from './site.ts';

const ADDRESS_KEY = 'openstack/address';
const PUBLISHED_KEY = 'openstack/published';

/** What machines are plugged into. */
export interface Infrastructure {
  readonly site: Site;
  readonly home: Link;
  readonly securityGroups: ReadonlyMap<Purpose, string>;
  /** The address that the control planes pass among themselves. */
  readonly shared: string | undefined;
  readonly network: Network;
}

async function keep({ context, looking }: Cloud, key: string, value: string): Promise<void> {
  if (!looking && context.recall(key) !== value) await context.remember(key, value);
}

/** By default, Neutron lets only a network's owner give a port further addresses. */
export async function allowsPairs({ api, signal }: Cloud, { network }: Link): Promise<boolean> {
  return network.port_security_enabled !== false && network.project_id === (await api.session(signal)).project.id;
}

async function ensureOwnLink(cloud: Cloud, site: Site): Promise<Link> {
  const { api, marks, settings, signal } = cloud;
  const name = marks.cluster;
  const network = await obtain(cloud, NETWORKS, { name });
  const dns_nameservers = settings.nameservers ?? [];
  const subnet = await obtain(cloud, SUBNETS, {
    name,
    network_id: network.id,
    ip_version: 4,
    cidr: site.range,
    dns_nameservers,
  });
  if (subnet.cidr !== site.range)
    throw mismatch(
      'NETWORK_CHANGED',
      `The cluster's subnet is ${subnet.cidr}, and cannot become ${site.range}.`,
      'Undo the change of subnetRange.',
    );
  if (subnet.dns_nameservers.join() !== dns_nameservers.join()) {
    intend(cloud, "changing the subnet's name servers");
    await api.update(SUBNETS, subnet.id, { dns_nameservers }, signal);
  }
  const router =
    site.router ?? (await obtain(cloud, ROUTERS, { name, external_gateway_info: { network_id: site.external?.id } }));
  await persist(cloud, async () => {
    if ((await api.list(PORTS, { device_id: router.id, network_id: network.id }, signal)).length > 0) return;
    intend(cloud, `attaching the subnet to the router ${router.name}`);
    const request = { service: 'network', path: `routers/${router.id}/add_router_interface`, method: 'PUT' } as const;
    // Though a PUT, it is refused the second time.
    await api.send(
      { ...request, json: { subnet_id: subnet.id }, repeatable: false, purpose: 'attach the subnet to the router' },
      signal,
    );
  });
  return { network, subnet };
}

export function ensureFloatingIp(cloud: Cloud, { external }: Site, port_id: string): Promise<FloatingIp> {
  return obtain(
    cloud,
    FLOATING_IPS,
    { floating_network_id: external?.id, port_id },
    (each) => each.port_id === port_id,
  );
}

/** The API's floating IP outlives a load balancer that is made anew, since it stands in every kubeconfig. */
async function publish(cloud: Cloud, site: Site, front: Front, port_id: string): Promise<string> {
  const known = cloud.context.recall(PUBLISHED_KEY);
  const existing =
    front.brought ?? (await owned(cloud, FLOATING_IPS)).find((each) => each.floating_ip_address === known);
  if (existing && existing.port_id !== port_id) {
    intend(cloud, `attaching the floating IP ${existing.floating_ip_address}`);
    await cloud.api.update(FLOATING_IPS, existing.id, { port_id }, cloud.signal);
  }
  const { floating_ip_address } = existing ?? (await ensureFloatingIp(cloud, site, port_id));
  await keep(cloud, PUBLISHED_KEY, floating_ip_address);
  return floating_ip_address;
}

async function ensureFront(
  cloud: Cloud,
  site: Site,
  front: Front,
  { network, subnet }: Link,
): Promise<Omit<Network, 'routesPodTraffic'>> {
  await keep(cloud, FRONT_KEY, front.kind);
  const wanted = front.address ?? cloud.context.recall(ADDRESS_KEY);
  let portId: string;
  let host: string;
  if (front.kind === 'balancer')
    ({ vip_port_id: portId, vip_address: host } = await ensureBalancer(cloud, subnet, wanted));
  else {
    // No server has this port. It keeps the address from being handed out, and a floating IP can point at it.
    const fixed_ips = [{ subnet_id: subnet.id, ip_address: wanted }];
    const port = await obtain(cloud, PORTS, {
      name: `${cloud.marks.cluster}-api`,
      network_id: network.id,
      fixed_ips,
      security_groups: [],
    });
    [portId, host] = [port.id, port.fixed_ips[0]?.ip_address ?? ''];
  }
  await keep(cloud, ADDRESS_KEY, host);
  const port = cloud.context.cluster.spec.endpoint?.port ?? API_PORT;
  return {
    // The nodes stay inside the subnet, so that narrow ranges cannot shut them out.
    endpoint: { host, port },
    ...(front.kind === 'port' && { floating: true }),
    ...(front.isPublic && { published: { host: await publish(cloud, site, front, portId), port } }),
  };
}

export async function ensureInfrastructure(cloud: Cloud, site: Site): Promise<Infrastructure> {
  await keep(cloud, SUBNET_KEY, site.borrowed?.subnet.id ?? 'own');
  const home = site.borrowed ?? (await ensureOwnLink(cloud, site));
  const securityGroups = await ensureSecurityGroups(cloud, site);
  const front = site.front && (await ensureFront(cloud, site, site.front, home));
  // The hosts' ports are not Slipway's to open, and routes lead only across one subnet.
  const isOneSubnet = madeGroups(cloud).every(({ group }) => {
    const { name = home.network.id, subnet = home.subnet.id } = group.machine.networks?.[0] ?? {};
    return [home.network.id, home.network.name].includes(name) && [home.subnet.id, home.subnet.name].includes(subnet);
  });
  const routesPodTraffic = isOneSubnet && hostAddresses(cloud).length === 0 && (await allowsPairs(cloud, home));
  return {
    site,
    home,
    securityGroups,
    shared: front?.floating ? front.endpoint?.host : undefined,
    network: { ...front, routesPodTraffic },
  };
}
