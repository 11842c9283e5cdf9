import { SETTINGS } from '../kubeadm/api-server.ts';
import { PKI } from '../kubeadm/config.ts';
import { machineSubject } from '../model/finding.ts';
import { httpsUrl } from '../util/address.ts';
import { disputedIn, type FoundMachine, type Remarks } from './found.ts';
import { type ComponentName, type Manifest, manifestOf, type Mount } from './manifest.ts';

/** What kubeadm's flags follow from. */
export interface Basis {
  readonly name: string;
  readonly dnsDomain: string;
}

/** A flag that is worked out for each machine, or that the spec has a field for. */
const DERIVED = Symbol('derived');
type Usual = Readonly<Record<string, string | typeof DERIVED>>;

const loginOf = (name: string): Usual => ({
  kubeconfig: `/etc/kubernetes/${name}.conf`,
  'authentication-kubeconfig': `/etc/kubernetes/${name}.conf`,
  'authorization-kubeconfig': `/etc/kubernetes/${name}.conf`,
  'bind-address': '127.0.0.1',
  'leader-elect': 'true',
});

const apiServer = ({ dnsDomain }: Basis): Usual => ({
  'advertise-address': DERIVED,
  'allow-privileged': 'true',
  'authorization-mode': 'Node,RBAC',
  'client-ca-file': `${PKI}/ca.crt`,
  'enable-admission-plugins': 'NodeRestriction',
  'enable-bootstrap-token-auth': 'true',
  'etcd-cafile': `${PKI}/etcd/ca.crt`,
  'etcd-certfile': `${PKI}/apiserver-etcd-client.crt`,
  'etcd-keyfile': `${PKI}/apiserver-etcd-client.key`,
  'etcd-servers': DERIVED,
  'kubelet-client-certificate': `${PKI}/apiserver-kubelet-client.crt`,
  'kubelet-client-key': `${PKI}/apiserver-kubelet-client.key`,
  'kubelet-preferred-address-types': 'InternalIP,ExternalIP,Hostname',
  'proxy-client-cert-file': `${PKI}/front-proxy-client.crt`,
  'proxy-client-key-file': `${PKI}/front-proxy-client.key`,
  'requestheader-allowed-names': 'front-proxy-client',
  'requestheader-client-ca-file': `${PKI}/front-proxy-ca.crt`,
  'requestheader-extra-headers-prefix': 'X-Remote-Extra-',
  'requestheader-group-headers': 'X-Remote-Group',
  'requestheader-username-headers': 'X-Remote-User',
  'secure-port': '6443',
  'service-account-issuer': `https://kubernetes.default.svc.${dnsDomain}`,
  'service-account-key-file': `${PKI}/sa.pub`,
  'service-account-signing-key-file': `${PKI}/sa.key`,
  'service-cluster-ip-range': DERIVED,
  'tls-cert-file': `${PKI}/apiserver.crt`,
  'tls-private-key-file': `${PKI}/apiserver.key`,
});

const controllerManager = ({ name }: Basis): Usual => ({
  ...loginOf('controller-manager'),
  'allocate-node-cidrs': DERIVED,
  'client-ca-file': `${PKI}/ca.crt`,
  'cluster-cidr': DERIVED,
  'cluster-name': name,
  'cluster-signing-cert-file': `${PKI}/ca.crt`,
  'cluster-signing-key-file': `${PKI}/ca.key`,
  controllers: '*,bootstrapsigner,tokencleaner',
  'requestheader-client-ca-file': `${PKI}/front-proxy-ca.crt`,
  'root-ca-file': `${PKI}/ca.crt`,
  'service-account-private-key-file': `${PKI}/sa.key`,
  'service-cluster-ip-range': DERIVED,
  'use-service-account-credentials': 'true',
});

const ETCD: Usual = {
  'advertise-client-urls': DERIVED,
  'cert-file': `${PKI}/etcd/server.crt`,
  'client-cert-auth': 'true',
  'data-dir': '/var/lib/etcd',
  'experimental-initial-corrupt-check': 'true',
  'experimental-watch-progress-notify-interval': '5s',
  'feature-gates': 'InitialCorruptCheck=true',
  'initial-advertise-peer-urls': DERIVED,
  'initial-cluster': DERIVED,
  'initial-cluster-state': DERIVED,
  'initial-cluster-token': DERIVED,
  'key-file': `${PKI}/etcd/server.key`,
  'listen-client-urls': DERIVED,
  'listen-metrics-urls': 'http://127.0.0.1:2381',
  'listen-peer-urls': DERIVED,
  name: DERIVED,
  'peer-cert-file': `${PKI}/etcd/peer.crt`,
  'peer-client-cert-auth': 'true',
  'peer-key-file': `${PKI}/etcd/peer.key`,
  'peer-trusted-ca-file': `${PKI}/etcd/ca.crt`,
  'snapshot-count': '10000',
  'trusted-ca-file': `${PKI}/etcd/ca.crt`,
  'watch-progress-notify-interval': '5s',
};

