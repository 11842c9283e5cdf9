import { findingOf } from '../../model/error.ts';
import { secretMapping } from '../../template/kubeone/credentials.ts';
import {
  CLOUDS,
  integers,
  lists,
  manifestType,
  maps,
  texts,
  type Version,
  WORKER_SET,
} from '../../template/kubeone/types.ts';
import { quoted } from '../../util/text.ts';
import { conform, type Shape } from '../conform.ts';
import type { Field } from '../field.ts';
import type { Input } from '../importer.ts';
import { controlPlaneOutput, type Project } from './project.ts';

const VERSIONS: ReadonlyMap<string, Version> = new Map([
  ['kubeone.io/v1beta1', 1],
  ['kubeone.k8c.io/v1beta2', 2],
  ['kubeone.k8c.io/v1beta3', 3],
]);

const HOSTS = {
  ...lists('public_address private_address hostnames ssh_hosts_keys'),
  ipv6_addresses: [['text']],
  ...texts('operating_system ssh_user ssh_private_key_file ssh_cert_file ssh_agent_socket'),
  ...texts('bastion bastion_user bastion_host_key bastion_private_key_file'),
  ...integers('ssh_port bastion_port'),
  ...maps('labels annotations'),
  kubelet: {
    ...texts('system_reserved kube_reserved eviction_hard image_minimum_gc_age image_maximum_gc_age'),
    ...integers('max_pods image_gc_high_threshold_percent image_gc_low_threshold_percent'),
  },
} as const;

const OUTPUTS: Readonly<Record<string, Shape>> = {
  kubeone_api: { endpoint: 'text', ...lists('apiserver_alternative_names') },
  kubeone_hosts: {
    control_plane: {
      ...HOSTS,
      ...texts('cluster_name cloud_provider leader_ip network_id vapp_name storage_profile'),
      untaint: 'boolean',
    },
  },
  kubeone_static_workers: { '*': HOSTS },
  kubeone_workers: { '*': WORKER_SET },
};

function nothing({ file, parse }: Input): Field {
  const [root] = parse({ file, text: '{}' });
  if (!root) throw new TypeError('An empty mapping is a document.');
  return root;
}

/** Takes the state file too, which has the same under `outputs`. */
function outputsOf(root: Field, version: Version): Field {
  if (root.node?.kind !== 'map')
    root.refuse('is not the output of Terraform', 'Write it with `terraform output -json`.');
  const isState = root.get('terraform_version').present || root.get('outputs').present;
  if (isState) for (const key of root.keys.filter((each) => each !== 'outputs')) root.get(key).settle();
  const outputs = isState ? root.get('outputs') : root;
  for (const name of outputs.keys) {
    const output = outputs.get(name);
    const value = Object.hasOwn(OUTPUTS, name) ? OUTPUTS[name] : undefined;
    if (!value && name !== 'proxy') output.settle();
    for (const key of ['sensitive', 'type']) output.get(key).settle();
    // The releases that read v1beta1 let unknown keys pass.
    if (value && version > 1) conform(output, { sensitive: 'any', type: 'any', value });
  }
  return outputs;
}

/** YAML that holds secrets, whose faults are told without a word of it. `key` is where it stands in the file. */
export function readSecretYaml(input: Input, file: string, text: string, key?: string): Field {
  try {
    secretMapping(text, file, key);
  } catch (error) {
    const { code, message, fix, location = { file } } = findingOf(error);
    input.ledger.refuse({ code, message, fix, location });
    return nothing(input);
  }
  return input.parse({ file, text })[0]?.settle() ?? nothing(input);
}

function credentialsOf(input: Input): Field {
  const given = input.companions.credentials;
  const root = given ? readSecretYaml(input, given.file, given.text) : nothing(input);
  for (const [, field] of root.entries()) {
    if (field.node && field.node.kind !== 'scalar')
      field.refuse('must be text', 'For a block of YAML, put "|" after the key.');
  }
  return root;
}

