import { type KubeClient, statusOf } from '../kube/client.ts';
import { mapLimit } from '../util/concurrency.ts';
import { REQUESTS_AT_ONCE } from './cluster.ts';

/** What a cluster serves now, each as `group/version/Kind`. */
export async function servedTypes(api: KubeClient, signal: AbortSignal): Promise<string[]> {
  const { groups } = await api.get<{ groups: { versions: { groupVersion: string }[] }[] }>('/apis', signal);
  const versions = ['v1', ...groups.flatMap((group) => group.versions.map(({ groupVersion }) => groupVersion))];
  const lists = await mapLimit(versions, REQUESTS_AT_ONCE, async (version) => {
    try {
      const path = `/${version === 'v1' ? 'api' : 'apis'}/${version}`;
      const { resources } = await api.get<{ resources?: { name: string; kind: string }[] }>(path, signal);
      return (resources ?? []).filter(({ name }) => !name.includes('/')).map(({ kind }) => `${version}/${kind}`);
    } catch (error) {
      // An aggregated API that is down may be the very thing that is being installed again.
      if (statusOf(error) === undefined) throw error;
      return [];
    }
  });
  return lists.flat();
}
