import { once } from 'node:events';
import { createServer } from 'node:net';
import { afterAll, afterEach, beforeAll, expect, test, vi } from 'vitest';
import { isError } from '../../../src/model/finding.ts';
import { type Backing, startBacking, TESTER } from '../../bed/backed/index.ts';
import { subjects } from '../../bed/conformance.ts';
import { type Subject, task } from '../../bed/conformance-subject.ts';
import { IdleChassis } from '../../bed/metal/chassis.ts';
import { type Rack, RACK_ENV, type Racked, startRack } from '../../bed/metal/rack.ts';
import { startRedfish } from '../../bed/metal/redfish.ts';

let backing: Backing;
let rack: Rack;
let [ipmi, redfish, bare] = [] as unknown as [Racked, Racked, Racked];
let metal: { machines: object[]; boot?: object };

const settings = () => ({
  spec: {
    provider: { metal: { ...metal, boot: { address: TESTER, ...metal.boot } } },
    controlPlane: { machine: rack.image },
  },
  env: { PATH: process.env.PATH, ...RACK_ENV },
});
const clusters = subjects(settings);
/** Clusters whose state is on another computer. */
const elsewhere = subjects(settings);
const errorsOf = async (subject: Subject) => (await (await subject.open()).check(task().signal)).filter(isError);

beforeAll(async () => {
  backing = await startBacking('light', { dhcp: false });
  rack = await startRack(
    backing,
    (['ipmi', 'supermicro', 'none'] as const).map((bmc) => ({ bmc, type: 'any' })),
  );
  [ipmi, redfish, bare] = rack.machines as [Racked, Racked, Racked];
});

afterEach(async () => {
  await clusters.removeAll();
  await elsewhere.removeAll();
  for (const { server } of rack.machines) {
    await server.powerOff();
    [server.jobs.length, server.starts.length] = [0, 0];
  }
});

afterAll(async () => {
  await rack?.stop();
  await backing?.stop();
});

test('of two clusters that have planned with one server, only the first gets it', async () => {
  metal = { machines: [ipmi.entry] };
  const [alpha, beta] = [clusters.add('alpha'), clusters.add('beta')];
  const late = await beta.open();
  expect((await late.check(task().signal)).filter(isError)).toEqual([]);
  const { machine } = await alpha.create();
  await alpha.close();

  await expect(late.ensureMachine(beta.requests[0]!, task())).rejects.toMatchObject({ code: 'HARDWARE_TAKEN' });
  await late.removeInfrastructure(task());
  const evidence = [{ source: 'rack1', text: `It belongs to the cluster "${alpha.cluster.metadata.name}".` }];
  expect(await errorsOf(beta)).toMatchObject([{ code: 'HARDWARE_SHORT', evidence }]);
  expect([ipmi.server.jobs, (await alpha.observe()).machines]).toEqual([['install sda'], [machine]]);
});

test('an ISO installs, its tag holds the stopped server against another computer, and a wipe follows the disk', async () => {
  metal = { machines: [redfish.entry], boot: { method: 'iso' } };
  const alpha = clusters.add('alpha');
  const provider = await alpha.open();
  const { machine } = await alpha.create(provider);
  alpha.record({ machines: [machine] });
  expect([machine.name, redfish.server.starts[0]?.device, redfish.redfish?.service.media]).toEqual([
    'rack2',
    'cd',
    undefined,
  ]);
  await provider.stopMachine?.(machine, task());
  await alpha.close();
  expect(await errorsOf(elsewhere.add('beta'))).toMatchObject([
    { code: 'HARDWARE_SHORT', evidence: [{ text: expect.stringContaining(alpha.id) }] },
  ]);

  redfish.server.disks = { 'DATA-rack2': 'sda', 'SYSTEM-rack2': 'sdb' };
  await (await alpha.open()).removeInfrastructure(task(), { wipe: true });
  expect([redfish.server.jobs, redfish.server.isOn(), redfish.redfish?.service.tag]).toEqual([
    ['install sda', 'wipe sdb'],
    false,
    '',
  ]);
});

test('a server with no BMC is asked for, and is not installed again when it next boots from the network', async () => {
  metal = { machines: [bare.entry] };
  const alpha = clusters.add('alpha');
  const creating = alpha.create();
  await Promise.race([creating, vi.waitUntil(() => alpha.notices.length, 60_000)]);
  expect(alpha.notices).toEqual([expect.stringMatching(/^Start or restart rack3 now/)]);
  bare.server.powerOn({ device: 'pxe' });
  const { machine } = await creating;
  alpha.record({ machines: [machine] });

  await bare.server.powerOff();
  bare.server.powerOn({ device: 'pxe' });
  await expect.poll(() => backing.guest('rack3')?.running, { timeout: 60_000 }).toBe(true);
  await alpha.close();
  expect([(await alpha.create()).machine, bare.server.jobs]).toEqual([machine, ['install sda']]);
});

test('a server on which a kubelet answers is not taken', async () => {
  const kubelet = createServer((socket) => socket.destroy()).listen(10250, TESTER);
  await once(kubelet, 'listening');
  metal = { machines: [{ ...bare.entry, address: TESTER, gateway: undefined }] };
  const errors = await errorsOf(clusters.add('alpha')).finally(() => kubelet.close());
  expect(errors).toMatchObject([
    { code: 'HARDWARE_SHORT', evidence: [{ text: expect.stringContaining('a kubelet answers') }] },
  ]);
});

test("a BMC that has come to be another machine's does not get the order to power off", async () => {
  metal = { machines: [{ ...redfish.entry, disk: 'serial:SYSTEM-rack2' }] };
  const alpha = clusters.add('alpha');
  const { machine } = await alpha.create();
  await alpha.close();
  const other = new IdleChassis();
  const stranger = await startRedfish({ chassis: other });
  other.on = true;
  const [entry] = alpha.cluster.spec.provider.metal!.machines!;
  entry!.bmc = { address: stranger.address, port: stranger.port, ca: stranger.ca };
  const error = await (await alpha.open()).removeMachine(machine, task()).catch((thrown: unknown) => thrown);
  entry!.bmc = redfish.entry.bmc;
  await stranger.stop();
  expect([error, other.on]).toMatchObject([{ code: 'BMC_MISMATCH' }, true]);
});

test('an interrupted installation begins again on its server, with the MAC address as it has been corrected', async () => {
  metal = { machines: [{ ...ipmi.entry, mac: '52:54:00:10:00:99' }, redfish.entry] };
  const alpha = clusters.add('alpha');
  const interrupt = new AbortController();
  const stuck = (await alpha.open()).ensureMachine(alpha.requests[0]!, { ...task(), signal: interrupt.signal });
  await Promise.race([stuck, vi.waitUntil(() => ipmi.server.isOn(), 60_000)]);
  interrupt.abort(new Error('Interrupted.'));
  await expect(stuck).rejects.toThrow('Interrupted.');
  await alpha.close();

  const machines = alpha.cluster.spec.provider.metal!.machines!;
  machines[0]!.mac = ipmi.entry.mac;
  machines.reverse();
  expect((await alpha.create()).machine.name).toBe('rack1');
  expect([ipmi.server.jobs, redfish.server.starts]).toEqual([['install sda'], []]);
});
