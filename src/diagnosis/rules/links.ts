import { contains, isAddress, isCidr } from '../../util/cidr.ts';
import type { HostState, Link } from '../snapshot.ts';

const POD_DEVICE = /^(veth|cali|cni|flannel|lxc|cilium|antrea|ovs|genev|kube-|tunl|vxlan|slipway|nodelocal|weave)/;
const OTHER_VIRTUAL = /^(lo$|docker|podman|virbr|sit\d|ip6tnl|ip6gre|gre|erspan|ip_vti|ip6_vti)/;

export const isPodDevice = (name: string): boolean => POD_DEVICE.test(name);

/** The interfaces by which a machine reaches others. */
export const uplinksOf = (host: HostState | undefined): Link[] =>
  (host?.links ?? []).filter(({ name }) => !isPodDevice(name) && !OTHER_VIRTUAL.test(name));

export const bare = (cidr: string): string => cidr.replace(/\/.*/, '');

export const holds = ({ addresses }: Link, address: string): boolean => addresses.some((own) => bare(own) === address);

/** False for anything that is not a range and an address. */
export const within = (range: string, address: string | undefined): boolean =>
  address !== undefined && isCidr(range) && isAddress(address) && contains(range, address);

export const describeLinks = (links: readonly Link[]): string =>
  links
    .map(({ name, up, addresses }) => `${name} ${up ? 'up' : 'down'} ${addresses.join(' ') || 'no address'}`)
    .join('; ');

export function parseUrl(url: string | undefined): { host: string; port: number } | undefined {
  if (!url || !URL.canParse(url)) return undefined;
  const { hostname, port } = new URL(url);
  return { host: hostname.replace(/^\[|\]$/g, ''), port: Number(port || 443) };
}
