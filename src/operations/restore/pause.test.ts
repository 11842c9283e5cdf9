import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { holdsClusters } from './pause.ts';

const root = mkdtempSync(join(tmpdir(), 'slipway-pause-'));
afterAll(() => rmSync(root, { recursive: true }));

test.each([
  ['/registry/slipway.dev/clusters/default/a', true],
  ['/registry/apiextensions.k8s.io/customresourcedefinitions/clusters.slipway.dev', false],
])('a snapshot with the key %s across two reads holds clusters: %s', async (key, holds) => {
  const file = join(root, `${holds}.db`);
  writeFileSync(file, Buffer.concat([Buffer.alloc(2 ** 16 - 10), Buffer.from(key), Buffer.alloc(100)]));
  expect(await holdsClusters(file)).toBe(holds);
});
