import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { swapped } from '../../../src/providers/vsphere/locate.ts';
import { task } from '../../bed/conformance-subject.ts';
import { Administrator } from '../../bed/vsphere/administrator.ts';
import { BOOT } from '../../bed/vsphere/lab.ts';
import { ENDPOINT, TestSite } from '../../bed/vsphere/site.ts';
import { LOGIN, TEMPLATE } from '../../bed/vsphere/vcenter.ts';

const site = new TestSite('none');
const KEEP = { wipe: false };

const labOf = (count: number, machine: object = {}, vsphere: object = {}, group: object = {}) =>
  site.lab({
    ...site.spec(0, vsphere),
    endpoint: { host: ENDPOINT, type: 'external' },
    controlPlane: { count, machine: { image: TEMPLATE, ...machine }, ...group },
  });
const rules = async (): Promise<string[]> => (await site.vcenter.state()).rules.filter((rule) => !rule.endsWith('[]'));

test('a machine is by default a linked clone, without the vApp options that would hide its user data', async () => {
  await labOf(1).create();
  const [vm] = await site.vcenter.vms();
  expect(vm).toMatchObject({ on: true, linked: true, vApp: false, cpus: 2, memoryMiB: 4096, disksGiB: [25] });
  expect(vm).toMatchObject({ networks: ['DC0_DVPG0'], folder: '/DC0/vm', extraConfig: { 'disk.EnableUUID': 'TRUE' } });
  expect(atob(vm!.extraConfig['guestinfo.userdata']!)).toBe(BOOT.userData);
});

test('every setting of a machine reaches its VM', async () => {
  const { vcenter } = site;
  const category = await vcenter.rest('cis/tagging/category', { create_spec: { name: 'backup' } });
  const tag = (name: string) => vcenter.rest('cis/tagging/tag', { create_spec: { name, category_id: category } });
  const [, weekly] = [await tag('daily'), await tag('weekly')];
  const fixed = {
    addresses: ['10.78.1.120-10.78.1.129'],
    prefixLength: 24,
    gateway: '10.78.1.1',
    nameservers: ['10.78.1.1'],
  };
  const [instance] = await labOf(1, {
    cpus: 6,
    coresPerSocket: 3,
    memoryMiB: 6144,
    diskGiB: 40,
    diskType: 'vSAN Default Storage Policy',
    dataDisks: Array.from({ length: 8 }, (_, index) => ({ sizeGiB: index + 1 })),
    networks: [{ name: 'VM Network', ...fixed }, { name: 'DC0_NSX0' }, {}],
    datastore: 'LocalDS_2',
    resourcePool: 'DC0_C0_RP1',
    placement: 'licensed',
    tags: ['daily', weekly],
  }).create();

  const [vm] = await vcenter.vms();
  expect(vm).toMatchObject({
    linked: false,
    cpus: 6,
    coresPerSocket: 3,
    memoryMiB: 6144,
    disksGiB: [40, 1, 2, 3, 4, 5, 6, 7, 8],
    networks: ['VM Network', 'nsx.LogicalSwitch', 'DC0_DVPG0'],
    files: expect.stringContaining('[LocalDS_2]'),
    pool: '/DC0/host/DC0_C0/Resources/DC0_C0_RP1',
  });
  expect(await vcenter.tagsOf(vm!)).toEqual(['daily', 'lab', 'weekly']);
  expect(await rules()).toEqual(['DC0_C0 group [lab-cp-1]']);
  expect(instance!.addresses[0]).toBe('10.78.1.120');
  expect(Object.values(JSON.parse(atob(vm!.extraConfig['guestinfo.metadata']!)).network.ethernets)).toMatchObject([
    { match: { macaddress: vm!.macs![0] }, addresses: ['10.78.1.120/24'] },
    { match: { macaddress: vm!.macs![1] }, dhcp4: true },
    { match: { macaddress: vm!.macs![2] }, dhcp4: true },
  ]);
});

test('full clones are spread over a datastore cluster', async () => {
  await labOf(3, { image: 'plain-vm', datastore: 'DC0_POD0' }).create();
  const vms = await site.vcenter.vms();
  expect(new Set(vms.map((vm: any) => `${vm.linked} ${vm.files.split(' ')[0]}`))).toEqual(
    new Set(['false [LocalDS_1]', 'false [LocalDS_2]']),
  );
});

