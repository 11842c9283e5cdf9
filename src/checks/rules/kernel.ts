import { INOTIFY, kernelModules } from '../../node/system/needs.ts';
import { familyOf } from '../../util/cidr.ts';
import { error, errorUnlessScripted, firewallWillOpen, info, type Rule, warning } from '../site.ts';

const NOTHING = 'Nothing: `delete` takes it back.';
/** containerd, the kubelet and the system pods of one node. */
const INSTANCES_PER_NODE = 20;

/** What preparation will change, so that nobody is surprised by it. */
export const settings: Rule = function* (machine, { spec }) {
  const { name, role, facts, group, survey } = machine;
  const off = spec.network.pods.map(familyOf).filter((family) => survey.forwarding[family] === '0');
  if (role !== 'etcd' && off.length > 0) {
    yield info(
      machine,
      'FORWARDING_OFF',
      `${name} does not forward ${off.join(' or ')}. Slipway will turn that on.`,
      NOTHING,
    );
  }
  if (facts.container) return;
  if (survey.swap.length > 0) {
    const message = `${name} has swap on (${survey.swap.join(', ')}), with which the kubelet does not start. Slipway will turn it off, after reboots too.`;
    yield warning(
      machine,
      'SWAP_ON',
      message,
      'Make sure that what runs there fits in memory. `delete` turns it on again.',
    );
  }
  if (survey.selinuxEnforcing && group.os.selinux !== 'keep') {
    const message = `SELinux is enforcing on ${name}. Slipway will make it permissive.`;
    yield warning(machine, 'SELINUX_ENFORCING', message, 'To keep it, set os.selinux to keep and supply the policy.');
  }
  if (firewallWillOpen(machine)) {
    const message = `${survey.firewall} is active on ${name}. Slipway will open the cluster's ports in it.`;
    yield info(machine, 'FIREWALL_ACTIVE', message, 'To open them yourself, set os.firewall to keep.');
  }
};

export const modules: Rule = function* (machine, { spec }) {
  const { name, role, facts, survey } = machine;
  const { needed, optional } = kernelModules(spec, role, Boolean(facts.container));
  const missing = needed.filter((module) => !survey.modules[module]);
  const unloaded = [...needed, ...optional].filter((module) => survey.modules[module] === 'available');
  if (facts.container) {
    const absent = needed.filter((module) => survey.modules[module] !== 'loaded').join(', ');
    const message = `${name} is a container, and its computer has not loaded ${absent}.`;
    if (absent) yield warning(machine, 'MODULE_MISSING', message, 'Load them on that computer with modprobe.');
    return;
  }
  if (missing.length > 0) {
    const message = `The kernel of ${name} (${facts.kernel}) lacks the modules ${missing.join(', ')}.`;
    const fix =
      "Install the kernel's extra modules (kernel-modules-extra in RHEL's family), or reboot if the kernel was upgraded.";
    yield errorUnlessScripted(machine)(machine, 'MODULE_MISSING', message, fix);
  }
  if (unloaded.length > 0) {
    const message = `${name} has not loaded ${unloaded.join(', ')}. Slipway will load them, after reboots too.`;
    yield info(machine, 'MODULE_NOT_LOADED', message, 'Nothing.');
  }
};

export const inotify: Rule = function* (machine, { machines }) {
  const { name, facts, survey } = machine;
  const { instances, watches, used } = survey.inotify;
  const seen = `max_user_instances ${instances} (${used} seen in use), max_user_watches ${watches}`;
  if (!facts.container) {
    const message = `${name} has low inotify limits. Slipway will raise them to ${INOTIFY.instances} instances and ${INOTIFY.watches} watches.`;
    if (instances < INOTIFY.instances || watches < INOTIFY.watches)
      yield info(machine, 'INOTIFY_LIMIT', message, NOTHING, seen);
    return;
  }
  const boot = survey.instance.split(' ')[0];
  const sharing = machines.filter((other) => other.fresh && other.survey.instance.split(' ')[0] === boot).length;
  if (instances - used < INSTANCES_PER_NODE * sharing) {
    yield (instances - used < INSTANCES_PER_NODE ? error : warning)(
      machine,
      'INOTIFY_LIMIT',
      `The kernel that ${name} shares has ${instances - used} inotify instances left, and its ${sharing} new nodes need about ${INSTANCES_PER_NODE} each.`,
      `On its computer, run \`sysctl -w fs.inotify.max_user_instances=${INOTIFY.instances}\`.`,
      seen,
    );
  }
};
