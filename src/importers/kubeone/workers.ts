import { CONTROL_PLANE_TAINT } from '../../kube/objects.ts';
import { type Draft, unlessEmpty } from '../draft.ts';
import type { Field } from '../field.ts';
import { nameThatFits } from '../lift.ts';
import { loginOf, type Login } from './hosts.ts';
import { type CloudSpec, MACHINES } from './machines.ts';
import { familyOf, kubeletOf, labelsOf, taintsOf } from './nodes.ts';
import type { Project } from './project.ts';
import { machineCloud } from './read.ts';

/** Machines that KubeOne has machine-controller make, wherever they are described. */
export interface MachineSet {
  readonly origin: Field;
  readonly name: string;
  readonly replicas: number;
  /** What has `operatingSystem` and `cloudProviderSpec`. */
  readonly settings: Field;
  readonly cloud: CloudSpec;
  readonly labels: Field;
  readonly taints: Field;
  readonly annotations: readonly Field[];
  readonly rollout?: Draft;
}

/** A setting may be its value, `{value}`, or a reference to a Secret or a ConfigMap among `objects`. */
function follow(field: Field, objects: readonly Field[]): Field {
  const isPlain = !field.keys.some((key) => /^(value|(secret|configMap)KeyRef)$/.test(key));
  if (isPlain) return field;
  const isSecret = field.get('secretKeyRef').filled;
  const reference = field.get(isSecret ? 'secretKeyRef' : 'configMapKeyRef');
  if (field.get('value').filled || !reference.filled) return field.get('value');
  const object = objects.find(
    (each) =>
      each.get('kind').peek() === (isSecret ? 'Secret' : 'ConfigMap') &&
      each.at('metadata.name').peek() === reference.get('name').peek(),
  );
  // What a Secret holds stays out of the spec.
  const found = isSecret ? undefined : object?.get('data').get(reference.get('key').peek() ?? '');
  if (found?.filled) field.settle();
  else if (isSecret)
    field.lose('minor', 'Slipway reads no Secret for it', 'Give it in the credentials file or the environment.');
  else field.lose('shape', 'its ConfigMap is not in these files', 'Write the value here, or add the ConfigMap.');
  return found ?? field.get('value');
}

/** A key is taken from the first of `specs` that has it. */
function cloudSpecOf(specs: readonly [Field, ...Field[]], objects: readonly Field[] = []): CloudSpec {
  for (const [index, spec] of specs.entries()) {
    for (const key of spec.keys)
      if (specs.slice(0, index).some(({ keys }) => keys.includes(key))) spec.get(key).settle();
  }
  const raw = (key: string): Field => (specs.find((spec) => spec.get(key).present) ?? specs[0]).get(key);
  return {
    get: (key) => follow(raw(key), objects),
    list: (key) =>
      raw(key)
        .items()
        .map((item) => follow(item, objects))
        .filter(({ filled }) => filled),
  };
}

function workerSet(origin: Field, name: string | undefined, output?: Field): MachineSet {
  const replicas = origin.get('replicas').integer();
  if (name === undefined) origin.get('name').refuse('is a required field', 'Name the workers.');
  if (replicas === undefined || replicas < 0)
    origin.get('replicas').refuse('must be specified and at least 0', 'Give the number of machines.');
  const settings = origin.get('providerSpec');
  const fallback = output?.at('providerSpec.cloudProviderSpec');
  for (const field of output
    ? [
        output.get('replicas'),
        ...output
          .get('providerSpec')
          .entries()
          .map(([, each]) => each),
      ]
    : []) {
    if (field.path.at(-1) !== 'cloudProviderSpec')
      field.lose('minor', "the manifest's entry of that name wins, as in KubeOne", 'Set it there.');
  }
  return {
    origin,
    name: name ?? '',
    replicas: replicas ?? 0,
    settings,
    cloud: cloudSpecOf([settings.get('cloudProviderSpec'), ...(fallback ? [fallback] : [])]),
    labels: settings.get('labels'),
    taints: settings.get('taints'),
    annotations: ['annotations', 'machineAnnotations', 'machineObjectAnnotations'].map((key) => settings.get(key)),
  };
}

