import { storageClass } from '../../guest/storage.ts';
import { account, authenticationReader, EVENTS, LEASES, READ, workload } from '../../guest/workloads.ts';
import type { KubeObject } from '../../kube/objects.ts';
import type { ClusterSpec } from '../../spec/schema.ts';
import { minorOf } from '../../spec/versions.ts';
import type { CloudAddon } from '../provider.ts';
import { CLUSTER_KEY, CONFIG_FOLDER, secretOf } from './cloud-config.ts';

const DRIVER = 'cinder.csi.openstack.org';
const CONTROLLER = 'openstack-cloud-controller-manager';
const CSI_CONTROLLER = 'csi-cinder-controllerplugin';
const CSI_NODE = 'csi-cinder-nodeplugin';
/** Each add-on has a Secret of its own, so that either can be turned off. */
const SECRETS = { 'cloud-controller': 'cloud-config', csi: 'cinder-csi-config' } as const;

/** The project's release for each minor of Kubernetes, newest first. A later minor gets the newest. */
const RELEASES = ['1.36.0', '1.35.0', '1.34.1', '1.33.1', '1.32.1', '1.31.4', '1.30.3', '1.29.1'] as const;

// prettier-ignore
const SIDECARS = [
  { since: 34, 'csi-attacher': '4.10.0', 'csi-provisioner': '5.3.0', 'csi-resizer': '1.14.0', 'csi-node-driver-registrar': '2.15.0' },
  { since: 32, 'csi-attacher': '4.7.0', 'csi-provisioner': '5.1.0', 'csi-resizer': '1.12.0', 'csi-node-driver-registrar': '2.12.0' },
  { since: 0, 'csi-attacher': '4.4.2', 'csi-provisioner': '3.6.2', 'csi-resizer': '1.9.2', 'csi-node-driver-registrar': '2.9.2' },
] as const;

const CONTROL_PLANE = 'node-role.kubernetes.io/control-plane';
/** Every node is tainted until the cloud controller has seen it, so it must put up with all taints. */
const ON_CONTROL_PLANES = {
  nodeSelector: { [CONTROL_PLANE]: '' },
  tolerations: [{ operator: 'Exists', effect: 'NoSchedule' }],
};
const CONFIG_FLAG = `--cloud-config=${CONFIG_FOLDER}/cloud.conf`;
const CONFIG_MOUNT = { name: 'config', mountPath: CONFIG_FOLDER, readOnly: true };
const SOCKET_MOUNT = { name: 'socket', mountPath: '/csi' };
const configVolume = (secretName: string): object => ({ name: 'config', secret: { secretName } });
/** It holds the cluster's id, which a plan does not know yet. */
const clusterName = (name: string): object[] => [
  { name: 'CLUSTER', valueFrom: { secretKeyRef: { name, key: CLUSTER_KEY } } },
];

function controller(release: string): KubeObject[] {
  const secret = SECRETS['cloud-controller'];
  const container = {
    name: CONTROLLER,
    image: `registry.k8s.io/provider-os/${CONTROLLER}:v${release}`,
    command: [`/bin/${CONTROLLER}`],
    args: [
      '--cloud-provider=openstack',
      CONFIG_FLAG,
      '--cluster-name=$(CLUSTER)',
      '--bind-address=127.0.0.1',
      '--use-service-account-credentials=false',
    ],
    env: clusterName(secret),
    resources: { requests: { cpu: '100m' } },
    securityContext: { runAsUser: 1001, allowPrivilegeEscalation: false },
    volumeMounts: [CONFIG_MOUNT],
  };
  return [
    ...account(CONTROLLER, [
      EVENTS,
      LEASES,
      ['', 'nodes', `${READ} update patch delete`],
      ['', 'services', `${READ} update patch`],
      ['', 'nodes/status services/status', 'update patch'],
    ]),
    authenticationReader(CONTROLLER),
    workload('DaemonSet', CONTROLLER, {
      ...ON_CONTROL_PLANES,
      containers: [container],
      volumes: [configVolume(secret)],
    }),
  ];
}

