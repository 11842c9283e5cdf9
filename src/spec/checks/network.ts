import { type Family, familyOf, hasHostBits, isAddress, networkOf, overlaps, prefixOf } from '../../util/cidr.ts';
import type { Path } from '../../util/yaml.ts';
import { describePath, type Fault } from '../fault.ts';
import { groupsOf } from '../groups.ts';
import type { ClusterSpec } from '../schema.ts';
import { ENDPOINT, placedHosts } from './places.ts';

interface Range {
  readonly cidr: string;
  readonly path: Path;
  /** The whole field, since a list that cannot be read falls back to its default. */
  readonly field: Path;
}

const PODS: Path = ['spec', 'network', 'pods'];
const SERVICES: Path = ['spec', 'network', 'services'];
const SUBNET: Path = ['spec', 'provider', 'local', 'subnet'];
const BITS: Readonly<Record<Family, number>> = { ipv4: 32, ipv6: 128 };

export function* checkNetwork(spec: ClusterSpec): Generator<Fault> {
  const ranges = (list: string[], field: Path): Range[] =>
    list.map((cidr, i) => ({ cidr, path: [...field, i], field }));
  const pods = ranges(spec.network.pods, PODS);
  const services = ranges(spec.network.services, SERVICES);
  const subnet = spec.provider.local?.subnet;
  const all = [...pods, ...services, ...(subnet ? [{ cidr: subnet, path: SUBNET, field: SUBNET }] : [])];

  for (const [i, { cidr, path }] of all.entries()) {
    if (hasHostBits(cidr)) {
      yield {
        code: 'CIDR_HOST_BITS',
        path,
        says: `is ${cidr}, which is not the start of its range`,
        fix: `Write ${networkOf(cidr)}.`,
      };
    }
    for (const other of all.slice(0, i).filter((earlier) => overlaps(earlier.cidr, cidr))) {
      const says = `(${cidr}) overlaps ${describePath(other.field)} (${other.cidr})`;
      yield { code: 'CIDR_OVERLAP', path, reads: [other.field], says, fix: 'Choose ranges that share no address.' };
    }
  }
  yield* checkAddresses(spec, [...pods, ...services]);
  yield* checkFamilies(spec);
  for (const range of pods) yield* checkPodRange(spec, range);
  for (const range of services) yield* checkServiceRange(range);
  if (subnet) yield* checkSubnet(spec, subnet);
}

function* checkAddresses(spec: ClusterSpec, ranges: Range[]): Generator<Fault> {
  const addresses = placedHosts(spec).flatMap(({ host, path }) => [
    { address: host.address, path },
    ...(host.nodeAddresses ?? []).map((address, i) => ({ address, path: [...path, 'nodeAddresses', i] })),
  ]);
  if (spec.endpoint) addresses.push({ address: spec.endpoint.host, path: [...ENDPOINT, 'host'] });
  for (const { address, path } of addresses.filter((entry) => isAddress(entry.address))) {
    for (const { cidr, field } of ranges.filter((range) => overlaps(range.cidr, address))) {
      const fix = `Set ${describePath(field)} to a range that your own network does not use.`;
      yield {
        code: 'CIDR_OVERLAP',
        path,
        reads: [field],
        says: `(${address}) lies inside ${describePath(field)} (${cidr})`,
        fix,
      };
    }
  }
}

function* checkFamilies({ network }: ClusterSpec): Generator<Fault> {
  const code = 'IP_FAMILY_MISMATCH';
  const [pods, services] = [network.pods.map(familyOf), network.services.map(familyOf)];
  const doubled = [pods[0] === pods[1] ? [PODS] : [], services[0] === services[1] ? [SERVICES] : []].flat();
  for (const path of doubled) {
    yield { code, path, says: 'has two ranges of one family', fix: 'Keep one range, or one IPv4 and one IPv6 range.' };
  }
  if (doubled.length === 0 && pods.join() !== services.join()) {
    const list = (families: Family[]): string => families.join(' then ').replaceAll('ip', 'IP');
    const says = `is ${list(services)}, but spec.network.pods is ${list(pods)}`;
    yield { code, path: SERVICES, reads: [PODS], says, fix: 'Give both the same families in the same order.' };
  }
}

function* checkPodRange(spec: ClusterSpec, { cidr, path }: Range): Generator<Fault> {
  const family = familyOf(cidr);
  const args = spec.kubernetes.controllerManager.extraArgs;
  const perNode =
    Number(args[`node-cidr-mask-size-${family}`] ?? args['node-cidr-mask-size']) || (family === 'ipv4' ? 24 : 64);
  const nodes = groupsOf(spec).reduce((sum, { role, size }) => sum + (role === 'etcd' ? 0 : size), 0);
  const bits = perNode - prefixOf(cidr);
  if (2 ** bits < nodes) {
    const says = `(${cidr}) has room for ${Math.floor(2 ** bits)} of the cluster's ${nodes} nodes, at a /${perNode} each`;
    yield {
      code: 'CIDR_TOO_SMALL',
      path,
      says,
      fix: `Use a /${perNode - Math.ceil(Math.log2(nodes))} or a larger range.`,
    };
  } else if (bits > 16) {
    const says = `(${cidr}) is more than the 65536 ranges of /${perNode} that Kubernetes can hand out`;
    yield { code: 'CIDR_TOO_LARGE', path, says, fix: `Use a /${perNode - 16} or a smaller range.` };
  }
}

function* checkServiceRange({ cidr, path }: Range): Generator<Fault> {
  const bits = BITS[familyOf(cidr)];
  const hostBits = bits - prefixOf(cidr);
  if (hostBits > 20) {
    const says = `(${cidr}) is larger than Kubernetes allows for Services`;
    yield { code: 'CIDR_TOO_LARGE', path, says, fix: `Use a /${bits - 20} or a smaller range.` };
  } else if (hostBits < 4) {
    const says = `(${cidr}) is too small: cluster DNS takes the tenth address`;
    yield { code: 'CIDR_TOO_SMALL', path, says, fix: `Use a /${bits - 4} or a larger range.` };
  }
}

function* checkSubnet(spec: ClusterSpec, subnet: string): Generator<Fault> {
  // Besides the machines: the network and broadcast addresses, the gateway and a load balancer.
  const needed = groupsOf(spec).reduce((sum, { size }) => sum + size, 4);
  if (2 ** (32 - prefixOf(subnet)) < needed) {
    const fix = `Use a /${32 - Math.ceil(Math.log2(needed))} or a larger range.`;
    yield {
      code: 'CIDR_TOO_SMALL',
      path: SUBNET,
      says: `(${subnet}) has fewer than the ${needed} addresses needed`,
      fix,
    };
  }
}
