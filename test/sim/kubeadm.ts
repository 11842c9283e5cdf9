// kubeadm's phases and its join, from the configuration that Slipway has written to the machine.
import { parseAllDocuments, stringify } from 'yaml';
import { CONTROL_PLANE } from '../../src/kubeadm/components.ts';
import { DISCOVERY_FILE, KUBEADM_CONFIG, PATCHES, PKI } from '../../src/kubeadm/config.ts';
import { MANIFESTS } from '../../src/kubeadm/configure.ts';
import { KUBELET_CONFIG } from '../../src/node/kubelet.ts';
import { fingerprint } from '../../src/util/fingerprint.ts';
import { clusterBehind } from './api.ts';
import { addressIn, type InCluster, machineAt, SYSTEM } from './kubernetes.ts';
import { Exit, KUBELET_CONF, type OnMachine, requireFile, requireProgram, startKubelet } from './machine.ts';
import { find, put } from './objects.ts';
import { Fault, hostOf, type SimMachine } from './world.ts';
import { issue, type Leaf } from './x509.ts';

const parsed = new Map<string, any>();

/** The ClusterConfiguration on a machine. */
export function configOf(machine: SimMachine): any {
  requireProgram(machine, 'kubeadm');
  const text = requireFile(machine, KUBEADM_CONFIG);
  if (!parsed.has(text)) {
    const documents = parseAllDocuments(text).map((document) => document.toJS());
    parsed.set(
      text,
      documents.find(({ kind }) => kind === 'ClusterConfiguration'),
    );
  }
  return parsed.get(text);
}

const signedBy = (machine: SimMachine, authority: string, leaf: Leaf) =>
  issue(
    {
      certificate: requireFile(machine, `${PKI}/${authority}.crt`),
      key: requireFile(machine, `${PKI}/${authority}.key`),
    },
    leaf,
  );

/** As kubeadm does, it keeps one that is there. */
function certificate(machine: SimMachine, name: string, authority: string, leaf: Leaf): void {
  if (machine.files[`${PKI}/${name}.crt`]) return;
  const pair = signedBy(machine, authority, leaf);
  Object.assign(machine.files, { [`${PKI}/${name}.crt`]: pair.certificate, [`${PKI}/${name}.key`]: pair.key });
}

const etcdCertificate = (machine: SimMachine, name: string) =>
  certificate(machine, `etcd/${name}`, 'etcd/ca', {
    user: machine.name,
    names: [machine.name, machine.address, '127.0.0.1'],
  });

const LOGINS: Record<string, (machine: SimMachine) => Leaf> = {
  admin: () => ({ user: 'kubernetes-admin', group: 'kubeadm:cluster-admins' }),
  'super-admin': () => ({ user: 'kubernetes-super-admin', group: 'system:masters' }),
  'controller-manager': () => ({ user: 'system:kube-controller-manager' }),
  scheduler: () => ({ user: 'system:kube-scheduler' }),
  kubelet: ({ name }) => ({ user: `system:node:${name}`, group: 'system:nodes' }),
};

function kubeconfig(machine: SimMachine, name: string): void {
  const { certificate: pem, key } = signedBy(machine, 'ca', LOGINS[name]!(machine));
  machine.files[`/etc/kubernetes/${name}.conf`] ??= `clusters:
- cluster:
    certificate-authority-data: ${btoa(machine.files[`${PKI}/ca.crt`]!)}
    server: https://${configOf(machine).controlPlaneEndpoint}
users:
- user:
    client-certificate-data: ${btoa(pem)}
    client-key-data: ${btoa(key)}
`;
}

function clusterFor({ world, machine }: OnMachine, path = '/etc/kubernetes/admin.conf'): InCluster {
  const server = /server: (\S+)/.exec(requireFile(machine, path))![1]!;
  const cluster = clusterBehind(world, machineAt(world, hostOf(server)));
  if (!cluster) throw new Exit(`error: ${server} does not answer`);
  return cluster;
}

const configMap = (name: string, data: object) => ({ metadata: { name, namespace: SYSTEM }, data });

function workload(name: string, image: string) {
  const labels = { 'k8s-app': name === 'coredns' ? 'kube-dns' : name };
  const template = { metadata: { labels }, spec: { containers: [{ name, image }] } };
  return { metadata: { name, namespace: SYSTEM, labels }, spec: { selector: { matchLabels: labels }, template } };
}

