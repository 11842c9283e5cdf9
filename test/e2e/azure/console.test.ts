import { expect, test } from 'vitest';
import { startSite } from '../../bed/azure/site.ts';

test('a VM whose image ignores user data is kept, and the error quotes its boot diagnostics', async () => {
  const { azure, spec, cluster: open } = await startSite('light');
  const line = 'appliance login: (this image has no cloud-init)';
  azure.serialLog = () => line;
  const cluster = open('az-console', spec({ controlPlane: { machine: { image: 'example:appliance:sealed:latest' } } }));
  const { evidence } = await cluster.expectFailure('USER_DATA_IGNORED', ...cluster.applyArgs);
  const texts = evidence.map(({ text }: any) => text);
  expect(texts).toEqual(expect.arrayContaining([expect.stringContaining(line), 'PowerState/running']));
  expect(azure.all('virtualMachines')).toHaveLength(1);
  await cluster.delete();
  expect(azure.inventory()).toEqual([]);
});