describe('keeping machines apart', () => {
  test('a rule takes in no more machines than there are hosts, and a successor takes the place of one that leaves', async () => {
    const lab = labOf(5);
    await lab.create();
    expect(await rules()).toEqual(['DC0_C0 apart [lab-cp-1 lab-cp-2 lab-cp-3]']);
    const [first, second, third] = lab.requests;
    lab.requests = [
      { ...first!, leaving: true },
      second!,
      third!,
      { ...first!, name: 'lab-cp-6', identity: undefined },
    ];
    await lab.create();
    expect(await rules()).toEqual(['DC0_C0 apart [lab-cp-2 lab-cp-3 lab-cp-6]']);
    await lab.delete();
    expect((await site.vcenter.state()).rules).toEqual(['DC0_C0 group []', 'DC0_C1 group []']);
  });

  test('without DRS each gets a host of its own', async () => {
    await labOf(3, {}, { computeCluster: 'DC0_C1' }).create();
    expect(new Set((await site.vcenter.vms()).map(({ host }) => host)).size).toBe(3);
    expect(await rules()).toEqual([]);
  });

  test("machines take the zones in turn, and a zone's names come before the group's", async () => {
    const zones = [
      { name: 'a', computeCluster: 'DC0_C0' },
      { name: 'b', computeCluster: 'DC0_C1', datastore: 'LocalDS_1', network: 'VM Network' },
    ];
    await labOf(3, { resourcePool: 'DC0_C0_RP1', datastore: 'LocalDS_2' }, { zones }, { zones: ['a', 'b'] }).create();
    const places = (await site.vcenter.vms()).map((vm: any) => `${vm.pool} ${vm.files.split(' ')[0]} ${vm.networks}`);
    expect(places.toSorted()).toEqual([
      '/DC0/host/DC0_C0/Resources/DC0_C0_RP1 [LocalDS_2] DC0_DVPG0',
      '/DC0/host/DC0_C0/Resources/DC0_C0_RP1 [LocalDS_2] DC0_DVPG0',
      '/DC0/host/DC0_C1/Resources [LocalDS_1] VM Network',
    ]);
  });
});

describe('what must not be lost', () => {
  test('a persistent volume outlives the VM that it is attached to', async () => {
    const lab = labOf(1);
    await lab.create();
    await site.vcenter.attachVolume('lab-cp-1');
    expect(await lab.delete()).toMatchObject([
      { code: 'VOLUMES_KEPT', message: expect.stringContaining('fcd/lab-cp-1.vmdk') },
    ]);
    expect([await site.vcenter.vms(), (await site.vcenter.state()).destroyedVolumes]).toEqual([[], []]);
  });

  test("a renamed VM is still the cluster's, and an administrator's copy of one is not", async () => {
    const administrator = new Administrator(site.vcenter);
    const lab = labOf(1);
    const [instance] = await lab.create();
    await administrator.copy('lab-cp-1', 'lab-cp-1-copy');
    await administrator.run('lab-cp-1', 'Rename_Task', () => ({ newName: 'renamed' }));
    expect((await lab.open().observe(task().signal)).instances).toMatchObject([{ name: 'lab-cp-1', id: instance!.id }]);
    await lab.delete();
    expect(await site.vcenter.vms()).toMatchObject([
      { name: 'lab-cp-1-copy', extraConfig: { 'slipway.clusterId': lab.id } },
    ]);
    await administrator.run('lab-cp-1-copy', 'Destroy_Task');
  });

  test('a VM whose files are out of reach does not pass for one that is gone', async () => {
    const lab = labOf(1);
    const [instance] = await lab.create();
    await site.vcenter.toggleLost('lab-cp-1');
    const driver = lab.open();
    const outcomes = await Promise.allSettled([
      driver.observe(task().signal),
      driver.remove(instance!, task(), KEEP),
      lab.delete(),
    ]);
    await site.vcenter.toggleLost('lab-cp-1');
    const refused = { reason: { code: 'VSPHERE_VM_INACCESSIBLE' } };
    expect(outcomes).toMatchObject([{ value: { instances: [{ id: instance!.id }] } }, refused, refused]);
  });

  test('a delete waits for the clones that an interrupted create has left under way', async () => {
    const { vcenter } = site;
    const lab = labOf(1);
    await vcenter.set({ holdClones: true });
    const interrupt = new AbortController();
    const progress = (detail: string): void => void (detail.endsWith('%') && interrupt.abort());
    await expect(lab.open().ensure(lab.requests[0]!, BOOT, { signal: interrupt.signal, progress })).rejects.toThrow(
      /abort/,
    );
    expect(await vcenter.vms()).toMatchObject([{ cloning: true, extraConfig: {} }]);
    await lab.open().removeInfrastructure({ ...task(), progress: () => void vcenter.set({}) }, KEEP);
    expect(await vcenter.vms()).toEqual([]);
  });
});

