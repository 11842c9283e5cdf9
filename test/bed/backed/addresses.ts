import ipaddr from 'ipaddr.js';

/** The network that every bed has. DHCP gives out .11 to .99; the rest is free for pools and floating endpoints. */
export const NETWORK = { cidr: '10.78.1.0/24', gateway: '10.78.1.1' } as const;
/** Where both the VMs and Slipway reach a server of the test process. Loopback does for Slipway alone. */
export const TESTER = '10.78.0.2';
/** The cloud's own parts, such as its balancers, connect from here. The private networks let them in. */
export const INSIDER = '10.78.0.254';
/** Append 1 to 254 for a simulator's public addresses. The range is reserved for documentation. */
export const PUBLIC_PREFIX = '203.0.113.';

/** The interface of the test's namespace that all VMs are plugged into. It holds `TESTER` and the gateways. */
export const BRIDGE = 'backed0';

export const prefixOf = (cidr: string): number => ipaddr.IPv4.parseCIDR(cidr)[1];
export const maskOf = (cidr: string): string => ipaddr.IPv4.subnetMaskFromPrefixLength(prefixOf(cidr)).toString();
export const holds = (cidr: string, address: string): boolean =>
  ipaddr.IPv4.parse(address).match(ipaddr.IPv4.parseCIDR(cidr));

/** The address that lies `offset` after the network's own. */
export function nth(cidr: string, offset: number): string {
  const bytes = Buffer.from(ipaddr.IPv4.networkAddressFromCIDR(cidr).octets);
  bytes.writeUInt32BE(bytes.readUInt32BE() + offset);
  return bytes.join('.');
}
