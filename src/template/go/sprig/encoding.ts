import { createHash, randomBytes, randomInt, randomUUID } from 'node:crypto';
import { Refusal, within } from '../error.ts';
import { hex, joinBounded } from '../format.ts';
import { fromPlain, type Func, type Functions, isList, sortedEntries, Struct, typed, type Value } from '../values.ts';

export function toJson(value: Value, step: string = '', depth: number = 0): string {
  within('depth', depth);
  if (value instanceof Struct) return toJson(value.parts.data?.(), step, depth);
  const inner = (item: Value): string => toJson(item, step, depth + 1);
  const block = <T>(open: string, items: readonly T[], write: (item: T) => string, close: string): string => {
    const line = step && items.length > 0 ? `\n${step.repeat(depth)}` : '';
    return open + joinBounded(items, ',', (item) => line + step + write(item)) + line + close;
  };
  if (isList(value)) return block('[', value, inner, ']');
  if (value instanceof Map) {
    return block('{', sortedEntries(value), ([key, item]) => `${inner(key)}:${step && ' '}${inner(item)}`, '}');
  }
  return typeof value === 'bigint' ? String(value) : JSON.stringify(value ?? null);
}

const forHtml = (json: string): string =>
  json.replace(/[<>&\u2028\u2029]/g, (character) => `\\u${hex(character.charCodeAt(0), 4)}`);

function fromJson(text: string): Value {
  try {
    return fromPlain(JSON.parse(text), 'float');
  } catch (error) {
    if (error instanceof SyntaxError) return undefined;
    throw error;
  }
}

/** Sprig would put its complaint into the output, where it could end up as a password. */
function fromBase64(text: string): string {
  const compact = text.replace(/[\r\n]/g, '');
  if (compact.length % 4 !== 0 || !/^[A-Za-z0-9+/]*={0,2}$/.test(compact)) throw new Refusal('the text is not base64');
  return Buffer.from(compact, 'base64').toString();
}

const digest = (algorithm: string): Func => typed('s', (text) => createHash(algorithm).update(text).digest('hex'));

const random = (alphabet: string): Func =>
  typed('i', (length) => {
    within('items', length);
    return Array.from({ length }, () => alphabet.charAt(randomInt(alphabet.length))).join('');
  });

const [LETTERS, DIGITS] = ['abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ', '0123456789'];

export const ENCODING: Functions = {
  b64enc: typed('s', (text) => Buffer.from(text).toString('base64')),
  b64dec: typed('s', fromBase64),
  sha1sum: digest('sha1'),
  sha256sum: digest('sha256'),
  sha512sum: digest('sha512'),
  toJson: typed('a', (value) => forHtml(toJson(value))),
  toPrettyJson: typed('a', (value) => forHtml(toJson(value, '  '))),
  toRawJson: typed('a', (value) => toJson(value)),
  fromJson: typed('s', fromJson),
  mustFromJson: typed('s', (text) => {
    const value = fromJson(text);
    if (value === undefined && text.trim() !== 'null') throw new Refusal('the text is not JSON');
    return value;
  }),
  randAlphaNum: random(LETTERS + DIGITS),
  randAlpha: random(LETTERS),
  randNumeric: random(DIGITS),
  randBytes: typed('i', (length) => {
    within('items', length);
    return randomBytes(Math.max(length, 0)).toString('base64');
  }),
  uuidv4: typed('', () => randomUUID()),
};
