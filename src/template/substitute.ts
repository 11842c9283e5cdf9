import { applyOperator } from './substitute-operators.ts';
import { type Argument, parseSubstitutions, type Piece } from './substitute-syntax.ts';

export type Lookup = (name: string) => string | undefined;

export interface Variable {
  readonly name: string;
  /** The line of its first use. */
  readonly line: number;
  /** The argument text of its first use. A variable without any is required. */
  readonly fallback?: string;
}

export interface Substituted {
  readonly text: string;
  /** The required variables that have no value, sorted by name. They were replaced by nothing. */
  readonly missing: { name: string; line: number }[];
  /** The line of the source that a line of `text` came from. */
  sourceLine(outputLine: number): number;
}

function variablesIn(pieces: readonly Piece[]): Variable[] {
  const found = new Map<string, Variable>();
  for (const { content, line } of pieces) {
    if (typeof content === 'string' || found.has(content.name)) continue;
    const fallback = content.args.map((arg) => (typeof arg === 'string' ? arg : `\${${arg.name}}`)).join('');
    found.set(content.name, { name: content.name, line, ...(fallback && { fallback }) });
  }
  return [...found.values()].toSorted((a, b) => (a.name < b.name ? -1 : 1));
}

/** The variables of a template, sorted by name. As in clusterctl, one that is used only inside a default is left out. */
export const variablesOf = (text: string, file: string): Variable[] => variablesIn(parseSubstitutions(text, file));

function evaluate(content: Argument, lookup: Lookup): string {
  if (typeof content === 'string') return content;
  const args = content.args.map((arg) => evaluate(arg, lookup));
  return applyOperator(content.operator, lookup(content.name) ?? '', args);
}

/** clusterctl's variable substitution. It works on raw text, so comments are filled too and nothing is quoted. */
export function substitute(text: string, file: string, lookup: Lookup): Substituted {
  const pieces = parseSubstitutions(text, file);
  const origins: number[] = [];
  let output = '';
  let atLineStart = true;
  for (const { content, line } of pieces) {
    const value = evaluate(content, lookup);
    for (const part of value.match(/[^\n]*\n|[^\n]+/g) ?? []) {
      if (atLineStart) origins.push(line);
      atLineStart = part.endsWith('\n');
    }
    output += value;
  }
  return {
    text: output,
    missing: variablesIn(pieces)
      .filter(({ name, fallback }) => fallback === undefined && lookup(name) === undefined)
      .map(({ name, line }) => ({ name, line })),
    sourceLine: (outputLine) => origins[outputLine - 1] ?? (origins.at(-1) ?? 0) + outputLine - origins.length,
  };
}
