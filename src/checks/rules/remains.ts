import { cgroupDriver } from '../../node/settings.ts';
import { runsEtcd, servedPorts } from '../../node/system/needs.ts';
import { error, info, type Rule, unchecked, warning } from '../site.ts';
import { isOlder } from './platform.ts';

const REMOVALS: readonly (readonly [mark: string, what: string, how: string])[] = [
  ['/k3s/', 'k3s', 'k3s-uninstall.sh or k3s-agent-uninstall.sh'],
  ['/rke2/', 'RKE2', 'rke2-uninstall.sh'],
  ['/k0s/', 'k0s', '`k0s reset`'],
  ['/microk8s/', 'MicroK8s', '`snap remove microk8s`'],
];

export const otherCluster: Rule = function* (machine, { spec }) {
  const { name, claimed, survey } = machine;
  if (claimed) return;
  if (survey.remains.length > 0) {
    const [, what = 'Kubernetes', how = '`kubeadm reset` and remove /var/lib/etcd'] =
      REMOVALS.find(([mark]) => survey.remains.some((path) => path.includes(mark))) ?? [];
    const message = `${name} holds the certificates or data of another ${what} cluster, so it is left alone.`;
    const adopt = what === 'Kubernetes' ? ', or take that cluster over with `slipway adopt`' : '';
    const fix = `Use another host${adopt}. If that cluster is no longer needed, run ${how} on this one.`;
    yield error(machine, 'HOST_IN_OTHER_CLUSTER', message, fix, ...survey.remains);
  }
  if (survey.cniFiles.length > 0 && machine.role !== 'etcd') {
    const message = `${name} has the configuration of another pod network, which containerd would use: ${survey.cniFiles.join(', ')}.`;
    const report = spec.network.plugin === 'none' ? warning : error;
    yield report(machine, 'LEFTOVER_CNI_CONFIG', message, 'Move it out of /etc/cni/net.d.');
  }
};

export const ports: Rule = function* (machine, { spec, tunnelPort }) {
  const { name, role, claimed, survey } = machine;
  if (!survey.programs.includes('ss')) yield unchecked(machine, 'Which ports are in use', 'ss is missing');
  const wanted = [
    ...servedPorts(spec, role),
    10248,
    ...(role === 'control-plane' ? [10257, 10259] : []),
    ...(runsEtcd(spec, role) ? [2381] : []),
    ...(role === 'etcd' || spec.kubernetes.kubeProxy.mode === 'none' ? [] : [10249, 10256]),
  ].map((port) => `tcp ${port}`);
  if (role !== 'etcd' && tunnelPort) wanted.push(`udp ${tunnelPort}`);
  for (const key of wanted) {
    const held = survey.ports.find(({ protocol, port }) => `${protocol} ${port}` === key);
    if (!held || (claimed && (!held.owner || /^(kube|etcd)/.test(held.owner)))) continue;
    const owner = held.owner ?? (held.protocol === 'udp' ? 'a tunnel device' : 'a process that cannot be seen');
    const message = `${held.protocol.toUpperCase()} port ${held.port} on ${name} is held by ${owner}.`;
    yield error(machine, 'PORT_IN_USE', message, 'Stop it, or move it to another port.');
  }
};

export const runtime: Rule = function* (machine) {
  const { name, facts, survey, claimed } = machine;
  if (survey.programs.includes('dockerd')) {
    const message = `${name} has Docker, which shares containerd with the cluster and makes the host drop forwarded packets by default.`;
    yield warning(machine, 'DOCKER_PRESENT', message, 'Remove Docker unless you need it there.');
  }
  if (!facts.ownContainerd) return;
  const own = `The containerd ${facts.ownContainerd} on ${name}`;
  if (isOlder(facts.ownContainerd, '1.7')) {
    const usable = !isOlder(facts.ownContainerd, '1.6');
    const message = `${own} ${usable ? 'is older than 1.7, the oldest that is supported' : 'lacks the CRI version that the kubelet needs'}.`;
    yield (usable ? warning : error)(
      machine,
      'CONTAINERD_TOO_OLD',
      message,
      'Upgrade it, or remove it so that Slipway installs its own.',
    );
  }
  if (claimed) return;
  const replaced = 'Slipway will replace /etc/containerd/config.toml and restart it.';
  const fix = 'Nothing, unless something else needs those settings. `delete` puts the file back.';
  const { disabled_plugins: disabled = '', SystemdCgroup: systemd = 'false', sandbox_image, sandbox } = survey.runtime;
  const driver = systemd === 'true' ? 'systemd' : 'cgroupfs';
  if (/\bcri\b/.test(disabled)) {
    yield warning(
      machine,
      'CRI_DISABLED',
      `${own} has its CRI plugin turned off. ${replaced}`,
      fix,
      `disabled_plugins = ${disabled}`,
    );
  }
  if (driver !== cgroupDriver(facts)) {
    const message = `${own} uses the ${driver} cgroup driver, and the kubelet will use ${cgroupDriver(facts)}. ${replaced}`;
    yield warning(machine, 'CGROUP_DRIVER_MISMATCH', message, fix, `SystemdCgroup = ${systemd}`);
  }
  const image = sandbox_image ?? sandbox ?? 'of its own';
  yield info(
    machine,
    'SANDBOX_IMAGE_REPLACED',
    `${own} will use the release's sandbox image instead of ${image}. ${replaced}`,
    fix,
  );
};
