import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { edited, load, object, PASSWORD, VSPHERE } from '../../../test/fixtures/capi/edit.ts';

const CONFIG = 'KubeadmControlPlane.spec.kubeadmConfigSpec';
const WORKER = 'KubeadmConfigTemplate.spec.template.spec';
const specOf = async (...edit: Parameters<typeof edited>) => (await load(edited(...edit))).cluster.spec;

test("a cluster is carried over without its template's boilerplate", async () => {
  const { cluster, warnings, blockers } = await load(VSPHERE);
  expect(cluster.spec).toMatchObject({
    kubernetes: { version: '1.34.1', apiServer: { extraArgs: { 'event-ttl': '2h' } } },
    provider: { vsphere: { server: 'vcenter.example.com', datacenter: 'east', password: { env: 'VSPHERE_PASSWORD' } } },
    endpoint: { host: '192.0.2.10', type: 'floating', interface: 'eth1' },
    controlPlane: {
      count: 3,
      machine: { image: 'ubuntu-2404', cloneMode: 'full', cpus: 4, networks: [{ name: 'servers' }] },
      os: { family: 'ubuntu', users: [{ name: 'ops', sudo: true, sshAuthorizedKeys: ['ssh-ed25519 AAAAexample'] }] },
      files: [],
      commands: { before: ['touch /etc/ready'] },
      rollout: { strategy: 'replace', drainTimeout: '2m0s' },
    },
    workers: [
      {
        name: 'md-0',
        count: 6,
        labels: { tier: 'web' },
        taints: [{ key: 'web', value: 'yes', effect: 'NoSchedule' }],
        rollout: { maxSurge: 2, maxUnavailable: 1 },
      },
    ],
    network: { plugin: 'builtin', pods: ['10.200.0.0/16'] },
  });
  expect(cluster.spec.controlPlane.kubelet.extraArgs).toEqual({});
  expect([warnings.map(({ message }) => message), blockers]).toEqual([[expect.stringContaining('no pod network')], []]);
});

test.each([
  ['a BOM and CRLF', `\uFEFF${VSPHERE.replaceAll('\n', '\r\n')}`],
  ['UTF-16', Buffer.from(`\uFEFF${VSPHERE}`, 'utf16le')],
  ['the objects backwards', VSPHERE.split('---\n').toReversed().join('---\n---\n')],
  [
    'the fields of v1alpha3',
    edited({
      'Cluster.apiVersion': 'cluster.x-k8s.io/v1alpha3',
      'KubeadmControlPlane.spec.machineTemplate': undefined,
      'KubeadmControlPlane.spec.nodeDrainTimeout': '2m0s',
      'KubeadmControlPlane.spec.infrastructureTemplate': { kind: 'VSphereMachineTemplate', name: 'shop' },
    }),
  ],
  [
    'the fields of v1beta2',
    edited({
      [`${CONFIG}.clusterConfiguration.apiServer.extraArgs`]: [{ name: 'event-ttl', value: '2h' }],
      'MachineDeployment.spec.strategy': undefined,
      'MachineDeployment.spec.rollout.strategy.rollingUpdate': { maxSurge: 2, maxUnavailable: 1 },
    }),
  ],
])('a file with %s reads the same', async (_, bytes) => {
  expect((await load(bytes)).cluster).toEqual((await load(VSPHERE)).cluster);
});

test.each<[string, unknown, string]>([
  ['Cluster.metadata.name', 'Shop', 'lower-case'],
  ['Cluster.spec.clusterNetwork.pods.cidrBlocks', ['10.0.0.0'], 'not an address range'],
  ['KubeadmControlPlane.spec.replicas', 2, 'even number'],
  ['KubeadmControlPlane.spec.replicas', 'two', 'whole number'],
  ['KubeadmControlPlane.spec.replcas', 3, 'unknown field'],
  ['KubeadmControlPlane.spec.version', 'v1.34', 'semantic version'],
  ['KubeadmControlPlane.spec.rolloutStrategy.rollingUpdate.maxSurge', 2, '0 or 1'],
  [`${WORKER}.files`, [{ path: '/a' }, { path: '/a' }], 'earlier file'],
  [`${WORKER}.files`, [{ path: '/a', content: 'a', contentFrom: { secret: { name: 'a', key: 'a' } } }], 'both content'],
  ['MachineDeployment.spec.template.spec.clusterName', 'other', 'same as spec.clusterName'],
  ['MachineDeployment.spec.selector.matchLabels', { pool: 'a' }, 'match spec.selector'],
  ['MachineDeployment.spec.template.spec.bootstrap', {}, 'configRef or dataSecretName'],
  ['MachineDeployment.spec.strategy.rollingUpdate', { maxSurge: 0 }, 'both maxSurge'],
  ['VSphereMachineTemplate.spec.template.spec.network.devices', [{ ipAddrs: ['192.0.2.5/24'] }], 'in a template'],
])('Cluster API rejects %s: %j', async (where, value, words) => {
  const { findings } = await load(edited({ [where]: value })).catch((error) => error);
  expect(findings).toMatchObject([{ message: expect.stringContaining(words) }]);
});

