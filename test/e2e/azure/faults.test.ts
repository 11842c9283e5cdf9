import { expect, test } from 'vitest';
import { startSite } from '../../bed/azure/site.ts';
import { atRandom, FAULTS } from '../../bed/backed/faulty-proxy.ts';

test('with a fifth of all calls throttled, failed or unanswered, apply and delete end right with no duplicate', async () => {
  const { azure, proxy, spec, cluster: open } = await startSite('nodes');
  const cluster = open('az-faults', spec({ workers: [{ name: 'pool', count: 1, pool: true }] }));
  proxy.rule = atRandom(0.2, 7);
  await cluster.converge('create with a fifth of all calls mistreated', { nodes: 2 });

  const counts = {
    virtualMachines: 2,
    networkInterfaces: 2,
    disks: 2,
    virtualMachineScaleSets: 1,
    loadBalancers: 1,
    publicIPAddresses: 2,
    networkSecurityGroups: 2,
    natGateways: 1,
    virtualNetworks: 1,
  };
  expect(Object.fromEntries(Object.keys(counts).map((type) => [type, azure.all(type).length]))).toEqual(counts);
  expect(azure.all('loadBalancers')[0]!.properties.inboundNatRules).toHaveLength(2);
  expect(new Set(proxy.faults)).toEqual(new Set(FAULTS));

  await cluster.delete();
  expect(azure.inventory()).toEqual([]);
});
