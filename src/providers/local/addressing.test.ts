import { expect, test } from 'vitest';
import { freePort, freeSubnet, parseRoutes } from './addressing.ts';

test("routes are read from the kernel's table, without those that stand for everything", () => {
  const table = [
    'Iface Destination Gateway Flags RefCnt Use Metric Mask',
    'eth0 00000000 0100000A 3 0 0 0 00000000',
    'tun0 00000080 00000000 1 0 0 0 00000080',
    'tun0 00004D0A 00000000 1 0 0 0 00FEFFFF',
    '',
  ];
  expect(parseRoutes(table.join('\n'))).toEqual(['10.77.0.0/23']);
});

test('a free subnet avoids all that is taken', () => {
  expect(freeSubnet(['10.77.0.0/23'])).toBe('10.77.2.0/24');
  expect(freeSubnet(['10.0.0.0/8', 'fd00::/64'])).toBe('172.29.0.0/24');
  expect(freeSubnet(['10.0.0.0/8', '172.16.0.0/12', '192.168.0.0/16'])).toBeUndefined();
});

test('ports that are chosen side by side differ, and avoid those of stopped containers', async () => {
  const taken = new Set(Array.from({ length: 9900 }, (_, index) => 20_000 + index));
  const ports = await Promise.all(Array.from({ length: 40 }, () => freePort(taken)));
  expect(new Set(ports).size).toBe(40);
  expect(ports.filter((port) => port < 29_900 || port >= 30_000)).toEqual([]);
});
