import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import type { FakeAzure } from '../../bed/azure/index.ts';
import { startSite } from '../../bed/azure/site.ts';
import { addIdentity, addNetwork, addServices, addVolume, STANDARD_ADDRESS } from '../../bed/azure/tenants.ts';
import { admits } from '../../bed/azure/wiring.ts';
import { task } from '../../bed/conformance-subject.ts';

const [FRIEND, STRANGER] = ['192.0.2.7', '198.51.100.7'];
const POOL = { name: 'pool', count: 2, pool: true };

const cardOf = (azure: FakeAzure, machine: string) =>
  azure.get('networkInterfaces', `${machine}-nic`).properties.ipConfigurations[0];

const openPorts = (azure: FakeAzure, machine: string, source: string) =>
  [22, 80, 2379, 6443, 10_250].filter((port) => admits(azure.subscription.store, cardOf(azure, machine), port, source));

test("only the API and SSH are open, and narrowing them keeps the nodes' way in and the cloud controller's rules", async () => {
  const { azure, spec, subject } = await startSite('none');
  const shop = subject(spec({ workers: [{ name: 'general' }] }));
  await shop.create();
  expect([openPorts(azure, 'shop-cp-1', STRANGER), openPorts(azure, 'shop-general-1', STRANGER)]).toEqual([
    [22, 6443],
    [22],
  ]);
  const service = {
    priority: 500,
    direction: 'Inbound',
    access: 'Allow',
    sourceAddressPrefix: '*',
    destinationPortRange: '80',
  };
  const guard = azure.get('networkSecurityGroups', `${shop.stem}-workers`);
  await azure.subscription.put(`${guard.id}/securityRules/web`, { properties: service });

  shop.spec = spec(
    { workers: [{ name: 'general' }] },
    { allowedRanges: { api: ['192.0.2.0/24', `${FRIEND}/32`], ssh: [`${FRIEND}/32`] } },
  );
  expect((await shop.observe()).network).toBeUndefined();
  await shop.create();
  const egress = azure.get('publicIPAddresses', `${shop.stem}-egress`).properties.ipAddress;
  expect([FRIEND, STRANGER, egress].map((source) => openPorts(azure, 'shop-cp-1', source))).toEqual([
    [22, 6443],
    [],
    [6443],
  ]);
  expect(openPorts(azure, 'shop-general-1', STRANGER)).toEqual([80]);

  azure.manager.writes.length = 0;
  await shop.create();
  expect(azure.manager.writes).toEqual([]);
});

test('each field of a machine reaches Azure, and all of it goes with the machine', async () => {
  const { azure, spec, subject } = await startSite('none');
  const identity = await addIdentity(azure, 'identities', 'nodes');
  const guard = await azure.add('shop', 'Microsoft.Network/networkSecurityGroups/extra');
  const placement = await azure.add('shop', 'Microsoft.Compute/availabilitySets/planes');
  const machine = {
    size: 'Standard_D4s_v5',
    image: 'resf:rockylinux-x86_64:9-base:latest',
    diskGiB: 64,
    diskType: 'StandardSSD_LRS',
    dataDisks: [{ name: 'logs', sizeGiB: 16, type: 'Premium_LRS' }],
    networks: [{ addresses: ['10.0.16.50-10.0.16.51'], nameservers: ['10.0.0.53'] }, { subnet: 'shop-control-plane' }],
    publicAddress: true,
    securityGroups: ['extra'],
    identity,
    spot: { maxPrice: '0.05' },
    metadata: { tier: 'batch' },
  };
  const rest = { controlPlane: { machine: { placement: 'planes' } } };
  const shop = subject(spec(rest, { metadata: { team: 'shop' } }));
  await shop.create();
  const without = azure.inventory();
  shop.spec = spec({ ...rest, workers: [{ ...POOL, zones: ['1', '3'], machine }] }, { metadata: { team: 'shop' } });
  expect(await shop.check()).toEqual([]);
  const { driver, instances } = await shop.create();

  const [plane, ...pool] = azure.all('virtualMachines');
  expect([plane!.zones, plane!.properties.availabilitySet.id]).toEqual([undefined, placement]);
  expect(pool.flatMap(({ zones }) => zones).toSorted()).toEqual(['1', '3']);
  expect(pool[0]).toMatchObject({
    tags: { team: 'shop', tier: 'batch' },
    plan: { product: 'rockylinux-x86_64' },
    identity: { userAssignedIdentities: { [identity]: {} } },
    properties: {
      priority: 'Spot',
      billingProfile: { maxPrice: 0.05 },
      storageProfile: {
        osDisk: { diskSizeGB: 64, managedDisk: { storageAccountType: 'StandardSSD_LRS' } },
        dataDisks: [{ name: 'shop-pool-1-logs', diskSizeGB: 16, managedDisk: { storageAccountType: 'Premium_LRS' } }],
      },
      networkProfile: { networkInterfaces: [expect.anything(), expect.anything()] },
    },
  });
  expect(azure.get('networkInterfaces', 'shop-pool-1-nic').properties).toMatchObject({
    networkSecurityGroup: { id: guard },
    dnsSettings: { dnsServers: ['10.0.0.53'] },
  });
  expect(
    instances
      .slice(1)
      .flatMap(({ addresses }) => addresses)
      .toSorted(),
  ).toEqual(['10.0.16.50', '10.0.16.51']);
  expect(instances[1]!.aliases).toEqual([azure.get('publicIPAddresses', 'shop-pool-1-ip').properties.ipAddress]);

  Object.assign(shop.marks, { 'shop-pool-1': { leaving: true }, 'shop-pool-2': { leaving: true } });
  await driver.remove(instances[1]!, task(), { wipe: false });
  expect(azure.all('virtualMachines').map(({ name }) => name)).toEqual(['shop-cp-1', 'shop-pool-2']);
  await driver.remove(instances[2]!, task(), { wipe: false });
  expect(azure.inventory()).toEqual(without);
});

