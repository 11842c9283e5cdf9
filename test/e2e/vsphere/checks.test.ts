import { X509Certificate } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import type { Finding } from '../../../src/model/finding.ts';
import { STAND_IN_FLAGS } from '../../bed/backed/cluster.ts';
import { measured } from '../../bed/cluster.ts';
import { task } from '../../bed/conformance-subject.ts';
import { EKSA_LOGIN, eksaFile } from '../../bed/vsphere/eksa.ts';
import { ENDPOINT, TestSite } from '../../bed/vsphere/site.ts';
import { LOGIN, TEMPLATE } from '../../bed/vsphere/vcenter.ts';

const site = new TestSite('light');
const summary = (findings: Finding[]): string[] =>
  findings.map(({ severity, code }) => `${severity} ${code}`).toSorted();

/** With this many workers, which have the machine settings. */
async function check(
  vsphere: object,
  machine: object = {},
  { workers = 1, env = {}, more = {} } = {},
): Promise<Finding[]> {
  const spec = {
    ...site.spec(0, vsphere),
    workers: [{ name: 'general', machine: { image: TEMPLATE, ...machine } }],
    ...more,
  };
  const provider = await site
    .subject('check', spec, { ...LOGIN, ...env })
    .withWorkers(workers)
    .open();
  return provider.check(task().signal);
}

test('five wrong names are all reported, each with its near match, and no VM is made', async () => {
  const { vcenter } = site;
  const before = await vcenter.inventory();
  const cluster = site.cluster('names', {}, EKSA_LOGIN);
  const machines = {
    template: '/DC0/vm/cloud-imag',
    datastore: '/DC0/datastore/LocalSD_0',
    folder: '/DC0/vms',
    resourcePool: '/DC0/host/DC0_C0/Resource',
  };
  const datacenter = { network: '/DC0/network/VM Netwrok' };
  cluster.writeForeign(eksaFile(vcenter, { name: cluster.name, workers: 2, machines, datacenter }), STAND_IN_FLAGS);

  const { code, json, seconds } = await cluster.cli.run(...cluster.applyArgs, '-o', 'json');
  measured('five wrong names', seconds);
  expect(code).toBe(1);
  const errors = (json.findings as Finding[]).filter(({ severity }) => severity === 'error');
  expect(Object.fromEntries(errors.map((each) => [each.code, each.fix]))).toEqual({
    VSPHERE_TEMPLATE_NOT_FOUND: 'Did you mean "/DC0/vm/cloud-image"?',
    VSPHERE_DATASTORE_NOT_FOUND: 'Did you mean "/DC0/datastore/LocalDS_0"?',
    VSPHERE_FOLDER_NOT_FOUND: 'Did you mean "/DC0/vm"?',
    VSPHERE_RESOURCE_POOL_NOT_FOUND: 'Did you mean "/DC0/host/DC0_C0/Resources"?',
    VSPHERE_NETWORK_NOT_FOUND: 'Did you mean "/DC0/network/VM Network"?',
  });
  expect(errors).toHaveLength(5);
  expect(await vcenter.inventory()).toEqual(before);
  expect(vcenter.calls).not.toContain('CloneVM_Task');
  expect(vcenter.sessions).toBe(0);
});

test('a wrong datacenter hides no other wrong name', async () => {
  const machine = { tags: ['gold'], diskType: 'vSAN Default Storage Polcy', placement: 'licenced' };
  expect(summary(await check({ datacenter: 'DC1', datastore: 'fast' }, machine))).toEqual(
    ['DATACENTER', 'DATASTORE', 'POLICY', 'TAG', 'VM_GROUP'].map((what) => `error VSPHERE_${what}_NOT_FOUND`),
  );
});

describe('trust', () => {
  test('either thumbprint, or the CA, is enough', async () => {
    const { fingerprint } = new X509Certificate(site.vcenter.tls.cert);
    expect(await check({})).toEqual([]);
    expect(await check({ thumbprint: fingerprint.toLowerCase() })).toEqual([]);
    expect(await check({ thumbprint: undefined, ca: site.vcenter.tls.ca })).toEqual([]);
    expect(summary(await check({ thumbprint: undefined, insecureSkipVerify: true }))).toEqual([
      'warning PROVIDER_UNVERIFIED',
    ]);
  });

  test.for([['an unknown authority'], ['another thumbprint', 'AB'.repeat(20)]])(
    'nothing is sent to a vCenter with %s',
    async ([, thumbprint]) => {
      const calls = site.vcenter.calls.length;
      expect(summary(await check({ thumbprint }))).toEqual(['error PROVIDER_UNTRUSTED']);
      expect(site.vcenter.calls).toHaveLength(calls);
    },
  );

  test('a wrong password is tried once, so that it locks no account', async () => {
    const calls = site.vcenter.calls.length;
    expect(summary(await check({}, {}, { env: { VSPHERE_PASSWORD: 'wrong' } }))).toEqual([
      'error PROVIDER_LOGIN_REFUSED',
    ]);
    expect(site.vcenter.calls.slice(calls)).toEqual(['RetrieveServiceContent', 'Login']);
  });
});

