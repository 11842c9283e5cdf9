import { join, resolve } from 'node:path';
import { describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { loadManifest } from '../../../test/bed/kubeone.ts';
import { createAuthority } from '../../kubeadm/pki.ts';
import { loadSpec } from '../../operations/load-spec.ts';
import { readSecret } from '../../operations/secrets.ts';
import { parseSpec } from '../../spec/load.ts';

const SITE = resolve('test/fixtures/kubeone');
const KEY = Buffer.concat([Buffer.from('\0\0\0\vssh-ed25519\0\0\0 '), Buffer.alloc(32, 7)]).toString('base64');
const openstack = { cloudProvider: { openstack: {}, cloudConfig: '[Global]\nregion = "north"\npassword=s3cret' } };

test('a whole site converts with no warning and no secret, to a spec that stands by itself', async () => {
  const files = { terraform: join(SITE, 'tf.json'), credentials: join(SITE, 'credentials.yaml') };
  const { cluster, warnings, blockers } = await loadSpec(join(SITE, 'kubeone.yaml'), files);
  expect([warnings, blockers]).toEqual([[], []]);
  expect(JSON.stringify(cluster)).not.toContain('s3cret');
  expect(parseSpec(stringify(cluster), '/elsewhere/cluster.yaml').cluster).toEqual(cluster);
  expect(cluster.metadata.name).toBe('shop');
  expect(cluster.spec.addons.map(({ name }) => name)).toEqual(['alerts', 'only-in-a-cloud', 'web', 'addons', 'notes']);
  expect(cluster.spec).toMatchObject({
    network: { plugin: 'canal' },
    endpoint: { host: '192.0.2.11', port: 6443, type: 'external' },
    controlPlane: { hosts: [{ address: '192.0.2.11', nodeAddresses: ['198.51.100.11'], name: 'cp', user: 'ops' }] },
    workers: [{ name: 'static', kubelet: { config: { maxPods: 42, systemReserved: { cpu: '50m', memory: '50Mi' } } } }],
  });
});

describe('hosts', () => {
  test("keep their logins, keys, bastions and taints, with KubeOne's defaults", async () => {
    const login = { sshPrivateKeyFile: '~/key', sshHostPublicKey: KEY, bastion: 'jump.example.com', bastionPort: 2222 };
    const hosts = [{ privateAddress: '192.0.2.11', ...login, labels: { a: 'b', 'gone-': '' }, taints: [] }];
    const { spec, said } = await loadManifest({ controlPlane: { hosts } });
    expect(said).toEqual([]);
    expect(spec.controlPlane.taints).toEqual([{ key: 'node-role.kubernetes.io/control-plane', effect: 'NoSchedule' }]);
    expect(spec.controlPlane.hosts).toEqual([
      {
        address: '192.0.2.11',
        user: 'root',
        port: 22,
        keyFile: '~/key',
        hostKey: `ssh-ed25519 ${KEY}`,
        jump: [{ address: 'jump.example.com', user: 'root', port: 2222, keyFile: '~/key' }],
        labels: { a: 'b' },
        taints: [],
      },
    ]);
  });

  test("of Terraform replace the control planes and follow the manifest's workers, group by group", async () => {
    const outputs = {
      kubeone_hosts: { value: { control_plane: { private_address: ['192.0.2.1'], untaint: true } } },
      kubeone_static_workers: {
        value: { b: { public_address: ['192.0.2.4'] }, a: { private_address: ['192.0.2.3'] } },
      },
    };
    const workers = { staticWorkers: { hosts: [{ publicAddress: '192.0.2.2' }] } };
    const { spec } = await loadManifest(workers, { 'tf.json': { version: 4, outputs, resources: [{ a: 1 }] } });
    expect(spec.controlPlane).toMatchObject({ hosts: [{ address: '192.0.2.1' }], taints: [] });
    expect(spec.workers[0]?.hosts?.map(({ address }) => address)).toEqual(['192.0.2.2', '192.0.2.3', '192.0.2.4']);
  });
});

describe('machines', () => {
  test("in both files keep the manifest's values, and take the missing ones from Terraform", async () => {
    const set = (replicas: number, cloudProviderSpec: object) => ({ replicas, providerSpec: { cloudProviderSpec } });
    const { spec } = await loadManifest(
      { ...openstack, dynamicWorkers: [{ name: 'shop-a', ...set(2, { flavor: 'big' }) }] },
      {
        'tf.json': {
          kubeone_workers: { value: { 'shop-a': set(9, { flavor: 'small', image: 'noble' }), b: set(1, {}) } },
        },
        'credentials.yaml': { OS_AUTH_URL: 'https://keystone.example.com', OS_PASSWORD: 's3cret' },
      },
    );
    expect(spec.workers).toMatchObject([
      { name: 'a', count: 2, machine: { size: 'big', image: 'noble' }, labels: { workerset: 'shop-a' } },
      { name: 'b', count: 1 },
    ]);
    expect(spec.provider.openstack).toMatchObject({ authUrl: 'https://keystone.example.com', region: 'north' });
    expect(await readSecret(spec.provider.openstack!.password!, {})).toBe('s3cret');
    expect(JSON.stringify(spec)).not.toContain('s3cret');
  });

  test('of a MachineDeployment file become a group, with ConfigMaps looked up', async () => {
    const cloudProviderSpec = { flavor: { value: 'big' }, image: { configMapKeyRef: { name: 'images', key: 'os' } } };
    const deployment = {
      apiVersion: 'cluster.k8s.io/v1alpha1',
      kind: 'MachineDeployment',
      metadata: { name: 'gpu' },
      spec: {
        replicas: 4,
        strategy: { rollingUpdate: { maxSurge: '30%', maxUnavailable: 0 } },
        template: {
          spec: {
            versions: { kubelet: '1.33.0' },
            providerSpec: { value: { cloudProvider: 'openstack', cloudProviderSpec, operatingSystem: 'rockylinux' } },
          },
        },
      },
    };
    const images = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'images' }, data: { os: 'rocky-9' } };
    const { spec, said } = await loadManifest(openstack, {
      'machines.yaml': [deployment, images].map((each) => stringify(each)).join('---\n'),
    });
    expect(spec.workers).toMatchObject([
      {
        name: 'gpu',
        count: 4,
        machine: { size: 'big', image: 'rocky-9' },
        os: { family: 'rocky' },
        rollout: { maxSurge: 2 },
      },
    ]);
    expect(said[0]).toMatch(/^LOSS_OF_SHAPE .*kubelet/);
  });
});

