import { isCidr, nthAddress, prefixOf } from '../../../util/cidr.ts';
import { type Draft, some } from '../../draft.ts';
import type { Field } from '../../field.ts';
import { absent, settle } from '../fields.ts';
import type { Pool } from '../layout.ts';
import { kindOf, nameOf, type Objects } from '../objects.ts';
import { referenceTo, secretIn } from '../secrets.ts';
import { cloudControllerOf, type Context, type Machines, type Provider, shared } from './provider.ts';

/** A range stands for its addresses but the first and the last. */
function spanOf(text: string): string {
  if (!isCidr(text) || text.includes(':') || prefixOf(text) > 30) return text.replace(/\/32$/, '');
  return `${nthAddress(text, 1)}-${nthAddress(text, 2 ** (32 - prefixOf(text)) - 2)}`;
}

function addressingOf(device: Field, objects: Objects): Record<string, Draft> {
  const [reference, ...others] = device.get('addressesFromPools').items();
  for (const other of others) other.lose('shape', 'an interface gets one address');
  if (!reference) {
    const fixed = device.get('ipAddrs').texts();
    const prefixLength = fixed[0] && isCidr(fixed[0]) ? prefixOf(fixed[0]) : undefined;
    return {
      addresses: some(fixed.map((each) => each.replace(/\/.*/, ''))),
      prefixLength,
      gateway: device.get('gateway4'),
    };
  }
  if (!kindOf(reference).endsWith('InClusterIPPool')) {
    reference.lose(
      'shape',
      'Slipway calls no address manager',
      'List the addresses in machine.networks of a native spec.',
    );
    return {};
  }
  const pool = objects.follow(reference).get('spec');
  pool.get('excludedAddresses').lose('shape', 'Slipway has no list of exceptions', 'List only free addresses.');
  return {
    addresses: pool.get('addresses').as(some(pool.get('addresses').texts().map(spanOf))),
    prefixLength: pool.get('prefix'),
    gateway: pool.get('gateway').or(device.get('gateway4').settle()),
  };
}

function networkOf(device: Field, objects: Objects): Draft {
  device.get('dhcp4').settle();
  if (device.get('dhcp6').boolean()) device.get('dhcp6').lose('shape', 'Slipway does not turn DHCPv6 on');
  device.get('routes').lose('shape', 'Slipway adds no routes to a machine');
  return device.as({
    name: device.get('networkName'),
    ...addressingOf(device, objects),
    nameservers: device.get('nameservers'),
  });
}

function machinesOf({ machine, origin }: Pool, objects: Objects): Machines {
  if (kindOf(origin) !== 'Machine') {
    const fixed = machine
      .at('network.devices')
      .items()
      .map((device) => device.get('ipAddrs'));
    for (const field of [machine.get('providerID'), ...fixed].filter((each) => each.filled))
      field.refuse('cannot be set in a template', 'Remove it. For fixed addresses, use addressesFromPools.');
  }
  machine.get('pciDevices').lose('shape', 'Slipway passes no devices to a machine');
  machine.at('network.routes').lose('shape', 'Slipway adds no routes to a machine');
  for (const key of ['cryptoKeyID', 'cryptoProfile'])
    machine.get(key).lose('security', 'Slipway does not encrypt machines');
  machine.get('powerOffMode').lose('minor', 'Slipway drains a machine, and then powers it off', 'Remove it.');
  const [mode, os] = [machine.get('cloneMode'), machine.get('os')];
  const dataDisks = [
    ...machine
      .get('additionalDisksGiB')
      .items()
      .map((sizeGiB) => ({ sizeGiB })),
    ...machine
      .get('dataDisks')
      .items()
      .map((disk) => ({ name: disk.get('name'), sizeGiB: disk.get('sizeGiB') })),
  ];
  return {
    image: machine.get('template'),
    family: os.text() === 'Windows' ? os.as('windows') : undefined,
    machine: {
      image: machine.get('template'),
      // Like Slipway's default, linkedClone falls back on a full clone.
      cloneMode: mode.as(mode.text() === 'fullClone' ? 'full' : undefined),
      cpus: machine.get('numCPUs'),
      coresPerSocket: machine.get('numCoresPerSocket'),
      memoryMiB: machine.get('memoryMiB'),
      diskGiB: machine.get('diskGiB'),
      diskType: machine.get('storagePolicyName'),
      dataDisks: some(dataDisks),
      datastore: machine.get('datastore'),
      resourcePool: machine.get('resourcePool'),
      folder: machine.get('folder'),
      networks: some(
        machine
          .at('network.devices')
          .items()
          .map((device) => networkOf(device, objects)),
      ),
      tags: machine.get('tagIDs'),
    },
  };
}

function zoneOf(zone: Field, objects: Objects): Draft {
  const spec = objects.use(zone).get('spec');
  const domain = objects.find('VSphereFailureDomain', spec.get('failureDomain').text()) ?? absent(zone);
  if (!domain.present)
    objects.missing(spec.get('failureDomain'), `VSphereFailureDomain/${spec.get('failureDomain').peek()}`);
  const topology = domain.at('spec.topology');
  settle(spec, 'server', 'controlPlane');
  topology.get('hosts').lose('shape', 'a zone is a compute cluster, not a group of hosts');
  return zone.as({
    name: nameOf(zone),
    computeCluster: topology.get('computeCluster'),
    datastore: topology.get('datastore'),
    network: topology.get('networks').items()[0],
    resourcePool: spec.at('placementConstraint.resourcePool'),
    folder: spec.at('placementConstraint.folder'),
  });
}

function loginOf({ layout, objects, input }: Context): Record<string, Draft> {
  const reference = layout.infrastructure.get('identityRef');
  if (kindOf(reference) !== 'Secret') {
    objects.lookUp(reference)?.settle();
    if (reference.filled)
      reference.note('is not read. The login comes from $VSPHERE_USERNAME and $VSPHERE_PASSWORD', 'Export them.');
    return {};
  }
  return {
    username: referenceTo(secretIn(objects, reference, 'username'), 'VSPHERE_USERNAME', input),
    password: referenceTo(secretIn(objects, reference, 'password'), 'VSPHERE_PASSWORD', input),
  };
}

export const vsphere: Provider = {
  hasCloud: true,
  read(context) {
    const { layout, objects } = context;
    const spec = layout.infrastructure;
    spec
      .get('loadBalancerRef')
      .lose('shape', 'Slipway makes no HAProxy machine', 'Give the Cluster a controlPlaneEndpoint.');
    spec.get('cloudProviderConfiguration').lose('minor', "the provider derives the cloud controller's configuration");
    const zones = objects.ofKind('VSphereDeploymentZone');
    const forControlPlane = zones.filter((zone) => zone.at('spec.controlPlane').boolean() !== false).map(nameOf);
    const spreads = spec.get('failureDomainSelector').settle().present;
    return {
      provider: {
        vsphere: {
          server: shared(layout, 'server', spec.get('server')),
          ...loginOf(context),
          thumbprint: shared(layout, 'thumbprint', spec.get('thumbprint')),
          insecureSkipVerify: spec.get('insecure'),
          datacenter: shared(layout, 'datacenter'),
          zones: some(zones.map((zone) => zoneOf(zone, objects))),
          cloudController: cloudControllerOf(layout),
        },
      },
      endpointType: 'external',
      machinesOf: (pool) => ({
        ...machinesOf(pool, objects),
        zones: pool === layout.controlPlane && spreads ? forControlPlane : [],
      }),
    };
  },
};
