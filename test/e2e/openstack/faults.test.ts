import { expect, test } from 'vitest';
import { STAND_IN } from '../../bed/backed/cluster.ts';
import { atRandom } from '../../bed/backed/faulty-proxy.ts';
import { MACHINE } from '../../bed/openstack/index.ts';
import { startSite } from '../../bed/openstack/site.ts';

test('a cloud with no Octavia mistreats a fifth of all calls, and then the cloud controller is missing', async () => {
  const { fake, proxy, cluster } = await startSite('os-faults', { without: ['load-balancer'], pageSize: 20 });
  const spec = (count: number) => ({
    kubernetes: { version: '1.34.3' },
    provider: { openstack: { ...fake.settings(), ...STAND_IN, bastion: {} } },
    controlPlane: { machine: MACHINE },
    workers: [{ name: 'general', count, machine: MACHINE }],
  });
  const held = (table: string) =>
    fake
      .inventory()
      .flatMap((line) => (line.split(' ')[0] === table ? [cluster.short(line.slice(table.length + 1))] : []));

  proxy.rule = atRandom(0.2, 1);
  await cluster.converge('create with a fifth of all calls mistreated', { nodes: 1, vms: 2 }, spec(0));
  expect(new Set(proxy.faults).size).toBe(5);
  expect(held('servers')).toEqual(['bastion', 'cp-1']);
  expect(held('ports')).toEqual(['', 'api', 'bastion/0', 'cp-1/0']);
  const counted = ['networks', 'subnets', 'routers', 'server_groups', 'floatingips', 'security_groups'];
  expect(counted.map((table) => held(table).length)).toEqual([1, 1, 1, 1, 2, 3]);
  proxy.rule = undefined;

  await cluster.stopCloudController();
  cluster.write(spec(1));
  await cluster.killApplyWhen(async () => (await cluster.nodes()).filter(({ ready }) => ready).length === 2);
  const diagnose = async () => (await cluster.cli.run('doctor', cluster.name, '-o', 'json')).json.causes[0];
  await expect.poll(diagnose, { timeout: 60_000 }).toMatchObject({
    code: 'CLOUD_PROVIDER_UNINITIALIZED',
    summary: expect.stringMatching(/general-1.* cloud controller, and none is installed/),
  });

  cluster.startCloudController();
  await cluster.converge('resume with the cloud controller', { nodes: 2, vms: 3 });
  proxy.rule = atRandom(0.2, 2);
  await cluster.delete();
  expect(fake.inventory()).toEqual([]);
});
