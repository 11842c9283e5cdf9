import { mkdtempSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { afterAll, expect, test } from 'vitest';
import { SlipwayError } from '../model/error.ts';
import { parseSpec } from '../spec/load.ts';
import * as plans from './saved-plan.ts';

const folder = mkdtempSync(join(tmpdir(), 'slipway-plan-'));
afterAll(() => rmSync(folder, { recursive: true }));
const specOf = (text: string, file = 'a/cluster.yaml') => parseSpec(`metadata: {name: prod}\n${text}`, file);
const spec = specOf('spec: {workers: [{name: general}]}');
const record: any = { cluster: spec.cluster, version: '1.34.3', releaseSource: 'packages', addons: { wanted: [] } };
const change = {
  action: 'create',
  subject: { kind: 'Machine', name: 'a' },
  disruption: 'none',
  reason: 'new',
} as const;
const saved = await plans.savedPlanOf({ record, revision: 'r1', changes: [change] }, { spec, file: '/a' }, {});
const text = JSON.stringify(saved, undefined, 2);

test('a plan is private, and is read back as it was written, also after Windows has saved it', async () => {
  const path = join(folder, 'plan');
  await plans.writeSavedPlan(path, saved);
  expect([await plans.readSavedPlan(path), statSync(path).mode & 0o777]).toEqual([saved, 0o600]);
  expect(plans.parseSavedPlan(Buffer.from(`\uFEFF${text.replaceAll('\n', '\r\n')}`, 'utf16le'), 'p')).toEqual(saved);
  await plans.refuseToOverwrite(path);
});

test('--out replaces no other file, and says when it cannot write', async () => {
  writeFileSync(join(folder, 'cluster.yaml'), 'kind: Cluster');
  for (const path of [join(folder, 'cluster.yaml'), folder])
    await expect(plans.refuseToOverwrite(path)).rejects.toMatchObject({ code: 'FILE_EXISTS' });
  await expect(plans.writeSavedPlan(join(folder, 'no/plan'), saved)).rejects.toMatchObject({ code: 'FILE_UNWRITABLE' });
});

test.each([
  ['', 'is not a saved plan'],
  ['kind: Cluster', 'is not a saved plan'],
  ['{"findings": [], "changes": []}', 'is not a saved plan'],
  [text.slice(0, 100), 'cut short'],
  [JSON.stringify({ ...saved, format: 2 }), 'has format 2'],
  [JSON.stringify({ ...saved, revision: undefined }), 'revision'],
])('a bad file is refused with the cause: %#', (content, cause) => {
  expect(() => plans.parseSavedPlan(content, 'p')).toThrow(cause);
});

test('no part of a plan passes for one', () => {
  const property = fc.property(fc.nat(text.length - 1), (length) => {
    expect(() => plans.parseSavedPlan(text.slice(0, length), 'p')).toThrow(SlipwayError);
  });
  fc.assert(property, { seed: 1 });
});

test('a plan is stale when the state, the spec, the changes or the release differ', async () => {
  plans.refuseStaleState(saved, { value: record, revision: 'r1' });
  plans.refuseOtherChanges(saved, record, [change]);
  await plans.refuseOtherSpec(saved, specOf('spec:\n  workers:\n  - name: general # moved', 'b/cluster.yaml'));

  expect(() => plans.refuseStaleState(saved, { value: record, revision: 'r2' })).toThrow('state has changed');
  expect(() => plans.refuseStaleState(saved, undefined)).toThrow('no state');
  for (const changes of [[], [{ ...change, disruption: 'drain' as const }]])
    expect(() => plans.refuseOtherChanges(saved, record, changes)).toThrow('other changes');
  expect(() => plans.refuseOtherChanges(saved, { ...record, version: '1.34.4' }, [change])).toThrow('release');
  await expect(plans.refuseOtherSpec(saved, specOf(''))).rejects.toMatchObject({ code: 'PLAN_STALE' });
});

test("a new cluster's plan outlives its id, which the provider's cloud controller may hold", async () => {
  const apply = async (phase: string, name: string): Promise<void> => {
    const [then, now] = ['a', 'b'].map((digest) => ({ ...record, phase, addons: { wanted: [{ name, digest }] } }));
    const plan = await plans.savedPlanOf({ record: then, revision: undefined, changes: [] }, undefined, {});
    plans.refuseOtherChanges(plan, now, []);
  };
  await apply('creating', 'cloud-controller');
  await expect(apply('creating', 'mine')).rejects.toThrow('add-on');
  await expect(apply('created', 'cloud-controller')).rejects.toThrow('add-on');
});
