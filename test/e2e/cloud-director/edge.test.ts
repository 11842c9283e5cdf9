import { expect, test } from 'vitest';
import { INNER, inventoryOf, type Site } from '../../bed/cloud-director/site.ts';
import { fakeForTest, task, Tenant, type Wishes } from '../../bed/cloud-director/tenant.ts';

const OUTER = '203.0.113.';
const at = (host: string, port = 6443) => ({ host, port });

const routesOf = ({ rules, services, pools }: Site): string[] =>
  [
    ...rules.slice(1).map((rule) => `${rule.externalAddresses}:${rule.dnatExternalPort} > ${rule.internalAddresses}`),
    ...services.map(
      (each) => `${each.virtualIpAddress} balances ${pools[0]?.members.map(({ ipAddress }: any) => ipAddress)}`,
    ),
  ].map((line) => line.replaceAll(OUTER, 'out.').replaceAll(INNER, 'in.'));

/** Leaves one address outside the pools. */
const crowd = ({ networks }: Site, last = 253): void =>
  void Object.assign(networks[1]!, { pool: [`${INNER}100`, `${INNER}${last}`], dhcp: [`${INNER}2`, `${INNER}99`] });

const fronts: { name: string; wishes: Wishes; last?: number; network: object; routes: string[] }[] = [
  { name: 'a spare address', wishes: {}, network: { endpoint: at(`${INNER}254`), floating: true }, routes: [] },
  {
    name: 'that address, exposed',
    wishes: { provider: { expose: true } },
    network: { endpoint: at(`${INNER}254`), published: at(`${OUTER}12`) },
    routes: ['out.12:6443 > in.254', 'out.12:2201 > in.100'],
  },
  {
    name: 'the control plane itself, where no address is spare',
    wishes: { provider: { expose: true, forwardSsh: false, externalAddress: `${OUTER}15` } },
    last: 254,
    network: { endpoint: undefined, published: at(`${OUTER}15`) },
    routes: ['out.15:6443 > in.100'],
  },
  {
    name: 'a load balancer',
    wishes: { planes: 2, provider: { loadBalancer: { subnet: `${OUTER}14/31` } } },
    network: { endpoint: at(`${OUTER}14`) },
    routes: ['out.14 balances in.100,in.101'],
  },
  {
    name: 'a load balancer, with SSH on a second address',
    wishes: { provider: { loadBalancer: {}, expose: true } },
    network: { endpoint: at(`${OUTER}12`) },
    routes: ['out.13:2201 > in.100', 'out.12 balances in.100'],
  },
  {
    name: 'a load balancer with one arm',
    wishes: { provider: { loadBalancer: { oneArm: true } } },
    network: { endpoint: at(`${OUTER}12`) },
    routes: ['out.12:6443 > 192.168.8.2', '192.168.8.2 balances in.100'],
  },
  {
    name: "a load balancer on the machines' network",
    wishes: { spec: { endpoint: { host: `${INNER}254`, port: 443, type: 'provider' } } },
    network: { endpoint: at(`${INNER}254`, 443), published: undefined },
    routes: ['in.254 balances in.100'],
  },
];

test.each(fronts)('the endpoint can be $name', async ({ wishes, last, network, routes }) => {
  const fake = await fakeForTest();
  crowd(fake.site, last);
  const before = inventoryOf(fake.site);
  const tenant = new Tenant(fake, wishes);
  const made = await tenant.apply();
  expect(made.network).toMatchObject(network);
  expect(routesOf(fake.site)).toEqual(routes);
  const seen = await tenant.observe();
  expect([seen.network, new Set(seen.instances)]).toEqual([made.network, new Set(made.instances)]);
  const tasks = fake.tasks.all.length;
  await tenant.apply();
  expect(fake.tasks.all).toHaveLength(tasks);
  await tenant.delete();
  expect(inventoryOf(fake.site)).toEqual(before);
});

test('a second cluster does not take the floating address of the first', async () => {
  const fake = await fakeForTest();
  crowd(fake.site);
  expect((await new Tenant(fake).apply()).network.floating).toBe(true);
  expect((await new Tenant(fake, { name: 'blog' }).apply()).network.floating).toBe(false);
});

test("a machine's port goes with it, and turning expose off closes all", async () => {
  const fake = await fakeForTest();
  const tenant = new Tenant(fake, { workers: 1, provider: { expose: true } });
  const { driver, instances } = await tenant.apply();
  await driver.remove(instances[1]!, task(), { wipe: false });
  expect(routesOf(fake.site)).toHaveLength(2);
  tenant.wishes = {};
  expect((await tenant.observe()).network).toBeUndefined();
  expect((await tenant.apply()).network.published).toBeUndefined();
  expect(routesOf(fake.site)).toEqual([]);
});

test("delete also removes what the cloud controller made for this cluster's Services", async () => {
  const fake = await fakeForTest();
  const tenant = new Tenant(fake);
  await tenant.apply();
  fake.site.pools.push(
    { id: 'a', name: `ingress-pool-web-NO_RDE_${tenant.id}-http` },
    { id: 'b', name: 'ingress-pool-web-NO_RDE_other-http' },
  );
  await tenant.delete();
  expect(fake.site.pools).toMatchObject([{ id: 'b' }]);
});
