import { expect, test, vi } from 'vitest';
import { measured } from '../../bed/cluster.ts';
import { TestSite } from '../../bed/vsphere/site.ts';

const site = new TestSite('nodes');

test('an image that ignores its user data is reported as that, and the VM is kept', async () => {
  const { vcenter, backing } = site;
  const before = await vcenter.inventory();
  const cluster = site.cluster('deaf', site.spec(0));
  vcenter.image = 'ignores-user-data';

  const failure = cluster.expectFailure('USER_DATA_IGNORED', ...cluster.applyArgs);
  const address = () => backing.ids().flatMap((id) => backing.guest(id)!.addresses)[0];
  await Promise.race([failure, vi.waitUntil(address, { timeout: 300_000, interval: 200 })]);
  const addressed = performance.now();
  const finding = await failure;
  measured('from its address to the report', (performance.now() - addressed) / 1000);

  expect(finding.message).toContain(address());
  expect(finding.evidence).toContainEqual({ source: 'vCenter', text: expect.stringContaining('has not been blanked') });
  expect(finding.fix).toContain('is kept');
  expect(await vcenter.vms()).toMatchObject([{ name: cluster.machine('cp-1'), on: true }]);
  await cluster.delete();
  expect(await vcenter.inventory()).toEqual(before);
});
