import type { KubeObject } from '../kube/objects.ts';
import { SlipwayError } from '../model/error.ts';
import { groupsOf } from '../spec/groups.ts';
import type { ClusterSpec } from '../spec/schema.ts';
import { httpsUrl } from '../util/address.ts';
import { at, listAt, mapAt } from './objects.ts';
import type { Values } from './values.ts';
import { containersOf } from './workloads.ts';

/** Flannel and Cilium are told the MTU of the hosts' network, and take this much off for the pods. */
const VXLAN_OVERHEAD = 50;

/** A provider may choose the endpoint only after the add-ons are rendered, so values hold these in its place. */
const ENDPOINT = { host: 'slipway-endpoint-host', port: 'slipway-endpoint-port', url: 'slipway-endpoint-url' };

export function withEndpoint(values: Values, { host, port }: { host: string; port: number }): Values {
  const real = new Map<unknown, string>([
    [ENDPOINT.host, host],
    [ENDPOINT.port, String(port)],
    [ENDPOINT.url, httpsUrl(host, port)],
  ]);
  return Object.fromEntries(Object.entries(values).map(([key, value]) => [key, real.get(value) ?? value]));
}

export const podRanges = ({ network }: ClusterSpec): { v4?: string | undefined; v6?: string | undefined } => ({
  v4: network.pods.find((range) => !range.includes(':')),
  v6: network.pods.find((range) => range.includes(':')),
});

export const hasKubeProxy = (spec: ClusterSpec): boolean => spec.kubernetes.kubeProxy.mode !== 'none';

export function ciliumValues(spec: ClusterSpec): Values {
  const { v4, v6 } = podRanges(spec);
  const nodes = groupsOf(spec).reduce((sum, { role, size }) => sum + (role === 'etcd' ? 0 : size), 0);
  return {
    ipam: { mode: 'kubernetes' },
    ipv4: { enabled: Boolean(v4) },
    ipv6: { enabled: Boolean(v6) },
    ...(!v4 && { underlayProtocol: 'ipv6' }),
    // Two operators refuse to share a node.
    operator: { replicas: Math.min(nodes, 2) },
    hubble: { peerService: { clusterDomain: spec.network.dnsDomain } },
    ...(spec.network.mtu && { MTU: spec.network.mtu + VXLAN_OVERHEAD }),
    ...(!hasKubeProxy(spec) && {
      kubeProxyReplacement: 'true',
      k8sServiceHost: ENDPOINT.host,
      k8sServicePort: ENDPOINT.port,
    }),
  };
}

export const antreaValues = (spec: ClusterSpec): Values => ({
  ...(spec.network.mtu && { defaultMTU: spec.network.mtu }),
  ...(!hasKubeProxy(spec) && { antreaProxy: { proxyAll: true }, kubeAPIServerOverride: ENDPOINT.url }),
});

const unfamiliar = (what: string): SlipwayError =>
  new SlipwayError(`The pod network's manifest has no ${what}, so it cannot be set up for this cluster.`, {
    code: 'ADDON_SOURCE',
    fix: "Check that the mirror serves upstream's file, or bring your own manifest as an add-on of the same name.",
  });

/** Rewrites one setting that upstream's ConfigMap is known to have. */
function edit(objects: readonly KubeObject[], name: string, key: string, change: (old: string) => string): void {
  const data = mapAt(
    objects.find(({ kind, metadata }) => kind === 'ConfigMap' && metadata.name === name),
    'data',
  );
  const old = data[key];
  if (typeof old !== 'string') throw unfamiliar(`${key} in the ConfigMap ${name}`);
  data[key] = change(old);
}

function flannelSettings(old: string, spec: ClusterSpec): string {
  const { v4, v6 } = podRanges(spec);
  const { mtu } = spec.network;
  const settings = {
    ...JSON.parse(old),
    Network: v4,
    ...(v6 && { EnableIPv4: Boolean(v4), EnableIPv6: true, IPv6Network: v6 }),
    Backend: { Type: 'vxlan', ...(mtu && { MTU: mtu + VXLAN_OVERHEAD }) },
  };
  return JSON.stringify(settings, null, 2);
}

export function configureFlannel(objects: readonly KubeObject[], spec: ClusterSpec): void {
  edit(objects, 'kube-flannel-cfg', 'net-conf.json', (old) => flannelSettings(old, spec));
}

export function configureCanal(objects: readonly KubeObject[], spec: ClusterSpec): void {
  edit(objects, 'canal-config', 'net-conf.json', (old) => flannelSettings(old, spec));
  edit(objects, 'canal-config', 'veth_mtu', () => String(spec.network.mtu ?? 0));
}

/** VXLAN in place of upstream's BGP and IPIP, which carries no IPv6 and which some clouds drop. */
export function configureCalico(objects: readonly KubeObject[], spec: ClusterSpec): void {
  const { v4, v6 } = podRanges(spec);
  edit(objects, 'calico-config', 'calico_backend', () => 'vxlan');
  edit(objects, 'calico-config', 'veth_mtu', () => String(spec.network.mtu ?? 0));
  edit(objects, 'calico-config', 'cni_network_config', (old) =>
    old.replace('"calico-ipam"', `$&, "assign_ipv4": "${Boolean(v4)}", "assign_ipv6": "${Boolean(v6)}"`),
  );
  const node = objects.flatMap(containersOf).find(({ container }) => at(container, 'name') === 'calico-node');
  if (!node) throw unfamiliar('container calico-node');
  // The Node's own address, since the first one found may be the floating address.
  const method = 'kubernetes-internal-ip';
  const settings = {
    IP: v4 ? 'autodetect' : 'none',
    CALICO_IPV4POOL_IPIP: 'Never',
    ...(v4 && { IP_AUTODETECTION_METHOD: method, CALICO_IPV4POOL_CIDR: v4, CALICO_IPV4POOL_VXLAN: 'Always' }),
    ...(v6 && {
      IP6: 'autodetect',
      IP6_AUTODETECTION_METHOD: method,
      CALICO_IPV6POOL_CIDR: v6,
      CALICO_IPV6POOL_VXLAN: 'Always',
      CALICO_IPV6POOL_NAT_OUTGOING: 'true',
      FELIX_IPV6SUPPORT: 'true',
    }),
  };
  const container = mapAt(node.container);
  container['env'] = [
    ...listAt(container, 'env').filter((entry) => !Object.hasOwn(settings, String(at(entry, 'name')))),
    ...Object.entries(settings).map(([name, value]) => ({ name, value })),
  ];
  for (const probe of ['livenessProbe', 'readinessProbe']) {
    const exec = mapAt(container, probe, 'exec');
    exec['command'] = listAt(exec, 'command').filter((word) => !String(word).startsWith('-bird-'));
  }
}
