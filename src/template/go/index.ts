import { BUILTINS } from './builtins.ts';
import type { Source } from './error.ts';
import { Execution, type Rendered } from './execute.ts';
import { parse } from './parser.ts';
import type { Functions, Value } from './values.ts';

export type { Rendered } from './execute.ts';

/** Runs a template of Go's text/template. An error names its file and line. */
export function renderTemplate(source: Source, data: Value, functions: Functions = {}): Rendered {
  const all = { ...BUILTINS, ...functions };
  return new Execution(source, parse(source, new Set([...Object.keys(all), 'and', 'or'])), all).run(data);
}
