import { expect, test } from 'vitest';
import { INNER, type Site, template, TKG_TEMPLATE, vApp } from '../../../test/bed/cloud-director/site.ts';
import { fakeForTest, task, Tenant, type Wishes } from '../../../test/bed/cloud-director/tenant.ts';
import { chooseVersion } from './api.ts';

test('the oldest API version that will do is taken, by number', () => {
  expect(chooseVersion(['100.0', '9.0', '38.0.0-alpha', '37.10', '37.2', '36.3'])).toBe('37.2');
});

test('an API token logs in, an expired session is renewed, and closing ends it', async () => {
  const fake = await fakeForTest();
  const driver = new Tenant(fake, { env: { VCD_API_TOKEN: fake.site.apiToken } }).open();
  await driver.observe(task().signal);
  fake.sessions.clear();
  await driver.observe(task().signal);
  expect(fake.requests.filter((line) => line.includes('/oauth/'))).toHaveLength(2);
  await driver.close();
  expect(fake.sessions.size).toBe(0);
});

test('every wrong name is reported at once, with what was meant', async () => {
  const fake = await fakeForTest();
  const machine = {
    image: TKG_TEMPLATE.replace('2204', '2240'),
    catalog: 'cs',
    size: 'medum',
    placement: 'rack-c',
    diskType: 'silvr',
  };
  const provider = { vdc: 'acme-vcd', network: 'routed1', csi: { diskType: 'Gold' } };
  const findings = await new Tenant(fake, { provider, machine, workers: 2 }).check();
  expect(Object.fromEntries(findings.map(({ code, fix }) => [code, fix]))).toMatchObject({
    VDC_NOT_FOUND: 'Did you mean "acme-vdc"?',
    NETWORK_NOT_FOUND: 'Did you mean "routed-1"?',
    IMAGE_NOT_FOUND: `Did you mean "${TKG_TEMPLATE}"?`,
    CATALOG_NOT_FOUND: 'Use one of: cse, public.',
    SIZING_POLICY_NOT_FOUND: 'Did you mean "medium"?',
  });
  expect(findings).toHaveLength(8);
  expect(fake.tasks.all).toEqual([]);
});

const pool = (addresses: string): Wishes => ({ machine: { networks: [{ addresses: [addresses] }] } });
const exposed = { provider: { expose: true } };

const refusals: [string, string, Wishes, ((site: Site) => unknown)?][] = [
  ['an old site', 'VCD_VERSION_UNSUPPORTED', {}, (site) => (site.versions = ['9.0', '36.3'])],
  ['a site too old for the add-ons', 'VCD_VERSION_UNSUPPORTED', {}, (site) => (site.versions = ['37.0', '37.1'])],
  ['a wrong token', 'PROVIDER_LOGIN_REFUSED', { env: { VCD_API_TOKEN: 'stale' } }],
  ['an unknown authority', 'PROVIDER_UNTRUSTED', { provider: { ca: undefined } }],
  ['no data center', 'PROVIDER_SETTING_MISSING', { provider: { vdc: undefined } }],
  ['a disabled data center', 'VDC_DISABLED', {}, (site) => (site.vdc.enabled = false)],
  ["a stranger's vApp of its name", 'VAPP_TAKEN', {}, (site) => site.vApps.push(vApp('shop'))],
  [
    'a template in two catalogs',
    'IMAGE_AMBIGUOUS',
    {},
    (site) => site.templates.push(template(TKG_TEMPLATE, { catalog: 'public' })),
  ],
  ['a URL with no checksum', 'PROVIDER_MISMATCH', { machine: { image: 'https://images.invalid/a.ova' } }],
  ['a named subnet', 'PROVIDER_MISMATCH', { machine: { networks: [{ subnet: 'a' }] } }],
  ['CPUs against the policy', 'MACHINE_SIZE_INVALID', { machine: { size: 'small', cpus: 8 } }],
  ['a disk that would shrink', 'MACHINE_SIZE_INVALID', { machine: { diskGiB: 10 } }],
  ['addresses of another network', 'ADDRESS_POOL_INVALID', pool('10.78.6.5')],
  ["the gateway's address for a machine", 'ADDRESS_IN_USE', pool(`${INNER}1-${INNER}5`)],
  ['an endpoint in the static pool', 'FLOATING_ADDRESS_UNUSABLE', { spec: { endpoint: { host: `${INNER}120` } } }],
  [
    'three control planes and no spare address',
    'ENDPOINT_MISSING',
    { planes: 3 },
    (site) => (site.networks[1]!.pool = [`${INNER}2`, `${INNER}254`]),
  ],
  ['exposing an isolated network', 'GATEWAY_MISSING', { provider: { expose: true, network: 'isolated' } }],
  ['a gateway with IP spaces', 'GATEWAY_ADDRESSES_EXHAUSTED', exposed, (site) => (site.gateway.range = undefined)],
  ['forwarding to DHCP', 'ADDRESS_POOL_INVALID', exposed, (site) => delete site.networks[1]!.pool],
  [
    'no service engines',
    'LOAD_BALANCER_UNAVAILABLE',
    { provider: { loadBalancer: {} } },
    (site) => (site.gateway.hasServiceEngines = false),
  ],
  ['two fronts', 'ENDPOINT_INVALID', { provider: { loadBalancer: {} }, spec: { endpoint: { host: `${INNER}9` } } }],
];

