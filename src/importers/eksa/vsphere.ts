import { isAddress } from '../../util/cidr.ts';
import { conform } from '../conform.ts';
import { type Draft, unlessEmpty } from '../draft.ts';
import type { Field } from '../field.ts';
import { familyOf, hostOs, refuseMixedFamilies } from './host-os.ts';
import {
  block,
  machineConfigs,
  type MachineSettings,
  type Reading,
  type ReadPlatform,
  type SourceGroup,
} from './platform.ts';
import { oneOf, required } from './rules.ts';
import { VSPHERE_DATACENTER } from './shapes.ts';

const PLACE = ['computeCluster', 'resourcePool', 'datastore', 'folder', 'network'] as const;

export const readVsphere: ReadPlatform = (reading, datacenter, groups) => {
  conform(datacenter, VSPHERE_DATACENTER);
  const spec = datacenter.get('spec');
  const configs = machineConfigs(reading, groups, 'VSphereMachineConfig');
  // EKS Anywhere compares the families only in a cluster with external etcd.
  if (groups.some(({ role }) => role === 'etcd')) refuseMixedFamilies(configs.map(([, config]) => config));
  return {
    provider: { vsphere: spec.as(providerOf(reading, spec)) },
    endpoint: endpointOf(reading),
    machines: new Map(configs.map(([group, config]) => [group, machineOf(group, config, spec)])),
  };
};

function providerOf(reading: Reading, spec: Field): Draft {
  for (const key of ['server', 'datacenter', 'network']) required(spec.get(key));
  const insecure = spec.get('insecure').boolean();
  if (insecure) spec.get('thumbprint').lose('minor', 'insecure: true turns its check off', 'Set insecure: false.');
  if (reading.variable('EKSA_VSPHERE_CP_USERNAME')) {
    reading.ledger.lose('security', {
      message:
        'EKSA_VSPHERE_CP_USERNAME is not carried over: the cloud controller would get the login that makes the VMs.',
      fix: 'Convert the file, and give the controller its own login with spec.provider.vsphere.cloudConfig.',
      location: spec.location,
    });
  }
  const zones = spec.get('failureDomains').items();
  return {
    server: spec.get('server'),
    username: { env: 'EKSA_VSPHERE_USERNAME' },
    password: { env: 'EKSA_VSPHERE_PASSWORD' },
    ...(insecure ? { insecureSkipVerify: true } : { thumbprint: spec.get('thumbprint') }),
    datacenter: spec.get('datacenter'),
    network: networkOf(spec.get('network'), spec),
    zones: unlessEmpty(zones.map((zone) => zoneOf(reading, zone, spec))),
    csi: spec.get('disableCSI').boolean() ? { enabled: false } : undefined,
  };
}

function networkOf(field: Field, spec: Field): Draft {
  const [name, datacenter] = [field.text(), spec.get('datacenter').peek()];
  if (name === undefined || datacenter === undefined) return undefined;
  const root = `/${datacenter.replace(/^\//, '')}`;
  if (!name.startsWith('/')) return field.as(`${root}/network/${name}`);
  if (!name.startsWith(`${root}/network`)) {
    field.refuse(`is an invalid path: it is not under ${root}/network`, "Write the whole path, or the network's name.");
  }
  return field;
}

function zoneOf(reading: Reading, zone: Field, spec: Field): Draft {
  required(zone.get('name'));
  const missing = PLACE.filter((key) => !zone.get(key).filled);
  if (missing.length > 0) block(reading, 'SOURCE_INCOMPLETE', zone, `lacks ${missing.join(', ')}`, 'Fill them in.');
  const place = Object.fromEntries(PLACE.map((key) => [key, zone.get(key)]));
  return zone.as({ name: zone.get('name'), ...place, network: networkOf(zone.get('network'), spec) });
}

function endpointOf(reading: Reading): Draft {
  const controlPlane = reading.spec.get('controlPlaneConfiguration');
  const host = controlPlane.at('endpoint.host');
  const skip = controlPlane.get('skipLoadBalancerDeployment');
  if (skip.boolean()) {
    const fix = 'For a load balancer of your own, convert the file and set spec.endpoint.type to external.';
    skip.lose('minor', 'EKS Anywhere ignores it on vSphere', fix);
  }
  if (host.filled && !isAddress(host.peek() ?? '')) {
    block(
      reading,
      'ENDPOINT_INVALID',
      host,
      'is not an IP address',
      "Write an unused address on the machines' network.",
    );
  }
  return host.as({ host });
}

function machineOf(group: SourceGroup, config: Field, datacenter: Field): MachineSettings {
  for (const key of ['datastore', 'resourcePool']) required(config.get(key));
  const user = config.get('users').items()[0]?.get('name');
  if (familyOf(config) === 'bottlerocket' && user?.filled && user.peek() !== 'ec2-user') {
    user.note('is invalid for Bottlerocket, the default osFamily, which has only ec2-user', 'Set osFamily: ubuntu.');
  }
  const networks = config.get('networks');
  if (networks.filled && group.role !== 'worker') {
    networks.refuse(`is not supported for ${group.role} machines`, 'Give them a machine config without it.');
  }
  const positive = (key: string): number | undefined => Math.max(config.get(key).integer() ?? 0, 0) || undefined;
  const memory = positive('memoryMiB') ?? 8192;
  if (memory < 2048) config.get('memoryMiB').note('is raised to 2048, as in EKS Anywhere', 'Write 2048 or more.');
  return {
    ...hostOs(config, group),
    zones: zonesOf(group.field.get('failureDomains'), datacenter),
    machine: config.as({
      image: config.get('template'),
      cpus: positive('numCPUs') ?? 2,
      memoryMiB: Math.max(memory, 2048),
      diskGiB: positive('diskGiB'),
      diskType: config.get('storagePolicyName'),
      datastore: config.get('datastore'),
      resourcePool: config.get('resourcePool'),
      folder: config.get('folder'),
      cloneMode: oneOf(config.get('cloneMode'), ['fullClone', 'linkedClone'])?.replace('Clone', ''),
      networks: unlessEmpty(networks.items().map((name) => ({ name }))),
      tags: config.get('tags'),
    }),
  };
}

function zonesOf(field: Field, datacenter: Field): Draft {
  const defined = datacenter
    .get('failureDomains')
    .items()
    .map((zone) => zone.get('name').peek());
  const [zone, ...more] = field.texts();
  if (zone === undefined) return undefined;
  if (more.length > 0) field.refuse('names several failure domains, but a group has one', 'Make a group for each.');
  else if (!defined.includes(zone)) {
    field.refuse('names a failure domain that the datacenter does not have', 'Add it to its spec.failureDomains.');
  }
  return field;
}
