import { isUtf8 } from 'node:buffer';
import { CsvError, parse } from 'csv-parse/sync';
import { codeOf } from '../../model/error.ts';
import { decodeText, fileError } from '../../util/text.ts';

const SEPARATORS = [',', ';', '\t', '|'];
const MOST_TITLE_LINES = 100;
/** The first bytes of .xlsx and .ods files, and of .xls files. */
const WORKBOOK = /^(504b0304|d0cf11e0)$/;

export interface Row {
  /** The line on which the row begins, which is also its number in a spreadsheet. */
  readonly line: number;
  readonly cells: readonly string[];
}

export interface Table {
  readonly separator: string;
  readonly header: Row;
  /** Without blank rows, comments and repeats of the header. */
  readonly rows: readonly Row[];
}

/** "IP Address" and "ip_address" name one column. */
export const foldName = (name: string): string => name.toLowerCase().replace(/[^a-z0-9]/g, '');

/**
 * Reads a table as spreadsheets save it. The header is the line that names most of the `columns`, which also settles
 * the separator. No error quotes the file, since a row may hold a password.
 */
export function readTable(input: Uint8Array | string, file: string, columns: readonly string[]): Table {
  const lines = textOf(input, file).split('\n');
  const { index, separator } = findHeader(lines, file, columns);
  const [header = { line: index + 1, cells: [] }, ...rest] = parseRows(lines, index, separator, file);
  const folded = ({ cells }: Row): string => cells.map(foldName).filter(Boolean).join();
  const isData = (row: Row): boolean => row.cells.some((cell) => cell.trim()) && folded(row) !== folded(header);
  return { separator, header, rows: rest.filter(isData) };
}

/** Excel's plain "CSV" is in a code page. What is not ASCII then reads as U+FFFD, which matters only in a used cell. */
function textOf(input: Uint8Array | string, file: string): string {
  if (typeof input === 'string') return decodeText(input, file);
  const bytes = Buffer.from(input);
  if (WORKBOOK.test(bytes.toString('hex', 0, 4))) {
    const fix = 'Save the sheet as "CSV UTF-8", and give that file.';
    throw fileError('FILE_BINARY', { file }, `${file} is a workbook or an archive, not a CSV file.`, fix);
  }
  try {
    return decodeText(bytes, file);
  } catch (error) {
    if (codeOf(error) !== 'FILE_ENCODING' || bytes.includes(0) || isUtf8(bytes)) throw error;
    return decodeText(bytes.toString('utf8'), file);
  }
}

function findHeader(lines: string[], file: string, columns: readonly string[]): { index: number; separator: string } {
  const known = new Set(columns.map(foldName));
  let best = { index: 0, separator: ',', named: 0 };
  for (const [index, line] of lines.slice(0, MOST_TITLE_LINES).entries()) {
    for (const separator of SEPARATORS) {
      const named = line.split(separator).filter((cell) => known.has(foldName(cell))).length;
      if (named > best.named) best = { index, separator, named };
    }
  }
  if (best.named > 1) return best;
  const blank = lines.every((line) => line.trim() === '');
  throw fileError(
    'CSV_NO_HEADER',
    { file, line: 1 },
    blank ? `${file} is empty.` : `${file} has no row that names the columns in its first ${MOST_TITLE_LINES} lines.`,
    `Begin it with a header, separated by commas, semicolons or tabs: ${columns.join(',')}`,
  );
}

function parseRows(lines: string[], start: number, delimiter: string, file: string): Row[] {
  const rows: Row[] = [];
  let line = start + 1;
  // A password may begin with "#". Comments are blanked and not removed, so that the lines keep their numbers.
  const hasComments = !/password/i.test(lines[start]?.split(delimiter)[0] ?? '');
  const text = lines
    .slice(start)
    .map((each, index) => (hasComments && index > 0 && /^\s*(#|```$)/.test(each) ? '' : each));
  const take = (cells: string[]): null => {
    rows.push({ line, cells });
    line += cells.join('').split('\n').length;
    return null;
  };
  try {
    const lenient = { trim: true, relax_quotes: true, relax_column_count: true };
    parse(text.join('\n'), { delimiter, record_delimiter: '\n', ...lenient, on_record: take });
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    throw fileError(
      'CSV_SYNTAX',
      { file, line },
      `Row ${line} has a quote that is not closed, or text after a closing quote.`,
      'Put the whole cell in quotes, and write a quote inside it twice: "pass""word".',
    );
  }
  return rows;
}
