import fc from 'fast-check';
import { expect, test } from 'vitest';
import { group } from '../../spec/schema/machines.ts';
import type { MachineRequest } from '../provider.ts';
import { allocate } from './allocate.ts';
import { isSelected, type Server } from './inventory.ts';

const labelsOf = (keys: readonly string[]) => Object.fromEntries(keys.map((key) => [key, 'yes']));
const server = (name: string, ...keys: string[]): Server => ({ name, mac: name, labels: labelsOf(keys) });
const request = (name: string, keys: string[] = [], rollout = {}): MachineRequest => ({
  name,
  role: 'worker',
  groupName: keys.join() || 'any',
  ordinal: 0,
  group: group.parse({ machine: { selector: labelsOf(keys) }, rollout }),
});
const names = ({ servers }: ReturnType<typeof allocate>) =>
  Object.fromEntries([...servers].map(([name, each]) => [name, each.name]));

test('a group that takes any machine leaves the rare one to the group that needs it', () => {
  const allocation = allocate([request('w'), request('g', ['gpu'])], [server('a', 'gpu'), server('b')]);
  expect(names(allocation)).toEqual({ w: 'b', g: 'a' });
});

test("a machine gets the server of its own name, and otherwise the inventory's first", () => {
  expect(names(allocate([request('c'), request('w')], [server('a'), server('b'), server('c')]))).toEqual({
    c: 'c',
    w: 'a',
  });
});

test('a rolling replacement needs one spare, or none if the old machine goes first', () => {
  const leavers = ['a', 'b'].map((name) => ({ groupName: 'any', server: server(name) }));
  const coming = (rollout = {}) => [request('x', [], rollout), request('y', [], rollout)];
  expect(names(allocate(coming(), [server('spare')], leavers))).toEqual({ x: 'spare', y: 'a' });
  expect(allocate(coming(), [], leavers).unserved).toMatchObject([{ name: 'x' }]);
  expect(names(allocate(coming({ maxSurge: 0 }), [], leavers))).toEqual({ x: 'a', y: 'b' });
});

test('serves as many as any allocation could, each with a fitting server of its own', () => {
  const lists = fc.array(fc.subarray(['a', 'b', 'c']), { maxLength: 5 });
  const most = ([first, ...rest]: MachineRequest[], free: Server[]): number => {
    if (!first) return 0;
    const choices = free.filter((each) => isSelected(first.group, each));
    return Math.max(
      most(rest, free),
      ...choices.map(
        (each) =>
          1 +
          most(
            rest,
            free.filter((other) => other !== each),
          ),
      ),
    );
  };
  fc.assert(
    fc.property(lists, lists, (selectors, labels) => {
      const wanted = selectors.map((keys, index) => request(`m${index}`, keys));
      const free = labels.map((keys, index) => server(`s${index}`, ...keys));
      const { servers, unserved } = allocate(wanted, free);
      expect(new Set(servers.values()).size).toBe(most(wanted, free));
      expect(servers.size + unserved.length).toBe(wanted.length);
      expect(
        wanted.every((each) => unserved.includes(each) || isSelected(each.group, servers.get(each.name) as Server)),
      ).toBe(true);
    }),
    { seed: 9, numRuns: 200 },
  );
});
