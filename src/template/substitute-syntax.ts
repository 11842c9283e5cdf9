import { SlipwayError } from '../model/error.ts';

/** `${name}`, with the operator and the arguments that follow the name. `length` stands for `${#name}`. */
export interface Expansion {
  readonly name: string;
  readonly operator: string;
  readonly args: readonly Argument[];
}

export type Argument = string | Expansion;

/** A run of text within one line, or an expansion, with the line of the source on which it starts. */
export interface Piece {
  readonly content: Argument;
  readonly line: number;
}

const MAX_DEPTH = 64;
const PADDED = /\$\{[\t\n\f\r ]*[A-Za-z0-9_$]+[\t\n\f\r ]*\}/g;
const NAME = /[\p{L}\p{Nd}_]+/uy;
const DEFAULTING = /=|:[-=?+]/y;

/** The text with `${ NAME }` closed up, and the offsets in it at which the source's second and later lines start. */
function closeUp(source: string): { text: string; lineStarts: number[] } {
  const lineStarts: number[] = [];
  let text = '';
  let taken = 0;
  const append = (part: string, kept: string): void => {
    for (const { index } of part.matchAll(/\n/g)) lineStarts.push(text.length + (kept === part ? index + 1 : 1));
    text += kept;
  };
  for (const match of source.matchAll(PADDED)) {
    const before = source.slice(taken, match.index);
    append(before, before);
    append(match[0], match[0].replace(/\s/g, ''));
    taken = match.index + match[0].length;
  }
  append(source.slice(taken), source.slice(taken));
  return { text, lineStarts };
}

/** Accepts and refuses exactly what clusterctl does, which is less than a shell accepts. */
class Parser {
  readonly #text: string;
  readonly #lineStarts: readonly number[];
  readonly #file: string;
  #at = 0;
  #line = 1;
  #opened = 0;

  constructor(source: string, file: string) {
    const { text, lineStarts } = closeUp(source);
    this.#text = text;
    this.#lineStarts = lineStarts;
    this.#file = file;
  }

  pieces(): Piece[] {
    const pieces: Piece[] = [];
    while (this.#at < this.#text.length) {
      while ((this.#lineStarts[this.#line - 1] ?? Infinity) <= this.#at) this.#line++;
      this.#opened = this.#at;
      const content = this.#opens() ? this.#expansion(1) : this.#literal('\n', /\$\$/y) + (this.#take(/\n/y) ?? '');
      pieces.push({ content, line: this.#line });
    }
    return pieces;
  }

  #opens(): boolean {
    return this.#text.startsWith('${', this.#at);
  }

  #take(pattern: RegExp): string | undefined {
    pattern.lastIndex = this.#at;
    const found = pattern.exec(this.#text)?.[0];
    this.#at += found?.length ?? 0;
    return found;
  }

  /** Text up to one of `stops` or the next expansion. A pair that matches `escape` stands for its second character. */
  #literal(stops: string, escape?: RegExp): string {
    let text = '';
    let from = this.#at;
    while (this.#at < this.#text.length && !this.#opens()) {
      const character = this.#text.charAt(this.#at);
      if (escape && (character === '$' || character === '\\') && this.#take(escape)) {
        text += this.#text.slice(from, this.#at - 2);
        from = this.#at - 1;
      } else if (stops.includes(character)) break;
      else this.#at++;
    }
    return text + this.#text.slice(from, this.#at);
  }

  #argument(depth: number, stops: string, escape?: RegExp): Argument {
    if (this.#opens()) return this.#expansion(depth + 1);
    const ended = this.#at >= this.#text.length;
    return this.#literal(stops, escape) || this.#fail(ended ? 'it is never closed' : 'an argument is missing');
  }

  #expansion(depth: number): Expansion {
    if (depth > MAX_DEPTH) this.#fail(`it is nested more than ${MAX_DEPTH} deep`);
    this.#at += 2;
    const length = this.#take(/#/y);
    const name = this.#take(NAME) ?? this.#fail('it does not start with a name of letters, digits and _');
    const rest = length ? { operator: 'length', args: [] } : this.#operation(depth);
    if (!this.#take(/\}/y)) this.#fail(`a } was expected after the use of ${name}`);
    return { name, ...rest };
  }

  #operation(depth: number): Omit<Expansion, 'name'> {
    const args: Argument[] = [];
    const closes = (): boolean => this.#text[this.#at] === '}';
    if (this.#take(DEFAULTING)) {
      while (!closes()) args.push(this.#argument(depth, '}'));
      return { operator: '=', args };
    }
    const operator = this.#take(/:|[,^]{1,2}|\/[/#%]?|##?|%%?/y) ?? '';
    if (operator === ':') {
      args.push(this.#argument(depth, ':}'));
      if (this.#take(/:+/y)) args.push(this.#argument(depth, '}'));
    } else if (operator.startsWith('/')) {
      const escape = /\$\$|\\[/\\]/y;
      args.push(this.#argument(depth, '/', escape));
      if (!this.#take(/\/+/y)) this.#fail('a / was expected between the text and its replacement');
      if (!closes()) args.push(this.#argument(depth, '}', escape));
    } else if (/^[#%]/.test(operator)) args.push(this.#argument(depth, '}'));
    return { operator, args };
  }

  #fail(reason: string): never {
    // The name is enough to find the place, and what follows it could be a secret default.
    const start = /^\$\{#?\w{0,80}[^\w\s]?/.exec(this.#text.slice(this.#opened, this.#opened + 90))?.[0] ?? '${';
    throw new SlipwayError(`The substitution that starts with ${start} cannot be read: ${reason}.`, {
      code: 'SUBSTITUTION_SYNTAX',
      location: { file: this.#file, line: this.#line },
      fix: 'Write ${NAME} or ${NAME:=default}. To keep a ${ as text, for a script or in a comment, write $${.',
      badInput: true,
    });
  }
}

export const parseSubstitutions = (text: string, file: string): Piece[] => new Parser(text, file).pieces();
