import { expect, test } from 'vitest';
import { FEDERATED_TOKEN } from '../../bed/azure/entra.ts';
import { COMMUNITY_IMAGE } from '../../bed/azure/offers.ts';
import { startSite } from '../../bed/azure/site.ts';
import { addNetwork } from '../../bed/azure/tenants.ts';
import { foreignAuthority } from '../../bed/openssl.ts';

const workers = (machine: object, more: object = {}) => ({ workers: [{ name: 'general', machine, ...more }] });
const errorsOf = (findings: any[]) => findings.filter(({ severity }) => severity === 'error');
const said = (findings: any[]) => findings.map(({ code, message, fix }) => `${code} ${message} ${fix}`);

test('too little quota is reported, all at once, before anything is made', async () => {
  const { azure, spec, cluster: open } = await startSite('none');
  Object.assign(azure.subscription.limits, { standardDSv5Family: 12, lowPriorityCores: 3, PublicIPAddresses: 1 });
  const groups = [
    { name: 'general', count: 3, pool: true, machine: { size: 'Standard_D4s_v5' } },
    { name: 'spot', count: 2, machine: { spot: {} } },
  ];
  const cluster = open('az-quota', spec({ workers: groups }));
  await cluster.stopCloudController();

  const { code, json } = await cluster.cli.run(...cluster.applyArgs, '-o', 'json');
  expect(code).toBe(1);
  expect(said(errorsOf(json.findings)).toSorted()).toEqual([
    expect.stringMatching(/^QUOTA_EXCEEDED .*"PublicIPAddresses".* needs 2 more, and 1 of 1 are free/),
    expect.stringMatching(/^QUOTA_EXCEEDED .*"lowPriorityCores".* needs 4 more, and 3 of 3 are free/),
    expect.stringMatching(
      /^QUOTA_EXCEEDED .*"standardDSv5Family".* needs 14 more, and 12 of 12 are free. Ask for at least 14/,
    ),
  ]);
  expect(azure.manager.writes).toEqual([]);
  expect((await cluster.cli.ok('list', '-o', 'json')).json.items).toEqual([]);
});

test('machines that exist need no quota again, and a replacement needs only its surge', async () => {
  const { azure, spec, subject } = await startSite('none');
  const shop = subject(spec(workers({}, { count: 2 })));
  await shop.create();
  azure.subscription.limits.cores = 6;
  expect(await shop.check()).toEqual([]);

  shop.spec = spec(workers({}, { count: 4 }));
  Object.assign(shop.marks, { 'shop-general-1': { leaving: true }, 'shop-general-2': { leaving: true } });
  expect(said(await shop.check())).toEqual([expect.stringContaining('needs 2 more, and 0 of 6 are free')]);
  azure.subscription.limits.cores = 8;
  expect(await shop.check()).toEqual([]);
});

const ID = '/subscriptions/00000000-0000-4000-8000-000000000000/resourceGroups/other/providers';