test('missing privileges are named with the object that needs them', async () => {
  await site.vcenter.set({
    denied: ['Network.Assign', 'VirtualMachine.Config.Memory', 'InventoryService.Tagging.CreateTag'],
  });
  expect((await check({})).map(({ severity, message }) => `${severity}: ${message}`).toSorted()).toEqual([
    'error: The account lacks Network.Assign on /DC0/network/DC0_DVPG0.',
    'error: The account lacks VirtualMachine.Config.Memory on /DC0/vm.',
    "warning: The account lacks InventoryService.Tagging.CreateTag on the vCenter, so the VMs may not get the cluster's tag.",
  ]);
});

test('free space is compared with what all the machines need', async () => {
  // Each has a swap file of 4 GiB, and a disk of 25.
  await site.vcenter.set({ freeGiB: 60 });
  expect(await check({})).toEqual([]);
  expect(summary(await check({}, {}, { workers: 2 }))).toEqual(['warning VSPHERE_DATASTORE_TIGHT']);
  expect(summary(await check({}, { memoryMiB: 32_768 }, { workers: 2 }))).toEqual(['error VSPHERE_DATASTORE_FULL']);
});

test.for<[string, object, object, string]>([
  ['no datastore among several', { datastore: undefined }, {}, 'error VSPHERE_DATASTORE_MISSING'],
  [
    'a pool that two clusters have',
    { computeCluster: undefined, resourcePool: '*/Resources' },
    {},
    'error VSPHERE_RESOURCE_POOL_AMBIGUOUS',
  ],
  ['a pool outside the compute cluster', { resourcePool: 'DC0_C1_RP1' }, {}, 'error VSPHERE_RESOURCE_POOL_ELSEWHERE'],
  [
    'a linked clone with no snapshot',
    {},
    { image: 'plain-vm', cloneMode: 'linked' },
    'error VSPHERE_TEMPLATE_UNUSABLE',
  ],
  ['a linked clone that would grow', {}, { cloneMode: 'linked', diskGiB: 40 }, 'error VSPHERE_TEMPLATE_UNUSABLE'],
  ['a disk that would shrink', {}, { diskGiB: 20 }, 'warning VSPHERE_DISK_LARGER'],
  ['sockets that do not add up', {}, { cpus: 3, coresPerSocket: 2 }, 'error VSPHERE_MACHINE_INVALID'],
  ['a subnet', {}, { networks: [{ subnet: 'a' }] }, 'error VSPHERE_MACHINE_INVALID'],
  ['a URL with no checksum', {}, { image: 'http://127.0.0.1:1/a.ova' }, 'error IMAGE_CHECKSUM_MISSING'],
  [
    'a pool of addresses that is too small',
    {},
    { networks: [{ addresses: ['10.78.1.120'] }] },
    'error ADDRESS_POOL_EXHAUSTED',
  ],
  ['more machines to keep apart than hosts', {}, { antiAffinity: 'required' }, 'error VSPHERE_ANTI_AFFINITY_UNMET'],
  ['a wrong policy for volumes', { csi: { diskType: 'gold' } }, {}, 'error VSPHERE_POLICY_NOT_FOUND'],
])('%s is reported', async ([, vsphere, machine, expected]) => {
  expect(summary(await check(vsphere, machine, { workers: 4 }))).toEqual([expected]);
});

test("an endpoint that a VM holds, and a name that a stranger's VM has, are refused", async () => {
  const networks = [{ addresses: [ENDPOINT] }];
  const holder = site.subject('holder', { ...site.spec(0), controlPlane: { machine: { image: TEMPLATE, networks } } });
  await holder.create();
  const [inUse] = await check({}, {}, { more: { endpoint: { host: ENDPOINT } } });
  expect(inUse).toMatchObject({ code: 'FLOATING_ADDRESS_IN_USE', message: expect.stringContaining('holder-cp-1') });
  await holder.delete();

  const intruder = site.subject('intruder', site.spec(0));
  intruder.requests = [{ ...intruder.requests[0]!, name: 'plain-vm' }];
  const provider = await intruder.open();
  expect(summary(await provider.check(task().signal))).toEqual(['error VSPHERE_NAME_TAKEN']);
  await expect(provider.ensureMachine(intruder.requests[0]!, task())).rejects.toMatchObject({
    code: 'VSPHERE_NAME_TAKEN',
  });
});
