import { getServers } from 'node:dns';
import { sizesBetween } from '../../checks/probes/udp.ts';
import { nodeAddressOf } from '../../kube/objects.ts';
import { familyOf } from '../../util/cidr.ts';
import type { Link, MachineState, Probe, Snapshot } from '../snapshot.ts';
import type { Hop, Hops } from './hops.ts';

const API = 6443;
const KUBELET = 10_250;
/** Any answer on this port, a refusal too, shows that the address itself is in reach. */
const CONTROL = 22;
const SMALL = 100;

const machineOf = ({ machines }: Snapshot, name: string | undefined): MachineState | undefined =>
  machines?.find((machine) => machine.name === name);

const linkOf = (machine: MachineState | undefined): Link | undefined =>
  machine?.host?.links?.find(({ addresses }) => addresses.some((own) => own.startsWith(`${machine.address}/`)));

/** Every connection that the cluster needs between the machines that were read, and each port from its own machine. */
function neededHops({ machines = [], etcd = [], api, cluster }: Snapshot): Hop[] {
  const read = machines.filter(({ host }) => host);
  const nodes = read.filter(({ role }) => role !== 'etcd');
  const planes = nodes.filter(({ role }) => role === 'control-plane');
  const members = read.filter(({ name }) => etcd.some(({ machine }) => machine === name));
  const advertised = (name: string): string | undefined => {
    const node = api?.nodes?.find(({ metadata }) => metadata.name === name);
    return node && nodeAddressOf(node);
  };
  const every = (sources: readonly MachineState[], targets: readonly MachineState[], port: number): Hop[] =>
    targets.flatMap((to) => {
      const addresses = new Set([to.address, port === KUBELET ? advertised(to.name) : undefined]);
      return [...new Set([to, ...sources])].flatMap((from) =>
        [...addresses].flatMap((address): Hop[] =>
          address ? [{ kind: 'tcp', from: from.name, to: to.name, address, port }] : [],
        ),
      );
    });
  const endpoint = cluster?.endpoint;
  return [
    ...every(nodes, planes, API),
    ...every(planes, nodes, KUBELET),
    ...every([...planes, ...members], members, 2379),
    ...every(members, members, 2380),
    ...(endpoint
      ? nodes.map(({ name }): Hop => ({
          kind: 'tcp',
          from: name,
          to: 'endpoint',
          address: endpoint.host,
          port: endpoint.port,
        }))
      : []),
  ];
}

/** Finds the largest packet that each hop carries. What is lost is sent again before it counts. */
async function probeSizes(hops: Hops, snapshot: Snapshot, open: readonly Hop[]): Promise<Probe[]> {
  const pairs = new Map(open.map((hop) => [`${hop.from} ${hop.to}`, hop]));
  const searches = [...pairs.values()].flatMap((hop) => {
    const ends = [machineOf(snapshot, hop.from), machineOf(snapshot, hop.to)];
    const mtu = Math.min(...ends.map((end) => linkOf(end)?.mtu ?? NaN), 65_000);
    const stamps = ends.every((end) => end?.host?.sysctls?.['net.ipv4.tcp_timestamps'] !== '0');
    const headers = (familyOf(hop.address) === 'ipv4' ? 40 : 60) + (stamps ? 12 : 0);
    return mtu > SMALL ? [{ hop, mtu, headers, largest: 0, sizes: [SMALL, mtu] }] : [];
  });
  for (let left = searches, round = 0; left.length > 0; round++) {
    const reports = await hops.round(
      left.flatMap(({ hop: { from, address, port }, headers, sizes }) =>
        sizes.map((size) => ({ from, words: ['push', address, port, round === 0 ? 1 : 2, headers, size] })),
      ),
    );
    for (const search of left) {
      const { hop, sizes } = search;
      const were = (what: string): number[] =>
        sizes.filter((size) => reports(hop.from)(what).includes(`${hop.address} ${size}`));
      search.largest = Math.max(search.largest, ...were('arrived'));
      const lost = were('lost').find((size) => size > search.largest);
      // Neither lost nor arrived: the probe did not run, and says nothing.
      if (lost === undefined && round === 0 && search.largest < search.mtu) search.largest = 0;
      search.sizes = lost && search.largest > 0 ? sizesBetween(search.largest, round === 0 ? lost : lost - 1) : [];
    }
    left = left.filter(({ sizes }) => sizes.length > 0);
  }
  return searches
    .filter(({ largest }) => largest > 0)
    .map(({ hop, mtu, largest }) => ({
      ...hop,
      kind: 'packet-size',
      outcome: largest < mtu ? 'failed' : 'ok',
      mtu,
      largestBytes: largest,
    }));
}

