import { gunzipSync, gzipSync } from 'node:zlib';
import type { KubeObject } from '../kube/objects.ts';
import type { Location, Subject } from '../model/finding.ts';
import { isMapping } from '../util/mapping.ts';
import type { Path } from '../util/yaml.ts';
import { groupOf, isClusterScoped } from './kinds.ts';
import type { Reference, RenderedAddon } from './stored.ts';

/** An object and the place that it was read from. */
export interface Located {
  readonly object: KubeObject;
  locate(path: Path): Location | undefined;
}

export const addonSubject = (name: string): Subject => ({ kind: 'Addon', name });

/** These three read objects that nobody has validated yet. */
export const at = (value: unknown, ...path: Path): unknown =>
  path.reduce<unknown>(
    (parent, step) =>
      typeof parent === 'object' && parent !== null && Object.hasOwn(parent, step)
        ? Reflect.get(parent, step)
        : undefined,
    value,
  );

export function listAt(value: unknown, ...path: Path): unknown[] {
  const found = at(value, ...path);
  return Array.isArray(found) ? found : [];
}

export function mapAt(value: unknown, ...path: Path): Record<string, unknown> {
  const found = at(value, ...path);
  return isMapping(found) ? found : {};
}

export const pack = (objects: readonly KubeObject[]): string => gzipSync(JSON.stringify(objects)).toString('base64');

const unpacked = new WeakMap<RenderedAddon, KubeObject[]>();

export function objectsOf(addon: RenderedAddon): KubeObject[] {
  const objects: KubeObject[] =
    unpacked.get(addon) ?? JSON.parse(gunzipSync(Buffer.from(addon.objects, 'base64')).toString());
  unpacked.set(addon, objects);
  return objects;
}

export const isDefinition = ({ kind }: Pick<Reference, 'kind'>): boolean => kind === 'CustomResourceDefinition';
export const isHelmHook = (object: KubeObject): boolean => object.metadata.annotations?.['helm.sh/hook'] !== undefined;
export const KEEP_ANNOTATION = 'helm.sh/resource-policy';

export function referenceTo(object: KubeObject, defaultNamespace: string): Reference {
  const { apiVersion, kind, metadata } = object;
  return {
    apiVersion,
    kind,
    name: metadata.name,
    ...(!isClusterScoped(object) && { namespace: metadata.namespace || defaultNamespace }),
    ...(kind === 'Job' && at(object, 'spec', 'ttlSecondsAfterFinished') !== undefined && { fleeting: true }),
    ...(metadata.annotations?.[KEEP_ANNOTATION] === 'keep' && { keep: true }),
  };
}

/** The objects that stay in the cluster, which a chart's hooks need not. */
export const referencesOf = (addon: RenderedAddon): Reference[] =>
  objectsOf(addon)
    .filter((object) => !(addon.chart && isHelmHook(object)))
    .map((object) => referenceTo(object, addon.namespace));

export const stubOf = ({ apiVersion, kind, name, namespace }: Reference): KubeObject => ({
  apiVersion,
  kind,
  metadata: { name, namespace },
});

export const subjectOf = ({ kind, name, namespace }: Reference): Subject => ({
  kind,
  name,
  ...(namespace && { namespace }),
});

/** The same under every version of its API. */
export const keyOf = ({ apiVersion, kind, namespace = '', name }: Reference): string =>
  `${groupOf(apiVersion)}/${kind}/${namespace}/${name}`;

export function without(references: readonly Reference[], others: readonly Reference[]): Reference[] {
  const keys = new Set(others.map(keyOf));
  return references.filter((reference) => !keys.has(keyOf(reference)));
}

/** What a definition adds to the API, each as `group/version/Kind`. */
export function kindsDefinedBy(object: KubeObject): string[] {
  if (!isDefinition(object)) return [];
  const [group, kind] = [at(object, 'spec', 'group'), at(object, 'spec', 'names', 'kind')];
  return listAt(object, 'spec', 'versions')
    .filter((version) => at(version, 'served') !== false)
    .map((version) => `${group}/${at(version, 'name')}/${kind}`);
}
