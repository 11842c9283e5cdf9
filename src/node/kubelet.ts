import type { HostFacts } from '../host/facts.ts';
import type { HostFile } from '../host/files.ts';
import { quoteForSystemd } from '../host/quote.ts';
import { awaitsCloudController } from '../spec/groups.ts';
import { minorOf } from '../spec/versions.ts';
import { CRI_SOCKET } from './containerd.ts';
import { cgroupDriver, type NodeSettings } from './settings.ts';

export const KUBELET_CONFIG = '/var/lib/kubelet/config.yaml';

const UNIT = `[Unit]
Description=Kubernetes node agent
Wants=network-online.target
After=network-online.target containerd.service
ConditionPathExists=${KUBELET_CONFIG}
StartLimitIntervalSec=0

[Service]
ExecStart=/usr/local/bin/kubelet
Restart=always
RestartSec=2

[Install]
WantedBy=multi-user.target
`;

/** The part of a kubelet's configuration that follows from its host. */
export function hostKubeletSettings(facts: HostFacts, version: string): Record<string, unknown> {
  return {
    cgroupDriver: cgroupDriver(facts),
    resolvConf: facts.resolvConf,
    ...(facts.cgroupVersion === 1 && minorOf(version) >= 35 && { failCgroupV1: false }),
    // A container sees the swap and the disk of the whole computer, and can mend neither.
    ...(facts.container && {
      failSwapOn: false,
      imageGCHighThresholdPercent: 100,
      evictionHard: { 'memory.available': '100Mi', 'nodefs.available': '100Mi', 'imagefs.available': '100Mi' },
    }),
  };
}

/** The configuration of a kubelet that belongs to no cluster and only runs static pods, as on an etcd machine. */
export const standaloneKubeletConfig = ({ facts, release, group }: NodeSettings): Record<string, unknown> => ({
  apiVersion: 'kubelet.config.k8s.io/v1beta1',
  kind: 'KubeletConfiguration',
  address: '127.0.0.1',
  enableServer: false,
  authentication: { anonymous: { enabled: false }, webhook: { enabled: false } },
  authorization: { mode: 'AlwaysAllow' },
  containerRuntimeEndpoint: CRI_SOCKET,
  staticPodPath: '/etc/kubernetes/manifests',
  ...hostKubeletSettings(facts, release.version),
  ...group.kubelet.config,
});

/** The user's arguments stand in the unit, where `kubeadm upgrade` leaves them alone. */
export function kubeletFiles({ spec, group, role, name, addresses, providerId }: NodeSettings): HostFile[] {
  const own = { 'node-ip': addresses.join(','), 'hostname-override': name };
  const cloud = role !== 'etcd' && {
    ...(awaitsCloudController(spec) && { 'cloud-provider': 'external' }),
    ...(providerId && { 'provider-id': providerId }),
  };
  const extra = Object.entries({ ...cloud, ...spec.kubernetes.kubelet.extraArgs, ...group.kubelet.extraArgs, ...own });
  const command = [
    '/usr/local/bin/kubelet',
    `--config=${KUBELET_CONFIG}`,
    ...(role === 'etcd'
      ? []
      : [
          '--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf',
          '--kubeconfig=/etc/kubernetes/kubelet.conf',
          '$KUBELET_KUBEADM_ARGS',
        ]),
    ...extra.map(([flag, value]) => quoteForSystemd(`--${flag}=${value}`)),
  ];
  const dropIn = `[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=
ExecStart=${command.join(' ')}
`;
  return [
    { path: '/etc/systemd/system/kubelet.service', content: UNIT, mode: '0644' },
    // Sorts after the drop-in of the distributions' kubeadm packages.
    { path: '/etc/systemd/system/kubelet.service.d/20-slipway.conf', content: dropIn, mode: '0644' },
  ];
}
