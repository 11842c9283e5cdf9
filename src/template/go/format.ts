import { within } from './error.ts';
import { ESCAPES } from './lexer.ts';
import { isList, isNil, kindOf, sortedEntries, Struct, type Value } from './values.ts';

const twoDigitExponent = (text: string): string => text.replace(/(?<=e[-+])(?=\d$)/, '0');

function showFloat(value: number): string {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? 'NaN' : value > 0 ? '+Inf' : '-Inf';
  const size = Math.abs(value);
  return size !== 0 && (size < 1e-4 || size >= 1e21) ? twoDigitExponent(value.toExponential()) : String(value);
}

/** Joins texts, and stops at the limit however often the same large value is repeated. */
export function joinBounded<T>(items: Iterable<T>, separator: string, text: (item: T) => string): string {
  let length = 0;
  return Array.from(items, (item) => {
    const part = text(item);
    within('text', (length += part.length + separator.length));
    return part;
  }).join(separator);
}

/** Go's %v. `leaf` writes whatever is not a list or a map. */
export function show(value: Value, leaf: (value: Value) => string = showScalar, depth: number = 0): string {
  within('depth', depth);
  const inner = (item: Value): string => show(item, leaf, depth + 1);
  if (isList(value)) return `[${joinBounded(value, ' ', inner)}]`;
  if (!(value instanceof Map)) return leaf(value);
  return `map[${joinBounded(sortedEntries(value), ' ', ([key, item]) => `${leaf(key)}:${inner(item)}`)}]`;
}

function showScalar(value: Value): string {
  if (value instanceof Struct) return value.parts.text ?? show(value.parts.data?.());
  if (typeof value !== 'number') return isNil(value) ? '<nil>' : String(value);
  // %v changes to an exponent at 21 digits, but %g, which it uses for the shortest form, already does so at 7.
  return Number.isFinite(value) && Math.abs(value) >= 1e6 ? twoDigitExponent(value.toExponential()) : showFloat(value);
}

export const hex = (code: number, width: number): string => code.toString(16).padStart(width, '0');

const LETTERS = new Map(Object.entries(ESCAPES).map(([letter, character]) => [character, `\\${letter}`]));

/** Go's %q. */
export function goQuote(text: string): string {
  const escaped = text.replace(/["\\]|[^\p{L}\p{M}\p{N}\p{P}\p{S} ]/gu, (character) => {
    const code = character.codePointAt(0) ?? 0;
    const numbered = code < 0x80 ? `\\x${hex(code, 2)}` : code < 0x10000 ? `\\u${hex(code, 4)}` : `\\U${hex(code, 8)}`;
    return LETTERS.get(character) ?? numbered;
  });
  return `"${escaped}"`;
}

/** Go's Sprint, which puts a space between two operands only if neither is text. */
export const sprint = (...values: Value[]): string =>
  joinBounded(values.entries(), '', ([index, value]) => {
    const apart = index > 0 && typeof value !== 'string' && typeof values[index - 1] !== 'string';
    return (apart ? ' ' : '') + show(value);
  });

/** JavaScript rounds an exact half away from zero, Go to the even digit. */
function toFixed(value: number, digits: number): string {
  const exact = value.toFixed(Math.min(digits + 30, 100));
  const cut = exact.indexOf('.') + 1 + digits;
  const head = exact.slice(0, cut).replace(/\.$/, '');
  return /^50*$/.test(exact.slice(cut)) && /[02468]$/.test(head) ? head : value.toFixed(digits);
}

const BASES: Readonly<Record<string, number>> = { d: 10, b: 2, o: 8, x: 16, X: 16 };

function byVerb(value: Value, verb: string, precision: number | undefined): string | undefined {
  const text = value instanceof Struct ? showScalar(value) : value;
  if (typeof text === 'string') {
    const cut = precision === undefined ? text : [...text].slice(0, precision).join('');
    if (verb === 's' || verb === 'v') return cut;
    return verb === 'q' ? goQuote(cut) : BASES[verb] === 16 ? Buffer.from(cut).toString('hex') : undefined;
  }
  if (verb === 'v' || (verb === 't' && typeof value === 'boolean')) return showScalar(value);
  if (typeof value === 'bigint') {
    if (verb === 'c') return String.fromCodePoint(value >= 0 && value <= 0x10ffff ? Number(value) : 0xfffd);
    return BASES[verb]
      ? value.toString(BASES[verb]).replace(/\w+/, (all) => all.padStart(precision ?? 0, '0'))
      : undefined;
  }
  if (typeof value !== 'number') return undefined;
  const digits = Math.min(precision ?? 6, 99);
  if (verb === 'f' || verb === 'F') return toFixed(value, digits);
  if (verb === 'e') return twoDigitExponent(value.toExponential(digits));
  return verb === 'g' ? showScalar(precision ? Number(value.toPrecision(digits)) : value) : undefined;
}

/** Go's Sprintf, with its way of writing a mistake into the output. */
export function sprintf(format: string, ...args: Value[]): string {
  let [next, indexed, length] = [0, false, 0];
  const named = (value: Value): string => (isNil(value) ? '<nil>' : `${kindOf(value)}=${show(value)}`);
  const pattern = /%([-+# 0]*)(\d{1,6})?(?:\.(\d{0,6}))?(?:\[(\d+)\])?(.?)/gsu;
  const text = format.replace(pattern, (_, flags: string, width = '0', digits, index, verb: string) => {
    if (verb === '%' || verb === '') return verb || '%!(NOVERB)';
    if (index !== undefined) [next, indexed] = [Number(index) - 1, true];
    if (next < 0 || next >= args.length) return `%!${verb}(${index === undefined ? 'MISSING' : 'BADINDEX'})`;
    const argument = args[next++];
    if (verb === 'T') return kindOf(argument);
    const written = show(argument, (value) => {
      let plain = byVerb(value, verb, digits === undefined ? undefined : Number(digits));
      if (plain === undefined) return `%!${verb}(${named(value)})`;
      if (verb === 'X') plain = plain.toUpperCase();
      const numeric = typeof value === 'bigint' || typeof value === 'number';
      if (numeric && flags.includes('#') && BASES[verb] === 16) plain = plain.replace(/^-?/, `$&0${verb}`);
      if (numeric && verb !== 'v' && flags.includes('+') && value >= 0) plain = `+${plain}`;
      const gap = Math.max(Number(width) - [...plain].length, 0);
      if (flags.includes('-')) return plain + ' '.repeat(gap);
      if (!flags.includes('0')) return ' '.repeat(gap) + plain;
      return plain.replace(numeric ? /^[-+]?/ : /^/, (sign) => sign + '0'.repeat(gap));
    });
    within('text', (length += written.length));
    return written;
  });
  return indexed || next >= args.length ? text : `${text}%!(EXTRA ${joinBounded(args.slice(next), ', ', named)})`;
}
