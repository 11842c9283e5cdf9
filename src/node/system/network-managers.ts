import { writeFiles } from '../../host/files.ts';

/** The devices of the pod networks that Slipway installs. */
const DEVICES = [
  'slipway.*',
  'veth????????',
  'cni0',
  'flannel*',
  'cali*',
  'tunl0',
  'vxlan*.calico',
  'cilium_*',
  'lxc_health',
  'lxc????????????',
  'antrea-*',
  'genev_sys_*',
];

const file = (path: string, content: string): string => writeFiles([{ path, content, mode: '0644' }]);

/** networkd is not restarted, as that could cut the connection. It reads these before it next clears routes at a start. */
export function networkManagerLines(): string {
  const matches = DEVICES.map((name) => `interface-name:${name}`).join(';');
  const names = DEVICES.join(' ');
  return `if [ -d /etc/NetworkManager ]; then
${file('/etc/NetworkManager/conf.d/slipway.conf', `[device-slipway]\nmatch-device=${matches}\nmanaged=0\n`)}
if is_active NetworkManager; then systemctl reload NetworkManager; fi
fi
if is_active systemd-networkd; then
${file('/etc/systemd/networkd.conf.d/slipway.conf', '[Network]\nManageForeignRoutes=no\nManageForeignRoutingPolicyRules=no\n')}
${file('/etc/systemd/network/01-slipway.network', `[Match]\nName=${names}\n\n[Link]\nUnmanaged=yes\n`)}
networkctl reload 2>/dev/null || true
fi
${file('/etc/systemd/network/01-slipway.link', `[Match]\nOriginalName=${names}\n\n[Link]\nMACAddressPolicy=none\n`)}`;
}