test('control planes spread over the zones, and join and leave the load balancer as told', async () => {
  const { azure, spec, subject } = await startSite('none');
  const { driver, instances } = await subject(spec({ controlPlane: { count: 3 } })).create();
  expect(
    azure
      .all('virtualMachines')
      .flatMap(({ zones }) => zones)
      .toSorted(),
  ).toEqual(['1', '2', '3']);
  const members = () =>
    instances.map(({ name }) => cardOf(azure, name).properties.loadBalancerBackendAddressPools?.length ?? 0);
  const backends = instances.map(({ name, addresses }) => ({ name, address: addresses[0]! }));
  await driver.setBackends!(backends.slice(0, 2), task());
  expect(members()).toEqual([1, 1, 0]);
  await driver.setBackends!(backends.slice(1), task());
  expect(members()).toEqual([0, 1, 1]);
  expect(cardOf(azure, 'shop-cp-1').properties.loadBalancerInboundNatRules).toHaveLength(1);
});

test('a VM for which Azure has no room is named as that, and is made anew by the next run', async () => {
  const { azure, subject } = await startSite('none');
  const shop = subject();
  azure.subscription.lacksCapacity = () => true;
  await expect(shop.create()).rejects.toMatchObject({
    code: 'CAPACITY_UNAVAILABLE',
    message: expect.stringContaining('ZonalAllocationFailed'),
  });
  azure.subscription.lacksCapacity = () => false;
  expect((await shop.create()).instances).toMatchObject([{ state: 'running' }]);
  expect([azure.all('virtualMachines').length, azure.all('disks').length]).toEqual([1, 1]);
});

test('a recorded machine is never made again, and a VM that has taken its name is not removed', async () => {
  const { azure, subject } = await startSite('none');
  const shop = subject();
  const {
    driver,
    instances: [first],
  } = await shop.create();
  await driver.remove(first!, task(), { wipe: false });
  shop.marks['shop-cp-1'] = { identity: first!.id };
  await expect(shop.create()).rejects.toMatchObject({ code: 'MACHINE_UNAVAILABLE' });
  shop.marks['shop-cp-1'] = {};
  await shop.create();
  await driver.remove(first!, task(), { wipe: false });
  expect(azure.all('virtualMachines')).toHaveLength(1);
});

test("a stranger's resource with a name that Slipway wants is not written over", async () => {
  const { azure, spec, subject } = await startSite('none');
  await azure.add('shop', 'Microsoft.Network/publicIPAddresses/shop-cp-1-ip', STANDARD_ADDRESS);
  const before = azure.inventory();
  const shop = subject(spec({ controlPlane: { machine: { publicAddress: true } } }));
  await expect(shop.create()).rejects.toMatchObject({ code: 'NAME_TAKEN' });
  await shop.delete();
  expect(azure.inventory()).toEqual(before);
});

