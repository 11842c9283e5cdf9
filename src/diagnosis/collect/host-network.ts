import type { Report } from '../../checks/probes/prober.ts';
import { parseJson } from '../../kube/http.ts';
import type { CniConfig, HostState, Link, Listener } from '../snapshot.ts';

interface RawLink {
  ifname?: string;
  flags?: string[];
  mtu?: number;
  address?: string;
  linkinfo?: { info_kind?: string; info_data?: { port?: number } };
  addr_info?: { local?: string; prefixlen?: number }[];
  stats64?: { rx?: { packets?: number }; tx?: { packets?: number } };
}

/** From the JSON of `ip address`. The pods' own interfaces are left out. */
function linksOf(json: string | undefined): Link[] | undefined {
  const raw = parseJson(json ?? '');
  if (!Array.isArray(raw)) return undefined;
  return (raw as RawLink[])
    .filter(Boolean)
    .filter(({ ifname }) => ifname && !/^(veth[\da-f]{7}|cali[\da-f]{11}|lxc[\da-f]{12})/.test(ifname))
    .map(({ ifname = '', flags = [], mtu, address, linkinfo, addr_info: addresses = [], stats64 }) => ({
      name: ifname,
      up: flags.includes('UP') && !flags.includes('NO-CARRIER'),
      mtu,
      mac: address,
      kind: linkinfo?.info_kind,
      addresses: addresses.flatMap(({ local, prefixlen }) => (local ? [`${local}/${prefixlen}`] : [])),
      port: linkinfo?.info_data?.port,
      rxPackets: stats64?.rx?.packets,
      txPackets: stats64?.tx?.packets,
    }));
}

function listenerOf(line: string): Listener[] {
  const [, protocol, address = '', port] = /^(tcp|udp)\s+\S+\s+\d+\s+\d+\s+(\S+):(\d+)\s/.exec(line) ?? [];
  if (protocol !== 'tcp' && protocol !== 'udp') return [];
  const process = /\(\("([^"]+)"/.exec(line)?.[1];
  return [{ protocol, address: address.replace(/[[\]]|%.*/g, ''), port: Number(port), process }];
}

function cniConfigOf(report: Report, path: string): CniConfig {
  const text = report(`cni:${path}`).join('\n');
  const parsed = parseJson(text) as { plugins?: unknown } | null | undefined;
  const plugins = (Array.isArray(parsed?.plugins) ? parsed.plugins : [parsed]) as ({ type?: unknown } | null)[];
  const modified = Number(report(`modified:${path}`)[0]);
  return {
    file: path.slice(path.lastIndexOf('/') + 1),
    modifiedAt: modified ? new Date(modified * 1000).toISOString() : undefined,
    types: parsed ? plugins.flatMap((plugin) => (typeof plugin?.type === 'string' ? [plugin.type] : [])) : undefined,
    text,
  };
}

export function hostNetwork(report: Report): HostState {
  const rules = (program: string): string | undefined =>
    report('firewall').includes(program) ? report(program).join('\n') : undefined;
  const [path] = report('resolver');
  const resolver = report(`resolver:${path}`);
  const routesTo = report('routeTo').map((line) => /^(\S*) ?([^\\]*)/.exec(line) ?? []);
  return {
    links: linksOf(report('links')[0]),
    routes: report('route').map((line) => line.trim()),
    routesTo: Object.fromEntries(routesTo.map(([, peer, route]) => [peer, route?.trim()])),
    neighbours: report('neighbour').map((line) => line.trim()),
    listeners: report('listener').flatMap(listenerOf),
    firewall: { nft: rules('nft'), iptables: rules('iptables') },
    resolver:
      path === undefined
        ? undefined
        : {
            path,
            nameservers: resolver.flatMap((line) => /^\s*nameserver\s+([^\s%]+)/.exec(line)?.[1] ?? []),
            text: resolver.join('\n'),
          },
    cniConfigs: report('cni')
      .toSorted()
      .map((file) => cniConfigOf(report, file)),
    cniPlugins: report('cniPlugin'),
  };
}
