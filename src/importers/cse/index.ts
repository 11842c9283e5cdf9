import { COMMON_MINOR } from '../../spec/version-finding.ts';
import type { Draft } from '../draft.ts';
import type { Field } from '../field.ts';
import type { Importer, Input } from '../importer.ts';
import { nameThatFits } from '../lift.ts';
import { type Layout, layoutOf, type Pool } from './layout.ts';
import { checkEntity } from './rules.ts';

/** The web interface wraps the spec in Cloud Director's record of it. */
function entityOf(document: Field): Field {
  if (!document.get('entity').present) return document;
  for (const [key, field] of document.entries()) if (key !== 'entity') field.settle();
  return document.get('entity');
}

/** Only the template's name tells the version: `ubuntu-16.04_k8-1.17_weave-2.6.0`, `ubuntu-2004-kube-v1.21.2+vmware.1`. */
function versionOf({ template }: Layout, { ledger }: Input): Draft {
  const [, version] = /(?:k8s?|kube|tkgm?)-v?(\d+\.\d+(?:\.\d+)?)/i.exec(template.peek() ?? '') ?? [];
  if (version) return template.as(version);
  ledger.need({
    code: 'VERSION_UNKNOWN',
    message: `${template.name} ${template.filled ? 'does not tell' : 'is left out, so nothing tells'} the Kubernetes version.`,
    fix: 'Give the version with --kubernetes-version.',
    location: template.location,
    flags: ['--kubernetes-version', COMMON_MINOR],
  });
  return undefined;
}

/** CSE's server checks the name, and its schemas do not: its own samples would fail. */
function checkName({ name }: Layout, { ledger }: Input): void {
  const text = name.peek();
  if (text === undefined || /^[a-z][a-z0-9-]{0,24}$/i.test(text)) return;
  const message = `${name.name} must begin with a letter, and have at most 25 letters, digits and "-".`;
  const flags = ['--cluster-name', nameThatFits(text)];
  ledger.need({ code: 'SOURCE_INVALID', message, fix: 'Rename the cluster.', location: name.location, flags }, true);
}

const sizeOf = ({ field, sizingClass, storageProfile }: Pool): Record<string, Draft> => ({
  size: sizingClass,
  diskType: storageProfile,
  cpus: field.get('cpu'),
  memoryMiB: field.get('memory'),
});

function groupOf(pool: Pool, { template, sshKey }: Layout, count: number): Record<string, Draft> {
  const [family] = /^(ubuntu|photon)/i.exec(template.peek() ?? '') ?? [];
  const keys = sshKey
    .text()
    ?.split('\n')
    .filter((key) => key.trim());
  return {
    count: pool.field.get('count').as(pool.field.get('count').integer() ?? count),
    machine: { image: template, ...sizeOf(pool) },
    os: {
      family: template.as(family?.toLowerCase()),
      users: sshKey.as(keys && [{ name: 'root', sshAuthorizedKeys: keys.map((key) => key.trim()) }]),
    },
  };
}

function firstRange(ranges: Field, fallback: string): Draft {
  const [first, ...others] = ranges.items();
  for (const other of others) other.lose('minor', 'CSE too reads only the first range');
  return [first?.filled ? first : fallback];
}

function networkOf(entity: Field, { version, template }: Layout, isTkgm: boolean): Draft {
  const settings = entity.at('spec.settings');
  const cni = settings.at('cni.name').or(settings.at('network.cni.name'));
  settings.at('network.cni.name').settle();
  settings.at('cni.version').lose('minor', 'Slipway installs the version that goes with the Kubernetes version');
  if (isTkgm) {
    if (cni.filled && cni.text() !== 'antrea') cni.refuse('must be antrea in a TKGm cluster', 'Write antrea.');
    return {
      plugin: (cni.filled ? cni : entity.get('kind')).as('antrea'),
      pods: firstRange(settings.at('network.pods.cidrBlocks'), '100.96.0.0/11'),
      services: firstRange(settings.at('network.services.cidrBlocks'), '100.64.0.0/13'),
    };
  }
  for (const key of version === 2 ? ['pods', 'services'] : []) {
    settings.at(`network.${key}`).lose('minor', 'CSE too ignores it in a native cluster');
  }
  cni.settle();
  template.note(
    'brings Weave Net, which is no longer kept up. Calico takes its place, and also enforces NetworkPolicy',
    'Choose another with --network-plugin.',
  );
  return { plugin: template.as('calico'), pods: ['10.32.0.0/12'] };
}

