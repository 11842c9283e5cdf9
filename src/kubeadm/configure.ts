import { stringify } from 'yaml';
import { writeStamp } from '../host/facts.ts';
import { FILE_FUNCTIONS, HOME, type HostFile, writeFiles } from '../host/files.ts';
import type { Host } from '../host/host.ts';
import { quote } from '../host/quote.ts';
import { runScript } from '../host/script.ts';
import { seal } from '../host/seal.ts';
import { KUBELET_CONFIG, standaloneKubeletConfig } from '../node/kubelet.ts';
import { proxyEnvironment } from '../node/proxy.ts';
import type { NodeSettings } from '../node/settings.ts';
import type { CarriedFile } from '../state/adopted.ts';
import type { KeyPair, Pki } from '../state/record.ts';
import { networkOf } from '../util/cidr.ts';
import { apiServerFiles } from './api-server.ts';
import { writeCarried } from './carried.ts';
import { CONTROL_PLANE } from './components.ts';
import { type ClusterSettings, initFiles, initPhase, PKI, workerFiles } from './config.ts';
import { guardFiles, START_GUARD } from './fence.ts';
import { DAY_MS, issueClientCertificate } from './pki.ts';
import { renewalFiles, START_RENEWAL_TIMER } from './serving-renewal.ts';

export const MANIFESTS = '/etc/kubernetes/manifests';
export const ETCD_MANIFEST = `${MANIFESTS}/etcd.yaml`;
/** Where etcd's manifest waits until the members have formed a cluster. */
export const STAGED_ETCD_MANIFEST = `${HOME}/etcd.yaml`;

export interface Configuration {
  readonly node: NodeSettings;
  readonly cluster: ClusterSettings;
  readonly pki: Pki;
  /** Further files, such as the static pod that holds a floating address. */
  readonly files: readonly HostFile[];
  readonly carried?: readonly CarriedFile[] | undefined;
  readonly stamp: string;
  /** Set for a machine that is part of the cluster already. With `renew`, it gets fresh certificates. */
  readonly running?: { readonly renew: boolean };
}

const pairFiles = (name: string, { certificate, key }: KeyPair): HostFile[] => [
  { path: `${PKI}/${name}.crt`, content: certificate },
  { path: `${PKI}/${name}.key`, content: key },
];

const LEAF_CERTIFICATES = ['apiserver-kubelet-client', 'front-proxy-client', 'apiserver-etcd-client']
  .concat('etcd/server', 'etcd/peer', 'etcd/healthcheck-client')
  .map((name) => `${PKI}/${name}.*`)
  .join(' ');
const KUBECONFIGS = ['admin', 'super-admin', 'controller-manager', 'scheduler'];

/**
 * No kubelet runs meanwhile, so none can pick up a half-made manifest. Containers that run are left running. The API
 * server's certificate is always made anew, since its names may have changed; the server reloads it by itself.
 */
function begin({ running }: Configuration): string {
  const kubeconfigs = running ? KUBECONFIGS.map((name) => `/etc/kubernetes/${name}.conf`) : ['/etc/kubernetes/*.conf'];
  const rest = !running || running.renew ? `${LEAF_CERTIFICATES} ${kubeconfigs.join(' ')}` : '';
  return `systemctl stop kubelet\nrm -f ${PKI}/apiserver.* ${rest}`;
}

const etcdManifest = ({ running }: Configuration): string =>
  `${initPhase('etcd local')}
${running ? seal('etcd', [ETCD_MANIFEST]) : `mv ${ETCD_MANIFEST} ${STAGED_ETCD_MANIFEST}`}`;

/** What kubeadm's `kubelet-finalize` does, but before the kubelet first starts, which spares it a restart. */
const ROTATE_KUBELET_CERTIFICATE = `conf=/etc/kubernetes/kubelet.conf pem=/var/lib/kubelet/pki/kubelet-client
mkdir -p /var/lib/kubelet/pki
for part in certificate key; do sed -n "s/^ *client-$part-data: //p" $conf | base64 -d; done >$pem-initial.pem
ln -sf $pem-initial.pem $pem-current.pem
sed -i -E "s#client-(certificate|key)-data: .*#client-\\1: $pem-current.pem#" $conf`;

