import { randomInt } from 'node:crypto';
import { FILE_FUNCTIONS, writeFiles } from '../host/files.ts';
import type { Host } from '../host/host.ts';
import { runScript } from '../host/script.ts';
import { seal } from '../host/seal.ts';
import type { KubeClient } from '../kube/client.ts';
import { KUBELET_CONFIG } from '../node/kubelet.ts';
import type { NodeSettings } from '../node/settings.ts';
import { httpsUrl } from '../util/address.ts';
import { DISCOVERY_FILE, joinFiles, KUBEADM_CONFIG } from './config.ts';
import { renderKubeconfig } from './kubeconfig.ts';

const SECRETS = '/api/v1/namespaces/kube-system/secrets';
const TOKEN_LIFETIME_MS = 15 * 60_000;

const randomText = (length: number): string => Array.from({ length }, () => randomInt(36).toString(36)).join('');

/** Lends `use` a token that exists only while it runs, and that expires by itself if we are killed. */
async function withJoinToken(
  api: KubeClient,
  machine: string,
  signal: AbortSignal,
  use: (token: string) => Promise<void>,
): Promise<void> {
  const [id, secret] = [randomText(6), randomText(16)];
  const name = `bootstrap-token-${id}`;
  const stringData = {
    description: `Joins ${machine}`,
    'token-id': id,
    'token-secret': secret,
    expiration: new Date(Date.now() + TOKEN_LIFETIME_MS).toISOString().replace(/\.\d+/, ''),
    'usage-bootstrap-authentication': 'true',
    'auth-extra-groups': 'system:bootstrappers:kubeadm:default-node-token',
  };
  const token = {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name },
    type: 'bootstrap.kubernetes.io/token',
    stringData,
  };
  await api.create(SECRETS, token, signal);
  try {
    await use(`${id}.${secret}`);
  } finally {
    await api.delete(`${SECRETS}/${name}`, AbortSignal.timeout(3000)).catch(() => undefined);
  }
}

export async function joinWorker(
  host: Host,
  node: NodeSettings,
  cluster: { api: KubeClient; ca: string },
  signal: AbortSignal,
): Promise<void> {
  await withJoinToken(cluster.api, node.name, signal, async (token) => {
    const server = httpsUrl(node.endpoint.host, node.endpoint.port);
    const discovery = { path: DISCOVERY_FILE, content: renderKubeconfig('join', server, cluster.ca, { token }) };
    const text = `${FILE_FUNCTIONS}
trap 'rm -f ${DISCOVERY_FILE}' EXIT
${writeFiles([...joinFiles(node), discovery])}
if [ -s /etc/kubernetes/kubelet.conf ]; then
  systemctl restart kubelet
else
  # The early checks stand in for kubeadm's own, which refuse a machine on which a join was cut short.
  timeout --foreground 120 kubeadm join --config ${KUBEADM_CONFIG} --skip-phases preflight >&2 &
  echo $! >/run/slipway-join.pid
  wait $!
  ${seal('kubelet', [KUBELET_CONFIG])}
fi
chmod 600 ${KUBELET_CONFIG}`;
    // A join that an interrupted run left behind may hold a token that is gone, and would wait on it for minutes.
    const endEarlierJoin = `if read -r pid </run/slipway-join.pid && grep -qs kubeadm /proc/$pid/cmdline; then kill $pid; fi 2>/dev/null`;
    await runScript(host, { purpose: 'join the cluster', lock: 'node', beforeLock: endEarlierJoin, text }, signal);
  });
}
