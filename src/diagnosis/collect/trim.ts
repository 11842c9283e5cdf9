import { isPodReady, type Pod } from '../../kube/objects.ts';
import type { ApiObjects } from '../snapshot.ts';

export type Kind = Exclude<keyof ApiObjects, 'version'>;

/** `true` keeps a field whole. A shape holds for each item of a list. */
interface Shape {
  readonly [field: string]: true | Shape;
}

const whole = (names: string): Shape => Object.fromEntries(names.split(' ').map((name) => [name, true]));

function pick(value: unknown, shape: true | Shape): unknown {
  if (shape === true || typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => pick(item, shape));
  const kept: Record<string, unknown> = {};
  for (const [field, inner] of Object.entries(shape)) {
    const found = (value as Record<string, unknown>)[field];
    if (found !== undefined) kept[field] = pick(found, inner);
  }
  return kept;
}

const metadata: Shape = {
  ...whole('name namespace uid generation creationTimestamp deletionTimestamp finalizers labels ownerReferences'),
  annotations: whole(
    'deployment.kubernetes.io/revision kubernetes.io/config.source storageclass.kubernetes.io/is-default-class',
  ),
};

function podSpec(detailed: boolean): Shape {
  const container = whole(
    `name image ports resources restartPolicy${detailed ? ' command args env readinessProbe livenessProbe startupProbe' : ''}`,
  );
  return {
    ...whole('nodeName hostNetwork restartPolicy schedulerName serviceAccountName priorityClassName nodeSelector'),
    ...(detailed && {
      tolerations: true,
      volumes: {
        ...whole('name hostPath persistentVolumeClaim'),
        configMap: { name: true },
        secret: { secretName: true },
      },
    }),
    containers: container,
    initContainers: container,
  };
}

function pod(detailed: boolean): Shape {
  const container = whole('name ready restartCount state lastState');
  return {
    spec: podSpec(detailed),
    status: {
      ...whole('phase reason message startTime hostIP podIP'),
      conditions: whole('type status reason message lastTransitionTime'),
      containerStatuses: container,
      initContainerStatuses: container,
    },
  };
}

const POD_IN_DETAIL = pod(true);
const PLAIN = whole('spec status');
const workload = (template: boolean): Shape => ({
  spec: {
    ...whole('replicas paused selector suspend'),
    ...(template && { template: { metadata: { labels: true }, spec: podSpec(true) } }),
  },
  status: true,
});

const SHAPES: Readonly<Record<Kind, Shape>> = {
  namespaces: PLAIN,
  nodes: { spec: true, status: whole('conditions addresses capacity allocatable nodeInfo') },
  pods: pod(false),
  events: whole('involvedObject type reason message count firstTimestamp lastTimestamp eventTime series source'),
  services: { spec: whole('type clusterIP selector ports') },
  endpointSlices: whole('ports endpoints'),
  deployments: workload(true),
  replicaSets: workload(false),
  daemonSets: workload(true),
  statefulSets: workload(true),
  jobs: workload(false),
  podDisruptionBudgets: PLAIN,
  persistentVolumeClaims: PLAIN,
  storageClasses: whole('provisioner volumeBindingMode'),
  networkPolicies: PLAIN,
  resourceQuotas: PLAIN,
  validatingWebhooks: whole('webhooks'),
  mutatingWebhooks: whole('webhooks'),
  customResourceDefinitions: { spec: whole('group names conversion'), status: whole('conditions') },
  apiServices: { spec: whole('service'), status: true },
  certificateSigningRequests: { spec: whole('signerName username usages'), status: whole('conditions') },
  leases: whole('spec'),
  configMaps: whole('data'),
};

const needsDetail = (object: Pod & { spec?: { hostNetwork?: boolean } }): boolean =>
  object.metadata?.namespace === 'kube-system' || object.spec?.hostNetwork === true || !isPodReady(object);

/** An object as the API serves it, less the fields that no rule reads. */
export function trim<K extends Kind>(kind: K, object: object): NonNullable<ApiObjects[K]>[number] {
  const shape = kind === 'pods' && needsDetail(object as Pod) ? POD_IN_DETAIL : SHAPES[kind];
  return pick(object, { metadata, ...shape }) as NonNullable<ApiObjects[K]>[number];
}
