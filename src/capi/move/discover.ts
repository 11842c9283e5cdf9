import { REQUESTS_AT_ONCE } from '../../addons/cluster.ts';
import { groupOf } from '../../addons/kinds.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { mapLimit } from '../../util/concurrency.ts';
import { listEntries } from '../inventory.ts';
import { CAPI, classOf, coreKind, customKinds, isCapi, type Kind, listObjects } from '../kinds.ts';
import { CLUSTERCTL } from '../providers.ts';
import { type Item, wavesOf } from './graph.ts';

/** The kinds that clusterctl installed, and Cluster API's groups however they were installed. */
function isMovable({ apiVersion, labels }: Kind): boolean {
  const group = groupOf(apiVersion);
  return group !== CLUSTERCTL && (CLUSTERCTL in labels || group === CAPI || group.endsWith(`.${CAPI}`));
}

export const movableKinds = async (api: KubeClient, signal: AbortSignal): Promise<Kind[]> => [
  ...(await customKinds(api, signal)).filter(isMovable),
  coreKind('Secret'),
  coreKind('ConfigMap'),
];

/** Reads what is to be moved out of a namespace. A list that fails is never taken for an empty one. */
export async function discover(
  api: KubeClient,
  kinds: readonly Kind[],
  namespace: string,
  signal: AbortSignal,
): Promise<Item[][]> {
  const list = async (which: readonly Kind[], namespaces: readonly (string | undefined)[]): Promise<KubeObject[]> => {
    const places = [...new Set(namespaces)].flatMap((place) => which.map((kind) => ({ kind, place })));
    return (
      await mapLimit(places, REQUESTS_AT_ONCE, ({ kind, place }) => listObjects(api, kind, signal, place))
    ).flat();
  };
  const [own, clusters, providers] = await Promise.all([
    list(kinds, [namespace]),
    list(
      kinds.filter((kind) => isCapi(kind, 'Cluster')),
      [undefined],
    ),
    listEntries(api, signal),
  ]);
  const elsewhere = (places: readonly string[]): string[] => places.filter((place) => place !== namespace);
  const [classes, secrets] = await Promise.all([
    list(
      kinds.filter((kind) => kind.namespaced && /(^ClusterClass|Template)$/.test(kind.kind)),
      elsewhere(own.flatMap((object) => classOf(object)?.namespace ?? [])),
    ),
    list(
      [coreKind('Secret')],
      elsewhere(providers.filter(({ type }) => type === 'InfrastructureProvider').map((each) => each.namespace)),
    ),
  ]);
  const neighbours = clusters.filter(({ metadata }) => metadata.namespace !== namespace);
  return wavesOf({ objects: [...own, ...classes, ...secrets], kinds, namespace, neighbours });
}
