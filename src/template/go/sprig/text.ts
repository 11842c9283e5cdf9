import { posix } from 'node:path';
import { Refusal, within } from '../error.ts';
import { goQuote, joinBounded, show } from '../format.ts';
import { byBytes, type Func, type Functions, isList, isNil, TextMap, typed, type Value } from '../values.ts';

const textsOf = (value: Value): string[] =>
  (isList(value) ? value : [value]).filter((item) => !isNil(item)).map((item) => show(item));

const joined = (separator: string, value: Value, write = (text: string): string => text): string =>
  joinBounded(textsOf(value), separator, write);

function repeat(count: number, text: string): string {
  if (count < 0) throw new Refusal('the count is below zero');
  within('text', count * text.length);
  return text.repeat(count);
}

function indent(width: number, text: string): string {
  const pad = repeat(width, ' ');
  return joinBounded(text.split('\n'), '\n', (line) => pad + line);
}

const split = (separator: string, text: string): string[] => (separator ? text.split(separator) : [...text]);

function splitN(separator: string, most: number, text: string): string[] {
  const parts = split(separator, text);
  if (most < 0 || parts.length <= most) return parts;
  return most === 0 ? [] : [...parts.slice(0, most - 1), parts.slice(most - 1).join(separator)];
}

const numbered = (parts: string[]): Value => new TextMap(parts.map((part, index) => [`_${index}`, part]));

function trimAll(set: string, text: string): string {
  const characters = [...text];
  const stays = (character: string): boolean => !set.includes(character);
  return characters.slice(Math.max(characters.findIndex(stays), 0), characters.findLastIndex(stays) + 1).join('');
}

const bytesOf = (text: string, start: number, end?: number): string =>
  Buffer.from(text).subarray(start, end).toString();

const words = (separator: string): Func =>
  typed('s', (text) =>
    text.replace(/(?<=[\p{Ll}\d])(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll})|[-_\s]/gu, separator).toLowerCase(),
  );

const CLASSES: Readonly<Record<string, string>> = {
  alnum: 'a-zA-Z0-9',
  alpha: 'a-zA-Z',
  digit: '0-9',
  lower: 'a-z',
  upper: 'A-Z',
  space: '\\s',
  word: '\\w',
  xdigit: '0-9a-fA-F',
};