describe('settings', () => {
  test("of the components, of OIDC and of the CA bundle get KubeOne's defaults", async () => {
    const { certificate } = await createAuthority('site');
    const { spec, said } = await loadManifest({
      caBundle: certificate,
      features: {
        openidConnect: { enable: true, config: { issuerUrl: 'https://id.example.com', requiredClaim: 'a=b' } },
      },
      controlPlaneComponents: {
        scheduler: { flags: { v: 2 }, featureGates: { A: true } },
        etcd: { quotaBackendBytes: 2 ** 32 },
      },
      tlsCipherSuites: { kubelet: ['A', 'B'] },
      clusterNetwork: { nodeCIDRMaskSizeIPv4: 25 },
    });
    expect(said).toEqual([]);
    expect(spec.addons).toMatchObject([{ name: 'kubeone-ca-bundle' }]);
    expect(spec.kubernetes).toMatchObject({
      oidc: {
        clientId: 'kubernetes',
        usernamePrefix: 'oidc:',
        requiredClaims: { a: 'b' },
        ca: expect.stringContaining('BEGIN'),
      },
      scheduler: { extraArgs: { v: '2', 'feature-gates': 'A=true' } },
      controllerManager: { extraArgs: { 'node-cidr-mask-size-ipv4': '25' } },
      etcd: { extraArgs: { 'quota-backend-bytes': '4294967296' } },
      kubelet: { config: { tlsCipherSuites: ['A', 'B'] } },
    });
  });

  test('of registries and the proxy refer to their logins, wherever those stand', async () => {
    const auth = (password: string) => ({ auth: { username: 'ops', password } });
    const stored = {
      apiVersion: 'kubeone.k8c.io/v1beta2',
      kind: 'ContainerRuntimeContainerd',
      registries: { 'c.example.com': auth('c-s3cret') },
    };
    const registries = {
      'a.example.com': auth('a-s3cret'),
      'b.example.com': auth('${B}'),
      'docker.io': { mirrors: ['m.example.com'] },
    };
    const env = { B: 'b-s3cret' };
    const { spec, said } = await loadManifest(
      {
        containerRuntime: { containerd: { registries } },
        proxy: { https: 'http://ops:s3cret@proxy.example.com:3128', noProxy: 'a, b' },
      },
      { 'credentials.yaml': { registriesAuth: stringify(stored) } },
      { env },
    );
    expect(JSON.stringify([spec, said])).not.toContain('s3cret');
    expect(spec.proxy).toMatchObject({ https: 'http://proxy.example.com:3128', noProxy: ['a', 'b'] });
    const mirrors = spec.registry.mirrors.map(
      async ({ url, password }) => `${url} ${password && (await readSecret(password, env))}`,
    );
    expect(await Promise.all(mirrors)).toEqual([
      'https://a.example.com a-s3cret',
      'https://b.example.com b-s3cret',
      'https://m.example.com undefined',
      'https://c.example.com c-s3cret',
    ]);
  });

  test.each<[string, object]>([
    ['LOSS_OF_SECURITY features.podSecurityPolicy', { features: { podSecurityPolicy: { enable: true } } }],
    [
      'LOSS_OF_SECURITY clusterNetwork.cni.weaveNet.encrypted',
      { clusterNetwork: { cni: { weaveNet: { encrypted: true } } } },
    ],
    [
      'LOSS_OF_SECURITY addons.addons[0].params.IFACE',
      { addons: { addons: [{ name: 'cni-canal', params: { IFACE: 'eth1' } }] } },
    ],
    ['LOSS_OF_SHAPE clusterNetwork.cni.weaveNet', { clusterNetwork: { cni: { weaveNet: {} } } }],
    ['LOSS_OF_SHAPE cloudProvider.hetzner', { cloudProvider: { hetzner: {} } }],
    ['LOSS_OF_SHAPE addons.addons[0]', { addons: { addons: [{ name: 'backups-restic' }] } }],
    ['FIELD_DROPPED clusterNetwork.kubeProxy.ipvs', { clusterNetwork: { kubeProxy: { ipvs: {} } } }],
    ['FIELD_DROPPED containerRuntime', { containerRuntime: { containerd: { sandboxImage: 'pause' } } }],
    ['ADDON_UNKNOWN', { addons: { addons: [{ name: 'mistyped' }] } }],
    ['NAME_MISSING', { name: '' }],
    ['TERRAFORM_MISSING', { controlPlane: {} }],
  ])('that cannot be carried over are named: %s', async (words, fields) => {
    expect((await loadManifest(fields)).said.join('\n')).toContain(words);
  });
});