function versionOf(manifest: Field): Version | undefined {
  const [api, kind] = [manifest.get('apiVersion'), manifest.get('kind')];
  const version = VERSIONS.get(api.text() ?? '');
  if (!version) {
    const says = api.filled
      ? `is ${quoted(api.peek() ?? '')}, which is not supported`
      : 'must be present in the manifest';
    api.refuse(says, `Use one of ${[...VERSIONS.keys()].join(', ')}. \`kubeone config migrate\` lifts an older file.`);
  }
  if (kind.text() !== 'KubeOneCluster') kind.refuse('must be KubeOneCluster', 'Write kind: KubeOneCluster.');
  return kind.peek() === 'KubeOneCluster' ? version : undefined;
}

function cloudOf(manifest: Field, terraform: Field, deployments: readonly Field[]): Project['cloud'] {
  const provider = manifest.get('cloudProvider');
  const chosen = CLOUDS.map((name) => ({ name, field: provider.get(name) })).filter(({ field }) => field.present);
  const output = controlPlaneOutput({ terraform }).get('cloud_provider');
  const name = output.text();
  if (name !== undefined && !CLOUDS.includes(name)) {
    output.refuse(`is ${quoted(name)}, a provider that is not supported`, `Use one of: ${CLOUDS.join(', ')}.`);
  } else if (name !== undefined) chosen.push({ name, field: output });
  const [first, ...others] = chosen.map((each) => ({ ...each, name: each.name.replace('packet', 'equinixmetal') }));
  for (const { field } of others.filter((other) => other.name !== first?.name)) {
    field.refuse(`is beside ${first?.name}, but only one provider can be used at the same time`, 'Keep one of them.');
  }
  const field = deployments[0]?.at('spec.template.spec.providerSpec.value.cloudProvider');
  return first ?? (field?.filled ? { name: machineCloud(field), field } : undefined);
}

/** The manifest's name for the provider of a MachineDeployment. */
export const machineCloud = (field: Field): string =>
  (field.text() ?? '').replace('vmware-cloud-director', 'vmwareCloudDirector').replace('packet', 'equinixmetal');

const isTerraform = (document: Field): boolean =>
  !document.get('kind').present && document.keys.some((key) => /^(kubeone_\w+|outputs)$/.test(key));

export interface Documents {
  readonly project: Project;
  readonly deployments: readonly Field[];
  /** The Secrets and ConfigMaps that MachineDeployments refer to, and whatever else is in their files. */
  readonly others: readonly Field[];
}

/** Sorts the documents and decodes them strictly. Undefined if the manifest's version is unknown. */
export function readProject(input: Input): Documents | undefined {
  const { documents, companions } = input;
  const kindOf = (document: Field): string => `${document.get('apiVersion').peek()} ${document.get('kind').peek()}`;
  const deployments = documents.filter((each) => /^cluster\.k8s\.io\/\w+ MachineDeployment$/.test(kindOf(each)));
  const [own, ...more] = documents.filter((each) => /^kubeone\.| KubeOneCluster$/.test(kindOf(each)));
  for (const extra of more) extra.refuse('is a second manifest', 'Keep one KubeOneCluster in a file.');
  const outputs = companions.terraform ? input.parse(companions.terraform)[0] : documents.find(isTerraform);
  const hasManifest = own !== undefined || !(deployments.length > 0 || documents.some(isTerraform));
  const manifest = (hasManifest ? (own ?? documents[0]) : undefined) ?? nothing(input);
  const version = hasManifest ? versionOf(manifest) : 2;
  if (!version) return undefined;
  conform(manifest, manifestType(version));
  if (companions.terraform && !outputs) {
    const { file } = companions.terraform;
    const fix = 'Write it with `terraform output -json`, after `terraform apply`.';
    input.ledger.refuse({ code: 'SOURCE_INVALID', message: `${file} is empty.`, fix, location: { file } });
  }
  const terraform = outputs ? outputsOf(outputs, version) : nothing(input);
  const project = {
    input,
    manifest,
    hasManifest,
    version,
    terraform,
    hasTerraform: outputs !== undefined,
    credentials: credentialsOf(input),
    cloud: cloudOf(manifest, terraform, hasManifest ? [] : deployments),
  };
  return {
    project,
    deployments,
    others: documents.filter((each) => ![manifest, outputs, ...more, ...deployments].includes(each)),
  };
}
