import { plural } from '../../util/words.ts';
import { Refusal, within } from './error.ts';

/** A bigint is Go's int, a number its float64, null a nil pointer, and undefined "no value". */
export type Value = undefined | null | boolean | bigint | number | string | readonly Value[] | Dict | Struct;

export type Dict = Map<string, Value>;

/** Go's map[string]string, in which `index` finds an empty text under a missing key. */
export class TextMap extends Map<string, Value> {}

export type Func = (...args: Value[]) => Value;

export interface StructParts {
  /** The field or method. Throws a Refusal if there is none. */
  member(name: string): Value | Func;
  /** Its String method. */
  readonly text?: string | undefined;
  /** What it is as JSON. */
  data?(): Value;
  /** A nil pointer whose methods still work. */
  readonly isNil?: boolean;
}

export class Struct {
  readonly parts: StructParts;

  constructor(parts: StructParts) {
    this.parts = parts;
  }
}

export function structOf(what: string, members: Readonly<Record<string, Value | Func>>, text?: string): Struct {
  const member = (name: string): Value | Func => {
    if (Object.hasOwn(members, name)) return members[name];
    throw new Refusal(`${what} has no ${name}`, `It has ${Object.keys(members).join(', ')}.`);
  };
  return new Struct({ member, text, data: () => text });
}

export const isList = (value: Value): value is readonly Value[] => Array.isArray(value);
export const isNil = (value: Value): value is null | undefined => value === null || value === undefined;

export function kindOf(value: Value): string {
  if (isNil(value)) return 'invalid';
  if (typeof value === 'object') return isList(value) ? 'slice' : value instanceof Map ? 'map' : 'struct';
  return { string: 'string', boolean: 'bool', bigint: 'int', number: 'float64' }[typeof value as 'string'];
}

export const describe = (value: Value): string => (isNil(value) ? 'no value' : `a value of type ${kindOf(value)}`);

export function isTrue(value: Value): boolean {
  if (value instanceof Struct) return !value.parts.isNil;
  return value instanceof Map ? value.size > 0 : isList(value) ? value.length > 0 : Boolean(value);
}

export const byBytes = (a: string, b: string): number => Buffer.compare(Buffer.from(a), Buffer.from(b));

export const sortedEntries = (map: Dict): [string, Value][] => [...map].sort(([a], [b]) => byBytes(a, b));

/** Plain data as a template sees it. Go's JSON reader makes every number a float. */
export function fromPlain(plain: unknown, numbers: 'int' | 'float' = 'int', depth: number = 0): Value {
  within('depth', depth);
  const inner = (item: unknown): Value => fromPlain(item, numbers, depth + 1);
  if (Array.isArray(plain)) return plain.map(inner);
  if (plain === null || plain === undefined) return undefined;
  if (typeof plain === 'object') return new Map(Object.entries(plain).map(([key, item]) => [key, inner(item)]));
  return numbers === 'int' && Number.isInteger(plain) ? BigInt(plain as number) : (plain as Value);
}

interface Parameters {
  s: string;
  i: number;
  b: boolean;
  l: readonly Value[];
  m: Dict;
  a: Value;
}

type Arguments<S extends string> = S extends `${infer Last extends keyof Parameters}*`
  ? Parameters[Last][]
  : S extends `${infer First extends keyof Parameters}${infer Rest}`
    ? [Parameters[First], ...Arguments<Rest>]
    : [];

const KINDS: Readonly<Record<string, string>> = { s: 'string', i: 'int', b: 'bool', l: 'slice', m: 'map' };

/** A function that checks its arguments as Go does. A letter of Parameters stands for each; `*` repeats the last. */
export function typed<S extends string>(signature: S, run: (...args: Arguments<S>) => Value): Func {
  const letters = signature.replace('*', '');
  const open = signature.endsWith('*');
  const least = letters.length - Number(open);
  return (...args) => {
    if (args.length < least || (!open && args.length > least)) {
      throw new Refusal(`it takes ${open ? 'at least ' : ''}${plural(least, 'argument')} and was given ${args.length}`);
    }
    const checked = args.map((value, index) => {
      const kind = KINDS[letters.charAt(Math.min(index, letters.length - 1))];
      if (kind === undefined) return value;
      if (kind === kindOf(value)) return kind === 'int' ? Number(value) : value;
      if (kind === 'map' && isNil(value)) return new Map();
      const fix = isNil(value) ? 'Set the parameter or credential, or give it a `default`.' : undefined;
      throw new Refusal(`argument ${index + 1} must be of type ${kind}, and is ${describe(value)}`, fix);
    });
    return run(...(checked as Arguments<S>));
  };
}

export type Functions = Readonly<Record<string, Func>>;
