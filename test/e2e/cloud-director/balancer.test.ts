import { expect, test } from 'vitest';
import { STAND_IN } from '../../bed/backed/cluster.ts';
import { INNER, TKG_TEMPLATE } from '../../bed/cloud-director/site.ts';
import { startTenant } from './bed.ts';

test("control planes come and go behind the gateway's load balancer, on DHCP and through a jump host", async () => {
  const { fake, site, cluster, expectAsBefore } = await startTenant('avi', 'nodes', { closed: true });
  Object.assign(site.networks[1]!, { pool: undefined, dhcp: [`${INNER}11`, `${INNER}99`] });
  cluster.cli.env.VCD_API_TOKEN = site.apiToken;
  const provider = {
    ...fake.provider,
    ...STAND_IN,
    loadBalancer: {},
    ssh: { jump: [await cluster.backing.startJumpHost()] },
  };
  const spec = (count: number): object => ({
    kubernetes: { version: '1.34.3' },
    provider: { cloudDirector: provider },
    controlPlane: { count, machine: { image: TKG_TEMPLATE } },
    workers: [],
  });
  const members = (): number => site.pools[0]?.members.length;

  await cluster.converge('create 3 + 0', { nodes: 3 }, spec(3));
  expect(await cluster.kubectl(['config', 'view', '-o', 'jsonpath={..server}'])).toBe('https://203.0.113.12:6443');
  expect(members()).toBe(3);
  await cluster.expectSettled();
  await cluster.converge('shrink to 1 + 0', { nodes: 1 }, spec(1));
  expect(members()).toBe(1);

  await cluster.delete();
  expectAsBefore();
});
