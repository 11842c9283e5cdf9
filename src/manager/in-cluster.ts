import { readFile } from 'node:fs/promises';
import type { Connection } from '../kube/connection.ts';
import { SlipwayError } from '../model/error.ts';
import { httpsUrl } from '../util/address.ts';
import type { Environment } from '../util/process.ts';

const ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

/** A pod's way to its own cluster. The token is read each time, since the kubelet replaces it. */
export async function inClusterConnection(env: Environment): Promise<Connection> {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = env;
  if (!host || !port) {
    throw new SlipwayError('This is not a pod, so the controller does not know which cluster to work in.', {
      code: 'KUBECONFIG_REQUIRED',
      fix: 'Add --kubeconfig FILE, or let `slipway manager install` run it in the cluster.',
      badInput: true,
    });
  }
  return {
    url: httpsUrl(host, Number(port)),
    ca: await readFile(`${ACCOUNT}/ca.crt`, 'utf8'),
    authorize: async () => ({ authorization: `Bearer ${(await readFile(`${ACCOUNT}/token`, 'utf8')).trim()}` }),
  };
}
