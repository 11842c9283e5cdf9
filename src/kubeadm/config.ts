import { stringify } from 'yaml';
import { HOME, type HostFile } from '../host/files.ts';
import { CONTROL_PLANE_TAINT } from '../kube/objects.ts';
import { CRI_SOCKET } from '../node/containerd.ts';
import { hostKubeletSettings } from '../node/kubelet.ts';
import type { NodeSettings } from '../node/settings.ts';
import type { Group, Taint } from '../spec/schema.ts';
import { minorOf } from '../spec/versions.ts';
import { hostPort } from '../util/address.ts';
import { fingerprint } from '../util/fingerprint.ts';
import { apiServerFiles, apiServerFlags, apiServerVolumes, type Flags, userVolumes } from './api-server.ts';

export const KUBEADM_CONFIG = `${HOME}/kubeadm.yaml`;
export const PATCHES = `${HOME}/patches`;
export const DISCOVERY_FILE = `${HOME}/discovery.conf`;
export const PKI = '/etc/kubernetes/pki';
export const API_PORT = 6443;

/** At its own 20 requests a second, the controller manager spends 5 s on its controllers' accounts before any works. */
const CONTROLLERS_RATE = { 'kube-api-qps': '100', 'kube-api-burst': '200' };

export type ProxyMode = 'iptables' | 'nftables' | 'none';

/** What is the same on every control plane, and does not stand in the spec. */
export interface ClusterSettings {
  readonly proxyMode: ProxyMode;
  /** Client URLs, when etcd has machines of its own. */
  readonly externalEtcd?: readonly string[];
  /** False where the pod network hands out addresses by itself. */
  readonly allocatesPodRanges?: boolean | undefined;
}

/** Control planes keep ordinary pods away, unless there is nowhere else for those to run. */
export function taintsOf({ spec, role, group }: Pick<NodeSettings, 'spec' | 'role' | 'group'>): readonly Taint[] {
  const hasWorkers = spec.workers.some((workers: Group) => (workers.hosts?.length ?? workers.count ?? 1) > 0);
  return group.taints ?? (role === 'control-plane' && hasWorkers ? [CONTROL_PLANE_TAINT] : []);
}

/**
 * nftables mode is stable from Kubernetes 1.33, and needs Linux 5.13. But `nft` crashes on tables that a much newer one
 * wrote, so it is the default only where the machines and kube-proxy are known to have the same: `sameNft`.
 */
export function defaultProxyMode(version: string, kernels: readonly string[], sameNft: boolean): ProxyMode {
  const recent = (kernel: string): boolean => {
    const [major = 0, minor = 0] = kernel.split('.').map((part) => Number.parseInt(part, 10));
    return major > 5 || (major === 5 && minor >= 13);
  };
  return sameNft && minorOf(version) >= 33 && kernels.every(recent) ? 'nftables' : 'iptables';
}

const isV1beta4 = ({ release }: NodeSettings): boolean => minorOf(release.version) >= 31;
const apiVersion = (node: NodeSettings): string => `kubeadm.k8s.io/${isV1beta4(node) ? 'v1beta4' : 'v1beta3'}`;

const extraArgs = (node: NodeSettings, flags: Flags): object =>
  isV1beta4(node) ? flags.map(([name, value]) => ({ name, value })) : Object.fromEntries(flags);

const registration = (node: NodeSettings): object => ({
  nodeRegistration: { name: node.name, criSocket: CRI_SOCKET, taints: taintsOf(node) },
  patches: { directory: PATCHES },
});

function clusterConfiguration(
  node: NodeSettings,
  { externalEtcd, allocatesPodRanges = true }: ClusterSettings,
): object {
  const { spec, release, endpoint } = node;
  const { kubernetes, network } = spec;
  const gates = Object.entries(kubernetes.featureGates).map(([name, on]) => `${name}=${on}`);
  const common = gates.length > 0 ? { 'feature-gates': gates.join(',') } : {};
  const component = (own: typeof kubernetes.scheduler, defaults?: object): object => ({
    extraArgs: extraArgs(node, Object.entries({ profiling: 'false', ...defaults, ...common, ...own.extraArgs })),
    ...(own.extraVolumes && { extraVolumes: userVolumes(own) }),
  });
  const ownGates = 'feature-gates' in kubernetes.apiServer.extraArgs;
  return {
    apiVersion: apiVersion(node),
    kind: 'ClusterConfiguration',
    clusterName: node.clusterName,
    kubernetesVersion: `v${release.version}`,
    controlPlaneEndpoint: hostPort(endpoint.host, endpoint.port),
    imageRepository: release.imageRepository,
    ...(isV1beta4(node) && { encryptionAlgorithm: 'ECDSA-P256' }),
    networking: {
      ...(allocatesPodRanges && { podSubnet: network.pods.join(',') }),
      serviceSubnet: network.services.join(','),
      dnsDomain: network.dnsDomain,
    },
    dns: { imageTag: release.corednsTag },
    etcd: externalEtcd
      ? {
          external: {
            endpoints: externalEtcd,
            caFile: `${PKI}/etcd/ca.crt`,
            certFile: `${PKI}/apiserver-etcd-client.crt`,
            keyFile: `${PKI}/apiserver-etcd-client.key`,
          },
        }
      : { local: { imageTag: release.etcdTag, extraArgs: extraArgs(node, Object.entries(kubernetes.etcd.extraArgs)) } },
    apiServer: {
      // Loopback is where published ports and tunnels end.
      certSANs: [...new Set(['localhost', '127.0.0.1', ...kubernetes.certSANs])],
      extraArgs: extraArgs(node, [...(ownGates ? [] : Object.entries(common)), ...apiServerFlags(spec)]),
      extraVolumes: apiServerVolumes(spec),
    },
    controllerManager: component(kubernetes.controllerManager, CONTROLLERS_RATE),
    scheduler: component(kubernetes.scheduler),
  };
}

