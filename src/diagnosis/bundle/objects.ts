import { isMapping } from '../../util/mapping.ts';
import type { ApiMetadata } from '../snapshot.ts';
import { KINDS, type ListName, RESOURCES } from './layout.ts';

export interface Listed {
  readonly metadata: ApiMetadata;
  readonly [field: string]: unknown;
}

/** troubleshoot.sh has changed the case, the hyphens and the plural of some names. */
const plain = (name: string): string => name.toLowerCase().replace(/-|s$/g, '');
const BY_FILE = new Map(KINDS.map(([name, { file }]) => [plain(file), name]));
const PATH = new RegExp(`^${RESOURCES}/([^/]+?)(?:(-errors)|/[^/]+)?\\.json$`);

/** The list that a file holds a part of, or the errors of. */
export function listOf(path: string): { name: ListName; errors: boolean } | undefined {
  const [, file = '', errors] = PATH.exec(path) ?? [];
  const name = BY_FILE.get(plain(file));
  return name && { name, errors: errors !== undefined };
}

function isWhole(name: ListName, { metadata, spec }: Record<string, unknown>): boolean {
  if (!isMapping(metadata) || typeof metadata['name'] !== 'string') return false;
  if (name === 'pods') return isMapping(spec) && Array.isArray(spec['containers']);
  return name !== 'services' || isMapping(spec);
}

/** The objects of a List, of a bare array as older bundles have, or of a file with just one. */
export function objectsIn(name: ListName, json: unknown): Listed[] {
  const isList = isMapping(json) && ('items' in json || String(json['kind']).endsWith('List'));
  return [(isList ? json['items'] : json) ?? []].flat().map((item: unknown, index) => {
    if (!isMapping(item) || !isWhole(name, item)) throw new TypeError(`item ${index + 1} is not a Kubernetes object`);
    const { kind: _kind, apiVersion: _apiVersion, ...object } = item;
    return object as Listed;
  });
}
