import { addPort, MAKE } from './neutron.ts';
import type { State } from './state.ts';

/** Adds what the controllers leave in a project for a Service and a claim, named as their source names it. */
export function addServiceAndClaim(state: State, cluster: string, subnetName: string): void {
  const { rows } = state;
  const subnet = rows.subnets.find(({ name }) => name === subnetName)!;
  const name = `kube_service_${cluster}_shop_web`;
  const vip = addPort(state, { network_id: subnet.network_id, device_owner: 'Octavia' });
  state.add('loadbalancers', {
    name,
    tags: [name],
    vip_port_id: vip.id,
    listeners: [],
    pools: [],
    provisioning_status: 'ACTIVE',
  });
  MAKE.floatingip!(state, {
    description: `Floating IP for Kubernetes external service shop/web from cluster ${cluster}`,
    floating_network_id: rows.networks.find((network) => network['router:external'])!.id,
    port_id: vip.id,
  });
  const group = MAKE.security_group!(state, {
    name: 'lb-sg-0-shop-web',
    description: `Security Group for shop/web Service LoadBalancer in cluster ${cluster}`,
  });
  for (const port of rows.ports)
    if (port.network_id === subnet.network_id && port.device_owner.startsWith('compute:'))
      port.security_groups.push(group.id);
  state.add('volumes', { name: 'pvc-orders', size: 5, metadata: { 'cinder.csi.openstack.org/cluster': cluster } });
}
