import { REQUESTS_AT_ONCE } from '../addons/cluster.ts';
import { at } from '../addons/objects.ts';
import { statusOf } from '../kube/client.ts';
import { SlipwayError } from '../model/error.ts';
import { mapLimit } from '../util/concurrency.ts';
import { didYouMean } from '../util/suggest.ts';
import { quoted } from '../util/text.ts';
import { CAPI, isCapi, listObjects } from './kinds.ts';
import type { Management } from './management.ts';
import { movableKinds } from './move/discover.ts';
import { checkNamespace } from './providers.ts';
import { type Branch, treeOf, type TreeOptions } from './tree.ts';

/** A cluster that Cluster API manages. */
export interface Workload {
  readonly name: string;
  readonly namespace?: string | undefined;
}

export async function describeWorkload(
  management: Management,
  workload: Workload,
  options: TreeOptions,
  signal: AbortSignal,
): Promise<Branch> {
  const { api } = management;
  const { name } = workload;
  const namespace = checkNamespace(workload.namespace || management.namespace);
  const kinds = (await movableKinds(api, signal)).filter((kind) => kind.namespaced && kind.apiVersion.includes(CAPI));
  const lists = await mapLimit(kinds, REQUESTS_AT_ONCE, (kind) =>
    listObjects(api, kind, signal, namespace).catch((error: unknown) => {
      // A tenant may read its own provider's kinds and no other's.
      if (statusOf(error) === 403 && !kind.apiVersion.startsWith(CAPI)) return [];
      throw error;
    }),
  );
  const clusters = lists.flat().filter((object) => isCapi(object, 'Cluster'));
  const cluster = clusters.find(({ metadata }) => metadata.name === name);
  if (cluster) return treeOf(cluster, lists.flat(), options);
  throw new SlipwayError(`The namespace ${namespace} has no Cluster ${quoted(name)}.`, {
    code: 'CLUSTER_NOT_FOUND',
    fix: `${didYouMean(
      name,
      clusters.map(({ metadata }) => metadata.name),
    )}Check --namespace. \`kubectl get clusters -A\` lists them all.`,
  });
}

export async function workloadKubeconfig(
  management: Management,
  workload: Workload,
  signal: AbortSignal,
): Promise<string> {
  const namespace = checkNamespace(workload.namespace || management.namespace);
  const name = `${workload.name}-kubeconfig`;
  const secret = await management.api.find(
    `/api/v1/namespaces/${namespace}/secrets/${encodeURIComponent(name)}`,
    signal,
  );
  const value = at(secret, 'data', 'value');
  if (typeof value === 'string') return Buffer.from(value, 'base64').toString();
  throw new SlipwayError(`The Secret ${namespace}/${name} ${secret ? 'has no key "value"' : 'does not exist'}.`, {
    code: 'KUBECONFIG_NOT_FOUND',
    fix: "Check the name and --namespace. The Secret is made once the cluster's control plane has an address.",
  });
}
