import { type KubeClient, statusOf } from './client.ts';
import type { Named } from './objects.ts';

interface Lease extends Named {
  readonly spec?: { readonly holderIdentity?: string; readonly renewTime?: string };
}

const pathOf = (namespace: string, name: string): string =>
  `/apis/coordination.k8s.io/v1/namespaces/${namespace}/leases/${name}`;

/** A leader's lease, and the process that holds it. */
export interface Leadership {
  readonly component: string;
  readonly holder: string;
}

/** Those of the components that lead from the given host. */
export async function leadersOn(
  api: KubeClient,
  hostname: string,
  components: readonly string[],
  signal: AbortSignal,
): Promise<Leadership[]> {
  const leases = await Promise.all(components.map((name) => api.find<Lease>(pathOf('kube-system', name), signal)));
  return leases.flatMap((lease) => {
    const holder = lease?.spec?.holderIdentity;
    return lease && holder?.startsWith(`${hostname}_`) ? [{ component: lease.metadata.name, holder }] : [];
  });
}

/** Only for a holder that is known to have ended. Its peers would otherwise wait until the lease runs out. */
export async function releaseLeadership(
  api: KubeClient,
  { component, holder }: Leadership,
  signal: AbortSignal,
): Promise<void> {
  const path = '/spec/holderIdentity';
  const patch = [
    { op: 'test', path, value: holder },
    { op: 'replace', path, value: '' },
  ];
  await api.patch(pathOf('kube-system', component), patch, 'json', signal).catch((error: unknown) => {
    // The test has failed: the lease has passed on by itself.
    if (statusOf(error) !== 422) throw error;
  });
}

/** When a kubelet last said that it lives, in milliseconds by its own clock. */
export async function heartbeatOf(api: KubeClient, node: string, signal: AbortSignal): Promise<number> {
  const lease = await api.find<Lease>(pathOf('kube-node-lease', node), signal);
  return Date.parse(lease?.spec?.renewTime ?? '') || 0;
}