describe('add-ons', () => {
  const object = 'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n';

  test("that are copies of KubeOne's own take their place, where KubeOne would install those", async () => {
    const files = Object.fromEntries(
      ['cni-canal', 'cni-cilium', 'My_App', 'old'].map((name) => [`addons/${name}/a.yaml`, object]),
    );
    files['addons/unused.yaml'] = '---\n# kind: Secret\n  # name: a\n';
    const addons = { path: 'addons', addons: [{ name: 'old', delete: true }] };
    const { spec, said } = await loadManifest({ addons, features: { metricsServer: undefined } }, files);
    expect(spec.addons.map(({ name, template }) => [name, template])).toEqual(
      ['metrics-server', 'my-app', 'canal'].map((name) => [name, undefined]),
    );
    expect(spec.addons[0]?.optional).toBe(true);
    expect(said).toEqual([expect.stringContaining('cni-cilium')]);
  });

  test('from Helm keep no secret among their values, whatever it is called', async () => {
    const inline = {
      env: [{ name: 'DB_PASSWORD', value: 's3cret' }],
      tls: { key: '-----BEGIN PRIVATE KEY-----s3cret' },
      cloud: 'aws_secret_access_key=s3cret',
      adminPassword: 987654321,
      tolerations: [{ key: 'gpu' }],
    };
    const { spec } = await loadManifest({ helmReleases: [{ chart: 'c', namespace: 'n', values: [{ inline }] }] });
    expect(Object.keys(spec.addons[0]?.secretValues ?? {})).toEqual([
      '/env/0/value',
      '/tls/key',
      '/cloud',
      '/adminPassword',
    ]);
    expect(JSON.stringify(spec)).not.toMatch(/s3cret|987654321/);
  });

  test('for machine-controller block the plan, at their line', async () => {
    const files = { 'addons/md.yaml': '# Workers\napiVersion: "cluster.k8s.io/v1alpha1"\n' };
    const { blockers } = await loadManifest({ addons: { path: 'addons' } }, files);
    expect(blockers).toMatchObject([{ code: 'ADDON_MACHINE_CONTROLLER', location: { line: 2 } }]);
  });

  test("from Helm keep the order of their values, and wait as KubeOne's do", async () => {
    const release = (releaseName: string, fields: object) => ({
      helmRelease: { releaseName, chart: 'c', repoURL: 'https://example.com', namespace: 'n', ...fields },
    });
    const values = [
      { inline: { a: { b: 1, c: 1 }, d: null } },
      { valuesFile: 'values.yaml' },
      { inline: { e: [{ token: 's3cret' }] } },
    ];
    const { spec, said, folder } = await loadManifest(
      {
        apiVersion: 'kubeone.k8c.io/v1beta3',
        apiEndpoint: { host: '192.0.2.11' },
        addons: { addons: [release('first', { wait: true, version: '1.10' }), release('second', { values })] },
      },
      { 'values.yaml': 'a: {b: 2}' },
    );
    expect(said).toEqual([]);
    expect(spec.addons[0]).toMatchObject({ version: '1.10', dependsOn: [] });
    expect(spec.addons[1]).toMatchObject({ dependsOn: ['first'], valuesFiles: [join(folder, 'values.yaml')] });
    expect(spec.addons[1]?.values).toEqual({ a: { c: 1 }, d: null, e: [{ token: '' }] });
    expect(await readSecret(spec.addons[1]!.secretValues!['/e/0/token']!, {})).toBe('s3cret');
  });
});
