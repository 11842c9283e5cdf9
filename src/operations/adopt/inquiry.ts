import type { Found, KubeadmSettings } from '../../adopt/found.ts';
import { authorityIn } from '../../adopt/keys.ts';
import type { Deployment } from '../../adopt/managers.ts';
import { manifestOf } from '../../adopt/manifest.ts';
import { KubeClient } from '../../kube/client.ts';
import type { Connection } from '../../kube/connection.ts';
import { EtcdClient, type EtcdMember } from '../../kube/etcd.ts';
import type { DaemonSet, Node } from '../../kube/objects.ts';
import { API_PORT } from '../../kubeadm/config.ts';
import { DAY_MS, issueClientCertificate } from '../../kubeadm/pki.ts';
import { findingOf, messageOf, SlipwayError } from '../../model/error.ts';
import { machineSubject } from '../../model/finding.ts';
import type { KeyPair } from '../../state/record.ts';
import { httpsUrl } from '../../util/address.ts';
import { parseYaml } from '../../util/yaml.ts';
import { CORE_ADDONS } from '../observe.ts';
import type { Visit } from './explorer.ts';

// What the API and etcd say of a cluster. Both are asked through a machine, with a certificate that is made on the spot.

const CONFIG_MAPS = '/api/v1/namespaces/kube-system/configmaps';
const ADMINS = '/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/kubeadm:cluster-admins';

export interface ApiView extends Omit<Found, 'machines' | 'etcdVersion'> {
  readonly nodes: readonly Node[];
  readonly deployments: readonly Deployment[];
  /** The group that `slipway kubeconfig` puts the user in has its rights. */
  readonly bindsAdmins: boolean;
}

async function connectionTo({ host }: Visit, address: string, port: number, authority: KeyPair): Promise<Connection> {
  const identity = { user: 'slipway', groups: ['system:masters'], lifetimeMs: DAY_MS };
  const { certificate: cert, key } = await issueClientCertificate(authority, identity);
  const dial = (signal: AbortSignal): ReturnType<typeof host.dial> => host.dial(address, port, signal);
  return { url: httpsUrl(address, port), dial, ca: authority.certificate, cert, key };
}

async function asking<C extends { close(): void }, T>(
  what: string,
  { host }: Visit,
  client: C,
  ask: (client: C) => Promise<T>,
): Promise<T> {
  try {
    return await ask(client);
  } catch (cause) {
    throw new SlipwayError(`${what} on ${host.name} cannot be asked: ${messageOf(cause)}`, {
      ...findingOf(cause),
      subject: machineSubject(host.name),
      fix: 'Only a cluster that serves can be adopted. If its certificates have expired, renew them with kubeadm first.',
      cause,
    });
  } finally {
    client.close();
  }
}

export async function askApi(plane: Visit, others: readonly Visit[], signal: AbortSignal): Promise<ApiView> {
  const flags = manifestOf(plane.reading, 'kube-apiserver')?.flags ?? {};
  const ca = authorityIn(
    [plane, ...others].map(({ reading }) => reading),
    'ca',
  );
  const address = flags['advertise-address'] ?? plane.survey.addresses[0]?.address ?? '';
  const client = new KubeClient(await connectionTo(plane, address, Number(flags['secure-port'] ?? API_PORT), ca));
  const view = await asking('The API server', plane, client, async (api) => {
    const stored = async <T>(name: string, key: string): Promise<T | undefined> => {
      const text = (await api.find<{ data?: Record<string, string> }>(`${CONFIG_MAPS}/${name}`, signal))?.data?.[key];
      return parseYaml(text ?? '', `the ConfigMap ${name}`)[0]?.value as T | undefined;
    };
    const [{ gitVersion }, kubeadm, proxy, proxyConfig, coredns, nodes, deployments, admins] = await Promise.all([
      api.get<{ gitVersion: string }>('/version', signal),
      stored<KubeadmSettings>('kubeadm-config', 'ClusterConfiguration'),
      api.find(CORE_ADDONS['kube-proxy'], signal),
      stored<Found['kubeProxy']>('kube-proxy', 'config.conf'),
      api.find<DaemonSet>(CORE_ADDONS.coredns, signal),
      api.list<Node>('/api/v1/nodes', signal),
      api.list<Deployment>('/apis/apps/v1/deployments', signal),
      api.find(ADMINS, signal),
    ]);
    const kubeProxy = proxy ? (proxyConfig ?? {}) : undefined;
    const corednsImage = coredns?.spec.template.spec.containers[0]?.image;
    return { version: gitVersion, kubeadm, kubeProxy, corednsImage, nodes, deployments, bindsAdmins: Boolean(admins) };
  });
  const { kubeadm } = view;
  if (kubeadm) return { ...view, kubeadm };
  throw new SlipwayError('The cluster has no ConfigMap kube-system/kubeadm-config, so no machine could join it.', {
    code: 'ADOPT_NOT_KUBEADM',
    fix: 'If kubeadm made it, store its settings with `kubeadm init phase upload-config all --config FILE`.',
  });
}

export async function askEtcd(
  member: Visit,
  address: string,
  authority: KeyPair,
  signal: AbortSignal,
): Promise<{ version: string; members: EtcdMember[] }> {
  const client = new EtcdClient(await connectionTo(member, address, 2379, authority));
  return asking('etcd', member, client, async (etcd) => {
    await etcd.read(signal);
    return { version: (await etcd.status(signal)).version, members: await etcd.members(signal) };
  });
}
