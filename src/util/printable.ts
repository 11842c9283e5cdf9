// Control characters, and the marks that make a terminal reorder or break a line.
const UNSAFE = /[\p{Cc}\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/gu;

const escaped = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;

/** Text from outside, with its lines kept and all that could steer a terminal spelled out. */
export const printable = (text: string): string =>
  text.replaceAll('\r\n', '\n').replace(UNSAFE, (found) => (found === '\n' || found === '\t' ? found : escaped(found)));
