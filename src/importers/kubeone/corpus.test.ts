import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { loadSpec } from '../../operations/load-spec.ts';
import { groupsOf, providerName } from '../../spec/groups.ts';
import { parseCluster } from '../../spec/load.ts';

const CORPUS = '../shared/corpus';
const isThere = existsSync(CORPUS);
const entries: any[] = isThere
  ? JSON.parse(readFileSync(join(CORPUS, 'expected.json'), 'utf8')).filter(({ format }: any) =>
      format.startsWith('kubeone'),
    )
  : [];

/** How the findings name what a label says is missing. Azure's variables are looked for only when they are used. */
function wordsFor(need: string): string {
  if (need === 'terraform output' || need.endsWith('.json')) return 'TERRAFORM_MISSING';
  if (need.startsWith('kubeone/')) return 'MANIFEST_MISSING';
  return need.startsWith('AZURE_') ? 'TERRAFORM_MISSING' : need;
}

describe.skipIf(!isThere)('the corpus of real files (skipped where it is absent)', () => {
  test.each(entries)('$file gives its values', async (entry) => {
    const { cluster, blockers = [] } = await loadSpec(join(CORPUS, entry.file));
    const sizes = (role: string) => groupsOf(cluster.spec).flatMap((group) => (group.role === role ? group.size : []));
    const isForeign = blockers.some(({ message }) => message.includes('Slipway has no provider for'));
    const actual = {
      valid: true,
      name: cluster.metadata.name,
      kubernetesVersion: cluster.spec.kubernetes.version,
      provider: isForeign ? 'other' : providerName(cluster.spec),
      controlPlane: sizes('control-plane')[0],
      etcd: sizes('etcd')[0] ?? 0,
      workers: sizes('worker'),
    };
    expect(entry).toMatchObject(Object.fromEntries(Object.entries(actual).filter(([key]) => entry[key] !== null)));
    for (const need of entry.needs) expect(JSON.stringify(blockers)).toContain(wordsFor(need));
    expect(parseCluster(JSON.parse(JSON.stringify(cluster)))).toEqual(cluster);
  });

  test.each([
    ['cloud-director', 'kubeone', 2],
    ['gce', 'gdg-cloud-munich', 1],
  ])("the %s manifest takes its hosts and workers from Terraform's output", async (cloud, name, count) => {
    const terraform = join(CORPUS, `kubeone/terraform/${cloud}.json`);
    const { cluster } = await loadSpec(join(CORPUS, `kubeone/v1beta2-${cloud}.yaml`), { terraform });
    expect(cluster).toMatchObject({ metadata: { name }, spec: { workers: [{ count }] } });
    expect(cluster.spec.controlPlane.hosts).toHaveLength(3);
  });
});
