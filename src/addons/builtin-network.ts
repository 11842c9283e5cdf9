import type { KubeObject } from '../kube/objects.ts';
import { readAsset } from '../util/assets.ts';
import { fingerprint } from '../util/fingerprint.ts';

const NAME = 'slipway-network';
export const BUILTIN_NETWORK_PATH = `/apis/apps/v1/namespaces/kube-system/daemonsets/${NAME}`;

export interface BuiltinNetwork {
  readonly image: string;
  readonly mode: 'direct' | 'vxlan';
  readonly podRanges: readonly string[];
  readonly mtu?: number;
  /** The agent goes straight to the endpoint, so that it does not wait for kube-proxy. */
  readonly endpoint: { readonly host: string; readonly port: number };
}

export function builtinNetworkObjects({ image, mode, podRanges, mtu, endpoint }: BuiltinNetwork): KubeObject[] {
  const script = readAsset('network/agent.sh');
  const labels = { 'app.kubernetes.io/name': NAME };
  const metadata = { name: NAME, namespace: 'kube-system', labels };
  const rbac = 'rbac.authorization.k8s.io';
  const settings = {
    MODE: mode,
    POD_RANGES: podRanges.join(' '),
    MTU: mtu === undefined ? '' : String(mtu),
    KUBERNETES_SERVICE_HOST: endpoint.host,
    KUBERNETES_SERVICE_PORT: String(endpoint.port),
  };
  const agent = {
    name: 'agent',
    image,
    imagePullPolicy: 'IfNotPresent',
    command: ['sh', '/agent/agent.sh'],
    env: [
      { name: 'NODE_NAME', valueFrom: { fieldRef: { fieldPath: 'spec.nodeName' } } },
      ...Object.entries(settings).map(([name, value]) => ({ name, value })),
    ],
    resources: { requests: { cpu: '10m', memory: '40Mi' } },
    readinessProbe: { exec: { command: ['test', '-e', '/tmp/ready'] }, periodSeconds: 10 },
    securityContext: {
      capabilities: { drop: ['ALL'], add: ['NET_ADMIN', 'NET_RAW', 'SYS_CHROOT'] },
      readOnlyRootFilesystem: true,
      seLinuxOptions: { type: 'spc_t' },
    },
    volumeMounts: [
      { name: 'agent', mountPath: '/agent' },
      // Without propagation this mount would keep the volumes of ended pods busy.
      { name: 'host', mountPath: '/host', readOnly: true, mountPropagation: 'HostToContainer' },
      { name: 'cni', mountPath: '/cni' },
      { name: 'tmp', mountPath: '/tmp' },
    ],
  };
  return [
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata },
    {
      apiVersion: `${rbac}/v1`,
      kind: 'ClusterRole',
      metadata: { name: NAME, labels },
      rules: [{ apiGroups: [''], resources: ['nodes'], verbs: ['list', 'watch'] }],
    },
    {
      apiVersion: `${rbac}/v1`,
      kind: 'ClusterRoleBinding',
      metadata: { name: NAME, labels },
      roleRef: { apiGroup: rbac, kind: 'ClusterRole', name: NAME },
      subjects: [{ kind: 'ServiceAccount', name: NAME, namespace: 'kube-system' }],
    },
    { apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { 'agent.sh': script } },
    {
      apiVersion: 'apps/v1',
      kind: 'DaemonSet',
      metadata,
      spec: {
        selector: { matchLabels: labels },
        template: {
          metadata: { labels, annotations: { 'slipway.dev/script': fingerprint(script) } },
          spec: {
            serviceAccountName: NAME,
            hostNetwork: true,
            priorityClassName: 'system-node-critical',
            nodeSelector: { 'kubernetes.io/os': 'linux' },
            tolerations: [{ operator: 'Exists' }],
            terminationGracePeriodSeconds: 1,
            containers: [agent],
            volumes: [
              { name: 'agent', configMap: { name: NAME } },
              { name: 'host', hostPath: { path: '/' } },
              { name: 'cni', hostPath: { path: '/etc/cni/net.d', type: 'DirectoryOrCreate' } },
              { name: 'tmp', emptyDir: { medium: 'Memory' } },
            ],
          },
        },
      },
    },
  ];
}
