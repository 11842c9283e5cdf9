import { type Draft, some } from '../../draft.ts';
import type { Field } from '../../field.ts';
import { absent, first, settle } from '../fields.ts';
import type { Objects } from '../objects.ts';
import { secretIn } from '../secrets.ts';
import { cloudControllerOf, type Context, type Machines, type Provider, shared } from './provider.ts';

/** The id or name of a resource, in the spelling of any API version. A search by other marks is lost. */
function resourceOf(parameter: Field | undefined): Field | undefined {
  if (!parameter?.filled || parameter.node?.kind === 'scalar') return parameter;
  const found = first(parameter, 'id', 'uuid', 'name', 'filter.id', 'filter.name', 'imageRef.name');
  if (!found.filled) parameter.lose('shape', 'Slipway finds a resource by its id or name only', 'Give its id.');
  return found;
}

function networkOf(port: Field): Draft {
  const [fixed] = port.get('fixedIPs').items();
  port.get('vnicType').lose('shape', 'Slipway makes plain ports only');
  first(port, 'securityGroups', 'securityGroupFilters').lose(
    'security',
    'Slipway sets security groups for a whole machine',
    "Move them to the machine's securityGroups.",
  );
  return port.as({ name: resourceOf(port.get('network')), subnet: resourceOf(fixed?.get('subnet')) });
}

function metadataOf(field: Field): Draft {
  if (field.node?.kind !== 'list') return field;
  return field.as(
    Object.fromEntries(field.items().map((item) => [item.get('key').text(), item.get('value').text() ?? ''])),
  );
}

/** An Image object of the resource controller says where an image is downloaded from. */
function imageOf(machine: Field, objects: Objects): Field | undefined {
  const reference = machine.at('image.imageRef');
  const managed = objects.lookUp(reference, 'Image');
  managed?.lose('shape', 'Slipway uploads no image to OpenStack', 'Upload it under that name first.');
  return resourceOf(first(machine, 'imageUUID', 'image'));
}

function machinesOf(machine: Field, tags: Field, objects: Objects): Machines {
  settle(machine, 'cloudName', 'identityRef', 'cloudsSecret');
  const image = imageOf(machine, objects);
  const disks = machine.get('additionalBlockDevices').items();
  const networks = [
    ...machine
      .get('networks')
      .items()
      .map((network) => ({ name: resourceOf(network), subnet: resourceOf(network.get('subnets').items()[0]) })),
    ...machine.get('ports').items().map(networkOf),
  ];
  return {
    ...(image && { image }),
    machine: {
      image,
      size: resourceOf(first(machine, 'flavorID', 'flavor')),
      diskGiB: first(machine, 'rootVolume.sizeGiB', 'rootVolume.diskSize'),
      diskType: first(machine, 'rootVolume.type', 'rootVolume.volumeType'),
      dataDisks: some(
        disks.map((disk) =>
          disk.as({ name: disk.get('name'), sizeGiB: disk.get('sizeGiB'), type: disk.at('storage.volume.type') }),
        ),
      ),
      networks: some(networks),
      publicAddress: machine.get('floatingIPPoolRef').settle().filled || undefined,
      securityGroups: some(machine.get('securityGroups').items().map(resourceOf)),
      placement: resourceOf(first(machine, 'serverGroup', 'serverGroupID')),
      configDrive: machine.get('configDrive'),
      tags: some([...new Set([...tags.texts(), ...machine.get('tags').texts()])]),
      metadata: metadataOf(machine.get('serverMetadata')),
    },
  };
}

/** The Secret holds a whole clouds.yaml, and Slipway reads the user's own. */
function loginOf({ layout, objects }: Context): Record<string, Draft> {
  const spec = layout.infrastructure;
  const reference = first(spec, 'identityRef', 'cloudsSecret');
  const cloud = first(spec, 'identityRef.cloudName', 'cloudName');
  const { field } = secretIn(objects, reference, 'clouds.yaml');
  const authority = secretIn(objects, reference, 'cacert');
  if (reference.filled) {
    field
      .or(reference)
      .note(
        'is not copied, since a spec holds no secrets. The cloud is looked up in your own clouds.yaml',
        'Keep that file in ~/.config/openstack, or export OS_CLIENT_CONFIG_FILE.',
      );
  }
  const ca = authority.text?.includes('BEGIN CERTIFICATE') ? authority.field.as(authority.text) : undefined;
  return { cloud, region: reference.get('region'), ca };
}