/** The flags that kubeadm gives a component by itself. */
const USUAL: Readonly<Record<ComponentName, (basis: Basis) => Usual>> = {
  'kube-apiserver': apiServer,
  'kube-controller-manager': controllerManager,
  'kube-scheduler': () => loginOf('scheduler'),
  etcd: () => ETCD,
};

const USUAL_MOUNTS: readonly string[] = [
  ...['ssl/certs', 'ca-certificates', 'pki', 'pki/ca-trust', 'pki/tls/certs'].map((path) => `/etc/${path}`),
  ...['pki', 'pki/etcd', 'controller-manager.conf', 'scheduler.conf'].map((path) => `/etc/kubernetes/${path}`),
  '/usr/share/ca-certificates',
  '/usr/local/share/ca-certificates',
  '/usr/libexec/kubernetes/kubelet-plugins/volume/exec',
  '/var/lib/etcd',
  SETTINGS,
];

/** What a component has beyond kubeadm's own. */
export interface OwnSettings {
  readonly extraArgs: Readonly<Record<string, string>>;
  readonly mounts: readonly Mount[];
}

function ownOf(manifest: Manifest, usual: Usual): OwnSettings {
  const flags = Object.entries(manifest.flags).filter(
    ([flag, value]) => ![DERIVED, value].includes(usual[flag] ?? '\0'),
  );
  return {
    extraArgs: Object.fromEntries(flags),
    mounts: manifest.mounts.filter(({ hostPath, path }) => hostPath !== path || !USUAL_MOUNTS.includes(path)),
  };
}

function reviewEtcd({ name, addresses: [address = ''] }: FoundMachine, { flags }: Manifest, remarks: Remarks): void {
  const usual = [httpsUrl('127.0.0.1', 2379), httpsUrl('::1', 2379), httpsUrl(address, 2379), httpsUrl(address, 2380)];
  const urls = ['listen-client-urls', 'listen-peer-urls'].flatMap((flag) => flags[flag]?.split(',') ?? []);
  const others = urls.filter((url) => !usual.includes(url));
  if (others.length === 0) return;
  remarks.warn(
    machineSubject(name),
    `etcd on ${name} listens at ${others.join(', ')}. After its first update it listens on ${address} and loopback only.`,
    'Point whatever uses another address at one of those.',
  );
}

/** The settings of a component on all the machines that must run it. A spec has one set for them all. */
export function componentOn(
  machines: readonly FoundMachine[],
  component: ComponentName,
  basis: Basis,
  remarks: Remarks,
): OwnSettings {
  const all = machines.flatMap((machine) => {
    const [subject, manifest] = [machineSubject(machine.name), manifestOf(machine.reading, component)];
    const where = `${component} on ${machine.name}`;
    if (!manifest) {
      const fix = "Only kubeadm's static pods can be taken over. Put its manifest back if it has been moved away.";
      remarks.refuse(subject, `${where} has no manifest in /etc/kubernetes/manifests.`, fix);
      return [];
    }
    for (const flag of manifest.repeated)
      remarks.refuse(subject, `${where} has several values of --${flag}, and a spec holds one.`, 'Keep one of them.');
    const own = ownOf(manifest, USUAL[component](basis));
    const ofEtcd = component === 'etcd' ? own.mounts.map(({ hostPath }) => `the mount of ${hostPath}`) : [];
    // Anywhere else, its data would be left behind by the first update.
    if (component === 'etcd' && own.mounts.some(({ path }) => path === '/var/lib/etcd'))
      remarks.refuse(subject, `${where} does not keep its data in /var/lib/etcd.`, 'Move it, or mount its disk there.');
    const lost = [...manifest.additions, ...ofEtcd];
    if (lost.length > 0) {
      const fix = 'A spec has no place for that. Adopt the cluster only if it can do without.';
      remarks.warn(subject, `${where} has ${lost.join(', ')}, which its first update drops.`, fix);
    }
    if (component === 'etcd') reviewEtcd(machine, manifest, remarks);
    return [own];
  });
  const disputed = [
    ...disputedIn(all.map(({ extraArgs }) => extraArgs)).map((flag) => `--${flag}`),
    ...disputedIn(all.map(({ mounts }) => Object.fromEntries(mounts.map((mount) => [mount.path, mount])))),
  ];
  if (disputed.length > 0) {
    remarks.refuse(
      { kind: 'Component', name: component },
      `${component} differs between ${machines.map(({ name }) => name).join(', ')} in ${disputed.join(', ')}.`,
      'Make their manifests agree: a spec has one set of settings for them all.',
    );
  }
  return all[0] ?? { extraArgs: {}, mounts: [] };
}
