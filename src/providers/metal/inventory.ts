import { findingOf } from '../../model/error.ts';
import { type Finding, isError } from '../../model/finding.ts';
import { type Hardware, MAX_HARDWARE_BYTES, readHardware } from '../../spec/hardware/read.ts';
import type { ClusterSpec, Group } from '../../spec/schema.ts';
import { readBounded } from '../../util/text.ts';

export type MetalSpec = NonNullable<ClusterSpec['provider']['metal']>;
export type Server = NonNullable<MetalSpec['machines']>[number];

export interface Login {
  readonly username: string;
  readonly password: string;
  readonly loginSource: string;
}

export interface Inventory {
  readonly servers: readonly Server[];
  /** What is wrong with the CSV. */
  readonly findings: readonly Finding[];
  /** Whether a machine that is not listed may only have been unreadable. */
  readonly isPartial: boolean;
  loginOf(server: Server): Login | undefined;
}

const serverOf = ({ row: _row, hostname, bmc, nameservers, ...rest }: Hardware): Server => ({
  name: hostname,
  ...rest,
  nameservers: [...nameservers],
  ...(bmc && { bmc: { address: bmc.address } }),
});

async function rowsIn(file: string | undefined): Promise<{ machines: Hardware[]; findings: Finding[] }> {
  if (file === undefined) return { machines: [], findings: [] };
  try {
    return readHardware(await readBounded(file, MAX_HARDWARE_BYTES), file);
  } catch (error) {
    return { machines: [], findings: [findingOf(error)] };
  }
}

/** The spec's machines, and then those that only the CSV has. A cluster stays usable while its CSV is away. */
export async function loadInventory({ machines: listed = [], hardwareCsv: file }: MetalSpec): Promise<Inventory> {
  const { machines: rows, findings } = await rowsIn(file);
  const isRowOf = (row: Hardware, { name, mac }: Server): boolean => row.mac === mac || row.hostname === name;
  const unlisted = rows.filter((row) => !listed.some((server) => isRowOf(row, server)));
  return {
    servers: [...listed, ...unlisted.map(serverOf)],
    findings,
    isPartial: findings.some(isError),
    loginOf(server) {
      const { row, bmc } =
        rows.find((each) => each.bmc?.address === server.bmc?.address) ??
        rows.find((each) => isRowOf(each, server)) ??
        {};
      return bmc && { username: bmc.username, password: bmc.password, loginSource: `row ${row} of ${file}` };
    },
  };
}

export const macsOf = ({ mac, bond }: Server): string[] => [...new Set([mac, ...(bond?.macs ?? [])])];

const bmcKey = ({ bmc }: Server): string | undefined => bmc && [bmc.address, bmc.port, bmc.system].join(' ');

/** Two entries are one machine if they share an interface or a BMC, whatever they are called. */
export const isSameHardware = (a: Server, b: Server): boolean =>
  macsOf(a).some((mac) => macsOf(b).includes(mac)) || (a.bmc !== undefined && bmcKey(a) === bmcKey(b));

export const isSelected = ({ machine }: Group, { labels = {} }: Server): boolean =>
  Object.entries(machine.selector ?? {}).every(([key, value]) => labels[key] === value);

export const describeDisk = ({ disk }: Server): string => (disk ? `the disk ${disk}` : 'the only disk');
