import type { SecretRef } from '../../spec/schema.ts';
import { type Draft, unlessEmpty } from '../draft.ts';
import type { Field } from '../field.ts';
import type { Login } from './hosts.ts';
import { type CloudSpec, MACHINES } from './machines.ts';
import {
  controlPlaneOutput,
  firstOf,
  loseSetting,
  type Project,
  secretInCredentials,
  secretInManifest,
} from './project.ts';

type ConfigKey = 'cloudConfig' | 'csiConfig';

const configField = ({ credentials, manifest }: Project, key: ConfigKey): Field =>
  firstOf(credentials.get(key), manifest.at(`cloudProvider.${key}`));

export const configReference = (project: Project, key: ConfigKey): SecretRef | undefined =>
  secretInCredentials(project, key) ?? secretInManifest(project, project.manifest.at(`cloudProvider.${key}`));

function checkProvider(project: Project, name: string): void {
  const { manifest, credentials, input } = project;
  const provider = manifest.get('cloudProvider');
  const demand = (key: ConfigKey): void => {
    if (configField(project, key).filled || !project.hasManifest) return;
    const [says, fix] = [`is required for the ${name} provider`, 'Put it in the manifest or in the credentials file.'];
    if (input.companions.credentials) return provider.get(key).refuse(says, fix);
    const remark = {
      message: `cloudProvider.${key} ${says}.`,
      fix,
      location: provider.location,
      flags: ['--credentials', 'FILE'],
    };
    input.ledger.need({ code: 'CLOUD_CONFIG_MISSING', ...remark }, true);
  };
  if (credentials.get('cloudConfig').present && provider.get('cloudConfig').filled) {
    provider.get('cloudConfig').refuse('is in the credentials file too', 'Keep one of them.');
  }
  const noDrivers = provider.get('disableBundledCSIDrivers').boolean();
  if (['azure', 'openstack', 'vsphere'].includes(name)) demand('cloudConfig');
  if (name === 'vsphere' && project.version > 1 && !noDrivers) demand('csiConfig');
  const csi = configField(project, 'csiConfig');
  if (csi.filled && noDrivers) csi.refuse('is mutually exclusive with disableBundledCSIDrivers', 'Remove one of them.');
  else if (csi.filled && name !== 'vsphere') csi.refuse('is supported only for vSphere clusters', 'Remove it.');
  if (provider.get('external').boolean() && name === 'vmwareCloudDirector') {
    provider.get('external').refuse('is not supported for VMware Cloud Director clusters', 'Remove it.');
  }
  if (name === 'kubevirt' && !provider.at('kubevirt.infraNamespace').filled) {
    provider.at('kubevirt.infraNamespace').refuse('is required for the kubevirt provider', 'Name the namespace.');
  }
  const network = provider.at('hetzner.networkID').or(controlPlaneOutput(project).get('network_id'));
  if (name === 'hetzner' && manifest.at('controlPlane.nodeSets').filled && !network.filled) {
    provider.at('hetzner.networkID').refuse('is required for control planes that KubeOne makes', 'Name the network.');
  }
}

/** What the different files say of the cloud. */
interface Sources {
  /** A setting that every group of machines repeats. */
  shared(key: string): Field | undefined;
  /** The first of these keys in the cloud's configuration, which is INI, JSON or YAML. */
  configured(...keys: string[]): string | undefined;
  /** A name or an address from the credentials file. */
  setting(name: string): Field | undefined;
  /** Where KubeOne would find this credential. Left out where Slipway looks by default. */
  secret(name: string, isDefault?: boolean): SecretRef | undefined;
}

