import { NETWORK, PUBLIC_PREFIX } from '../backed/index.ts';
import { Account, CINDER, GLANCE, KEYSTONE, NEUTRON, NOVA, REGION, SERVICES } from './operator.ts';

/** A plain member of one project, as Slipway's users are. */
export const USER = { name: 'deployer', password: 'a "pass" $word', project: 'platform' } as const;

const FLAVORS = {
  'm1.tiny': [1, 512, 1],
  'm1.small': [2, 2048, 20],
  'm1.medium': [2, 4096, 40],
  'v1.medium': [2, 4096, 0],
};

/** The services use each other's internal endpoints. Returns the ids of the public ones, by type. */
export async function writeCatalog(operator: Account): Promise<Record<string, string>> {
  const ids: Record<string, string> = {};
  for (const [type, url] of Object.entries(SERVICES)) {
    const service = await operator.make(`${KEYSTONE}/services`, 'service', { type, name: type });
    for (const kind of ['internal', 'public']) {
      const fields = { service_id: service.id, interface: kind, region_id: REGION, url };
      ids[type] = (await operator.make(`${KEYSTONE}/endpoints`, 'endpoint', fields)).id;
    }
  }
  return ids;
}

/** What an operator and the project's people have set up, under the names that the fake has. */
export async function furnish(operator: Account) {
  const project = await operator.make(`${KEYSTONE}/projects`, 'project', { name: USER.project });
  const { id } = await operator.make(`${KEYSTONE}/users`, 'user', { name: USER.name, password: USER.password });
  const [member] = await operator.list(`${KEYSTONE}/roles?name=member`, 'roles');
  const balancing = await operator.make(`${KEYSTONE}/roles`, 'role', { name: 'load-balancer_member' });
  for (const role of [member, balancing])
    await operator.call('PUT', `${KEYSTONE}/projects/${project.id}/users/${id}/roles/${role.id}`);

  for (const [name, [vcpus, ram, disk]] of Object.entries(FLAVORS))
    await operator.make(`${NOVA}/flavors`, 'flavor', { name, vcpus, ram, disk });
  for (const name of ['debian-13', 'appliance', 'draft']) {
    const fields = { name, visibility: 'public', disk_format: 'raw', container_format: 'bare', min_disk: 5 };
    const image = await operator.call('POST', `${GLANCE}/images`, fields);
    if (name !== 'draft') await operator.call('PUT', `${GLANCE}/images/${image.id}/file`, Buffer.alloc(2 ** 20));
  }
  await operator.make(`${CINDER}/types`, 'volume_type', { name: 'fast' });
  const external = await operator.make(`${NEUTRON}/networks`, 'network', { name: 'public', 'router:external': true });
  const range = { name: 'public', network_id: external.id, cidr: `${PUBLIC_PREFIX}0/24`, enable_dhcp: false };
  await operator.make(`${NEUTRON}/subnets`, 'subnet', { ...range, ip_version: 4 });

  const user = await Account.logIn(USER.name, USER.password, USER.project);
  const network = await user.make(`${NEUTRON}/networks`, 'network', { name: 'site' });
  const site = { name: 'site-v4', network_id: network.id, cidr: NETWORK.cidr, ip_version: 4 };
  const subnet = await user.make(`${NEUTRON}/subnets`, 'subnet', site);
  const edge = { name: 'edge', external_gateway_info: { network_id: external.id } };
  const router = await user.make(`${NEUTRON}/routers`, 'router', edge);
  await user.call('PUT', `${NEUTRON}/routers/${router.id}/add_router_interface`, { subnet_id: subnet.id });
  return { projectId: project.id as string, userId: id as string };
}
