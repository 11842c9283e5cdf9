import { expect, onTestFinished, test, vi } from 'vitest';
import { BOOT, Driven, task } from '../../../test/bed/openstack/driven.ts';
import { APPLICATION, MACHINE, type Options, PROJECT, startOpenStack } from '../../../test/bed/openstack/index.ts';
import { addPort, MAKE } from '../../../test/bed/openstack/neutron.ts';
import { addServiceAndClaim } from '../../../test/bed/openstack/services.ts';
import { FLAVORS } from './resources.ts';

async function setUp(options: Options = {}) {
  const fake = await startOpenStack({ pageSize: 20, plain: true, ...options });
  const spec = (settings: object = {}, machine: object = {}, rest: object = {}) => ({
    provider: { openstack: { ...fake.settings(), ...settings } },
    controlPlane: { machine: { ...MACHINE, ...machine } },
    ...rest,
  });
  const cluster = new Driven('shop', spec(), fake.env);
  onTestFinished(() => cluster.close().finally(fake.stop));
  const { rows } = fake.state;
  return { fake, rows, cluster, spec, open: (...parts: Parameters<typeof spec>) => cluster.reopen(spec(...parts)) };
}

test('check names what cannot work, and changes nothing', async () => {
  const { fake, open } = await setUp();
  const endpoint = (host: string, type: string) => ({ endpoint: { host, type } });
  // prettier-ignore
  const cases: [RegExp, settings: object, machine?: object, rest?: object][] = [
    [/^REGION_NOT_FOUND .*Did you mean "one"/, { region: 'ont' }],
    [/^PROJECT_MISMATCH/, { project: 'other' }],
    [/^NETWORK_NOT_FOUND .*Did you mean "site"/, { network: 'sitr' }],
    [/^FIELD_UNSUPPORTED .*subnetRange/, { network: 'site', subnetRange: '10.9.0.0/24' }],
    [/^CIDR_OVERLAP/, { subnetRange: '10.244.1.0/24' }],
    [/^LOAD_BALANCER_PROVIDER_NOT_FOUND/, { loadBalancer: { provider: 'f5' } }],
    [/^VOLUME_TYPE_NOT_FOUND .*csi.diskType/, { csi: { diskType: 'slow' } }],
    [/^MACHINE_INCOMPLETE .*size is not set/, {}, { size: undefined }],
    [/^IMAGE_NOT_READY/, {}, { image: 'draft' }],
    [/^FLAVOR_TOO_SMALL/, {}, { size: 'm1.small' }],
    [/^DISK_TOO_SMALL .*has no disk/, {}, { size: 'v1.medium' }],
    [/^VOLUME_TYPE_NOT_FOUND .*machine.diskType/, {}, { diskGiB: 20, diskType: 'slow' }],
    [/^QUOTA_EXCEEDED .*volume space .*1020 more/, {}, { diskGiB: 20, dataDisks: [{ sizeGiB: 1000 }] }],
    [/^FIELD_UNSUPPORTED .*tags has "a\/b"/, {}, { tags: ['a/b'] }],
    [/^ADDRESS_POOL_INVALID/, {}, { networks: [{ name: 'site', addresses: ['10.9.0.1'] }] }],
    [/^ENDPOINT_UNUSABLE/, {}, {}, endpoint('192.0.2.1', 'provider')],
    [/^FLOATING_ADDRESS_IN_USE/, { network: 'site' }, {}, endpoint('10.78.1.1', 'floating')],
    [/^NETWORK_UNKNOWN/, {}, {}, { workers: [{ name: 'old', hosts: ['192.0.2.1'] }] }],
  ];
  for (const [expected, ...parts] of cases)
    expect(await open(...parts).errors()).toEqual([expect.stringMatching(expected)]);
  fake.state.maxMicroversion = 38;
  expect(await open().errors()).toEqual([expect.stringMatching(/^PROVIDER_TOO_OLD/)]);
  expect(fake.writes).toEqual([]);
});

test('each setting of a machine reaches Nova, and its volumes go with it, also where Nova deletes softly', async () => {
  const { fake, rows, open } = await setUp();
  const machine = {
    size: 'v1.medium',
    diskGiB: 30,
    diskType: 'fast',
    dataDisks: [{ name: 'data', sizeGiB: 7 }],
    networks: [{ name: 'site', addresses: ['10.78.1.200-10.78.1.209'] }],
    securityGroups: ['default'],
    antiAffinity: 'required',
  };
  const cluster = open(
    { keyPair: 'ops' },
    {},
    { controlPlane: { count: 3, zones: ['nova', 'east'], machine: { ...MACHINE, ...machine } } },
  );
  const { instances } = await cluster.create();
  expect(instances.flatMap(({ addresses }) => addresses).toSorted()).toEqual([
    '10.78.1.200',
    '10.78.1.201',
    '10.78.1.202',
  ]);
  expect(
    rows.servers.map((server) => `${server['OS-EXT-AZ:availability_zone']} ${server.key_name}`).toSorted(),
  ).toEqual(['east ops', 'nova ops', 'nova ops']);
  expect(rows.server_groups).toMatchObject([{ policy: 'anti-affinity', members: { length: 3 } }]);
  expect(rows.volumes.slice(0, 2)).toMatchObject([{ size: 30, volume_type: 'fast' }, { size: 7 }]);
  expect(rows.ports.at(-1)!.security_groups).toContain(rows.security_groups[0]!.id);
  expect(rows.pools[0]!.members).toHaveLength(3);
  fake.state.deletesSoftly = true;
  await cluster.delete();
  expect(fake.inventory()).toEqual([]);
});

