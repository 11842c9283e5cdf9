import { expect, onTestFinished, test } from 'vitest';
import { startIpmi } from '../../bed/metal/ipmi.ts';
import { DISK, expectDebian, installDebian } from '../../bed/metal/qemu-installed.ts';
import { rackServer, startSwitch } from '../../bed/metal/qemu-site.ts';

test('a blank server with BIOS goes, by IPMI and PXE, from powered off to a Debian that answers SSH', async () => {
  await startSwitch();
  const server = await rackServer({ firmware: 'bios', mac: '52:54:00:12:34:56', disks: [DISK] });
  const { address, port, stop } = await startIpmi({ chassis: server });
  onTestFinished(stop);

  const installed = await installDebian(server, { address, port, protocol: 'ipmi', legacyBoot: true });
  await expectDebian(installed, 'bios');
  expect(server.boots).toEqual(['pxe', 'disk']);
});
