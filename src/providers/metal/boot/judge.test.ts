import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { codeOf } from '../../../model/error.ts';
import { parseBroadcast } from './dhcp-watch.ts';
import type { Identity } from './job.ts';
import { chooseDisk, confirmIdentity } from './judge.ts';
import { parseFacts } from './protocol.ts';

const SERVER = { name: 'rack1', mac: '52:54:00:12:34:56' };
const FACTS = parseFacts(
  [
    'mac\t52:54:00:12:34:56',
    'uuid\t00112233-4455-6677-8899-AABBCCDDEEFF',
    'serial\tCZ1234',
    'disk\tsda\t1000\tS 1  \tnaa.5000c500a1b2c3d4\tST2000\tfixed',
    'disk\tsdb\t1000\tSTICK\t\tVirtual Floppy\tremovable',
    'disk\tnvme0n1\t4000\tN1\teui.0025388b91b2c3d4\tSamsung SSD\tfixed',
    'disk\tnvme0n2\t4000\tN1\teui.0025388b91b2c3d5\tSamsung SSD\tfixed',
  ].join('\n'),
);

function outcomeOf(work: () => string | void): string | void {
  try {
    return work();
  } catch (error) {
    return codeOf(error);
  }
}

describe('the disk to erase', () => {
  test.each([
    ['/dev/sda', 'sda'],
    ['serial:s 1', 'sda'],
    ['wwn:0x5000C500A1B2C3D4', 'sda'],
    ['/dev/disk/by-id/wwn-0x5000c500a1b2c3d4', 'sda'],
    ['/dev/disk/by-id/ata-ST2000_S_1', 'sda'],
    ['/dev/disk/by-id/nvme-eui.0025388b91b2c3d5', 'nvme0n2'],
    ['/dev/sda1', 'DISK_MISSING'],
    ['/dev/sdb', 'DISK_MISSING'],
    ['serial:S', 'DISK_MISSING'],
    ['wwn:0x', 'DISK_MISSING'],
    ['/dev/disk/by-path/pci-0000:00:1f.2-ata-1', 'DISK_MISSING'],
    ['serial:N1', 'DISK_AMBIGUOUS'],
    [undefined, 'DISK_AMBIGUOUS'],
  ])('%s gives %s', (disk, expected) => {
    expect(outcomeOf(() => chooseDisk({ ...SERVER, disk }, {}, FACTS, 0).name)).toBe(expected);
  });

  test('is the only fixed one, if none is named', () => {
    expect(chooseDisk(SERVER, {}, { ...FACTS, disks: FACTS.disks.slice(0, 2) }, 0).name).toBe('sda');
  });

  test('is found again by its serial number after the names have moved', () => {
    expect(chooseDisk({ ...SERVER, disk: '/dev/nvme0n1' }, { diskSerial: 'S 1' }, FACTS, 0).name).toBe('sda');
  });

  test('must hold the image', () => {
    expect(outcomeOf(() => chooseDisk({ ...SERVER, disk: '/dev/sda' }, {}, FACTS, 1001).name)).toBe('DISK_TOO_SMALL');
  });
});

test.each<[Identity, string | undefined]>([
  [{}, undefined],
  [{ uuid: '00112233-4455-6677-8899-aabbccddeeff', serial: "the board's" }, undefined],
  [{ uuid: '33221100-5544-7766-8899-aabbccddeeff' }, undefined],
  [{ uuid: '00000000-0000-0000-0000-000000000000', serial: 'cz1234' }, undefined],
  [{ uuid: '00112233-4455-6677-8899-aabbccddee00', serial: 'CZ1234' }, 'WRONG_MACHINE'],
  [{ serial: 'CZ1235' }, 'WRONG_MACHINE'],
])('a machine that should be %j is refused as %s', (identity, code) => {
  expect(outcomeOf(() => confirmIdentity(SERVER, identity, FACTS))).toBe(code);
});

test("a disk's name, which the installer's shell is given, is never more than a word", () => {
  fc.assert(
    fc.property(fc.string({ unit: fc.constantFrom(...'sda1 \t\n;$/.') }), (name) => {
      for (const disk of parseFacts(`disk\t${name}\t1\t\t\t\tfixed`).disks) expect(disk.name).toMatch(/^\w+$/);
    }),
    { seed: 1 },
  );
});

describe('a DHCP broadcast', () => {
  const header = Buffer.alloc(240);
  header.write('010106', 'hex');
  header.write('525400123456', 28, 'hex');
  header.write('63825363', 236, 'hex');

  test('of boot firmware gives its kind and its UUID', () => {
    const options = `00 5d020007 3c09${Buffer.from('PXEClient').toString('hex')} 611100${'ab'.repeat(16)} 3604c0000202 ff`;
    expect(parseBroadcast(Buffer.concat([header, Buffer.from(options.replaceAll(' ', ''), 'hex')]))).toEqual({
      mac: SERVER.mac,
      pxe: { architecture: 7, uuid: 'ab'.repeat(16) },
      server: '192.0.2.2',
    });
  });

  test('is read whatever its options hold', () => {
    const byte = fc.oneof(fc.constantFrom(0, 1, 2, 17, 50, 54, 60, 93, 97), fc.nat(255));
    fc.assert(
      fc.property(fc.array(byte), (options) => {
        expect(parseBroadcast(Buffer.concat([header, Buffer.from(options)]))?.mac).toBe(SERVER.mac);
      }),
      { seed: 1 },
    );
  });
});
