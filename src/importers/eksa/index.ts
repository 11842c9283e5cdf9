import { conform } from '../conform.ts';
import { type Draft, unlessEmpty } from '../draft.ts';
import type { Field } from '../field.ts';
import type { Importer } from '../importer.ts';
import { readProxy, readRegistry } from './egress.ts';
import { groupOf, sourceGroups } from './groups.ts';
import { readNetwork } from './network.ts';
import { isBookkeeping, Objects } from './objects.ts';
import type { Platform, Reading, ReadPlatform, SourceGroup } from './platform.ts';
import { readGitOps } from './references.ts';
import { nameFault, required } from './rules.ts';
import { loseTheRest, readKubernetes, readRepair } from './settings.ts';
import { CLUSTER } from './shapes.ts';
import { readTinkerbell } from './tinkerbell.ts';
import { readVsphere } from './vsphere.ts';

const readDocker: ReadPlatform = ({ spec }) => {
  const endpoint = spec.at('controlPlaneConfiguration.endpoint');
  if (endpoint.present) endpoint.refuse('is not supported on Docker, which makes its own', 'Remove it.');
  return { provider: spec.get('datacenterRef').as({ local: {} }), machines: new Map() };
};

const DATACENTERS = new Map<string | undefined, { provider: Reading['provider']; read: ReadPlatform }>([
  ['VSphereDatacenterConfig', { provider: 'vsphere', read: readVsphere }],
  ['TinkerbellDatacenterConfig', { provider: 'tinkerbell', read: readTinkerbell }],
  ['DockerDatacenterConfig', { provider: 'docker', read: readDocker }],
]);

function readPlatform(reading: Reading, groups: readonly SourceGroup[]): Platform | undefined {
  const { spec, objects, provider } = reading;
  const ref = spec.get('datacenterRef');
  const kinds = [...DATACENTERS.keys()].join(', ');
  const kind = required(ref.get('kind'), `Write one of: ${kinds}.`);
  const known = DATACENTERS.get(kind);
  if (kind === undefined) return undefined;
  if (!known) {
    const fix = `Use one of ${kinds}; or make the machines yourself, and write a spec for provider ssh.`;
    ref.get('kind').refuse(`is ${kind}, a provider that Slipway does not support`, fix, 'PROVIDER_UNSUPPORTED');
    return undefined;
  }
  if (provider !== 'docker')
    required(spec.at('controlPlaneConfiguration.endpoint.host'), 'Write an unused IP address.');
  const datacenter = objects.get(ref, kind);
  return datacenter && known.read(reading, datacenter, groups);
}

function metadataOf(metadata: Field): Draft {
  const field = metadata.get('name');
  const name = required(field);
  const fault = name === undefined ? undefined : nameFault(name);
  if (fault) field.refuse(fault.says, fault.fix);
  const own = (key: string): Draft =>
    unlessEmpty(
      Object.fromEntries(Object.entries(metadata.get(key).textMap()).filter(([each]) => !isBookkeeping(each))),
    );
  return { name: field, labels: own('labels'), annotations: own('annotations') };
}

export const importEksa: Importer = (input) => {
  const objects = Objects.of(input);
  if (!objects) return undefined;
  const { cluster } = objects;
  conform(cluster, CLUSTER);
  const spec = cluster.get('spec');
  const manager = spec.at('managementCluster.name').text();
  const reading: Reading = {
    ...input,
    objects,
    spec,
    provider: DATACENTERS.get(spec.at('datacenterRef.kind').peek())?.provider,
    managedBy: manager === cluster.at('metadata.name').peek() ? undefined : manager,
  };
  const groups = sourceGroups(reading);
  const platform = readPlatform(reading, groups);
  const withRole = (role: SourceGroup['role']): Draft[] =>
    groups
      .filter((group) => group.role === role)
      .map((group) => groupOf(reading, group, platform?.machines.get(group)));
  const draft = {
    metadata: metadataOf(cluster.get('metadata')),
    spec: {
      kubernetes: readKubernetes(reading),
      provider: platform?.provider,
      endpoint: platform?.endpoint,
      controlPlane: withRole('control-plane')[0],
      etcd: withRole('etcd')[0],
      workers: withRole('worker'),
      ...readNetwork(reading),
      proxy: readProxy(reading),
      registry: readRegistry(reading),
      gitops: readGitOps(reading),
      repair: readRepair(reading),
    },
  };
  loseTheRest(reading);
  objects.reportUnused();
  return draft;
};
