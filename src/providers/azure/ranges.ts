import { contains, familyOf, nthAddress, overlaps, prefixOf } from '../../util/cidr.ts';
import type { SubnetPlan } from './layout.ts';

const DEFAULT_SPACE = '10.0.0.0/16';
/** Azure keeps five addresses of each subnet, and allows none smaller. */
const SMALLEST_PREFIX = 29;

/** The ranges of a virtual network that is to be made. */
export function spacesFor(range: string | undefined, subnets: readonly SubnetPlan[]): string[] {
  if (range) return [range];
  const given = subnets.flatMap((subnet) => subnet.range ?? []);
  const outside = given.filter((each) => !contains(DEFAULT_SPACE, each));
  const needless = outside.length === subnets.length || outside.some((each) => overlaps(each, DEFAULT_SPACE));
  return needless ? outside : [DEFAULT_SPACE, ...outside];
}

/** The first free block with this prefix. Where there is none, the largest that is smaller. */
function freeRange(spaces: readonly string[], taken: readonly string[], wanted: number): string | undefined {
  for (let prefix = wanted; prefix <= SMALLEST_PREFIX; prefix++) {
    for (const space of spaces.filter((each) => familyOf(each) === 'ipv4' && prefixOf(each) <= prefix)) {
      for (let n = 0; n < 2 ** (prefix - prefixOf(space)); n++) {
        const block = `${nthAddress(space, n * 2 ** (32 - prefix))}/${prefix}`;
        if (!taken.some((each) => overlaps(each, block))) return block;
      }
    }
  }
  return undefined;
}

/** A range for each subnet that is to be made, or none where there is no room. */
export function rangesFor(
  subnets: readonly SubnetPlan[],
  spaces: readonly string[],
  existing: readonly string[],
): (string | undefined)[] {
  const taken = [...existing, ...subnets.flatMap(({ range }) => range ?? [])];
  const widest = Math.min(...spaces.filter((each) => familyOf(each) === 'ipv4').map(prefixOf));
  return subnets.map(({ range, api }, index) => {
    if (range) return range;
    const beforeWorkers = api && index < subnets.length - 1;
    const chosen = freeRange(spaces, taken, beforeWorkers ? Math.max(24, widest + 2) : 20);
    if (chosen) taken.push(chosen);
    return chosen;
  });
}