test("a server that Nova cannot place is kept with Nova's reason, and made anew by the next run", async () => {
  const { fake, rows, open } = await setUp();
  fake.state.hypervisors = 0;
  const cluster = open({}, { antiAffinity: 'required' });
  await expect(cluster.create()).rejects.toMatchObject({
    code: 'SERVER_FAILED',
    message: expect.stringContaining('No valid host'),
  });
  expect(rows.servers).toMatchObject([{ status: 'ERROR' }]);
  fake.state.hypervisors = 1;
  await cluster.reopen().create();
  expect(rows.servers).toMatchObject([{ status: 'ACTIVE' }]);
});

test('a load balancer takes the allowed ranges, and comes back at its addresses with its members', async () => {
  const { rows, open } = await setUp();
  const cluster = open({ allowedRanges: { api: ['192.0.2.0/24'] } });
  const { network } = await cluster.create();
  expect(rows.listeners).toMatchObject([{ allowed_cidrs: ['10.6.0.0/24', '192.0.2.0/24'] }]);
  const request = {
    service: 'load-balancer',
    method: 'DELETE',
    query: { cascade: 'true' },
    purpose: 'delete',
  } as const;
  await cluster.api.send({ ...request, path: `loadbalancers/${rows.loadbalancers[0]!.id}` }, task().signal);
  await expect.poll(() => rows.loadbalancers).toEqual([]);
  expect((await open().observe()).network).toBeUndefined();
  expect(await cluster.driver.ensureInfrastructure(task())).toEqual(network);
  expect([rows.listeners[0]!.allowed_cidrs, rows.pools[0]!.members.length]).toEqual([null, 1]);
});

test("the user's floating IP goes on an OVN load balancer, and outlives the cluster", async () => {
  const { fake, rows, open } = await setUp();
  const { floating_ip_address: host } = MAKE.floatingip!(fake.state, { floating_network_id: rows.networks[0]!.id });
  const settings = { router: 'edge', loadBalancer: { provider: 'ovn' }, allowedRanges: { api: ['192.0.2.0/24'] } };
  const cluster = open(settings, {}, { endpoint: { host, port: 443, type: 'provider' } });
  expect((await cluster.create()).network.published).toEqual({ host, port: 443 });
  expect(await cluster.reopen().errors()).toEqual([]);
  await cluster.delete();
  expect(fake.inventory()).toEqual(['floatingips']);
});

test("workers join the subnet that the user's hosts are on, and let those in", async () => {
  const { fake, rows, open } = await setUp();
  const port = addPort(fake.state, {
    network_id: rows.networks[1]!.id,
    device_id: 'theirs',
    device_owner: 'compute:nova',
  });
  const { ip_address: host } = port.fixed_ips[0];
  const rest = {
    endpoint: { host, type: 'external' },
    controlPlane: { hosts: [host] },
    workers: [{ name: 'new', machine: MACHINE }],
  };
  const { network, instances } = await open({}, {}, rest).create();
  expect(network).toEqual({ routesPodTraffic: false });
  expect(instances).toMatchObject([{ addresses: [expect.stringMatching(/^10\.78\.1\./)] }]);
  expect(rows.security_group_rules).toContainEqual(
    expect.objectContaining({ remote_ip_prefix: `${host}/32`, protocol: null }),
  );
});

test('the port and floating IP of a server that was deleted by hand go when its successor is made', async () => {
  const { fake, rows, cluster } = await setUp();
  await cluster.create();
  const before = fake.inventory().length;
  await cluster.api.send(
    { service: 'compute', method: 'DELETE', path: `servers/${rows.servers[0]!.id}`, purpose: 'delete' },
    task().signal,
  );
  await expect.poll(() => rows.servers).toEqual([]);
  await expect(cluster.driver.ensure(cluster.requests[0]!, BOOT, task())).rejects.toMatchObject({
    code: 'MACHINE_MISSING',
  });
  cluster.requests = [{ ...cluster.requests[0]!, name: 'shop-cp-2', identity: undefined }];
  await cluster.driver.ensure(cluster.requests[0]!, BOOT, task());
  expect(fake.inventory()).toHaveLength(before);
});