export function dynamicWorkersOf({ manifest, terraform }: Project): MachineSet[] {
  const outputs = new Map(terraform.at('kubeone_workers.value').entries());
  const own = manifest
    .get('dynamicWorkers')
    .items()
    .map((entry) => {
      const name = entry.get('name').text();
      return workerSet(entry, name, outputs.get(name ?? ''));
    });
  const added = [...outputs].filter(([name]) => !own.some((set) => set.name === name));
  return [...own, ...added.map(([name, output]) => workerSet(output, name))];
}

function bound(field: Field, replicas: number, round: (share: number) => number): number | undefined {
  const percent = /^(\d+)%$/.exec(field.settle().peek() ?? '')?.[1];
  return percent === undefined ? field.integer() : round((replicas * Number(percent)) / 100);
}

export function deploymentOf(
  { cloud, manifest, hasManifest }: Project,
  document: Field,
  objects: readonly Field[],
): MachineSet {
  const [spec, machine] = [document.get('spec'), document.at('spec.template.spec')];
  const settings = machine.at('providerSpec.value');
  const name = document.at('metadata.name').text();
  if (name === undefined) document.at('metadata.name').refuse('is a required field', 'Name the MachineDeployment.');
  if (machineCloud(settings.get('cloudProvider')) !== cloud?.name) {
    settings
      .get('cloudProvider')
      .refuse(`must be the cluster's provider${cloud ? `, ${cloud.name}` : ''}`, 'Correct one of them.');
  }
  const kubelet = machine.at('versions.kubelet');
  const release = (field: Field): string | undefined => field.text()?.replace(/^v/, '');
  if (hasManifest && release(kubelet) !== release(manifest.at('versions.kubernetes'))) {
    kubelet.lose('shape', "all nodes run the cluster's version", 'Write the same version as in the manifest.');
  }
  const idle = ['apiVersion', 'kind', 'status', 'spec.selector', 'spec.strategy.type', 'spec.template.metadata.labels'];
  const exported = [
    'namespace',
    'uid',
    'resourceVersion',
    'generation',
    'creationTimestamp',
    'managedFields',
    'finalizers',
  ];
  for (const path of [...idle, ...exported.map((key) => `metadata.${key}`)]) document.at(path).settle();
  if (spec.get('minReadySeconds').peek() === '0') spec.get('minReadySeconds').settle();
  if (spec.get('paused').boolean()) spec.get('paused').lose('shape', 'a group cannot be paused');
  const replicas = spec.get('replicas').integer() ?? 1;
  const rolling = spec.at('strategy.rollingUpdate');
  return {
    origin: document,
    name: name ?? '',
    replicas,
    settings,
    cloud: cloudSpecOf([settings.get('cloudProviderSpec')], objects),
    labels: machine.at('metadata.labels'),
    taints: machine.get('taints'),
    annotations: [document.at('metadata.annotations'), spec.at('template.metadata.annotations')],
    rollout: rolling.as({
      strategy: 'replace',
      maxSurge: bound(rolling.get('maxSurge'), replicas, Math.ceil),
      maxUnavailable: bound(rolling.get('maxUnavailable'), replicas, Math.floor),
    }),
  };
}

function placementOf(
  project: Project,
  { cloud, settings }: Pick<MachineSet, 'cloud' | 'settings'>,
  keys: Field,
): Record<string, Draft> {
  const convert = MACHINES.get(project.cloud?.name ?? '');
  if (!convert) settings.get('cloudProviderSpec').settle();
  const system = settings.get('operatingSystemSpec');
  const upgrades = system.get('distUpgradeOnBoot');
  if (upgrades.boolean())
    upgrades.lose('security', 'packages are not upgraded at first boot', 'Use `slipway machine patch`.');
  for (const [, field] of system.entries()) if (field.peek() === 'false') field.settle();
  const sshAuthorizedKeys = keys.texts().flatMap((text) =>
    text
      .split('\n')
      .map((line) => line.trim())
      .filter(Boolean),
  );
  return {
    ...convert?.(cloud),
    os: {
      family: settings.get('operatingSystem').as(familyOf(settings.get('operatingSystem'))),
      users: sshAuthorizedKeys.length > 0 ? keys.as([{ sshAuthorizedKeys }]) : undefined,
    },
  };
}

