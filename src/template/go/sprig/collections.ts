import { Refusal, within } from '../error.ts';
import { show } from '../format.ts';
import { type Dict, type Functions, isList, isTrue, kindOf, sortedEntries, typed, type Value } from '../values.ts';
import { toJson } from './encoding.ts';

const identity = (value: Value): string => kindOf(value) + toJson(value);

function copy(value: Value, depth = 0): Value {
  // Writing it out first meets the limits, which a value that holds itself would pass.
  if (depth === 0) show(value);
  if (isList(value)) return value.map((item) => copy(item, depth + 1));
  return value instanceof Map ? new Map([...value].map(([key, item]) => [key, copy(item, depth + 1)])) : value;
}

function merge(target: Dict, sources: readonly Dict[], overwrite: boolean, depth = 0): Dict {
  within('depth', depth);
  for (const [key, value] of sources.flatMap((source) => [...source])) {
    const old = target.get(key);
    if (old instanceof Map && value instanceof Map) merge(old, [value], overwrite, depth + 1);
    else if (overwrite || !isTrue(old)) target.set(key, value);
  }
  return target;
}

function steps(start: number, stop: number, step: number): bigint[] {
  const length = step === 0 ? 0 : Math.max(Math.ceil((stop - start) / step), 0);
  within('items', length);
  return Array.from({ length }, (_, index) => BigInt(start + index * step));
}

function dig(...args: Value[]): Value {
  const [fallback, map] = args.slice(-2);
  if (!(map instanceof Map)) throw new Refusal('its last argument must be a map');
  const found = args.slice(0, -2).reduce<Value>((at, key) => (at instanceof Map ? at.get(show(key)) : undefined), map);
  return found ?? fallback;
}

const append = typed('la', (list, item) => [...list, item]);

export const COLLECTIONS: Functions = {
  list: (...items) => items,
  tuple: (...items) => items,
  first: typed('l', (list) => list[0]),
  last: typed('l', (list) => list.at(-1)),
  rest: typed('l', (list) => list.slice(1)),
  initial: typed('l', (list) => list.slice(0, -1)),
  append,
  push: append,
  prepend: typed('la', (list, item) => [item, ...list]),
  concat: typed('l*', (...lists) => lists.flat()),
  reverse: typed('l', (list) => list.toReversed()),
  uniq: typed('l', (list) => [...new Map(list.map((item) => [identity(item), item])).values()]),
  without: typed('la*', (list, ...gone) => list.filter((item) => !gone.map(identity).includes(identity(item)))),
  has: typed('aa', (item, list) => isList(list) && list.map(identity).includes(identity(item))),
  compact: typed('l', (list) => list.filter(isTrue)),
  chunk: typed('il', (size, list) =>
    steps(0, list.length, size).map((at) => list.slice(Number(at), Number(at) + size)),
  ),
  until: typed('i', (count) => steps(0, count, Math.sign(count))),
  untilStep: typed('iii', steps),
  dict: (...pairs) =>
    new Map(pairs.flatMap((key, i) => (i % 2 ? [] : [[show(key), i + 1 in pairs ? pairs[i + 1] : '']]))),
  get: typed('ms', (map, key) => (map.has(key) ? map.get(key) : '')),
  set: typed('msa', (map, key, value) => map.set(key, value)),
  unset: typed('ms', (map, key) => {
    map.delete(key);
    return map;
  }),
  hasKey: typed('ms', (map, key) => map.has(key)),
  pluck: typed('sm*', (key, ...maps) => maps.filter((map) => map.has(key)).map((map) => map.get(key))),
  // Go gives these two in no fixed order.
  keys: typed('m*', (...maps) => maps.flatMap((map) => sortedEntries(map).map(([key]) => key))),
  values: typed('m', (map) => sortedEntries(map).map(([, value]) => value)),
  pick: typed('ms*', (map, ...keys) => new Map([...map].filter(([key]) => keys.includes(key)))),
  omit: typed('ms*', (map, ...keys) => new Map([...map].filter(([key]) => !keys.includes(key)))),
  merge: typed('mm*', (target, ...sources) => merge(target, sources, false)),
  mergeOverwrite: typed('mm*', (target, ...sources) => merge(target, sources, true)),
  dig: typed('aaaa*', dig),
  deepCopy: typed('a', (value) => copy(value)),
  deepEqual: typed('aa', (a, b) => identity(a) === identity(b)),
};
