import type { HostFacts } from '../../host/facts.ts';
import { quoteAll } from '../../host/quote.ts';
import { readAsset } from '../../util/assets.ts';
import { familyOf } from '../../util/cidr.ts';
import type { NodeSettings } from '../settings.ts';
import { firewallLines } from './firewall.ts';
import { INOTIFY, kernelModules } from './needs.ts';
import { networkManagerLines } from './network-managers.ts';

export type SystemSettings = Pick<NodeSettings, 'spec' | 'role' | 'group' | 'addresses'> & {
  readonly facts: Pick<HostFacts, 'container'>;
};

/** Each network namespace has its own copy of these, so a container may set them too. */
function forwardingLines({ spec, role, addresses }: SystemSettings): string[] {
  if (role === 'etcd') return [];
  return spec.network.pods.map(familyOf).flatMap((family) => {
    if (family === 'ipv4') return ['set_sysctl net/ipv4/ip_forward 1'];
    const address = addresses.find((own) => familyOf(own) === 'ipv6') ?? '::1';
    return [quoteAll(['keep_router_advertisements', address]), 'set_sysctl net/ipv6/conf/all/forwarding 1'];
  });
}

/**
 * Shell that gives a host the kernel settings, swap, SELinux mode and firewall of a node, now and after a reboot. The
 * script must hold `FILE_FUNCTIONS`. What is not a file of Slipway's is taken back by /etc/slipway/undo.sh.
 */
export function systemLines(settings: SystemSettings): string {
  const { spec, role, group, addresses, facts } = settings;
  // Provider `local` sets its own machines up as they boot.
  if (spec.provider.local && !group.hosts) return '';
  const start = [readAsset('node/system.sh'), '[ -d /etc/slipway ] || mkdir -m 755 /etc/slipway'];
  if (facts.container) return [...start, ...forwardingLines(settings), 'keep_sysctls_in_container'].join('\n');
  const { needed, optional } = kernelModules(spec, role, false);
  const node = role !== 'etcd';
  return [
    ...start,
    quoteAll(['load_modules', needed.join(' '), optional.join(' ')]),
    ...forwardingLines(settings),
    ...(node ? ['iptables', 'ip6tables'].map((tool) => `set_sysctl net/bridge/bridge-nf-call-${tool} 1`) : []),
    `raise_sysctl fs/inotify/max_user_instances ${INOTIFY.instances}`,
    `raise_sysctl fs/inotify/max_user_watches ${INOTIFY.watches}`,
    'keep_sysctls',
    'swap_off',
    ...(group.os.selinux === 'keep' ? [] : ['selinux_permissive']),
    ...(group.os.firewall === 'keep' ? [] : [firewallLines(spec, role, addresses[0] ?? '')]),
    ...(node ? [networkManagerLines()] : []),
  ].join('\n');
}
