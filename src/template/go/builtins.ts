import { Refusal } from './error.ts';
import { hex, joinBounded, show, sprint, sprintf } from './format.ts';
import {
  byBytes,
  describe,
  type Functions,
  isList,
  isNil,
  isTrue,
  Struct,
  TextMap,
  typed,
  type Value,
} from './values.ts';

const incomparable = (a: Value, b: Value): Refusal =>
  new Refusal(
    `it cannot compare ${describe(a)} with ${describe(b)}`,
    'Parameters are text: compare with a value in quotes, or convert with `int`.',
  );

/** A Go type that is text with methods compares as its text. */
const underlying = (value: Value): Value =>
  value instanceof Struct ? (value.parts.isNil ? null : (value.parts.text ?? value)) : value;

function equal(left: Value, right: Value): boolean {
  const [a, b] = [underlying(left), underlying(right)];
  if (isNil(a) || isNil(b)) return isNil(a) && isNil(b);
  if (typeof a !== typeof b || typeof a === 'object') throw incomparable(a, b);
  return a === b;
}

function compare(a: Value, b: Value): number {
  if (typeof a === 'string' && typeof b === 'string') return byBytes(a, b);
  if (typeof a === 'bigint' && typeof b === 'bigint') return Number(a - b);
  if (typeof a === 'number' && typeof b === 'number') return a - b;
  throw incomparable(a, b);
}

function indexOnce(item: Value, key: Value): Value {
  if (item instanceof Map && typeof key === 'string')
    return item.get(key) ?? (item instanceof TextMap ? '' : undefined);
  const items = typeof item === 'string' ? Array.from(Buffer.from(item), BigInt) : item;
  if (!isList(items) || typeof key !== 'bigint') {
    throw new Refusal(`it cannot look up ${describe(key)} in ${describe(item)}`);
  }
  if (key < 0 || key >= items.length) throw new Refusal(`the index is outside the ${items.length} item(s)`);
  return items[Number(key)];
}

function lengthOf(value: Value): number {
  if (typeof value === 'string') return Buffer.byteLength(value);
  if (value instanceof Map) return value.size;
  if (isList(value)) return value.length;
  throw new Refusal(`${describe(value)} has no length`);
}

function slice(value: Value, start = 0, end = lengthOf(value)): Value {
  if (start < 0 || start > end || end > lengthOf(value)) throw new Refusal('the bounds are outside the value');
  if (isList(value)) return value.slice(start, end);
  if (typeof value === 'string') return Buffer.from(value).toString('utf8', start, end);
  throw new Refusal(`${describe(value)} cannot be sliced`);
}

const HTML: Readonly<Record<string, string>> = { '"': '&#34;', "'": '&#39;', '&': '&amp;', '<': '&lt;', '>': '&gt;' };

const percent = (character: string): string =>
  Buffer.from(character).toString('hex').toUpperCase().replace(/../g, '%$&');

/** Go's own functions. The executor runs `and` and `or` itself, since they stop early. */
export const BUILTINS: Functions = {
  not: typed('a', (value) => !isTrue(value)),
  eq: typed('aaa*', (first, ...others) => others.some((other) => equal(first, other))),
  ne: typed('aa', (a, b) => !equal(a, b)),
  lt: typed('aa', (a, b) => compare(a, b) < 0),
  le: typed('aa', (a, b) => compare(a, b) <= 0),
  gt: typed('aa', (a, b) => compare(a, b) > 0),
  ge: typed('aa', (a, b) => compare(a, b) >= 0),
  len: typed('a', (value) => BigInt(lengthOf(value))),
  index: typed('aa*', (item, ...keys) => keys.reduce<Value>(indexOnce, item)),
  slice: typed('ai*', (value, ...bounds) => slice(value, bounds[0], bounds[1])),
  print: sprint,
  println: (...values) => `${joinBounded(values, ' ', (value) => show(value))}\n`,
  printf: typed('sa*', sprintf),
  html: (...values) => sprint(...values).replace(/["'&<>]/g, (character) => HTML[character] ?? ''),
  js: (...values) =>
    sprint(...values).replace(/[\\'"<>&=\p{Cc}]/gu, (character) =>
      '\\\'"'.includes(character) ? `\\${character}` : `\\u${hex(character.charCodeAt(0), 4).toUpperCase()}`,
    ),
  urlquery: (...values) =>
    sprint(...values).replace(/[^\w.~-]/gu, (character) => (character === ' ' ? '+' : percent(character))),
};
