import { lookup } from 'node:dns/promises';
import { type NetworkInterfaceInfo, networkInterfaces } from 'node:os';
import { SlipwayError } from '../../../model/error.ts';
import type { Subject } from '../../../model/finding.ts';
import { contains, familyOf, networkOf } from '../../../util/cidr.ts';
import type { Server } from './job.ts';
import { DEFAULT_PORT } from './protocol.ts';

export const BOOT: Subject = { kind: 'Service', name: 'network boot' };
export const FIELD = 'spec.provider.metal.boot';

/** The spec's `boot`. */
export interface Settings {
  readonly method?: 'pxe' | 'iso' | undefined;
  readonly address?: string | undefined;
  readonly port?: number | undefined;
  readonly interface?: string | undefined;
  readonly dhcp?: 'server' | 'proxy' | undefined;
  readonly kernelArgs?: readonly string[] | undefined;
}

/** Where and how this computer answers. */
export interface Site {
  readonly mode: 'server' | 'proxy' | 'iso';
  readonly interface: string;
  readonly address: string;
  readonly port: number;
  /** The interface's own, then those of machines whose requests a relay would bring. */
  readonly subnets: readonly [string, ...string[]];
  /** By subnet, as its first machine with a gateway names it. */
  readonly routers: ReadonlyMap<string, string>;
  readonly kernelArgs: readonly string[];
}

export const baseUrl = ({ address, port }: Site): string => `http://${address}:${port}`;

/** The machine's fixed address with its prefix, if PXE and the installer can use it: they speak IPv4 only. */
export const fixedCidr = ({ address, prefixLength = 24 }: Server): string | undefined =>
  address !== undefined && familyOf(address) === 'ipv4' ? `${address}/${prefixLength}` : undefined;

const unsuitable = (message: string, fix: string): SlipwayError =>
  new SlipwayError(message, { code: 'BOOT_ADDRESS', subject: BOOT, fix });

export async function siteOf(
  settings: Settings,
  servers: readonly Server[],
  interfaces: NodeJS.Dict<NetworkInterfaceInfo[]> = networkInterfaces(),
): Promise<Site> {
  const all = Object.entries(interfaces).flatMap(([name, addresses = []]) =>
    addresses.flatMap(({ family, address, cidr, internal }) =>
      family === 'IPv4' && cidr ? [{ name, address, cidr, internal }] : [],
    ),
  );
  const wanted = settings.address && (await lookup(settings.address, 4).catch(() => ({ address: settings.address })));
  const named = all.filter(
    ({ name, address, internal }) =>
      (wanted ? address === wanted.address : !internal) && name === (settings.interface ?? name),
  );
  const fixed = servers.flatMap((server) => fixedCidr(server) ?? []);
  const near = named.filter(({ cidr }) => fixed.some((each) => contains(cidr, each.split('/')[0] ?? '')));
  const chosen = near[0] ?? (named.length === 1 || settings.interface ? named[0] : undefined);
  if (!chosen) {
    const choices = all.filter(({ internal }) => !internal).map(({ name, cidr }) => `${name} (${cidr})`);
    const fix = `Set ${FIELD}.address to the address on the machines' network. This computer has ${choices.join(', ') || 'none'}.`;
    const asked = [
      settings.interface && `the name ${settings.interface}`,
      settings.address ? `the address ${settings.address}` : 'an IPv4 address',
    ];
    throw named.length > 1
      ? unsuitable("None of this computer's addresses is in a machine's subnet, so it is not known which to use.", fix)
      : unsuitable(`No connected interface of this computer has ${asked.filter(Boolean).join(' and ')}.`, fix);
  }
  const dhcp = settings.dhcp ?? (fixed.length === servers.length ? 'server' : 'proxy');
  const relayed = fixed.filter((cidr) => !contains(chosen.cidr, cidr.split('/')[0] ?? '')).map(networkOf);
  const subnets = [networkOf(chosen.cidr), ...new Set(relayed)] as const;
  const routers = subnets.flatMap((cidr) => {
    const router = servers.find(({ gateway }) => gateway !== undefined && contains(cidr, gateway))?.gateway;
    return router ? [[cidr, router] as const] : [];
  });
  return {
    mode: settings.method === 'iso' ? 'iso' : dhcp,
    interface: chosen.name,
    address: chosen.address,
    port: settings.port ?? DEFAULT_PORT,
    subnets,
    routers: new Map(routers),
    kernelArgs: (settings.kernelArgs ?? []).flatMap((text) => text.split(/\s+/)).filter(Boolean),
  };
}
