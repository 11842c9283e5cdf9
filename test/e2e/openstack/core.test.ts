import { expect, test } from 'vitest';
import { addonsOf } from '../../../src/providers/openstack/addons.ts';
import { STAND_IN } from '../../bed/backed/cluster.ts';
import { MACHINE } from '../../bed/openstack/index.ts';
import { addServiceAndClaim } from '../../bed/openstack/services.ts';
import { startSite } from '../../bed/openstack/site.ts';

test('too little quota stops a cluster; with enough it is made behind Octavia, proven and deleted', async () => {
  const { fake, cluster } = await startSite('os');
  cluster.write({
    kubernetes: { version: '1.34.3' },
    provider: { openstack: { ...fake.settings(), ...STAND_IN } },
    controlPlane: { machine: { ...MACHINE, diskGiB: 20 } },
    workers: [{ name: 'general', count: 1, zones: ['east'], machine: MACHINE }],
  });

  fake.state.quota.cores = 3;
  const refusal = await cluster.expectFailure('QUOTA_EXCEEDED', ...cluster.applyArgs);
  expect(refusal.message).toContain('cores is too small: 4 more are needed, and 0 of 3 are in use');
  expect(fake.writes).toEqual([]);

  fake.state.quota.cores = 4;
  await cluster.converge('create', { nodes: 2 });
  const worker = (await cluster.nodes()).find(({ name }) => name === 'general-1');
  expect(worker?.labels).toMatchObject({ 'topology.kubernetes.io/zone': 'east' });
  await cluster.expectSettled();

  const { id, cluster: stored } = cluster.state.state;
  const objects = addonsOf(stored.spec, '1.34.3', async () => ({})).flatMap((addon) => addon.objects);
  const accepted = await cluster.kubectl(['create', '--dry-run=server', '--validate=strict', '-f', '-'], objects);
  expect(accepted.split('\n')).toHaveLength(objects.length);

  addServiceAndClaim(fake.state, `${cluster.name}-${id}`, cluster.name);
  const { stderr } = await cluster.delete();
  expect(stderr).toContain('pvc-orders');
  expect(fake.inventory()).toEqual(['volumes pvc-orders']);
});
