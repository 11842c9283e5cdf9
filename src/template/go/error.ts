import type { SlipwayError } from '../../model/error.ts';
import type { Location } from '../../model/finding.ts';
import { fileError } from '../../util/text.ts';

export const LIMITS = {
  /** Characters of the output, and of any one text on the way to it. */
  text: 32 * 2 ** 20,
  /** Items of any one list. */
  items: 100_000,
  /** Actions run and rounds of loops. */
  steps: 1_000_000,
  /** Blocks, parentheses, calls of templates, and values inside values. */
  depth: 100,
} as const;

/** What a function or a value throws. The executor adds the place. A message never holds a value, which may be secret. */
export class Refusal extends Error {
  readonly fix: string;
  readonly code: Uppercase<string>;

  constructor(message: string, fix: string = 'Correct this action.', code: Uppercase<string> = 'TEMPLATE_FAILED') {
    super(message);
    this.fix = fix;
    this.code = code;
  }
}

const OVER = {
  text: `makes more than ${LIMITS.text / 2 ** 20} MiB of text`,
  items: `makes a list of more than ${LIMITS.items} items`,
  steps: `takes more than ${LIMITS.steps} steps`,
  depth: `nests deeper than ${LIMITS.depth} levels`,
};

export function within(limit: keyof typeof LIMITS, amount: number): void {
  if (amount <= LIMITS[limit]) return;
  throw new Refusal(`it ${OVER[limit]}`, 'Look for a loop or a template that does not end.', 'TEMPLATE_LIMIT');
}

export interface Source {
  readonly file: string;
  readonly text: string;
}

export function placeOf({ file, text }: Source, offset: number): Location {
  const lines = text.slice(0, offset).split('\n');
  return { file, line: lines.length, column: (lines.at(-1)?.length ?? 0) + 1 };
}

const LITERAL = 'If the braces are meant for another program, write {{ "{{" }}, or turn templating off for this file.';

export const syntaxError = (source: Source, offset: number, message: string, hint: string = ''): SlipwayError =>
  fileError(
    'TEMPLATE_SYNTAX',
    placeOf(source, offset),
    `The template ${message}.`,
    `${hint}Correct the action. ${LITERAL}`,
  );
