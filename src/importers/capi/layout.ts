import type { Field } from '../field.ts';
import { absent, first, settle } from './fields.ts';
import { apiGroupOf, kindOf, nameOf, type Objects, specOf } from './objects.ts';

/** A set of like machines, from whichever objects describe it. */
export interface Pool {
  readonly origin: Field;
  readonly name: string;
  /** Where its replicas, version, strategy, timeouts, taints and zones may stand. The first that has one decides. */
  readonly settings: readonly [Field, ...Field[]];
  /** For Machines that are listed one by one. */
  readonly count?: number;
  readonly annotations: Field;
  /** The metadata of its Machines. */
  readonly metadata: readonly Field[];
  /** The spec of the provider's machine. */
  readonly machine: Field;
  /** The KubeadmConfigSpec. */
  readonly config: Field;
  readonly isMachinePool?: boolean;
}

export interface Layout {
  /** The provider's cluster, or the reference to it. Absent if that is not known. */
  readonly provider: Field;
  readonly infrastructure: Field;
  readonly version: Field;
  readonly controlPlane: Pool;
  readonly workers: readonly Pool[];
  /** Each health check, as the places where its settings may stand. */
  readonly healthChecks: readonly (readonly [Field, ...Field[]])[];
}

/** The kubeadm settings in a control plane or bootstrap object. Those of another distribution cannot be read. */
export function configOf(object: Field): Field {
  const kind = kindOf(object);
  if (kind.startsWith('KubeadmControlPlane')) return specOf(object).get('kubeadmConfigSpec');
  if (kind.startsWith('KubeadmConfig')) return specOf(object);
  object.lose('shape', 'Slipway builds clusters with kubeadm only', 'Set the same things in a native spec.');
  return absent(object);
}

/** A provider's machine pool keeps the machine's fields under `template`. */
export function machineOf(object: Field): Field {
  const spec = specOf(object);
  return spec.get('template').node?.kind === 'map' ? spec.get('template') : spec;
}

function poolOf(object: Field, objects: Objects): Pool {
  const spec = object.get('spec');
  const template = kindOf(object) === 'Machine' ? object : spec.get('template');
  const machineSpec = template.get('spec');
  settle(spec, 'clusterName', 'selector', 'providerID', 'providerIDList', 'template.spec.clusterName');
  machineSpec.at('bootstrap.dataSecretName').lose('shape', 'Slipway cannot run bootstrap data that it did not make');
  const infrastructure = objects.follow(machineSpec.get('infrastructureRef'));
  return {
    origin: object,
    name: nameOf(object),
    settings: [spec, ...(template === object ? [] : [machineSpec]), specOf(infrastructure)],
    annotations: object.at('metadata.annotations'),
    metadata: [template.get('metadata')],
    machine: machineOf(infrastructure),
    config: configOf(objects.follow(machineSpec.at('bootstrap.configRef'))),
    isMachinePool: kindOf(object) === 'MachinePool',
  };
}

/** The places of a control plane's settings, in a KubeadmControlPlane of any version. */
export const settingsOf = (spec: Field): [Field, ...Field[]] => [
  spec,
  spec.get('machineTemplate'),
  spec.at('machineTemplate.spec'),
];

function controlPlaneOf(object: Field, objects: Objects): Pool {
  const spec = object.get('spec');
  const settings = settingsOf(spec);
  return {
    origin: object,
    name: nameOf(object),
    settings,
    annotations: object.at('metadata.annotations'),
    metadata: [spec.at('machineTemplate.metadata')],
    machine: machineOf(objects.follow(first(settings, 'infrastructureRef', 'infrastructureTemplate'))),
    config: configOf(object),
  };
}

const isControlPlane = (object: Field): boolean =>
  kindOf(object) === 'Machine' && object.at('metadata.labels').keys.includes('cluster.x-k8s.io/control-plane');

/** The objects of these kinds that name the cluster. One with an owner was made by a controller, and repeats it. */
function membersOf(cluster: Field, objects: Objects, ...kinds: string[]): Field[] {
  const isMember = (object: Field): boolean =>
    apiGroupOf(object).endsWith('cluster.x-k8s.io') &&
    (object.at('spec.clusterName').peek() ?? nameOf(cluster)) === nameOf(cluster);
  const isGenerated = (object: Field): boolean =>
    ['Machine', 'MachineSet'].includes(kindOf(object)) &&
    object
      .at('metadata.ownerReferences')
      .items()
      .some((owner) => kindOf(owner) !== 'Cluster');
  const members = objects
    .ofKind(...kinds)
    .filter(isMember)
    .map((object) => objects.use(object));
  for (const object of members.filter(isGenerated)) object.settle();
  return members.filter((object) => !isGenerated(object));
}

export const workersOf = (cluster: Field, objects: Objects): Pool[] =>
  membersOf(cluster, objects, 'MachineDeployment', 'MachinePool', 'MachineSet', 'Machine')
    .filter((object) => !isControlPlane(object))
    .map((object) => poolOf(object, objects));

export const healthChecksOf = (cluster: Field, objects: Objects): [Field][] =>
  membersOf(cluster, objects, 'MachineHealthCheck').map((object) => [object.get('spec')]);

/** A Cluster whose parts are objects of their own. */
export function layoutOf(cluster: Field, objects: Objects): Layout {
  const reference = cluster.at('spec.controlPlaneRef');
  const [machine, ...others] = membersOf(cluster, objects, 'Machine').filter(isControlPlane);
  for (const other of others) other.lose('minor', 'it is counted, and made like the first control plane');
  if (!reference.filled && !machine) objects.missing(cluster, 'a control plane');
  const controlPlane =
    machine && !reference.filled
      ? { ...poolOf(machine, objects), count: others.length + 1 }
      : controlPlaneOf(objects.follow(reference), objects);
  const provider = cluster.at('spec.infrastructureRef');
  return {
    provider,
    infrastructure: specOf(objects.follow(provider)),
    version: first(controlPlane.settings, 'version'),
    controlPlane,
    workers: workersOf(cluster, objects),
    healthChecks: healthChecksOf(cluster, objects),
  };
}
