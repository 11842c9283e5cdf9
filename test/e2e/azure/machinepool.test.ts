import { existsSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { startSite } from '../../bed/azure/site.ts';
import { addIdentity, templateVariables } from '../../bed/azure/tenants.ts';

const TEMPLATE = '../shared/corpus/capi/azure-machinepool.yaml';

test("Cluster API's machinepool template becomes a cluster that scales both ways and leaves nothing", async ({
  skip,
}) => {
  skip(!existsSync(TEMPLATE), `${TEMPLATE} is absent`);
  const { azure, cluster: open } = await startSite('nodes');
  const identity = await addIdentity(azure, 'capz-ci', 'cloud-provider-user-identity');
  const before = azure.inventory();
  const cluster = open('az-capi', {});
  Object.assign(cluster.cli.env, templateVariables(azure, cluster));
  cluster.writeForeign(readFileSync(TEMPLATE, 'utf8'));
  const pool = () => azure.all('virtualMachines').filter(({ properties }) => properties.virtualMachineScaleSet);

  // The template's own counts: one control plane, and two machines in the pool.
  await cluster.converge('create', { nodes: 3 });
  expect(azure.all('virtualMachineScaleSets')).toHaveLength(1);
  expect(pool().map(({ properties }) => properties.hardwareProfile.vmSize)).toEqual([
    'Standard_D4s_v5',
    'Standard_D4s_v5',
  ]);
  expect(Object.keys(azure.get('virtualMachines', cluster.machine('cp-1')).identity.userAssignedIdentities)).toEqual([
    identity,
  ]);
  const created = azure.inventory();

  cluster.cli.env.WORKER_MACHINE_COUNT = '3';
  await cluster.converge('scale out', { nodes: 4 });
  expect(pool()).toHaveLength(3);

  cluster.cli.env.WORKER_MACHINE_COUNT = '2';
  await cluster.converge('scale in', { nodes: 3 });
  expect(azure.inventory()).toEqual(created);
  expect(await cluster.nodeNames()).toEqual(azure.all('virtualMachines').map(({ name }) => cluster.short(name)));
  await cluster.expectSettled();

  await cluster.delete();
  expect(azure.inventory()).toEqual(before);
});
