import type { Task } from '../engine/step.ts';
import { waitUntil } from '../engine/wait.ts';
import { isTransient, messageOf } from '../model/error.ts';
import { applyObjects } from './apply.ts';
import { type AddonCluster, lookAt } from './cluster.ts';
import { HelmRelease } from './helm.ts';
import { isDefinition, isHelmHook, objectsOf, referencesOf, referenceTo, without } from './objects.ts';
import { protectFromHelm } from './prune.ts';
import { POLL_MS, Watcher } from './readiness.ts';
import type { Reference, RenderedAddon, StoredChart } from './stored.ts';
import { podSpecPath } from './workloads.ts';

/** Puts an add-on's objects in the cluster, and returns which they are. They may not be ready yet. */
export async function deliver(
  cluster: AddonCluster,
  addon: RenderedAddon,
  task: Task,
  adopt: boolean = false,
): Promise<Reference[]> {
  if (addon.chart) return deliverChart(cluster, addon, addon.chart, task, adopt);
  await applyObjects(cluster, objectsOf(addon), addon.namespace, task);
  return referencesOf(addon);
}

async function deliverChart(
  cluster: AddonCluster,
  addon: RenderedAddon,
  chart: StoredChart,
  task: Task,
  adopt: boolean,
): Promise<Reference[]> {
  const { namespace } = addon;
  const objects = objectsOf(addon);
  const definitions = objects.filter(
    (object) => isDefinition(object) && chart.definitions.includes(object.metadata.name),
  );
  // Helm needs the namespace before it starts, and takes one that the chart has too only if it is marked as its own.
  const home = objects.filter(({ kind, metadata }) => kind === 'Namespace' && metadata.name === namespace);
  const marked = home.map((object) => ({
    ...object,
    metadata: {
      name: namespace,
      labels: { 'app.kubernetes.io/managed-by': 'Helm' },
      annotations: { 'meta.helm.sh/release-name': addon.name, 'meta.helm.sh/release-namespace': namespace },
    },
  }));
  await applyObjects(cluster, [...marked, ...definitions], namespace, task);

  const done = new AbortController();
  const inner: Task = {
    signal: AbortSignal.any([task.signal, done.signal]),
    progress: (detail) => task.progress(detail),
  };
  const release = new HelmRelease(cluster, addon, inner);
  await release.recover();
  await protectFromHelm(cluster.target.endpoint, without(await release.objects(), referencesOf(addon)), task.signal);
  task.progress('running helm');
  const workloads = objects.filter(podSpecPath);
  const hooks = workloads.filter(isHelmHook).map((object) => ({ ...referenceTo(object, namespace), fleeting: true }));
  const others = workloads
    .filter((object) => !isHelmHook(object))
    .map((object) => ({ ...referenceTo(object, namespace), fleeting: true }));
  const stale = await lookAt(cluster.target.endpoint, hooks, task.signal);
  const watcher = new Watcher(cluster.target.endpoint, new Set(stale.map(({ live }) => live?.metadata.uid)));
  const upgrade = async (): Promise<string | undefined> => {
    try {
      await release.upgrade(chart, adopt);
      return undefined;
    } catch (error) {
      // Either throws with the cause, if the pod of a hook or behind a webhook holds one.
      const { missing } = await watcher.look(isTransient(error) ? others : hooks, inner.signal);
      if (!isTransient(error)) throw error;
      await release.recover();
      return [messageOf(error), missing].filter(Boolean).join('; ');
    }
  };
  const upgrading = waitUntil(inner, upgrade, 4 * POLL_MS);
  const following = followHooks(watcher, hooks, inner);
  try {
    await Promise.race([upgrading, following]);
    const own = definitions.map((object) => referenceTo(object, namespace));
    return [...own, ...without(await release.objects(), own)];
  } finally {
    done.abort();
    await Promise.allSettled([upgrading, following]);
  }
}

/** Helm waits for hooks in silence, and without end for one that cannot start. Never resolves. */
async function followHooks(watcher: Watcher, hooks: readonly Reference[], task: Task): Promise<void> {
  let last = '';
  const look = async (): Promise<string> => {
    const { missing } = await watcher.look(hooks, task.signal);
    if (missing !== last) task.progress(missing ? `helm waits for its hook ${missing}` : 'running helm');
    return (last = missing);
  };
  await waitUntil({ signal: task.signal, progress: () => undefined }, look, 2 * POLL_MS);
}
