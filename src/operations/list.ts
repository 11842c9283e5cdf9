import { findingOf } from '../model/error.ts';
import type { ClusterSummary } from '../model/results.ts';
import { providerName } from '../spec/groups.ts';
import type { Context } from './context.ts';

/** The stored clusters. One whose state cannot be read does not hide the others. */
export async function list(context: Context): Promise<ClusterSummary[]> {
  const summaries: ClusterSummary[] = [];
  for (const name of await context.store.list()) {
    try {
      const record = (await context.store.read(name))?.value;
      if (!record) continue;
      const { version, phase, machines, cluster } = record;
      summaries.push({ name, provider: providerName(cluster.spec), version, machines: machines.length, phase });
    } catch (error) {
      context.emit({ type: 'finding', finding: { ...findingOf(error), severity: 'warning' } });
      summaries.push({ name, provider: '', version: '', machines: 0, phase: 'unreadable' });
    }
  }
  return summaries;
}
