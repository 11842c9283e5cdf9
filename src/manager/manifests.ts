import type { KubeObject } from '../kube/objects.ts';
import { CRD_NAME, MANAGER_NAMESPACE } from '../state/secrets-resource.ts';
import { clusterDefinition } from '../state/secrets-definition.ts';

export const MANAGER = 'slipway-manager';
const POD_HOME = '/var/lib/slipway';
export const USER = 65_532;
const METRICS_PORT = 8080;
const RBAC = 'rbac.authorization.k8s.io';
const CONTROL_PLANE = 'node-role.kubernetes.io/control-plane';
const labels = { 'app.kubernetes.io/name': MANAGER };

export interface Installation {
  readonly image: string;
  /** The image is on the control planes only, and in no registry. */
  readonly isLoaded: boolean;
  readonly replicas: number;
  /** Those whose Secrets the controller may use. */
  readonly namespaces: readonly string[] | 'all';
  readonly mirrors: readonly string[];
  readonly cacheClaim?: string | undefined;
  readonly intervalMs?: number | undefined;
}

const object = (
  apiVersion: string,
  kind: string,
  name: string,
  namespace: string | undefined,
  fields: object,
): KubeObject => ({
  apiVersion,
  kind,
  metadata: { name, ...(namespace && { namespace }), labels },
  ...fields,
});

const rule = (group: string, resource: string, verbs: string, more: object = {}): object => ({
  apiGroups: [group],
  resources: [resource],
  verbs: verbs.split(' '),
  ...more,
});

const binding = (kind: 'Role' | 'ClusterRole', name: string, namespace?: string): KubeObject =>
  object(`${RBAC}/v1`, namespace ? 'RoleBinding' : 'ClusterRoleBinding', name, namespace, {
    roleRef: { apiGroup: RBAC, kind, name },
    subjects: [{ kind: 'ServiceAccount', name: MANAGER, namespace: MANAGER_NAMESPACE }],
  });

function access({ namespaces }: Installation): KubeObject[] {
  const everywhere = [
    rule('slipway.dev', 'clusters', 'get list watch patch'),
    rule('slipway.dev', 'clusters/status', 'patch'),
    rule('apiextensions.k8s.io', 'customresourcedefinitions', 'get', { resourceNames: [CRD_NAME] }),
    rule('', 'namespaces', 'get'),
    rule('', 'events', 'create'),
  ];
  const state = [
    rule('', 'secrets', 'get list create update delete'),
    rule('coordination.k8s.io', 'leases', 'get create update delete'),
  ];
  const leading = [
    rule('coordination.k8s.io', 'leases', 'create'),
    rule('coordination.k8s.io', 'leases', 'get update', { resourceNames: [MANAGER] }),
  ];
  return [
    object('v1', 'ServiceAccount', MANAGER, MANAGER_NAMESPACE, {}),
    object(`${RBAC}/v1`, 'ClusterRole', MANAGER, undefined, { rules: everywhere }),
    object(`${RBAC}/v1`, 'ClusterRole', `${MANAGER}-state`, undefined, { rules: state }),
    object(`${RBAC}/v1`, 'Role', MANAGER, MANAGER_NAMESPACE, { rules: leading }),
    binding('ClusterRole', MANAGER),
    binding('Role', MANAGER, MANAGER_NAMESPACE),
    ...(namespaces === 'all' ? [undefined] : namespaces).map((each) =>
      binding('ClusterRole', `${MANAGER}-state`, each),
    ),
  ];
}

function pod({ image, isLoaded, mirrors, cacheClaim, intervalMs }: Installation): object {
  const probe = (path: string, more: object): object => ({
    httpGet: { path, port: 'metrics' },
    timeoutSeconds: 10,
    ...more,
  });
  const volumes = [
    { name: 'home', mountPath: POD_HOME, source: { emptyDir: {} } },
    { name: 'files', mountPath: `${POD_HOME}/files`, source: { emptyDir: { medium: 'Memory' } } },
    { name: 'tmp', mountPath: '/tmp', source: { emptyDir: {} } },
    {
      name: 'cache',
      mountPath: '/var/cache/slipway',
      source: cacheClaim ? { persistentVolumeClaim: { claimName: cacheClaim } } : { emptyDir: {} },
    },
  ];
  const container = {
    name: 'manager',
    image,
    imagePullPolicy: isLoaded ? 'Never' : 'IfNotPresent',
    args: [
      'manager',
      'run',
      `--home=${POD_HOME}`,
      `--metrics-port=${METRICS_PORT}`,
      ...mirrors.map((url) => `--allow-mirror=${url}`),
      ...(intervalMs ? [`--interval=${intervalMs}ms`] : []),
    ],
    env: [
      { name: 'HOME', value: POD_HOME },
      { name: 'SLIPWAY_CACHE', value: '/var/cache/slipway' },
    ],
    ports: [{ name: 'metrics', containerPort: METRICS_PORT }],
    readinessProbe: probe('/readyz', { periodSeconds: 2 }),
    livenessProbe: probe('/healthz', { periodSeconds: 20, failureThreshold: 6 }),
    resources: { requests: { cpu: '50m', memory: '256Mi' } },
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ['ALL'] } },
    volumeMounts: volumes.map(({ name, mountPath }) => ({ name, mountPath })),
  };
  const apart = { topologyKey: 'kubernetes.io/hostname', labelSelector: { matchLabels: labels } };
  return {
    serviceAccountName: MANAGER,
    enableServiceLinks: false,
    nodeSelector: { 'kubernetes.io/os': 'linux', ...(isLoaded && { [CONTROL_PLANE]: '' }) },
    tolerations: [{ key: CONTROL_PLANE, operator: 'Exists', effect: 'NoSchedule' }],
    affinity: {
      podAntiAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, podAffinityTerm: apart }] },
    },
    securityContext: {
      runAsNonRoot: true,
      runAsUser: USER,
      runAsGroup: USER,
      fsGroup: USER,
      seccompProfile: { type: 'RuntimeDefault' },
    },
    containers: [container],
    volumes: volumes.map(({ name, source }) => ({ name, ...source })),
  };
}

/** In the order in which they can be applied. Nothing in them owns a cluster's state. */
export function managerObjects(installation: Installation): KubeObject[] {
  const { namespaces, replicas } = installation;
  const plain = (name: string): KubeObject => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } });
  const annotations = { 'prometheus.io/scrape': 'true', 'prometheus.io/port': String(METRICS_PORT) };
  return [
    ...[...new Set([MANAGER_NAMESPACE, ...(namespaces === 'all' ? [] : namespaces)])].map(plain),
    clusterDefinition(),
    ...access(installation),
    object('apps/v1', 'Deployment', MANAGER, MANAGER_NAMESPACE, {
      spec: {
        replicas,
        selector: { matchLabels: labels },
        template: { metadata: { labels, annotations }, spec: pod(installation) },
      },
    }),
  ];
}
