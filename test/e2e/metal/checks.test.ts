import { afterAll, afterEach, beforeAll, expect, onTestFinished, test } from 'vitest';
import { BackedCluster } from '../../bed/backed/cluster.ts';
import { type Backing, startBacking, TESTER } from '../../bed/backed/index.ts';
import { BMC_LOGIN } from '../../bed/metal/chassis.ts';
import { eksaFile, type Rack, RACK_ENV, startRack } from '../../bed/metal/rack.ts';

let backing: Backing;
let rack: Rack;

const LIFTS = ['--os-family=debian', '--network-plugin=builtin'];
const errorsOf = (findings: any[]) =>
  findings
    .filter(({ severity }) => severity === 'error')
    .map(({ code, subject }) => `${code} ${subject.name}`)
    .toSorted();
const erased = (changes: any[]) => changes.flatMap(({ reason }) => /erases .*/.exec(reason) ?? []);

async function clusterOf(spec: object, env: NodeJS.ProcessEnv = RACK_ENV): Promise<BackedCluster> {
  const cluster = new BackedCluster('rack', spec, { backing, env });
  await cluster.stopCloudController();
  onTestFinished(() => cluster.dispose());
  return cluster;
}

/** One control plane and one worker. `edits` change the inventory's entries by their positions. */
const specWith = (edits: Record<number, object> = {}, boot = {}) => ({
  provider: {
    metal: {
      machines: rack.machines.map(({ entry }, index) => ({ ...entry, ...edits[index] })),
      boot: { address: TESTER, ...boot },
    },
  },
  controlPlane: { machine: { ...rack.image, selector: { type: 'cp' } } },
  workers: [{ name: 'general', count: 1, machine: { ...rack.image, selector: { type: 'worker' } } }],
});

beforeAll(async () => {
  backing = await startBacking('light', { dhcp: false });
  rack = await startRack(backing, [
    { bmc: 'generic', type: 'cp' },
    { bmc: 'ipmi', type: 'worker' },
    { bmc: 'lenovo', type: 'worker' },
  ]);
});

afterEach(() => {
  const touched = rack.machines.filter(
    ({ server, redfish }) => server.starts.length || redfish?.service.tag || redfish?.sessions.size,
  );
  if (touched.length > 0)
    throw new Error(`Started, tagged or still logged in to: ${touched.map(({ server }) => server.name).join()}`);
});

afterAll(async () => {
  await rack?.stop();
  await backing?.stop();
});

test('wrong BMC passwords, a missing image and too few machines are reported together, and nothing powers on', async () => {
  const cluster = await clusterOf({}, {});
  cluster.cli.env.BMC_CA_FILE = cluster.put('bmc-ca.pem', rack.ca);
  const csv = cluster.put(
    'hardware.csv',
    rack.csv.replace(BMC_LOGIN.password, 'wrong-1').replace(BMC_LOGIN.password, 'wrong-2'),
  );
  const image = rack.image.image.replace('debian', 'absent');
  cluster.writeForeign(eksaFile(cluster.name, image, 3), [...LIFTS, '--hardware-csv', csv]);

  const { code, json, stdout, stderr } = await cluster.cli.run(...cluster.applyArgs, '-o', 'json');
  expect(code).toBe(1);
  expect(errorsOf(json.findings ?? [json.error])).toEqual([
    'BMC_LOGIN_FAILED rack1',
    'BMC_LOGIN_FAILED rack2',
    'HARDWARE_SHORT md-0',
    'IMAGE_NOT_FOUND absent-1-34.raw.gz',
  ]);
  expect(stdout).toContain('row 3 of');
  expect(stdout + stderr).not.toMatch(/wrong-\d/);
  expect((await cluster.cli.ok('list', '-o', 'json')).json.items).toEqual([]);
});

test('plan lists each disk that would be erased, and apply does not erase them unasked', async () => {
  const cluster = await clusterOf(specWith({ 0: { disk: 'serial:SYSTEM-rack1' } }));
  const { code, changes, findings } = await cluster.plan();
  expect([errorsOf(findings), code]).toEqual([[], 0]);
  expect(erased(changes)).toEqual([
    'erases the disk serial:SYSTEM-rack1 of rack1 (52:54:00:10:00:11)',
    'erases the disk /dev/sda of rack2 (52:54:00:10:00:12)',
  ]);
  const { json } = await cluster.cli.run('apply', '-f', cluster.file, '-o', 'json', '--timeout=1m');
  expect(json.error.fix).toContain('--yes');
});

test('a machine whose BMC refuses is passed over while there is a spare', async () => {
  const bmc = { ...rack.machines[1]!.entry.bmc, password: { env: 'OTHER' } };
  const cluster = await clusterOf(specWith({ 1: { bmc } }), { ...RACK_ENV, OTHER: 'wrong' });
  const { code, changes, findings } = await cluster.plan();
  expect(code).toBe(0);
  expect(findings).toContainEqual(expect.objectContaining({ code: 'BMC_LOGIN_FAILED', severity: 'warning' }));
  expect(erased(changes)[1]).toContain('rack3');
});

test("one machine's MAC address on another, a gateway on another subnet and an ISO over IPMI are each named", async () => {
  const [first, , third] = rack.machines.map(({ entry }) => entry);
  const edits = { 0: { mac: third!.mac }, 1: { gateway: '10.78.9.1' }, 2: { mac: first!.mac } };
  const { findings } = await (await clusterOf(specWith(edits, { method: 'iso' }))).plan();
  expect(errorsOf(findings)).toEqual(['BMC_UNSUPPORTED rack2', 'HARDWARE_INVALID rack2', 'MAC_MISMATCH rack1']);
});

test('a certificate that is not trusted is an error, and no reason to try IPMI', async () => {
  const cluster = await clusterOf(specWith({ 0: { bmc: { address: rack.machines[0]!.entry.bmc.address } } }));
  expect(errorsOf((await cluster.plan()).findings)).toEqual(['BMC_UNTRUSTED rack1']);
  cluster.cli.env.BMC_INSECURE = 'true';
  expect(errorsOf((await cluster.plan()).findings)).toEqual([]);
});
