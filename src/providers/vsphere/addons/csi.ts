import { iniValue } from '../../../guest/ini.ts';
import { storageClass } from '../../../guest/storage.ts';
import { account, READ } from '../../../guest/workloads.ts';
import type { KubeObject } from '../../../kube/objects.ts';
import { groupsOf } from '../../../spec/groups.ts';
import { minorOf } from '../../../spec/versions.ts';
import type { ProviderContext } from '../../provider.ts';
import { loginOf, settingsOf } from '../settings.ts';
import { CA_KEY, CONFIG_FOLDER, type Connection, CONTROL_PLANE, secret, workload } from './parts.ts';

const DRIVER = 'csi.vsphere.vmware.com';
const NAMESPACE = 'vmware-system-csi';
const [CONTROLLER, NODE] = ['vsphere-csi-controller', 'vsphere-csi-node'];
const CONFIG = 'vsphere-config-secret';
const FILE = 'csi-vsphere.conf';
const FEATURES = `internal-feature-states.${DRIVER}`;
const KUBELET = '/var/lib/kubelet';
const SOCKET = '/csi/csi.sock';
const SOCKET_MOUNT = { name: 'socket', mountPath: '/csi' };
const CONFIG_MOUNT = { name: 'config', mountPath: CONFIG_FOLDER, readOnly: true };
const HEALTH = {
  httpGet: { path: '/healthz', port: 9808 },
  initialDelaySeconds: 30,
  timeoutSeconds: 10,
  periodSeconds: 60,
};

/** The driver's release for a minor of Kubernetes. */
const releaseFor = (minor: number): string =>
  minor <= 30 ? 'v3.3.1' : minor <= 33 ? 'v3.5.0' : minor === 34 ? 'v3.6.0' : 'v3.7.2';

const fromPod = (name: string, fieldPath: string): object => ({ name, valueFrom: { fieldRef: { fieldPath } } });

const sidecar = (image: string, args: readonly string[] = [], mounts: readonly object[] = []): object => ({
  name: image.split(':')[0],
  image: `registry.k8s.io/sig-storage/${image}`,
  args: [`--csi-address=${SOCKET}`, ...args],
  volumeMounts: [SOCKET_MOUNT, ...mounts],
});

const LIVENESS = sidecar('livenessprobe:v2.15.0');

/** The driver or the syncer. */
function own(
  name: string,
  release: string,
  variables: Record<string, string>,
  args: readonly string[] = [],
): { env: object[] } {
  const env = Object.entries({ LOGGER_LEVEL: 'PRODUCTION', ...variables }).map(([key, value]) => ({
    name: key,
    value,
  }));
  const container = {
    name,
    image: `registry.k8s.io/csi-vsphere/${name}:${release}`,
    args: [`--fss-name=${FEATURES}`, `--fss-namespace=${NAMESPACE}`, ...args],
    env: [...env, fromPod('CSI_NAMESPACE', 'metadata.namespace')],
  };
  return container;
}

const serving = (mode: string): Record<string, string> => ({
  CSI_ENDPOINT: `unix://${SOCKET}`,
  X_CSI_MODE: mode,
  X_CSI_SPEC_DISABLE_LEN_CHECK: 'true',
});

function controller(release: string, replicas: number, taints: readonly { key: string }[]): KubeObject[] {
  const configured = { VSPHERE_CSI_CONFIG: `${CONFIG_FOLDER}/${FILE}` };
  const securityContext = { runAsNonRoot: true, runAsUser: 65_532, runAsGroup: 65_532 };
  const elected = ['--leader-election', '--timeout=300s'];
  const apart = { labelSelector: { matchLabels: { app: CONTROLLER } }, topologyKey: 'kubernetes.io/hostname' };
  const pod = {
    priorityClassName: 'system-cluster-critical',
    nodeSelector: { [CONTROL_PLANE]: '' },
    tolerations: [...new Set([CONTROL_PLANE, ...taints.map(({ key }) => key)])].map((key) => ({
      key,
      operator: 'Exists',
    })),
    affinity: {
      podAntiAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, podAffinityTerm: apart }] },
    },
    dnsPolicy: 'Default',
    containers: [
      {
        ...own('driver', release, { ...serving('controller'), ...configured, X_CSI_SERIAL_VOL_ACCESS_TIMEOUT: '3m' }),
        securityContext,
        volumeMounts: [SOCKET_MOUNT, CONFIG_MOUNT],
        livenessProbe: HEALTH,
      },
      { ...own('syncer', release, configured, ['--leader-election']), securityContext, volumeMounts: [CONFIG_MOUNT] },
      sidecar('csi-provisioner:v4.0.1', [...elected, '--default-fstype=ext4']),
      sidecar('csi-attacher:v4.9.0', elected),
      sidecar('csi-resizer:v1.12.0', [...elected, '--handle-volume-inuse-error=false']),
      LIVENESS,
    ],
    volumes: [
      { name: 'config', secret: { secretName: CONFIG } },
      { name: 'socket', emptyDir: {} },
    ],
  };
  return [
    ...account(
      CONTROLLER,
      [
        ['', 'nodes pods', READ],
        ['', 'configmaps', `${READ} create`],
        ['', 'events', `${READ} create update patch`],
        ['', 'persistentvolumeclaims', `${READ} update`],
        ['', 'persistentvolumeclaims/status', 'patch'],
        ['', 'persistentvolumes', `${READ} create update patch delete`],
        ['storage.k8s.io', 'storageclasses csinodes', READ],
        ['storage.k8s.io', 'volumeattachments', `${READ} patch`],
        ['storage.k8s.io', 'volumeattachments/status', 'patch'],
        ['apiextensions.k8s.io', 'customresourcedefinitions', 'get create update'],
        ['cns.vmware.com', '*', `${READ} create update delete`],
        ['snapshot.storage.k8s.io', 'volumesnapshots volumesnapshotcontents', 'get list'],
      ],
      { home: NAMESPACE, local: [['coordination.k8s.io', 'leases', `${READ} create update delete`]] },
    ),
    workload('Deployment', CONTROLLER, NAMESPACE, pod, { replicas }),
  ];
}

