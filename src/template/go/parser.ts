import type { SlipwayError } from '../../model/error.ts';
import { didYouMean } from '../../util/suggest.ts';
import { quoted } from '../../util/text.ts';
import { LIMITS, type Source, syntaxError } from './error.ts';
import { literalOf, type Piece, scan, type Token } from './lexer.ts';
import type { Value } from './values.ts';

export type Operand = { readonly offset: number; readonly fields: readonly string[] } & (
  | { readonly kind: 'literal'; readonly value: Value }
  | { readonly kind: 'dot' }
  | { readonly kind: 'variable' | 'function'; readonly name: string }
  | { readonly kind: 'group'; readonly pipeline: Pipeline }
);

export type Command = readonly [Operand, ...Operand[]];

export interface Pipeline {
  readonly variables: readonly string[];
  /** `=` in place of `:=`. */
  readonly assigns: boolean;
  readonly commands: readonly Command[];
}

export interface Branch {
  readonly kind: 'if' | 'with' | 'range';
  readonly pipeline: Pipeline;
  readonly body: readonly Node[];
  readonly otherwise: readonly Node[];
}

export type Node = { readonly offset: number } & (
  | { readonly kind: 'text'; readonly text: string }
  | { readonly kind: 'action'; readonly pipeline: Pipeline }
  | Branch
  | { readonly kind: 'template'; readonly name: string; readonly pipeline: Pipeline | undefined }
  | { readonly kind: 'break' | 'continue' }
);

export interface Parsed {
  readonly nodes: readonly Node[];
  readonly defined: ReadonlyMap<string, readonly Node[]>;
}

const CONSTANTS = new Map<string, Value>([
  ['true', true],
  ['false', false],
  ['nil', undefined],
]);

/** As in Go, an unknown function or variable is an error even in a branch that never runs. */
export const parse = (source: Source, functions: ReadonlySet<string>): Parsed => new Parser(source, functions).whole();

class Parser {
  readonly #source: Source;
  readonly #functions: ReadonlySet<string>;
  readonly #pieces: Iterator<Piece, undefined>;
  readonly #defined = new Map<string, readonly Node[]>();
  /** What is left of the current action, last first. */
  #tokens: Token[] = [];
  #variables = ['$'];
  #loops = 0;
  #depth = 0;

  constructor(source: Source, functions: ReadonlySet<string>) {
    this.#source = source;
    this.#functions = functions;
    this.#pieces = scan(source).values();
  }

  whole(): Parsed {
    const { nodes, closer } = this.#list();
    if (closer) throw this.#error(closer, `has an {{${closer.text}}} that belongs to no block`);
    return { nodes, defined: this.#defined };
  }

  #error({ offset }: { offset: number }, message: string, hint?: string): SlipwayError {
    return syntaxError(this.#source, offset, message, hint);
  }

  #peek(ahead = 0): Token {
    return this.#tokens.at(-1 - ahead) ?? { kind: 'end', text: '}}', offset: this.#source.text.length, spaced: false };
  }

  #take(...texts: string[]): Token | undefined {
    return texts.includes(this.#peek().text) ? this.#tokens.pop() : undefined;
  }

  #expect(text: string): void {
    if (!this.#take(text)) throw this.#error(this.#peek(), `has ${quoted(this.#peek().text)} where ${text} should be`);
  }

  #nested<T>(start: Token, read: () => T): T {
    if (++this.#depth > LIMITS.depth) throw this.#error(start, `nests deeper than ${LIMITS.depth} levels`);
    const result = read();
    this.#depth--;
    return result;
  }

  /** Up to an `else`, an `end` or the end of the file. */
  #list(): { nodes: Node[]; closer?: Token } {
    const nodes: Node[] = [];
    for (let piece = this.#pieces.next().value; piece; piece = this.#pieces.next().value) {
      if ('text' in piece) {
        nodes.push({ kind: 'text', ...piece });
        continue;
      }
      this.#tokens = piece.tokens.toReversed();
      const closer = this.#take('else', 'end');
      if (closer) return { nodes, closer };
      nodes.push(...this.#action(piece.offset));
    }
    return { nodes };
  }

