import { mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { type Job, SEED_FOLDER, type Server } from '../../../src/providers/metal/boot/index.ts';
import { Boot } from '../../../src/providers/metal/boot/service.ts';
import type { Settings } from '../../../src/providers/metal/boot/site.ts';
import { call } from '../../bed/hosts/programs.ts';
import { smallImage } from '../../bed/metal/qemu-image.ts';
import { watchedTask } from '../../bed/metal/qemu-installed.ts';
import { cachedInstaller } from '../../bed/metal/qemu-needs.ts';
import { OPERATOR, rackServer, serveImage, startSiteDhcp, startSwitch } from '../../bed/metal/qemu-site.ts';
import type { QemuServer } from '../../bed/metal/qemu.ts';

const MAC = '52:54:00:12:34:56';
const RACK1: Server = { name: 'rack1', mac: MAC, address: '192.0.2.10', prefixLength: 24, disk: 'serial:SYSTEM' };
const SYSTEM = { serial: 'SYSTEM', mebibytes: 64 };
const SEED = {
  userData: '#cloud-config\n# $(it) "stays" \\text\n',
  metaData: 'instance-id: a\n',
  networkConfig: 'version: 2\n',
};
const MIB = 2 ** 20;

const folder = mkdtempSync(join(tmpdir(), 'slipway-installer-'));
let image: Buffer;
beforeAll(async () => void (image = gzipSync(await smallImage(folder))));
afterAll(() => rmSync(folder, { recursive: true }));

interface Case {
  readonly settings?: Settings;
  readonly server?: Server;
  readonly bytes?: Buffer;
  readonly minuteMs?: number;
}

/** Arms the machine, and starts it as a BMC would. */
async function start(machine: QemuServer, { settings, server = RACK1, bytes = image, minuteMs }: Case = {}) {
  const boot = new Boot({
    settings: { address: OPERATOR, ...settings },
    servers: [server],
    route: { env: process.env },
    cacheDirectory: folder,
    installer: { check: async () => [], ensure: cachedInstaller },
    minuteMs,
  });
  onTestFinished(() => boot.close());
  expect(await boot.check([server])).toEqual([]);
  const url = await serveImage('small.raw.gz', bytes);
  const job: Job = { kind: 'install', server, image: { url }, seed: SEED, expect: { uuid: machine.uuid } };
  const task = watchedTask(8);
  const armed = await boot.arm(job, task);
  await machine.powerOn({ device: armed.isoUrl ? 'cd' : 'pxe', media: armed.isoUrl });
  return { boot, done: armed.done(task) };
}

const fileOn = (disk: string, path: string) => call('debugfs', ['-R', `cat /${path}`, `${disk}?offset=${MIB}`]);

/** Gives the disk data that nothing may touch, and returns it. */
function fill(disk: string): Buffer {
  const data = Buffer.alloc(statSync(disk).size, 'precious');
  writeFileSync(disk, data);
  return data;
}

test("beside the site's DHCP server it installs on the one named disk, and not again at the next network boot", async () => {
  await startSwitch();
  await startSiteDhcp();
  const disks = [SYSTEM, { serial: 'DATA', mebibytes: 64, sata: true }];
  const machine = await rackServer({ firmware: 'bios', mac: MAC, disks, restartsFrom: 'pxe' });
  const data = fill(machine.disk('DATA'));

  const { done } = await start(machine, { server: { name: 'rack1', mac: MAC, disk: 'serial:SYSTEM' } });
  expect(await done).toMatchObject({ diskSerial: 'SYSTEM', address: expect.stringMatching(/^192\.0\.2\.1\d\d$/) });
  expect(await fileOn(machine.disk('SYSTEM'), `${SEED_FOLDER}/user-data`)).toBe(SEED.userData);

  const afterRestart = () => machine.console.split('restarting from the disk')[1] ?? '';
  await expect.poll(afterRestart, { timeout: 240_000 }).toMatch(/Nothing to boot[^]*Booting from Hard Disk/);
  expect(machine.boots).toEqual(['pxe', 'pxe']);
  expect(readFileSync(machine.disk('DATA')).equals(data)).toBe(true);
});

test('from an ISO under UEFI, on a tagged VLAN, a corrupt image is named and leaves a disk that cannot boot', async () => {
  await startSwitch();
  const machine = await rackServer({ firmware: 'uefi', mac: MAC, disks: [SYSTEM], vlan: 30 });
  fill(machine.disk('SYSTEM'));
  const bytes = Buffer.from(image).fill(0, 500_000, 500_100);

  const { done } = await start(machine, { settings: { method: 'iso' }, server: { ...RACK1, vlan: 30 }, bytes });
  await expect(done).rejects.toMatchObject({ code: 'IMAGE_CORRUPT', message: expect.stringContaining('small.raw.gz') });
  expect(readFileSync(machine.disk('SYSTEM')).subarray(0, MIB).equals(Buffer.alloc(MIB))).toBe(true);
});

test('from an ISO under BIOS, a wrong MAC address is named and the disk is left alone', async () => {
  await startSwitch();
  const machine = await rackServer({ firmware: 'bios', mac: '52:54:00:12:34:65', disks: [SYSTEM] });
  const data = fill(machine.disk('SYSTEM'));

  const { done } = await start(machine, { settings: { method: 'iso' } });
  await expect(done).rejects.toMatchObject({
    code: 'WRONG_MAC',
    finding: { evidence: [{ text: expect.stringContaining('52:54:00:12:34:65') }] },
  });
  expect(readFileSync(machine.disk('SYSTEM')).equals(data)).toBe(true);
});

test.each(['server', 'proxy'] as const)(
  'by PXE, as DHCP %s, a wrong MAC address is named and gets no answer',
  async (dhcp) => {
    await startSwitch();
    if (dhcp === 'proxy') await startSiteDhcp();
    const machine = await rackServer({ firmware: 'bios', mac: '52:54:00:12:34:65', disks: [SYSTEM] });

    const { done } = await start(machine, { settings: { dhcp }, minuteMs: 5000 });
    await expect(done).rejects.toMatchObject({
      code: 'WRONG_MAC',
      message: expect.stringMatching(
        /no DHCP request from 52:54:00:12:34:56 .* by its UUID, boots from 52:54:00:12:34:65/,
      ),
    });
    await expect
      .poll(() => machine.console, { timeout: 120_000 })
      .toMatch(/No configuration methods succeeded|Nothing to boot/);
    expect(machine.console).not.toMatch(/192\.0\.2\.1\b/);
  },
);
