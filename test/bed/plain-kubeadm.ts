import { dirname } from 'node:path';
import { stringify } from 'yaml';
import { parseFacts } from '../../src/host/facts.ts';
import { FILE_FUNCTIONS, type HostFile, writeFiles } from '../../src/host/files.ts';
import { containerdConfig } from '../../src/node/containerd.ts';
import { imagesFor } from '../../src/node/install.ts';
import { hostKubeletSettings } from '../../src/node/kubelet.ts';
import { cgroupDriver } from '../../src/node/settings.ts';
import { underRepository } from '../../src/release/repository.ts';
import { readAsset } from '../../src/util/assets.ts';
import { cachedRelease } from './cluster.ts';
import type { HostBed } from './hosts.ts';
import { podman } from './hosts/programs.ts';
import { installOwnContainerd } from './own-containerd.ts';

// A cluster as an administrator makes it from kubeadm's packages, with settings of its own. Slipway has no part in it.

export const PLAIN = {
  version: '1.33.4',
  repository: 'registry.example.test/k8s',
  pods: '10.42.0.0/16',
  services: '10.43.0.0/16',
  dnsDomain: 'plain.test',
  encryption: '/etc/kubernetes/own/encryption.yaml',
};
export const KUBECTL = 'kubectl --kubeconfig /etc/kubernetes/admin.conf';

const TOKEN = 'abcdef.0123456789abcdef';
const KUBEADM = 'kubeadm.k8s.io/v1beta4';
const UNIT = `[Service]\nExecStart=/usr/bin/kubelet\nRestart=always\nRestartSec=2\n[Install]\nWantedBy=multi-user.target\n`;
const DROP_IN = `[Service]
Environment="LOGIN=--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf"
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=
ExecStart=/usr/bin/kubelet $LOGIN --config=/var/lib/kubelet/config.yaml $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
`;
const ENCRYPTION = {
  apiVersion: 'apiserver.config.k8s.io/v1',
  kind: 'EncryptionConfiguration',
  resources: [
    { resources: ['secrets'], providers: [{ aescbc: { keys: [{ name: 'own', secret: btoa('k'.repeat(32)) }] } }] },
  ],
};

const write = (bed: HostBed, name: string, files: readonly HostFile[]) =>
  bed.on(name, `${FILE_FUNCTIONS}\nclaim() { :; }\n${writeFiles(files.map((file) => ({ mode: '0644', ...file })))}`);
const factsOf = async (bed: HostBed, name: string) => parseFacts(await bed.on(name, readAsset('node/facts.sh')));
const rangeOf = (bed: HostBed, name: string) => `10.42.${100 + bed.hosts.indexOf(bed.host(name))}.0/24`;

/** The cluster's own pod network: a fixed range for each of the bed's hosts, and routes between them. */
export const plainNetwork = (bed: HostBed, name: string) => ({
  file: {
    path: '/etc/cni/net.d/10-pods.conflist',
    content: JSON.stringify({
      cniVersion: '1.0.0',
      name: 'pods',
      plugins: [
        { type: 'ptp', ipam: { type: 'host-local', subnet: rangeOf(bed, name), routes: [{ dst: '0.0.0.0/0' }] } },
      ],
    }),
  },
  routes: bed.hosts
    .filter((peer) => peer.name !== name)
    .map((peer) => `ip route replace ${rangeOf(bed, peer.name)} via ${peer.address}`),
});

/** What the packages put on a host, and the images under the cluster's own repository. */
export async function installPackages(
  bed: HostBed,
  name: string,
  role: 'control-plane' | 'etcd' | 'worker',
): Promise<void> {
  const release = underRepository(await cachedRelease(PLAIN.version), PLAIN.repository);
  const copy = (from: string, to: string) => podman.call(['cp', from, `${bed.host(name).container}:${to}`]);
  await installOwnContainerd(bed, name);
  for (const file of release.files.filter(({ part }) => part !== 'runtime')) {
    const target = file.target.replace('/usr/local/', '/usr/');
    await bed.on(name, `mkdir -p ${dirname(target)}`);
    await copy(file.path, target);
    await bed.on(name, `chmod 755 ${target}`);
  }
  const facts = await factsOf(bed, name);
  const config = containerdConfig({
    sandboxImage: release.images.pause.reference,
    systemdCgroups: cgroupDriver(facts) === 'systemd',
    restrictOomScore: !facts.canLowerOomScore,
    logins: [],
  });
  const { file, routes } = plainNetwork(bed, name);
  await write(bed, name, [
    { path: '/etc/containerd/config.toml', content: `# Ours.\n${config}` },
    { path: '/lib/systemd/system/kubelet.service', content: UNIT },
    { path: '/lib/systemd/system/kubelet.service.d/10-kubeadm.conf', content: DROP_IN },
    { path: '/etc/default/kubelet', content: `KUBELET_EXTRA_ARGS=${role === 'worker' ? '--event-qps=7' : ''}\n` },
    file,
  ]);
  await bed.on(name, [...routes, 'systemctl restart containerd', 'systemctl -q enable kubelet'].join('\n'));
  for (const { path, reference, archivedAs } of imagesFor(role, release).filter((image) => image.archivedAs)) {
    await copy(path, '/var/image.tar');
    await bed.on(
      name,
      `ctr -n k8s.io images import /var/image.tar; ctr -n k8s.io images tag ${archivedAs} ${reference}; rm /var/image.tar`,
    );
  }
}

