/** What each `${NAME...}` operator does to a value. Lengths and offsets count bytes, as they do in clusterctl. */
type Operator = (value: string, args: readonly string[]) => string;

type GlobPart = '*' | ((character: string) => boolean);

const CLASS_MEMBER = String.raw`(?:\\.|[^\\\]-])`;
const RANGE = new RegExp(`(${CLASS_MEMBER})(?:-(${CLASS_MEMBER}))?`, 'gsu');
const GLOB_PART = new RegExp(String.raw`\[(\^|(?!\^))((?:${CLASS_MEMBER}(?:-${CLASS_MEMBER})?)+)\]|\\.|[^\\[]`, 'gsuy');

const unescaped = (text: string): string => text.replace(/^\\/, '');
const pointOf = (text: string): number => unescaped(text).codePointAt(0) ?? 0x5c;

/** Undefined for a malformed pattern, which matches nothing. */
function parseGlob(pattern: string): GlobPart[] | undefined {
  const matches = [...pattern.matchAll(GLOB_PART)];
  if (matches.map(([text]) => text).join('') !== pattern) return undefined;
  return matches.map(([text, negated, members]): GlobPart => {
    if (text === '*') return '*';
    if (text === '?') return () => true;
    if (members === undefined) return (character) => character === unescaped(text);
    const ranges = [...members.matchAll(RANGE)].map(
      ([, low = '', high = low]) => [pointOf(low), pointOf(high)] as const,
    );
    return (character) =>
      ranges.some(([low, high]) => low <= pointOf(character) && pointOf(character) <= high) !== Boolean(negated);
  });
}

/** The lengths of the non-empty prefixes that match, shortest first. */
function matchingPrefixes(characters: readonly string[], glob: readonly GlobPart[]): number[] {
  let ends = [true, ...characters.map(() => false)];
  for (const part of glob) {
    const before = ends;
    const first = before.indexOf(true);
    ends = before.map((_, end) =>
      part === '*' ? first >= 0 && end >= first : before[end - 1] === true && part(characters[end - 1] ?? ''),
    );
  }
  return ends.flatMap((matches, end) => (matches && end > 0 ? [end] : []));
}

const trimPrefix =
  (longest: boolean): Operator =>
  (value, [pattern = '']) => {
    const characters = Array.from(value);
    const glob = parseGlob(pattern);
    return glob ? characters.slice(matchingPrefixes(characters, glob).at(longest ? -1 : 0) ?? 0).join('') : value;
  };

const reversed = (text: string): string => Array.from(text).toReversed().join('');

// clusterctl reverses the pattern as plain text, so a [class] in a suffix does not work there either.
const trimSuffix =
  (longest: boolean): Operator =>
  (value, args) =>
    reversed(trimPrefix(longest)(reversed(value), args.map(reversed)));

const substring: Operator = (value, args) => {
  if (!args.every((arg) => /^[-+]?\d+$/.test(arg))) return value;
  const bytes = Buffer.from(value);
  const [offset = 0, length = bytes.length] = args.map(Number);
  const start = offset < 0 ? Math.max(0, bytes.length + offset) : offset;
  return bytes.subarray(start, start + Math.max(0, length)).toString();
};

/** Go changes case letter by letter, so ß stays ß. */
const recase =
  (which: RegExp, upper: boolean): Operator =>
  (value) =>
    value.replace(which, (letter) => {
      const changed = upper ? letter.toUpperCase() : letter.toLowerCase();
      return changed.length === letter.length ? changed : letter;
    });

const OPERATORS: Readonly<Record<string, Operator>> = {
  '=': (value, args) => value || args.join(''),
  length: (value) => String(Buffer.byteLength(value)),
  ':': substring,
  '^': recase(/^./su, true),
  '^^': recase(/./gsu, true),
  ',': recase(/^./su, false),
  ',,': recase(/./gsu, false),
  '#': trimPrefix(false),
  '##': trimPrefix(true),
  '%': trimSuffix(false),
  '%%': trimSuffix(true),
  '/': (value, [from = '', to = '']) => value.replace(from, () => to),
  '//': (value, [from = '', to = '']) => value.replaceAll(from, () => to),
  // Without a replacement, these two leave the value alone.
  '/#': (value, [from = '', to]) =>
    to !== undefined && value.startsWith(from) ? to + value.slice(from.length) : value,
  '/%': (value, [from = '', to]) =>
    to !== undefined && value.endsWith(from) ? value.slice(0, value.length - from.length) + to : value,
};

export const applyOperator = (operator: string, value: string, args: readonly string[]): string =>
  OPERATORS[operator]?.(value, args) ?? value;
