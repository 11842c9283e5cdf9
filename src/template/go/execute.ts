import { SlipwayError } from '../../model/error.ts';
import { fileError, quoted } from '../../util/text.ts';
import { placeOf, Refusal, type Source, within } from './error.ts';
import { show } from './format.ts';
import type { Branch, Command, Node, Operand, Parsed, Pipeline } from './parser.ts';
import { describe, type Functions, isList, isNil, isTrue, sortedEntries, Struct, type Value } from './values.ts';

export interface Rendered {
  readonly text: string;
  /** The line of the template that a line of the output came from. Both count from 1. */
  sourceLine(line: number): number;
}

type Jump = 'break' | 'continue' | undefined;

export class Execution {
  readonly #source: Source;
  readonly #parsed: Parsed;
  readonly #functions: Functions;
  readonly #output: { text: string; node: Node }[] = [];
  #variables: { name: string; value: Value }[] = [];
  #length = 0;
  #steps = 0;
  #depth = 0;

  constructor(source: Source, parsed: Parsed, functions: Functions) {
    this.#source = source;
    this.#parsed = parsed;
    this.#functions = functions;
  }

  run(data: Value): Rendered {
    this.#template(this.#parsed.nodes, data);
    return { text: this.#output.map(({ text }) => text).join(''), sourceLine: (line) => this.#sourceLine(line) };
  }

  #sourceLine(line: number): number {
    let [left, found] = [line - 1, 1];
    for (const { text, node } of this.#output) {
      const lines = text.split('\n');
      // A line belongs to the piece that has its first character.
      const isHere = left < lines.length - Number(text.endsWith('\n'));
      if (isHere || node === this.#output.at(-1)?.node) {
        found = (placeOf(this.#source, node.offset).line ?? 1) + (node.kind === 'text' && isHere ? left : 0);
      }
      if (isHere) break;
      left -= lines.length - 1;
    }
    return found;
  }

  #at<T>(offset: number, what: string, run: () => T): T {
    try {
      return run();
    } catch (error) {
      if (error instanceof SlipwayError) throw error;
      // The engine's own limit on a string is far above ours, but one call can reach it.
      if (error instanceof RangeError) return this.#at(offset, what, () => within('text', Infinity) as T);
      if (!(error instanceof Refusal)) throw error;
      const message = `The template fails${what && ` at ${what}`}: ${error.message}.`;
      throw fileError(error.code, placeOf(this.#source, offset), message, error.fix);
    }
  }

  #template(nodes: readonly Node[], dot: Value): void {
    const outer = this.#variables;
    this.#variables = [{ name: '$', value: dot }];
    this.#list(nodes, dot);
    this.#variables = outer;
  }

  #list(nodes: readonly Node[], dot: Value): Jump {
    within('depth', this.#depth++);
    const known = this.#variables.length;
    let jump: Jump;
    for (const node of nodes) if ((jump = this.#at(node.offset, '', () => this.#node(node, dot)))) break;
    this.#variables.length = known;
    this.#depth--;
    return jump;
  }

  #write(node: Node, text: string): undefined {
    within('text', (this.#length += text.length));
    if (text) this.#output.push({ text, node });
  }

  #node(node: Node, dot: Value): Jump {
    within('steps', ++this.#steps);
    switch (node.kind) {
      case 'text':
        return this.#write(node, node.text);
      case 'action': {
        const value = this.#pipeline(node.pipeline, dot);
        if (node.pipeline.variables.length > 0) return undefined;
        return this.#write(node, value === undefined ? '<no value>' : show(value));
      }
      case 'template': {
        const nodes = this.#parsed.defined.get(node.name);
        if (!nodes) throw new Refusal(`this file does not define ${quoted(node.name)}`);
        return void this.#template(nodes, node.pipeline && this.#pipeline(node.pipeline, dot));
      }
      case 'break':
      case 'continue':
        return node.kind;
      default: {
        const known = this.#variables.length;
        const jump = this.#branch(node, dot);
        this.#variables.length = known;
        return jump;
      }
    }
  }

  #branch({ kind, pipeline, body, otherwise }: Branch, dot: Value): Jump {
    const value = this.#pipeline(pipeline, dot);
    if (kind !== 'range')
      return isTrue(value) ? this.#list(body, kind === 'with' ? value : dot) : this.#list(otherwise, dot);
    let empty = true;
    for (const round of rounds(value)) {
      within('steps', ++this.#steps);
      empty = false;
      const bound = round.slice(2 - pipeline.variables.length);
      pipeline.variables.forEach((name, index) => (this.#variable(name).value = bound[index]));
      if (this.#list(body, round[1]) === 'break') break;
    }
    return empty ? this.#list(otherwise, dot) : undefined;
  }

  #variable(name: string): { value: Value } {
    const found = this.#variables.findLast((each) => each.name === name);
    if (!found) throw new Refusal(`${name} is not defined here`, 'Declare it with :=.');
    return found;
  }

  #pipeline({ commands, variables, assigns }: Pipeline, dot: Value): Value {
    const [value] = commands.reduce<Value[]>((piped, command) => [this.#command(command, piped, dot)], []);
    for (const name of variables) {
      if (assigns) this.#variable(name).value = value;
      else this.#variables.push({ name, value });
    }
    return value;
  }

  #command([head, ...operands]: Command, piped: readonly Value[], dot: Value): Value {
    const { fields } = head;
    const shown = ['name' in head ? head.name : '', ...fields].join('.');
    const args = [
      ...operands.map((operand) => () => this.#command([operand], [], dot)),
      ...piped.map((value) => () => value),
    ];
    return this.#at(head.offset, shown, () => {
      if (head.kind === 'function' && fields.length === 0) return this.#call(head.name, args);
      let value = this.#start(head, dot);
      if (fields.length === 0 && args.length > 0) throw notCallable();
      for (const [index, name] of fields.entries()) {
        value = memberOf(value, name, index === fields.length - 1 ? args.map((arg) => arg()) : []);
      }
      return value;
    });
  }

  #start(operand: Operand, dot: Value): Value {
    if (operand.kind === 'dot') return dot;
    if (operand.kind === 'literal') return operand.value;
    if (operand.kind === 'group') return this.#pipeline(operand.pipeline, dot);
    return operand.kind === 'variable' ? this.#variable(operand.name).value : this.#call(operand.name, []);
  }

  #call(name: string, args: readonly (() => Value)[]): Value {
    const run = this.#functions[name];
    let value: Value;
    if (run) value = run(...args.map((arg) => arg()));
    else if (args.length === 0) throw new Refusal('it takes at least one argument');
    else for (const arg of args) if (isTrue((value = arg())) === (name === 'or')) break;
    if (typeof value === 'string') within('text', value.length);
    if (isList(value)) within('items', value.length);
    return value;
  }
}

const notCallable = (): Refusal =>
  new Refusal('it is given arguments, but is not a function', 'Look for a missing "|" or missing parentheses.');

function memberOf(holder: Value, name: string, args: readonly Value[]): Value {
  if (holder === undefined) return undefined;
  if (holder === null) {
    throw new Refusal(`what should hold ${name} is not set`, 'Set it, or put the action inside {{ with ... }}.');
  }
  if (!(holder instanceof Map || holder instanceof Struct))
    throw new Refusal(`${describe(holder)} has no field ${name}`);
  const member = holder instanceof Map ? holder.get(name) : holder.parts.member(name);
  if (typeof member === 'function') return member(...args);
  if (args.length > 0) throw notCallable();
  return member;
}

function* rounds(value: Value): Generator<[key: Value, item: Value]> {
  if (value instanceof Map) yield* sortedEntries(value);
  else if (isList(value)) for (const [index, item] of value.entries()) yield [BigInt(index), item];
  else if (typeof value === 'bigint') for (let index = 0n; index < value; index++) yield [index, index];
  else if (!isNil(value))
    throw new Refusal(`range cannot go over ${describe(value)}`, 'Split it first, as with splitList.');
}
