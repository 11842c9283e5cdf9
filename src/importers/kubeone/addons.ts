import { join } from 'node:path';
import { quoted } from '../../util/text.ts';
import type { Draft } from '../draft.ts';
import type { Field } from '../field.ts';
import type { Weight } from '../ledger.ts';
import { nameThatFits } from '../lift.ts';
import { releasesOf } from './helm.ts';
import type { Network } from './network.ts';
import { loseSetting, type Project } from './project.ts';
import { templateOf } from './template-data.ts';

/** KubeOne's own add-ons that Slipway has nothing like. */
const LACKING: Readonly<Record<string, readonly [Weight, string, string]>> = {
  'cluster-autoscaler': ['shape', 'Slipway has no autoscaler', 'Change the number of replicas instead.'],
  'unattended-upgrades': ['security', 'hosts do not patch themselves', 'Run `slipway machine patch` regularly.'],
  'backups-restic': ['shape', 'these backups would stop', 'Use `slipway backup`, or spec.backups in a converted file.'],
  'etcd-defrag': ['minor', 'etcd is not defragmented on a schedule', 'Copy the add-on into the add-ons directory.'],
  'secrets-store-csi-driver': ['shape', 'Slipway does not bundle it', 'Add its Helm chart.'],
  'csi-vault-secret-provider': ['shape', 'Slipway does not bundle it', 'Add its Helm chart.'],
};

const OF_CLOUD =
  /^(ccm|csi)-(aws|azure|digitalocean|equinixmetal|packet|gcp|hetzner|kubevirt|nutanix|openstack|vsphere|vmware|external-snap)/;
const BUNDLED =
  /^(cni-(canal|cilium|weavenet)|metrics-server|nodelocaldns(-cilium)?|coredns-pdb|default-storage-class|machinecontroller|operating-system-manager)$/;

/** The add-ons directory, and the manifest's entries for it. */
export interface Directory {
  readonly field: Field;
  /** The manifests in each folder, by its name. The root's is empty. */
  readonly folders: ReadonlyMap<string, readonly string[]>;
  readonly entries: ReadonlyMap<string, Field>;
  readonly releases: readonly Field[];
  readonly isMissing: boolean;
}

