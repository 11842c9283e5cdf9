import type { Field } from '../field.ts';
import type { Layout, Pool } from './layout.ts';

const PRE_RELEASE = ['spec.controlPlane', 'spec.k8Distribution', 'spec.workers', 'spec.nfs', 'metadata.ovdcName'];

function requireAll(fields: readonly Field[]): void {
  for (const field of fields) if (!field.filled) field.refuse('is required', 'Add it.');
}

function checkPool({ field, sizingClass }: Pool, least: number, most: number): void {
  if (!field.present) return;
  const count = field.get('count');
  requireAll([count]);
  const value = count.integer();
  if (value !== undefined && (value < least || value > most)) {
    const range = least === most ? `${least}` : `from ${least} to ${most}`;
    const several = most === 1 ? ' For several control planes, convert the file and edit the native spec.' : '';
    count.refuse(`must be ${range}, not ${value}`, `Use ${range}.${several}`);
  }
  if (sizingClass.filled && (field.get('cpu').filled || field.get('memory').filled)) {
    sizingClass.refuse('cannot be combined with cpu or memory', 'Keep either the sizing class, or cpu and memory.');
  }
}

/** What CSE's schemas and its server refuse. */
export function checkEntity(entity: Field, layout: Layout): void {
  const { version, name, org, vdc, network, template, revision } = layout;
  const outdated =
    version === 2 ? PRE_RELEASE.map((path) => entity.at(path)).find(({ present }) => present) : undefined;
  if (outdated) {
    outdated.refuse(
      'belongs to a pre-release layout of v2.0, which the released CSE rejects',
      'Move the groups to spec.topology, and use spec.distribution, spec.settings.ovdcNetwork and metadata.virtualDataCenterName.',
    );
  }
  requireAll([entity.get('kind'), name, org, vdc, network, ...(version === 2 ? [entity.at('metadata.site')] : [])]);
  if (template.present || revision.present) requireAll([template, revision]);
  if (version === 2 && entity.at('spec.topology').present) requireAll([layout.controlPlane.field]);
  const most = version === 1 ? 100 : 200;
  checkPool(layout.controlPlane, 1, 1);
  checkPool(layout.workers, 0, most);
  checkPool(layout.nfs, 0, most);

  const kind = entity.get('kind');
  const kinds = ['native', 'TKGm', 'TKG+'];
  if (kind.peek() === 'TanzuKubernetesCluster') {
    kind.refuse('names a cluster of vSphere with Tanzu, which CSE only passes on', `Use one of: ${kinds.join(', ')}.`);
  } else if (kind.filled && !kinds.includes(kind.text() ?? '')) {
    kind.refuse('is not a kind of cluster that CSE makes', `Use one of: ${kinds.join(', ')}.`);
  }
}
