import { type HostFile, writeFiles } from '../../host/files.ts';
import { quoteAll } from '../../host/quote.ts';
import type { Role } from '../../model/results.ts';
import type { ClusterSpec } from '../../spec/schema.ts';
import { fingerprint } from '../../util/fingerprint.ts';
import { firewallPorts, floatingAddress, type Port } from './needs.ts';

interface Openings {
  readonly ports: readonly Port[];
  readonly vrrp: boolean;
  readonly pods: readonly string[];
}

const span = ({ from, to }: Port, dash: string): string => (to ? `${from}${dash}${to}` : String(from));

function xml(path: string, tag: string, attributes: string, lines: readonly string[]): HostFile {
  const content = ['<?xml version="1.0" encoding="utf-8"?>', `<${tag}${attributes}>`, ...lines, `</${tag}>`, ''];
  return { path: `/etc/firewalld/${path}.xml`, content: content.join('\n'), mode: '0644' };
}

function firewalldFiles({ ports, vrrp, pods }: Openings): HostFile[] {
  const service = xml('services/slipway', 'service', '', [
    ...ports.map((port) => `<port protocol="${port.protocol}" port="${span(port, '-')}"/>`),
    ...(vrrp ? ['<protocol value="vrrp"/>'] : []),
  ]);
  if (pods.length === 0) return [service];
  const sources = pods.map((range) => `<source address="${range}"/>`);
  // The zone lets through what pods send, and the policy what other nodes send to them.
  const zones = ['<ingress-zone name="ANY"/>', '<egress-zone name="slipway-pods"/>'];
  return [
    service,
    xml('zones/slipway-pods', 'zone', ' target="ACCEPT"', sources),
    xml('policies/slipway-to-pods', 'policy', ' target="ACCEPT"', zones),
  ];
}

function ufwRules({ ports, vrrp, pods }: Openings): string[] {
  const byProtocol = ['tcp', 'udp'].flatMap((protocol) => {
    const list = ports.filter((port) => port.protocol === protocol).map((port) => span(port, ':'));
    return list.length > 0 ? [`allow proto ${protocol} to any port ${list.join(',')}`] : [];
  });
  const trusted = pods.flatMap((range) => [
    `allow from ${range}`,
    `route allow from ${range}`,
    `route allow to ${range}`,
  ]);
  return [...byProtocol, ...trusted, ...(vrrp ? ['vrrp'] : [])];
}

/** Opens firewalld or ufw, whichever is on. Neither is ever turned on or off. */
export function firewallLines(spec: ClusterSpec, role: Role, address: string): string {
  const openings = {
    ports: firewallPorts(spec, role),
    vrrp: role === 'control-plane' && floatingAddress(spec) !== undefined,
    pods: role === 'etcd' ? [] : spec.network.pods,
  };
  const version = fingerprint(openings);
  return `if is_active firewalld; then
${writeFiles(firewalldFiles(openings))}
${quoteAll(['once_for', version, 'open_firewalld', address])}
elif ufw_is_active; then
${quoteAll(['once_for', version, 'open_ufw', ...ufwRules(openings)])}
fi`;
}
