import { readdir, readFile } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import type * as z from 'zod';
import { generatedFiles } from '../../scripts/generate-spec.ts';
import { groupsOf, providerName } from './groups.ts';
import { loadSpec, parseCluster, parseSpec } from './load.ts';
import { clusterSchema } from './schema.ts';
import { fieldPaths, schemaAt } from './shape.ts';
import { starterSpec } from './starter.ts';

const inRepository = (path: string) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

test.each(Object.entries(generatedFiles()))('%s is current', async (path, content) => {
  expect(await readFile(inRepository(path), 'utf8'), 'Run: npx tsx scripts/generate-spec.ts').toBe(content);
});

test('every field has a description', () => {
  const bare = fieldPaths(clusterSchema).filter((path) => !(schemaAt(clusterSchema, path) as z.ZodType).description);
  expect(bare).toEqual([]);
});

const examples = (await readdir(inRepository('examples'))).filter((name) => name.endsWith('.yaml'));

test.each(examples)('examples/%s loads with no warning, and again once stored', async (name) => {
  const { cluster, warnings } = await loadSpec(inRepository(`examples/${name}`));
  expect(warnings).toEqual([]);
  expect(parseCluster(JSON.parse(JSON.stringify(cluster)))).toStrictEqual(cluster);
});

test('the groups of the external etcd example', async () => {
  const { cluster } = await loadSpec(inRepository('examples/ssh-external-etcd.yaml'));
  expect(groupsOf(cluster.spec).map(({ role, name, size }) => [role, name, size])).toEqual([
    ['control-plane', 'control-plane', 2],
    ['etcd', 'etcd', 3],
    ['worker', 'general', 2],
  ]);
});

test.each(['local', 'ssh'] as const)('the %s starter is valid under awkward names', (provider) => {
  for (const name of ['dev', 'null', 'no', '007']) {
    const { cluster, warnings } = parseSpec(starterSpec(name, provider), 'cluster.yaml');
    expect([cluster.metadata.name, providerName(cluster.spec), warnings]).toEqual([name, provider, []]);
  }
  expect(() => starterSpec('a\nb: c', provider)).toThrow(/not a valid cluster name/);
});
