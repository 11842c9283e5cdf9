import type { Instance } from '../../guest/driver.ts';
import { madeRequests } from '../../guest/requests.ts';
import { clusterSubject, type Finding } from '../../model/finding.ts';
import { mapLimit } from '../../util/concurrency.ts';
import { removeBalancer } from './balancer.ts';
import { type Cloud, owned, persist } from './cloud.ts';
import { machineOfPort, ownServers } from './instances.ts';
import { failure, warning } from './names.ts';
import {
  BALANCERS,
  FLOATING_IPS,
  type Kind,
  type LoadBalancer,
  NETWORKS,
  type Port,
  PORTS,
  type Resource,
  ROUTERS,
  SECURITY_GROUPS,
  SERVER_GROUPS,
  type ServerGroup,
  VOLUMES,
} from './resources.ts';
import { removeServer } from './servers.ts';

const SERVICE_PREFIX = 'kube_service_';
const VOLUME_CLUSTER = 'cinder.csi.openstack.org/cluster';

async function removeAll(cloud: Cloud, kind: Kind<unknown>, items: readonly Resource[]): Promise<void> {
  await mapLimit(items, 4, ({ id, name }) => {
    cloud.progress(`deleting the ${kind.noun} ${name || id}`);
    return persist(cloud, () => cloud.api.remove(kind, id, cloud.signal));
  });
}

export const ownServerGroups = async ({ api, marks, signal }: Cloud): Promise<ServerGroup[]> =>
  (await api.list(SERVER_GROUPS, {}, signal)).filter(({ name }) => name.startsWith(`${marks.unique}/`));

/** Ports outlive their server, be it deleted by Slipway or by hand. `isGone` picks the machines whose ports may go. */
export async function removePorts(cloud: Cloud, isGone: (machine: string) => boolean): Promise<void> {
  const [ports, servers] = [await owned(cloud, PORTS), await ownServers(cloud)];
  const doomed = ports.filter((port) => {
    const machine = machineOfPort(port);
    return machine && isGone(machine) && !servers.some(({ id, name }) => id === port.device_id || name === machine);
  });
  if (doomed.length === 0) return;
  // A floating IP whose port is gone no longer tells whose it was.
  const floatingIps = (await owned(cloud, FLOATING_IPS)).filter(({ port_id }) =>
    doomed.some(({ id }) => id === port_id),
  );
  await removeAll(cloud, FLOATING_IPS, floatingIps);
  await removeAll(cloud, PORTS, doomed);
}

export async function removeMachine(cloud: Cloud, { id, name }: Instance): Promise<void> {
  await removeServer(cloud, id);
  await removePorts(cloud, (machine) => machine === name);
  const staying = madeRequests(cloud.context).filter((request) => request.name !== name && !request.leaving);
  const unused = (await ownServerGroups(cloud)).filter(
    (group) => group.members.length === 0 && !staying.some(({ groupName }) => groupName === group.name.split('/')[1]),
  );
  await removeAll(cloud, SERVER_GROUPS, unused);
}

const portsOn = ({ api, signal }: Cloud, { id }: Resource): Promise<Port[]> =>
  api.list(PORTS, { network_id: id }, signal);

/** Those that the cloud controller made. One that the user runs knows the cluster by another name, so the subnet tells. */
async function serviceBalancers(cloud: Cloud): Promise<LoadBalancer[]> {
  const { api, marks, signal } = cloud;
  const vips = new Set<string>();
  for (const network of await owned(cloud, NETWORKS)) {
    const ports = await portsOn(cloud, network);
    const isShared = ports.some(
      (port) => port.device_owner.startsWith('compute:') && port.description !== marks.description,
    );
    if (!isShared) for (const { id } of ports) vips.add(id);
  }
  const isOurs = (name: string): boolean => name.startsWith(`${SERVICE_PREFIX}${marks.unique}_`);
  const all = await api.list(BALANCERS, { project_id: (await api.session(signal)).project.id }, signal);
  return all.filter(({ name, vip_port_id, tags = [] }) => {
    if (name.startsWith(SERVICE_PREFIX) && vips.has(vip_port_id)) return true;
    // Each Service that shares a load balancer tags it.
    return isOurs(name) && tags.filter((tag) => tag.startsWith(SERVICE_PREFIX)).every(isOurs);
  });
}

/** One that another cluster's controller made has been kept and brought along by the user, for the sake of its address. */
function isMadeFor({ name }: LoadBalancer, { description = '' }: Resource): boolean {
  const cluster = /^Floating IP for Kubernetes external service \S+ from cluster (.+)$/.exec(description)?.[1];
  return cluster !== undefined && name.startsWith(`${SERVICE_PREFIX}${cluster}_`);
}

