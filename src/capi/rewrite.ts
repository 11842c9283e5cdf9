import { isClusterScoped } from '../addons/kinds.ts';
import { at, isDefinition, listAt, mapAt } from '../addons/objects.ts';
import { containersOf } from '../addons/workloads.ts';
import type { KubeObject } from '../kube/objects.ts';
import { isMapping } from '../util/mapping.ts';
import type { Config } from './config.ts';

export const INJECT_CA = 'cert-manager.io/inject-ca-from';

const clientConfigsOf = (object: KubeObject): Record<string, unknown>[] =>
  [...listAt(object, 'webhooks'), at(object, 'spec', 'conversion', 'webhook')]
    .map((webhook) => at(webhook, 'clientConfig'))
    .filter(isMapping);

function pointAt(object: KubeObject, namespace: string): void {
  const before = object.metadata.namespace;
  const subjects = object.kind.endsWith('RoleBinding') ? listAt(object, 'subjects') : [];
  for (const reference of [...subjects, ...clientConfigsOf(object).map((config) => config['service'])]) {
    if (isMapping(reference) && reference['namespace']) reference['namespace'] = namespace;
  }
  const annotations = mapAt(object, 'metadata', 'annotations');
  if (annotations[INJECT_CA])
    annotations[INJECT_CA] = `${namespace}/${String(annotations[INJECT_CA]).split('/').at(-1)}`;
  const names = object.kind === 'Certificate' ? listAt(object, 'spec', 'dnsNames') : [];
  names.forEach((name, index) => (names[index] = String(name).replace(`.${before}.`, `.${namespace}.`)));
}

/** Puts the objects in a namespace, and makes their references to one another follow. */
export function inNamespace(objects: readonly KubeObject[], namespace: string): KubeObject[] {
  const global = objects
    .filter((object) => isDefinition(object) && at(object, 'spec', 'scope') === 'Cluster')
    .map((definition) => at(definition, 'spec', 'names', 'kind'));
  return objects.map((original) => {
    const object = structuredClone(original);
    pointAt(object, namespace);
    if (object.kind === 'Namespace') return { ...object, metadata: { ...object.metadata, name: namespace } };
    if (isClusterScoped(object) || [...global, 'ClusterIssuer'].includes(object.kind)) return object;
    return { ...object, metadata: { ...object.metadata, namespace } };
  });
}

function overrideImage(image: string, component: string, overrides: Config['images']): string {
  const [, folder, name = '', tag, digest = ''] = /^(?:([^@]+)\/)?([^/:@]+)(?::([^/@]+))?(@.+)?$/.exec(image) ?? [];
  if (!name) return image;
  const own = { ...overrides.get('all'), ...overrides.get(component), ...overrides.get(`${component}/${name}`) };
  const [repository, version] = [own.repository?.replace(/\/$/, '') ?? folder, own.tag ?? tag];
  return `${repository ? `${repository}/` : ''}${own.name ?? name}${version ? `:${version}` : ''}${digest}`;
}

export const withImages = (
  objects: readonly KubeObject[],
  component: string,
  overrides: Config['images'],
): KubeObject[] =>
  objects.map((original) => {
    if (containersOf(original).length === 0) return original;
    const object = structuredClone(original);
    for (const { container } of containersOf(object)) {
      if (isMapping(container) && typeof container['image'] === 'string') {
        container['image'] = overrideImage(container['image'], component, overrides);
      }
    }
    return object;
  });

export const imagesIn = (objects: readonly KubeObject[]): string[] =>
  [...new Set(objects.flatMap(containersOf).map(({ container }) => String(at(container, 'image'))))].sort();

/**
 * Older providers ship a placeholder where cert-manager is to put the CA. A CRD that has it is never established,
 * and applying it a second time would overwrite the real one.
 */
export const withoutPlaceholders = (objects: readonly KubeObject[]): KubeObject[] =>
  objects.map((original) => {
    if (!original.metadata.annotations?.[INJECT_CA]) return original;
    const object = structuredClone(original);
    for (const config of clientConfigsOf(object)) delete config['caBundle'];
    return object;
  });
