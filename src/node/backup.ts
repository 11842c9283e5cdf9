import { HOME } from '../host/files.ts';
import type { Host } from '../host/host.ts';
import { quote, quoteAll } from '../host/quote.ts';
import { parseReport, runScript } from '../host/script.ts';
import { seal, SEALS } from '../host/seal.ts';
import { readAsset } from '../util/assets.ts';
import { REGISTRIES } from './containerd.ts';
import { KUBELET_CONFIG, kubeletFiles } from './kubelet.ts';
import { nodePaths } from './prepare.ts';
import type { NodeSettings } from './settings.ts';

export const BACKUP_FUNCTIONS = readAsset('node/backup.sh');

const ALWAYS = [
  ...['pki', 'manifests', 'api-server'].map((name) => `/etc/kubernetes/${name}`),
  ...['admin', 'super-admin', 'controller-manager', 'scheduler'].map((name) => `/etc/kubernetes/${name}.conf`),
  ...['kubeadm.yaml', 'patches', 'keepalived', 'containerd.started', 'kubelet.started'].map(
    (name) => `${HOME}/${name}`,
  ),
  ...['prepared', 'kubelet', 'configured', 'before'].map((name) => `${HOME}/stamps/${name}`),
  ...['kubeadm-flags.env', 'instance-config.yaml'].map((name) => `/var/lib/kubelet/${name}`),
  KUBELET_CONFIG,
  REGISTRIES,
  SEALS,
];

const run = (host: Host, purpose: string, lines: string, signal: AbortSignal): Promise<string> =>
  runScript(host, { purpose, lock: 'node', text: `${BACKUP_FUNCTIONS}\n${lines}` }, signal);

/**
 * Keeps what a change may overwrite, and says whether an earlier change was cut short. After that, and with `distrust`,
 * containerd may run on other files than Slipway gave it, and is marked for a restart.
 */
export async function backUp(
  host: Host,
  settings: NodeSettings,
  { distrust }: { distrust: boolean },
  signal: AbortSignal,
): Promise<{ resumed: boolean }> {
  const paths = new Set([...ALWAYS, ...(await nodePaths(settings)), ...kubeletFiles(settings).map(({ path }) => path)]);
  const lines = `if ${distrust} || [ -d $PREVIOUS ]; then rm -f ${HOME}/containerd.started; fi\nback_up ${quoteAll([...paths])}`;
  return { resumed: parseReport(await run(host, 'back up its settings', lines, signal))('resumed').length > 0 };
}

/** Those of the paths that are no longer as they were backed up. */
export async function changedPaths(host: Host, paths: readonly string[], signal: AbortSignal): Promise<string[]> {
  const lines = paths.map((path) => `if differs ${quote(path)}; then echo changed=${quote(path)}; fi`).join('\n');
  return parseReport(await run(host, 'compare its settings', lines, signal))('changed');
}

/** Puts the programs and files back, all but etcd's manifest if that is `spared`, and starts containerd and the kubelet on them. */
export async function restoreBackup(host: Host, spared: string | undefined, signal: AbortSignal): Promise<void> {
  const lines = `systemctl stop kubelet
restore ${quote(spared ?? '')}
${spared ? seal('etcd', [spared]) : ''}
systemctl daemon-reload
systemctl reset-failed containerd kubelet || true
systemctl restart containerd
systemctl start kubelet`;
  await run(host, 'put its earlier settings back', lines, signal);
}

export async function dropBackup(host: Host, signal: AbortSignal): Promise<void> {
  await run(host, 'remove its backup', 'drop_backup', signal);
}