  #action(offset: number): Node[] {
    const keyword = this.#take('if', 'with', 'range', 'define', 'block', 'template', 'break', 'continue');
    if (!keyword) return [{ kind: 'action', offset, pipeline: this.#pipeline('}}') }];
    const kind = keyword.text;
    if (kind === 'if' || kind === 'with' || kind === 'range') return [this.#branch(kind, keyword)];
    if (kind === 'break' || kind === 'continue') {
      if (this.#loops === 0) throw this.#error(keyword, `has a {{${kind}}} outside a range`);
      this.#expect('}}');
      return [{ kind, offset }];
    }
    const label = this.#tokens.pop();
    if (label?.kind !== 'string') throw this.#error(keyword, `has a {{${kind}}} with no name in quotes`);
    const name = String(literalOf(this.#source, label));
    if (kind === 'define' && this.#depth > 0) throw this.#error(keyword, 'has a {{define}} inside a block');
    if (kind === 'define') this.#expect('}}');
    const pipeline = kind === 'define' || this.#take('}}') ? undefined : this.#pipeline('}}');
    if (kind !== 'template') this.#define(name, keyword);
    return kind === 'define' ? [] : [{ kind: 'template', offset, name, pipeline }];
  }

  #define(name: string, keyword: Token): void {
    const [variables, loops] = [this.#variables, this.#loops];
    [this.#variables, this.#loops] = [['$'], 0];
    const nodes = this.#nested(keyword, () => this.#untilEnd(keyword));
    [this.#variables, this.#loops] = [variables, loops];
    const isBlank = (list: readonly Node[] = []): boolean =>
      list.every((node) => node.kind === 'text' && !node.text.trim());
    if (isBlank(this.#defined.get(name))) this.#defined.set(name, nodes);
    else if (!isBlank(nodes)) throw this.#error(keyword, `defines ${quoted(name)} twice`);
  }

  #untilEnd(keyword: Token, { nodes, closer } = this.#list()): Node[] {
    if (!closer) throw this.#error(keyword, `has no {{end}} for this {{${keyword.text}}}`);
    if (closer.text !== 'end') throw this.#error(closer, 'has an {{else}} where {{end}} should be');
    this.#expect('}}');
    return nodes;
  }

  #branch(kind: Branch['kind'], keyword: Token): Node {
    return this.#nested(keyword, () => {
      const known = this.#variables.length;
      const pipeline = this.#pipeline('}}', kind === 'range');
      this.#loops += Number(kind === 'range');
      const first = this.#list();
      this.#loops -= Number(kind === 'range');
      let otherwise: Node[] = [];
      if (first.closer?.text === 'else') {
        const chained = kind === 'range' ? undefined : this.#take(kind);
        if (!chained) this.#expect('}}');
        otherwise = chained ? [this.#branch(kind, chained)] : this.#untilEnd(keyword);
      } else this.#untilEnd(keyword, first);
      this.#variables.length = known;
      return { kind, offset: keyword.offset, pipeline, body: first.nodes, otherwise };
    });
  }

  #pipeline(closer: string, isRange = false): Pipeline {
    const pair = isRange && this.#peek(1).text === ',' && this.#peek(2).kind === 'variable';
    const sign = this.#peek().kind === 'variable' ? this.#peek(pair ? 3 : 1).text : '';
    const declared = sign === ':=' || sign === '=' ? this.#tokens.splice(pair ? -4 : -2).reverse() : [];
    const variables = declared.filter(({ kind }) => kind === 'variable').map(({ text }) => text);
    const commands = [this.#command()];
    while (this.#take('|') && this.#peek().text !== closer) {
      const command = this.#command();
      if (command[0].kind === 'literal') throw this.#error(command[0], 'pipes into something that is not a function');
      commands.push(command);
    }
    this.#expect(closer);
    this.#variables.push(...variables);
    return { variables, assigns: sign === '=', commands };
  }

  #command(): Command {
    const operands: [Operand, ...Operand[]] = [this.#operand()];
    for (let next = this.#peek(); !['|', ')', '}}'].includes(next.text); next = this.#peek()) {
      if (!next.spaced) {
        const hint = next.kind === 'number' ? 'A name with a dash or a leading digit needs `index`. ' : '';
        throw this.#error(next, `has ${quoted(next.text)} where a space should be`, hint);
      }
      operands.push(this.#operand());
    }
    return operands;
  }

  #operand(): Operand {
    const token = this.#peek();
    this.#tokens.pop();
    const { kind, text, offset } = token;
    const chain = (...fields: string[]): { offset: number; fields: string[] } => {
      while (this.#peek().kind === 'field' && !this.#peek().spaced)
        fields.push(this.#tokens.pop()?.text.slice(1) ?? '');
      return { offset, fields };
    };
    if (kind === 'field') return { kind: 'dot', ...chain(text.slice(1)) };
    if (text === '.') return { kind: 'dot', offset, fields: [] };
    if (text === '(') return { kind: 'group', pipeline: this.#nested(token, () => this.#pipeline(')')), ...chain() };
    if (kind === 'variable') {
      if (!this.#variables.includes(text)) throw this.#error(token, `uses ${text}, which is not defined here`);
      return { kind, name: text, ...chain() };
    }
    if (CONSTANTS.has(text)) return { kind: 'literal', value: CONSTANTS.get(text), offset, fields: [] };
    if (kind === 'word') {
      if (this.#functions.has(text)) return { kind: 'function', name: text, ...chain() };
      throw this.#error(
        token,
        `calls ${text}, a function that Slipway does not have`,
        didYouMean(text, this.#functions),
      );
    }
    if (kind === 'mark' || kind === 'end') throw this.#error(token, `has ${quoted(text)} where a value should be`);
    return { kind: 'literal', value: literalOf(this.#source, token), offset, fields: [] };
  }
}