test("delete takes its Services' load balancers and no others, lists volumes, and names a port in its way", async () => {
  const { fake, rows, cluster } = await setUp();
  addServiceAndClaim(fake.state, 'shop', 'site-v4');
  fake.settle();
  await cluster.create();
  addServiceAndClaim(fake.state, `shop-${cluster.id}`, 'shop');
  const stray = addPort(fake.state, {
    network_id: rows.networks.at(-1)!.id,
    device_id: 'theirs',
    device_owner: 'compute:nova',
  });
  await expect(cluster.delete()).rejects.toMatchObject({
    code: 'NETWORK_IN_USE',
    message: expect.stringContaining(stray.id),
  });
  rows.ports.splice(rows.ports.indexOf(stray), 1);
  expect(await cluster.delete()).toMatchObject([
    { code: 'VOLUMES_KEPT', message: expect.stringContaining(rows.volumes[1]!.id) },
  ]);
  expect(fake.inventory()).toEqual(['volumes pvc-orders']);
  expect([rows.loadbalancers.length, rows.floatingips.length, rows.security_groups.length]).toEqual([1, 1, 2]);
});

test("delete keeps a Service's floating IP that was brought along from an earlier cluster", async () => {
  const { fake, rows, cluster } = await setUp();
  await cluster.create();
  addServiceAndClaim(fake.state, `shop-${cluster.id}`, 'shop');
  const description = 'Floating IP for Kubernetes external service shop/web from cluster shop';
  rows.floatingips.at(-1)!.description = description;
  await cluster.delete();
  expect([rows.loadbalancers, rows.floatingips]).toMatchObject([[], [{ description }]]);
});

test('a list whose second page is always refused ends in that refusal', async () => {
  const { api } = (await setUp({ pageSize: 2 })).cluster;
  const send = api.send.bind(api);
  vi.spyOn(api, 'send').mockImplementation((request, signal) =>
    send(request.query?.marker ? { ...request, query: { marker: 'gone' } } : request, signal),
  );
  await expect(api.list(FLAVORS, {}, task().signal)).rejects.toThrow(/list the flavors/);
});

test('a login that leads to another project is an error, and not an empty cluster', async () => {
  const { cluster } = await setUp();
  await cluster.driver.ensureInfrastructure(task());
  for (const [key, value] of cluster.memory) cluster.memory.set(key, value.replace('region one', 'region two'));
  await expect(cluster.reopen().observe()).rejects.toMatchObject({ code: 'PROJECT_MISMATCH' });
});

test('a certificate of an unknown authority is refused', async () => {
  const { open } = await setUp({ plain: false });
  expect(await open({ ca: undefined }).errors()).toEqual([expect.stringMatching(/^PROVIDER_UNTRUSTED/)]);
});

test("the add-ons' stored objects hold no credential or id, and their Secrets hold the cloud's", async () => {
  const { fake, rows, cluster } = await setUp({ plain: false });
  const addons = await cluster.driver.addons!(task().signal);
  const stored = JSON.stringify(addons);
  expect([stored.includes(APPLICATION.secret), stored.includes(cluster.id)]).toEqual([false, false]);
  expect(stored).toContain('openstack-cloud-controller-manager:v1.34.1');
  await cluster.driver.ensureInfrastructure(task());
  for (const { objects, configuration } of addons) {
    const [{ metadata, data }] = (await configuration!(task().signal)) as any;
    expect(JSON.stringify(objects)).toContain(`"secretName":"${metadata.name}"`);
    expect(atob(data['ca.crt']).trim()).toBe(fake.tls.ca.trim());
    const lines = [
      `application-credential-secret="${APPLICATION.secret}"`,
      `subnet-id="${rows.subnets.at(-1)!.id}"`,
      'ca-file="/etc/config/ca.crt"',
    ];
    expect(atob(data['cloud.conf']).split('\n')).toEqual(expect.arrayContaining(lines));
  }
});

test.each<[string, Options['listed']]>([
  ['no versions', { compute: '/compute/', volumev3: undefined, 'block-storage': '/volume' }],
  ['older names and versions', { compute: '/compute/v2', volumev3: undefined, volume: `/volume/v2/${PROJECT.id}` }],
])('a catalog with %s leads to the services', async (_, listed) => {
  const { rows, open } = await setUp({ listed });
  await open({}, { diskGiB: 20, diskType: 'fast' }).create();
  expect([rows.servers, rows.volumes]).toMatchObject([[{ name: 'shop-cp-1' }], [{ size: 20 }]]);
});

test("an endpoint override takes the place of the catalog's address", async () => {
  const { fake, cluster, spec } = await setUp({ listed: { network: '/nowhere', volumev3: undefined } });
  expect(await cluster.errors()).not.toEqual([]);
  const overrides = {
    OS_NETWORK_ENDPOINT_OVERRIDE: `${fake.state.url}/network/`,
    OS_BLOCK_STORAGE_ENDPOINT_OVERRIDE: `${fake.state.url}/volume/v3/%(project_id)s`,
  };
  expect(await cluster.reopen(spec({}, { diskGiB: 20 }), { ...fake.env, ...overrides }).errors()).toEqual([]);
});
