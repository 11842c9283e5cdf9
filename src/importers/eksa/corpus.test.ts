import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { loadSpec } from '../../operations/load-spec.ts';
import { providerName } from '../../spec/groups.ts';
import { readHardware } from '../../spec/hardware/read.ts';
import { parseSpec } from '../../spec/load.ts';

const CORPUS = '../shared/corpus';
const isThere = existsSync(CORPUS);
const entries: any[] = isThere
  ? JSON.parse(readFileSync(join(CORPUS, 'expected.json'), 'utf8')).filter(({ format }: any) => format === 'eksa')
  : [];

const REASONS: Record<string, RegExp> = {
  'bad-indentation': /not valid YAML/,
  'unknown-field': /spec\.invalidField is an unknown field/,
  'count-not-a-number': /count .* must be a whole number, not "four"/,
  'cluster-name': /is not a valid cluster name/,
  'even-control-plane': /is 4, but cannot be an even number with stacked etcd/,
  'no-workers': /workerNodeGroupConfigurations .* cannot be empty/,
  'all-groups-tainted': /at least one group without NoSchedule and NoExecute taints/,
  'proxy-port': /httpsProxy .* has an invalid port, 123456/,
  'no-cni': /names no CNI plugin/,
  'oidc-http-issuer': /issuerUrl .* HTTPS/,
  'missing-datacenter': /VSphereDatacenterConfig "eksa-unit-test2", which is not found/,
  'tinkerbell-external-etcd': /external etcd, which is unsupported on Tinkerbell/,
};

describe.skipIf(!isThere)('the corpus of real files (skipped where it is absent)', () => {
  test.each(entries.filter(({ valid }) => valid))('$file gives its values', async (entry) => {
    const { cluster, blockers = [] } = await loadSpec(join(CORPUS, entry.file));
    const { spec } = cluster;
    expect(entry).toMatchObject({
      name: cluster.metadata.name,
      kubernetesVersion: spec.kubernetes.version,
      provider: providerName(spec),
      controlPlane: spec.controlPlane.count,
      etcd: spec.etcd?.count ?? 0,
      workers: spec.workers.map(({ count }) => count),
    });
    for (const need of entry.needs) expect(JSON.stringify(blockers)).toContain(need);
    expect(parseSpec(JSON.stringify(cluster), 'converted.json').cluster).toEqual(cluster);
  });

  test.each(entries.filter(({ valid }) => !valid))('$file is refused: $why', async ({ file }) => {
    const reason = REASONS[file.replace(/^eksa\/invalid-|\.yaml$/g, '')] ?? /a reason that this test lacks/;
    const { findings } = await loadSpec(join(CORPUS, file)).catch((error) => error);
    expect(findings).toContainEqual(
      expect.objectContaining({
        message: expect.stringMatching(reason),
        location: expect.objectContaining({ line: expect.any(Number) }),
      }),
    );
  });

  test('every row of every hardware CSV is read', () => {
    const folder = join(CORPUS, 'eksa/hardware');
    for (const name of readdirSync(folder)) {
      const text = readFileSync(join(folder, name), 'utf8');
      expect(readHardware(text, name).machines, name).toHaveLength(text.trim().split('\n').length - 1);
    }
  });
});
