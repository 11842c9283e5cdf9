import { isIP } from 'node:net';
import ipaddr from 'ipaddr.js';

export type Family = 'ipv4' | 'ipv6';

/** Strict, unlike ipaddr.js, which also reads "10.1" and "010.0.0.1". Zones ("%eth0") are not addresses here. */
export const isAddress = (text: string): boolean => isIP(text) !== 0 && !text.includes('%');

export function isCidr(text: string): boolean {
  const [, address = '', prefix] = /^([^/]+)\/(0|[1-9]\d{0,2})$/.exec(text) ?? [];
  return isAddress(address) && Number(prefix) <= bitsOf(address);
}

export const familyOf = (addressOrCidr: string): Family => (addressOrCidr.includes(':') ? 'ipv6' : 'ipv4');

export const prefixOf = (cidr: string): number => ipaddr.parseCIDR(cidr)[1];

/** One spelling for each address, so that addresses can be compared as text. */
export const canonicalAddress = (address: string): string => ipaddr.parse(address).toString();

/** The range with its host bits cleared: 10.1.2.3/16 gives 10.1.0.0/16. */
export const networkOf = (cidr: string): string => `${nthAddress(cidr, 0)}/${prefixOf(cidr)}`;

export const hasHostBits = (cidr: string): boolean => toNumber(ipaddr.parseCIDR(cidr)[0]) !== rangeOf(cidr).first;

/** Does the range hold the whole of this address or range? Never true across families. */
export function contains(cidr: string, addressOrCidr: string): boolean {
  if (familyOf(cidr) !== familyOf(addressOrCidr)) return false;
  const outer = rangeOf(cidr);
  const inner = rangeOf(addressOrCidr);
  return outer.first <= inner.first && inner.last <= outer.last;
}

/** Do two ranges or addresses share an address? */
export const overlaps = (a: string, b: string): boolean => contains(a, b) || contains(b, a);

/** Counts from the network address: the 10th of 10.96.0.0/12 is 10.96.0.10. */
export function nthAddress(cidr: string, n: number): string {
  const { first, last } = rangeOf(cidr);
  const value = first + BigInt(n);
  if (n < 0 || value > last) throw new RangeError(`${cidr} has no address number ${n}`);
  const hex = value.toString(16).padStart(bitsOf(cidr) / 4, '0');
  return ipaddr.fromByteArray([...Buffer.from(hex, 'hex')]).toString();
}

const bitsOf = (text: string): number => (familyOf(text) === 'ipv4' ? 32 : 128);

const toNumber = (address: ipaddr.IPv4 | ipaddr.IPv6): bigint =>
  BigInt(`0x${Buffer.from(address.toByteArray()).toString('hex')}`);

function rangeOf(text: string): { first: bigint; last: bigint } {
  const [address, prefix] = ipaddr.parseCIDR(text.includes('/') ? text : `${text}/${bitsOf(text)}`);
  const hostMask = (1n << BigInt(bitsOf(text) - prefix)) - 1n;
  const first = toNumber(address) & ~hostMask;
  return { first, last: first | hostMask };
}
