import { canonicalAddress, contains, type Family, familyOf, isAddress, networkOf } from '../../util/cidr.ts';
import type { Survey } from './survey.ts';

/** Interfaces of container runtimes, pod networks and Service proxies. */
const VIRTUAL =
  /^(slipway\.|docker\d|br-[0-9a-f]{12}$|virbr|podman\d|cni|nerdctl|veth|flannel|cali|vxlan\.calico|tunl0|cilium_|lxc|antrea-|kube-|nodelocaldns)/;

export interface Wanted {
  readonly families: readonly Family[];
  /** The endpoint, if the control planes pass it around. */
  readonly floating?: string;
}

export interface Choice {
  /** One for each family, or undefined where the host has none. */
  readonly addresses: readonly (string | undefined)[];
  /** Those that were given, but are on none of its interfaces. */
  readonly absent: readonly string[];
}

/** Chooses each host's node addresses. `given` are the recorded ones, or else the spec's. */
export function addressChooser(
  surveys: readonly Survey[],
  { families, floating }: Wanted,
): (survey: Survey, given: readonly string[]) => Choice {
  const holders = new Map<string, Set<string>>();
  const note = (key: string, identity: string): void =>
    void holders.set(key, (holders.get(key) ?? new Set()).add(identity));
  const usable = ({ addresses }: Survey): Survey['addresses'] =>
    addresses.filter(
      ({ address, device, lasting }) =>
        lasting && !VIRTUAL.test(device) && address !== (floating && canonicalAddress(floating)),
    );
  for (const survey of surveys) for (const { address } of usable(survey)) note(address, survey.identity);
  // An address that several hosts have, such as a hypervisor's NAT hands out, tells none from another.
  const candidatesOf = (survey: Survey): Survey['addresses'] =>
    usable(survey).filter(({ address }) => holders.get(address)?.size === 1);
  for (const survey of surveys) for (const { cidr } of candidatesOf(survey)) note(networkOf(cidr), survey.identity);
  const sharers = (cidr: string): number => holders.get(networkOf(cidr))?.size ?? 0;

  return (survey, given) => {
    const fixed = given.filter(isAddress).map(canonicalAddress);
    const candidates = candidatesOf(survey);
    const anchor =
      survey.addresses.find(({ address }) => address === fixed[0]) ??
      candidates.find(({ address }) => address === survey.reachedAt);
    const choose = (family: Family): string | undefined => {
      const own = candidates.filter(({ address }) => familyOf(address) === family);
      const shared = own.filter(({ cidr }) => sharers(cidr) > 1).toSorted((a, b) => sharers(b.cidr) - sharers(a.cidr));
      const route = survey.defaultRoutes[family];
      const routed = own.filter(({ device }) => device === route?.device);
      const best =
        own.find(({ address }) => address === survey.reachedAt) ??
        [...shared, ...own].find(({ device }) => device === anchor?.device) ??
        shared[0] ??
        own.find(({ address }) => address === route?.source) ??
        routed.find(({ cidr }) => route?.gateway && contains(cidr, route.gateway)) ??
        routed[0] ??
        own[0];
      return best?.address;
    };
    const addresses = families.map((family) => fixed.find((address) => familyOf(address) === family) ?? choose(family));
    const absent = addresses.filter(
      (chosen): chosen is string => chosen !== undefined && !survey.addresses.some(({ address }) => address === chosen),
    );
    return { addresses, absent };
  };
}