test.for<[expected: string, rest: object, provider?: object]>([
  ['SIZE_NOT_FOUND .*Did you mean "Standard_D4s_v5"', workers({ size: 'Standard_D4s_v6' })],
  ['SIZE_UNAVAILABLE .*NotAvailableForSubscription', workers({ size: 'Standard_M8ms' }, { count: 1 })],
  ['ZONE_UNAVAILABLE .*zones 1, 3', workers({ size: 'Standard_D2ps_v5' }, { zones: ['2'] })],
  ['SIZE_UNSUITABLE .*1 vCPU', { controlPlane: { machine: { size: 'Standard_B1s' } } }],
  ['SIZE_UNSUITABLE .*spot', workers({ size: 'Standard_B1s', spot: {} })],
  ['IMAGE_UNSUITABLE .*generation V2', workers({ size: 'Standard_A2_v2' })],
  ['IMAGE_UNSUITABLE .*is for x64', workers({ size: 'Standard_D2ps_v5', image: COMMUNITY_IMAGE })],
  ['IMAGE_UNSUITABLE .*Windows', workers({ image: 'MicrosoftWindowsServer:WindowsServer:2025-datacenter-g2:latest' })],
  ['IMAGE_NOT_FOUND .*Did you mean "server"', workers({ image: 'Canonical:ubuntu-24_04-lts:sever:latest' })],
  ['IMAGE_NOT_FOUND .*version .*1.10.0', workers({ image: 'Canonical:ubuntu-24_04-lts:server:24.04.1' })],
  ['IMAGE_NOT_FOUND .*galleries', workers({ image: `${ID}/Microsoft.Compute/galleries/g/images/node/versions/1.0.0` })],
  ['IMAGE_NOT_FOUND .*no image of rocky', workers({}, { os: { family: 'rocky' } })],
  ['PROVIDER_SETTING_INVALID .*not an image', workers({ image: 'ubuntu' })],
  ['PROVIDER_SETTING_INVALID .*Did you mean "Premium_LRS"', workers({ diskType: 'premium-lrs' })],
  ['PROVIDER_SETTING_INVALID .*as a tag', {}, { metadata: { 'example.com/team': 'shop' } }],
  ['PROVIDER_SETTING_INVALID .*Did you mean "AzureChinaCloud"', {}, { environment: 'AzureChinaClod' }],
  [
    'RESOURCE_NOT_FOUND .*identity',
    workers({ identity: `${ID}/Microsoft.ManagedIdentity/userAssignedIdentities/none` }),
  ],
  ['RESOURCE_NOT_FOUND .*networkResourceGroup', {}, { networkResourceGroup: 'none' }],
  ['REGION_NOT_FOUND .*Did you mean "westeurope"', {}, { location: 'westeurop' }],
  ['PROVIDER_FIELD_UNSUPPORTED .*floating', { endpoint: { host: '10.0.0.9' } }],
  ['PROVIDER_FIELD_UNSUPPORTED .*spot', { controlPlane: { machine: { spot: {} } } }],
  ['PROVIDER_FIELD_UNSUPPORTED .*gateway', workers({ networks: [{ gateway: '10.0.16.1' }] })],
  ['PROVIDER_FIELD_UNSUPPORTED .*IPv6', {}, { allowedRanges: { api: ['2001:db8::/32'] } }],
  ['NETWORK_OVERLAP .*pods overlaps 10.0.0.0/24', { network: { pods: ['10.0.0.0/16'] } }],
  ['SUBNET_RANGE_INVALID .*outside', {}, { networkRange: '10.1.0.0/16', workerSubnet: { range: '10.2.0.0/24' } }],
  ['SUBNET_FULL .*3 free addresses, and 4', workers({}, { count: 4 }), { workerSubnet: { range: '10.0.1.0/29' } }],
  ['SUBNET_NOT_FOUND .*Did you mean "shop-workers"', workers({ networks: [{ subnet: 'shop-worker' }] })],
  ['ENDPOINT_UNAVAILABLE .*public address', { endpoint: { host: '203.0.113.99', type: 'provider' } }],
])('refused: %s', async ([expected, rest, provider]) => {
  const { azure, spec, subject } = await startSite('none');
  expect(said(errorsOf(await subject(spec(rest, provider)).check()))).toEqual([expect.stringMatching(expected)]);
  expect(azure.manager.writes).toEqual([]);
});

test('what the environment lacks is named at once, and Azure is not asked', async () => {
  const { proxy, spec, subject } = await startSite('none');
  const shop = subject(spec({}, { location: undefined }));
  shop.env = { ...shop.env, AZURE_SUBSCRIPTION_ID: '' };
  expect(said(await shop.check())).toEqual([
    expect.stringContaining('AZURE_SUBSCRIPTION_ID'),
    expect.stringContaining('AZURE_LOCATION'),
  ]);
  expect(proxy.calls).toEqual([]);
});

test('an unknown subscription, an unregistered one and an untrusted certificate are told apart', async () => {
  const { azure, spec, subject } = await startSite('none');
  const codes = async (provider: object) => (await subject(spec({}, provider)).check()).map(({ code }) => code);
  expect(await codes({ subscriptionId: '99999999-0000-4000-8000-000000000000' })).toEqual(['PROVIDER_LOGIN_REFUSED']);
  expect(await codes({ ca: undefined })).toEqual(['PROVIDER_UNTRUSTED']);
  azure.manager.unregistered.add('Microsoft.Network');
  expect(await codes({})).toEqual(['SUBSCRIPTION_NOT_REGISTERED']);
});

test.for(['AZURE_FEDERATED_TOKEN_FILE', 'AZURE_CLIENT_CERTIFICATE_PATH'])(
  '%s logs in, and the cloud controller then needs an identity',
  async (variable) => {
    const { azure, spec, subject, cluster } = await startSite('none');
    const { certificate, key } = foreignAuthority('rsa:2048');
    azure.entra.certificate = certificate;
    const file = cluster('az-login', {}).put('login', variable.includes('TOKEN') ? FEDERATED_TOKEN : key + certificate);
    const shop = subject(spec({}, { cloudController: true }));
    shop.env = { ...shop.env, AZURE_CLIENT_SECRET: '', [variable]: file };
    expect((await shop.check()).map(({ code }) => code)).toEqual(['CLOUD_LOGIN_MISSING']);
    expect(azure.entra.issued).toBe(1);
  },
);

test("what Slipway leaves alone in the user's subnet is warned of", async () => {
  const { azure, spec, subject } = await startSite('none');
  const id = await azure.add('shop', 'Microsoft.Network/networkSecurityGroups/theirs');
  await addNetwork(azure, 'shop', { all: '172.20.0.0/24' }, { networkSecurityGroup: { id } });
  const subnets = { controlPlaneSubnet: { name: 'all' }, workerSubnet: { name: 'all' } };
  const findings = await subject(spec({}, { network: 'site', ...subnets, allowedRanges: { ssh: [] } })).check();
  expect(findings.map(({ severity, code }) => `${severity} ${code}`)).toEqual([
    'warning OUTBOUND_ACCESS_MISSING',
    'warning SECURITY_GROUP_BORROWED',
  ]);
});