test("a refusal has the line of the user's file, also below a variable of several lines", async () => {
  const text = `# \${NOTE}\n${VSPHERE.replace('replicas: 3', 'replicas: 4')}`;
  const { findings } = await load(text, { env: { NOTE: 'a\n# b', VSPHERE_PASSWORD: 'a' } }).catch((error) => error);
  expect(findings).toMatchObject([{ location: { line: text.split('\n').indexOf('  replicas: 4') + 1 } }]);
});

test.each<[string, unknown, string]>([
  [`${CONFIG}.clusterConfiguration.etcd.external.endpoints`, ['https://192.0.2.1:2379'], 'LOSS_OF_SHAPE'],
  [`${CONFIG}.clusterConfiguration.apiServer.extraArgs.client-ca-file`, '/a', 'LOSS_OF_SECURITY'],
  [`${WORKER}.preKubeadmCommands`, ['echo {{ ds.meta_data.zone }} >/zone'], 'LOSS_OF_SHAPE'],
  [`${WORKER}.preKubeadmCommands`, ['systemctl restart containerd'], 'LOSS_OF_SHAPE'],
  [`${WORKER}.postKubeadmCommands`, ['enrol --password ${VSPHERE_PASSWORD}'], 'LOSS_OF_SHAPE'],
  [`${WORKER}.files`, [{ path: '/etc/hosts', content: 'a', append: true }], 'LOSS_OF_SHAPE'],
  [
    `${CONFIG}.preKubeadmCommands`,
    ['harden\nsed -i s/admin.conf/a/ /etc/kubernetes/manifests/kube-vip.yaml'],
    'LOSS_OF_SHAPE',
  ],
  [`${CONFIG}.clusterConfiguration.controlPlaneEndpoint`, 'api.example.com:6443', 'LOSS_OF_SHAPE'],
  [`${WORKER}.mounts`, [['/dev/sdb', '/data']], 'LOSS_OF_SHAPE'],
  ['MachineDeployment.spec.template.spec.version', 'v1.33.1', 'LOSS_OF_SHAPE'],
  ['MachineDeployment.spec.template.spec.bootstrap.configRef.name', 'other', 'OBJECT_MISSING'],
  ['VSphereMachineTemplate.spec.template.spec.cryptoKeyID', 'a', 'LOSS_OF_SECURITY'],
])('%s: %j blocks with %s', async (where, value, code) => {
  const loaded = await load(edited({ [where]: value }));
  expect(loaded.blockers).toMatchObject([{ code }]);
  expect(JSON.stringify(loaded)).not.toContain(PASSWORD);
});

test('an unread field and an object that nothing refers to are named', async () => {
  const stray = object('v1', 'ConfigMap', 'stray', { data: { a: 'b' } });
  const { warnings } = await load(edited({ 'VSphereMachineTemplate.spec.template.spec.nestedHV': true }, stray));
  expect(warnings.filter(({ code }) => code === 'FIELD_DROPPED').map(({ message }) => message)).toEqual([
    expect.stringContaining('nestedHV of VSphereMachineTemplate/shop'),
    expect.stringContaining('ConfigMap/stray'),
  ]);
});

test('files are decoded, and those with secrets become references', async () => {
  const files = [
    { path: '/a', permissions: '600', encoding: 'gzip+base64', content: gzipSync('{{ as is }}').toString('base64') },
    { path: '/b', contentFrom: { secret: { name: 'login', key: 'password' } } },
    { path: '/c.conf', content: 'password = ${VSPHERE_PASSWORD}' },
  ];
  const loaded = await load(edited({ [`${WORKER}.files`]: files }));
  expect(loaded.cluster.spec.workers[0]?.files).toMatchObject([
    { mode: '0600', content: '{{ as is }}' },
    { secret: { env: 'LOGIN_PASSWORD' } },
    { secret: { env: 'FILE_C_CONF' } },
  ]);
  expect(JSON.stringify(loaded)).not.toContain(PASSWORD);
});

