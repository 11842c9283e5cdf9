import type { Finding, Severity } from '../../model/finding.ts';
import { didYouMean, suggest } from '../../util/suggest.ts';
import { quoted, tooLarge } from '../../util/text.ts';
import { isAddress } from '../../util/cidr.ts';
import * as cells from './cells.ts';
import { foldName, readTable, type Row, type Table } from './table.ts';

export const MAX_HARDWARE_BYTES = 4 * 2 ** 20;

const REQUIRED = ['hostname', 'mac', 'ip_address', 'netmask', 'gateway', 'nameservers', 'disk', 'labels'] as const;
const BMC = ['bmc_ip', 'bmc_username', 'bmc_password'] as const;
const COLUMNS = [...REQUIRED, ...BMC, 'vlan_id'] as const;
type Column = (typeof COLUMNS)[number];

/** One row of a hardware CSV. Names are in lower case, and addresses have one spelling each. */
export interface Hardware {
  readonly row: number;
  readonly hostname: string;
  readonly mac: string;
  readonly address: string;
  readonly prefixLength: number;
  readonly gateway: string;
  readonly nameservers: readonly string[];
  readonly disk: string;
  readonly labels: Readonly<Record<string, string>>;
  readonly vlan?: number;
  /** A secret: never print or store it. */
  readonly bmc?: { readonly address: string; readonly username: string; readonly password: string };
}

export interface Inventory {
  /** The rows in which every cell could be read. */
  readonly machines: Hardware[];
  readonly findings: Finding[];
}

type Report = (code: Uppercase<string>, row: Row, message: string, fix: string, severity?: Severity) => void;

/** Reads the hardware CSV of EKS Anywhere and Tinkerbell. Throws only if the file is no table at all. */
export function readHardware(input: Uint8Array | string, file: string): Inventory {
  if (Buffer.byteLength(input) > MAX_HARDWARE_BYTES) throw tooLarge(file, MAX_HARDWARE_BYTES);
  const table = readTable(input, file, COLUMNS);
  const findings: Finding[] = [];
  const report: Report = (code, { line }, message, fix, severity = 'error') =>
    void findings.push({
      code,
      severity,
      subject: { kind: 'File', name: file },
      message,
      fix,
      location: { file, line },
    });

  const positions = readHeader(table.header, report);
  if (!positions) return { machines: [], findings };
  const seen = new Map<string, number>();
  const machines = table.rows.flatMap((row) => readRow(row, { table, positions, seen }, report) ?? []);
  if (table.rows.length === 0) {
    report('HARDWARE_EMPTY', table.header, `${file} has a header, but no machines.`, 'Add one row for each machine.');
  }
  return { machines, findings };
}

function readHeader(header: Row, report: Report): Map<Column, number> | undefined {
  // The names of unknown columns are shown below, which would then show a password.
  if (header.cells.some((name) => /\d\.\d+\.\d|^\w\w:\w\w:/.test(name))) {
    const message = `Row ${header.line} has both the names of columns and a machine's addresses.`;
    report('CSV_SYNTAX', header, message, 'Begin a new line after the header.');
    return undefined;
  }
  const positions = new Map<Column, number>();
  const others: string[] = [];
  let usable = true;
  for (const [index, name] of header.cells.entries()) {
    const column = COLUMNS.find((each) => foldName(each) === foldName(name));
    if (column && positions.has(column)) {
      const message = `Columns ${(positions.get(column) ?? 0) + 1} and ${index + 1} are both named ${column}.`;
      report('CSV_DUPLICATE_COLUMN', header, message, 'Remove or rename one of them.');
      usable = false;
    } else if (column) positions.set(column, index);
    else if (name.trim()) others.push(name.trim());
  }
  for (const column of REQUIRED.filter((each) => !positions.has(each))) {
    const near = suggest(column, others) ?? others.find((name) => foldName(name).includes(column.slice(0, 3)));
    const fix = near ? `If ${quoted(near)} is that column, rename it.` : 'Add it.';
    report('CSV_MISSING_COLUMN', header, `The required column ${column} is missing.`, fix);
    usable = false;
  }
  for (const name of usable ? others : []) {
    const absent = COLUMNS.filter((each) => !positions.has(each));
    const fix = `${didYouMean(name, absent)}The columns are ${COLUMNS.join(', ')}.`;
    report('CSV_UNKNOWN_COLUMN', header, `The column ${quoted(name)} is not read.`, fix, 'warning');
  }
  return usable ? positions : undefined;
}

interface Sheet {
  readonly table: Table;
  readonly positions: ReadonlyMap<Column, number>;
  /** The row that first had each name, MAC and address. */
  readonly seen: Map<string, number>;
}

