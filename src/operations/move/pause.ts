import type { KubeClient } from '../../kube/client.ts';
import { ANNOTATIONS, type ClusterResource, clustersPath } from '../../state/secrets-resource.ts';

/** For a cluster that has been restored: what it knows of the clusters that it manages is as old as the backup. */
export async function pauseClusters(api: KubeClient, signal: AbortSignal): Promise<void> {
  if (!(await api.find(`${clustersPath()}?limit=1`, signal))) return;
  const annotations = { [ANNOTATIONS.paused]: 'its management cluster was restored from a backup' };
  for (const { metadata } of await api.list<ClusterResource>(clustersPath(), signal)) {
    if (metadata.annotations?.[ANNOTATIONS.paused] !== undefined) continue;
    await api.patch(clustersPath(metadata.namespace, metadata.name), { metadata: { annotations } }, 'merge', signal);
  }
}
