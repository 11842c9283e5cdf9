import { quoted } from '../../util/text.ts';
import { type Source, syntaxError } from './error.ts';

const PATTERNS = {
  string: /"(?:[^"\\\n]|\\.)*"|`[^`]*`/y,
  character: /'(?:[^'\\\n]|\\.)+'/y,
  number: /[-+]?\.?\d(?:[eEpP][-+]|[\w.])*/y,
  variable: /\$[\p{L}\p{Nd}_]*/uy,
  field: /\.[\p{L}_][\p{L}\p{Nd}_]*/uy,
  word: /[\p{L}_][\p{L}\p{Nd}_]*/uy,
  mark: /:=|[=|(),.]/y,
};

export interface Token {
  readonly kind: keyof typeof PATTERNS | 'end';
  readonly text: string;
  readonly offset: number;
  /** White space stands before it, which is all that tells `.a .b` from `.a.b`. */
  readonly spaced: boolean;
}

export type Piece = { readonly offset: number } & ({ readonly text: string } | { readonly tokens: readonly Token[] });

const isSpace = (character: string | undefined): boolean => character !== undefined && ' \t\r\n'.includes(character);

function matchAt(pattern: RegExp, text: string, offset: number): string | undefined {
  pattern.lastIndex = offset;
  return pattern.exec(text)?.[0];
}

/** The text and the actions of a template, with comments gone and the trim marks applied. */
export function scan(source: Source): Piece[] {
  const { text } = source;
  const pieces: Piece[] = [];
  for (let offset = 0; offset < text.length;) {
    const open = text.indexOf('{{', offset);
    const trims = open >= 0 && text[open + 2] === '-' && isSpace(text[open + 3]);
    let end = open < 0 ? text.length : open;
    if (trims) while (end > offset && isSpace(text[end - 1])) end--;
    if (end > offset) pieces.push({ offset, text: text.slice(offset, end) });
    if (open < 0) break;
    const start = open + (trims ? 4 : 2);
    if (text.startsWith('/*', start)) offset = afterComment(source, start);
    else {
      const { tokens, next } = action(source, open, start);
      pieces.push({ offset: open, tokens });
      offset = next;
    }
  }
  return pieces;
}

const afterClose = (text: string, offset: number): number | undefined => {
  const close = matchAt(/\}\}|[ \t\r\n]-\}\}[ \t\r\n]*/y, text, offset);
  return close === undefined ? undefined : offset + close.length;
};

function afterComment(source: Source, start: number): number {
  const end = source.text.indexOf('*/', start + 2);
  const next = end < 0 ? undefined : afterClose(source.text, end + 2);
  if (next === undefined) throw syntaxError(source, start, 'has a comment that does not end in */}}');
  return next;
}

function action(source: Source, open: number, start: number): { tokens: Token[]; next: number } {
  const { text } = source;
  const tokens: Token[] = [];
  for (let offset = start; offset < text.length;) {
    const next = afterClose(text, offset);
    const spaced = isSpace(text[offset - 1]);
    if (next !== undefined) return { tokens: [...tokens, { kind: 'end', text: '}}', offset, spaced }], next };
    if (isSpace(text[offset])) offset++;
    else {
      const token = tokenAt(source, offset, spaced);
      tokens.push(token);
      offset += token.text.length;
    }
  }
  throw syntaxError(source, open, 'has a {{ that is never closed');
}

function tokenAt(source: Source, offset: number, spaced: boolean): Token {
  for (const [kind, pattern] of Object.entries(PATTERNS)) {
    const text = matchAt(pattern, source.text, offset);
    if (text !== undefined) return { kind: kind as Token['kind'], text, offset, spaced };
  }
  const character = source.text.charAt(offset);
  if ('"`\''.includes(character)) throw syntaxError(source, offset, 'has a quote that is never closed');
  const hint = character === '-' ? 'A name with a dash needs `index`, as in {{ index .Params "a-b" }}. ' : '';
  throw syntaxError(source, offset, `has ${quoted(character)} inside an action`, hint);
}

export const ESCAPES: Readonly<Record<string, string>> = {
  a: '\u0007',
  b: '\b',
  f: '\f',
  n: '\n',
  r: '\r',
  t: '\t',
  v: '\v',
  '\\': '\\',
  '"': '"',
};

function unescape(source: Source, { text, offset }: Token): string {
  if (text.startsWith('`')) return text.slice(1, -1).replaceAll('\r', '');
  // \x and octal escapes are bytes, of which several may make one character.
  const pattern =
    /((?:\\x[\da-fA-F]{2}|\\[0-3][0-7]{2})+)|\\(?:u([\da-fA-F]{4})|U(00(?:0[\da-fA-F]|10)[\da-fA-F]{4})|(.))/g;
  return text.slice(1, -1).replace(pattern, (_, bytes?: string, short?: string, long?: string, letter: string = '') => {
    if (bytes) {
      const codes = bytes.split('\\').slice(1);
      return Buffer.from(codes.map((code) => (code[0] === 'x' ? Number(`0${code}`) : Number(`0o${code}`)))).toString();
    }
    if (short ?? long) return String.fromCodePoint(Number(`0x${short ?? long}`));
    const plain = letter === text[0] ? letter : ESCAPES[letter];
    if (plain === undefined) throw syntaxError(source, offset, `has the unknown escape \\${letter} in a quoted text`);
    return plain;
  });
}

/** Go's integer syntax, in which a leading zero means octal. */
export function parseInteger(text: string): bigint | undefined {
  const [, sign, digits] =
    /^([-+]?)(0[xX][\da-fA-F_]+|0[bB][01_]+|0[oO]?[0-7_]+|0|[1-9][\d_]*)(?<!_)$/.exec(text) ?? [];
  if (digits === undefined) return undefined;
  const value = BigInt(digits.replaceAll('_', '').replace(/^0(?=\d)/, '0o')) * (sign === '-' ? -1n : 1n);
  return BigInt.asIntN(64, value) === value ? value : undefined;
}

/** The value of a string, character or number token. */
export function literalOf(source: Source, token: Token): string | bigint | number {
  if (token.kind === 'string') return unescape(source, token);
  if (token.kind === 'character') {
    const [only, more] = unescape(source, token);
    if (only && !more) return BigInt(only.codePointAt(0) ?? 0);
    throw syntaxError(source, token.offset, 'has text in single quotes', 'Use double quotes. ');
  }
  const value = parseInteger(token.text) ?? (/[.eE]/.test(token.text) ? Number(token.text.replaceAll('_', '')) : NaN);
  if (typeof value === 'bigint' || Number.isFinite(value)) return value;
  throw syntaxError(source, token.offset, `has ${quoted(token.text)}, which is not a number`);
}
