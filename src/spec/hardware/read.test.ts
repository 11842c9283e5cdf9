import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { SlipwayError } from '../../model/error.ts';
import { readHardware } from './read.ts';

const HEADER = 'hostname,bmc_ip,bmc_username,bmc_password,mac,ip_address,netmask,gateway,nameservers,labels,disk';
const PASSWORD = 'hunter2-secret';
const row = (n: number) =>
  `node-${n},192.0.2.${n},root,${PASSWORD},52:54:00:AA:00:0${n},198.51.100.1${n},255.255.255.0,198.51.100.1,198.51.100.2|198.51.100.3,type=cp|rack=a,/dev/sda`;
const CLEAN = `${HEADER}\n${row(1)}\n${row(2)}\n`;

const read = (input: string | Uint8Array) => readHardware(input, 'hardware.csv');
const machinesOf = (input: string | Uint8Array) => {
  const { machines, findings } = read(input);
  expect(findings.filter(({ severity }) => severity === 'error')).toEqual([]);
  return machines.map(({ row: _row, ...machine }) => machine);
};
const said = (input: string | Uint8Array) => read(input).findings.map(({ message }) => message);

test('reads a row', () => {
  expect(read(CLEAN).machines[0]).toEqual({
    row: 2,
    hostname: 'node-1',
    mac: '52:54:00:aa:00:01',
    address: '198.51.100.11',
    prefixLength: 24,
    gateway: '198.51.100.1',
    nameservers: ['198.51.100.2', '198.51.100.3'],
    disk: '/dev/sda',
    labels: { type: 'cp', rack: 'a' },
    bmc: { address: '192.0.2.1', username: 'root', password: PASSWORD },
  });
});

test.each<[string, string | Uint8Array]>([
  ['a byte order mark and CRLF', Buffer.from(`\uFEFF${CLEAN.replaceAll('\n', '\r\n')}`)],
  ['UTF-16 with tabs', Buffer.from(`\uFEFF${CLEAN.replaceAll(',', '\t')}`, 'utf16le')],
  ['tabs, quotes and an empty first column', CLEAN.replace(/[^,\n]+/g, '"$&"').replace(/^(?=.)|,/gm, '\t')],
  ['semicolons and a sep= line', `sep=;\n${CLEAN.replaceAll(',', ';')}`],
  ['capitals and spaces in the header', CLEAN.replace(HEADER, HEADER.toUpperCase().replaceAll('_', ' '))],
  ['host names in capitals', CLEAN.replaceAll('node', 'Node')],
  ['title rows', `Rack 19" inventory, by hostname\n,,,\n\n${CLEAN}`],
  ['a title in Windows-1252', Buffer.from(`Geräte\n${CLEAN}`, 'latin1')],
  ['blank rows and a repeated header', `${HEADER}\n\n${row(1)}\n,,,,\n${HEADER}\n${row(2)}\n \n`],
  ['spaces around the cells', CLEAN.replaceAll(',', ' , ')],
  ['empty last columns', CLEAN.replaceAll('\n', ',,\n')],
  ['a comment and a closing remark', `${CLEAN}# ${row(3)}\nTotal: 2 machines,,,\n`],
  ['the fence of a Markdown page', `\`\`\`csv\n${CLEAN}\`\`\`\n`],
  ['MAC addresses with dashes', CLEAN.replaceAll(':', '-')],
])('reads a file with %s like a clean one', (_what, input) => {
  expect(machinesOf(input)).toEqual(machinesOf(CLEAN));
});

describe('names the cause and the row of', () => {
  test('duplicates, however they are spelled', () => {
    const twin = row(2).replace('52:54:00:AA:00:02', '5254.00aa.0001').replace('100.12', '100.11');
    expect(said(`Title\n${HEADER}\n${row(1)}\n\n${twin}\n`)).toEqual([
      'Rows 3 and 5 have the same MAC address, 52:54:00:aa:00:01.',
      'Rows 3 and 5 have the same IP address, 198.51.100.11.',
    ]);
  });

  test.each([
    [PASSWORD, 'a,b', 'Row 2 has 12 cells, but the header has 11.'],
    [PASSWORD, '', 'Row 2: bmc_password is empty.'],
    [PASSWORD, '#NAME?', "Row 2: bmc_password holds a spreadsheet's error"],
    [PASSWORD, '1.23457E+11', 'a spreadsheet has rounded'],
    ['255.255.255.0', '255255255000', 'Row 2: netmask is a number'],
    ['255.255.255.0', '255.0.255.0', 'Row 2: netmask is not a network mask.'],
    ['type=cp', 'type', 'Row 2: labels is not a list'],
    ['/dev/sda', 'sda', 'Row 2: disk is not the path of a disk.'],
    ['192.0.2.1', 'BMCIP', 'Row 2: bmc_ip is a name or a placeholder'],
    ['mac', 'mac_address', 'The required column mac is missing.'],
    ['labels', 'labels,Labels', 'Columns 10 and 11 are both named labels.'],
  ])('%s changed to %s', (from, to, message) => {
    expect(said(CLEAN.replace(from, to))).toEqual([expect.stringContaining(message)]);
  });

  test('a password in a code page', () => {
    expect(said(Buffer.from(CLEAN.replace(PASSWORD, 'pä'), 'latin1'))).toEqual([
      'Row 2: bmc_password has a character in an unknown encoding.',
    ]);
  });

  test.each([
    [`${row(1)}\n`, /no row that names the columns/],
    ['\n', /is empty/],
    [CLEAN.replace(`2,root,`, '2,root,"'), /^Row 3 has a quote that is not closed/],
    [Buffer.from('PK\x03\x04\0\0'), /is a workbook/],
  ])('a file that is no table (%#)', (input, message) => {
    expect(() => read(input)).toThrow(message);
  });
});

test('a quoted password is kept exactly', () => {
  const passwords = fc.string({ minLength: 1 }).filter((text) => text.trim() !== '' && !text.startsWith('#'));
  fc.assert(
    fc.property(passwords, fc.constantFrom(',', ';', '\t'), (password, separator) => {
      const text = CLEAN.replaceAll(',', separator).replace(PASSWORD, () => `"${password.replaceAll('"', '""')}"`);
      expect(read(text).machines[0]?.bmc?.password).toBe(password);
    }),
    { seed: 7, numRuns: 200 },
  );
});

test('no damage to a file brings a password into a message', () => {
  const edit = fc.tuple(fc.nat(CLEAN.length), fc.nat(25), fc.constantFrom('', ',', '"', ';', '\n', ',,'));
  fc.assert(
    fc.property(fc.array(edit, { minLength: 1, maxLength: 3 }), (edits) => {
      const text = edits.reduce((old, [at, cut, put]) => old.slice(0, at) + put + old.slice(at + cut), CLEAN);
      let output: string;
      try {
        output = JSON.stringify(read(text).findings);
      } catch (error) {
        if (!(error instanceof SlipwayError)) throw error;
        output = String(error);
      }
      expect(output).not.toContain(PASSWORD);
    }),
    { seed: 7, numRuns: 1500 },
  );
});
