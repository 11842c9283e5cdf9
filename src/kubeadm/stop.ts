import { FILE_FUNCTIONS, type HostFile, writeFiles } from '../host/files.ts';
import type { Host } from '../host/host.ts';
import { quote, quoteAll } from '../host/quote.ts';
import { runScript } from '../host/script.ts';
import { floatingAddress } from '../node/system/needs.ts';
import type { ClusterSpec } from '../spec/schema.ts';
import { readAsset } from '../util/assets.ts';
import { durationOf } from '../util/duration.ts';
import { shutdownDelaySeconds } from './api-server.ts';

export const STOP_FUNCTIONS = readAsset('kubeadm/stop.sh');

function apiServerPatienceMs(spec: ClusterSpec): number {
  // Nobody is served at a floating address from when its API server stops listening until the address has moved.
  if (floatingAddress(spec)) return 200;
  const own = durationOf(spec.kubernetes.apiServer.extraArgs['shutdown-delay-duration'] ?? '');
  return (own ?? shutdownDelaySeconds(spec) * 1000) + 4000;
}

/**
 * Stops the kubelet, and then the named static pods: each before what it depends on. kube-vip needs the API server to
 * give up its lease. keepalived goes after it, so that clients see their connections close before the address moves.
 */
export async function stopComponents(
  host: Host,
  spec: ClusterSpec,
  names: readonly string[],
  signal: AbortSignal,
): Promise<void> {
  const order: [patienceMs: number, ...components: string[]][] = [
    [3000, 'kube-controller-manager', 'kube-scheduler', 'kube-vip'],
    [apiServerPatienceMs(spec), 'kube-apiserver'],
    [3000, 'keepalived'],
    [10_000, 'etcd'],
  ];
  const pods = (group: readonly unknown[]): string =>
    quoteAll(names.filter((name) => group.includes(name)).map((name) => `${name}-${host.name}`));
  const text = [
    STOP_FUNCTIONS,
    'systemctl stop kubelet 2>/dev/null || ! systemctl -q is-active kubelet',
    ...order.map((group, index) => `group${index}=$(pod_processes ${pods(group)})`),
    ...order.map(([patienceMs], index) => `stop_processes ${Math.ceil(patienceMs / 100)} $group${index}`),
  ].join('\n');
  await runScript(host, { purpose: 'stop its static pods', lock: 'kubelet', text }, signal);
}

/** Gives a running keepalived a new configuration. It keeps the address if it holds it. */
export async function reloadKeepalived(host: Host, config: HostFile, signal: AbortSignal): Promise<void> {
  const text = `${FILE_FUNCTIONS}\n${STOP_FUNCTIONS}\n${writeFiles([config])}
for process in $(pod_processes ${quote(`keepalived-${host.name}`)}); do kill -HUP "$process"; done`;
  await runScript(host, { purpose: 'tell keepalived of its peers', lock: 'node', text }, signal);
}