function readRow(row: Row, { table, positions, seen }: Sheet, report: Report): Hardware | undefined {
  const [only, ...more] = row.cells.filter((cell) => cell.trim());
  if (more.length === 0 && /^[^,;\t|]*\w:? \w[^,;\t|]*$/.test(only ?? '')) {
    const message = `Row ${row.line} has only a few words in it, and is taken for a remark.`;
    report('CSV_ROW_SKIPPED', row, message, 'Fill it in if it is a machine.', 'warning');
    return undefined;
  }
  const bad: [Column, cells.BadCell][] = [];
  const machine = machineOf(row, positions, bad);
  const width = table.header.cells.length;
  // Some programs leave out a row's last cells when they are empty, and some add empty ones.
  if (row.cells.slice(width).some((cell) => cell.trim()) || (row.cells.length !== width && bad.length > 1)) {
    const separator = JSON.stringify(table.separator);
    const message = `Row ${row.line} has ${row.cells.length} cells, but the header has ${width}.`;
    report(
      'CSV_ROW_LENGTH',
      row,
      message,
      `Separate all cells with ${separator}, and quote a cell that has one in it.`,
    );
    return undefined;
  }
  for (const [column, { says, fix }] of bad)
    report('HARDWARE_INVALID', row, `Row ${row.line}: ${column} ${says}.`, fix);

  const unique = [
    ['hostname', machine.hostname],
    ['MAC address', machine.mac],
    ['IP address', machine.address],
    ['BMC address', machine.bmc?.address],
  ];
  for (const [what, value] of unique.filter(([, each]) => each)) {
    const first = seen.get(`${what} ${value}`);
    // In a row whose cells may have slipped, even a valid name is not shown.
    const message = `Rows ${first} and ${row.line} have the same ${what}${bad.length > 0 ? '' : `, ${value}`}.`;
    if (first) report('HARDWARE_DUPLICATE', row, message, 'Give each machine its own, or remove one of the rows.');
    else seen.set(`${what} ${value}`, row.line);
  }
  if (bad.length > 0) return undefined;
  doubt(row, machine as Hardware, report);
  return machine as Hardware;
}

function machineOf(row: Row, positions: Sheet['positions'], bad: [Column, cells.BadCell][]): Partial<Hardware> {
  const textOf = (column: Column): string => {
    const text = row.cells[positions.get(column) ?? -1] ?? '';
    return column === 'bmc_password' && text.trim() ? text : text.replace(/[\u200B-\u200F\uFEFF]/g, '').trim();
  };
  const read = <T>(column: Column, reader: cells.CellReader<T>, ifEmpty = 'Fill it in.'): T | undefined => {
    const text = textOf(column);
    let value = text === '' && column !== 'labels' ? new cells.BadCell('is empty', ifEmpty) : reader(text);
    if (text.includes('\uFFFD')) {
      value = new cells.BadCell('has a character in an unknown encoding', 'Save the file as "CSV UTF-8".');
    }
    if (!(value instanceof cells.BadCell)) return value;
    bad.push([column, value]);
    return undefined;
  };
  const allOrNone = `Fill in all of ${BMC.join(', ')}, or none of them.`;
  return {
    row: row.line,
    hostname: read('hostname', cells.hostname),
    mac: read('mac', cells.mac),
    address: read('ip_address', cells.address),
    prefixLength: read('netmask', cells.prefixLength),
    gateway: read('gateway', cells.address),
    nameservers: read('nameservers', cells.addresses),
    disk: read('disk', cells.disk),
    labels: read('labels', cells.labels),
    ...(textOf('vlan_id') && { vlan: read('vlan_id', cells.vlan) }),
    ...(BMC.some(textOf) && {
      bmc: {
        address: read('bmc_ip', cells.addressOrName, allOrNone) ?? '',
        username: read('bmc_username', cells.credential, allOrNone) ?? '',
        password: read('bmc_password', cells.credential, allOrNone) ?? '',
      },
    }),
  };
}

/** Cells that can be read, but may not be what was typed. */
function doubt(row: Row, { bmc }: Hardware, report: Report): void {
  const warn = (says: string, fix: string): void =>
    report('HARDWARE_DOUBTFUL', row, `Row ${row.line}: ${says}.`, fix, 'warning');
  if (bmc && !isAddress(bmc.address)) {
    warn('bmc_ip is a name or a placeholder, and not an IP address', "Write the BMC's address.");
  }
  if (bmc && cells.SCIENTIFIC.test(bmc.password)) {
    warn('bmc_password looks like a long number that a spreadsheet has rounded', cells.AS_TEXT);
  }
}
