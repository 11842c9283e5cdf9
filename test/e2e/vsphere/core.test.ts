import { expect, test } from 'vitest';
import { task } from '../../bed/conformance-subject.ts';
import { ENDPOINT, TestSite } from '../../bed/vsphere/site.ts';

const site = new TestSite('nodes');

test('a create that is killed while cloning resumes to a proven cluster, and delete leaves the inventory as it was', async () => {
  const { vcenter } = site;
  const before = await vcenter.inventory();
  const cluster = site.cluster('vs', { ...site.spec(1), endpoint: { host: ENDPOINT } });

  await vcenter.set({ holdClones: true });
  await cluster.killApplyWhen(async () => (await vcenter.vms()).length === 2);
  const begun = (await vcenter.vms()).map(({ id }) => id);
  const resumed = cluster.cli.start(...cluster.applyArgs, '-o', 'json');
  await resumed.saw(/a clone that was begun earlier/);
  await vcenter.set({});
  const { code, stderr, json } = await resumed.done;
  expect(code, stderr.slice(-4000)).toBe(0);
  expect(json.proof.ok).toBe(true);
  await cluster.expectSize({ nodes: 2 });
  expect((await vcenter.vms()).map(({ id }) => id)).toEqual(begun);
  expect(cluster.initialized).toEqual([cluster.machine('cp-1'), cluster.machine('general-1')]);
  expect(await cluster.inside('cp-1', 'cat /run/cloud-init/result.json')).toContain('DataSourceVMware');
  await cluster.expectSettled();

  // Their images cannot be pulled here, so the API server only judges the add-ons.
  const provider = await site.subject('vs', site.spec(0, { cloudController: true, csi: {} })).open();
  const addons = await provider.addons!(task().signal);
  const secrets = await Promise.all(addons.map((addon) => addon.configuration!(task().signal)));
  const objects = [...addons.flatMap((addon) => addon.objects), ...secrets.flat()];
  await cluster.kubectl(
    ['apply', '-f', '-'],
    objects.filter(({ kind }) => kind === 'Namespace'),
  );
  const judged = await cluster.kubectl(['apply', '--dry-run=server', '--validate=strict', '-f', '-'], objects);
  expect(judged.split('\n')).toHaveLength(objects.length);

  await cluster.delete();
  expect(await vcenter.inventory()).toEqual(before);
});