/** Runs `kubeadm init`. `more` goes into its ClusterConfiguration. */
export async function kubeadmInit(bed: HostBed, name: string, more: object = {}): Promise<void> {
  const release = await cachedRelease(PLAIN.version);
  const own = dirname(PLAIN.encryption);
  const documents = [
    {
      apiVersion: KUBEADM,
      kind: 'InitConfiguration',
      bootstrapTokens: [{ token: TOKEN }],
      localAPIEndpoint: { advertiseAddress: bed.host(name).address },
    },
    {
      apiVersion: KUBEADM,
      kind: 'ClusterConfiguration',
      kubernetesVersion: `v${PLAIN.version}`,
      imageRepository: PLAIN.repository,
      etcd: { local: { imageTag: release.etcdTag, extraArgs: [{ name: 'quota-backend-bytes', value: '3000000000' }] } },
      dns: { imageTag: release.corednsTag },
      networking: { podSubnet: PLAIN.pods, serviceSubnet: PLAIN.services, dnsDomain: PLAIN.dnsDomain },
      apiServer: {
        certSANs: ['api.example.test'],
        extraArgs: [{ name: 'encryption-provider-config', value: PLAIN.encryption }],
        extraVolumes: [{ name: 'own', hostPath: own, mountPath: own, readOnly: true }],
      },
      ...more,
    },
    {
      apiVersion: 'kubelet.config.k8s.io/v1beta1',
      kind: 'KubeletConfiguration',
      maxPods: 77,
      ...hostKubeletSettings(await factsOf(bed, name), PLAIN.version),
    },
    {
      apiVersion: 'kubeproxy.config.k8s.io/v1alpha1',
      kind: 'KubeProxyConfiguration',
      conntrack: { maxPerCore: 0 },
      iptables: { syncPeriod: '41s' },
    },
  ];
  await write(bed, name, [
    {
      path: '/etc/kubeadm.yaml',
      content: documents.map((document) => stringify(document, { version: '1.1' })).join('---\n'),
    },
    { path: PLAIN.encryption, content: stringify(ENCRYPTION), mode: '0600' },
  ]);
  // This CoreDNS is older than the cache's `disable` lines.
  await bed.on(
    name,
    `kubeadm init --config /etc/kubeadm.yaml --ignore-preflight-errors all >&2
    ${KUBECTL} -n kube-system get configmap coredns -o yaml | sed '/^ *disable /d' | ${KUBECTL} replace -f -
    ${KUBECTL} -n kube-system scale deployment coredns --replicas 1
    ${KUBECTL} -n kube-system set resources deployment coredns --limits memory=171Mi`,
  );
}

export const kubeadmJoin = (bed: HostBed, name: string, plane: string): Promise<string> =>
  bed.on(
    name,
    `kubeadm join ${bed.host(plane).address}:6443 --token ${TOKEN} --discovery-token-unsafe-skip-ca-verification --ignore-preflight-errors all >&2`,
  );

/** Returns once every pod is ready, and none is on its way out. */
export const awaitPods = (bed: HostBed, plane: string): Promise<string> =>
  bed.on(
    plane,
    `${KUBECTL} wait nodes --all --for condition=Ready --timeout 120s
    for _ in $(seq 240); do
      pods=$(${KUBECTL} get pods -A --no-headers)
      echo "$pods" | grep -qv '1/1 *Running' || exit 0
      sleep 0.5
    done
    echo "$pods" >&2; exit 1`,
  );

/** One member of etcd on a machine of its own, as kubeadm's guide sets it up. Returns the `etcd` of a cluster on it. */
export async function kubeadmEtcd(bed: HostBed, name: string, plane: string): Promise<object> {
  const { address } = bed.host(name);
  const kubelet = {
    apiVersion: 'kubelet.config.k8s.io/v1beta1',
    kind: 'KubeletConfiguration',
    authentication: { anonymous: { enabled: false }, webhook: { enabled: false } },
    authorization: { mode: 'AlwaysAllow' },
    address: '127.0.0.1',
    staticPodPath: '/etc/kubernetes/manifests',
    ...hostKubeletSettings(await factsOf(bed, name), PLAIN.version),
  };
  const local = { imageTag: (await cachedRelease(PLAIN.version)).etcdTag };
  const documents = [
    { apiVersion: KUBEADM, kind: 'InitConfiguration', localAPIEndpoint: { advertiseAddress: address } },
    {
      apiVersion: KUBEADM,
      kind: 'ClusterConfiguration',
      kubernetesVersion: `v${PLAIN.version}`,
      imageRepository: PLAIN.repository,
      etcd: { local },
    },
  ];
  const folder = '/etc/systemd/system/kubelet.service.d';
  await write(bed, name, [
    { path: '/etc/kubeadm.yaml', content: documents.map((document) => stringify(document)).join('---\n') },
    { path: `${folder}/kubelet.conf`, content: stringify(kubelet) },
    {
      path: `${folder}/20-etcd-service-manager.conf`,
      content: `[Service]\nExecStart=\nExecStart=/usr/bin/kubelet --config=${folder}/kubelet.conf\n`,
    },
  ]);
  const login = await bed.on(
    name,
    `for phase in 'certs etcd-'{ca,server,peer,healthcheck-client} 'certs apiserver-etcd-client' 'etcd local'; do
      kubeadm init phase $phase --config /etc/kubeadm.yaml >&2
    done
    systemctl daemon-reload; systemctl restart kubelet
    tar -C /etc/kubernetes -c pki/etcd/ca.crt pki/apiserver-etcd-client.{crt,key} | base64 -w0`,
  );
  await bed.on(plane, `mkdir -p /etc/kubernetes; echo ${login} | base64 -d | tar -C /etc/kubernetes -x`);
  const [caFile, certFile, keyFile] = ['etcd/ca.crt', 'apiserver-etcd-client.crt', 'apiserver-etcd-client.key'].map(
    (file) => `/etc/kubernetes/pki/${file}`,
  );
  return { external: { endpoints: [`https://${address}:2379`], caFile, certFile, keyFile } };
}
