import { SlipwayError } from '../../../model/error.ts';
import { machineSubject } from '../../../model/finding.ts';
import type { Identity, Server } from './job.ts';
import type { Disk, Facts } from './protocol.ts';

const digitsOf = (uuid: string | undefined): string => (uuid ?? '').toLowerCase().replace(/[^0-9a-f]/g, '');

/** SMBIOS stores the first three fields backwards, and firmware and BMCs differ in whether they undo that. */
const swapped = (digits: string): string =>
  [3, 2, 1, 0, 5, 4, 7, 6].map((byte) => digits.slice(2 * byte, 2 * byte + 2)).join('') + digits.slice(16);

/** Says nothing if either is missing, or is one of the values that stand for "not set". */
export function sameUuid(one: string | undefined, other: string | undefined): boolean | undefined {
  const [a, b] = [digitsOf(one), digitsOf(other)];
  if ([a, b].some((digits) => digits.length !== 32 || /^(0+|f+)$/.test(digits))) return undefined;
  return a === b || a === swapped(b);
}

const sameText = (a: string, b: string): boolean => a.trim().toLowerCase() === b.trim().toLowerCase();

const refusal = (server: Server, code: Uppercase<string>, message: string, seen: string, fix: string): SlipwayError =>
  new SlipwayError(`${message} No disk was touched.`, {
    code,
    subject: machineSubject(server.name),
    evidence: [{ source: 'installer', text: seen }],
    fix,
  });

/** Throws unless this is the machine that the job is for. */
export function confirmIdentity(server: Server, expect: Identity, facts: Facts): void {
  const seen = `MAC addresses ${facts.macs.join(', ') || 'none'}; UUID ${facts.uuid || 'none'}; serial ${facts.serial || 'none'}`;
  if (!facts.macs.includes(server.mac)) {
    const message = `The machine that started as ${server.name} has no interface with the MAC address ${server.mac}.`;
    throw refusal(server, 'WRONG_MAC', message, seen, "Correct the machine's mac, or its BMC's address.");
  }
  // Some BMCs give the board's serial number for the system's, so it counts only where the UUID cannot.
  const byUuid = sameUuid(expect.uuid, facts.uuid);
  if (byUuid ?? (!expect.serial || !facts.serial || sameText(expect.serial, facts.serial))) return;
  const wanted = byUuid === false ? `UUID ${expect.uuid}` : `serial number ${expect.serial}`;
  const message = `The machine with the MAC address ${server.mac} is not ${server.name}, which has the ${wanted}.`;
  throw refusal(server, 'WRONG_MACHINE', message, seen, 'Check that its mac and its BMC belong to the same machine.');
}

const bareWwn = (text: string): string =>
  text
    .toLowerCase()
    .replace(/^(naa\.|eui\.|0x)/, '')
    .replace(/[:-]/g, '');

/** Nothing for a name that only udev could resolve. */
export function diskMatcher(selector: string): ((disk: Disk) => boolean) | undefined {
  const serial = /^serial:(.*\S.*)$/.exec(selector)?.[1];
  if (serial) return (disk) => sameText(disk.serial, serial);
  const wwn = bareWwn(/^(?:wwn:|\/dev\/disk\/by-id\/(?:wwn-|nvme-(?=eui\.)))(.+)$/.exec(selector)?.[1] ?? '');
  if (wwn) return (disk) => bareWwn(disk.wwn) === wwn;
  // udev writes the model, if the disk has one, and then the serial number.
  const id = /^\/dev\/disk\/by-id\/(?:ata|nvme|virtio)-(.+)$/.exec(selector)?.[1];
  if (id) return (disk) => disk.serial !== '' && `_${id}`.endsWith(`_${disk.serial.replaceAll(' ', '_')}`);
  const name = /^\/dev\/([a-z][a-z0-9]*)$/.exec(selector)?.[1];
  return name === undefined ? undefined : (disk) => disk.name === name;
}

const gibibytes = (bytes: number): string => `${(bytes / 2 ** 30).toFixed(1)} GiB`;

const describeDisk = ({ name, bytes, model, serial, wwn, removable }: Disk): string =>
  [
    `/dev/${name}`,
    gibibytes(bytes),
    model,
    serial && `serial:${serial}`,
    wwn && `wwn:${wwn}`,
    removable && '(removable)',
  ]
    .filter(Boolean)
    .join(' ');

/** The one disk to erase. It never guesses among several. */
export function chooseDisk(server: Server, expect: Identity, facts: Facts, leastBytes: number): Disk {
  // Names in /dev may change from one start to the next.
  const selector = expect.diskSerial ? `serial:${expect.diskSerial}` : server.disk;
  const matches = selector === undefined ? () => true : diskMatcher(selector);
  const found = facts.disks.filter((disk) => !disk.removable && disk.bytes > 0 && matches?.(disk));
  const seen = facts.disks.map(describeDisk).join('\n') || 'no disks';
  const choose = "Set the machine's disk to one of these, best by serial: or wwn:.";
  const [disk] = found;
  if (!disk) {
    const fix =
      facts.disks.length > 0 ? choose : 'Check that it has a disk, and that a RAID controller presents a volume.';
    throw refusal(
      server,
      'DISK_MISSING',
      `${server.name} has no fixed disk${selector ? ` ${selector}` : ''}.`,
      seen,
      fix,
    );
  }
  if (found.length > 1) {
    const why = selector ? `that match ${selector}` : 'and the inventory names none';
    throw refusal(server, 'DISK_AMBIGUOUS', `${server.name} has ${found.length} disks ${why}.`, seen, choose);
  }
  if (disk.bytes >= leastBytes) return disk;
  const message = `/dev/${disk.name} of ${server.name} is smaller than the image, which takes ${gibibytes(leastBytes)}.`;
  throw refusal(server, 'DISK_TOO_SMALL', message, seen, 'Name a larger disk or a smaller image.');
}
