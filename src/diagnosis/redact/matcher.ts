import { MASK } from './patterns.ts';
import { looksRandom, pemLines } from './shape.ts';

/** Shorter values occur by chance in any text. */
const MIN_LENGTH = 6;
/** Long values are sought in pieces, which also finds one that a log has cut short. */
const PIECE = 48;
const MAX_LENGTH = 4096;
const FILTER_BITS = 22;

/** The base64 characters that stand for the value wherever it lies in a longer text, as in `user:password`. */
function base64Forms(value: string): string[] {
  const bytes = Buffer.from(value);
  const inner = [0, 1, 2].map((shift) =>
    Buffer.concat([Buffer.alloc(shift), bytes])
      .toString('base64')
      .slice(Math.ceil((shift * 4) / 3), Math.floor(((shift + bytes.length) * 4) / 3)),
  );
  const whole = bytes.toString('base64');
  // The `base64` program breaks its lines.
  const lines = whole.length > 76 ? (whole.match(/.{1,76}/g) ?? []) : [];
  return [whole, ...lines, ...inner]
    .filter((form) => form.length >= 8)
    .flatMap((form) => [form, form.replaceAll('+', '-').replaceAll('/', '_')]);
}

const hex = (character: string, digits: number): string => character.charCodeAt(0).toString(16).padStart(digits, '0');

function escapedForms(value: string): string[] {
  if (/^[\w.-]+$/.test(value)) return [];
  const json = JSON.stringify(value).slice(1, -1);
  // The trip through a Buffer mends a lone surrogate, which cannot be percent-encoded.
  const url = encodeURIComponent(Buffer.from(value).toString());
  const strictUrl = url.replace(/[!'()*]/g, (character) => `%${hex(character, 2).toUpperCase()}`);
  return [
    json,
    JSON.stringify(json).slice(1, -1),
    json.replace(/[<>&]/g, (character) => `\\u${hex(character, 4)}`),
    json.replace(/[\u0080-\uffff]/g, (character) => `\\u${hex(character, 4)}`),
    url,
    strictUrl,
    strictUrl.replaceAll('%20', '+'),
    strictUrl.replaceAll('%2F', '/'),
    strictUrl.replace(/%[\dA-F]{2}/g, (escape) => escape.toLowerCase()),
  ];
}

function hashAt(text: string, start: number): number {
  let hash = 0;
  for (let index = start; index < start + MIN_LENGTH; index++) {
    hash = Math.imul(hash ^ text.charCodeAt(index), 0x9e3779b1);
  }
  return hash >>> (32 - FILTER_BITS);
}

/** Hides any number of values in one pass: a table of their beginnings says where a closer look is worth it. */
export class ValueMatcher {
  readonly #forms = new Set<string>();
  readonly #filter = new Uint8Array(2 ** FILTER_BITS);
  readonly #lengths = new Map<number, number[]>();

  constructor(values: Iterable<string>) {
    for (const whole of values) {
      if (whole.length < MIN_LENGTH || MASK.includes(whole)) continue;
      const value = whole.slice(0, MAX_LENGTH);
      // A piece of a document may be ordinary text. Its lines are values of their own, except a key's.
      const plain =
        value.length > PIECE && value.trim().includes('\n') ? pemLines(whole) : [value, ...escapedForms(value)];
      for (const form of new Set([...plain, ...base64Forms(value)])) {
        for (let start = 0; start < form.length; start += PIECE) {
          this.#add(start + PIECE > form.length ? form.slice(-PIECE) : form.slice(start, start + PIECE));
        }
        const head = form.slice(0, PIECE / 2);
        if (head !== form && (!plain.includes(form) || looksRandom(head))) this.#add(head);
      }
    }
  }

  hide(text: string): string {
    let [result, copied] = ['', 0];
    for (let start = 0; start + MIN_LENGTH <= text.length; start++) {
      const hash = hashAt(text, start);
      if (this.#filter[hash] === 0) continue;
      const length = this.#lengths.get(hash)?.find((size) => this.#forms.has(text.slice(start, start + size)));
      if (length === undefined) continue;
      let [from, end] = [start, start + length];
      // What lies next to a piece is the rest of the value.
      if (length === PIECE) while (from > copied && /[\w+/]/.test(text.charAt(from - 1))) from--;
      if (length >= PIECE / 2 && end > copied) while (/[\w+/=-]/.test(text.charAt(end))) end++;
      // Values that touch or overlap share one mask.
      if (from > copied || result === '') result += text.slice(copied, from) + MASK;
      copied = Math.max(copied, end);
    }
    return result + text.slice(copied);
  }

  #add(form: string): void {
    this.#forms.add(form);
    const hash = hashAt(form, 0);
    this.#filter[hash] = 1;
    const lengths = this.#lengths.get(hash) ?? [];
    if (!lengths.includes(form.length)) {
      this.#lengths.set(
        hash,
        [...lengths, form.length].toSorted((a, b) => b - a),
      );
    }
  }
}
