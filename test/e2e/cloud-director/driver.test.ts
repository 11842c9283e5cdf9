import { randomUUID } from 'node:crypto';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { Refusal } from '../../bed/cloud-director/protocol.ts';
import { schemasMissing, schemaViolations, violationsIfCheckable } from '../../bed/cloud-director/schemas.ts';
import { INNER, inventoryOf, vmsOf } from '../../bed/cloud-director/site.ts';
import { BOOT, fakeForTest, task, Tenant } from '../../bed/cloud-director/tenant.ts';

const KEEP = { wipe: false };
const decoded = (text = ''): any => parse(Buffer.from(text, 'base64').toString());

test('every field of a machine reaches its VM, by requests that the schemas accept', async () => {
  const fake = await fakeForTest();
  const before = inventoryOf(fake.site);
  const networks = [{ addresses: [`${INNER}20-${INNER}29`], nameservers: ['10.78.5.53'] }, { name: 'isolated' }];
  const metadata = { 'cost <centre>': 'R&D "7"' };
  const machine = {
    image: 'photon-v2_k8-1.14_weave-2.5.2',
    cpus: 4,
    coresPerSocket: 2,
    memoryMiB: 6144,
    diskGiB: 50,
    diskType: 'gold',
    networks,
    metadata,
  };
  const tenant = new Tenant(fake, {
    machine: { size: 'medium' },
    workers: 2,
    worker: { machine, zones: ['rack-a', 'rack-b'] },
  });
  const { driver, instances } = await tenant.apply();
  const [plane, first, second] = instances.map(({ name }) => vmsOf(fake.site).find((vm) => vm.name === name)!);
  expect(plane).toMatchObject({
    status: 4,
    sizing: 'medium',
    profile: 'bronze',
    hardware: { memoryMb: 4096 },
    nics: [{ mode: 'POOL' }],
  });
  expect(first).toMatchObject({
    template: { name: 'photon-v2_k8-1.14_weave-2.5.2_rev3' },
    hardware: { cpus: 4, coresPerSocket: 2, memoryMb: 6144, diskMb: 51_200 },
    profile: 'gold',
    metadata,
  });
  expect([first!.placement, second!.placement]).toEqual(['rack-a', 'rack-b']);
  const { network } = decoded(first!.extraConfig['guestinfo.metadata']);
  expect(network.ethernets).toMatchObject({
    nic0: {
      match: { macaddress: first!.nics[0]!.mac },
      addresses: [`${INNER}20/24`],
      nameservers: { addresses: ['10.78.5.53'] },
    },
    nic1: { addresses: [`${first!.nics[1]!.address}/24`] },
  });
  expect(decoded(first!.properties['network-config'])).toEqual({ network });
  expect(atob(first!.properties['user-data']!)).toMatch(/^#cloud-config\n/);
  expect(fake.site.vApps.at(-1)).toMatchObject({ name: 'shop', leaseSeconds: 0 });
  expect(await driver.inspect(instances[0]!, task().signal)).toMatchObject({ agent: true, userDataRead: true });

  await driver.stop(instances[0]!, task());
  expect(plane).toMatchObject({ status: 8, deployed: false });
  await tenant.apply();
  expect(plane!.status).toBe(4);
  expect(await tenant.delete()).toEqual([]);
  expect(inventoryOf(fake.site)).toEqual(before);
  expect(violationsIfCheckable(fake.documents)).toEqual([]);
});

test('the schemas refuse children that are out of order', ({ skip }) => {
  skip(Boolean(schemasMissing()), schemasMissing());
  const body = '<AllEULAsAccepted>true</AllEULAsAccepted><Description/>';
  const document = `<RecomposeVAppParams xmlns="http://www.vmware.com/vcloud/v1.5">${body}</RecomposeVAppParams>`;
  expect(schemaViolations([document]).join()).toMatch(/Description.*not expected/);
});

test('machines that are asked for together are cloned together, and a busy vApp is waited for', async () => {
  const fake = await fakeForTest();
  const refused = new Set<string>();
  fake.tasks.before = ({ operation }) => {
    if (refused.has(operation)) return;
    refused.add(operation);
    if (operation !== 'vdcComposeVapp' && operation !== 'vdcRecomposeVapp')
      throw new Refusal(400, 'BUSY_ENTITY', 'The entity is busy.');
  };
  await new Tenant(fake, { workers: 5, provider: { expose: true } }).apply();
  expect(vmsOf(fake.site).map(({ status }) => status)).toEqual([4, 4, 4, 4, 4, 4]);
  expect(fake.requests.filter((line) => line.endsWith('recomposeVApp')).length).toBeLessThan(6);
});

test.each(['vdcComposeVapp', 'vdcRecomposeVapp', 'vappUpdateVm', 'create-rules'])(
  'a run that ends during %s is resumed with no duplicate',
  async (operation) => {
    const fake = await fakeForTest();
    const tenant = new Tenant(fake, { workers: 1, provider: { expose: true } });
    const killed = new AbortController();
    fake.tasks.before = async (each) => {
      if (each.operation !== operation || killed.signal.aborted) return;
      killed.abort(new Error('killed'));
      // The task goes on until the next run has looked.
      await expect
        .poll(() => fake.sessions.size > 1 && fake.requests.at(-1)?.startsWith('GET'), { interval: 20 })
        .toBe(true);
    };
    await expect(tenant.apply(killed.signal)).rejects.toThrow('killed');
    await tenant.apply();
    expect(
      vmsOf(fake.site)
        .map(({ name, status }) => `${name} ${status}`)
        .toSorted(),
    ).toEqual(['shop-cp-1 4', 'shop-general-1 4']);
    expect([fake.site.vApps.length, fake.site.rules.length]).toEqual([3, 4]);
  },
);

test.each(['error', 'aborted'])(
  'a clone whose task ends as %s is kept, and made anew by the next run',
  async (status) => {
    const fake = await fakeForTest();
    const tenant = new Tenant(fake);
    fake.tasks.before = (each) => {
      if (each.operation !== 'vdcRecomposeVapp') return;
      if (status === 'error') throw new Refusal(500, 'INTERNAL_SERVER_ERROR', 'No datastore has room.');
      each.status = 'aborted';
    };
    const message = expect.stringMatching(/failed to clone shop-cp-1: (No datastore has room|the task was aborted)/);
    await expect(tenant.apply()).rejects.toMatchObject({ code: 'VCD_TASK_FAILED', transient: false, message });
    expect(vmsOf(fake.site)).toMatchObject([{ status: -1 }]);
    fake.tasks.before = () => {};
    await tenant.apply();
    expect(vmsOf(fake.site)).toMatchObject([{ status: 4 }]);
  },
);

test('a vApp that was renamed and a VM that was edited are still known, and a lost VM is not made anew', async () => {
  const fake = await fakeForTest();
  const tenant = new Tenant(fake, { workers: 1 });
  const { instances } = await tenant.apply();
  const app = Object.assign(fake.site.vApps.at(-1)!, { name: 'renamed', description: 'ours' });
  app.vms = app.vms
    .filter(({ name }) => name === 'shop-cp-1')
    .map((vm) => Object.assign(vm, { name: 'old', description: '' }));
  expect((await tenant.observe()).instances).toEqual([instances[0]]);
  await expect(tenant.open().ensure(tenant.requests[1]!, BOOT, task())).rejects.toMatchObject({
    code: 'MACHINE_MISSING',
  });
});

test("a vApp of the user's is used and left, and so are others' VMs and the cluster's volumes", async () => {
  const fake = await fakeForTest();
  const before = inventoryOf(fake.site);
  const provider = { vApp: 'intranet' };
  const [shop, blog] = [new Tenant(fake, { provider }), new Tenant(fake, { name: 'blog', provider })];
  const { driver, instances } = await shop.apply();
  await blog.apply();
  await blog.delete();
  expect(vmsOf(fake.site)).toMatchObject([{ name: 'shop-cp-1', status: 4 }]);

  fake.site.disks.push({
    id: 'd1',
    name: 'pvc-1',
    description: `NO_RDE_${shop.id}`,
    attachedTo: vmsOf(fake.site)[0]!.id,
  });
  await driver.remove(instances[0]!, task(), KEEP);
  expect(await shop.delete()).toMatchObject([{ code: 'VOLUMES_KEPT', message: expect.stringContaining('pvc-1') }]);
  expect(inventoryOf(fake.site)).toEqual([...before, 'disks pvc-1'].toSorted());
});

test("its own vApp is kept if it holds a stranger's VM, and another cluster's is a namesake", async () => {
  const fake = await fakeForTest();
  const [tenant, twin] = [new Tenant(fake, { workers: 1 }), new Tenant(fake)];
  await tenant.apply();
  expect(await twin.observe()).toEqual({ instances: [], namesakes: [tenant.id] });
  await twin.delete();
  Object.assign(vmsOf(fake.site)[1]!, { name: 'database', description: '', metadata: {} });
  expect(await tenant.delete()).toMatchObject([{ code: 'VAPP_KEPT' }]);
  expect(vmsOf(fake.site)).toMatchObject([{ name: 'database', status: 4 }]);
});

test('a copy of the vApp is not taken for the cluster, even once that is gone', async () => {
  const fake = await fakeForTest();
  const tenant = new Tenant(fake, { machine: { image: 'golden; 2026, (core)' } });
  const { instances } = await tenant.apply();
  const copy = { ...structuredClone(fake.site.vApps.at(-1)!), id: randomUUID(), name: 'backup' };
  copy.vms[0]!.id = randomUUID();
  fake.site.vApps.unshift(copy);
  expect((await tenant.observe()).instances).toEqual(instances);
  await tenant.delete();
  await tenant.delete();
  expect(fake.site.vApps.filter(({ vms }) => vms.length > 0)).toEqual([copy]);
});

test('NFS servers have their own size, and a smaller count removes none', async () => {
  const fake = await fakeForTest();
  const tenant = new Tenant(fake, { provider: { nfs: { count: 2, machine: { size: 'medium', diskGiB: 100 } } } });
  await tenant.apply();
  expect(vmsOf(fake.site)[1]).toMatchObject({ name: 'shop-nfsd-2', sizing: 'medium', hardware: { diskMb: 102_400 } });
  tenant.wishes = { provider: { nfs: { count: 1 } } };
  expect(await tenant.errors()).toEqual(['NFS_SERVER_SURPLUS']);
});

test("the add-ons get the site and the login through Secrets, and the spec's StorageClass", async () => {
  const fake = await fakeForTest();
  const tenant = new Tenant(fake, { provider: { csi: { diskType: 'gold', filesystem: 'xfs', className: 'fast' } } });
  const [controller, csi] = await tenant.open().addons!(task().signal);
  expect(csi!.objects.at(-1)).toMatchObject({
    metadata: { name: 'fast' },
    parameters: { storageProfile: 'gold', filesystem: 'xfs' },
  });
  const place = { host: fake.url, org: 'acme', vdc: 'acme-vdc' };
  const expected = [
    { vcd: place, vAppName: 'shop', loadbalancer: { network: 'routed-1' } },
    { vcd: { ...place, vAppName: 'shop' } },
  ];
  for (const [index, addon] of [controller!, csi!].entries()) {
    const [{ metadata, data }] = (await addon.configuration!(task().signal)) as [any];
    expect(decoded(data['config.yaml'])).toMatchObject({ ...expected[index], clusterid: `NO_RDE_${tenant.id}` });
    expect(atob(data.password)).toBe(fake.site.password);
    expect(JSON.stringify(addon.objects)).toContain(`"secretName":"${metadata.name}"`);
  }
});