test("the user's group, network and public address are used and kept, and a subnet that was added goes", async () => {
  const { azure, spec, subject } = await startSite('none');
  await addNetwork(azure, 'networks', { servers: '172.20.0.0/24' });
  await azure.add('platform', 'Microsoft.Network/publicIPAddresses/front', STANDARD_ADDRESS);
  const host = azure.get('publicIPAddresses', 'front').properties.ipAddress;
  const before = azure.inventory();
  const provider = {
    resourceGroup: 'platform',
    network: 'site',
    networkResourceGroup: 'networks',
    controlPlaneSubnet: { name: 'servers' },
    workerSubnet: { routeTable: 'routes' },
  };
  const shop = subject(spec({ endpoint: { host, port: 443, type: 'provider' }, workers: [POOL] }, provider));
  expect((await shop.check()).map(({ code }) => code)).toEqual(['OUTBOUND_ACCESS_MISSING']);
  const { network, instances } = await shop.create();
  expect(network.endpoint).toEqual({ host, port: 443 });
  expect(instances.map(({ addresses }) => addresses[0]!.replace(/\d+$/, ''))).toEqual([
    '172.20.0.',
    '172.20.16.',
    '172.20.16.',
  ]);
  expect(openPorts(azure, 'shop-cp-1', STRANGER)).toEqual([22, 6443]);
  expect(await shop.check()).toMatchObject([{ code: 'OUTBOUND_ACCESS_MISSING' }]);

  shop.memory.clear();
  expect(await shop.delete()).toEqual([]);
  expect(azure.inventory()).toEqual(before);
});

test("delete removes the Services' load balancers, lists the volumes that it keeps, and frees the name", async () => {
  const { azure, subject } = await startSite('none');
  const shop = subject();
  await shop.create();
  await addServices(azure, 'shop', shop.stem);
  const volume = await addVolume(azure, 'shop');
  expect((await shop.delete()).map(({ message }) => message)).toEqual([
    'The volume pvc-1 (10 GiB, of default/orders) is kept.',
    'The resource group shop is kept, since it still holds pvc-1.',
  ]);
  expect(azure.inventory()).toEqual([await azure.add('shop'), volume]);
  expect((await subject().observe()).namesakes).toEqual([]);
});

test("a network that has come to hold someone else's interface is kept", async () => {
  const { azure, subject } = await startSite('none');
  const shop = subject();
  await shop.create();
  const subnet = { id: azure.all('virtualNetworks')[0]!.properties.subnets[0].id };
  await azure.add('other', 'Microsoft.Network/networkInterfaces/theirs', {
    properties: { ipConfigurations: [{ name: 'a', properties: { subnet } }] },
  });
  expect((await shop.delete()).map(({ message }) => message)).toContainEqual(
    expect.stringContaining('The network shop-vnet is kept'),
  );
  expect([azure.all('virtualMachines'), azure.all('loadBalancers'), azure.all('virtualNetworks').length]).toEqual([
    [],
    [],
    1,
  ]);
  expect((await subject().observe()).namesakes).toEqual([]);
});

test('the place is kept, whatever an edit or the variables of a later shell say', async () => {
  const { spec, subject } = await startSite('none');
  const shop = subject();
  await shop.create();
  shop.env = { ...shop.env, AZURE_SUBSCRIPTION_ID: '99999999-0000-4000-8000-000000000000' };
  expect((await shop.observe()).instances).toHaveLength(1);
  shop.spec = spec({}, { resourceGroup: 'other', bastion: {} });
  expect((await shop.check()).map(({ code, message }) => `${code} ${message.split(' ')[0]}`)).toEqual([
    'FIELD_IMMUTABLE spec.provider.azure.resourceGroup',
    'FIELD_IMMUTABLE spec.provider.azure.bastion',
  ]);
});

test('a login that may not read the subscription is warned, and still makes the cluster', async () => {
  const { azure, subject } = await startSite('none');
  azure.manager.role = [
    '*/resourceGroups/*',
    '*/virtualMachines/*',
    'Microsoft.Network/network*',
    '*/loadBalancers/*',
    '*/publicIP*',
    '*/natG*',
    '*/routeTables/*',
    '*/virtualNetworks/*',
  ];
  const shop = subject();
  const findings = await shop.check();
  expect(new Set(findings.map(({ severity, code }) => `${severity} ${code}`))).toEqual(
    new Set(['warning CHECK_SKIPPED']),
  );
  expect(findings).toHaveLength(4);
  expect((await shop.create()).instances).toMatchObject([{ state: 'running' }]);
});

