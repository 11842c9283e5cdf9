import { isIP } from 'node:net';

/** For each letter, those that often follow it in English and in the words of this trade. */
const FOLLOWERS: Readonly<Record<string, string>> = {
  a: 'bcdfgiklmnprstuvwxy',
  b: 'aeilorsuy',
  c: 'acdehiklnorstuy',
  d: 'abdeinorsu',
  e: 'abcdefgilmnpqrstuvwxy',
  f: 'aefilortu',
  g: 'aeghilnorsu',
  h: 'aeiortu',
  i: 'abcdefglmnoprstvxz',
  j: 'aeosu',
  k: 'aeisu',
  l: 'adeilostuy',
  m: 'abeimopsu',
  n: 'acdefgiklnostuvy',
  o: 'abcdfgiklmnoprstuvwx',
  p: 'aehiloprstu',
  q: 'lu',
  r: 'acdegiklmnorstuvy',
  s: 'acehiklopstuy',
  t: 'acehiloprstuwy',
  u: 'abcdegilmnprst',
  v: 'aeio',
  w: 'aehios',
  x: 'eipty',
  y: 'emnps',
  z: 'aeo',
};

const isDigit = (character: string): boolean => character >= '0' && character <= '9';
const isUpper = (character: string): boolean => character >= 'A' && character <= 'Z';
const isAlphanumeric = (character: string): boolean => /[a-z\d]/i.test(character);

/** How unlike a name it is for one letter or digit to follow another, from 0 to 1. */
function oddness(first: string, second: string): number {
  if (isDigit(first) || isDigit(second)) return isDigit(first) === isDigit(second) ? 0 : 1;
  if (!isUpper(first) && isUpper(second)) return 1;
  return FOLLOWERS[first.toLowerCase()]?.includes(second.toLowerCase()) ? 0 : 1;
}

function isJumble(text: string): boolean {
  let [pairs, odd] = [0, 0];
  for (let index = 0; index < text.length; index++) {
    const [first, second] = [text.charAt(index), text.charAt(index + 1)];
    if (/[!#$%&~?+]/.test(first)) [pairs, odd] = [pairs + 1, odd + 1];
    else if (isAlphanumeric(first) && isAlphanumeric(second)) [pairs, odd] = [pairs + 1, odd + oddness(first, second)];
  }
  return text.length >= 8 && odd >= 3 && odd >= pairs / 4;
}

const HOST =
  /^(?:[a-z][a-z\d+]{1,15}:\/\/)?(\[[\da-f:]+\]|[\d.]{7,15}|localhost|[a-z\d.*-]{1,253}\.[a-z]{2,12})(?::\d{1,5})?\/?$/;

/** An IP address, a range, or a host with or without its scheme and port. */
export const isAddress = (text: string): boolean => isIP(text.replace(/\/\d{1,3}$/, '')) !== 0 || HOST.test(text);

/** Parts of ordinary settings that would pass for random: interfaces, versions, digests, quantities, references. */
const FAMILIAR =
  /\b(?:(?:en[ops]|wlp|eth|bond)\d[a-z\d]{0,6}|enx[\da-f]{12}|sha256:[\da-f]{64}|v\d(?:(?:alpha|beta)\d)?|k[038]s|ipv[46]|utf-?8|(?:\d{1,4}(?:h|m|s|ms))+|\d{1,6}[KMG]i?B?)\b|\$\([A-Z_]+\)/g;

/** Generated rather than written: hex, base64, a UUID, a long number, or characters that spell nothing. */
export function looksRandom(value: string): boolean {
  const text = value
    .slice(0, 4096)
    .split(/[\s,=]/)
    .filter((part) => !isAddress(part))
    .join(' ')
    .replace(FAMILIAR, ' ');
  if (/[\da-f]{12}|[a-z]{24}/.test(text) || /[\dA-F]{12}|[A-Z]{24}/.test(text)) return true;
  const runs = text.match(/[a-z\d]{8,}/gi) ?? [];
  if (runs.some((run) => /\d[a-z]+\d|[a-z]\d+[a-z]/i.test(run) || isJumble(run))) return true;
  return text.split(' ').some(isJumble);
}

/** One run of letters and digits that is unlikely to be a word, even if it happens to read like one. */
export const isOpaque = (value: string): boolean =>
  /^(?:(?=.*\d)(?=.*[a-z])[a-z\d]{8,}|[a-z]{15,}|\d{12,})$/i.test(value.slice(0, 4096).replace(FAMILIAR, '')) &&
  !/^(?:[A-Z][a-z]{2,})+$/.test(value);

/** The full lines of a PEM document. A cluster may hold thousands of keys, so these are not sought in encoded forms. */
export const pemLines = (text: string): string[] =>
  text.includes('-----BEGIN ') ? (text.match(/^[A-Za-z\d+/]{64}$/gm) ?? []) : [];

const SECRET_WORD =
  /pass(?:word|wd|phrase)|(?:require|master|store|key)pass$|(?:^|_)(?:pass|pwd?|pin|psk|salt|auth|key|keys|dsn|cookie)(?:_|$)|secret|token|credential|authorization|(?:api|access|private)key/;
const POINTER =
  /_(?:files?|path|dir|name|namespace|ref|url|uri|endpoint|host|port|type|mode|method|ttl|enabled|length|size|timeout)$/;

/** DB_PASSWORD and clientKeyData name a secret. TOKEN_FILE and secretName only say where one is. */
export function namesSecret(name: string): boolean {
  const words = name
    .replace(/([a-z])([A-Z])/g, '$1_$2')
    .replace(/[^a-z\d]+/gi, '_')
    .toLowerCase();
  return SECRET_WORD.test(words) && !POINTER.test(words);
}

/** A switch, or a reference to the real value. */
export const isPlaceholder = (value: string): boolean =>
  /^(?:|true|false|yes|no|on|off|none|null|[01]|\$\(\w+\)|\$\{?[A-Z_]+\}?|(?:\/[a-z\d._-]+){2,})$/.test(
    value.length <= 5 ? value.toLowerCase() : value,
  );

export const isSecretSetting = (name: string, value: string): boolean =>
  (namesSecret(name) && !isPlaceholder(value)) || looksRandom(value);
