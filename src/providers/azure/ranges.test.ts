import fc from 'fast-check';
import { expect, test } from 'vitest';
import { contains, hasHostBits, networkOf, overlaps } from '../../util/cidr.ts';
import { rangesFor, spacesFor } from './ranges.ts';

const plans = (...ranges: (string | undefined)[]) =>
  ranges.map((range, index) => ({
    name: `s${index}`,
    range,
    securityGroup: '',
    routeTable: undefined,
    api: index === 0,
  }));

test.each([
  [undefined, [undefined, undefined], ['10.0.0.0/24', '10.0.16.0/20']],
  ['192.168.7.0/24', [undefined, undefined], ['192.168.7.0/26', '192.168.7.128/25']],
  [undefined, [undefined, '10.1.0.0/16'], ['10.0.0.0/24', '10.1.0.0/16']],
  [undefined, [undefined], ['10.0.0.0/20']],
])('the network %s with the subnets %j', (network, given, expected) => {
  expect(rangesFor(plans(...given), spacesFor(network, plans(...given)), [])).toEqual(expected);
});

test('chosen ranges lie in the network and overlap nothing', () => {
  const range = fc
    .tuple(fc.nat(255), fc.integer({ min: 17, max: 28 }))
    .map(([n, prefix]) => networkOf(`172.20.${n}.0/${prefix}`));
  const property = fc.property(range, fc.array(range, { maxLength: 4 }), (space, all) => {
    const existing = all.filter((each) => each !== space && contains(space, each));
    const chosen = rangesFor(plans(undefined, undefined), [space], existing).filter((each) => each !== undefined);
    const isFree = (each: string, index: number) =>
      ![...existing, ...chosen.slice(0, index)].some((other) => overlaps(other, each));
    expect(chosen.filter((each, index) => hasHostBits(each) || !contains(space, each) || !isFree(each, index))).toEqual(
      [],
    );
  });
  fc.assert(property, { seed: 1, numRuns: 50 });
});
