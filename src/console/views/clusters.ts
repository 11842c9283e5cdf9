import type { ClusterItem, ClusterStatus } from '../../server/api-types.ts';
import { loading } from '../controls.ts';
import { type Child, fill, h } from '../dom.ts';
import { providerTitle } from '../format.ts';
import { href, type Page, pause } from '../page.ts';
import { badge, empty, heading, link, muted, prose, table } from '../parts.ts';

const LIST_MS = 5000;
const HEALTH_MS = 60_000;
/** A status logs in to every machine, and a browser has only six connections. */
const AT_ONCE = 3;

/** What the record says, unless only a look at the cluster can tell. */
export function recordedState(page: Page, { phase, operation }: ClusterItem): HTMLElement | undefined {
  const unfinished = phase === 'creating' || phase === 'deleting';
  if (operation) return h('a', { href: href(page, 'operations', operation) }, badge(unfinished ? phase : 'changing'));
  if (unfinished) return badge(phase === 'creating' ? 'partly-created' : 'partly-deleted');
  return phase === 'created' ? undefined : badge(phase);
}

function healthView({ healthy, findings }: ClusterStatus): Child {
  const errors = findings.filter(({ severity }) => severity === 'error');
  // A root cause has evidence, and says more than its symptoms.
  const first = errors.find(({ evidence }) => evidence) ?? errors[0] ?? findings[0];
  return [badge(healthy ? 'healthy' : 'unhealthy'), first && muted(' ', prose(first.message))];
}

export function clustersView(page: Page): Child {
  const health = new Map<string, { cell: HTMLElement; due: number }>();
  const watch = async (): Promise<void> => {
    while (!page.signal.aborted) {
      const [next] = [...health].toSorted(([, a], [, b]) => a.due - b.due);
      if (!next || next[1].due > Date.now() || document.hidden) {
        await pause(250, page.signal);
        continue;
      }
      const [cluster, entry] = next;
      entry.due = Infinity;
      const view = await page.api
        .call('GET /clusters/:cluster/status', { params: { cluster } })
        .then(healthView, (error: Error) => [badge('unknown'), muted(' ', prose(error.message))]);
      fill(entry.cell, view);
      entry.due = Date.now() + HEALTH_MS;
    }
  };
  for (let index = 0; index < AT_ONCE; index++) void watch();

  const show = ({ clusters }: { clusters: ClusterItem[] }): Child => {
    const known = new Map(health);
    health.clear();
    if (clusters.length === 0) return empty('There are no clusters yet.');
    const rows = clusters.map((cluster) => {
      const { name, provider, version, machines } = cluster;
      const recorded = recordedState(page, cluster);
      if (!recorded) health.set(name, known.get(name) ?? { cell: h('span', {}, badge('checking')), due: 0 });
      return [
        link(href(page, 'clusters', name), name, 'name'),
        recorded ?? health.get(name)?.cell,
        providerTitle(provider),
        version,
        machines,
      ];
    });
    return table(['Name', 'Health', 'Provider', 'Kubernetes', 'Machines'], rows);
  };
  return [
    heading('Clusters', null, page.operates && link(href(page, 'new'), 'New cluster', 'button primary')),
    loading(page, 'Reading the clusters', () => page.api.call('GET /clusters'), show, LIST_MS),
  ];
}
