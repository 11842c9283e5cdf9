import type { Finding } from '../../model/finding.ts';
import { familyOf } from '../../util/cidr.ts';
import { vxlanOverhead } from '../rules/network.ts';
import { error, firewallWillOpen, nodeLink, primaryAddress, type Site, unchecked, warning } from '../site.ts';
import type { Path } from './paths.ts';
import { call, type Prober, type Reports, rulesAbout } from './prober.ts';

const SMALL = 100;
const SIZES_AT_ONCE = 16;

export interface UdpOutcome extends Path {
  /** The smaller MTU of the two interfaces. */
  readonly full: number;
  /** The largest packet that arrived, with its IP header; 0 if none did. */
  largest: number;
  problem?: string;
}

/** Sizes spread evenly above one that passes, up to and with `most`. */
export function sizesBetween(passes: number, most: number): number[] {
  const count = Math.min(SIZES_AT_ONCE, most - passes);
  return Array.from({ length: count }, (_, index) => passes + Math.ceil(((most - passes) * (index + 1)) / count));
}

/** Sends a small and a full-size packet along each path. Where only the small one arrives, it closes in on the limit. */
export async function probeUdp(prober: Prober, paths: readonly Path[], port: number): Promise<UdpOutcome[]> {
  const searches = paths.map((path, index) => {
    const full = Math.min(nodeLink(path.from)?.mtu ?? 1500, nodeLink(path.to)?.mtu ?? 1500, 65_000);
    const outcome: UdpOutcome = { ...path, full, largest: 0 };
    return { outcome, label: `${prober.token}-${index}`, sizes: [SMALL, full] };
  });
  const machines = [...new Set(paths.flatMap(({ from, to }) => [from, to]))];
  for (let open = searches, round = 0; open.length > 0; round++) {
    const sent = await prober.round(machines, (machine) =>
      open
        .filter(({ outcome }) => outcome.from === machine)
        .map(({ outcome, label, sizes }) => {
          const address = primaryAddress(outcome.to);
          // Twice, since UDP may lose one, and a router's "too big" helps only the packet after it.
          return call('send', address, port, label, familyOf(address) === 'ipv4' ? 28 : 48, ...sizes, ...sizes);
        }),
    );
    const arrived = await prober.round(machines, (machine) => {
      const awaited = open
        .filter(({ outcome }) => outcome.to === machine)
        .map(({ label, sizes }) => `${label} ${sizes.at(-1)}`);
      return awaited.length > 0 ? [call('collect', prober.token, ...awaited)] : [];
    });
    for (const search of open) {
      const { outcome, label, sizes } = search;
      const { from, to } = outcome;
      if (!sent(from)('sent').includes(label)) outcome.problem = sent(from)('problem')[0] ?? `${from.name} lacks bash`;
      else if (arrived(to)('alive').length === 0)
        outcome.problem = arrived(to)('problem')[0] ?? 'the listener ended early';
      outcome.largest = Math.max(
        outcome.largest,
        ...sizes.filter((size) => arrived(to)('received').includes(`${label} ${size}`)),
      );
      const lost = sizes.find((size) => size > outcome.largest);
      // The first round is no verdict: whatever it lost is sent once more.
      if (outcome.problem || lost === undefined) search.sizes = [];
      else if (outcome.largest === 0) search.sizes = round === 0 ? sizes : [];
      else search.sizes = sizesBetween(outcome.largest, round === 0 ? lost : lost - 1);
    }
    open = open.filter(({ sizes }) => sizes.length > 0);
  }
  return searches.map(({ outcome }) => outcome);
}

export function* udpFindings(
  outcomes: readonly UdpOutcome[],
  site: Site,
  port: number,
  last: Reports,
): Iterable<Finding> {
  for (const { from, to, full, largest, problem } of outcomes) {
    const way = `from ${from.name} to ${to.name}`;
    const rules = (word: string | number): Finding['evidence'] & {} =>
      [to, from].flatMap((machine) => rulesAbout(last(machine), word).map((text) => ({ source: machine.name, text })));
    const tunnelled = site.tunnelPort !== undefined && to.role !== 'etcd';
    const what = tunnelled ? `UDP ${port} and the packet size from ${from.name}` : `The packet size from ${from.name}`;
    if (problem) yield unchecked(to, what, problem);
    else if (largest === 0 && firewallWillOpen(to))
      yield unchecked(to, what, `${to.survey.firewall} is closed until Slipway opens it`);
    else if (largest === 0 && !tunnelled)
      yield unchecked(to, what, `no UDP arrives on port ${port}, which the cluster does not need there`);
    else if (largest === 0) {
      const message = `UDP port ${port}, which carries pods' traffic, is blocked ${way}.`;
      const fix = `Allow UDP ${port} between all nodes, on the hosts and in any firewall between them.`;
      const seen = { source: to.name, text: `none of the packets to ${primaryAddress(to)} port ${port} arrived` };
      yield { ...error(to, 'OVERLAY_PORT_BLOCKED', message, fix), evidence: [seen, ...rules(port)] };
    } else if (largest < full) {
      const forPods = largest - (tunnelled ? vxlanOverhead(primaryAddress(to)) : 0);
      const report = (site.spec.network.mtu ?? Infinity) <= forPods ? warning : error;
      const message = `Packets larger than ${largest} bytes vanish ${way}, whose interfaces have the MTU ${full}.`;
      const fix = `Make the path carry ${full} bytes, or lower the interfaces' MTU to ${largest}. Pods can use ${forPods} at most (network.mtu).`;
      const seen = { source: to.name, text: `${largest} bytes arrived, ${largest + 1} did not` };
      yield { ...report(to, 'MTU_MISMATCH', message, fix), evidence: [seen, ...rules('length')] };
    }
  }
}
