import type { KubeObject } from '../../kube/objects.ts';
import type { Finding } from '../../model/finding.ts';
import { lastPart, type Layout } from './layout.ts';
import { principalOf } from './login.ts';
import { error, FIELD, warning } from './settings.ts';
import { securityGroupId, type Site } from './site.ts';

export const CONFIG_KEY = 'cloud-config';

/** The control planes' managed identity if they have one, since then no secret is kept in the cluster. */
async function loginOf({ context, settings }: Layout): Promise<object | undefined> {
  const { identity } = context.cluster.spec.controlPlane.machine;
  const { tenantId, clientId, secret } = await principalOf(context, settings);
  if (identity)
    return {
      tenantId,
      useManagedIdentityExtension: true,
      ...(identity !== 'system' && { userAssignedIdentityID: identity }),
    };
  return secret ? { tenantId, aadClientId: clientId, aadClientSecret: secret } : undefined;
}

/** Whether the cloud controller and the disk driver will be able to log in. */
export async function checkCloudLogin(layout: Layout): Promise<Finding[]> {
  const { cloudController = true, csi, cloudConfig } = layout.settings.spec;
  if (cloudConfig || (cloudController !== true && csi?.enabled === false)) return [];
  const subject = { kind: 'Addon', name: cloudController === true ? 'cloud-controller' : 'csi' };
  if (layout.context.cluster.spec.controlPlane.machine.identity === 'system') {
    const message = "The control planes' own identities have no role, and the cloud controller logs in with them.";
    return [
      warning(
        'CLOUD_LOGIN_UNASSIGNED',
        message,
        'Give each a role once it exists, or use an identity of your own.',
        subject,
      ),
    ];
  }
  if (await loginOf(layout)) return [];
  return [
    error(
      'CLOUD_LOGIN_MISSING',
      'The cloud controller and the disk driver have no way to log in to Azure.',
      `Set controlPlane.machine.identity to a managed identity, export AZURE_CLIENT_SECRET, or give ${FIELD}.cloudConfig.`,
      subject,
    ),
  ];
}

async function derivedConfig(layout: Layout, site: Site): Promise<string> {
  const { cloud, subscription, group, location } = layout.settings;
  const guard = securityGroupId(layout, site, layout.workerSubnet);
  const config = {
    cloud: cloud.name,
    ...(await loginOf(layout)),
    subscriptionId: subscription,
    resourceGroup: group,
    location,
    vnetName: layout.network.name,
    vnetResourceGroup: layout.network.group,
    subnetName: layout.workerSubnet.name,
    securityGroupName: lastPart(guard),
    securityGroupResourceGroup: guard.split('/')[4],
    vmType: 'vmss',
    enableVmssFlexNodes: true,
    loadBalancerSku: 'Standard',
    // The way out is the NAT gateway.
    disableOutboundSNAT: true,
    useInstanceMetadata: true,
  };
  return JSON.stringify(config, undefined, 2);
}

export async function configSecret(layout: Layout, site: Site, name: string): Promise<KubeObject> {
  const { cloudConfig } = layout.settings.spec;
  const text = await (cloudConfig ? layout.context.secret(cloudConfig) : derivedConfig(layout, site));
  const data = { [CONFIG_KEY]: Buffer.from(text).toString('base64') };
  return { apiVersion: 'v1', kind: 'Secret', metadata: { name, namespace: 'kube-system' }, type: 'Opaque', data };
}
