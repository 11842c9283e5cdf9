import { storageClass } from '../../guest/storage.ts';
import { account, authenticationReader, EVENTS, LEASES, READ, workload } from '../../guest/workloads.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { minorOf } from '../../spec/versions.ts';
import type { CloudAddon } from '../provider.ts';
import { CONFIG_KEY, configSecret } from './cloud-config.ts';
import type { Layout } from './layout.ts';
import type { Site } from './site.ts';

const DRIVER = 'disk.csi.azure.com';
const REGISTRY = 'mcr.microsoft.com/oss';
const CONFIG_FOLDER = '/etc/azure';
/** Each add-on has a Secret of its own, so that either can be turned off. */
const SECRETS = { 'cloud-controller': 'azure-cloud-provider', csi: 'azuredisk-csi-config' } as const;

/** The cloud controller's release for each minor of Kubernetes, newest first. A later minor gets the newest. */
const CONTROLLERS = ['1.36.0', '1.35.4', '1.34.9', '1.33.12', '1.32.17', '1.31.12', '1.30.15', '1.29.15'] as const;

/** The newer sidecars use an API that came with Kubernetes 1.34. */
const CSI_IMAGES = {
  newer: {
    driver: 'v2/kubernetes-csi/azuredisk-csi:v1.34.5',
    provisioner: 'v2/kubernetes-csi/csi-provisioner:v6.3.0',
    attacher: 'v2/kubernetes-csi/csi-attacher:v4.12.0',
    resizer: 'v2/kubernetes-csi/csi-resizer:v2.2.0',
    registrar: 'v2/kubernetes-csi/csi-node-driver-registrar:v2.17.0',
  },
  older: {
    driver: 'v2/kubernetes-csi/azuredisk-csi:v1.32.12',
    provisioner: 'kubernetes-csi/csi-provisioner:v5.2.0',
    attacher: 'v2/kubernetes-csi/csi-attacher:v4.8.1',
    resizer: 'v2/kubernetes-csi/csi-resizer:v1.13.2',
    registrar: 'v2/kubernetes-csi/csi-node-driver-registrar:v2.13.0',
  },
} as const;

const EVERYWHERE = { tolerations: [{ operator: 'Exists' }] };
/** Only the control planes have the credentials, or the identity. */
const ON_CONTROL_PLANES = {
  nodeSelector: { 'node-role.kubernetes.io/control-plane': '' },
  tolerations: [{ operator: 'Exists', effect: 'NoSchedule' }],
};
const NODE_NAME = { name: 'NODE_NAME', valueFrom: { fieldRef: { fieldPath: 'spec.nodeName' } } };
const CONFIG_MOUNT = { name: 'config', mountPath: CONFIG_FOLDER, readOnly: true };
const SOCKET_MOUNT = { name: 'socket', mountPath: '/csi' };

const container = (name: string, image: string, args: readonly string[], more: object = {}): object => ({
  name,
  image: `${REGISTRY}/${image}`,
  args,
  resources: { requests: { cpu: '10m', memory: '32Mi' } },
  securityContext: { capabilities: { drop: ['ALL'] } },
  ...more,
});

const hostPath = (name: string, path: string): object => ({ name, hostPath: { path, type: 'DirectoryOrCreate' } });

function controllerObjects({ context, stem }: Layout): KubeObject[] {
  const [controller, nodes] = ['azure-cloud-controller-manager', 'azure-cloud-node-manager'];
  const release = CONTROLLERS.find((each) => minorOf(each) <= minorOf(context.version)) ?? CONTROLLERS[0];
  const image = (name: string): string => `${minorOf(release) >= 32 ? 'v2/' : ''}kubernetes/${name}:v${release}`;
  const args = [
    '--cloud-provider=azure',
    `--cloud-config=${CONFIG_FOLDER}/${CONFIG_KEY}`,
    `--cluster-name=${stem}`,
    // The node manager initializes Nodes, and pods talk through a tunnel.
    '--controllers=*,-cloud-node',
    '--allocate-node-cidrs=false',
    '--configure-cloud-routes=false',
    '--bind-address=127.0.0.1',
    '--secure-port=10268',
    '--leader-elect=true',
    '--v=2',
  ];
  const livenessProbe = {
    httpGet: { host: '127.0.0.1', port: 10268, path: '/healthz', scheme: 'HTTPS' },
    initialDelaySeconds: 30,
    timeoutSeconds: 5,
  };
  const volumeMounts = [
    CONFIG_MOUNT,
    { name: 'authorities', mountPath: '/etc/ssl', readOnly: true },
    { name: 'pki', mountPath: '/etc/pki', readOnly: true },
  ];
  return [
    ...account(controller, [
      EVENTS,
      LEASES,
      ['', 'nodes', `${READ} update patch delete`],
      ['', 'nodes/status services/status', 'update patch'],
      ['', 'services', `${READ} update patch`],
      ['', 'endpoints', READ],
      ['discovery.k8s.io', 'endpointslices', READ],
    ]),
    authenticationReader(controller),
    workload('DaemonSet', controller, {
      ...ON_CONTROL_PLANES,
      containers: [
        container('controller', image(controller), args, {
          command: ['cloud-controller-manager'],
          livenessProbe,
          volumeMounts,
        }),
      ],
      volumes: [
        { name: 'config', secret: { secretName: SECRETS['cloud-controller'] } },
        hostPath('authorities', '/etc/ssl'),
        hostPath('pki', '/etc/pki'),
      ],
    }),
    ...account(nodes, [EVENTS, ['', 'nodes', `${READ} update patch`], ['', 'nodes/status', 'patch']]),
    workload('DaemonSet', nodes, {
      ...EVERYWHERE,
      containers: [
        container('manager', image(nodes), ['--node-name=$(NODE_NAME)'], {
          command: ['cloud-node-manager'],
          env: [NODE_NAME],
        }),
      ],
    }),
  ];
}