test('of the commands that name kube-vip, only those for its static pod are left out', async () => {
  const commands = [
    'sed -i s/super-admin.conf/admin.conf/ /etc/kubernetes/manifests/kube-vip.yaml',
    'kubectl apply -f kube-vip-cloud-controller.yaml',
  ];
  const { controlPlane } = await specOf({ [`${CONFIG}.postKubeadmCommands`]: commands });
  expect(controlPlane.commands.after).toEqual(commands.slice(1));
});

test('commands that share a shell stay in one', async () => {
  const { workers } = await specOf({ [`${WORKER}.postKubeadmCommands`]: ['cd /opt', './setup'] });
  expect(workers[0]?.commands.after).toEqual(['cd /opt\n./setup']);
});

test("the file's own audit log and encryption take the place of Slipway's", async () => {
  const extraArgs = { 'audit-policy-file': '/p', 'encryption-provider-config': '/e' };
  const { cluster, blockers } = await load(edited({ [`${CONFIG}.clusterConfiguration.apiServer`]: { extraArgs } }));
  expect(cluster.spec.kubernetes).toMatchObject({
    apiServer: { extraArgs },
    audit: { enabled: false },
    encryptSecrets: false,
  });
  expect(blockers).toEqual([]);
});

test('an endpoint that kube-vip does not hold is a load balancer of your own', async () => {
  expect((await specOf({ [`${CONFIG}.files`]: undefined })).endpoint).toMatchObject({ type: 'external' });
});

const clusterSelector = { matchLabels: { 'cluster.x-k8s.io/cluster-name': 'shop' } };
const resourceSet = (kind: string, ...names: string[]) =>
  object('addons.cluster.x-k8s.io/v1beta1', 'ClusterResourceSet', 'set', {
    spec: { clusterSelector, resources: names.map((name) => ({ kind, name })) },
  });

test("a resource set's pod network and manifests become add-ons, but not the provider's own", async () => {
  const data = {
    net: 'image: quay.io/calico/node',
    cpi: 'image: a/cloud-provider-vsphere',
    gold: 'provisioner: csi.vsphere.vmware.com',
  };
  const maps = Object.entries(data).map(([name, text]) => object('v1', 'ConfigMap', name, { data: { text } }));
  const { addons, network } = await specOf({}, resourceSet('ConfigMap', ...Object.keys(data)), ...maps);
  expect(network.plugin).toBe('calico');
  expect(addons).toMatchObject([{ name: 'calico', content: `${data.net}\n` }, { name: 'gold' }]);
});

test("a resource set's Secret is not printed, and a network that is missing still enforces", async () => {
  const secret = object('v1', 'Secret', 'app', { stringData: { text: 'a: ${VSPHERE_PASSWORD}' } });
  const loaded = await load(edited({}, resourceSet('Secret', 'app', 'cilium'), secret));
  expect(loaded.blockers?.map(({ code }) => code)).toEqual(['LOSS_OF_SHAPE', 'LOSS_OF_SHAPE']);
  expect(loaded.cluster.spec.network.plugin).toBe('cilium');
  expect(JSON.stringify(loaded)).not.toContain(PASSWORD);
});

test("a HelmChartProxy's values are rendered", async () => {
  const valuesTemplate = 'pods: {{ index .Cluster.spec.clusterNetwork.pods.cidrBlocks 0 }}';
  const spec = { clusterSelector, chartName: 'app', repoURL: 'https://example.com/charts', valuesTemplate };
  const { addons } = await specOf({}, object('addons.cluster.x-k8s.io/v1alpha1', 'HelmChartProxy', 'app', { spec }));
  expect(addons).toMatchObject([{ name: 'app', chart: 'app', values: { pods: '10.200.0.0/16' } }]);
});

test('a health check becomes spec.repair', async () => {
  const unhealthyConditions = [{ type: 'Ready', status: 'False', timeout: '3m' }];
  const spec = { clusterName: 'shop', maxUnhealthy: '40%', nodeStartupTimeout: '20m', unhealthyConditions };
  const { repair } = await specOf({}, object('cluster.x-k8s.io/v1beta1', 'MachineHealthCheck', 'a', { spec }));
  expect(repair).toEqual({ enabled: true, unhealthyTimeout: '3m', startupTimeout: '20m', maxUnhealthy: '40%' });
});
