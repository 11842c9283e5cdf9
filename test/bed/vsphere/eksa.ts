import { stringify } from 'yaml';
import { ENDPOINT } from './site.ts';
import { LOGIN, type SimulatedVcenter } from './vcenter.ts';

export const EKSA_LOGIN = {
  EKSA_VSPHERE_USERNAME: LOGIN.VSPHERE_USERNAME,
  EKSA_VSPHERE_PASSWORD: LOGIN.VSPHERE_PASSWORD,
};

export interface EksaShape {
  readonly name: string;
  readonly workers: number;
  /** On top of the fields of the cluster, the datacenter and the machines. */
  readonly cluster?: object;
  readonly datacenter?: object;
  readonly machines?: object;
}

/** An EKS Anywhere file with three etcd machines and two control planes, on Ubuntu. */
export function eksaFile(
  vcenter: SimulatedVcenter,
  { name, workers, cluster, datacenter, machines }: EksaShape,
): string {
  const object = (kind: string, suffix: string, spec: object) => ({
    apiVersion: 'anywhere.eks.amazonaws.com/v1alpha1',
    kind,
    metadata: { name: name + suffix },
    spec,
  });
  const ref = (suffix: string) => ({ kind: 'VSphereMachineConfig', name: name + suffix });
  const machine = (suffix: string, memoryMiB: number) =>
    object('VSphereMachineConfig', suffix, {
      osFamily: 'ubuntu',
      template: '/DC0/vm/cloud-image',
      datastore: '/DC0/datastore/LocalDS_0',
      folder: '/DC0/vm',
      resourcePool: '/DC0/host/DC0_C0/Resources',
      storagePolicyName: 'vSAN Default Storage Policy',
      numCPUs: 2,
      memoryMiB,
      diskGiB: 25,
      ...machines,
    });
  const documents = [
    object('Cluster', '', {
      kubernetesVersion: '1.34',
      clusterNetwork: {
        cniConfig: { cilium: {} },
        pods: { cidrBlocks: ['192.168.0.0/16'] },
        services: { cidrBlocks: ['10.96.0.0/12'] },
      },
      datacenterRef: { kind: 'VSphereDatacenterConfig', name },
      controlPlaneConfiguration: { count: 2, endpoint: { host: ENDPOINT }, machineGroupRef: ref('-cp') },
      externalEtcdConfiguration: { count: 3, machineGroupRef: ref('-etcd') },
      workerNodeGroupConfigurations: [{ name: 'md-0', count: workers, machineGroupRef: ref('') }],
      ...cluster,
    }),
    object('VSphereDatacenterConfig', '', {
      server: vcenter.server,
      thumbprint: vcenter.thumbprint,
      insecure: false,
      datacenter: 'DC0',
      network: '/DC0/network/VM Network',
      ...datacenter,
    }),
    machine('-cp', 8192),
    ...(cluster && 'externalEtcdConfiguration' in cluster ? [] : [machine('-etcd', 4096)]),
    machine('', 16_384),
  ];
  return documents.map((document) => stringify(document)).join('---\n');
}