/** Go's syntax in JavaScript's engine. */
function regex(pattern: string): RegExp {
  const [head = '', flags = ''] = /^\(\?([ims]+)\)/.exec(pattern) ?? [];
  const body = pattern.slice(head.length).replace(/\\.|\(\?P<|\[:(\w+):\]/g, (found, name?: string) => {
    if (name) return CLASSES[name] ?? found;
    return { '\\A': '(?<![^])', '\\z': '(?![^])', '(?P<': '(?<' }[found] ?? found;
  });
  try {
    return new RegExp(body, `g${flags}${/\\p\{/i.test(body) ? 'u' : ''}`);
  } catch {
    throw new Refusal('the regular expression is not valid');
  }
}

/** Go does not count an empty match that touches the match before it. */
function matches(pattern: string, text: string, most: number = -1): RegExpExecArray[] {
  const found = [...text.matchAll(regex(pattern))].filter((match, index, all) => {
    const before = all[index - 1];
    return match[0] !== '' || !before || before.index + before[0].length < match.index;
  });
  return most < 0 ? found : found.slice(0, most);
}

function between(found: readonly RegExpExecArray[], text: string): string[] {
  const starts = [0, ...found.map((match) => match.index + match[0].length)];
  return starts.map((start, index) => text.slice(start, found[index]?.index));
}

function replaceMatches(pattern: string, text: string, write: (match: RegExpExecArray) => string): string {
  const found = matches(pattern, text);
  return joinBounded(between(found, text).entries(), '', ([i, part]) => part + (found[i] ? write(found[i]) : ''));
}

const expand = (template: string, match: RegExpExecArray): string =>
  template.replace(/\$(?:\$|\{(\w+)\}|(\w+))/g, (_, braced?: string, bare?: string) => {
    const name = braced ?? bare;
    if (name === undefined) return '$';
    return (/^\d+$/.test(name) ? match[Number(name)] : match.groups?.[name]) ?? '';
  });

const clean = (path: string): string => posix.normalize(path).replace(/(?<=.)\/$/, '');

export const TEXT: Functions = {
  trim: typed('s', (text) => text.trim()),
  trimAll: typed('ss', trimAll),
  trimPrefix: typed('ss', (prefix, text) => (text.startsWith(prefix) ? text.slice(prefix.length) : text)),
  trimSuffix: typed('ss', (end, text) => (text.endsWith(end) ? text.slice(0, text.length - end.length) : text)),
  upper: typed('s', (text) => text.toUpperCase()),
  lower: typed('s', (text) => text.toLowerCase()),
  title: typed('s', (text) => text.replace(/(?<![\p{L}\d_])\p{L}/gu, (letter) => letter.toUpperCase())),
  untitle: typed('s', (text) => text.replace(/(?<!\S)\p{L}/gu, (letter) => letter.toLowerCase())),
  snakecase: words('_'),
  kebabcase: words('-'),
  camelcase: typed('s', (text) => text.replace(/(?:^|[-_\s])(\p{L})/gu, (_, letter: string) => letter.toUpperCase())),
  nospace: typed('s', (text) => text.replace(/\s/g, '')),
  repeat: typed('is', repeat),
  substr: typed('iis', (start, end, text) => bytesOf(text, Math.max(start, 0), end < 0 ? undefined : end)),
  trunc: typed('is', (count, text) => (count < 0 ? bytesOf(text, count) : bytesOf(text, 0, count))),
  abbrev: typed('is', (width, text) => (width < 4 || text.length <= width ? text : `${text.slice(0, width - 3)}...`)),
  contains: typed('ss', (part, text) => text.includes(part)),
  hasPrefix: typed('ss', (prefix, text) => text.startsWith(prefix)),
  hasSuffix: typed('ss', (suffix, text) => text.endsWith(suffix)),
  quote: (...values) => joined(' ', values, goQuote),
  squote: (...values) => joined(' ', values, (text) => `'${text}'`),
  cat: (...values) => joined(' ', values),
  indent: typed('is', indent),
  nindent: typed('is', (width, text) => `\n${indent(width, text)}`),
  replace: typed('sss', (old, fresh, text) => joinBounded(old ? text.split(old) : ['', ...text, ''], fresh, String)),
  plural: typed('ssi', (one, many, count) => (count === 1 ? one : many)),
  toString: typed('a', (value) => show(value)),
  toStrings: typed('a', textsOf),
  join: typed('sa', (separator, value) => joined(separator, value)),
  sortAlpha: typed('a', (value) => textsOf(value).sort(byBytes)),
  splitList: typed('ss', split),
  split: typed('ss', (separator, text) => numbered(split(separator, text))),
  splitn: typed('sis', (separator, most, text) => numbered(splitN(separator, most, text))),
  regexMatch: typed('ss', (pattern, text) => regex(pattern).test(text)),
  regexFind: typed('ss', (pattern, text) => regex(pattern).exec(text)?.[0] ?? ''),
  regexFindAll: typed('ssi', (pattern, text, most) => matches(pattern, text, most).map(([found]) => found)),
  regexReplaceAll: typed('sss', (pattern, text, by) => replaceMatches(pattern, text, (match) => expand(by, match))),
  regexReplaceAllLiteral: typed('sss', (pattern, text, by) => replaceMatches(pattern, text, () => by)),
  regexSplit: typed('ssi', (pattern, text, most) => {
    const cuts = matches(pattern, text).filter(({ 0: found, index }) => found || (index > 0 && index < text.length));
    return most === 0 ? [] : between(most < 0 ? cuts : cuts.slice(0, most - 1), text);
  }),
  regexQuoteMeta: typed('s', (text) => text.replace(/[\\.+*?()|[\]{}^$]/g, '\\$&')),
  base: typed('s', (path) => posix.basename(path) || (path ? '/' : '.')),
  dir: typed('s', (path) => clean(path.slice(0, path.lastIndexOf('/') + 1))),
  ext: typed('s', (path) => /\.[^./]*$/.exec(path)?.[0] ?? ''),
  clean: typed('s', clean),
  isAbs: typed('s', (path) => path.startsWith('/')),
};