const KUBELET_ANNOTATION = 'v1.kubelet-config.machine-controller.kubermatic.io/';

export function workerGroupOf(project: Project, set: MachineSet, clusterName: string): Draft {
  const { origin, settings, annotations } = set;
  for (const [key, field] of annotations.flatMap((each) => each.entries())) {
    if (key.includes('autoscaler'))
      field.lose('minor', 'Slipway has no autoscaler', 'Change the number of replicas instead.');
  }
  const network = settings.get('network');
  if (network.get('ipFamily').peek()?.startsWith('IPv6'))
    network.get('ipFamily').refuse('is a family that is not supported', 'Use IPv4 or IPv4+IPv6.');
  network.get('ipFamily').settle();
  if (['cidr', 'gateway', 'dns'].some((key) => network.get(key).filled)) {
    network.lose(
      'shape',
      'the machines get their addresses from the network',
      'Convert the file, and set machine.networks.',
    );
  }
  settings.get('overwriteCloudConfig').lose('shape', 'all nodes have one cloud configuration');
  // Machines are named after the cluster and the group, so the cluster's name would stand there twice.
  const short = set.name.startsWith(`${clusterName}-`) ? set.name.slice(clusterName.length + 1) : set.name;
  return origin.as({
    name: nameThatFits(short, 63),
    count: set.replicas,
    ...placementOf(project, set, settings.get('sshPublicKeys')),
    labels: { workerset: set.rollout ? undefined : set.name, ...labelsOf(set.labels) },
    taints: taintsOf(project, set.taints),
    kubelet: {
      config: unlessEmpty(Object.assign({}, ...annotations.map((each) => kubeletOf(each, KUBELET_ANNOTATION)))),
    },
    rollout: set.rollout ?? { strategy: 'replace' },
  });
}

/** Control planes that KubeOne makes itself. They become one group, in the shape of the first set. */
export function nodeSetsOf(
  project: Project,
): { group: Record<string, Draft>; login: Login; cloud: CloudSpec; taints: Field } | undefined {
  const field = project.manifest.at('controlPlane.nodeSets');
  const [first, ...others] = field.items();
  if (!first) return undefined;
  if (others.length % 2 === 1) field.refuse('must be an odd number of sets', 'Add or remove one.');
  if (project.cloud && !['hetzner', 'openstack', 'kubevirt'].includes(project.cloud.name)) {
    field.refuse(
      `needs a provider that supports managed control planes, which ${project.cloud.name} does not`,
      'List hosts instead.',
    );
  }
  for (const other of others)
    other.lose('shape', 'its machines are made like those of the first set', 'Join the sets.');
  const count = field.items().reduce((sum, set) => sum + (set.get('replicas').integer() || 1), 0);
  for (const key of ['name', 'generation']) first.get(key).settle();
  const [ssh, node] = [first.get('ssh'), first.get('nodeSettings')];
  const cloud = cloudSpecOf([first.get('cloudProviderSpec')]);
  const group = {
    count: first.as(count),
    ...placementOf(project, { cloud, settings: first }, ssh.get('publicKeys')),
    labels: labelsOf(node.get('labels')),
    taints: taintsOf(project, node.get('taints')) ?? [CONTROL_PLANE_TAINT],
  };
  return {
    group,
    cloud,
    taints: node.get('taints'),
    login: loginOf(project, { get: (name) => ssh.get(name.replace(/^ssh/, '')) }),
  };
}
