import type { ApiPod, ApiPodSpec } from '../snapshot.ts';
import type { Part } from './fault.ts';
import { isMirror, type View } from './view.ts';
import { keyOf } from './words.ts';

const NETWORK_AGENTS =
  /calico-node|cilium(?!-(operator|envoy))|flannel|canal|antrea-agent|weave-net|kube-router|kindnet|aws-node|ovnkube-node|slipway-network/;

export const isNetworkAgent = (name: string, spec: ApiPodSpec | undefined): boolean =>
  spec?.hostNetwork === true &&
  (NETWORK_AGENTS.test(name) || !!spec.volumes?.some(({ hostPath }) => /\/cni(\/|$)/.test(hostPath?.path ?? '')));

export const isDns = ({ metadata }: ApiPod): boolean => metadata.labels?.['k8s-app'] === 'kube-dns';

const isKubeProxy = ({ metadata }: ApiPod): boolean =>
  metadata.namespace === 'kube-system' && metadata.name.startsWith('kube-proxy-');

/** A static pod's name without its node's. */
export const componentOf = (pod: string, node: string | undefined): string =>
  pod.endsWith(`-${node}`) ? pod.slice(0, -`-${node}`.length) : pod;

/** What the cluster as a whole loses with this pod. */
export function rolesOf(view: View, pod: ApiPod): Part[] {
  const { metadata, spec } = pod;
  const node = spec.nodeName ?? '';
  if (isMirror(metadata)) return [`component/${node}/${componentOf(metadata.name, node)}`];
  if (isDns(pod)) return ['dns'];
  if (isKubeProxy(pod)) return [`proxy/${node}`];
  if (!spec.hostNetwork) return [];
  const owner = view.ownerOf(pod);
  if (owner.kind !== 'DaemonSet') return [];
  return [isNetworkAgent(owner.name, spec) ? `agent/${node}` : `daemon/${node}`];
}

/** All that breaks with a pod. */
export const partsOf = (view: View, pod: ApiPod): Part[] => [
  `pod/${keyOf(pod.metadata)}`,
  `workload/${keyOf(view.ownerOf(pod))}`,
  ...rolesOf(view, pod),
];
