import { expect, test } from 'vitest';
import { installedDisk } from './install.ts';

test.each([
  ['/dev/sda', 'S1', 'serial:S1'],
  ['wwn:0x5000c500a1b2c3d4', undefined, 'wwn:0x5000c500a1b2c3d4'],
  ['/dev/disk/by-id/wwn-0x5000c500a1b2c3d4', undefined, '/dev/disk/by-id/wwn-0x5000c500a1b2c3d4'],
  ['/dev/sda', undefined, undefined],
  ['/dev/nvme0n1', undefined, undefined],
  [undefined, undefined, undefined],
])('a wipe looks for the disk %s with the serial number %s as %s', (disk, diskSerial, expected) => {
  const server = { name: 'rack1', mac: '52:54:00:12:34:56', disk };
  const installed = { firmware: 'uefi', disk: '/dev/sda', recipe: '', diskSerial } as const;
  expect(installedDisk({ id: '1', machine: 'rack1', requestedAs: 'cp-1', server, installed })).toBe(expected);
});

test('a wipe looks for a disk that shares its serial number by its WWN', () => {
  const server = { name: 'rack1', mac: '52:54:00:12:34:56', disk: '/dev/sda' };
  const installed = { firmware: 'uefi', disk: '/dev/sda', recipe: '', diskWwn: 'naa.6001' } as const;
  expect(installedDisk({ id: '1', machine: 'rack1', requestedAs: 'cp-1', server, installed })).toBe('wwn:naa.6001');
});
