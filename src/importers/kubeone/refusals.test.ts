import { expect, test } from 'vitest';
import { type Files, loadManifest } from '../../../test/bed/kubeone.ts';
import type { Finding } from '../../model/finding.ts';

const refusals = (fields: object, files?: Files): Promise<Finding[]> =>
  loadManifest(fields, files).then(
    () => [],
    (error) => error.findings,
  );

const host = (fields: object) => ({ controlPlane: { hosts: [{ publicAddress: '192.0.2.11', ...fields }] } });
const network = (clusterNetwork: object) => ({ clusterNetwork });
const release = (fields: object) => ({
  helmReleases: [{ chart: 'a', repoURL: 'https://example.com', namespace: 'a', ...fields }],
});
const openstack = { cloudProvider: { openstack: {}, cloudConfig: '[Global]' } };
const output = (control_plane: object) => ({ 'tf.json': { kubeone_hosts: { value: { control_plane } } } });

test.each<[string, object, Files?]>([
  ['not supported', { apiVersion: 'kubeone.io/v1alpha1' }],
  ['must be KubeOneCluster', { kind: 'Cluster' }],
  ['metadata is an unknown field', { metadata: { name: 'a' } }],
  ['helmReleases is an unknown field', { apiVersion: 'kubeone.io/v1beta1', ...release({}) }],
  ['apiEndpoint.host is a required field', { apiVersion: 'kubeone.k8c.io/v1beta3' }],
  ['lower-case DNS name', { name: 'My_Shop' }],
  ['not a semver string', { versions: { kubernetes: 'latest' } }],
  ['EKS-D', { versions: { kubernetes: '1.30.1-eks-1-30-1' } }],
  ['only one provider', { cloudProvider: { aws: {}, none: {} } }],
  ['only one provider', {}, output({ cloud_provider: 'hetzner' })],
  ['must specify a provider', { cloudProvider: {} }, output({})],
  ['at least one host', { controlPlane: {} }, output({})],
  ['ssh_usr is an unknown field', {}, output({ ssh_usr: 'a' })],
  ['is empty', {}, { 'tf.json': '' }],
  ['required for the azure provider', { cloudProvider: { azure: {} } }, { 'credentials.yaml': 'A: b' }],
  ['in the credentials file too', openstack, { 'credentials.yaml': 'cloudConfig: x' }],
  ['only for vSphere', { cloudProvider: { none: {}, csiConfig: 'x' } }],
  ['not supported for VMware Cloud Director', { cloudProvider: { vmwareCloudDirector: {}, external: true } }],
  ['requires a cloud provider', { machineController: { deploy: true } }],
  ['machine-controller is not deployed', { dynamicWorkers: [{ name: 'a', replicas: 1 }] }],
  ['replicas must be specified', { ...openstack, dynamicWorkers: [{ name: 'a' }] }],
  ['no public or private address', { controlPlane: { hosts: [{ hostname: 'a' }] } }],
  ['must be a whole number', host({ sshPort: 'ssh' })],
  ['invalid operating system', host({ operatingSystem: 'plan9' })],
  ['not a public key in base64', host({ sshHostPublicKey: 'ssh-ed25519 AAAA' })],
  [
    'forbidden for Kubernetes 1.25',
    host({ taints: [{ key: 'node-role.kubernetes.io/master', effect: 'NoSchedule' }] }),
  ],
  ['cannot have a value', host({ labels: { 'old-': 'x' } })],
  ['maxPods must be a positive number', host({ kubelet: { maxPods: 0 } })],
  [
    'only one leader',
    { controlPlane: { hosts: ['a', 'b', 'c'].map((publicAddress) => ({ publicAddress, isLeader: true })) } },
  ],
  ['already used for a control-plane node', { staticWorkers: { hosts: [{ privateAddress: '192.0.2.11' }] } }],
  ['duplicate', { apiEndpoint: { alternativeNames: ['a', 'a'] } }],
  ['valid IPv4 subnet', network({ podSubnet: 'fd00::/48' })],
  ['no longer than', network({ podSubnet: '10.0.0.0/24' })],
  ['family that is not supported', network({ ipFamily: 'IPv6' })],
  ['no IPv6 address', network({ ipFamily: 'IPv4+IPv6' })],
  ['only one of iptables and ipvs', network({ kubeProxy: { ipvs: {}, iptables: {} } })],
  ['second plugin', network({ cni: { canal: {}, cilium: {} } })],
  ['must specify a plugin', network({ cni: {} })],
  ['with kube-proxy enabled', network({ cni: { cilium: { kubeProxyReplacement: 'strict' } } })],
  ['policyFilePath is a required field', { features: { staticAuditLog: { enable: true } } }],
  ['issuerUrl is a required field', { features: { openidConnect: { enable: true } } }],
  ['cannot be parsed as a CA bundle', { caBundle: 'nonsense' }],
  ['requires overwriteRegistry', { registryConfiguration: { insecureRegistry: true } }],
  ['not a valid registry name', { containerRuntime: { containerd: { registries: { _default: {} } } } }],
  ['feature-gates', { controlPlaneComponents: { scheduler: { flags: { 'feature-gates': 'A=true' } } } }],
  ['at least 2 GiB', { controlPlaneComponents: { etcd: { quotaBackendBytes: 1000 } } }],
  ['namespace is a required field', release({ namespace: '' })],
  ['both a username and a password', release({ auth: { username: 'a' } })],
  [
    'addonParams too',
    { addons: { path: '.', addons: [{ name: 'a', params: { b: 'c' } }] } },
    { 'a/a.yaml': '{{ 1 }}', 'credentials.yaml': { addonParams: 'a: {b: d}' } },
  ],
])('what KubeOne rejects is rejected: %s', async (words, fields, files) => {
  expect((await refusals(fields, files)).map(({ message }) => message).join('\n')).toContain(words);
});

test('all faults come at once, each at its own file and line', async () => {
  const manifest = 'apiVersion: kubeone.k8c.io/v1beta2\nkind: KubeOneCluster\nversions: {kubernetes: new}\nnmae: a\n';
  const found = await refusals(
    {},
    { 'kubeone.yaml': manifest, ...output({ cloud_provider: 'none', private_address: ['a'], ssh_port: 'x' }) },
  );
  expect(found.map(({ location }) => `${location?.file.split('/').at(-1)}:${location?.line}`).sort()).toEqual([
    'kubeone.yaml:3',
    'kubeone.yaml:4',
    'tf.json:9',
  ]);
});

test.each(['A: "s3cret\nB: b', 'A: {s3cret', 's3cret', 'A: *s3cret', 'A: [s3cret]', 'registriesAuth: "{s3cret"'])(
  'a fault in the credentials %j is told without them',
  async (text) => {
    const found = await refusals({}, { 'credentials.yaml': text });
    expect(found[0]?.location?.file).toContain('credentials.yaml');
    expect(JSON.stringify(found)).not.toContain('s3cret');
  },
);
