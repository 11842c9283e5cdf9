import type { Evidence } from '../../model/finding.ts';
import { isAddress, isCidr, overlaps } from '../../util/cidr.ts';
import type { HostState } from '../snapshot.ts';
import { type Fault, onMachine, quote } from './fault.ts';
import { within } from './links.ts';
import type { View } from './view.ts';
import { append, saying } from './words.ts';

/** Chains that kube-proxy, the kubelet, pod networks and container engines keep for themselves. */
const MANAGED = /KUBE-|kube-proxy|cali-|CILIUM|ANTREA|CNI-|DOCKER|NETAVARK|FLANNEL|ct state invalid|ctstate INVALID/;

const CLUSTER_PORTS = [53, 443, 2379, 2380, 4789, 6081, 6443, 8443, 8472, 9443, 10250];

function* nftRules(text: string): Iterable<string> {
  let [table, chain, hook] = ['', '', ''];
  for (const line of text.split('\n').map((each) => each.trim())) {
    if (line.startsWith('table ')) table = line.replace(/ \{$/, '');
    else if (line.startsWith('chain ')) [chain, hook] = [line.replace(/ \{$/, ''), ''];
    else {
      hook = / hook (\w+)/.exec(line)?.[1] ?? hook;
      const rule = line.replace(/counter( packets \d+ bytes \d+)? /, '').replace(/^type .*(policy drop);?$/, '$1');
      if (/(^| )(drop|reject)\b|"(DROP|REJECT)"/.test(rule))
        yield `${rule} (${table}, ${chain}${hook && `, hook ${hook}`})`;
    }
  }
}

/** The rules of a host that discard packets. */
function blockingRules(host: HostState | undefined): string[] {
  const iptables = (host?.firewall?.iptables ?? '')
    .split('\n')
    .filter((line) => /-j (DROP|REJECT)|^:\w+ DROP/.test(line))
    .map((line) => line.replace(/ ?\[\d+:\d+\] ?/, ''));
  // What iptables wrote through nftables is listed twice.
  const native = [...nftRules(host?.firewall?.nft ?? '')].filter(
    (rule) => iptables.length === 0 || !/\(table ip6? (filter|raw|mangle),/.test(rule),
  );
  return [...iptables, ...native].filter((rule) => !MANAGED.test(rule));
}

export const namesPort = (rule: string, port: number): boolean =>
  [...(/dports? (\{[^}]*\}|\S+)/.exec(rule)?.[1] ?? '').matchAll(/(\d+)(?:[-:](\d+))?/g)].some(
    ([, low, high = low]) => Number(low) <= port && port <= Number(high),
  );

export const namesAddress = (rule: string, address: string | undefined): boolean =>
  rule.split(/[\s,]+/).some((word) => (isCidr(word) ? within(word, address) : isAddress(word) && word === address));

export function ruleOn(view: View, node: string, matches: (rule: string) => boolean): Evidence | undefined {
  return quote(`${node}: firewall`, blockingRules(view.hostOf(node)).find(matches));
}

/** Rules that aim at the cluster's traffic, or that most machines lack, are suspects for whatever fails on the network there. */
export function* firewalls(view: View): Iterable<Fault> {
  const ranges = [...(view.facts.podCidrs ?? []), ...(view.facts.serviceCidrs ?? [])];
  const holders = new Map<string, string[]>();
  for (const { name, host } of view.inspected)
    for (const rule of new Set(blockingRules(host))) append(holders, rule, name);
  for (const [rule, names] of holders) {
    const unusual = names.length <= view.inspected.length / 2;
    const aimed =
      CLUSTER_PORTS.some((port) => namesPort(rule, port)) ||
      /length|hook forward|^-A FORWARD -j/.test(rule) ||
      rule
        .split(/[\s,]+/)
        .some((word) => (isCidr(word) || isAddress(word)) && ranges.some((range) => overlaps(range, word)));
    // A firewall's closing "reject the rest" is on healthy hosts too.
    for (const name of unusual || aimed ? names : []) {
      yield onMachine(name, 'FIREWALL_RULE', {
        summary: (where) =>
          `A firewall rule on ${where} discards traffic${unusual ? ', and its peers do not have it' : ''}${saying(rule)}`,
        confidence: unusual ? 'medium' : 'low',
        evidence: [quote(`${name}: firewall`, rule)],
        fix: "Remove the rule, or let the cluster's traffic pass before it.",
        breaks: [`filter/${name}`],
        suspect: true,
      });
    }
  }
}