async function removeBalancers(cloud: Cloud): Promise<void> {
  const { api, signal } = cloud;
  if (!(await api.has('load-balancer', signal))) return;
  await mapLimit([...(await owned(cloud, BALANCERS)), ...(await serviceBalancers(cloud))], 4, async (balancer) => {
    const { id, vip_port_id } = balancer;
    const attached = vip_port_id ? await api.list(FLOATING_IPS, { port_id: vip_port_id }, signal) : [];
    const made = attached.filter((floatingIp) => isMadeFor(balancer, floatingIp));
    await removeAll(cloud, FLOATING_IPS, made);
    await removeBalancer(cloud, id);
  });
}

/** The cloud controller makes a group for each Service, and puts it on the ports of all nodes, the user's hosts too. */
async function removeServiceGroups(cloud: Cloud): Promise<void> {
  const { api, marks, signal } = cloud;
  const query = { project_id: (await api.session(signal)).project.id };
  const groups = (await api.list(SECURITY_GROUPS, query, signal)).filter(
    ({ name, description }) => name.startsWith('lb-sg-') && description?.endsWith(` in cluster ${marks.unique}`),
  );
  for (const port of groups.length > 0 ? await api.list(PORTS, query, signal) : []) {
    const security_groups = port.security_groups.filter((id) => !groups.some((group) => group.id === id));
    if (security_groups.length < port.security_groups.length)
      await api.update(PORTS, port.id, { security_groups }, signal);
  }
  await removeAll(cloud, SECURITY_GROUPS, groups);
}

async function removeNetworks(cloud: Cloud): Promise<void> {
  const { api, signal } = cloud;
  const networks = await owned(cloud, NETWORKS);
  for (const network of networks) {
    const ports = await portsOn(cloud, network);
    const foreign = ports.filter(({ device_owner }) => !device_owner.startsWith('network:'));
    if (foreign.length > 0) {
      const list = foreign.map(({ id, device_owner, device_id }) =>
        device_id ? `${id} (${device_owner} ${device_id})` : id,
      );
      const message = `The cluster's network ${network.id} still has ports that Slipway did not make: ${list.join(', ')}.`;
      throw failure('NETWORK_IN_USE', message, 'Move or delete what they belong to, then repeat the command.');
    }
    for (const { device_id, fixed_ips } of ports.filter(({ device_owner }) => /router.*interface/.test(device_owner))) {
      const request = {
        service: 'network',
        path: `routers/${device_id}/remove_router_interface`,
        method: 'PUT',
      } as const;
      const json = { subnet_id: fixed_ips[0]?.subnet_id };
      await persist(cloud, () =>
        api.send({ ...request, json, accept: [404], purpose: 'detach the subnet from its router' }, signal),
      );
    }
  }
  await removeAll(cloud, ROUTERS, await owned(cloud, ROUTERS));
  await removeAll(cloud, NETWORKS, networks);
}

async function keptVolumes({ api, marks, signal }: Cloud): Promise<Finding[]> {
  const all = (await api.has('block-storage', signal)) ? await api.list(VOLUMES, {}, signal) : [];
  const kept = all.filter(({ metadata }) => metadata[VOLUME_CLUSTER] === marks.unique);
  if (kept.length === 0) return [];
  const list = kept.map(({ id, name, size }) => `${name} (${id}, ${size} GiB)`).join(', ');
  const fix = 'Delete those that you do not need with `openstack volume delete ID`.';
  return [
    warning(
      'VOLUMES_KEPT',
      `The volumes of the cluster's claims are kept: ${list}.`,
      fix,
      clusterSubject(marks.cluster),
    ),
  ];
}

/** Goes by the marks alone, so that it works whatever the spec says by now. */
export async function removeEverything(cloud: Cloud): Promise<Finding[]> {
  // The servers go first, or their cloud controller would make its load balancers again.
  await mapLimit(await ownServers(cloud), 8, ({ id }) => removeServer(cloud, id));
  await removeAll(cloud, FLOATING_IPS, await owned(cloud, FLOATING_IPS));
  await removeBalancers(cloud);
  await removeAll(cloud, PORTS, await owned(cloud, PORTS));
  await removeAll(cloud, SERVER_GROUPS, await ownServerGroups(cloud));
  await removeServiceGroups(cloud);
  await removeNetworks(cloud);
  await removeAll(cloud, SECURITY_GROUPS, await owned(cloud, SECURITY_GROUPS));
  return keptVolumes(cloud);
}
