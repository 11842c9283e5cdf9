import { API_VERSION } from '../../importers/eksa/objects.ts';

interface Sample {
  readonly prefix: string;
  readonly counts: { readonly controlPlane: number; readonly etcd?: number; readonly workers: number };
  readonly datacenter: object;
  machine?(role: string): object;
}

const users = (name: string): object[] => [{ name, sshAuthorizedKeys: [''] }];

/** The sizes and names are those of EKS Anywhere's own samples, which scripts go on to edit. */
export const SAMPLES: ReadonlyMap<string, Sample> = new Map<string, Sample>([
  ['docker', { prefix: 'Docker', counts: { controlPlane: 1, etcd: 1, workers: 1 }, datacenter: {} }],
  [
    'vsphere',
    {
      prefix: 'VSphere',
      counts: { controlPlane: 2, etcd: 3, workers: 2 },
      datacenter: { datacenter: '', insecure: false, network: '', server: '', thumbprint: '' },
      machine: () => ({
        datastore: '',
        diskGiB: 25,
        folder: '',
        memoryMiB: 8192,
        numCPUs: 2,
        osFamily: 'ubuntu',
        resourcePool: '',
        template: '',
        users: users('capv'),
      }),
    },
  ],
  [
    'tinkerbell',
    {
      prefix: 'Tinkerbell',
      counts: { controlPlane: 1, workers: 1 },
      datacenter: { tinkerbellIP: '', osImageURL: '' },
      machine: (role) => ({ hardwareSelector: { type: role }, osFamily: 'ubuntu', users: users('ec2-user') }),
    },
  ],
]);

export function sampleOf(
  name: string,
  kubernetesVersion: string,
  { prefix, counts, datacenter, machine }: Sample,
): object[] {
  const object = (kind: string, own: string, spec: object): object => ({
    apiVersion: API_VERSION,
    kind,
    metadata: { name: own },
    spec,
  });
  const [datacenterKind, machineKind] = [`${prefix}DatacenterConfig`, `${prefix}MachineConfig`];
  const nameOf = (role: string): string => (role === 'worker' ? name : `${name}-${role}`);
  const group = (role: string, count: number): object => ({
    count,
    ...(machine && { machineGroupRef: { kind: machineKind, name: nameOf(role) } }),
  });
  const roles = ['cp', 'worker', ...(counts.etcd ? ['etcd'] : [])];
  return [
    object('Cluster', name, {
      clusterNetwork: {
        cniConfig: { cilium: {} },
        pods: { cidrBlocks: ['192.168.0.0/16'] },
        services: { cidrBlocks: ['10.96.0.0/12'] },
      },
      controlPlaneConfiguration: { ...group('cp', counts.controlPlane), ...(machine && { endpoint: { host: '' } }) },
      datacenterRef: { kind: datacenterKind, name },
      ...(counts.etcd && { externalEtcdConfiguration: group('etcd', counts.etcd) }),
      kubernetesVersion,
      managementCluster: { name },
      workerNodeGroupConfigurations: [{ ...group('worker', counts.workers), name: 'md-0' }],
    }),
    object(datacenterKind, name, datacenter),
    ...roles.flatMap((role) => (machine ? [object(machineKind, nameOf(role), machine(role))] : [])),
  ];
}
