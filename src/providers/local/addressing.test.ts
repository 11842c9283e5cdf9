import { expect, test } from 'vitest';
import { freeSubnet, lostItsPort, parseRoutes } from './addressing.ts';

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

test('a taken port is worth another container only if the engine chose it', () => {
  const stderr = 'cannot listen on the TCP port: listen tcp4 127.0.0.1:46049: bind: address already in use';
  expect(lostItsPort(['run', '--publish=127.0.0.1::6443'], stderr)).toBe(true);
  expect(lostItsPort(['run', '--publish=127.0.0.1:46049:80/tcp'], stderr)).toBe(false);
  expect(lostItsPort(['run', '--publish=127.0.0.1::6443'], 'the container name is already in use')).toBe(false);
});
