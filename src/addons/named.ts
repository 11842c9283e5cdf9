import type { KubeObject } from '../kube/objects.ts';
import type { ClusterSpec } from '../spec/schema.ts';
import { configureCalico, configureCanal, configureFlannel, antreaValues, ciliumValues } from './networks.ts';
import type { Values } from './values.ts';

/** An add-on that is known by its name alone. */
export interface NamedAddon {
  /** For each version, the oldest minor of Kubernetes that it is chosen for. Newest first, with no leading v. */
  readonly pins: readonly { readonly version: string; readonly since?: number; readonly sha256?: string }[];
  /** Below github.com or its mirror. A .tgz is a chart. */
  path(version: string): string;
  readonly namespace?: string;
  /** A pod network, which is made for one cluster's spec. */
  readonly network?: { readonly replacesKubeProxy: boolean; readonly ipv6: boolean };
  values?(spec: ClusterSpec): Values;
  /** Changes upstream's objects in place. */
  configure?(objects: readonly KubeObject[], spec: ClusterSpec): void;
}

export const LOCAL_STORAGE = 'local-path-storage';

function makeDefaultOnLocal(objects: readonly KubeObject[], spec: ClusterSpec): void {
  const annotations = { 'storageclass.kubernetes.io/is-default-class': 'true' };
  const storage = objects.find(({ kind }) => kind === 'StorageClass');
  if (storage && spec.provider.local) Object.assign(storage.metadata, { annotations });
}

// Files that are made at release time have no checksum here: only those in a project's repository do.
export const NAMED: ReadonlyMap<string, NamedAddon> = new Map(
  Object.entries<NamedAddon>({
    cilium: {
      pins: [{ version: '1.19.6', sha256: '21c43cf53841f9ab0375047d95aa4c64051ea52bbd2c679416e6408f5f1c9179' }],
      // This repository is what helm.cilium.io serves.
      path: (version) => `cilium/charts/raw/master/cilium-${version}.tgz`,
      namespace: 'kube-system',
      network: { replacesKubeProxy: true, ipv6: true },
      values: ciliumValues,
    },
    antrea: {
      pins: [{ version: '2.6.3' }],
      path: (version) => `antrea-io/antrea/releases/download/v${version}/antrea-chart.tgz`,
      namespace: 'kube-system',
      network: { replacesKubeProxy: true, ipv6: true },
      values: antreaValues,
    },
    calico: {
      pins: [{ version: '3.32.1', sha256: 'a1df919d9721cf667accdc3e72848911b0cb25cfab7d2478ad0c996302c95744' }],
      path: (version) => `projectcalico/calico/raw/v${version}/manifests/calico.yaml`,
      network: { replacesKubeProxy: false, ipv6: true },
      configure: configureCalico,
    },
    canal: {
      pins: [{ version: '3.32.1', sha256: 'aa58a7b245586a90d75d969b9184326f6218acea7e4951ce2931113cd8e91e39' }],
      path: (version) => `projectcalico/calico/raw/v${version}/manifests/canal.yaml`,
      network: { replacesKubeProxy: false, ipv6: false },
      configure: configureCanal,
    },
    flannel: {
      pins: [{ version: '0.28.9' }],
      path: (version) => `flannel-io/flannel/releases/download/v${version}/kube-flannel.yml`,
      network: { replacesKubeProxy: false, ipv6: true },
      configure: configureFlannel,
    },
    'cert-manager': {
      pins: [{ version: '1.20.2' }],
      path: (version) => `cert-manager/cert-manager/releases/download/v${version}/cert-manager.yaml`,
    },
    'metrics-server': {
      pins: [{ version: '0.8.1', since: 31 }, { version: '0.7.2' }],
      path: (version) => `kubernetes-sigs/metrics-server/releases/download/v${version}/components.yaml`,
    },
    [LOCAL_STORAGE]: {
      pins: [{ version: '0.0.37', sha256: '9781b39c24f3f651bd6d6e41b561e04e4904bbdb6d4f8c7a6009df3a702dcd65' }],
      path: (version) => `rancher/local-path-provisioner/raw/v${version}/deploy/local-path-storage.yaml`,
      configure: makeDefaultOnLocal,
    },
  }),
);