function foldersAt({ input: { files, ledger } }: Project, path: string): Map<string, string[]> | undefined {
  const names = files.list(path)?.filter((name) => !name.startsWith('.'));
  if (!names) return undefined;
  const read = (folder: string): string[] =>
    (files.list(join(path, folder)) ?? []).flatMap((name) => {
      const file = /^[^.].*\.(ya?ml|json)$/i.test(name) ? files.read(join(path, folder, name)) : undefined;
      const at =
        file?.text
          .split('\n')
          .findIndex((line) => /^\W*apiVersion\W+(cluster\.k8s\.io|operatingsystemmanager\.k8c\.io)\//.test(line)) ??
        -1;
      if (file && at >= 0) {
        const message = 'This add-on has objects for machine-controller, whose work Slipway does itself.';
        const fix =
          'Move the file out of the add-ons directory. Give MachineDeployments, with no template actions, as --include FILE.';
        ledger.need(
          { code: 'ADDON_MACHINE_CONTROLLER', message, fix, location: { file: file.file, line: at + 1 } },
          true,
        );
      }
      // Files that are commented out make no add-on.
      return file && /^(?![ \t]*#|---).*\S|^---.*\{|\{\{/m.test(file.text) ? [file.text] : [];
    });
  const folders = [...names.filter((name) => name.endsWith('/')).map((name) => name.slice(0, -1)), ''];
  return new Map(folders.map((name) => [name, read(name)]));
}

export function readDirectory(project: Project): Directory {
  const { manifest, version, input } = project;
  const addons = manifest.get('addons');
  const field = addons.get('path');
  const items = addons.get('addons').items();
  for (const item of items.filter((each) => each.get('addon').present && each.get('helmRelease').present)) {
    item.refuse('is both an add-on and a Helm release', 'Give each an entry of its own.');
  }
  const inside = (key: string): Field[] => items.map((item) => item.get(key)).filter(({ present }) => present);
  const releases = version === 3 ? inside('helmRelease') : manifest.get('helmReleases').items();
  if (!(addons.get('enable').boolean() ?? version > 1)) {
    const isUsed =
      items.some((item) => item.get('name').filled) || (field.filled && input.files.list(field.peek() ?? ''));
    if (version === 2 && isUsed)
      addons.lose(
        'shape',
        'enable is false, although current KubeOne passes over that',
        'Set enable to true, or remove the section.',
      );
    addons.settle();
    return { field, folders: new Map(), entries: new Map(), releases, isMissing: false };
  }
  const folders = field.filled ? foldersAt(project, field.text() ?? '') : new Map();
  if (!folders) {
    const message = `${field.name} names ${field.peek()}, which is not a folder.`;
    input.ledger.need(
      { code: 'FILE_NOT_FOUND', message, fix: 'Put the add-ons there, beside the manifest.', location: field.location },
      true,
    );
  }
  const entries = new Map<string, Field>();
  for (const entry of version === 3 ? inside('addon') : items) {
    const name = entry.get('name').text() ?? '';
    if (entries.has(name)) entry.lose('minor', 'an earlier entry has this name', 'Join the two.');
    else entries.set(name, entry);
  }
  addons.get('globalParams').settle();
  return { field, folders: folders ?? new Map(), entries, releases, isMissing: !folders };
}

/** KubeOne installs a copy of one of its own add-ons only where it would have installed that. */
export function isActive({ cloud, manifest }: Project, name: string, plugin: string): boolean {
  const isOn = (feature: string, key: string): boolean =>
    !manifest.at(feature).present || manifest.at(feature).get(key).boolean() === true;
  if (name === 'cni-weavenet') return manifest.at('clusterNetwork.cni.weaveNet').present;
  if (/^cni-(canal|cilium)$/.test(name)) return name === `cni-${plugin}`;
  if (name === 'metrics-server') return isOn('features.metricsServer', 'enable');
  const owner = OF_CLOUD.exec(name)?.[2]?.replace('gcp', 'gce').replace('packet', 'equinixmetal');
  if (owner === undefined)
    return !/^(nodelocaldns(-cilium)?|machinecontroller|operating-system-manager|cluster-autoscaler)$/.test(name);
  if (name.startsWith('csi-') && manifest.at('cloudProvider.disableBundledCSIDrivers').boolean()) return false;
  return cloud !== undefined && (owner === 'external-snap' ? cloud.name !== 'none' : cloud.name.startsWith(owner));
}

/** An entry with no folder of its name stands for one of KubeOne's own add-ons. */
function accountFor({ input }: Project, name: string, entry: Field, isMissing: boolean): void {
  entry.get('disableTemplating').settle();
  const lacking = Object.hasOwn(LACKING, name) ? LACKING[name] : undefined;
  if (lacking) return entry.lose(lacking[0], `it is ${name}, and ${lacking[1]}`, lacking[2]);
  for (const key of name === 'cni-canal' ? ['IFACE', 'IFACE_REGEX'] : []) {
    entry
      .get('params')
      .get(key)
      .lose(
        'security',
        'pod traffic takes the interface of the default route',
        'Copy cni-canal into the add-ons directory.',
      );
  }
  if (BUNDLED.test(name) || OF_CLOUD.test(name)) return;
  if (isMissing)
    return entry.lose('minor', `${quoted(name)} would be in the add-ons directory, which is missing`, 'Put it there.');
  const message = `The add-on ${quoted(name)} does not exist: it is neither a folder of the add-ons directory nor one of KubeOne's own.`;
  input.ledger.need(
    {
      code: 'ADDON_UNKNOWN',
      message,
      fix: 'Correct the name, or make that folder.',
      location: entry.settle().location,
    },
    true,
  );
}

export interface AddonParts {
  readonly network: Network;
  readonly bundle: string | undefined;
  /** Some node takes pods that tolerate no taint. */
  readonly hasRoom: boolean;
}

function impliedAddons(
  project: Project,
  taken: ReadonlySet<string>,
  { network, bundle, hasRoom }: AddonParts,
): Draft[] {
  const metrics = project.manifest.at('features.metricsServer');
  const wantsMetrics = project.hasManifest && isActive(project, 'metrics-server', '') && !taken.has('metrics-server');
  if (wantsMetrics && !hasRoom)
    loseSetting(
      project,
      metrics,
      'minor',
      'its pod could run on no node',
      'Add a worker, or give a control plane taints: [].',
    );
  const configMap = {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: 'ca-bundle', namespace: 'kube-system' },
    data: { 'ca-certificates.crt': bundle },
  };
  return [
    network.ciliumValues && !taken.has('cilium') ? { name: 'cilium', values: network.ciliumValues } : undefined,
    bundle && { name: 'kubeone-ca-bundle', content: JSON.stringify(configMap) },
    wantsMetrics && hasRoom
      ? metrics.as({ name: 'metrics-server', optional: !metrics.present || undefined })
      : undefined,
  ];
}

/** In KubeOne's order: its own add-ons, each folder, the files in the directory's root, then the Helm releases. */
export function addonsOf(project: Project, directory: Directory, parts: AddonParts): Draft[] {
  const { field, folders, entries, isMissing } = directory;
  const releases = releasesOf(project, directory.releases);
  const taken = new Set(releases.map(({ name }) => name));
  const isDeleted = (entry: Field | undefined): boolean =>
    entry?.get('delete').boolean() === true && entry.settle().present;
  for (const [name, entry] of entries)
    if (!isDeleted(entry) && !folders.has(name)) accountFor(project, name, entry, isMissing);

  const own = [...folders].map(([folder, texts]) => {
    const entry = entries.get(folder);
    const isTemplated = !entry?.get('disableTemplating').boolean() && texts.some((text) => text.includes('{{'));
    entry?.settle();
    if (isDeleted(entry) || texts.length === 0) return undefined;
    if (!isActive(project, folder, parts.network.plugin)) {
      const message = `The folder ${folder} of the add-ons is not carried over: it replaces an add-on of KubeOne's that this cluster does not get.`;
      const weight = folder === 'cluster-autoscaler' && entry ? 'shape' : 'minor';
      return void project.input.ledger.lose(weight, {
        message,
        fix: 'Remove it, or give it another name.',
        location: field.location,
      });
    }
    // Under the pod network's name, it takes the place of Slipway's own.
    let name = nameThatFits(folder.replace(/^cni-(?=canal$|cilium$)/, ''), 55) || 'addons';
    while (taken.has(name)) name += '-files';
    taken.add(name);
    return (entry ?? field).as({
      name,
      manifest: project.input.files.resolve(join(field.peek() ?? '', folder)),
      recursive: false,
      template: isTemplated ? templateOf(project, folder, entry, texts, parts.bundle) : undefined,
    });
  });
  return [...impliedAddons(project, taken, parts), ...own, ...releases.map(({ draft }) => draft)];
}
