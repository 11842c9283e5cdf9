import { hasStamp, readStamp, writeStamp } from '../host/facts.ts';
import { HOME, type HostFile } from '../host/files.ts';
import type { Host } from '../host/host.ts';
import { quote, quoteAll } from '../host/quote.ts';
import { runScript, wrapScript } from '../host/script.ts';
import type { KubeClient } from '../kube/client.ts';
import type { Role } from '../model/results.ts';
import { floatingAddress, runsEtcd } from '../node/system/needs.ts';
import type { ClusterSpec } from '../spec/schema.ts';
import { readAsset } from '../util/assets.ts';
import { API_PORT } from './config.ts';
import { STOP_FUNCTIONS } from './stop.ts';

// A restored cluster has the keys of the one that it replaces, so only stopping keeps an old server from passing for a
// new one. `restore` stops those that it can reach. One that it cannot reach has a guard, which asks the endpoint at
// boot and twice a minute whether the cluster has been restored without it, and then stops the servers itself.

export const FENCE_FUNCTIONS = `${STOP_FUNCTIONS}\n${readAsset('kubeadm/fence.sh')}`;

const PEER_PORT = 2380;
const NOTICE = 'slipway-restore';
const GUARD = `${HOME}/guard.sh`;
const UNIT = 'slipway-guard';

export interface Server {
  readonly clusterId: string;
  readonly spec: ClusterSpec;
  readonly role: Role;
}

/** Where a restore puts what it takes away from a server. */
export const replacedFolder = (tag: string): string => `${HOME}/replaced-${tag}`;

/** `folder` is a shell word. */
function fenceCommand({ spec, role }: Server, folder: string, holders = 'kube-vip keepalived'): string {
  const isPlane = role === 'control-plane';
  const ports = [...(isPlane ? [API_PORT] : []), ...(runsEtcd(spec, role) ? [PEER_PORT] : [])];
  return `fence ${folder} ${quoteAll([holders, (isPlane && floatingAddress(spec)) || '', ...ports.map(String)])}`;
}

export interface Fencing {
  /** Names the folder for what is put aside. */
  readonly tag: string;
  /** For a machine that will serve again. Its guard takes any restore up to this generation for its own. */
  readonly generation?: number;
  /** Leaves kube-vip or keepalived running. Nothing would put back one that is the user's. */
  readonly sparesHolder?: boolean;
}

/** Stops a machine's API server and etcd so that no reboot starts them. A machine of another cluster is not touched. */
export async function fence(host: Host, server: Server, fencing: Fencing, signal: AbortSignal): Promise<void> {
  const { tag, generation, sparesHolder } = fencing;
  const text = [
    `${hasStamp('cluster', server.clusterId)} || exit 0`,
    FENCE_FUNCTIONS,
    fenceCommand(server, quote(replacedFolder(tag)), sparesHolder ? '' : undefined),
    generation === undefined ? `rm -f ${HOME}/stamps/generation` : writeStamp('generation', String(generation)),
  ].join('\n');
  const fix = 'Stop it by hand, or power the machine off and name it with --gone. Then repeat the command.';
  await runScript(host, { purpose: 'stop its API server and etcd', lock: 'node', text, fix }, signal);
}

/** No answer, and an answer that is not understood, leave everything as it is. */
function guardScript(server: Server): string {
  const isOutdated = `own=$(${readStamp('generation')})\n[ "$own" -lt "$restored" ] 2>/dev/null || exit 0`;
  const beforeLock = `notice=$(timeout 5 kubectl --kubeconfig /etc/kubernetes/admin.conf --cache-dir /run/${UNIT} get --raw \\
  /api/v1/namespaces/kube-system/configmaps/${NOTICE} 2>/dev/null) || exit 0
restored=$(printf %s "$notice" | sed -n ${quote(`s/.*"${server.clusterId}": *"\\([0-9]*\\)".*/\\1/p`)})
${isOutdated}`;
  const text = `${isOutdated}
echo 'The cluster has been restored without this machine, so its API server and etcd are stopped.'
${FENCE_FUNCTIONS}
${fenceCommand(server, `${HOME}/replaced-$(date -u +%Y%m%dT%H%M%SZ)`)}
rm -f ${HOME}/stamps/generation`;
  return wrapScript({ beforeLock, lock: 'node', text });
}

export function guardFiles(server: Server): HostFile[] {
  const description = '[Unit]\nDescription=Stop a control plane that a restore has left behind\n';
  const service = `${description}Wants=network-online.target
After=network-online.target
Before=kubelet.service

[Service]
Type=oneshot
TimeoutStartSec=2min
ExecStart=/bin/sh ${GUARD}
LogLevelMax=notice
SyslogLevel=warning

[Install]
WantedBy=multi-user.target
`;
  const timer = `${description}
[Timer]
OnActiveSec=1min
OnUnitInactiveSec=30s
AccuracySec=1s

[Install]
WantedBy=timers.target
`;
  return [
    { path: GUARD, content: guardScript(server), mode: '0700' },
    { path: `/etc/systemd/system/${UNIT}.service`, content: service, mode: '0644' },
    { path: `/etc/systemd/system/${UNIT}.timer`, content: timer, mode: '0644' },
  ];
}

export const START_GUARD = `systemctl -q enable --no-reload ${UNIT}.service ${UNIT}.timer\nsystemctl start ${UNIT}.timer`;

/** Tells the guards of the restore. The cluster's id is the key, so a copy in another cluster stops nothing there. */
export async function announceRestore(
  api: KubeClient,
  { id, generation }: { id: string; generation: number },
  signal: AbortSignal,
): Promise<void> {
  const metadata = { name: NOTICE, namespace: 'kube-system' };
  await api.apply({ apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { [id]: String(generation) } }, signal);
}
