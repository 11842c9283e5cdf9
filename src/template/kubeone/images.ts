import { Refusal } from '../go/error.ts';

const STORAGE = 'registry.k8s.io/sig-storage';

/** The images of KubeOne 1.14's own add-ons, for those that people copy and edit. MINOR is the cluster's, such as 1.34. */
const IMAGES: Readonly<Record<string, string>> = {
  CalicoCNI: 'quay.io/calico/cni:v3.32.0',
  CalicoController: 'quay.io/calico/kube-controllers:v3.32.0',
  CalicoNode: 'quay.io/calico/node:v3.32.0',
  Flannel: 'docker.io/flannel/flannel:v0.24.4',
  Cilium: 'quay.io/cilium/cilium:v1.19.6',
  CiliumOperator: 'quay.io/cilium/operator-generic:v1.19.6',
  CiliumCertGen: 'quay.io/cilium/certgen:v0.4.6',
  CiliumEnvoy: 'quay.io/cilium/cilium-envoy:v1.36.9-1782267392-edeb3f2af56c37c407efa1f63f0b32f595399bbc',
  HubbleRelay: 'quay.io/cilium/hubble-relay:v1.19.6',
  HubbleUI: 'quay.io/cilium/hubble-ui:v0.13.5',
  HubbleUIBackend: 'quay.io/cilium/hubble-ui-backend:v0.13.5',
  WeaveNetCNIKube: 'docker.io/weaveworks/weave-kube:2.8.1',
  WeaveNetCNINPC: 'docker.io/weaveworks/weave-npc:2.8.1',
  DNSNodeCache: 'registry.k8s.io/dns/k8s-dns-node-cache:1.26.7',
  MetricsServer: 'registry.k8s.io/metrics-server/metrics-server:v0.8.1',
  PauseImage: 'registry.k8s.io/pause:3.10.1',
  BackupResticSnapshotter: 'registry.k8s.io/etcd:3.5.32-0',
  BackupResticUploader: 'ghcr.io/restic/restic:0.19.1',
  UUApline: 'docker.io/library/alpine:3.23',
  UUFluo: 'ghcr.io/flatcar/flatcar-linux-update-operator:v0.10.0-rc1',
  CSIVaultSecretProvider: 'docker.io/hashicorp/vault-csi-provider:1.1.0',
  SecretStoreCSIDriver: 'registry.k8s.io/csi-secrets-store/driver:v1.2.1',
  SecretStoreCSIDriverCRDs: 'registry.k8s.io/csi-secrets-store/driver-crds:v1.2.1',
  SecretStoreCSIDriverLivenessProbe: `${STORAGE}/livenessprobe:v2.7.0`,
  SecretStoreCSIDriverNodeRegistrar: `${STORAGE}/csi-node-driver-registrar:v2.5.1`,
  CSISnapshotController: `${STORAGE}/snapshot-controller:v8.1.1`,
  OpenstackCCM: 'registry.k8s.io/provider-os/openstack-cloud-controller-manager:vMINOR.0',
  OpenstackCSI: 'registry.k8s.io/provider-os/cinder-csi-plugin:vMINOR.0',
  OpenstackCSIAttacher: `${STORAGE}/csi-attacher:v4.10.0`,
  OpenstackCSILivenessProbe: `${STORAGE}/livenessprobe:v2.17.0`,
  OpenstackCSINodeDriverRegistar: `${STORAGE}/csi-node-driver-registrar:v2.15.0`,
  OpenstackCSIProvisioner: `${STORAGE}/csi-provisioner:v5.3.0`,
  OpenstackCSIResizer: `${STORAGE}/csi-resizer:v1.14.0`,
  OpenstackCSISnapshotter: `${STORAGE}/csi-snapshotter:v8.3.0`,
  VMwareCloudDirectorCSI:
    'projects.registry.vmware.com/vmware-cloud-director/cloud-director-named-disk-csi-driver:1.6.0',
  VMwareCloudDirectorCSIAttacher: `${STORAGE}/csi-attacher:v3.2.1`,
  VMwareCloudDirectorCSINodeDriverRegistrar: `${STORAGE}/csi-node-driver-registrar:v2.2.0`,
  VMwareCloudDirectorCSIProvisioner: `${STORAGE}/csi-provisioner:v2.2.2`,
  VMwareCloudDirectorCSIResizer: `${STORAGE}/csi-resizer:v1.4.0`,
  VsphereCCM: 'registry.k8s.io/cloud-pv-vsphere/cloud-provider-vsphere:vMINOR.0',
  VsphereCSIDriver: 'registry.k8s.io/csi-vsphere/driver:v3.7.1',
  VsphereCSISyncer: 'registry.k8s.io/csi-vsphere/syncer:v3.7.1',
  VsphereCSIAttacher: `${STORAGE}/csi-attacher:v4.9.0`,
  VsphereCSILivenessProbe: `${STORAGE}/livenessprobe:v2.15.0`,
  VsphereCSINodeDriverRegistar: `${STORAGE}/csi-node-driver-registrar:v2.13.0`,
  VsphereCSIProvisioner: `${STORAGE}/csi-provisioner:v4.0.1`,
  VsphereCSIResizer: `${STORAGE}/csi-resizer:v1.12.0`,
  VsphereCSISnapshotter: `${STORAGE}/csi-snapshotter:v8.2.0`,
};

/** `registry`, unless it is empty, takes the place of the image's own. */
export function internalImage(name: string, version: string, registry: string): string {
  const image = Object.hasOwn(IMAGES, name) ? IMAGES[name] : undefined;
  if (!image) throw new Refusal("Slipway does not know this one of KubeOne's images", 'Write the image itself here.');
  return image.replace('MINOR', version.split('.', 2).join('.')).replace(/^[^/]+/, (own) => registry || own);
}
