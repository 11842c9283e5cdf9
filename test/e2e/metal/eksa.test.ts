import { afterAll, beforeAll, expect, test } from 'vitest';
import { BackedCluster } from '../../bed/backed/cluster.ts';
import { type Backing, NETWORK, startBacking } from '../../bed/backed/index.ts';
import { BIN, launch, succeeding } from '../../bed/cli.ts';
import { measured } from '../../bed/cluster.ts';
import { BMC_LOGIN } from '../../bed/metal/chassis.ts';
import { eksaFile, type Rack, startRack } from '../../bed/metal/rack.ts';

let backing: Backing;
let rack: Rack;
let cluster: BackedCluster;
let csv: string;

const LIFTS = ['--kubernetes-version=1.34.3', '--os-family=debian', '--network-plugin=builtin'];
const jobs = () => rack.machines.map(({ server }) => server.jobs.join());
const names = async () => (await cluster.nodes()).map(({ name }) => name).toSorted();

beforeAll(async () => {
  backing = await startBacking('nodes', { dhcp: false });
  rack = await startRack(backing, [
    { bmc: 'dell', type: 'cp' },
    { bmc: 'ipmi', type: 'worker' },
    { bmc: 'supermicro', type: 'worker' },
    { bmc: 'hpe', type: 'worker' },
  ]);
  cluster = new BackedCluster('rack', {}, { backing });
  await cluster.stopCloudController();
  cluster.cli.env.BMC_CA_FILE = cluster.put('bmc-ca.pem', rack.ca);
  csv = cluster.put('hardware.csv', rack.csv);
  cluster.writeForeign(eksaFile(cluster.name, rack.image.image, 2), [...LIFTS, '--hardware-csv', csv]);
});

afterAll(async () => {
  await rack?.stop();
  await backing?.stop();
  await cluster?.dispose();
});

test('eksa create cluster makes one control plane and two workers of a hardware CSV', async () => {
  const create = ['eksa', 'create', 'cluster', '--hardware-csv', csv, '-f', cluster.file, ...LIFTS];
  const rest = ['--tinkerbell-bootstrap-ip', NETWORK.gateway, '--release-source=packages', '--timeout=4m'];
  const inFolder = ['-C', cluster.cli.directory, process.execPath, BIN];
  const { stderr, seconds } = await succeeding(launch('env', [...inFolder, ...create, ...rest], cluster.cli.env).done);
  measured('eksa create cluster, 1 + 2', seconds);

  expect(await names()).toEqual(['rack1', 'rack2', 'rack3']);
  expect(jobs()).toEqual(['install sda', 'install sda', 'install sda', '']);
  expect(await cluster.verify()).toMatchObject({ ok: true, problems: {} });
  expect(stderr + JSON.stringify(cluster.state)).not.toContain(BMC_LOGIN.password);
  expect((await cluster.plan()).changes).toEqual([]);
});

test('a new image is rolled over both workers with one spare', async ({ skip }) => {
  skip(jobs()[2] === '', 'no cluster was made');
  const image = rack.image.image.replace('.raw', '-new.raw');
  cluster.writeForeign(eksaFile(cluster.name, rack.image.image, 2, image), [...LIFTS, '--hardware-csv', csv]);
  const { changes } = await cluster.plan();
  expect(changes.flatMap(({ reason }) => /erases .* of (\w+)/.exec(reason)?.[1] ?? [])).toEqual(['rack4', 'rack2']);
  await cluster.change('replace two workers', undefined, '--timeout=3m');
  expect(await names()).toEqual(['rack1', 'rack2', 'rack4']);
  const { server, redfish } = rack.machines[2]!;
  expect([server.isOn(), redfish?.service.tag]).toEqual([false, '']);
});

test('delete --wipe erases the disks of its machines alone, and powers them off', async ({ skip }) => {
  skip(jobs()[3] === '', 'no worker was replaced');
  const { seconds } = await cluster.cli.ok('delete', cluster.name, '--yes', '--wipe', '--timeout=2m');
  measured('delete --wipe', seconds);
  const wiped = 'install sda,wipe sda';
  expect(jobs()).toEqual([wiped, `install sda,${wiped}`, 'install sda', wiped]);
  expect(rack.machines.filter(({ server, redfish }) => server.isOn() || redfish?.service.tag)).toEqual([]);
});
