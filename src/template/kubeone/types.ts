/** `[x]` is a list of x, and the key `*` stands for any key. */
export type Type = 'text' | 'integer' | 'boolean' | 'any' | readonly [Type] | Fields;
export type Fields = { readonly [key: string]: Type };

/** The last digit of v1beta1, v1beta2 or v1beta3. */
export type Version = 1 | 2 | 3;

const all =
  (type: Type) =>
  (names: string): Fields =>
    Object.fromEntries(names.split(' ').map((name) => [name, type]));
export const texts: (names: string) => Fields = all('text');
export const integers: (names: string) => Fields = all('integer');
export const lists: (names: string) => Fields = all(['text']);
export const maps: (names: string) => Fields = all({ '*': 'text' });
const [booleans, empties] = [all('boolean'), all({})];

const taints: Type = [texts('key value effect timeAdded')];
const toggle = booleans('enable');
const configured = (config: Fields): Fields => ({ ...toggle, config });
const balanced = (loadBalancer: Fields): Fields => ({ controlPlane: { loadBalancer } });

export const REGISTRIES: Fields = {
  '*': {
    ...lists('mirrors'),
    ...booleans('overridePath'),
    tlsConfig: booleans('insecureSkipVerify'),
    auth: texts('username password auth identityToken'),
  },
};

export const WORKER_SET: Fields = {
  name: 'text',
  replicas: 'integer',
  providerSpec: {
    cloudProviderSpec: 'any',
    operatingSystemSpec: 'any',
    ...maps('annotations machineAnnotations nodeAnnotations machineObjectAnnotations labels'),
    ...texts('operatingSystem overwriteCloudConfig'),
    ...lists('sshPublicKeys'),
    taints,
    network: { ...texts('cidr gateway ipFamily'), dns: lists('servers') },
  },
};

const nodeSet: Fields = {
  ...texts('name operatingSystem'),
  ...integers('replicas generation'),
  nodeSettings: { ...maps('labels annotations'), taints },
  operatingSystemSpec: booleans('distUpgradeOnBoot'),
  ssh: {
    ...lists('publicKeys'),
    ...integers('port bastionPort'),
    ...texts('username privateKeyFile certFile hostPublicKey agentSocket bastion bastionUser bastionHostPublicKey'),
  },
  cloudProviderSpec: 'any',
};

const helmRelease: Fields = {
  ...texts('chart repoURL chartURL version releaseName namespace timeout'),
  ...booleans('wait insecure'),
  values: [{ valuesFile: 'text', inline: 'any' }],
  auth: texts('username password'),
};

const webhookAuditLog = configured({
  ...texts('policyFilePath configFilePath initialBackOff mode version'),
  batch: {
    ...integers('bufferSize maxSize'),
    maxWait: 'text',
    throttle: { disable: 'boolean', burst: 'integer', QPS: 'text' },
  },
  truncate: { ...toggle, ...integers('maxBatchSize maxEventSize') },
});

const component: Fields = { ...maps('flags'), featureGates: { '*': 'boolean' } };