const kubeletConfiguration = ({ facts, release, spec }: NodeSettings): object => ({
  apiVersion: 'kubelet.config.k8s.io/v1beta1',
  kind: 'KubeletConfiguration',
  serverTLSBootstrap: true,
  featureGates: spec.kubernetes.featureGates,
  ...hostKubeletSettings(facts, release.version),
});

export const proxyFeatureGates = ({ release, spec }: NodeSettings, proxyMode: ProxyMode): Record<string, boolean> => ({
  ...spec.kubernetes.featureGates,
  ...(proxyMode === 'nftables' && minorOf(release.version) < 31 && { NFTablesProxyMode: true }),
});

const proxyConfiguration = (node: NodeSettings, { proxyMode }: ClusterSettings): object => ({
  apiVersion: 'kubeproxy.config.k8s.io/v1alpha1',
  kind: 'KubeProxyConfiguration',
  ...(proxyMode !== 'none' && { mode: proxyMode }),
  featureGates: proxyFeatureGates(node, proxyMode),
  // Any other value makes kube-proxy resize the connection table of the whole computer.
  ...(node.facts.container && { conntrack: { maxPerCore: 0 } }),
});

function configFiles(node: NodeSettings, documents: readonly object[]): HostFile[] {
  const content = documents.map((document) => stringify(document, { version: '1.1', lineWidth: 0 })).join('---\n');
  // The stored kubelet configuration is the first control plane's; this patch gives each host its own.
  const patch = JSON.stringify({
    ...hostKubeletSettings(node.facts, node.release.version),
    ...node.spec.kubernetes.kubelet.config,
    ...node.group.kubelet.config,
  });
  return [
    { path: KUBEADM_CONFIG, content },
    { path: `${PATCHES}/kubeletconfiguration+merge.json`, content: patch },
  ];
}

const initConfiguration = (node: NodeSettings): object => ({
  apiVersion: apiVersion(node),
  kind: 'InitConfiguration',
  // kubeadm insists on making one token. Each join gets its own instead.
  bootstrapTokens: [{ ttl: '1s' }],
  localAPIEndpoint: { advertiseAddress: node.addresses[0], bindPort: API_PORT },
  ...registration(node),
});

/** For the phases of `kubeadm init`, on a control plane or an etcd machine. */
export function initFiles(node: NodeSettings, cluster: ClusterSettings): HostFile[] {
  // The API server reads its files once, so a change in them has to change its pod.
  const restartOnChange = {
    metadata: { annotations: { 'slipway.dev/files': fingerprint(apiServerFiles(node, { encryptionKey: '' })) } },
  };
  // Without this, an etcd that lost its data would come back as a new, empty cluster.
  const neverFound = [{ op: 'add', path: '/spec/containers/0/command/-', value: '--initial-cluster-state=existing' }];
  return [
    ...configFiles(node, [
      initConfiguration(node),
      clusterConfiguration(node, cluster),
      kubeletConfiguration(node),
      proxyConfiguration(node, cluster),
    ]),
    { path: `${PATCHES}/kube-apiserver+merge.json`, content: JSON.stringify(restartOnChange) },
    { path: `${PATCHES}/etcd+json.json`, content: JSON.stringify(neverFound) },
  ];
}

/**
 * For the phase `kubelet-start` on a worker. kubeadm is shown no certificates, since it takes a CA without its key for
 * an external one, and then asks for all of a control plane's.
 */
export const workerFiles = (node: NodeSettings, cluster: ClusterSettings): HostFile[] =>
  configFiles(node, [
    initConfiguration(node),
    { ...clusterConfiguration(node, cluster), certificatesDir: `${HOME}/no-certificates` },
    { ...kubeletConfiguration(node), authentication: { x509: { clientCAFile: `${PKI}/ca.crt` } } },
  ]);

export const joinFiles = (node: NodeSettings): HostFile[] =>
  configFiles(node, [
    {
      apiVersion: apiVersion(node),
      kind: 'JoinConfiguration',
      discovery: { file: { kubeConfigPath: DISCOVERY_FILE } },
      ...registration(node),
    },
  ]);

/** A shell line that runs one phase of `kubeadm init`. */
export const initPhase = (phase: string): string => `kubeadm init phase ${phase} --config ${KUBEADM_CONFIG} >&2`;