/** By the words after `kubeadm init phase`. */
export const PHASES: Record<string, (on: OnMachine, config: any, argument: string) => string | void> = {
  certs({ machine }, config, which) {
    if (which !== 'all') return etcdCertificate(machine, which.replace('etcd-', ''));
    const names = [
      machine.name,
      machine.address,
      config.controlPlaneEndpoint.split(':')[0],
      ...config.apiServer.certSANs,
    ];
    certificate(machine, 'apiserver', 'ca', { user: 'kube-apiserver', names: [...names, 'kubernetes.default.svc'] });
    certificate(machine, 'apiserver-kubelet-client', 'ca', { user: 'kube-apiserver-kubelet-client' });
    certificate(machine, 'front-proxy-client', 'front-proxy-ca', { user: 'front-proxy-client' });
    if (config.etcd.external) return;
    for (const name of ['server', 'peer', 'healthcheck-client']) etcdCertificate(machine, name);
    certificate(machine, 'apiserver-etcd-client', 'etcd/ca', { user: 'kube-apiserver-etcd-client' });
  },

  kubeconfig({ machine }, _, which) {
    for (const name of which === 'all' ? Object.keys(LOGINS) : [which]) kubeconfig(machine, name);
  },

  etcd({ machine }, { imageRepository, etcd }) {
    const image = `${imageRepository}/etcd:${etcd.local.imageTag}`;
    machine.files[`${MANIFESTS}/etcd.yaml`] = JSON.stringify({ image, settings: fingerprint(etcd) });
  },

  'control-plane'({ machine }, config) {
    const { imageRepository, kubernetesVersion, networking, etcd, apiServer, controllerManager, scheduler } = config;
    const settings = fingerprint([
      apiServer,
      controllerManager,
      scheduler,
      machine.files[`${PATCHES}/kube-apiserver+merge.json`],
    ]);
    const ranges = { pods: networking.podSubnet, services: networking.serviceSubnet };
    const own = { etcd: etcd.external?.endpoints.map(hostOf) ?? [machine.address], ranges };
    for (const name of CONTROL_PLANE) {
      const image = `${imageRepository}/${name}:${kubernetesVersion}`;
      machine.files[`${MANIFESTS}/${name}.yaml`] = JSON.stringify({
        image,
        settings,
        ...(name === 'kube-apiserver' && own),
      });
    }
  },

  'kubelet-start'(on) {
    on.machine.files[KUBELET_CONFIG] = requireFile(on.machine, `${PATCHES}/kubeletconfiguration+merge.json`);
    startKubelet(on);
  },

  'upload-config'(on, config) {
    put(clusterFor(on).store, 'configmaps', configMap('kubeadm-config', { ClusterConfiguration: stringify(config) }));
  },

  'bootstrap-token'(on) {
    put(clusterFor(on).store, 'clusterrolebindings', { metadata: { name: 'kubeadm:kubelet-bootstrap' } });
  },

  addon(on, { imageRepository, kubernetesVersion, dns, networking }, which) {
    if (which === 'kube-proxy') {
      const { store } = clusterFor(on);
      put(store, 'configmaps', configMap(which, { 'config.conf': 'kind: KubeProxyConfiguration\n' }));
      return void put(store, 'daemonsets', workload(which, `${imageRepository}/${which}:${kubernetesVersion}`));
    }
    const { metadata, spec } = workload(which, `${imageRepository}/${which}:${dns.imageTag}`);
    const service = {
      clusterIP: addressIn(networking.serviceSubnet, 10),
      selector: metadata.labels,
      ports: [{ port: 53 }],
    };
    const objects = [
      { apiVersion: 'apps/v1', kind: 'Deployment', metadata, spec: { ...spec, replicas: 2 } },
      {
        apiVersion: 'v1',
        kind: 'ConfigMap',
        ...configMap(which, {
          Corefile: `.:53 {\n  kubernetes ${networking.dnsDomain}\n  forward . /etc/resolv.conf\n}\n`,
        }),
      },
      { apiVersion: 'v1', kind: 'Service', metadata: { ...metadata, name: 'kube-dns' }, spec: service },
    ];
    return objects.map((object) => `---\n${JSON.stringify(object)}\n`).join('');
  },
};

export function runPhase(on: OnMachine, phase: string, argument: string): string {
  if (!PHASES[phase]) throw new Fault(`The simulated kubeadm has no phase ${phase}.`);
  return PHASES[phase](on, configOf(on.machine), argument) ?? '';
}

export function join(on: OnMachine): void {
  const { machine } = on;
  requireProgram(machine, 'kubeadm');
  if (!machine.containerd) throw new Fault(`${machine.name} is to join, and has no container runtime.`);
  const { store } = clusterFor(on, DISCOVERY_FILE);
  if (
    !find(store, 'configmaps', 'kubeadm-config', SYSTEM) ||
    !find(store, 'clusterrolebindings', 'kubeadm:kubelet-bootstrap')
  )
    throw new Fault(`${machine.name} is to join a cluster that has not been initialised.`);
  const discovery = machine.files[DISCOVERY_FILE]!;
  const [, id, secret] = /token: "?(\w+)\.(\w+)/.exec(discovery)!;
  if (find(store, 'secrets', `bootstrap-token-${id}`, SYSTEM)?.stringData['token-secret'] !== secret)
    throw new Exit('error: Unauthorized');
  machine.files[KUBELET_CONF] = discovery.replace(/^ *token: .*\n/m, '');
  machine.files[`${PKI}/ca.crt`] = atob(/authority-data: (\S+)/.exec(discovery)![1]!);
  PHASES['kubelet-start']!(on, undefined, '');
}
