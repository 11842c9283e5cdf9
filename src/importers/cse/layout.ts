import type { Field } from '../field.ts';

export interface Pool {
  readonly field: Field;
  readonly sizingClass: Field;
  readonly storageProfile: Field;
}

/** Where one version of the format keeps each setting. */
export interface Layout {
  readonly version: 1 | 2;
  readonly name: Field;
  readonly org: Field;
  readonly vdc: Field;
  readonly network: Field;
  readonly template: Field;
  readonly revision: Field;
  readonly sshKey: Field;
  readonly rollback: Field;
  readonly expose: Field;
  readonly controlPlane: Pool;
  readonly workers: Pool;
  readonly nfs: Pool;
}

function firstLayout(entity: Field): Layout {
  const pool = (key: string): Pool => {
    const field = entity.at(`spec.${key}`);
    return { field, sizingClass: field.get('sizing_class'), storageProfile: field.get('storage_profile') };
  };
  return {
    version: 1,
    name: entity.at('metadata.cluster_name'),
    org: entity.at('metadata.org_name'),
    vdc: entity.at('metadata.ovdc_name'),
    network: entity.at('spec.settings.network'),
    template: entity.at('spec.k8_distribution.template_name'),
    revision: entity.at('spec.k8_distribution.template_revision'),
    sshKey: entity.at('spec.settings.ssh_key'),
    rollback: entity.at('spec.settings.rollback_on_failure'),
    expose: entity.at('spec.expose'),
    controlPlane: pool('control_plane'),
    workers: pool('workers'),
    nfs: pool('nfs'),
  };
}

function secondLayout(entity: Field): Layout {
  const pool = (key: string): Pool => {
    const field = entity.at(`spec.topology.${key}`);
    return { field, sizingClass: field.get('sizingClass'), storageProfile: field.get('storageProfile') };
  };
  return {
    version: 2,
    name: entity.at('metadata.name'),
    org: entity.at('metadata.orgName'),
    vdc: entity.at('metadata.virtualDataCenterName'),
    network: entity.at('spec.settings.ovdcNetwork'),
    template: entity.at('spec.distribution.templateName'),
    revision: entity.at('spec.distribution.templateRevision'),
    sshKey: entity.at('spec.settings.sshKey'),
    rollback: entity.at('spec.settings.rollbackOnFailure'),
    expose: entity.at('spec.settings.network.expose'),
    controlPlane: pool('controlPlane'),
    workers: pool('workers'),
    nfs: pool('nfs'),
  };
}

export function layoutOf(entity: Field): Layout {
  const apiVersion = entity.get('apiVersion');
  entity.get('api_version').settle();
  if (!apiVersion.filled) return firstLayout(entity);
  if (!/^cse\.vmware\.com\/v2\.[01]$/.test(apiVersion.text() ?? '')) {
    apiVersion.refuse('is not a version that CSE 3.1 reads', 'Write cse.vmware.com/v2.0 or cse.vmware.com/v2.1.');
  }
  return secondLayout(entity);
}
