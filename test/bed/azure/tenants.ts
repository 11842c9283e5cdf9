import type { BackedCluster } from '../backed/cluster.ts';
import { type FakeAzure, LOCATION } from './index.ts';

// What others than Slipway put in a subscription.

export const STANDARD_ADDRESS = { sku: { name: 'Standard' }, properties: { publicIPAllocationMethod: 'Static' } };

/** As the cloud controller serves one public and one internal Service of the cluster that it knows as `stem`. */
export async function addServices(azure: FakeAzure, group: string, stem: string): Promise<void> {
  const tags = { 'k8s-azure-cluster-name': stem, 'k8s-azure-service': 'default/web' };
  const id = await azure.add(group, `Microsoft.Network/publicIPAddresses/${stem}-a1`, { ...STANDARD_ADDRESS, tags });
  const balancer = azure.get('loadBalancers', stem);
  await azure.subscription.put(`${balancer.id}/frontendIPConfigurations/a1`, {
    properties: { publicIPAddress: { id } },
  });
  const subnet = { id: azure.all('virtualNetworks')[0]!.properties.subnets.at(-1).id };
  await azure.add(group, `Microsoft.Network/loadBalancers/${stem}-internal`, {
    sku: { name: 'Standard' },
    properties: { frontendIPConfigurations: [{ name: 'a2', properties: { subnet } }] },
  });
}

/** As the disk driver makes one for the claim default/orders. */
export const addVolume = (azure: FakeAzure, group: string): Promise<string> =>
  azure.add(group, 'Microsoft.Compute/disks/pvc-1', {
    tags: {
      'kubernetes.io-created-for-pv-name': 'pvc-1',
      'kubernetes.io-created-for-pvc-namespace': 'default',
      'kubernetes.io-created-for-pvc-name': 'orders',
    },
    properties: { diskSizeGB: 10, creationData: { createOption: 'Empty' } },
  });

/** The network `site` with 172.20.0.0/16, and these subnets' ranges by name. */
export const addNetwork = (
  azure: FakeAzure,
  group: string,
  subnets: Record<string, string>,
  more = {},
): Promise<string> =>
  azure.add(group, 'Microsoft.Network/virtualNetworks/site', {
    properties: {
      addressSpace: { addressPrefixes: ['172.20.0.0/16'] },
      subnets: Object.entries(subnets).map(([name, addressPrefix]) => ({
        name,
        properties: { addressPrefix, ...more },
      })),
    },
  });

export const addIdentity = (azure: FakeAzure, group: string, name: string): Promise<string> =>
  azure.add(group, `Microsoft.ManagedIdentity/userAssignedIdentities/${name}`);

/** What Cluster API's templates ask for. They have no field for a CA, so Node's variable names the fake's. */
export const templateVariables = (azure: FakeAzure, cluster: BackedCluster): NodeJS.ProcessEnv => ({
  NODE_EXTRA_CA_CERTS: cluster.put('ca.pem', azure.tls.ca),
  CLUSTER_NAME: cluster.name,
  KUBERNETES_VERSION: 'v1.34.3',
  CLUSTER_IDENTITY_NAME: 'identity',
  AZURE_LOCATION: LOCATION,
  AZURE_CLIENT_ID_USER_ASSIGNED_IDENTITY: azure.env.AZURE_CLIENT_ID,
  AZURE_CONTROL_PLANE_MACHINE_TYPE: 'Standard_D2s_v5',
  AZURE_NODE_MACHINE_TYPE: 'Standard_D4s_v5',
});
