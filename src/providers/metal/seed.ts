import { stringify } from 'yaml';
import { familyOf } from '../../util/cidr.ts';
import type { Seed } from './boot/index.ts';
import { macsOf, type Server } from './inventory.ts';

export const BOND_MODES: readonly string[] = [
  '802.3ad',
  'active-backup',
  'balance-rr',
  'balance-xor',
  'balance-tlb',
  'balance-alb',
  'broadcast',
];

/** The address with its prefix length. */
export const subnetOf = (address: string, { prefixLength }: Server): string =>
  `${address}/${prefixLength ?? (familyOf(address) === 'ipv4' ? 24 : 64)}`;

function addressingOf(server: Server): object {
  const { address, gateway, nameservers } = server;
  const names = nameservers?.length && { nameservers: { addresses: [...nameservers] } };
  // Known by its MAC address, the system gets the lease that the installer had.
  if (!address) return { dhcp4: true, 'dhcp-identifier': 'mac', ...names };
  const routes = gateway && { routes: [{ to: familyOf(gateway) === 'ipv4' ? '0.0.0.0/0' : '::/0', via: gateway }] };
  return { addresses: [subnetOf(address, server)], ...routes, ...names };
}

/** cloud-init's network configuration, version 2: the cards, a bond over them, and a VLAN on top. */
export function networkOf(server: Server): object {
  const { mac, bond, vlan, mtu } = server;
  const layer = (isTop: boolean): object => ({ ...(mtu && { mtu }), ...(isTop && addressingOf(server)) });
  const isPlain = !bond && !vlan;
  // Without netplan, cloud-init can refer to a card only by its real name.
  const cards = macsOf(server).map((macaddress, index): [string, object] => [
    `nic${index}`,
    { match: { macaddress }, ...(!isPlain && { 'set-name': `nic${index}` }), ...layer(isPlain) },
  ]);
  const link = bond ? 'bond0' : 'nic0';
  const parameters = { mode: bond?.mode ?? '802.3ad', 'mii-monitor-interval': 100 };
  const interfaces = cards.map(([name]) => name);
  return {
    version: 2,
    ethernets: Object.fromEntries(cards),
    ...(bond && { bonds: { bond0: { interfaces, macaddress: mac, parameters, ...layer(!vlan) } } }),
    ...(vlan && { vlans: { [`${link}.${vlan}`]: { id: vlan, link, ...layer(true) } } }),
  };
}

/** cloud-init reads YAML 1.1, in which a bare 52:54:00:12:34:56 is a number. */
const document = (value: object): string =>
  stringify(value, { defaultStringType: 'QUOTE_DOUBLE', defaultKeyType: 'PLAIN' });

export const seedFor = (claim: { id: string; machine: string; server: Server }, userData: string): Seed => ({
  userData,
  metaData: document({ 'instance-id': claim.id, 'local-hostname': claim.machine }),
  networkConfig: document(networkOf(claim.server)),
});
