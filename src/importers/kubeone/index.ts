import { isNull, type YamlNode } from '../../util/yaml.ts';
import type { Draft } from '../draft.ts';
import type { Field } from '../field.ts';
import type { Importer } from '../importer.ts';
import { addonsOf, isActive, readDirectory } from './addons.ts';
import { componentsOf } from './components.ts';
import { caBundleOf, featuresOf } from './features.ts';
import { addressOf, controlPlaneOf, type Host, hostsOf, sharedJumpOf, staticGroupsOf } from './hosts.ts';
import { MACHINES } from './machines.ts';
import { networkOf } from './network.ts';
import { controlPlaneOutput, firstOf, type Project } from './project.ts';
import { providerOf } from './provider.ts';
import { readProject } from './read.ts';
import { proxyOf, registriesOf } from './registries.ts';
import { deploymentOf, dynamicWorkersOf, type MachineSet, nodeSetsOf, workerGroupOf } from './workers.ts';

const FALLBACK_NAME = 'kubeone';

/** What Terraform's output usually gives is a fault only once that output is there. */
function checkCompleteness(project: Project, name: Field, hasControlPlanes: boolean): void {
  const { manifest, hasManifest, hasTerraform, cloud, input } = project;
  const location = { file: input.file };
  if (!hasManifest) {
    const message = `${input.file} is only a part of a KubeOne cluster, and the manifest is missing.`;
    const fix = `Give the manifest with -f, and this file with ${hasTerraform ? '--tfjson' : '--include'}.`;
    return input.ledger.need({ code: 'MANIFEST_MISSING', message, fix, location }, true);
  }
  if (hasTerraform && !cloud)
    manifest.get('cloudProvider').refuse('must specify a provider', 'Write none: {} for hosts in no cloud.');
  if (hasTerraform && !hasControlPlanes) {
    manifest
      .get('controlPlane')
      .refuse(
        "needs at least one host, and Terraform's output has none",
        'Run `terraform apply`, and check the output kubeone_hosts.',
      );
  }
  const lacks = [!hasControlPlanes && 'control-plane hosts', !cloud && 'cloud provider'].filter(Boolean);
  if (!hasTerraform && lacks.length > 0) {
    const message = `The manifest has no ${[...lacks, ...(name.filled ? [] : ['name'])].join(' and no ')}.`;
    const fix = "Give Terraform's output with --tfjson, or add them to the manifest.";
    input.ledger.need({ code: 'TERRAFORM_MISSING', message, fix, location, flags: ['--tfjson', 'FILE'] }, true);
  } else if (!name.filled) {
    const remark = {
      message: 'The cluster has no name.',
      fix: 'Set name in the manifest.',
      location,
      flags: ['--cluster-name', 'NAME'],
    };
    input.ledger.need({ code: 'NAME_MISSING', ...remark }, true);
  }
  if (
    name.filled &&
    !/^(?=.{1,253}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/.test(name.peek() ?? '')
  ) {
    name.refuse('must be a lower-case DNS name', 'Use lower-case letters, digits, "-" and ".".');
  }
}

function versionOf({ manifest, hasManifest }: Project, deployment: Field | undefined): Draft {
  if (!hasManifest) return deployment?.at('spec.template.spec.versions.kubelet');
  const field = manifest.at('versions.kubernetes');
  if (!/^v?\d+(\.\d+){1,2}([-+][-+.\w]+)?$/.test(field.peek() ?? ''))
    field.refuse('is not a semver string', 'Write a version such as 1.34.3.');
  else if (field.peek()?.includes('-eks-') && manifest.get('apiVersion').peek() !== 'kubeone.io/v1beta1') {
    field.refuse('is one of Amazon EKS-D, which is not supported', 'Use a version of upstream Kubernetes.');
  }
  return field;
}

/** KubeOne never makes an address of its own, so the endpoint is always the user's. */
function endpointOf(project: Project, [first]: readonly Host[]): { endpoint: Draft; certSANs: Draft } {
  const [own, output] = [project.manifest.get('apiEndpoint'), project.terraform.at('kubeone_api.value')];
  const given = firstOf(output.get('endpoint'), own.get('host'));
  if (first && !given.filled && project.version === 3)
    own.get('host').refuse('is a required field', 'Give the address of the API.');
  const host = first ? given.or(addressOf(first)) : given;
  const port = own.get('port').integer() || 6443;
  if (port < 0 || port > 65535) own.get('port').refuse('must be between 1 and 65535', 'Correct it.');
  const names = firstOf(output.get('apiserver_alternative_names'), own.get('alternativeNames')).items();
  const twice = names.find((name, index) => names.slice(0, index).some((other) => other.peek() === name.peek()));
  twice?.refuse('is a duplicate, which is not allowed among the alternative names', 'Remove it.');
  return { endpoint: host.filled ? host.as({ host, port, type: 'external' }) : undefined, certSANs: names };
}

function checkControllers(project: Project, sets: readonly MachineSet[]): void {
  const { manifest, cloud, input } = project;
  const [machines, systems] = [manifest.get('machineController'), manifest.get('operatingSystemManager')];
  const deploys = machines.present ? machines.get('deploy').boolean() === true : cloud?.name !== 'none';
  const managesSystems = systems.get('deploy').boolean();
  if (cloud?.name === 'none' && deploys && project.version > 1)
    machines.refuse('requires a cloud provider', 'Set deploy to false.');
  if (managesSystems && !deploys) systems.refuse('needs machineController to be enabled', 'Set deploy to false.');
  for (const { origin, replicas } of sets) {
    if (!deploys)
      origin.refuse(
        'is a set of dynamic workers, but machine-controller is not deployed',
        'Remove it, or deploy that.',
      );
    else if (cloud && !MACHINES.has(cloud.name) && replicas > 0) {
      const message = `${origin.name} asks for machines on ${cloud.name}, which Slipway cannot make.`;
      const fix = 'Make them yourself, and list them as static workers.';
      input.ledger.need({ code: 'PROVIDER_UNSUPPORTED', message, fix, location: origin.location }, true);
    }
  }
}

function textsIn(node: YamlNode | undefined): string[] {
  if (!node || isNull(node)) return [];
  if (node.kind === 'scalar') return [node.text];
  return (node.kind === 'list' ? node.items : [...node.entries.values()].map((entry) => entry.node)).flatMap(textsIn);
}

/** The examples of machine-controller leave `<< NAME >>` for the user to replace. */
function checkPlaceholders({ input }: Project, documents: readonly Field[]): void {
  const texts = documents.flatMap(({ node }) => textsIn(node));
  const names = [...new Set(texts.flatMap((text) => text.match(/(?<=<<\s*)[A-Z][A-Z0-9_]*(?=\s*>>)/g) ?? []))].sort();
  const [first] = documents;
  if (!first || names.length === 0) return;
  const message = `These placeholders have not been replaced: ${names.join(', ')}.`;
  input.ledger.need(
    { code: 'PLACEHOLDERS_LEFT', message, fix: 'Write a value for each << NAME >>.', location: first.location },
    true,
  );
}

export const importKubeone: Importer = (input) => {
  const documents = readProject(input);
  if (!documents) return undefined;
  const { project, deployments, others } = documents;
  const { manifest, hasManifest } = project;
  for (const other of others)
    other.lose(
      'minor',
      'it is not installed in the cluster',
      'If the cluster needs it, move it to the add-ons directory.',
    );
  checkPlaceholders(project, [...deployments, ...others]);

  const name = firstOf(controlPlaneOutput(project).get('cluster_name'), manifest.get('name'));
  const { controlPlanes, workers } = hostsOf(project);
  if (controlPlanes.length > 0)
    manifest
      .at('controlPlane.nodeSets')
      .lose('shape', 'the control planes are the listed hosts', 'Keep hosts or nodeSets.');
  const made = controlPlanes.length > 0 ? undefined : nodeSetsOf(project);
  const sets = [
    ...dynamicWorkersOf(project),
    ...deployments.map((document) => deploymentOf(project, document, others)),
  ];
  checkCompleteness(project, name, controlPlanes.length > 0 || made !== undefined);
  checkControllers(project, sets);

  const directory = readDirectory(project);
  const network = networkOf(project, directory.folders.has('cni-weavenet'));
  const bundle = caBundleOf(project);
  const ca = bundle?.field.as(bundle.text);
  const features = featuresOf(project, ca);
  const { endpoint, certSANs } = endpointOf(project, controlPlanes);
  const isUntainted = (taints: Field): boolean => taints.present && !taints.filled;
  const hasRoom =
    workers.some((host) => !host.get('taints').filled) ||
    sets.some(({ replicas, taints }) => replicas > 0 && !taints.filled) ||
    controlPlaneOutput(project).get('untaint').boolean() === true ||
    (made
      ? isUntainted(made.taints)
      : controlPlanes.length === 0 || controlPlanes.some((host) => isUntainted(host.get('taints'))));
  const storageClass = directory.entries.get('default-storage-class');
  const provider = providerOf(project, {
    specs: [...(made ? [made] : []), ...sets].map(({ cloud }) => cloud),
    login: made?.login ?? (sets.length > 0 ? sharedJumpOf(project, [...controlPlanes, ...workers]) : undefined),
    ca,
    storageClass:
      directory.folders.has('default-storage-class') || storageClass?.get('delete').boolean()
        ? undefined
        : storageClass,
    replaced: new Set([...directory.folders.keys()].filter((folder) => isActive(project, folder, network.plugin))),
  });
  const controlPlane = made?.group ?? (controlPlanes.length > 0 ? controlPlaneOf(project, controlPlanes) : {});
  return {
    metadata: { name: name.filled ? name : ((hasManifest ? undefined : sets[0]?.name) ?? FALLBACK_NAME) },
    spec: {
      kubernetes: {
        version: versionOf(project, deployments[0]),
        certSANs,
        ...componentsOf(project, features, network),
      },
      provider,
      endpoint,
      controlPlane: { ...controlPlane, files: features.files },
      workers: [
        ...staticGroupsOf(project, workers, controlPlanes),
        ...sets.map((set) => workerGroupOf(project, set, name.peek() ?? '')),
      ],
      network: network.network,
      addons: addonsOf(project, directory, { network, bundle: bundle?.text, hasRoom }),
      proxy: proxyOf(project),
      ...registriesOf(project),
    },
  };
};
