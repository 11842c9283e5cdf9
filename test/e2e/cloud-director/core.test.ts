import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { readAsset } from '../../../src/util/assets.ts';
import { startTenant } from './bed.ts';

test('an apply that is killed during cloning resumes into a proven cluster, and delete leaves nothing', async () => {
  const { fake, site, cluster, vmNames, writeCse, expectAsBefore } = await startTenant('vcd', 'nodes', {
    closed: true,
  });
  writeCse({ settings: { network: { expose: true } }, topology: { workers: { count: 1 } } });

  // The clone goes on after the kill, and ends only when the next run has looked at the vApp again and again.
  let [cloning, resumed] = [false, Infinity];
  const looks = (): number => fake.requests.slice(resumed).filter((line) => /^GET .*vapp-[^/]+$/.test(line)).length;
  fake.tasks.before = async ({ operation }) => {
    if (operation !== 'vdcRecomposeVapp' || cloning) return;
    cloning = true;
    await expect.poll(looks, { timeout: 300_000 }).toBeGreaterThan(6);
  };
  await cluster.killApplyWhen(() => cloning);
  const begun = site.vApps.at(-1)!.vms.map(({ id }) => id);
  resumed = fake.requests.length;

  await cluster.converge('resume 1 + 1', { nodes: 2 });
  expect(vmNames()).toEqual(['cp-1', 'workers-1']);
  expect(cluster.backing.ids()).toEqual(expect.arrayContaining(begun));
  expect(begun).not.toEqual([]);
  expect(cluster.initialized).toHaveLength(2);
  expect(await cluster.kubectl(['config', 'view', '-o', 'jsonpath={..server}'])).toBe('https://203.0.113.12:6443');

  // Their images cannot be pulled here, so the API server only judges the add-ons.
  const addons = ['cloud-controller', 'csi'].flatMap((name) =>
    parseAllDocuments(readAsset(`cloud-director/${name}.yaml`)).map((document) => document.toJS()),
  );
  const applied = await cluster.kubectl(['apply', '--dry-run=server', '--validate=strict', '-f', '-'], addons);
  expect(applied.split('\n')).toHaveLength(addons.length);

  await cluster.delete();
  expectAsBefore();
});
