import type { KubeObject } from '../kube/objects.ts';
import type { Path } from '../util/yaml.ts';
import { isBuiltIn } from './kinds.ts';
import { at, listAt, objectsOf } from './objects.ts';
import type { RenderedAddon } from './stored.ts';

const TEMPLATE: Path = ['spec', 'template', 'spec'];
const POD_SPECS = new Map<string, Path>([
  ['Pod', ['spec']],
  ['PodTemplate', ['template', 'spec']],
  ['CronJob', ['spec', 'jobTemplate', ...TEMPLATE]],
  ...['Deployment', 'DaemonSet', 'StatefulSet', 'ReplicaSet', 'ReplicationController', 'Job'].map(
    (kind) => [kind, TEMPLATE] as const,
  ),
]);

/** Where the object describes its pods, if it is one of Kubernetes' workloads. */
export const podSpecPath = (object: KubeObject): Path | undefined =>
  isBuiltIn(object) ? POD_SPECS.get(object.kind) : undefined;

export function podSpecOf(object: KubeObject): unknown {
  const path = podSpecPath(object);
  return path && at(object, ...path);
}

export function containersOf(object: KubeObject): { container: unknown; path: Path }[] {
  const path = podSpecPath(object);
  if (!path) return [];
  return ['initContainers', 'containers'].flatMap((list) =>
    listAt(object, ...path, list).map((container, index) => ({ container, path: [...path, list, index] })),
  );
}

/** The images of the add-ons' workloads and hooks, as written. Those that an operator starts by itself are not known. */
export function imagesOf(addons: readonly RenderedAddon[]): string[] {
  const images = addons
    .flatMap(objectsOf)
    .flatMap(containersOf)
    .map(({ container }) => at(container, 'image'));
  return [...new Set(images.filter((image) => typeof image === 'string'))].sort();
}

const LABEL = '[a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?';
const REGISTRY = new RegExp(`^(?:${LABEL}(?:\\.${LABEL})*|\\[[0-9a-fA-F:]+\\])(?::\\d+)?$`);
const COMPONENT = /^[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*$/;

/** Why a container runtime could not parse this reference, if it could not. */
export function imageFault(image: string): string | undefined {
  if (image.length > 600) return 'it is too long';
  const [named = '', digest, ...more] = image.split('@');
  const colon = named.lastIndexOf(':');
  const tag = colon > named.lastIndexOf('/') ? named.slice(colon + 1) : undefined;
  const parts = (tag === undefined ? named : named.slice(0, colon)).split('/');
  const registry = parts.length > 1 && /[.:A-Z]|^localhost$/.test(parts[0] ?? '') ? parts.shift() : undefined;
  if (parts.includes('')) return parts.length > 1 ? 'a part of its name is empty' : 'its name is empty';
  if (registry !== undefined && !REGISTRY.test(registry)) return 'its registry is not a host name';
  if (!parts.every((part) => COMPONENT.test(part)))
    return 'its name may hold only lower-case letters, digits and . _ - /';
  if (tag === '') return 'its tag is empty';
  if (tag !== undefined && !/^\w[\w.-]{0,127}$/.test(tag)) return 'its tag may hold only letters, digits and . _ -';
  const whole = /^(sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128})$/;
  return more.length > 0 || (digest !== undefined && !whole.test(digest)) ? 'its digest is not whole' : undefined;
}
