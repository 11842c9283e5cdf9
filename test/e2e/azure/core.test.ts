import { expect, test } from 'vitest';
import { startSite } from '../../bed/azure/site.ts';
import { addServices } from '../../bed/azure/tenants.ts';
import { task } from '../../bed/conformance-subject.ts';

test('a control plane and a pool become a proven cluster, and delete leaves nothing', async () => {
  const { azure, spec, cluster: open, subject } = await startSite('nodes');
  azure.manager.pageSize = 3;
  const cluster = open('az', spec({ workers: [{ name: 'pool', count: 1, pool: true, zones: ['2'] }] }));
  await cluster.converge('create', { nodes: 2 });

  const worker = azure.get('virtualMachines', cluster.machine('pool-1'));
  expect(worker.properties.virtualMachineScaleSet.id).toBe(azure.all('virtualMachineScaleSets')[0]!.id);
  expect(cluster.initialized).toEqual([cluster.machine('cp-1'), worker.name]);
  expect(await cluster.kubectl(['get', 'node', worker.name, '-o=jsonpath={.spec.providerID}'])).toBe(
    `azure://${worker.id}`,
  );
  // The key that others could have read in the user data is no longer the machine's.
  const [, hostKey] = (await cluster.inside('pool-1', 'cat /etc/ssh/ssh_host_ed25519_key.pub')).split(' ');
  expect(Buffer.from(worker.properties.osProfile.customData, 'base64').toString()).not.toContain(hostKey);
  expect(JSON.stringify(cluster.state)).toContain(hostKey);
  expect(JSON.stringify(cluster.state)).not.toContain(azure.env.AZURE_CLIENT_SECRET);

  // Their images cannot be pulled here, so the API server only judges the add-ons.
  const { signal } = task();
  const addons = await (await subject().open()).addons!(signal);
  const secrets = await Promise.all(addons.map((addon) => addon.configuration!(signal)));
  const objects = [...addons.flatMap((addon) => addon.objects), ...secrets.flat()];
  const judged = await cluster.kubectl(['apply', '--dry-run=server', '--validate=strict', '-f', '-'], objects);
  expect(judged.split('\n')).toHaveLength(objects.length);

  await addServices(azure, cluster.name, azure.all('loadBalancers')[0]!.name);
  await cluster.delete();
  expect(azure.inventory()).toEqual([]);
});