/** The fields of a KubeOneCluster. */
export function manifestType(version: Version): Fields {
  const since = (first: Version, fields: Fields): Fields => (version >= first ? fields : {});
  const until = (last: Version, fields: Fields): Fields => (version <= last ? fields : {});
  const kubelet: Fields = {
    ...maps('systemReserved kubeReserved evictionHard'),
    ...integers('maxPods imageGCHighThresholdPercent imageGCLowThresholdPercent'),
    ...texts('imageMinimumGCAge imageMaximumGCAge'),
    ...since(3, integers('podPidsLimit')),
  };
  const host: Fields = {
    ...texts('publicAddress privateAddress sshUsername sshPrivateKeyFile sshAgentSocket bastion bastionUser hostname'),
    ...integers('sshPort bastionPort'),
    isLeader: 'boolean',
    taints,
    ...since(2, {
      ...texts('sshCertFile sshHostPublicKey bastionHostPublicKey bastionPrivateKeyFile operatingSystem'),
      ...lists('ipv6Addresses'),
      ...maps('labels annotations'),
      kubelet,
    }),
  };
  const addon: Fields = {
    name: 'text',
    ...maps('params'),
    delete: 'boolean',
    ...since(2, booleans('disableTemplating')),
  };
  return {
    ...texts('apiVersion kind name caBundle'),
    controlPlane: { hosts: [host], ...since(2, { nodeSets: [nodeSet] }) },
    staticWorkers: { hosts: [host] },
    dynamicWorkers: [WORKER_SET],
    apiEndpoint: { host: 'text', port: 'integer', ...lists('alternativeNames') },
    versions: texts('kubernetes'),
    cloudProvider: {
      external: 'boolean',
      ...texts('cloudConfig csiConfig'),
      ...empties('aws azure digitalocean gce vsphere none'),
      hetzner: {
        networkID: 'text',
        ...since(2, balanced({ ...texts('name type location'), publicIP: 'boolean', ...maps('labels') })),
      },
      openstack: since(2, balanced(texts('name poolID'))),
      ...until(1, empties('packet')),
      ...since(2, {
        disableBundledCSIDrivers: 'boolean',
        secretProviderClassName: 'text',
        ...empties('nutanix equinixmetal'),
        vmwareCloudDirector: texts('vApp storageProfile'),
        kubevirt: {
          infraNamespace: 'text',
          ...booleans('zoneAndRegionEnabled loadBalancerEnabled'),
          ...balanced({ ...texts('name serviceType'), ...maps('annotations') }),
        },
      }),
    },
    containerRuntime: {
      ...until(2, { docker: since(2, lists('registryMirrors')) }),
      containerd: since(2, {
        registries: REGISTRIES,
        deviceOwnershipFromSecurityContext: 'boolean',
        sandboxImage: 'text',
      }),
    },
    clusterNetwork: {
      ...texts('podSubnet serviceSubnet serviceDomainName nodePortRange'),
      ...since(2, texts('podSubnetIPv6 serviceSubnetIPv6 ipFamily')),
      ...since(2, integers('nodeCIDRMaskSizeIPv4 nodeCIDRMaskSizeIPv6')),
      cni: {
        canal: integers('mtu'),
        cilium: {
          kubeProxyReplacement: version === 3 ? 'boolean' : 'text',
          enableHubble: 'boolean',
          ...since(2, booleans('enableL2Announcements enableGatewayAPI enableLocalRedirectPolicy')),
        },
        weaveNet: booleans('encrypted'),
        external: {},
      },
      kubeProxy: {
        skipInstallation: 'boolean',
        iptables: {},
        ipvs: {
          ...texts('scheduler tcpTimeout tcpFinTimeout udpTimeout'),
          ...lists('excludeCIDRs'),
          strictARP: 'boolean',
        },
      },
    },
    proxy: texts('http https noProxy'),
    machineController: booleans('deploy'),
    features: {
      podNodeSelector: configured(texts('configFilePath')),
      staticAuditLog: configured({
        ...texts('policyFilePath logPath'),
        ...integers('logMaxAge logMaxBackup logMaxSize'),
      }),
      dynamicAuditLog: toggle,
      metricsServer: toggle,
      openidConnect: configured({
        ...texts('issuerUrl clientId usernameClaim usernamePrefix groupsClaim groupsPrefix'),
        ...texts('requiredClaim signingAlgs caFile'),
      }),
      encryptionProviders: { ...toggle, customEncryptionConfiguration: 'text' },
      ...until(1, { podPresets: toggle }),
      ...until(2, { podSecurityPolicy: toggle }),
      ...since(2, {
        coreDNS: { replicas: 'integer', deployPodDisruptionBudget: 'boolean', imageRepository: 'text' },
        alwaysPullImages: toggle,
        eventRateLimit: configured(texts('configFilePath')),
        nodeLocalDNS: booleans('deploy'),
      }),
      ...since(3, { webhookAuditLog }),
    },
    addons: {
      path: 'text',
      addons: [version === 3 ? { addon, helmRelease } : addon],
      ...until(2, { ...toggle, ...maps('globalParams') }),
    },
    systemPackages: booleans('configureRepositories'),
    registryConfiguration: { overwriteRegistry: 'text', insecureRegistry: 'boolean' },
    ...until(1, {
      assetConfiguration: {
        ...all(texts('imageRepository imageTag'))('kubernetes pause coreDNS etcd metricsServer'),
        ...all(texts('url'))('cni nodeBinaries kubectl'),
      },
    }),
    ...since(2, {
      kubeletConfig: kubelet,
      operatingSystemManager: booleans('deploy enableNonRootDeviceOwnership'),
      certificateAuthority: texts('bundle file certificateValidityPeriod caCertificateValidityPeriod'),
      loggingConfig: { containerLogMaxSize: 'text', containerLogMaxFiles: 'integer' },
      tlsCipherSuites: lists('apiServer etcd kubelet'),
      controlPlaneComponents: {
        ...all(component)('apiServer controllerManager scheduler'),
        etcd: { quotaBackendBytes: 'text', ...texts('autoCompactionRetention autoCompactionMode') },
      },
      ...until(2, { helmReleases: [helmRelease] }),
    }),
  };
}

/** The keys under `cloudProvider` that each choose one. */
export const CLOUDS: readonly string[] =
  'aws azure digitalocean gce hetzner kubevirt nutanix openstack equinixmetal packet vmwareCloudDirector vsphere none'.split(
    ' ',
  );
