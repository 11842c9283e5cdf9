import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { described, FakeMachine, plane, worker } from '../../test/model/found.ts';
import { parseSpec } from '../spec/load.ts';
import { specText } from './spec-text.ts';

const threePlanes = () => [
  plane(),
  new FakeMachine('cp2', 'control-plane', 12),
  new FakeMachine('cp3', 'control-plane', 13),
];
const ENDPOINT = { kubeadm: { controlPlaneEndpoint: 'api.example.com' } };

test.each(['1.29.4', '1.34.3'] as const)('kubeadm %s with its defaults gives a spec with no settings', (version) => {
  const { cluster, errors, warnings, carriedPaths } = described([plane(version)]);
  expect([errors, warnings, carriedPaths]).toEqual(['', '', []]);
  expect(parse(specText(cluster)).spec).toEqual({
    kubernetes: {
      version,
      kubelet: { config: { serverTLSBootstrap: false } },
      encryptSecrets: false,
      audit: { enabled: false },
    },
    provider: { ssh: { hostKeyPolicy: 'accept-new' } },
    controlPlane: {
      hosts: [{ address: '192.0.2.11', name: 'cp' }],
      taints: [{ key: 'node-role.kubernetes.io/control-plane', effect: 'NoSchedule' }],
    },
    network: { plugin: 'none', pods: ['10.42.0.0/16'], services: ['10.96.0.0/12'] },
    release: { source: 'upstream' },
  });
});

test("the manifests' own flags and volumes are kept, and the files behind them are named for new control planes", () => {
  const first = plane()
    .flags('kube-apiserver', '--encryption-provider-config=/enc/config.yaml', '--audit-log-path', '/var/log/audit/log')
    .flags(
      'kube-apiserver',
      '--enable-admission-plugins=AlwaysPullImages',
      '--oidc-ca-file=/etc/kubernetes/pki/oidc.crt',
    )
    .flags('kube-scheduler', '--bind-address=0.0.0.0')
    .mount('kube-apiserver', '/etc/enc/', '/enc', true)
    .mount('kube-apiserver', '/var/log/audit', '/var/log/audit', false);
  const { spec, carriedPaths } = described([first], {}, { name: 'prod' });
  expect(spec.kubernetes.apiServer).toEqual({
    extraArgs: {
      'encryption-provider-config': '/enc/config.yaml',
      'audit-log-path': '/var/log/audit/log',
      'enable-admission-plugins': 'NodeRestriction,AlwaysPullImages',
      'oidc-ca-file': '/etc/kubernetes/pki/oidc.crt',
    },
    extraVolumes: [{ hostPath: '/etc/enc', path: '/enc', readOnly: true }, { hostPath: '/var/log/audit' }],
  });
  expect(spec.kubernetes.scheduler.extraArgs).toEqual({ 'bind-address': '0.0.0.0' });
  // Cloud controllers name what they make by it.
  expect(spec.kubernetes.controllerManager.extraArgs).toEqual({ 'cluster-name': 'kubernetes' });
  expect(carriedPaths).toEqual(['/etc/enc/config.yaml', '/etc/kubernetes/pki/oidc.crt', '/etc/enc']);
});

test('workers are grouped by role, taints and kubelet, with the labels that they share', () => {
  const machines = [
    plane(),
    worker(1),
    worker(2),
    worker(3).kubeletFlags('--max-pods', '30', '--provider-id=x'),
    worker(4),
  ];
  for (const machine of machines)
    machine.edit('kubelet-config', (config) => (config.evictionHard = { 'memory.available': '1Gi' }));
  Object.assign(machines[1]!.node.metadata.labels, { tier: 'web', rack: 'a', 'topology.kubernetes.io/zone': 'z' });
  Object.assign(machines[2]!.node.metadata.labels, { tier: 'web', rack: 'b', 'topology.kubernetes.io/zone': 'z' });
  machines[2]!.node.spec.taints = [{ key: 'node.kubernetes.io/unschedulable', effect: 'NoSchedule' }];
  machines[4]!.node.metadata.labels['node-role.kubernetes.io/gpu'] = '';
  machines[4]!.node.spec.taints = [{ key: 'gpu', value: 'yes', effect: 'NoSchedule' }];
  const { spec, cluster } = described(machines);
  expect(spec.kubernetes.kubelet.config).toEqual({
    evictionHard: { 'memory.available': '1Gi' },
    serverTLSBootstrap: false,
  });
  expect(
    spec.workers.map(({ name, hosts, labels, taints, kubelet }: any) => [name, hosts.length, labels, taints, kubelet]),
  ).toEqual([
    ['workers', 2, { tier: 'web' }, undefined, { extraArgs: {} }],
    ['workers-2', 1, {}, undefined, { extraArgs: { 'max-pods': '30' } }],
    ['gpu', 1, { 'node-role.kubernetes.io/gpu': '' }, machines[4]!.node.spec.taints, { extraArgs: {} }],
  ]);
  expect(parseSpec(specText(cluster), 'written.yaml').cluster).toEqual(cluster);
});

test('an untainted control plane stays so, and kubelets that ask for certificates go on asking', () => {
  const first = plane().edit('kubelet-config', (config) => (config.serverTLSBootstrap = true));
  first.node.spec.taints = [];
  expect(described([first]).spec.kubernetes.kubelet.config).toBeUndefined();
  const { controlPlane, kubernetes } = described([first, worker(1)]).spec;
  expect([controlPlane.taints, controlPlane.kubelet.config, kubernetes.kubelet.config]).toEqual([
    [],
    { serverTLSBootstrap: true },
    { serverTLSBootstrap: false },
  ]);
});

