import { isDeepStrictEqual } from 'node:util';
import type { Cluster } from '../spec/schema.ts';
import type { Inherited } from '../state/adopted.ts';

type Fields = Record<string, unknown>;

/** A list is entered by the name of an item. */
const childOf = (parent: unknown, key: string): unknown =>
  Array.isArray(parent)
    ? (parent as Fields[]).find(({ name }) => name === key)
    : parent !== undefined && Object.hasOwn(parent as Fields, key)
      ? (parent as Fields)[key]
      : undefined;

export const valueAt = ({ spec }: Cluster, path: readonly string[]): unknown => path.reduce(childOf, spec);

export function setAt({ spec }: Cluster, path: readonly string[], value: unknown): void {
  const parent = path
    .slice(0, -1)
    .reduce((fields, key) => (childOf(fields, key) ?? (fields[key] = {})) as Fields, spec as Fields);
  const key = path.at(-1) ?? '';
  if (value === undefined) delete parent[key];
  else parent[key] = structuredClone(value);
}

/**
 * The spec that a file stands for in a cluster that was adopted with it. What the file did not say stays as it ran,
 * until a file says something else there. Returns what is still inherited after that.
 */
export function inherit(file: Cluster, all: readonly Inherited[]): { cluster: Cluster; inherited: Inherited[] } {
  const hasGroup = (path: readonly string[]): boolean =>
    path[0] !== 'workers' || valueAt(file, path.slice(0, 2)) !== undefined;
  const inherited = all.filter(({ path, stated }) => hasGroup(path) && isDeepStrictEqual(valueAt(file, path), stated));
  const cluster = structuredClone(file);
  for (const { path, value } of inherited) setAt(cluster, path, value);
  return { cluster, inherited };
}
