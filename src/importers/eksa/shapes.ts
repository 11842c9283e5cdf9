import type { Shape } from '../conform.ts';

// EKS Anywhere decodes the Cluster and the datacenters strictly, and all other kinds leniently. The shapes hold the
// fields of every release since v0.5.

const texts = (...names: string[]): Record<string, Shape> => Object.fromEntries(names.map((name) => [name, 'text']));

const object = (spec: Shape): Shape => ({
  ...texts('apiVersion', 'kind'),
  metadata: {
    ...texts('name', 'generateName', 'namespace', 'selfLink', 'uid', 'resourceVersion', 'generation', 'clusterName'),
    ...texts('creationTimestamp', 'deletionTimestamp', 'deletionGracePeriodSeconds'),
    labels: { '*': 'text' },
    annotations: { '*': 'text' },
    ownerReferences: 'any',
    finalizers: 'any',
    managedFields: 'any',
  },
  spec,
  status: 'any',
});

/** No field, but EKS Anywhere's own test files have it, and users copy from those. It gets a warning instead. */
const SLIP: Shape = 'any';

const ref = texts('kind', 'name');
const machineHealthCheck = texts('nodeStartupTimeout', 'unhealthyMachineTimeout', 'maxUnhealthy');
const resources = texts('cpu', 'memory');

const group: Record<string, Shape> = {
  count: 'integer',
  machineGroupRef: ref,
  taints: [texts('key', 'value', 'effect', 'timeAdded')],
  labels: { '*': 'text' },
  machineHealthCheck,
  kubeletConfiguration: { '*': 'any' },
};

const clusterNetwork: Shape = {
  pods: { cidrBlocks: ['text'] },
  services: { cidrBlocks: ['text'] },
  cni: 'text',
  cniConfig: {
    cilium: {
      ...texts('policyEnforcementMode', 'egressMasqueradeInterfaces', 'routingMode'),
      ...texts('ipv4NativeRoutingCIDR', 'ipv6NativeRoutingCIDR'),
      skipUpgrade: 'boolean',
      cniExclusive: 'boolean',
      helmValues: { '*': 'any' },
    },
    kindnetd: {},
  },
  dns: { resolvConf: { path: 'text' } },
  nodes: { cidrMaskSize: 'integer' },
  node: SLIP,
};

export const CLUSTER: Shape = object({
  ...texts('kubernetesVersion', 'eksaVersion', 'licenseToken', 'overrideClusterSpecFile'),
  controlPlaneConfiguration: {
    ...group,
    endpoint: { host: 'text' },
    upgradeRolloutStrategy: { type: 'text', rollingUpdate: { maxSurge: 'integer', maxUnavailable: SLIP } },
    skipLoadBalancerDeployment: 'boolean',
    certSans: ['text'],
    apiServerExtraArgs: { '*': 'text' },
    auditPolicyContent: 'text',
    skipAdmissionForSystemResources: 'boolean',
  },
  workerNodeGroupConfigurations: [
    {
      ...group,
      ...texts('name', 'kubernetesVersion'),
      autoscalingConfiguration: { minCount: 'integer', maxCount: 'integer' },
      upgradeRolloutStrategy: { type: 'text', rollingUpdate: { maxSurge: 'integer', maxUnavailable: 'integer' } },
      failureDomains: ['text'],
    },
  ],
  externalEtcdConfiguration: { count: 'integer', machineGroupRef: ref },
  datacenterRef: ref,
  identityProviderRefs: [ref],
  gitOpsRef: ref,
  clusterNetwork,
  proxyConfiguration: { ...texts('httpProxy', 'httpsProxy'), noProxy: ['text'] },
  registryMirrorConfiguration: {
    ...texts('endpoint', 'port', 'caCertContent'),
    ociNamespaces: [texts('registry', 'namespace')],
    authenticate: 'boolean',
    insecureSkipVerify: 'boolean',
  },
  managementCluster: { name: 'text' },
  podIamConfig: { serviceAccountIssuer: 'text' },
  packages: {
    disable: 'boolean',
    controller: {
      ...texts('repository', 'tag', 'digest'),
      disableWebhooks: 'boolean',
      env: ['text'],
      resources: { requests: resources, limits: resources },
    },
    cronjob: { ...texts('repository', 'tag', 'digest'), disable: 'boolean' },
  },
  bundlesRef: texts('apiVersion', 'name', 'namespace'),
  machineHealthCheck,
  etcdEncryption: [
    { providers: [{ kms: texts('cachesize', 'name', 'socketListenAddress', 'timeout') }], resources: ['text'] },
  ],
});

export const VSPHERE_DATACENTER: Shape = object({
  ...texts('datacenter', 'network', 'server', 'thumbprint'),
  insecure: 'boolean',
  disableCSI: 'boolean',
  failureDomains: [texts('name', 'computeCluster', 'resourcePool', 'datastore', 'folder', 'network')],
});

export const TINKERBELL_DATACENTER: Shape = object({
  ...texts('tinkerbellIP', 'osImageURL', 'hookImagesURLPath', 'loadBalancerInterface', 'hookIsoURL'),
  ...texts('tinkerbellCertURL', 'tinkerbellGRPCAuth', 'tinkerbellPBnJGRPCAuth', 'tinkerbellHegelURL'),
  skipLoadBalancerDeployment: 'boolean',
  isoBoot: 'boolean',
});