function csiObjects({ context, settings: { spec } }: Layout): KubeObject[] {
  const [controller, nodes] = ['csi-azuredisk-controller', 'csi-azuredisk-node'];
  const images = minorOf(context.version) >= 34 ? CSI_IMAGES.newer : CSI_IMAGES.older;
  const sidecar = (name: keyof typeof images, ...args: string[]): object =>
    container(name, images[name], ['--csi-address=/csi/csi.sock', '--leader-election', ...args], {
      volumeMounts: [SOCKET_MOUNT],
    });
  const plugin = `/var/lib/kubelet/plugins/${DRIVER}`;
  const common = ['--endpoint=unix:///csi/csi.sock', '--cloud-config-secret-name='];
  const fromHost = {
    kubelet: '/var/lib/kubelet',
    devices: '/dev',
    scsi: '/sys/bus/scsi/devices',
    classes: '/sys/class',
  };
  const hostMounts = Object.entries(fromHost).map(([name, mountPath]) => ({
    name,
    mountPath,
    ...(name === 'kubelet' && { mountPropagation: 'Bidirectional' }),
  }));
  return [
    {
      apiVersion: 'storage.k8s.io/v1',
      kind: 'CSIDriver',
      metadata: { name: DRIVER },
      spec: { attachRequired: true, podInfoOnMount: false, fsGroupPolicy: 'File' },
    },
    ...account(controller, [
      EVENTS,
      LEASES,
      ['', 'persistentvolumes', `${READ} create update patch delete`],
      ['', 'persistentvolumeclaims persistentvolumeclaims/status', `${READ} update patch`],
      ['', 'nodes pods', READ],
      ['storage.k8s.io', 'storageclasses csinodes volumeattributesclasses', READ],
      ['storage.k8s.io', 'volumeattachments volumeattachments/status', `${READ} update patch`],
    ]),
    workload('DaemonSet', controller, {
      ...ON_CONTROL_PLANES,
      containers: [
        container('azuredisk', images.driver, [...common, '--allow-empty-cloud-config=false'], {
          env: [{ name: 'AZURE_CREDENTIAL_FILE', value: `${CONFIG_FOLDER}/${CONFIG_KEY}` }],
          volumeMounts: [SOCKET_MOUNT, CONFIG_MOUNT],
        }),
        // The claim's name goes into the disk's tags, from which `delete` lists what it keeps.
        sidecar('provisioner', '--extra-create-metadata', '--strict-topology', '--timeout=30s'),
        sidecar('attacher', '--timeout=20m'),
        sidecar('resizer', '--handle-volume-inuse-error=false', '--timeout=4m'),
      ],
      volumes: [
        { name: 'socket', emptyDir: {} },
        { name: 'config', secret: { secretName: SECRETS.csi } },
      ],
    }),
    ...account(nodes, [
      ['', 'nodes', 'get'],
      ['storage.k8s.io', 'csinodes volumeattachments', READ],
    ]),
    workload('DaemonSet', nodes, {
      ...EVERYWHERE,
      containers: [
        container(
          'azuredisk',
          images.driver,
          [...common, '--nodeid=$(NODE_NAME)', '--get-node-info-from-labels=true'],
          {
            env: [NODE_NAME],
            securityContext: { privileged: true },
            volumeMounts: [SOCKET_MOUNT, ...hostMounts],
          },
        ),
        container(
          'registrar',
          images.registrar,
          ['--csi-address=/csi/csi.sock', `--kubelet-registration-path=${plugin}/csi.sock`],
          {
            volumeMounts: [SOCKET_MOUNT, { name: 'registry', mountPath: '/registration' }],
          },
        ),
      ],
      volumes: [
        hostPath('socket', plugin),
        hostPath('registry', '/var/lib/kubelet/plugins_registry'),
        ...Object.entries(fromHost).map(([name, path]) => hostPath(name, path)),
      ],
    }),
    ...storageClass(spec.csi, {
      provisioner: DRIVER,
      name: 'azure-disk',
      parameters: { skuName: spec.csi?.diskType ?? 'StandardSSD_LRS' },
    }),
  ];
}

export function addonsOf(layout: Layout, readSite: (signal: AbortSignal) => Promise<Site>): CloudAddon[] {
  const addon = (name: CloudAddon['name'], objects: KubeObject[]): CloudAddon => ({
    name,
    objects,
    configuration: async (signal) => [await configSecret(layout, await readSite(signal), SECRETS[name])],
  });
  return [addon('cloud-controller', controllerObjects(layout)), addon('csi', csiObjects(layout))];
}
