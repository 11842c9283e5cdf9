import type { Role } from '../../model/results.ts';
import { type ClusterSpec, endpointType } from '../../spec/schema.ts';

// What a host must offer. The early checks look for it, and preparation provides it.

export interface Port {
  readonly protocol: 'tcp' | 'udp';
  readonly from: number;
  readonly to?: number;
}

export const INOTIFY = { instances: 8192, watches: 524_288 } as const;

type Plugin = ClusterSpec['network']['plugin'];

const TUNNEL_PORTS: Readonly<Record<Plugin, number | undefined>> = {
  builtin: 4789,
  calico: 4789,
  cilium: 8472,
  canal: 8472,
  flannel: 8472,
  antrea: 6081,
  none: undefined,
};

/** Calico's BGP and Typha, Cilium's health checks and Hubble, Antrea's controller, agent and member list. */
const PLUGIN_PORTS: Readonly<Partial<Record<Plugin, readonly number[]>>> = {
  calico: [179, 5473],
  cilium: [4240, 4244],
  antrea: [10349, 10350, 10351],
};

/** The UDP port of the pod network's tunnel, if it may use one. */
export const tunnelPort = ({ network }: ClusterSpec): number | undefined =>
  network.plugin === 'builtin' && network.mode === 'direct' ? undefined : TUNNEL_PORTS[network.plugin];

export const runsEtcd = (spec: ClusterSpec, role: Role): boolean => role === (spec.etcd ? 'etcd' : 'control-plane');

export const floatingAddress = ({ endpoint }: ClusterSpec): string | undefined =>
  endpoint && endpointType(endpoint) === 'floating' ? endpoint.host : undefined;

/** The TCP ports on which other machines must reach this one. */
export const servedPorts = (spec: ClusterSpec, role: Role): number[] => [
  ...(role === 'control-plane' ? [6443] : []),
  ...(runsEtcd(spec, role) ? [2379, 2380] : []),
  ...(role === 'etcd' ? [] : [10250]),
];

export function firewallPorts(spec: ClusterSpec, role: Role): Port[] {
  const tcp = new Set(servedPorts(spec, role));
  if (role === 'control-plane' && spec.endpoint && floatingAddress(spec)) tcp.add(spec.endpoint.port);
  if (role === 'etcd') return [...tcp].map((from) => ({ protocol: 'tcp', from }));
  // Load balancers ask kube-proxy for the node's health on 10256.
  for (const port of [10256, ...(PLUGIN_PORTS[spec.network.plugin] ?? [])]) tcp.add(port);
  const range = /^(\d+)-(\d+)$/.exec(spec.kubernetes.apiServer.extraArgs['service-node-port-range'] ?? '');
  const nodePorts = { from: Number(range?.[1] ?? 30000), to: Number(range?.[2] ?? 32767) };
  const tunnel = tunnelPort(spec);
  return [
    ...[...tcp].map((from): Port => ({ protocol: 'tcp', from })),
    { protocol: 'tcp', ...nodePorts },
    ...(tunnel ? [{ protocol: 'udp', from: tunnel } as const] : []),
    { protocol: 'udp', ...nodePorts },
  ];
}

export function kernelModules(
  spec: ClusterSpec,
  role: Role,
  container: boolean,
): { needed: string[]; optional: string[] } {
  if (role === 'etcd') return { needed: ['overlay'], optional: [] };
  const { plugin } = spec.network;
  const tunnel = tunnelPort(spec) ? [plugin === 'antrea' ? 'openvswitch' : 'vxlan'] : [];
  // Only a plugin that puts pods on a bridge cannot do without br_netfilter.
  const bridged = plugin === 'flannel';
  // It stands for all of iptables' matches, which RHEL 10 has moved to a package that its images lack. A container
  // cannot tell whether the kernel has it built in.
  const matches = (spec.kubernetes.kubeProxy.mode ?? 'iptables') === 'iptables' && !container ? ['xt_comment'] : [];
  return {
    needed: ['overlay', 'nf_conntrack', ...matches, ...tunnel, ...(bridged ? ['br_netfilter'] : [])],
    optional: bridged ? [] : ['br_netfilter'],
  };
}
