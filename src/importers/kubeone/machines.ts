import { type Draft, some } from '../draft.ts';
import type { Field } from '../field.ts';

/** A `cloudProviderSpec` of machine-controller, with references to other objects followed. */
export interface CloudSpec {
  get(key: string): Field;
  list(key: string): Field[];
}

export interface Placement {
  readonly machine: Record<string, Draft>;
  readonly zones?: Draft;
}

/** Zero means "not set". */
const amount = (field: Field): Draft => field.as(field.integer() || undefined);
const when = (field: Field, value: Draft): Draft => (field.boolean() ? field.as(value) : undefined);

function networksOf(spec: CloudSpec, single: string, subnet?: Field): Draft {
  const names = [spec.get(single), ...spec.list('networks')].filter(({ filled }) => filled);
  if (names.length === 0 && subnet?.filled) return [{ subnet }];
  return some(names.map((name, index) => ({ name, subnet: index === 0 ? subnet : undefined })));
}

function openstack(spec: CloudSpec): Placement {
  const { get, list } = spec;
  if (get('disablePortSecurity').boolean()) get('disablePortSecurity').lose('minor', 'port security stays on');
  return {
    zones: get('availabilityZone').filled ? [get('availabilityZone')] : undefined,
    machine: {
      image: get('image'),
      size: get('flavor'),
      securityGroups: some(list('securityGroups')),
      networks: networksOf(spec, 'network', get('subnet')),
      publicAddress: get('floatingIpPool').filled || undefined,
      diskGiB: amount(get('rootDiskSizeGB')),
      diskType: get('rootDiskVolumeType'),
      placement: get('serverGroup'),
      configDrive: get('configDrive').boolean(),
      metadata: get('tags'),
    },
  };
}

const vsphere = (spec: CloudSpec, { get, list } = spec): Placement => ({
  machine: {
    image: get('templateVMName'),
    cpus: amount(get('cpus')),
    memoryMiB: amount(get('memoryMB')),
    diskGiB: amount(get('diskSizeGB')),
    networks: networksOf(spec, 'vmNetName'),
    datastore: get('datastore').or(get('datastoreCluster')),
    resourcePool: get('resourcePool'),
    folder: get('folder'),
    placement: get('vmGroup'),
    antiAffinity: when(get('vmAntiAffinity'), 'preferred'),
    tags: some(list('tags').map((tag) => tag.settle().get('id').or(tag.get('name')))),
  },
});

function azure({ get, list }: CloudSpec): Placement {
  const reference = get('imageReference');
  const urn = ['publisher', 'offer', 'sku', 'version'].map((part) => reference.get(part).text() ?? 'latest').join(':');
  const dataDisk = { sizeGiB: get('dataDiskSize').integer(), type: get('dataDiskSKU') };
  get('securityProfile').lose('security', 'Slipway cannot ask for trusted launch or encryption at the host');
  for (const key of ['loadBalancerSku', 'publicIPSKU'])
    if (/^standard$/i.test(get(key).peek() ?? '')) get(key).settle();
  return {
    zones: some(list('zones')),
    machine: {
      image: get('imageID').filled ? get('imageID') : reference.filled ? reference.as(urn) : undefined,
      size: get('vmSize'),
      diskGiB: amount(get('osDiskSize')),
      diskType: get('osDiskSKU'),
      dataDisks: dataDisk.sizeGiB ? [dataDisk] : undefined,
      networks: get('subnetName').filled ? [{ subnet: get('subnetName') }] : undefined,
      publicAddress: get('assignPublicIP').boolean(),
      securityGroups: get('securityGroupName').filled ? [get('securityGroupName')] : undefined,
      placement:
        get('assignAvailabilitySet').boolean() === false
          ? void get('availabilitySet').settle()
          : get('availabilitySet'),
      metadata: get('tags'),
    },
  };
}

function vmwareCloudDirector(spec: CloudSpec): Placement {
  const { get } = spec;
  if (get('ipAllocationMode').peek() === 'DHCP') get('ipAllocationMode').settle();
  if (get('diskIOPS').peek() === '0') get('diskIOPS').settle();
  return {
    machine: {
      catalog: get('catalog'),
      image: get('template'),
      size: get('sizingPolicy'),
      cpus: amount(get('cpus')),
      coresPerSocket: amount(get('cpuCores')),
      memoryMiB: amount(get('memoryMB')),
      diskGiB: amount(get('diskSizeGB')),
      diskType: get('storageProfile'),
      networks: networksOf(spec, 'network'),
      placement: get('placementPolicy'),
      metadata: get('metadata'),
    },
  };
}

/** For each cloud that Slipway has a provider for, what its settings say of a group's machines. */
export const MACHINES: ReadonlyMap<string, (spec: CloudSpec) => Placement> = new Map(
  Object.entries({ openstack, vsphere, azure, vmwareCloudDirector }),
);
