import { Refusal } from '../error.ts';
import { parseInteger } from '../lexer.ts';
import { type Func, type Functions, typed, type Value } from '../values.ts';

/** As in Sprig, what is not a number counts as zero. */
function toInt(value: Value): bigint {
  if (typeof value === 'string') return parseInteger(value.replace(/\.0+$/, '')) ?? 0n;
  if (typeof value === 'number') return Number.isFinite(value) ? BigInt(Math.trunc(value)) : 0n;
  return typeof value === 'bigint' || typeof value === 'boolean' ? BigInt(value) : 0n;
}

const toFloat = (value: Value): number => (typeof value === 'object' ? 0 : Number(value) || 0);

const integers = (combine: (a: bigint, b: bigint) => bigint): Func =>
  typed('aa*', (...values) => values.map(toInt).reduce((a, b) => BigInt.asIntN(64, combine(a, b))));

/** Sprig calculates in decimals, so that 0.1 and 0.2 make 0.3. */
const floats = (combine: (a: number, b: number) => number): Func =>
  typed('aa*', (...values) => values.map(toFloat).reduce((a, b) => Number(combine(a, b).toPrecision(15))));

function divisor<T extends bigint | number>(value: T): T {
  if (!value) throw new Refusal('it divides by zero');
  return value;
}

export const NUMBERS: Functions = {
  int: typed('a', toInt),
  int64: typed('a', toInt),
  float64: typed('a', toFloat),
  atoi: typed('s', (text) => (/^[-+]?\d{1,18}$/.test(text) ? BigInt(text) : 0n)),
  add1: typed('a', (value) => toInt(value) + 1n),
  add: integers((a, b) => a + b),
  sub: integers((a, b) => a - b),
  mul: integers((a, b) => a * b),
  div: integers((a, b) => a / divisor(b)),
  mod: integers((a, b) => a % divisor(b)),
  max: integers((a, b) => (a > b ? a : b)),
  min: integers((a, b) => (a < b ? a : b)),
  addf: floats((a, b) => a + b),
  subf: floats((a, b) => a - b),
  mulf: floats((a, b) => a * b),
  divf: floats((a, b) => a / divisor(b)),
  maxf: floats(Math.max),
  minf: floats(Math.min),
  floor: typed('a', (value) => Math.floor(toFloat(value))),
  ceil: typed('a', (value) => Math.ceil(toFloat(value))),
  round: typed('ai', (value, digits) => Math.round(toFloat(value) * 10 ** digits) / 10 ** digits),
};