test.each(refusals.map(([name, code, wishes, prepare]) => ({ name, code, wishes, prepare })))(
  '$name is refused as $code',
  async ({ code, wishes, prepare }) => {
    const fake = await fakeForTest();
    prepare?.(fake.site);
    expect(await new Tenant(fake, wishes).errors()).toEqual([code]);
  },
);

test('every quota is checked first, and counts only the machines still to be made', async () => {
  const fake = await fakeForTest();
  const { site } = fake;
  const tenant = new Tenant(fake, { machine: { size: 'medium', diskType: 'gold' } });
  Object.assign(site.vdc, { vmQuota: 2, memoryLimitMb: 8192, cpuLimitMhz: 4000 });
  site.profiles[2]!.limitMb = 40_960;
  site.networks[1]!.pool = [`${INNER}100`, `${INNER}101`];
  await tenant.apply();
  tenant.wishes = { ...tenant.wishes, workers: 1 };
  expect(await tenant.errors()).toEqual([]);
  tenant.wishes = { ...tenant.wishes, workers: 2 };
  expect((await tenant.check()).map(({ message }) => message.replace('The new machines need ', ''))).toEqual([
    '2 VMs, and the virtual data center "acme-vdc" has 1 of 2 left.',
    '8192 MB of memory, and the virtual data center "acme-vdc" has 4096 of 8192 left.',
    '4000 MHz of CPU, and the virtual data center "acme-vdc" has 2000 of 4000 left.',
    '40960 MB of storage, and the storage policy "gold" has 20480 of 40960 left.',
    '2 addresses, and the static pool of "routed-1" has 1 of 2 left.',
  ]);
});

test('a lease that cannot be lifted and a missing right are told early to an administrator, and else when they show', async () => {
  const fake = await fakeForTest();
  Object.assign(fake.site, { lease: { most: 86_400, initial: 86_400 }, mayWriteExtraConfig: false });
  const tenant = new Tenant(fake);
  const warnings = async () =>
    (await tenant.check()).filter(({ severity }) => severity === 'warning').map(({ code }) => code);
  expect(await warnings()).toEqual(['VAPP_LEASE_LIMITED', 'VCD_RIGHT_MISSING']);
  fake.site.isAdministrator = false;
  expect(await warnings()).toEqual([]);
  await expect(tenant.apply()).rejects.toMatchObject({ code: 'VCD_RIGHT_MISSING' });
  expect(tenant.notices).toEqual([expect.stringContaining('after 24 hours')]);
  expect(await warnings()).toEqual(['VAPP_LEASE_LIMITED']);
});

test('a cluster stays where it was made, whatever the environment says later', async () => {
  const fake = await fakeForTest();
  const tenant = new Tenant(fake, { provider: { vdc: undefined }, env: { ...fake.env, VCD_VDC: 'acme-vdc' } });
  await tenant.apply();
  tenant.wishes = { provider: { vdc: undefined }, env: { ...fake.env, VCD_VDC: 'other' } };
  expect((await tenant.observe()).instances).toHaveLength(1);
  for (const provider of [{ vApp: 'intranet' }, { network: 'isolated' }, { loadBalancer: {} }]) {
    tenant.wishes = { provider };
    expect(await tenant.errors()).toEqual(['FIELD_IMMUTABLE']);
  }
});

test('a site too old for the add-ons will do without them', async () => {
  const fake = await fakeForTest();
  fake.site.versions = ['37.0'];
  const findings = await new Tenant(fake, { provider: { cloudController: false, csi: { enabled: false } } }).check();
  expect(findings.filter(({ severity }) => severity === 'error')).toEqual([]);
});
