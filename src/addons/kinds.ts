interface Typed {
  readonly apiVersion: string;
  readonly kind: string;
}

/** The kinds of Kubernetes' stable APIs. A star marks those that have no namespace. */
const STABLE: Readonly<Record<string, string>> = {
  v1: `ConfigMap Endpoints Event LimitRange *Namespace *Node *PersistentVolume PersistentVolumeClaim Pod PodTemplate
    ReplicationController ResourceQuota Secret Service ServiceAccount`,
  'admissionregistration.k8s.io/v1': `*MutatingWebhookConfiguration *ValidatingWebhookConfiguration
    *ValidatingAdmissionPolicy *ValidatingAdmissionPolicyBinding *MutatingAdmissionPolicy *MutatingAdmissionPolicyBinding`,
  'apiextensions.k8s.io/v1': '*CustomResourceDefinition',
  'apiregistration.k8s.io/v1': '*APIService',
  'apps/v1': 'ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet',
  'autoscaling/v2': 'HorizontalPodAutoscaler',
  'batch/v1': 'CronJob Job',
  'certificates.k8s.io/v1': '*CertificateSigningRequest',
  'coordination.k8s.io/v1': 'Lease',
  'discovery.k8s.io/v1': 'EndpointSlice',
  'events.k8s.io/v1': 'Event',
  'flowcontrol.apiserver.k8s.io/v1': '*FlowSchema *PriorityLevelConfiguration',
  'networking.k8s.io/v1': 'Ingress *IngressClass *IPAddress NetworkPolicy *ServiceCIDR',
  'node.k8s.io/v1': '*RuntimeClass',
  'policy/v1': 'PodDisruptionBudget',
  'rbac.authorization.k8s.io/v1': '*ClusterRole *ClusterRoleBinding Role RoleBinding',
  'resource.k8s.io/v1': '*DeviceClass ResourceClaim ResourceClaimTemplate *ResourceSlice',
  'scheduling.k8s.io/v1': '*PriorityClass',
  'storage.k8s.io/v1': '*CSIDriver *CSINode CSIStorageCapacity *StorageClass *VolumeAttachment *VolumeAttributesClass',
};

/** The minor version from which an API version is gone, or one kind in it. */
const REMOVED = new Map(
  Object.entries({
    'extensions/v1beta1': 16,
    'extensions/v1beta1/Ingress': 22,
    'apps/v1beta1': 16,
    'apps/v1beta2': 16,
    'admissionregistration.k8s.io/v1beta1/MutatingWebhookConfiguration': 22,
    'admissionregistration.k8s.io/v1beta1/ValidatingWebhookConfiguration': 22,
    'apiextensions.k8s.io/v1beta1': 22,
    'apiregistration.k8s.io/v1beta1': 22,
    'certificates.k8s.io/v1beta1/CertificateSigningRequest': 22,
    'coordination.k8s.io/v1beta1/Lease': 22,
    'networking.k8s.io/v1beta1/Ingress': 22,
    'networking.k8s.io/v1beta1/IngressClass': 22,
    'rbac.authorization.k8s.io/v1beta1': 22,
    'scheduling.k8s.io/v1beta1/PriorityClass': 22,
    'storage.k8s.io/v1beta1/CSIDriver': 22,
    'storage.k8s.io/v1beta1/CSINode': 22,
    'storage.k8s.io/v1beta1/StorageClass': 22,
    'storage.k8s.io/v1beta1/VolumeAttachment': 22,
    'autoscaling/v2beta1': 25,
    'batch/v1beta1': 25,
    'discovery.k8s.io/v1beta1': 25,
    'events.k8s.io/v1beta1': 25,
    'node.k8s.io/v1beta1': 25,
    'policy/v1beta1': 25,
    'autoscaling/v2beta2': 26,
    'flowcontrol.apiserver.k8s.io/v1beta1': 26,
    'storage.k8s.io/v1beta1/CSIStorageCapacity': 27,
    'flowcontrol.apiserver.k8s.io/v1beta2': 29,
    'flowcontrol.apiserver.k8s.io/v1beta3': 32,
  }),
);

/** Stable kinds that are newer than the oldest supported Kubernetes. */
const ADDED: readonly (readonly [RegExp, number])[] = [
  [/\/ValidatingAdmissionPolicy/, 30],
  [/\/(IPAddress|ServiceCIDR)$/, 33],
  [/^resource\.k8s\.io|\/VolumeAttributesClass$/, 34],
  [/\/MutatingAdmissionPolicy/, 36],
];

const KINDS = Object.entries(STABLE).flatMap(([apiVersion, kinds]) =>
  kinds.split(/\s+/).map((word) => ({ apiVersion, kind: word.replace('*', ''), clusterScoped: word.startsWith('*') })),
);

export const groupOf = (apiVersion: string): string =>
  apiVersion.includes('/') ? (apiVersion.split('/')[0] ?? '') : '';
export const typeOf = ({ apiVersion, kind }: Typed): string => `${apiVersion}/${kind}`;

const builtIn = ({ apiVersion, kind }: Typed): (typeof KINDS)[number] | undefined =>
  KINDS.find((known) => known.kind === kind && groupOf(known.apiVersion) === groupOf(apiVersion));

export const isBuiltIn = (object: Typed): boolean => builtIn(object) !== undefined;
/** Known only for Kubernetes' own kinds. */
export const isClusterScoped = (object: Typed): boolean => builtIn(object)?.clusterScoped ?? false;
export const stableVersionOf = (kind: string): string | undefined =>
  KINDS.find((known) => known.kind === kind)?.apiVersion;
export const removedIn = (object: Typed): number | undefined =>
  REMOVED.get(typeOf(object)) ?? REMOVED.get(object.apiVersion);

/** What a Kubernetes of this minor version serves by default, each as `group/version/Kind`. */
export const builtInTypes = (minor: number): string[] =>
  [...KINDS.map(typeOf), 'autoscaling/v1/HorizontalPodAutoscaler'].filter(
    (type) => !ADDED.some(([pattern, since]) => minor < since && pattern.test(type)),
  );

export const minorIn = (version: string): number => Number.parseInt(version.split('.')[1] ?? '', 10);
