import { readFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { DISK, expectDebian, installDebian, watchedTask } from '../../bed/metal/qemu-installed.ts';
import { rackServer, startSwitch } from '../../bed/metal/qemu-site.ts';
import { startRedfish } from '../../bed/metal/redfish.ts';

test('a blank server with UEFI goes, by Redfish and PXE, from powered off to a Debian that answers SSH, and is wiped', async () => {
  await startSwitch();
  const mac = '52:54:00:12:34:57';
  const server = await rackServer({ firmware: 'uefi', mac, disks: [{ ...DISK, mebibytes: 1100 }] });
  const { address, port, ca, stop } = await startRedfish({ chassis: server, macs: [mac], uuid: server.uuid });
  onTestFinished(stop);

  const installed = await installDebian(server, { address, port, ca, protocol: 'redfish' });
  await expectDebian(installed, 'uefi');
  expect(server.boots).toEqual(['pxe', 'disk']);

  await installed.provider.removeMachine(installed.machine, watchedTask(5), { wipe: true });
  expect(server.isOn()).toBe(false);
  const disk = readFileSync(server.disk(DISK.serial));
  expect(disk.equals(Buffer.alloc(disk.length))).toBe(true);
}, 900_000);
