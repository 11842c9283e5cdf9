import { familyOf, isCidr, prefixOf } from '../../util/cidr.ts';
import { type Draft, unlessEmpty } from '../draft.ts';
import type { Field } from '../field.ts';
import { loseSetting, type Project } from './project.ts';

export interface Network {
  readonly plugin: string;
  readonly network: Record<string, Draft>;
  readonly kubeProxy: Draft;
  readonly apiServerFlags: Record<string, Draft>;
  readonly controllerManagerFlags: Record<string, Draft>;
  readonly ciliumValues: Draft;
}

const FAMILIES = {
  IPv4: { suffix: '', pods: '10.244.0.0/16', services: '10.96.0.0/12', mask: 24 },
  IPv6: { suffix: 'IPv6', pods: 'fd01::/48', services: 'fd02::/120', mask: 64 },
} as const;

function familiesOf({ manifest, cloud }: Project): (keyof typeof FAMILIES)[] {
  const field = manifest.at('clusterNetwork.ipFamily');
  const family = field.text() ?? 'IPv4';
  if (family === 'IPv4') return ['IPv4'];
  if (family !== 'IPv4+IPv6') field.refuse('is a family that is not supported', 'Use IPv4 or IPv4+IPv6.');
  else if (cloud && !['aws', 'vsphere', 'none'].includes(cloud.name)) {
    field.refuse('asks for dual stack, which is supported only on AWS, vSphere and none', 'Use IPv4.');
  }
  return ['IPv4', 'IPv6'];
}

function rangesOf(project: Project): { pods: Draft[]; services: Draft[]; flags: Record<string, Draft> } {
  const network = project.manifest.get('clusterNetwork');
  const families = familiesOf(project);
  const ranges = { pods: [] as Draft[], services: [] as Draft[], flags: {} as Record<string, Draft> };
  for (const family of families) {
    const usual = FAMILIES[family];
    const rangeAt = (key: string, fallback: string): [Field, string] => {
      const field = network.get(key + usual.suffix);
      const range = field.text() ?? fallback;
      if (isCidr(range) && familyOf(range) === family.toLowerCase()) return [field, range];
      field.refuse(`must be a valid ${family} subnet`, `Write a range such as ${fallback}.`);
      return [field, fallback];
    };
    const [[podField, pods], [serviceField, services]] = [
      rangeAt('podSubnet', usual.pods),
      rangeAt('serviceSubnet', usual.services),
    ];
    ranges.pods.push(podField.as(pods));
    ranges.services.push(serviceField.as(services));
    const field = network.get(`nodeCIDRMaskSize${family}`);
    const mask = field.integer() ?? usual.mask;
    if (project.version > 1 && mask <= prefixOf(pods)) {
      field
        .or(podField)
        .refuse(`leaves a node's mask of /${mask} no longer than that of ${pods}`, 'Widen the pod subnet.');
    }
    if (mask !== usual.mask) ranges.flags[`node-cidr-mask-size-${family.toLowerCase()}`] = field.as(mask);
  }
  // KubeOne reads these only for dual stack.
  for (const key of ['podSubnetIPv6', 'serviceSubnetIPv6', 'nodeCIDRMaskSizeIPv6']) network.get(key).settle();
  return ranges;
}

function kubeProxyOf(project: Project): Draft {
  const proxy = project.manifest.at('clusterNetwork.kubeProxy');
  const [ipvs, iptables] = [proxy.get('ipvs'), proxy.get('iptables')];
  if (ipvs.present && iptables.present) {
    const [says, fix] = ['should have only one of iptables and ipvs', 'Remove one of them.'];
    // The commented manifest that those releases printed has both, and `kubeone config migrate` still reads it.
    const remark = {
      code: 'SOURCE_INVALID',
      message: `${proxy.name} ${says}.`,
      fix,
      location: proxy.location,
    } as const;
    if (project.version === 1) project.input.ledger.need(remark, true);
    else proxy.refuse(says, fix);
  }
  if (proxy.get('skipInstallation').boolean()) return proxy.settle().as({ mode: 'none' });
  if (ipvs.present) loseSetting(project, ipvs, 'minor', 'kube-proxy runs with iptables or nftables', 'Remove it.');
  return iptables.present ? iptables.as({ mode: 'iptables' }) : undefined;
}

function ciliumOf({ manifest, version }: Project, cilium: Field): Draft {
  const replacement = cilium.get('kubeProxyReplacement');
  const replaces = version === 3 ? replacement.boolean() : replacement.text() === 'strict';
  if (replaces && version > 1 && !manifest.at('clusterNetwork.kubeProxy.skipInstallation').boolean()) {
    replacement.refuse('cannot be set with kube-proxy enabled', 'Set clusterNetwork.kubeProxy.skipInstallation.');
  }
  const on = (key: string): { enabled: true } | undefined =>
    cilium.get(key).boolean() ? { enabled: true } : undefined;
  for (const key of ['enableGatewayAPI', 'enableLocalRedirectPolicy'].filter((each) => on(each) && !replaces)) {
    cilium.get(key).refuse('requires kubeProxyReplacement to be enabled', 'Enable that too.');
  }
  const cache = manifest.at('features.nodeLocalDNS');
  if (on('enableLocalRedirectPolicy') && (!cache.present || cache.get('deploy').boolean())) {
    cilium
      .get('enableLocalRedirectPolicy')
      .refuse('cannot be used together with nodeLocalDNS', 'Set features.nodeLocalDNS.deploy to false.');
  }
  return unlessEmpty({
    hubble: on('enableHubble') && { relay: { enabled: true }, ui: { enabled: true } },
    l2announcements: on('enableL2Announcements'),
    gatewayAPI: on('enableGatewayAPI'),
    localRedirectPolicies: on('enableLocalRedirectPolicy'),
  });
}

/** `ownWeave` says that the add-ons directory has the user's own copy of Weave Net. */
export function networkOf(project: Project, ownWeave: boolean): Network {
  const network = project.manifest.get('clusterNetwork');
  const cni = network.get('cni');
  const [chosen = 'canal', ...others] = ['canal', 'cilium', 'weaveNet', 'external'].filter(
    (name) => cni.get(name).present,
  );
  const field = cni.get(chosen);
  if (cni.present && !field.present) cni.refuse('must specify a plugin', 'Write canal: {}, or remove it.');
  for (const other of others)
    cni.get(other).refuse('is a second plugin, but only one can be used at the same time', 'Keep one.');
  if (chosen === 'weaveNet') {
    if (field.get('encrypted').boolean()) field.get('encrypted').lose('security', 'pod traffic is not encrypted');
    if (!ownWeave)
      loseSetting(project, field, 'shape', 'canal takes its place', 'Choose another with --network-plugin.');
  }
  const plugin = chosen === 'weaveNet' ? (ownWeave ? 'none' : 'canal') : chosen.replace('external', 'none');
  const { pods, services, flags } = rangesOf(project);
  const ports = network.get('nodePortRange');
  return {
    plugin,
    network: {
      plugin: field.as(plugin),
      pods,
      services,
      dnsDomain: network.get('serviceDomainName'),
      mtu: cni.at('canal.mtu').integer() || undefined,
    },
    kubeProxy: kubeProxyOf(project),
    apiServerFlags: { 'service-node-port-range': ports.text() === '30000-32767' ? undefined : ports },
    controllerManagerFlags: flags,
    ciliumValues: chosen === 'cilium' ? ciliumOf(project, field) : undefined,
  };
}