/** Writes a control plane's certificates, kubeconfigs and manifests. Nothing is started, and nothing is waited for. */
export async function configureControlPlane(host: Host, config: Configuration, signal: AbortSignal): Promise<void> {
  const { node, cluster, pki } = config;
  const etcdFiles = cluster.externalEtcd
    ? [
        { path: `${PKI}/etcd/ca.crt`, content: pki.etcdCa.certificate },
        ...pairFiles(
          'apiserver-etcd-client',
          await issueClientCertificate(pki.etcdCa, {
            user: 'kube-apiserver-etcd-client',
            groups: [],
            lifetimeMs: 365 * DAY_MS,
          }),
        ),
      ]
    : pairFiles('etcd/ca', pki.etcdCa);
  // The OIDC issuer is the one thing outside the cluster that the control plane calls. kubeadm passes these on.
  const { oidc } = node.spec.kubernetes;
  const proxied = oidc && !node.spec.proxy?.noProxy.includes(new URL(oidc.issuerUrl).hostname);
  // With its own subnets exempt, it also reaches the kubelets of nodes that join there later.
  const peers = [...node.peers, ...node.facts.addresses.map(({ cidr }) => networkOf(cidr))];
  const proxy = proxied ? await proxyEnvironment({ ...node, peers }) : {};
  const exported = Object.entries(proxy).map(([name, value]) => `${name}=${quote(value)} `);
  const settings = apiServerFiles(node, pki);
  const sealed = [...settings, ...config.files.filter(({ path }) => path.startsWith(MANIFESTS))].map(
    ({ path }) => path,
  );
  const text = [
    FILE_FUNCTIONS,
    begin(config),
    writeFiles([
      ...pairFiles('ca', pki.ca),
      ...pairFiles('front-proxy-ca', pki.frontProxyCa),
      { path: `${PKI}/sa.key`, content: pki.serviceAccount.key },
      { path: `${PKI}/sa.pub`, content: pki.serviceAccount.publicKey },
      ...etcdFiles,
      ...settings,
      ...initFiles(node, cluster),
      ...renewalFiles(),
      ...guardFiles(node),
      ...config.files,
    ]),
    writeCarried(config.carried ?? []),
    initPhase('certs all'),
    ...(config.running
      ? KUBECONFIGS.map((name) => initPhase(`kubeconfig ${name}`))
      : [initPhase('kubeconfig all'), ROTATE_KUBELET_CERTIFICATE]),
    ...(cluster.externalEtcd ? [] : [etcdManifest(config)]),
    exported.join('') + initPhase('control-plane all'),
    START_RENEWAL_TIMER,
    START_GUARD,
    seal('control-plane', [...sealed, ...CONTROL_PLANE.map((name) => `${MANIFESTS}/${name}.yaml`)]),
    writeStamp('configured', config.stamp),
  ].join('\n');
  await runScript(host, { purpose: 'write its control-plane configuration', lock: 'node', text }, signal);
}

/** Starts the kubelet afresh, which also ends any wait before it restarts a container that had crashed. */
export async function startKubelet(
  host: Host,
  { role }: Pick<NodeSettings, 'role'>,
  signal: AbortSignal,
): Promise<void> {
  const write = [initPhase('kubelet-start'), `chmod 600 ${KUBELET_CONFIG}`, seal('kubelet', [KUBELET_CONFIG])];
  const text = role === 'etcd' ? 'systemctl restart kubelet' : write.join('\n');
  await runScript(host, { purpose: 'start its kubelet', lock: 'kubelet', text }, signal);
}

/** Gives a worker what `startKubelet` makes its configuration from, so that the change needs no API. */
export async function configureWorker(
  host: Host,
  { node, cluster }: Configuration,
  signal: AbortSignal,
): Promise<void> {
  const text = [FILE_FUNCTIONS, writeFiles(workerFiles(node, cluster))].join('\n');
  await runScript(host, { purpose: "write its kubelet's configuration", lock: 'node', text }, signal);
}

/** Configures a machine that runs only etcd, under a kubelet that belongs to no cluster. */
export async function configureEtcdMachine(host: Host, config: Configuration, signal: AbortSignal): Promise<void> {
  const { node, cluster, pki } = config;
  const text = [
    FILE_FUNCTIONS,
    begin(config),
    writeFiles([
      ...pairFiles('etcd/ca', pki.etcdCa),
      ...initFiles(node, { proxyMode: cluster.proxyMode }),
      { path: KUBELET_CONFIG, content: stringify(standaloneKubeletConfig(node)) },
    ]),
    ...['server', 'peer', 'healthcheck-client'].map((name) => initPhase(`certs etcd-${name}`)),
    seal('kubelet', [KUBELET_CONFIG]),
    etcdManifest(config),
    writeStamp('configured', config.stamp),
  ].join('\n');
  await runScript(host, { purpose: 'write its etcd configuration', lock: 'node', text }, signal);
}
