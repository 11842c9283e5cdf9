import { isDeepStrictEqual } from 'node:util';
import { stringify } from 'yaml';
import { defaultCluster, parseCluster } from '../spec/load.ts';
import type { Cluster } from '../spec/schema.ts';
import { isMapping } from '../util/mapping.ts';

/** Fields that mean something by being there, and those that hold the user's own structures. */
const KEPT = /^(taints|provider|config|values|apiVersion|kind|pods|services)$/;

function withoutDefaults(value: unknown, usual: unknown): unknown {
  if (Array.isArray(value)) return value.map((item) => withoutDefaults(item, undefined));
  if (!isMapping(value)) return value;
  const entries = Object.entries(value).flatMap(([key, child]) => {
    if (KEPT.test(key)) return [[key, child]];
    const known = isMapping(usual) ? usual[key] : undefined;
    const own = withoutDefaults(child, known);
    const isEmpty = typeof own === 'object' && own !== null && Object.keys(own).length === 0;
    return isEmpty || isDeepStrictEqual(child, known) ? [] : [[key, own]];
  });
  return Object.fromEntries(entries);
}

/** A file that stands for exactly this cluster, and is as short as it can safely be. */
export function specText(cluster: Cluster): string {
  const plain: unknown = JSON.parse(JSON.stringify(cluster));
  const short = withoutDefaults(plain, { spec: defaultCluster('default').spec });
  const same = isDeepStrictEqual(parseCluster(short), parseCluster(plain));
  const heading =
    '# The cluster as `slipway adopt` found it. To change it, edit this file and run `slipway apply -f`.\n';
  return heading + stringify(same ? short : plain, { version: '1.1', lineWidth: 0, aliasDuplicateObjects: false });
}