test.each([
  ['api.example.com', 'api.example.com', 6443],
  ['192.0.2.100:8443', '192.0.2.100', 8443],
  ['[2001:db8::1]:443', '2001:db8::1', 443],
  ['2001:db8::1', '2001:db8::1', 6443],
  ['192.0.2.11:6443', '192.0.2.11', 6443],
])("the endpoint %s stays the user's own", (controlPlaneEndpoint, host, port) => {
  const kubeadm = { controlPlaneEndpoint, apiServer: { certSANs: ['extra.example.com', host] } };
  const { spec } = described(threePlanes(), { kubeadm });
  expect([spec.endpoint, spec.kubernetes.certSANs]).toEqual([{ host, port, type: 'external' }, ['extra.example.com']]);
});

test("etcd's own machines, tag and repository are kept", () => {
  const first = plane('1.29.4').edit(
    'kube-apiserver',
    ({ spec }) => (spec.containers[0].image = 'mirror.example.com/k8s/kube-apiserver:v1.29.4'),
  );
  first.reading.files.delete('etcd');
  const member = new FakeMachine('store', 'etcd', 31, '1.29.4').flags('etcd', '--quota-backend-bytes=8');
  const { spec, etcdTag } = described([first.kubeletFlags('--cloud-provider=external'), member]);
  expect([etcdTag, spec.release.imageRepository]).toEqual(['3.5.12-0', 'mirror.example.com/k8s']);
  expect([spec.etcd.hosts, spec.kubernetes.etcd.extraArgs]).toEqual([
    [{ address: '192.0.2.31', name: 'store' }],
    { 'quota-backend-bytes': '8' },
  ]);
  expect([spec.kubernetes.kubelet.extraArgs, spec.controlPlane.kubelet.extraArgs]).toEqual([
    {},
    { 'cloud-provider': 'external' },
  ]);
});

test('a pod network with its own addresses and no kube-proxy is left so', () => {
  const first = plane().edit('kube-controller-manager', ({ spec: { containers } }) => {
    containers[0].command = containers[0].command.filter((word: string) => !/cidr/.test(word));
  });
  const { spec, allocatesPodRanges } = described([first], { kubeProxy: undefined });
  expect([allocatesPodRanges, spec.kubernetes.kubeProxy.mode]).toEqual([false, 'none']);
  expect(described([plane()], { kubeProxy: { mode: 'ipvs' } }).spec.kubernetes.kubeProxy).toEqual({});
});

describe('what cannot be carried over', () => {
  const dropIn = (path: string) => Object.assign(plane(), { reading: { ...plane().reading, commandDropIns: [path] } });

  test.each<[string, () => FakeMachine[], RegExp, object?]>([
    ["etcd's data elsewhere", () => [plane().flags('etcd', '--data-dir=/data/etcd')], /etcd.extraArgs.data-dir/],
    ['another port', () => [plane().flags('kube-apiserver', '--secure-port=443')], /secure-port/],
    [
      'two issuers',
      () => [plane().flags('kube-apiserver', '--service-account-issuer=https://b')],
      /several values of --service-account-issuer/,
    ],
    ['CRI-O', () => [plane().kubeletFlags('--container-runtime-endpoint=unix:///run/crio/crio.sock')], /crio\.sock/],
    ['another kubelet folder', () => [plane().kubeletFlags('--root-dir=/data/kubelet')], /\/data\/kubelet/],
    ['a later drop-in', () => [dropIn('/etc/systemd/system/kubelet.service.d/override.conf')], /override\.conf/],
    [
      'control planes that differ',
      () => [plane().flags('kube-scheduler', '-v=4'), ...threePlanes().slice(1)],
      /kube-scheduler differs .* --v/,
    ],
    ['two control planes', () => threePlanes().slice(0, 2), /even number/],
    [
      'half an upgrade',
      () => [...threePlanes().slice(0, 2), new FakeMachine('cp3', 'control-plane', 13, '1.29.4')],
      /v1.29.4 on cp3/,
    ],
    ['an old Kubernetes', () => [plane()], /1\.27\.3/, { version: 'v1.27.3' }],
    ["an etcd beyond kubeadm's", () => [plane('1.29.4')], /etcd is at 3.6.5/, { etcdVersion: '3.6.5' }],
  ])('%s is refused by name', (_what, machines, message, more) => {
    const { errors, spec } = described(machines(), { ...ENDPOINT, ...more });
    expect([errors, spec]).toEqual([expect.stringMatching(message), undefined]);
  });

  test('the rest is warned of, all at once', () => {
    const first = dropIn('/lib/systemd/system/kubelet.service.d/10-kubeadm.conf')
      .edit(
        'kube-apiserver',
        ({ spec }) => (spec.containers[0].env = [{ name: 'HTTPS_PROXY', value: 'http://a:secret@b' }]),
      )
      .kubeletFlags('--image-credential-provider-config=/etc/providers.yaml', '--runtime-cgroups=/system.slice')
      .flags('etcd', '--listen-client-urls=https://0.0.0.0:2379');
    Object.assign(first.reading, {
      manifests: ['etcd.yaml', 'kube-vip.yaml'],
      runtimeSettings: ['/etc/containerd/certs.d/a/hosts.toml'],
    });
    const { errors, warnings } = described([first], { kubeadm: { featureGates: { RootlessControlPlane: true } } });
    expect(errors).toBe('');
    for (const name of ['HTTPS_PROXY', 'kube-vip.yaml on cp', 'hosts.toml', 'RootlessControlPlane', '0.0.0.0:2379'])
      expect(warnings).toContain(name);
    expect(warnings).toContain('/etc/providers.yaml on cp');
    expect(warnings).not.toMatch(/secret|system\.slice/);
  });
});
