import { at } from '../../addons/objects.ts';
import { reachable } from '../../addons/order.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { SlipwayError } from '../../model/error.ts';
import { describeSubject, type Subject } from '../../model/finding.ts';
import { few } from '../../util/words.ts';
import { CAPI, classOf, groupKind, isCapi, type Kind, kindOf } from '../kinds.ts';
import { CLUSTERCTL } from '../providers.ts';

/** One object to move. */
export interface Item {
  readonly uid: string;
  readonly object: KubeObject;
  readonly kind: Kind;
  /** The uids of what it belongs to, whether or not an owner reference says so. */
  readonly owners: readonly string[];
  /** `global`: it has no namespace or descends from such an object. `shared`: another namespace needs it. Both stay. */
  readonly reach: 'own' | 'shared' | 'global';
}

export interface Stock {
  readonly objects: readonly KubeObject[];
  readonly kinds: readonly Kind[];
  /** The namespace to move. If left out, every object moves. */
  readonly namespace?: string;
  /** The Clusters of other namespaces, whose classes must stay. */
  readonly neighbours?: readonly KubeObject[];
}

const ROOTS = new Set([`${CAPI}/Cluster`, `${CAPI}/ClusterClass`, `addons.${CAPI}/ClusterResourceSet`]);
const CLUSTER_SECRET = /^(.+?)-(apiserver-etcd-client|kubeconfig|ca|etcd|sa|proxy)$/;

export const uidOf = (object: KubeObject): string => object.metadata.uid ?? '';
export const subjectOf = ({ kind, metadata: { name, namespace } }: KubeObject): Subject => ({
  kind,
  name,
  ...(namespace && { namespace }),
});
export const nameOf = (object: KubeObject): string => describeSubject(subjectOf(object));

const keyOf = (type: string, namespace: unknown, name: unknown): string => `${type}/${namespace}/${name}`;
const ownKey = (object: KubeObject): string =>
  keyOf(groupKind(object), object.metadata.namespace, object.metadata.name);

function classKeys(cluster: KubeObject): string[] {
  const made = classOf(cluster);
  return made ? [keyOf(`${CAPI}/ClusterClass`, made.namespace, made.name)] : [];
}

/** The templates that a ClusterClass names, wherever its API version keeps them. */
function templateKeys(value: unknown, namespace: unknown): string[] {
  if (typeof value !== 'object' || value === null) return [];
  const [apiVersion, kind, name] = ['apiVersion', 'kind', 'name'].map((field) => at(value, field));
  if (typeof apiVersion === 'string' && typeof kind === 'string' && name)
    return [keyOf(groupKind({ apiVersion, kind }), namespace, name)];
  return Object.values(value).flatMap((each) => templateKeys(each, namespace));
}

/** What an object belongs to by its name or its spec, with no owner reference to say so. */
function impliedOwners(object: KubeObject): string[] {
  const { name, namespace, ownerReferences = [] } = object.metadata;
  const cluster = (called: unknown): string[] => [keyOf(`${CAPI}/Cluster`, namespace, called)];
  if (groupKind(object) === '/Secret' && ownerReferences.length === 0)
    return cluster(CLUSTER_SECRET.exec(name)?.[1] ?? '');
  if (groupKind(object) === `addons.${CAPI}/ClusterResourceSetBinding`)
    return cluster(at(object, 'spec', 'clusterName'));
  return classKeys(object);
}

function inWaves(items: readonly Item[]): Item[][] {
  const waiting = new Set(items.map(({ uid }) => uid));
  const waves: Item[][] = [];
  while (waiting.size > 0) {
    const left = items.filter(({ uid }) => waiting.has(uid));
    const wave = left.filter((item) => !item.owners.some((owner) => waiting.has(owner)));
    if (wave.length === 0) {
      throw new SlipwayError(
        `The owner references of ${few(left.map(({ object }) => nameOf(object)))} lead in a circle.`,
        {
          code: 'MOVE_OWNER_CYCLE',
          fix: 'Remove the owner reference that closes the circle.',
        },
      );
    }
    for (const { uid } of wave) waiting.delete(uid);
    waves.push(wave);
  }
  return waves;
}

/**
 * The objects to move, in waves that put each after all its owners. Deleting them from the last wave backwards leaves
 * at every moment a part that is selected in the same way, which is why an interrupted move needs no journal.
 */
export function wavesOf({ objects, kinds, namespace, neighbours = [] }: Stock): Item[][] {
  const byUid = new Map(objects.map((object) => [uidOf(object), object]));
  const byKey = new Map(objects.map((object) => [ownKey(object), uidOf(object)]));
  const find = (keys: readonly string[]): string[] => keys.flatMap((key) => byKey.get(key) ?? []);
  const statedOwners = ({ metadata }: KubeObject): string[] => metadata.ownerReferences?.map(({ uid }) => uid) ?? [];
  const ownersOf = (object: KubeObject): string[] => [...statedOwners(object), ...find(impliedOwners(object))];
  const templatesOf = (object: KubeObject): string[] =>
    isCapi(object, 'ClusterClass') ? find(templateKeys(object['spec'], object.metadata.namespace)) : [];
  const descending = (owners: typeof ownersOf): ((from: readonly string[]) => Set<string>) => {
    const children = new Map(objects.map((object) => [uidOf(object), templatesOf(object)]));
    for (const object of objects) for (const owner of owners(object)) children.get(owner)?.push(uidOf(object));
    return (from) => reachable(from, (uid) => children.get(uid) ?? []);
  };
  const [below, belowStated] = [descending(ownersOf), descending(statedOwners)];

  const labelled = (object: KubeObject, label: string): boolean =>
    `${CLUSTERCTL}/${label}` in { ...kindOf(kinds, object)?.labels, ...object.metadata.labels };
  const isHere = ({ metadata }: KubeObject): boolean => (metadata.namespace ?? namespace) === namespace;
  // Of other namespaces, only the providers' Secrets are open to selection by their labels.
  const eligible = [...byUid.values()].filter((object) => isHere(object) || object.kind === 'Secret');
  const roots = eligible.filter((object) => ROOTS.has(groupKind(object)) || labelled(object, 'move-hierarchy'));
  const borrowed = find(roots.flatMap(classKeys)).filter((uid) => byUid.get(uid)?.metadata.namespace !== namespace);
  const lent = find(neighbours.flatMap(classKeys));
  const chosen = new Set([
    ...below(roots.map(uidOf)),
    ...belowStated(borrowed),
    ...eligible.filter((object) => labelled(object, 'move')).map(uidOf),
  ]);
  const shared = belowStated(namespace === undefined ? [] : [...borrowed, ...lent]);
  const global = below(roots.filter(({ metadata }) => !metadata.namespace).map(uidOf));

  const classes = [...byUid]
    .filter(([, object]) => isCapi(object, 'ClusterClass'))
    .map(([uid, object]) => ({ uid, uses: templatesOf(object) }));
  const items = [...byUid].flatMap(([uid, object]): Item[] => {
    const kind = kindOf(kinds, object);
    if (!kind || (namespace !== undefined && !chosen.has(uid))) return [];
    const owners = [...ownersOf(object), ...classes.filter(({ uses }) => uses.includes(uid)).map((each) => each.uid)];
    return [
      {
        uid,
        object,
        kind,
        owners,
        reach: !kind.namespaced || global.has(uid) ? 'global' : shared.has(uid) ? 'shared' : 'own',
      },
    ];
  });
  return inWaves(items);
}
