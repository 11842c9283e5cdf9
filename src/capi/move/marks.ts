import { REQUESTS_AT_ONCE } from '../../addons/cluster.ts';
import { at } from '../../addons/objects.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { KubeObject, Named } from '../../kube/objects.ts';
import { mapLimit } from '../../util/concurrency.ts';
import { CAPI, collectionOf, isCapi, type Kind, listObjects } from '../kinds.ts';
import { CLUSTERCTL } from '../providers.ts';
import type { Item } from './graph.ts';

/**
 * Set together with the pause and removed together with it, on both sides. Its value names the move, so a repeated
 * command tells its own pause from a user's, and resumes nothing else.
 */
export const MOVE = 'slipway.dev/move';
/** On the source, once everything has been seen on the target. From here on the move cannot be given up. */
export const COPIED = 'slipway.dev/move-copied';
const PAUSED = `${CAPI}/paused`;
export const BLOCK_MOVE = `${CLUSTERCTL}/block-move`;
export const DELETE_FOR_MOVE = `${CLUSTERCTL}/delete-for-move`;

export const annotationOf = (object: Named, name: string): string | undefined => object.metadata.annotations?.[name];
export const has = (object: Named, annotation: string): boolean => annotationOf(object, annotation) !== undefined;
export const isPausable = (typed: KubeObject | Kind): boolean =>
  isCapi(typed, 'Cluster') || isCapi(typed, 'ClusterClass');
export const isPaused = (object: KubeObject): boolean => at(object, 'spec', 'paused') === true || has(object, PAUSED);

export const pathOf = ({ kind, object: { metadata } }: Pick<Item, 'kind' | 'object'>): string =>
  `${collectionOf(kind, metadata.namespace)}/${encodeURIComponent(metadata.name)}`;

/** The uid of kube-system, which every route to a cluster agrees on. */
export const identityOf = async (api: KubeClient, signal: AbortSignal): Promise<string> =>
  (await api.get<Named>('/api/v1/namespaces/kube-system', signal)).metadata.uid ?? '';

/** `move` is null to resume. */
function pausePatch(object: KubeObject, move: string | null): object {
  const annotations = { [MOVE]: move, ...(move === null && { [COPIED]: null }) };
  if (isCapi(object, 'Cluster')) return { metadata: { annotations }, spec: { paused: move === null ? null : true } };
  return { metadata: { annotations: { ...annotations, [PAUSED]: move === null ? null : '' } } };
}

export function asPaused(object: KubeObject, move: string): KubeObject {
  if (!isPausable(object)) return object;
  const isCluster = isCapi(object, 'Cluster');
  const annotations = { ...object.metadata.annotations, [MOVE]: move, ...(!isCluster && { [PAUSED]: '' }) };
  const spec = { ...Object(object['spec']), ...(isCluster && { paused: true }) };
  return { ...object, metadata: { ...object.metadata, annotations }, spec };
}

async function patchAll(
  api: KubeClient,
  items: readonly Pick<Item, 'kind' | 'object'>[],
  patch: (object: KubeObject) => object,
  signal: AbortSignal,
): Promise<void> {
  await mapLimit(items, REQUESTS_AT_ONCE, (item) => api.patch(pathOf(item), patch(item.object), 'merge', signal));
}

export const unpausedAmong = (items: readonly Item[]): Item[] =>
  items.filter(({ object }) => isPausable(object) && !isPaused(object));

export const pause = (api: KubeClient, items: readonly Item[], move: string, signal: AbortSignal): Promise<void> =>
  patchAll(api, items, (object) => pausePatch(object, move), signal);

export function markCopied(api: KubeClient, items: readonly Item[], signal: AbortSignal): Promise<void> {
  const unmarked = items.filter(({ object }) => isPausable(object) && !has(object, COPIED));
  return patchAll(api, unmarked, () => ({ metadata: { annotations: { [COPIED]: 'true' } } }), signal);
}

export const classKinds = (kinds: readonly Kind[]): Kind[] => kinds.filter((kind) => isCapi(kind, 'ClusterClass'));

/**
 * Lifts the pauses that this move has set, classes first, and returns the objects. Never that of a Cluster that is being
 * deleted, whose controllers would then destroy its machines.
 */
export async function resume(
  api: KubeClient,
  kinds: readonly Kind[],
  move: string,
  signal: AbortSignal,
): Promise<KubeObject[]> {
  const resumed: KubeObject[] = [];
  for (const kind of ['ClusterClass', 'Cluster'].flatMap((name) => kinds.filter((each) => isCapi(each, name)))) {
    const marked = (await listObjects(api, kind, signal)).filter(
      (object) => annotationOf(object, MOVE) === move && !object.metadata.deletionTimestamp,
    );
    await patchAll(
      api,
      marked.map((object) => ({ kind, object })),
      (object) => pausePatch(object, null),
      signal,
    );
    resumed.push(...marked);
  }
  return resumed;
}