function sourcesOf(project: Project, specs: readonly CloudSpec[]): Sources {
  const config = configField(project, 'cloudConfig').peek() ?? '';
  return {
    shared(key) {
      const [first, ...others] = specs.map((spec) => spec.get(key).settle()).filter(({ filled }) => filled);
      for (const other of others.filter((each) => each.peek() !== first?.peek())) {
        other.lose(
          'shape',
          'it is one setting for the whole cluster, and an earlier group has another',
          'Make them the same.',
        );
      }
      return first;
    },
    configured: (...keys) =>
      keys
        .map((key) =>
          new RegExp(
            `(?:^|[{,[])[ \\t]*"?${key}"?[ \\t]*[=: ][ \\t]*(?:"([^"\\n]*)"|([^\\s"#;,=][^\\n#;,]*))`,
            'im',
          ).exec(config),
        )
        .map((match) => (match?.[1] ?? match?.[2])?.trim())
        .find((value) => value && !/\{\{|^<.*>$/.test(value)),
    setting: (name) => [project.credentials.get(name)].find(({ filled }) => filled),
    secret: (name, isDefault = true) => secretInCredentials(project, name) ?? (isDefault ? undefined : { env: name }),
  };
}

const isOn = (value: Field | string | undefined): true | undefined =>
  /^(1|true|yes)$/i.test(typeof value === 'object' ? (value.peek() ?? '') : (value ?? '')) || undefined;

type Settings = (sources: Sources, project: Project) => Record<string, Draft>;

const openstack: Settings = ({ shared, configured, setting, secret }) => ({
  authUrl: shared('identityEndpoint') ?? setting('OS_AUTH_URL') ?? configured('auth-url'),
  region: shared('region') ?? setting('OS_REGION_NAME') ?? configured('region'),
  project:
    ['projectID', 'projectName', 'tenantID', 'tenantName'].map(shared).find(Boolean) ??
    setting('OS_TENANT_ID') ??
    setting('OS_TENANT_NAME') ??
    configured('tenant-id', 'tenant-name'),
  domain: shared('domainName') ?? setting('OS_DOMAIN_NAME') ?? configured('domain-name'),
  username: secret('OS_USERNAME'),
  password: secret('OS_PASSWORD'),
  applicationCredentialId: secret('OS_APPLICATION_CREDENTIAL_ID'),
  applicationCredentialSecret: secret('OS_APPLICATION_CREDENTIAL_SECRET'),
  externalNetwork: shared('floatingIpPool'),
});

const vsphere: Settings = ({ shared, configured, setting, secret }) => ({
  server: (shared('vsphereURL')?.peek() ?? setting('VSPHERE_SERVER')?.peek() ?? configured('server', 'VirtualCenter'))
    ?.replace(/^https:\/\//, '')
    .replace(/\/(sdk)?$/, ''),
  username: secret('VSPHERE_USER', false),
  password: secret('VSPHERE_PASSWORD'),
  insecureSkipVerify: isOn(shared('allowInsecure') ?? configured('insecure-flag', 'insecureFlag')),
  datacenter: shared('datacenter') ?? configured('datacenter'),
  computeCluster: shared('cluster'),
  datastore: configured('default-datastore', 'datastore'),
  resourcePool: configured('resourcepool-path'),
  folder: configured('folder'),
  network: configured('public-network'),
});

const azure: Settings = ({ shared, configured, setting, secret }, { input }) => {
  const id = (key: string, name: string, other = key): Draft =>
    shared(key) ?? setting(name) ?? input.variable(name) ?? configured(other);
  const named = (key: string, other = key): Draft => shared(key) ?? configured(other);
  return {
    subscriptionId: id('subscriptionID', 'ARM_SUBSCRIPTION_ID'),
    tenantId: id('tenantID', 'ARM_TENANT_ID'),
    clientId: id('clientID', 'ARM_CLIENT_ID', 'aadClientId'),
    clientSecret: secret('ARM_CLIENT_SECRET', false),
    location: named('location'),
    resourceGroup: named('resourceGroup'),
    network: named('vnetName'),
    networkResourceGroup: named('vnetResourceGroup'),
    workerSubnet: unlessEmpty({
      name: configured('subnetName'),
      securityGroup: configured('securityGroupName'),
      routeTable: named('routeTableName'),
    }),
  };
};

const vmwareCloudDirector: Settings = ({ shared, setting, secret }, project) => {
  const vApp = firstOf(
    controlPlaneOutput(project).get('vapp_name'),
    project.manifest.at('cloudProvider.vmwareCloudDirector.vApp'),
  );
  const ofMachines = shared('vapp');
  if (vApp.filled && ofMachines?.peek() !== vApp.peek())
    ofMachines?.lose('shape', "all machines are in the cluster's vApp");
  return {
    server: shared('url') ?? setting('VCD_URL'),
    username: secret('VCD_USER'),
    password: secret('VCD_PASSWORD'),
    apiToken: secret('VCD_API_TOKEN'),
    insecureSkipVerify: isOn(shared('allowInsecure')) ?? isOn(setting('VCD_ALLOW_UNVERIFIED_SSL')),
    org: shared('organization') ?? setting('VCD_ORG'),
    vdc: shared('vdc') ?? setting('VCD_VDC'),
    vApp: vApp.filled ? vApp : ofMachines,
    // KubeOne has no cloud controller for it.
    cloudController: false,
  };
};

const SETTINGS: Readonly<Record<string, Settings>> = { openstack, vsphere, azure, vmwareCloudDirector };

/** Only a configuration that is complete as it stands can be handed to the cloud controller. */
function cloudConfigOf(project: Project, name: string): Draft {
  const field = configField(project, 'cloudConfig');
  configField(project, 'csiConfig').lose(
    'minor',
    "the driver's settings are derived from the provider's",
    'Check those in `slipway convert`.',
  );
  if (field.filled && ['openstack', 'azure'].includes(name) && !field.peek()?.includes('{{')) {
    return field.as(configReference(project, 'cloudConfig'));
  }
  field.lose(
    'minor',
    'only its addresses and names are read, and the rest is derived',
    'Check the provider in `slipway convert`.',
  );
  return undefined;
}

export interface CloudParts {
  readonly specs: readonly CloudSpec[];
  readonly login: Login | undefined;
  readonly ca: Draft;
  /** The entry for KubeOne's default-storage-class. */
  readonly storageClass: Field | undefined;
  /** The user's own copies of KubeOne's add-ons. */
  readonly replaced: ReadonlySet<string>;
}

export function providerOf(project: Project, { specs, login, ca, storageClass, replaced }: CloudParts): Draft {
  const { cloud, manifest } = project;
  const provider = manifest.get('cloudProvider');
  if (cloud) checkProvider(project, cloud.name);
  const settings = cloud && MACHINES.has(cloud.name) ? SETTINGS[cloud.name] : undefined;
  if (!cloud || !settings) {
    if (cloud && cloud.name !== 'none') {
      for (const field of [provider, controlPlaneOutput(project).get('network_id')]) field.settle();
      const why = `Slipway has no provider for ${cloud.name}, so the hosts are reached by SSH, with no cloud controller or storage driver`;
      loseSetting(project, cloud.field, 'shape', why, "Install the cloud's own as add-ons.");
    }
    storageClass?.lose('minor', 'there is no storage driver for it to use', 'Add a StorageClass of your own.');
    return { ssh: {} };
  }
  for (const key of [
    'username',
    'password',
    'apiToken',
    'clientSecret',
    'applicationCredentialID',
    'applicationCredentialSecret',
  ]) {
    for (const spec of specs)
      spec.get(key).lose('minor', 'the cluster has one login', 'Give it in the credentials file or the environment.');
  }
  provider
    .get('secretProviderClassName')
    .lose('security', "the cloud's credentials are kept in a Secret, not in a secrets store");
  provider
    .at('openstack.controlPlane')
    .lose('shape', 'Slipway makes a load balancer of its own', 'Give its address as apiEndpoint.host.');
  const profile = firstOf(
    controlPlaneOutput(project).get('storage_profile'),
    provider.at('vmwareCloudDirector.storageProfile'),
  );
  const has = (prefix: string): boolean => [...replaced].some((name) => name.startsWith(prefix));
  const own = {
    ...settings(sourcesOf(project, specs), project),
    ...(cloud.name !== 'azure' && { ca }),
    ...(has('ccm-') && { cloudController: false }),
    ssh: login,
    cloudConfig: cloudConfigOf(project, cloud.name),
    csi: {
      enabled: !provider.get('disableBundledCSIDrivers').boolean() && !has('csi-'),
      defaultClass: storageClass !== undefined,
      diskType: storageClass ? firstOf(storageClass.at('params.storageProfile'), profile) : profile,
    },
  };
  return { [cloud.name.replace('vmwareCloudD', 'cloudD')]: cloud.field.as(own) };
}