function networksOf(spec: Field): Record<string, Draft> {
  const [managed = absent(spec), ...moreManaged] = spec.get('managedSubnets').items();
  const [subnet = spec.get('subnet'), ...moreSubnets] = spec.get('subnets').items();
  for (const other of [...moreManaged, ...moreSubnets]) other.lose('shape', 'the cluster has one subnet');
  return {
    network: resourceOf(spec.get('network')),
    subnet: resourceOf(subnet),
    router: resourceOf(spec.get('router')),
    subnetRange: managed.get('cidr').or(spec.get('nodeCidr')),
    nameservers: first([managed, spec], 'dnsNameservers'),
    externalNetwork: resourceOf(first(spec, 'externalNetwork', 'externalNetworkId')),
  };
}

function bastionOf(bastion: Field): Draft {
  // From v1beta1 on, a bastion that is described is enabled.
  if (!(bastion.get('enabled').boolean() ?? bastion.get('spec').filled)) return void bastion.settle();
  const machine = first(bastion, 'spec', 'instance');
  return bastion.as({ size: resourceOf(machine.get('flavor')), image: resourceOf(machine.get('image')) });
}

/** The rules with which the provider's own templates let Calico through. */
const isForCalico = (rule: Field): boolean =>
  rule.get('remoteManagedGroups').filled &&
  (rule.get('portRangeMax').peek() === '179' || /^(4|ipip)$/.test(rule.get('protocol').peek() ?? ''));

function loseSecurityGroups(spec: Field): void {
  const groups = spec.get('managedSecurityGroups').settle();
  const allowAll = first([groups, spec], 'allowAllInClusterTraffic');
  const isOpen = allowAll.boolean();
  const why = 'Slipway opens all traffic among the machines, and only the API and SSH to others';
  const fix = 'Put further rules in a group of your own, and name it in securityGroups.';
  const lists = groups.keys
    .filter((key) => key.endsWith('Rules'))
    .map((key) => groups.get(key))
    .filter((rules) => rules.filled);
  for (const rules of lists) rules.lose(isOpen || rules.items().every(isForCalico) ? 'minor' : 'security', why, fix);
  if (isOpen === false) allowAll.lose('security', why, 'Set it to true.');
  else if (!isOpen && lists.length === 0 && groups.present && groups.peek() !== 'false')
    groups.note(`opens only Kubernetes' own ports, but ${why}`, 'Set allowAllInClusterTraffic: true.');
}

export const openstack: Provider = {
  hasCloud: true,
  read(context) {
    const { layout, objects } = context;
    const spec = layout.infrastructure;
    const balancer = first(spec, 'apiServer.managedLoadBalancer', 'apiServerLoadBalancer');
    const enabled =
      first(spec, 'managedAPIServerLoadBalancer').boolean() ?? balancer.get('enabled').boolean() ?? balancer.filled;
    const isInternal =
      ['disableAPIServerFloatingIP', 'disableExternalNetwork'].map((key) => spec.get(key).boolean()).includes(true) ||
      ['apiServer.enableFloatingIP', 'enableExternalNetwork'].map((key) => spec.at(key).boolean()).includes(false);
    const allowed = first(balancer, 'allowedCIDRs', 'allowedCidrs');
    const port = first(spec, 'apiServer.port', 'apiServerPort');
    if ((port.integer() ?? 6443) !== 6443) port.lose('shape', 'the load balancer listens on 6443');
    balancer.get('additionalPorts').lose('shape', 'the load balancer carries the API only');
    loseSecurityGroups(spec);
    const zones = spec.get('controlPlaneAvailabilityZones').texts();
    return {
      provider: {
        openstack: {
          ...loginOf(context),
          ...networksOf(spec),
          keyPair: shared(layout, 'sshKeyName'),
          loadBalancer: spec.present
            ? { enabled, internal: isInternal || undefined, provider: balancer.get('provider') }
            : undefined,
          allowedRanges: allowed.filled
            ? { api: allowed.as(allowed.texts().map((range) => (range.includes('/') ? range : `${range}/32`))) }
            : undefined,
          bastion: bastionOf(spec.get('bastion')),
          cloudController: cloudControllerOf(layout),
        },
      },
      endpointType: enabled ? 'provider' : 'external',
      address: first(
        spec,
        'apiServer.floatingIP',
        'apiServerFloatingIP',
        'apiServerLoadBalancerFloatingIP',
        'apiServer.fixedIP',
        'apiServerFixedIP',
      ),
      machinesOf: (pool) => ({
        ...machinesOf(pool.machine, spec.get('tags'), objects),
        zones: pool === layout.controlPlane ? zones : [],
      }),
    };
  },
};