export async function probeMachines(hops: Hops, snapshot: Snapshot): Promise<Probe[]> {
  const tried = await hops.connect(neededHops(snapshot));
  const between = tried.filter(({ from, to }) => from !== to && to !== 'endpoint');
  const answers = (hop: Hop): boolean =>
    between.some(
      ({ from, address, outcome }) => from === hop.from && address === hop.address && /ok|refused/.test(outcome),
    );
  const silent = new Map(between.filter((hop) => !answers(hop)).map((hop) => [`${hop.from} ${hop.address}`, hop]));
  const [controls, sizes] = await Promise.all([
    hops.connect(
      [...silent.values()].map(({ kind, from, to, address }) => ({ kind, from, to, address, port: CONTROL })),
    ),
    probeSizes(
      hops,
      snapshot,
      between.filter(({ outcome, port }) => outcome === 'ok' && [API, KUBELET].includes(port)),
    ),
  ]);
  return [...tried, ...controls, ...sizes];
}

/**
 * The kernel holds the tunnel's port, so nothing can listen there. Each node connects through the tunnel to its two
 * neighbours in a ring, and where no answer comes, the far end's counter tells which direction is lost.
 */
export async function probeTunnels(hops: Hops, { machines = [] }: Snapshot): Promise<Probe[]> {
  const ends = machines.flatMap(({ name, address, host }) => {
    const link = host?.links?.find(({ kind, port }) => port && (kind === 'vxlan' || kind === 'geneve'));
    const inner = link?.addresses.find((own) => !own.startsWith('fe80'))?.split('/')[0];
    return link && inner ? [{ name, address, link, inner }] : [];
  });
  const pairs = ends.flatMap((from, index) =>
    [...new Set([ends.at(index - 1), ends[(index + 1) % ends.length]])].flatMap((to) =>
      to && to !== from ? [{ from, to }] : [],
    ),
  );
  const tried = await hops.connect(
    pairs.map(({ from, to }) => ({ kind: 'udp', from: from.name, to: to.name, address: to.inner, port: KUBELET })),
  );
  const quiet = ends.filter(({ name }) => tried.some(({ to, outcome }) => to === name && outcome === 'timeout'));
  const counters = await hops.round(quiet.map(({ name, link }) => ({ from: name, words: ['received', link.name] })));
  return pairs.flatMap(({ from, to }, index): Probe[] => {
    const probe = { kind: 'udp', from: from.name, to: to.name, address: to.address, port: to.link.port } as const;
    const outcome = tried[index]?.outcome;
    if (outcome === 'ok' || outcome === 'refused') return [{ ...probe, outcome: 'ok' }];
    if (outcome !== 'timeout' || Number(counters(to.name)('received')[0]) !== to.link.rxPackets) return [];
    return [{ ...probe, outcome: 'failed', detail: `${to.link.name} on ${to.name} received none of the packets` }];
  });
}

/** A local cluster's nodes inherit this computer's name servers, and it is no fault of theirs if it is offline. */
export async function probeResolvers(hops: Hops, { cluster, machines = [] }: Snapshot): Promise<Probe[]> {
  const inherited = cluster?.provider === 'local' ? getServers() : [];
  const asked = machines.flatMap(({ name, host }) =>
    (host?.resolver?.nameservers.slice(0, 3) ?? [])
      .filter((address) => !inherited.includes(address))
      .map((address): Hop => ({ kind: 'dns', from: name, address, port: 53 })),
  );
  const reports = await hops.round(asked.map(({ from, address }) => ({ from, words: ['ask_resolver', address] })));
  const that = (did: string): Hop[] => asked.filter(({ from, address }) => reports(from)(did).includes(address));
  return [
    ...that('resolverAnswers').map((hop): Probe => ({ ...hop, outcome: 'ok' })),
    ...that('resolverSilent').map((hop): Probe => ({ ...hop, outcome: 'timeout', detail: 'no answer to two queries' })),
  ];
}
