import { minorOf } from '../../spec/versions.ts';
import { error, errorUnlessScripted, type Rule, warning } from '../site.ts';

export const OLDEST: ReadonlyMap<string, { family: string; version: string }> = new Map([
  ['debian', { family: 'debian', version: '11' }],
  ['ubuntu', { family: 'ubuntu', version: '20.04' }],
  ['rhel', { family: 'rhel', version: '8' }],
  ['rocky', { family: 'rocky', version: '8' }],
  ['almalinux', { family: 'alma', version: '8' }],
]);
export const USE_SUPPORTED = 'Use Debian 11, Ubuntu 20.04, RHEL, Rocky or Alma 8, or a newer release of one of them.';
const MIB = 2 ** 20;

/** Compares the first two numbers of versions such as 4.18.0-553.el8. */
export function isOlder(version: string, least: string): boolean {
  const rank = (text: string): number => {
    const [major = NaN, minor = 0] = text.match(/\d+/g)?.map(Number) ?? [];
    return major * 1000 + minor;
  };
  return rank(version) < rank(least);
}

export const system: Rule = function* (machine, { spec }) {
  const { name, facts, group, survey, role } = machine;
  const os = `${facts.os.id || 'an unknown system'} ${facts.os.version}`.trim();
  const known = OLDEST.get(facts.os.id);
  if (!known && facts.os.like.some((id) => OLDEST.has(id))) {
    yield warning(
      machine,
      'OS_UNTESTED',
      `${name} runs ${os}, which only resembles a supported system.`,
      USE_SUPPORTED,
    );
  } else if (!known || isOlder(facts.os.version, known.version)) {
    yield error(machine, 'OS_UNSUPPORTED', `${name} runs ${os}, which is not supported.`, USE_SUPPORTED);
  }
  if (group.os.family && group.os.family !== known?.family) {
    const message = `${name} runs ${os}, but its group's os.family is ${group.os.family}.`;
    yield error(machine, 'OS_FAMILY_MISMATCH', message, 'Check that this is the host you meant, or correct os.family.');
  }
  if (!['amd64', 'arm64'].includes(facts.architecture)) {
    const message = `${name} has the architecture ${facts.architecture}.`;
    yield error(machine, 'ARCHITECTURE_UNSUPPORTED', message, 'Use an amd64 or arm64 host.');
  }
  if (!survey.systemd) {
    yield error(machine, 'SYSTEMD_MISSING', `${name} was not booted by systemd.`, 'Use a host that runs systemd.');
  }
  if (
    role !== 'etcd' &&
    spec.kubernetes.kubeProxy.mode === 'nftables' &&
    facts.nftVersion &&
    isOlder(facts.nftVersion, '1.1')
  ) {
    const message = `${name} has nft ${facts.nftVersion}, which crashes if kube-proxy's is much newer, and the pod network needs it.`;
    yield warning(machine, 'NFT_TOO_OLD', message, 'Set kubernetes.kubeProxy.mode to iptables.');
  }
  if (isOlder(facts.kernel, '4.18')) {
    yield error(machine, 'KERNEL_TOO_OLD', `${name} runs Linux ${facts.kernel}.`, 'Install Linux 4.18 or newer.');
  } else if (role !== 'etcd' && spec.kubernetes.kubeProxy.mode === 'nftables' && isOlder(facts.kernel, '5.13')) {
    const message = `${name} runs Linux ${facts.kernel}, and kube-proxy's nftables mode needs 5.13.`;
    yield error(
      machine,
      'KERNEL_TOO_OLD',
      message,
      'Set kubernetes.kubeProxy.mode to iptables, or install a newer kernel.',
    );
  }
};

/** conntrack is not among these: kube-proxy's image brings its own. */
export const programs: Rule = function* (machine) {
  const { name, role, facts, survey } = machine;
  const lacks = (program: string): boolean => !survey.programs.includes(program);
  const missing = [
    ...['ip', 'flock', 'mount', 'timeout', 'nsenter', 'sha256sum', 'base64', 'awk'].filter(lacks),
    ...(facts.container ? [] : ['modprobe', 'swapoff'].filter(lacks)),
    ...(role !== 'etcd' && lacks('nft') && lacks('iptables') ? ['nft (or iptables)'] : []),
  ];
  if (missing.length > 0) {
    const fix =
      'Install the missing ones. They are in the packages iproute2 (or iproute), nftables, util-linux and kmod.';
    yield errorUnlessScripted(machine)(machine, 'HOST_PROGRAM_MISSING', `${name} lacks ${missing.join(', ')}.`, fix);
  }
  if (role === 'control-plane' && lacks('openssl')) {
    const message = `${name} lacks openssl, which the renewal of kubelets' serving certificates needs.`;
    yield warning(machine, 'OPENSSL_MISSING', message, 'Install openssl.');
  }
};

export const size: Rule = function* (machine) {
  const { name, role, survey } = machine;
  const least = role === 'control-plane' ? 1700 : 700;
  if (survey.memoryBytes < least * MIB) {
    const message = `${name} has ${Math.round(survey.memoryBytes / MIB)} MiB of memory, and a ${role} machine needs ${least}.`;
    yield error(machine, 'MEMORY_TOO_SMALL', message, 'Give it more memory.');
  }
  if (role === 'control-plane' && survey.cpus < 2) {
    const message = `${name} has one CPU, most of which the control plane reserves.`;
    yield warning(machine, 'CPU_TOO_FEW', message, 'Give it at least two.');
  }
};

export const cgroups: Rule = function* (machine, { version }) {
  const { name, facts, survey } = machine;
  const missing = ['cpu', 'cpuset', 'memory', 'pids'].filter((controller) => !survey.controllers.includes(controller));
  if (missing.length > 0) {
    yield error(
      machine,
      'CGROUP_CONTROLLER_MISSING',
      `${name} lacks cgroup controllers that the kubelet needs: ${missing.join(', ')}.`,
      facts.container
        ? 'Delegate them to the container.'
        : `Boot it with ${missing.map((one) => `cgroup_enable=${one}`).join(' ')} and without cgroup_disable.`,
      `enabled: ${survey.controllers.join(' ')}`,
    );
  }
  if (facts.cgroupVersion === 1 && minorOf(version) >= 35) {
    const message = `${name} uses cgroup v1, which Kubernetes ${version} deprecates. Slipway will set failCgroupV1: false.`;
    yield warning(machine, 'CGROUP_V1', message, 'Boot it with systemd.unified_cgroup_hierarchy=1.');
  }
};
