import { printable } from '../util/printable.ts';
import type { Environment } from '../util/process.ts';
import { canRedraw, type Screen } from './terminal.ts';

export { printable };

const WIDE = /[\p{sc=Han}\p{sc=Hangul}\p{sc=Hiragana}\p{sc=Katakana}\p{Emoji_Presentation}\u3000-\u30ff\uff00-\uff60]/u;

export const oneLine = (text: string): string =>
  printable(text)
    .split(/[\n\t]/)
    .map((part) => part.trim())
    .filter(Boolean)
    .join(' ');

/** JSON.stringify leaves the C1 controls and direction marks as they are. */
export const toJson = (value: unknown): string => printable(JSON.stringify(value, null, 2));

/** Cuts a line to at most `columns` cells. */
export function fit(line: string, columns: number): string {
  let used = 0;
  let kept = '';
  for (const character of line) {
    used += WIDE.test(character) ? 2 : 1;
    if (used > columns) return columns > 0 ? `${kept}…` : '';
    if (used < columns) kept += character;
  }
  return line;
}

export const indent = (text: string, by: string = '  '): string => by + text.replaceAll('\n', `\n${by}`);

/** One word of a command that the user may paste into a shell. */
export const shellWord = (word: string): string =>
  /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;

export type Paint = (text: string) => string;
export type Style = Readonly<Record<'bold' | 'dim' | 'red' | 'green' | 'yellow' | 'cyan', Paint>>;

export function styleFor(screen: Screen, env: Environment): Style {
  const coloured = canRedraw(screen, env) && !env['NO_COLOR'];
  const paint =
    (code: number): Paint =>
    (text) =>
      coloured && text ? `\u001b[${code}m${text}\u001b[0m` : text;
  return { bold: paint(1), dim: paint(2), red: paint(31), green: paint(32), yellow: paint(33), cyan: paint(36) };
}

/** Aligns cells in columns. `paintOf` colours a cell after it has been measured. */
export function table(
  rows: readonly (readonly string[])[],
  paintOf: (cell: string, column: number, row: number) => Paint | undefined = () => undefined,
): string {
  const cells = rows.map((row) => row.map(oneLine));
  const widths: number[] = [];
  for (const row of cells) row.forEach((cell, column) => (widths[column] = Math.max(widths[column] ?? 0, cell.length)));
  const lines = cells.map((row, index) =>
    row.map((cell, column) => {
      const padding = ' '.repeat((widths[column] ?? 0) - cell.length);
      return (paintOf(cell, column, index)?.(cell) ?? cell) + padding;
    }),
  );
  return lines.map((line) => line.join('  ').trimEnd()).join('\n');
}
