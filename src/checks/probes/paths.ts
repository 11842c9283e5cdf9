import { runsEtcd } from '../../node/system/needs.ts';
import { ownAddresses, primaryAddress, type Site, type Surveyed } from '../site.ts';

export interface Path {
  readonly from: Surveyed;
  readonly to: Surveyed;
}

export interface TcpPath extends Path {
  readonly port: number;
}

const worthTrying = ({ from, to }: Path): boolean =>
  (from.fresh || to.fresh) &&
  // The provider reports a host that lacks its node address.
  ownAddresses(to).includes(primaryAddress(to)) &&
  from.survey.instance !== to.survey.instance &&
  primaryAddress(from) !== primaryAddress(to);

/** Servers are tried from everyone who needs them, and each kubelet from one control plane, so the cost is linear. */
export function tcpPaths({ spec, machines }: Site): TcpPath[] {
  const nodes = machines.filter(({ role }) => role !== 'etcd');
  const controlPlanes = nodes.filter(({ role }) => role === 'control-plane');
  const members = machines.filter(({ role }) => runsEtcd(spec, role));
  const every = (sources: readonly Surveyed[], targets: readonly Surveyed[], port: number): TcpPath[] =>
    targets.flatMap((to) => sources.map((from) => ({ from, to, port })));
  const kubelets = nodes.flatMap((to, index) => {
    const others = controlPlanes.filter((other) => other !== to);
    const from = others[index % others.length] ?? nodes.find((other) => other !== to && other.fresh);
    return from ? [{ from, to, port: 10250 }] : [];
  });
  return [
    ...every(nodes, controlPlanes, 6443),
    ...every(controlPlanes, members, 2379),
    ...every(members, members, 2380),
    ...kubelets,
  ].filter(worthTrying);
}

/** The nodes in a ring, and each etcd machine from a control plane. */
export function udpPaths({ machines }: Site): Path[] {
  const nodes = machines.filter(({ role }) => role !== 'etcd');
  return machines
    .flatMap((to) => {
      const from = to.role === 'etcd' ? nodes[0] : nodes.at(nodes.indexOf(to) - 1);
      return from ? [{ from, to }] : [];
    })
    .filter(worthTrying);
}