function node(release: string): KubeObject[] {
  const plugin = `${KUBELET}/plugins/${DRIVER}`;
  const devices = Object.entries({ dev: '/dev', blocks: '/sys/block', devices: '/sys/devices' });
  const driver = own('driver', release, { ...serving('node'), X_CSI_SPEC_REQ_VALIDATION: 'false' });
  const pod = {
    priorityClassName: 'system-node-critical',
    nodeSelector: { 'kubernetes.io/os': 'linux' },
    tolerations: [{ operator: 'Exists' }],
    hostNetwork: true,
    dnsPolicy: 'ClusterFirstWithHostNet',
    containers: [
      {
        ...driver,
        env: [...driver.env, fromPod('NODE_NAME', 'spec.nodeName')],
        securityContext: { privileged: true },
        volumeMounts: [
          SOCKET_MOUNT,
          { name: 'kubelet', mountPath: KUBELET, mountPropagation: 'Bidirectional' },
          ...devices.map(([name, mountPath]) => ({ name, mountPath })),
        ],
        livenessProbe: HEALTH,
      },
      sidecar(
        'csi-node-driver-registrar:v2.13.0',
        [`--kubelet-registration-path=${plugin}/csi.sock`],
        [{ name: 'registry', mountPath: '/registration' }],
      ),
      LIVENESS,
    ],
    volumes: [
      { name: 'socket', hostPath: { path: plugin, type: 'DirectoryOrCreate' } },
      ...[['kubelet', KUBELET], ['registry', `${KUBELET}/plugins_registry`], ...devices].map(([name, path]) => ({
        name,
        hostPath: { path, type: 'Directory' },
      })),
    ],
  };
  return [
    ...account(
      NODE,
      [
        ['', 'nodes', 'get'],
        ['cns.vmware.com', 'csinodetopologies', 'get watch create patch'],
      ],
      { home: NAMESPACE, local: [['', 'configmaps', READ]] },
    ),
    workload('DaemonSet', NODE, NAMESPACE, pod),
  ];
}

export function csiObjects(context: ProviderContext): KubeObject[] {
  const { csi } = settingsOf(context);
  const release = releaseFor(minorOf(context.version));
  const planes = groupsOf(context.cluster.spec).find(({ role }) => role === 'control-plane')?.size ?? 1;
  const labels = { 'pod-security.kubernetes.io/enforce': 'privileged' };
  return [
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: NAMESPACE, labels } },
    {
      apiVersion: 'storage.k8s.io/v1',
      kind: 'CSIDriver',
      metadata: { name: DRIVER },
      spec: { attachRequired: true, podInfoOnMount: false },
    },
    {
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name: FEATURES, namespace: NAMESPACE },
      data: { 'trigger-csi-fullsync': 'false' },
    },
    ...controller(release, Math.min(planes, 2), context.cluster.spec.controlPlane.taints ?? []),
    ...node(release),
    ...storageClass(csi, { provisioner: DRIVER, name: 'vsphere', parameters: { storagepolicyname: csi?.diskType } }),
  ];
}

export async function csiSecrets(context: ProviderContext, connection: Connection): Promise<KubeObject[]> {
  const { host, port, datacenter, thumbprint, ca, insecure } = connection;
  const section = (heading: string, values: Readonly<Record<string, string | undefined>>): string[] => [
    `[${heading}]`,
    ...Object.entries(values).flatMap(([key, value]) => (value === undefined ? [] : `${key} = ${iniValue(value)}`)),
  ];
  const trust = { thumbprint, 'ca-file': ca && `${CONFIG_FOLDER}/${CA_KEY}`, 'insecure-flag': String(insecure) };
  const lines = [
    ...section('Global', { 'cluster-id': context.clusterId, ...trust }),
    ...section(`VirtualCenter ${iniValue(host)}`, {
      ...(await loginOf(context)),
      port: String(port),
      datacenters: datacenter,
      ...trust,
    }),
  ];
  return [secret(CONFIG, NAMESPACE, { [FILE]: `${lines.join('\n')}\n`, [CA_KEY]: ca })];
}