/** A native cluster has neither the cloud controller nor the storage driver. */
function cloudAddonsOf(settings: Field, isTkgm: boolean): Record<string, Draft> {
  if (!isTkgm) return { cloudController: false, csi: { enabled: false } };
  const [driver = settings.at('csi.first'), ...others] = settings.get('csi').items();
  for (const other of others) other.lose('shape', 'Slipway installs one storage driver');
  for (const [addon, name] of [
    [settings.get('cpi'), 'cloud-provider-for-cloud-director'],
    [driver, 'cloud-director-named-disk-csi-driver'],
  ] as const) {
    if (addon.get('name').text() !== name) addon.get('name').lose('shape', `Slipway installs only ${name}`);
    addon.get('version').lose('minor', 'Slipway installs the version that goes with the Kubernetes version');
  }
  driver.get('default').settle();
  const storage = driver.get('defaultK8sStorageClass');
  if (!storage.present) return { csi: { defaultClass: false } };
  const profile = storage.get('vcdStorageProfileName');
  return {
    csi: {
      defaultClass: true,
      className: storage.get('k8sStorageClassName').text() ?? 'default-storage-class',
      diskType: profile.text() === '*' ? undefined : profile,
      filesystem: storage.get('filesystem'),
      reclaimPolicy: storage.get('useDeleteReclaimPolicy').boolean() === false ? 'Retain' : 'Delete',
    },
  };
}

function nfsOf({ nfs }: Layout, isTkgm: boolean): Draft {
  const count = nfs.field.get('count').integer() ?? 0;
  if (count > 0 && !isTkgm) return nfs.field.as({ count, machine: sizeOf(nfs) });
  if (count > 0) nfs.field.lose('minor', 'CSE too makes no NFS nodes in a TKGm cluster');
  nfs.field.settle();
  return undefined;
}

export const importCse: Importer = (input) => {
  const [document, ...others] = input.documents;
  if (!document) return undefined;
  for (const other of others)
    other.refuse('is a second document, but a CSE spec is one', 'Use one file for each cluster.');
  const entity = entityOf(document);
  const layout = layoutOf(entity);
  checkEntity(entity, layout);
  checkName(layout, input);
  entity.get('status').settle();
  const isTkgm = entity.get('kind').text() === 'TKGm';
  if ((layout.revision.integer() ?? 0) > 0 && !isTkgm) {
    layout.revision.lose(
      'minor',
      'Slipway looks a template up by its name alone, and installs Kubernetes itself',
      'Name the catalog item in full, if there are several revisions.',
    );
  }
  return {
    metadata: { name: layout.name },
    spec: {
      kubernetes: { version: versionOf(layout, input) },
      provider: entity.get('kind').as({
        cloudDirector: {
          server: entity.at('metadata.site'),
          org: layout.org,
          vdc: layout.vdc,
          network: layout.network,
          expose: layout.expose.boolean(),
          rollbackOnFailure: layout.rollback.boolean() ?? true,
          nfs: nfsOf(layout, isTkgm),
          ...cloudAddonsOf(entity.at('spec.settings'), isTkgm),
        },
      }),
      controlPlane: layout.controlPlane.field.as(groupOf(layout.controlPlane, layout, 1)),
      workers: [layout.workers.field.as({ name: 'workers', ...groupOf(layout.workers, layout, 0) })],
      network: networkOf(entity, layout, isTkgm),
    },
  };
};