function driver(release: string, minor: number): KubeObject[] {
  const versions = SIDECARS.find(({ since }) => minor >= since) ?? SIDECARS[0];
  const sidecar = (name: Exclude<keyof typeof versions, 'since'>, args: string[], mounts: object[] = []): object => ({
    name,
    image: `registry.k8s.io/sig-storage/${name}:v${versions[name]}`,
    args: ['--csi-address=/csi/csi.sock', ...args],
    volumeMounts: [SOCKET_MOUNT, ...mounts],
  });
  const plugin = {
    name: 'cinder-csi-plugin',
    image: `registry.k8s.io/provider-os/cinder-csi-plugin:v${release}`,
    command: ['/bin/cinder-csi-plugin', '--endpoint=unix://csi/csi.sock', CONFIG_FLAG],
  };
  const elected = ['--timeout=3m', '--leader-election=true'];
  const hostPath = (name: string, path: string, type = 'Directory'): object => ({ name, hostPath: { path, type } });
  const socketFolder = `/var/lib/kubelet/plugins/${DRIVER}`;
  return [
    {
      apiVersion: 'storage.k8s.io/v1',
      kind: 'CSIDriver',
      metadata: { name: DRIVER },
      spec: { attachRequired: true, podInfoOnMount: true },
    },
    ...account(CSI_CONTROLLER, [
      EVENTS,
      LEASES,
      ['', 'persistentvolumes', `${READ} create patch delete`],
      ['', 'persistentvolumeclaims', `${READ} update`],
      ['', 'persistentvolumeclaims/status', 'patch'],
      ['', 'nodes pods', READ],
      ['storage.k8s.io', 'storageclasses csinodes volumeattributesclasses', READ],
      ['storage.k8s.io', 'volumeattachments volumeattachments/status', `${READ} patch`],
    ]),
    workload('Deployment', CSI_CONTROLLER, {
      tolerations: [{ key: CONTROL_PLANE, operator: 'Exists' }],
      containers: [
        {
          ...plugin,
          args: ['--cluster=$(CLUSTER)'],
          env: clusterName(SECRETS.csi),
          volumeMounts: [SOCKET_MOUNT, CONFIG_MOUNT],
        },
        sidecar('csi-provisioner', [
          ...elected,
          '--default-fstype=ext4',
          '--extra-create-metadata',
          '--feature-gates=Topology=true',
        ]),
        sidecar('csi-attacher', [...elected, '--default-fstype=ext4']),
        sidecar('csi-resizer', [...elected, '--handle-volume-inuse-error=false']),
      ],
      volumes: [{ name: 'socket', emptyDir: {} }, configVolume(SECRETS.csi)],
    }),
    ...account(CSI_NODE, [EVENTS]),
    workload('DaemonSet', CSI_NODE, {
      tolerations: [{ operator: 'Exists' }],
      containers: [
        {
          ...plugin,
          args: ['--provide-controller-service=false'],
          securityContext: { privileged: true },
          volumeMounts: [
            SOCKET_MOUNT,
            CONFIG_MOUNT,
            { name: 'kubelet', mountPath: '/var/lib/kubelet', mountPropagation: 'Bidirectional' },
            { name: 'devices', mountPath: '/dev', mountPropagation: 'HostToContainer' },
          ],
        },
        sidecar(
          'csi-node-driver-registrar',
          [`--kubelet-registration-path=${socketFolder}/csi.sock`],
          [{ name: 'registry', mountPath: '/registration' }],
        ),
      ],
      volumes: [
        hostPath('socket', socketFolder, 'DirectoryOrCreate'),
        hostPath('registry', '/var/lib/kubelet/plugins_registry'),
        hostPath('kubelet', '/var/lib/kubelet'),
        hostPath('devices', '/dev'),
        configVolume(SECRETS.csi),
      ],
    }),
  ];
}

export function addonsOf(
  spec: ClusterSpec,
  version: string,
  files: (signal: AbortSignal) => Promise<Record<string, string>>,
): CloudAddon[] {
  const minor = minorOf(version);
  const release = RELEASES.find((each) => minorOf(each) <= minor) ?? RELEASES[0];
  const { csi } = spec.provider.openstack ?? {};
  const storage = storageClass(csi, { provisioner: DRIVER, name: 'cinder', parameters: { type: csi?.diskType } });
  const addon = (name: CloudAddon['name'], objects: KubeObject[]): CloudAddon => ({
    name,
    objects,
    configuration: async (signal) => [secretOf(SECRETS[name], await files(signal))],
  });
  return [addon('cloud-controller', controller(release)), addon('csi', [...driver(release, minor), ...storage])];
}