test('slow operations, pages of one and throttling change nothing, and one token serves all calls', async () => {
  const { azure, spec, subject } = await startSite('none');
  azure.subscription.latencyMs = 600;
  azure.manager.pageSize = 1;
  azure.callsPerSecond = 15;
  const shop = subject(spec({ workers: [POOL] }));
  await shop.create();
  expect(azure.entra.issued).toBe(1);
  expect((await shop.observe()).instances).toHaveLength(3);
  await shop.delete();
  expect(azure.throttled).toBeGreaterThan(0);
  expect(azure.inventory()).toEqual([]);
});

test("the manual's role is enough for a cluster's whole life, and a missing right is named", async () => {
  const { azure, spec, subject } = await startSite('none');
  const [, role] = /```json\n(.*?)```/s.exec(readFileSync('docs/providers/azure.md', 'utf8'))!;
  const actions: string[] = JSON.parse(role!).Actions;
  const shop = subject(spec({ workers: [POOL] }, { workerSubnet: { routeTable: 'routes' } }));
  azure.manager.role = actions.filter((action) => !action.includes('natGateways'));
  await expect(shop.create()).rejects.toMatchObject({
    code: 'PROVIDER_FORBIDDEN',
    message: expect.stringContaining('natGateways'),
  });

  azure.manager.role = actions;
  expect(await shop.check()).toEqual([]);
  const {
    driver,
    instances: [plane],
  } = await shop.create();
  await driver.setBackends!([{ name: plane!.name, address: plane!.addresses[0]! }], task());
  await driver.stop(plane!, task());
  await shop.create();
  expect((await driver.inspect(plane!, task().signal)).console).toBeDefined();
  await addVolume(azure, 'shop');
  await shop.delete();
  expect(azure.inventory()).toHaveLength(2);
});

test('the add-ons follow the version, hold no secret, and log in with the identity where there is one', async () => {
  const { azure, spec, subject } = await startSite('none');
  const shop = subject(spec({}, { csi: { diskType: 'Premium_LRS' } }));
  const read = async () => {
    const addons = await (await shop.open()).addons!(task().signal);
    const [secret] = await addons[0]!.configuration!(task().signal);
    const config = JSON.parse(Buffer.from((secret as any).data['cloud-config'], 'base64').toString());
    return { config, text: JSON.stringify(addons.map(({ objects }) => objects)) };
  };
  shop.version = '1.31.4';
  await shop.create();
  const { config, text } = await read();
  for (const part of [
    'oss/kubernetes/azure-cloud-controller-manager:v1.31.',
    `--cluster-name=${shop.stem}`,
    '"skuName":"Premium_LRS"',
  ])
    expect(text).toContain(part);
  expect(text).not.toContain(azure.env.AZURE_CLIENT_SECRET);
  expect(config.aadClientSecret).toBe(azure.env.AZURE_CLIENT_SECRET);
  expect(azure.get('networkSecurityGroups', config.securityGroupName).id).toBe(
    azure.get('virtualNetworks', config.vnetName).properties.subnets.find(({ name }: any) => name === config.subnetName)
      .properties.networkSecurityGroup.id,
  );

  const identity = await addIdentity(azure, 'identities', 'planes');
  shop.spec = spec({ controlPlane: { machine: { identity } } });
  expect((await read()).config).toMatchObject({ useManagedIdentityExtension: true, userAssignedIdentityID: identity });
  expect((await read()).config).not.toHaveProperty('aadClientSecret');
});

test("a change that collides with another client's is made again", async () => {
  const { azure, subject } = await startSite('none');
  azure.manager.collisions = 2;
  expect((await subject().create()).instances).toMatchObject([{ state: 'running' }]);
  expect(azure.manager.collisions).toBe(0);
});

test('a long operation is not polled so often that Compute would throttle it', async () => {
  const { azure, subject } = await startSite('none');
  const { driver, instances } = await subject().create();
  azure.subscription.latencyMs = 15_000;
  await driver.stop(instances[0]!, task());
  azure.subscription.latencyMs = 0;
  expect(Math.max(...azure.manager.polls.values())).toBeLessThan(20);
});
