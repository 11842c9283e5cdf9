import fc from 'fast-check';
import ipaddr from 'ipaddr.js';
import { expect, test } from 'vitest';
import { contains, hasHostBits, isCidr, networkOf, nthAddress, overlaps } from './cidr.ts';

test('only plain ranges are ranges', () => {
  const texts = ['10.0.0.0/8', 'fd00::/128', '10.0.0.0', '10.1/16', '010.0.0.0/8', '10.0.0.0/33', 'fe80::%a/64'];
  expect(texts.filter(isCidr)).toEqual(['10.0.0.0/8', 'fd00::/128']);
});

test('counts addresses in both families', () => {
  expect([nthAddress('10.96.0.0/12', 266), nthAddress('fd00::/108', 10)]).toEqual(['10.96.1.10', 'fd00::a']);
  expect(() => nthAddress('10.0.0.0/30', 4)).toThrow(RangeError);
  expect([hasHostBits('10.1.2.3/16'), networkOf('10.1.2.3/16')]).toEqual([true, '10.1.0.0/16']);
});

test('ranges overlap either way round, but never across families', () => {
  expect([overlaps('10.0.0.0/8', '10.2.0.0/16'), overlaps('10.2.0.0/16', '10.0.0.0/8')]).toEqual([true, true]);
  expect([overlaps('10.0.0.0/24', '10.0.1.0/24'), overlaps('::/0', '10.0.0.0/8')]).toEqual([false, false]);
});

test('contains agrees with ipaddr.js', () => {
  fc.assert(
    fc.property(fc.ipV4(), fc.nat(32), fc.ipV4(), (base, prefix, address) => {
      expect(contains(`${base}/${prefix}`, address)).toBe(ipaddr.parse(address).match(ipaddr.parse(base), prefix));
    }),
    { seed: 1 },
  );
});
