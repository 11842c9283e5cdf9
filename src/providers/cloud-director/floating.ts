import { createHash } from 'node:crypto';
import ipaddr from 'ipaddr.js';
import { addressesIn } from '../../guest/addresses.ts';
import { groupsOf } from '../../spec/groups.ts';
import { familyOf, nthAddress } from '../../util/cidr.ts';
import type { ProviderContext } from '../provider.ts';
import { unlessForbidden } from './api.ts';
import { cidrOf, type OrgNetwork, type Span, spansOf } from './directory.ts';
import type { Site } from './site.ts';

interface Dhcp {
  readonly mode?: string;
  readonly ipAddress?: string | null;
  readonly dhcpPools?: readonly { readonly ipRange: Span }[] | null;
}

/** A vApp's metadata holds this key, with the network's id, so that no other cluster picks the address. */
export const claimKey = (address: string): string => `slipway.floating.${address}`;

const numberOf = (address: string): number => Buffer.from(ipaddr.parse(address).toByteArray()).readUInt32BE();

export const spanHolds = ({ startAddress, endAddress }: Span, address: string): boolean =>
  [startAddress, address].every((each) => familyOf(each) === 'ipv4') &&
  numberOf(startAddress) <= numberOf(address) &&
  numberOf(address) <= numberOf(endAddress);

const namedIn = ({ cluster }: ProviderContext): string[] =>
  groupsOf(cluster.spec).flatMap(({ group }) => [
    ...(group.machine.networks ?? [])
      .flatMap(({ addresses = [] }) => addresses)
      .filter((span) => familyOf(span) === 'ipv4')
      .flatMap((span) => [...addressesIn(span)]),
    ...(group.hosts ?? []).map(({ address }) => address),
  ]);

/**
 * An address that Cloud Director will never hand out: one outside the network's static and DHCP pools. There is none
 * to be had where others hand out addresses too, as on a direct network or with relayed DHCP.
 */
export async function spareAddress(
  { api, context, directory }: Site,
  network: OrgNetwork,
  signal: AbortSignal,
): Promise<string | undefined> {
  const subnet = network.subnets.values.find(({ gateway }) => familyOf(gateway) === 'ipv4');
  if (!subnet || !['NAT_ROUTED', 'ISOLATED'].includes(network.networkType)) return undefined;
  const [dhcp, allocations] = await Promise.all([
    network.orgVdcIsNsxTBacked
      ? unlessForbidden(
          api.json<Dhcp>(
            `/cloudapi/1.0.0/orgVdcNetworks/${network.id}/dhcp`,
            `show the DHCP of ${network.name}`,
            signal,
          ),
        )
      : undefined,
    unlessForbidden(directory.allocations(network, signal)),
  ]);
  if (!dhcp || !allocations || dhcp.mode === 'RELAY') return undefined;
  const pools = [...spansOf(subnet), ...(dhcp.dhcpPools ?? []).map(({ ipRange }) => ipRange)];
  if (pools.length === 0) return undefined;
  const { gateway, dnsServer1, dnsServer2 } = subnet;
  const taken = new Set([
    gateway,
    dnsServer1,
    dnsServer2,
    dhcp.ipAddress,
    ...allocations.map(({ ipAddress }) => ipAddress),
    ...namedIn(context),
  ]);
  const count = Math.min(2 ** (32 - subnet.prefixLength), 2 ** 16) - 2;
  // Clusters that are made at the same moment start from different places, and `plan` names what `apply` will take.
  const start = createHash('sha256').update(context.cluster.metadata.name).digest().readUInt32BE();
  for (let step = 0; step < count; step++) {
    const address = nthAddress(cidrOf(subnet), 1 + ((start + step) % count));
    if (taken.has(address) || pools.some((pool) => spanHolds(pool, address))) continue;
    const claims = await api.query('vApp', { [`metadata:${claimKey(address)}`]: `STRING:${network.id}` }, signal);
    if (claims.length === 0) return address;
  }
  return undefined;
}
