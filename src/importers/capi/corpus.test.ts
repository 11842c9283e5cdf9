import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { loadSpec } from '../../operations/load-spec.ts';
import { providerName } from '../../spec/groups.ts';
import { parseSpec } from '../../spec/load.ts';

const CORPUS = '../shared/corpus';
const isThere = existsSync(CORPUS);
const entries: any[] = isThere
  ? JSON.parse(readFileSync(join(CORPUS, 'expected.json'), 'utf8')).filter(({ format }: any) => format === 'capi')
  : [];

const VALUES: [RegExp, string][] = [
  [/^KUBERNETES_VERSION$/, 'v1.34.1'],
  [/_COUNT$/, '3'],
  [/_B64$/, btoa('hunter2')],
  [/PASSWORD/, 'hunter2'],
  [/^POD_CIDR$/, '10.200.0.0/16'],
  [/^SERVICE_CIDR$/, '10.100.0.0/16'],
  [/_CIDR$/, '192.0.2.0/24'],
  [/_V?IP$/, '192.0.2.10'],
  [/^HTTPS?_PROXY$/, 'http://proxy.example.com:3128'],
  [/^DISK_SIZE$/, '20Gi'],
];
const variablesIn = (needs: string[]) => needs.filter((need) => !need.includes('/'));

describe.skipIf(!isThere)('the corpus of real files (skipped where it is absent)', () => {
  test.each(entries.filter(({ needs }) => needs.length > 0))('$file names all its variables', async (entry) => {
    await expect(loadSpec(join(CORPUS, entry.file))).rejects.toThrow(
      `not set: ${variablesIn(entry.needs).join(', ')}.`,
    );
  });

  test.each(entries)('$file gives its values', async (entry) => {
    const valueOf = (name: string) => VALUES.find(([form]) => form.test(name))?.[1] ?? 'sample';
    const env = Object.fromEntries(variablesIn(entry.needs).map((name) => [name, valueOf(name)]));
    const needsClass = entry.needs.includes('ClusterClass/quick-start');
    const extras = needsClass ? [join(CORPUS, 'capi/clusterclass/docker-quick-start.yaml')] : [];
    const loaded = await loadSpec(join(CORPUS, entry.file), { env, extras });
    const { metadata, spec } = loaded.cluster;
    const anyCount = expect.any(Number);
    const count = (label: number | null) => label ?? anyCount;
    expect([metadata.name, spec.kubernetes.version, providerName(spec), spec.etcd]).toEqual([
      entry.name ?? 'sample',
      entry.kubernetesVersion?.replace(/[-+].*/, '') ?? '1.34.1',
      entry.provider,
      undefined,
    ]);
    expect([spec.controlPlane, ...spec.workers].map((group) => group.count)).toEqual(
      [entry.controlPlane, ...entry.workers].map(count),
    );
    expect(loaded.blockers?.map(({ code }) => code)).toEqual(entry.provider === 'metal' ? ['HARDWARE_MISSING'] : []);
    expect(JSON.stringify(loaded)).not.toMatch(/hunter2|aHVudGVyMg/);
    expect(parseSpec(JSON.stringify(loaded.cluster), 'converted.json').cluster).toEqual(loaded.cluster);
  });
});
