import { renderKubeconfig } from '../kubeadm/kubeconfig.ts';
import { expiryOf, type Identity, issueAdmin, issueClientCertificate } from '../kubeadm/pki.ts';
import { SlipwayError } from '../model/error.ts';
import { clusterSubject } from '../model/finding.ts';
import type { ClusterRecord } from '../state/record.ts';
import { httpsUrl } from '../util/address.ts';
import type { Context } from './context.ts';
import { readCluster } from './lookup.ts';

/** The API's address for the user. */
export function serverOf({ infrastructure, cluster }: ClusterRecord): string {
  const address = infrastructure?.published ?? infrastructure?.endpoint;
  if (address) return httpsUrl(address.host, address.port);
  const { name } = cluster.metadata;
  throw new SlipwayError(`The cluster "${name}" has no endpoint yet.`, {
    code: 'CLUSTER_NOT_CREATED',
    subject: clusterSubject(name),
    fix: `Run \`slipway apply ${name}\` to finish creating it.`,
  });
}

export const kubeconfigOf = (record: ClusterRecord): string =>
  renderKubeconfig(
    `slipway-${record.cluster.metadata.name}`,
    serverOf(record),
    record.pki.ca.certificate,
    record.pki.admin,
  );

export async function kubeconfig(context: Context, name?: string): Promise<{ name: string; content: string }> {
  const { value } = await readCluster(context, name);
  // The stored one is replaced only by commands that take the lock, and an expired one is of no use to anybody.
  if (expiryOf(value.pki.admin) < Date.now()) value.pki.admin = await issueAdmin(value.pki.ca);
  return { name: value.cluster.metadata.name, content: kubeconfigOf(value) };
}

/** A kubeconfig with a new certificate, which is stored nowhere. */
export async function kubeconfigFor(context: Context, name: string, identity: Identity): Promise<string> {
  const { value } = await readCluster(context, name);
  const admin = await issueClientCertificate(value.pki.ca, identity);
  return kubeconfigOf({ ...value, pki: { ...value.pki, admin } });
}