test("another tool's VM is found by its UUID and never by its name, and is the cluster's once it is bound", async () => {
  const { vcenter, backing } = site;
  const vm = await new Administrator(vcenter).makeVm('old-md-0-x7k2p', { user: 'capv', publicKey: '' });
  const node = { name: vm.name, addresses: backing.guest(vm.id)!.addresses };
  const [lab, rival] = [labOf(1), labOf(1)];
  const driver = lab.open();
  const locate = (hint: object) => driver.locate!({ ...node, ...hint }, task().signal);
  expect(await locate({})).toBeUndefined();
  expect(await locate({ providerId: `vsphere://${vm.uuid}`, addresses: ['10.78.1.250'] })).toBeUndefined();
  const instance = (await locate({ providerId: `vsphere://${vm.uuid}` }))!;
  expect(await locate({ systemUuid: swapped(vm.uuid).toUpperCase() })).toEqual(instance);
  expect((await driver.observe(task().signal)).instances).toEqual([]);

  await driver.bind!(instance, { ...lab.requests[0]!, name: vm.name }, task());
  expect((await lab.open().observe(task().signal)).instances).toEqual([instance]);
  expect(await vcenter.tagsOf(vm)).toEqual(['lab']);
  await expect(rival.open().bind!(instance, rival.requests[0]!, task())).rejects.toMatchObject({
    code: 'VSPHERE_VM_OWNED',
  });
  await lab.delete();
  expect(await vcenter.vms()).toEqual([]);
});

test('the add-ons hold the login only in their Secrets, and trust vCenter as Slipway does', async () => {
  const vsphere = { thumbprint: site.vcenter.thumbprint.toLowerCase().replaceAll(':', ''), csi: { diskType: 'gold' } };
  const addons = await site.lab({ ...site.spec(0, vsphere), endpoint: { host: ENDPOINT } }).open().addons!(
    task().signal,
  );
  const objects = addons.flatMap((addon) => addon.objects);
  expect(JSON.stringify(objects)).not.toContain(LOGIN.VSPHERE_USERNAME);
  expect(objects.find(({ kind }) => kind === 'StorageClass')).toMatchObject({
    parameters: { storagepolicyname: 'gold' },
  });
  const secrets = (await Promise.all(addons.map((addon) => addon.configuration!(task().signal)))).flat();
  const file = (key: string): string =>
    Buffer.from(secrets.map(({ data }: any) => data[key]).find(Boolean), 'base64').toString();
  expect(parse(file('vsphere.conf'))).toMatchObject({
    global: { thumbprint: site.vcenter.thumbprint, insecureFlag: false },
    vcenter: { '127.0.0.1': { datacenters: ['/DC0'] } },
    nodes: { excludeInternalNetworkSubnetCidr: `${ENDPOINT}/32` },
  });
  expect(file('password_0')).toBe(LOGIN.VSPHERE_PASSWORD);
  expect(file('csi-vsphere.conf')).toContain(String.raw`password = "p<a>&\"s\\s: #wörd"`);
});

test('the simulator refuses fields that are out of order, and values with no type', async () => {
  const reconfigure = (spec: object) =>
    new Administrator(site.vcenter).run('plain-vm', 'ReconfigVM_Task', () => ({ spec }) as never);
  await expect(reconfigure({ memoryMB: 1024, numCPUs: 2 })).rejects.toThrow(/unexpected element numCPUs/);
  await expect(reconfigure({ extraConfig: { $kind: 'OptionValue', key: 'a', value: 'b' } })).rejects.toThrow(
    /xsi:type/,
  );
});

test('the privilege to remove vApp options is needed only for a template that has them', async () => {
  await site.vcenter.set({ denied: ['VApp.ApplicationConfig'] });
  const lab = () => site.lab({ ...site.spec(0), controlPlane: { machine: { image: 'plain-vm' } } });
  await expect(lab().create()).rejects.toThrow('The account lacks VApp.ApplicationConfig on /DC0/vm.');
  await site.vcenter.set({ denied: [] });
  const spec = { vAppConfigRemoved: true };
  await new Administrator(site.vcenter).run('plain-vm', 'ReconfigVM_Task', () => ({ spec }));
  await site.vcenter.set({ denied: ['VApp.ApplicationConfig'] });
  expect(await lab().create()).toMatchObject([{ state: 'running' }]);
});

test("the privilege to connect a clone's adapters is asked for before anything is cloned", async () => {
  await site.vcenter.set({ denied: ['VirtualMachine.Interact.DeviceConnection'] });
  await expect(site.lab(site.spec(0)).create()).rejects.toThrow(/lacks VirtualMachine.Interact.DeviceConnection/);
});
