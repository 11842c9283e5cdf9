import { expect, test } from 'vitest';
import { STAND_IN } from '../../bed/backed/cluster.ts';
import { MACHINE } from '../../bed/openstack/index.ts';
import { startSite } from '../../bed/openstack/site.ts';

test('a server whose image ignores user data is kept, and the error quotes its console log', async () => {
  const { fake, cluster } = await startSite('os-console', {}, 'light');
  const line = 'appliance login: (this image has no cloud-init)';
  fake.state.hypervisor!.console = async () => line;
  cluster.write({
    kubernetes: { version: '1.34.3' },
    provider: { openstack: { ...fake.settings(), ...STAND_IN } },
    controlPlane: { machine: { ...MACHINE, image: 'appliance' } },
  });
  const { code, json } = await cluster.cli.run(...cluster.applyArgs, '-o', 'json');
  expect([code, json.error.code]).toEqual([1, 'USER_DATA_IGNORED']);
  expect(json.error.evidence).toContainEqual(expect.objectContaining({ text: expect.stringContaining(line) }));
  expect(fake.inventory()).toContain(`servers ${cluster.machine('cp-1')}`);
  await cluster.delete();
  expect(fake.inventory()).toEqual([]);
});
