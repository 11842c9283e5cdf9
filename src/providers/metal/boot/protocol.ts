/**
 * What iPXE and the installer (assets/installer) say to the boot service, over HTTP on `boot.address`.
 *
 *   GET  /boot.ipxe         sends iPXE on to the next line, with its own MAC address
 *   GET  /boot/MAC          an iPXE script. For an armed machine its kernel line has slipway.url=URL, which is
 *                           http://ADDRESS:PORT/m/TOKEN. Any other machine is told to go on to its next boot device
 *   GET  URL/installer.iso  the installer for virtual media, with the same kernel line in it
 *
 * The installer then makes up a secret and sends it as `Authorization: Bearer SECRET` with all of the following. Its
 * first hello spends the token: from then on any other secret gets 403, and no boot script holds the token.
 *
 *   POST URL/hello          body: `Facts`. Answer: `order=install`, `wipe`, `wait` (say hello again) or `stop`, and
 *                           further lines of shell assignments: disk, compression, sha256
 *   GET  URL/image          the image, as it was fetched
 *   GET  URL/seed           a tar to unpack on the image's root file system. It is given once
 *   POST URL/report         body: a `Stage`, a space and a detail; or `failed`, a space, a `Failure`, and further lines
 *                           of evidence. The answer to `done` comes once the driver has finished with the machine
 *
 * Facts are lines of tab-separated fields:
 *
 *   mac ADDRESS             one for each interface
 *   uuid UUID | serial TEXT | firmware bios|uefi
 *   disk NAME BYTES SERIAL WWN MODEL fixed|removable       NAME as in `sda`; unknown fields are empty
 */

export const DEFAULT_PORT = 8467;

/** In the seed. It holds user-data, meta-data and network-config. */
export const SEED_FOLDER = 'var/lib/cloud/seed/nocloud';

export const STAGES = ['writing', 'configuring', 'wiping', 'done'] as const;
export type Stage = (typeof STAGES)[number];

const FAILURES = ['download', 'checksum', 'decompress', 'full', 'write', 'root', 'cloud-init', 'other'] as const;
export type Failure = (typeof FAILURES)[number];

export interface Disk {
  readonly name: string;
  readonly bytes: number;
  readonly serial: string;
  readonly wwn: string;
  readonly model: string;
  readonly removable: boolean;
}

export interface Facts {
  readonly macs: readonly string[];
  readonly uuid: string;
  readonly serial: string;
  readonly firmware: 'bios' | 'uefi';
  readonly disks: readonly Disk[];
}

export function parseFacts(text: string): Facts {
  const rows = text.split('\n').map((line) => line.split('\t').map((field) => field.trim()));
  const all = (key: string): string[][] => rows.filter(([first]) => first === key).map((row) => row.slice(1));
  const one = (key: string): string => all(key)[0]?.[0] ?? '';
  return {
    macs: all('mac').map(([mac = '']) => mac.toLowerCase()),
    uuid: one('uuid').toLowerCase(),
    serial: one('serial'),
    firmware: one('firmware') === 'uefi' ? 'uefi' : 'bios',
    disks: all('disk')
      .filter(([name = '']) => /^[a-z][a-z0-9]*$/.test(name))
      .map(([name = '', bytes = '', serial = '', wwn = '', model = '', kind]) => ({
        name,
        bytes: Number(bytes) || 0,
        serial,
        wwn,
        model,
        removable: kind !== 'fixed',
      })),
  };
}
