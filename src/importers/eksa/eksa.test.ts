import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { loadSpec, type LoadOptions } from '../../operations/load-spec.ts';

const fixture = (name: string) => readFileSync(`test/fixtures/${name}`, 'utf8');
const FILES = {
  vsphere: fixture('eksa/vsphere.yaml'),
  docker: fixture('eksa/docker.yaml'),
  tinkerbell: fixture('eksa/tinkerbell.yaml'),
  bottlerocket: fixture('reports/eksa-vsphere/cluster.yaml'),
};
const CSV = fixture('reports/eksa-bare-metal/hardware.csv');
type Name = keyof typeof FILES;

const load = (bytes: string | Uint8Array, options: LoadOptions = {}) => loadSpec({ file: 'eksa.yaml', bytes }, options);
const withCsv = (bytes = CSV) => ({ hardwareCsv: { file: 'hardware.csv', bytes } });

function edited(name: Name, from: string | RegExp, to: string): string {
  const text = FILES[name].replace(from, to);
  expect(text).not.toBe(FILES[name]);
  return text;
}
const loadEdited = (name: Name, from: string | RegExp, to: string, options: LoadOptions = {}) =>
  load(edited(name, from, to), { ...(name === 'tinkerbell' && withCsv()), ...options });
const refusals = (loading: Promise<unknown>): Promise<any[]> =>
  loading.then(
    () => [],
    (error) => error.findings,
  );

test('a vSphere spec is carried over whole', async () => {
  const { cluster, warnings, blockers } = await load(FILES.vsphere);
  expect([warnings, blockers]).toEqual([[], []]);
  expect(cluster.spec).toMatchObject({
    kubernetes: {
      version: '1.30',
      certSANs: ['api.example.com'],
      apiServer: { extraArgs: { 'max-requests-inflight': '800' } },
      controllerManager: { extraArgs: { 'node-cidr-mask-size': '25' } },
      kubelet: { extraArgs: { 'resolv-conf': '/etc/site-resolv.conf' } },
      oidc: { issuerUrl: 'https://login.example.com', groupsClaim: 'groups', requiredClaims: { hd: 'example.com' } },
      audit: { maxAgeDays: 90 },
    },
    provider: {
      vsphere: {
        password: { env: 'EKSA_VSPHERE_PASSWORD' },
        network: '/Lab/network/kubernetes',
        zones: [{ name: 'east', network: '/Lab/network/east' }],
      },
    },
    endpoint: { host: '192.0.2.10' },
    controlPlane: {
      count: 2,
      machine: { image: '/Lab/vm/templates/rhel-9', cpus: 2, memoryMiB: 8192 },
      os: { family: 'rhel' },
      rollout: { strategy: 'replace', maxSurge: 0, maxUnavailable: 1 },
    },
    etcd: { count: 3 },
    workers: [
      {
        name: 'md-0',
        count: 2,
        machine: { cpus: 8, diskGiB: 100, diskType: 'gold', cloneMode: 'full', networks: [{}, {}] },
        os: { users: [{ name: 'ops' }], ntpServers: ['time.example.com'] },
        kubelet: { config: { maxPods: 60, evictionHard: { 'memory.available': '500Mi' } } },
      },
      {
        name: 'batch',
        count: 1,
        zones: ['east'],
        labels: { tier: 'batch' },
        taints: [{ key: 'batch', value: 'true', effect: 'NoSchedule' }],
        rollout: { maxSurge: 2, maxUnavailable: 1 },
      },
    ],
    network: { plugin: 'cilium', pods: ['10.200.0.0/16'] },
    addons: [{ name: 'cilium', values: { routingMode: 'native', ipv4NativeRoutingCIDR: '10.200.0.0/16' } }],
    proxy: { http: 'http://proxy.example.com:3128', noProxy: ['.example.com'] },
    registry: { mirrors: [{ registry: 'registry.k8s.io', url: 'https://harbor.example.com:443/k8s' }] },
    gitops: { repository: 'https://github.com/example/fleet', branch: 'live', token: { env: 'EKSA_GITHUB_TOKEN' } },
    repair: { startupTimeout: '15m0s', maxUnhealthy: '2' },
  });
});

test('a file in UTF-16 with CRLF reads like a clean one', async () => {
  const bytes = Buffer.from(`\uFEFF${FILES.vsphere.replaceAll('\n', '\r\n')}`, 'utf16le');
  expect((await load(bytes)).cluster).toEqual((await load(FILES.vsphere)).cluster);
});

test('Docker becomes local, and only kindnetd becomes builtin', async () => {
  expect((await load(FILES.docker)).cluster.spec).toMatchObject({
    provider: { local: {} },
    network: { plugin: 'cilium' },
  });
  expect((await loadEdited('docker', 'cilium: {}', 'kindnetd: {}')).cluster.spec.network.plugin).toBe('builtin');
});

test("Bottlerocket's settings become the kubelet's and a sysctl file", async () => {
  const settings =
    '{kubernetes: {maxPods: 9, clusterDNSIPs: [192.0.2.53]}, kernel: {sysctlSettings: {vm.swappiness: "1"}}}';
  const added = `$&\n  hostOSConfiguration: {bottlerocketConfiguration: ${settings}}`;
  expect((await loadEdited('bottlerocket', 'numCPUs: 2', added)).cluster.spec.controlPlane).toMatchObject({
    kubelet: { config: { maxPods: 9, clusterDNS: ['192.0.2.53'] } },
    files: [{ content: 'vm.swappiness = 1\n' }],
  });
});

test('the older GitOpsConfig is read, and a workload cluster keeps the path of its management cluster', async () => {
  const text = FILES.vsphere
    .replaceAll('FluxConfig', 'GitOpsConfig')
    .replace(/branch: live\n.*/, 'flux: {github: {owner: o, repository: r, fluxSystemNamespace: sync}}')
    .replace('spec:', '$&\n  managementCluster: {name: hub}');
  const gitops = { repository: 'https://github.com/o/r', namespace: 'sync', path: 'clusters/hub' };
  expect((await load(text)).cluster.spec.gitops).toMatchObject(gitops);
});

describe('bare metal', () => {
  test('takes its machines from the CSV, and leaves the logins there', async () => {
    const loaded = await load(FILES.tinkerbell, withCsv());
    const affinity = { 'affinity.slipway.dev/workers': 'true' };
    expect(loaded.blockers).toEqual([]);
    expect(loaded.cluster.spec).toMatchObject({
      provider: {
        metal: {
          hardwareCsv: expect.stringMatching(/^\/.*hardware\.csv$/),
          boot: { method: 'iso' },
          machines: [{ name: 'rack1-a', prefixLength: 24, bmc: { address: '192.0.2.121' } }, { labels: affinity }],
        },
      },
      endpoint: { type: 'external' },
      controlPlane: {
        machine: { selector: { type: 'cp' }, image: 'http://images.example.com/ubuntu-1-33.gz' },
        files: [{ path: '/etc/motd', content: 'Welcome' }],
      },
      workers: [{ machine: { selector: affinity } }],
    });
    expect(loaded.cluster.spec.provider.metal?.machines?.[0]?.labels).toEqual({ type: 'cp' });
    expect(JSON.stringify(loaded)).not.toContain('bmc-password');
  });

  test('refuses, by its name, an action that it cannot translate', async () => {
    const action =
      '          - { name: flash-firmware, image: registry.example.com/cexec:1 }\n          - name: reboot';
    const { blockers, warnings } = await loadEdited('tinkerbell', '          - name: reboot', action, withCsv());
    expect(blockers).toMatchObject([{ flags: ['--accept-losses'] }]);
    expect(JSON.stringify([blockers, warnings])).toMatch(/cannot run the action .*flash-firmware.*cexec:1/);
  });

  test("takes the datacenter's image where a template leaves its own blank", async () => {
    const { cluster, blockers } = await loadEdited('tinkerbell', /IMG_URL: .*/, "IMG_URL: ''", withCsv());
    expect([blockers, cluster.spec.controlPlane.machine.image]).toEqual([
      [],
      'http://images.example.com/ubuntu-1-33.gz',
    ]);
  });

  test('with no workers, the control plane takes pods', async () => {
    const { cluster } = await loadEdited('tinkerbell', /  workerNodeGroupConfigurations:\n.*\n.*\n/, '');
    expect(cluster.spec).toMatchObject({ controlPlane: { taints: [] }, workers: [] });
  });

  test('cannot be planned without its CSV, or with too few machines', async () => {
    expect((await load(FILES.tinkerbell)).blockers).toMatchObject([{ flags: ['--hardware-csv', 'FILE'] }]);
    const short = await load(FILES.tinkerbell, withCsv(CSV.replace('type=cp', 'type=CP')));
    expect(short.blockers).toMatchObject([{ code: 'HARDWARE_SHORT' }]);
  });

  test('refuses a machine that two selectors match', async () => {
    const text = edited('tinkerbell', /hardwareAffinity:\n( {4}.*\n)+/, 'hardwareSelector: {rack: a}\n');
    const found = await refusals(load(text, withCsv(CSV.replace('type=cp', '$&|rack=a'))));
    expect(found).toMatchObject([{ code: 'HARDWARE_AMBIGUOUS', location: { file: 'hardware.csv', line: 2 } }]);
  });

  test('reports the faults of both files together', async () => {
    const csv = withCsv(CSV.replace(':22,', ':21,'));
    const found = await refusals(loadEdited('tinkerbell', 'count: 1', 'count: 2', csv));
    expect(found.map(({ location }) => `${location.file}:${location.line}`).sort()).toEqual([
      'eksa.yaml:14',
      'hardware.csv:3',
    ]);
  });
});

test.each<[Name, string | RegExp, string, RegExp]>([
  ['docker', 'count: 1', 'count: 0', /must be positive/],
  ['docker', 'count: 1', 'cuont: 1\n    count: 1', /cuont .* unknown field/],
  ['docker', '    count: 1', '    endpoint: {host: 192.0.2.1}\n$&', /not supported on Docker/],
  ['docker', 'maxPods', 'maxPod', /maxPod .* unknown field/],
  ['docker', 'maxPods', 'providerID', /providerID .* cannot be set/],
  ['docker', '42', 'many', /maxPods .* must be a whole number/],
  ['docker', 'tier:', '-tier:', /not a valid label/],
  ['docker', '192.168.0.0/16', '192.168.0.0/24', /1 to 16 bits longer/],
  ['docker', '10.96.0.0/12', '10.96.0.0/12, fd00::/108', /only one is supported/],
  ['docker', '    cniConfig:', '    cni: cilium\n$&', /both set/],
  ['docker', 'kind: DockerDatacenterConfig,', 'kind: SnowDatacenterConfig,', /does not support/],
  ['docker', '1.34', '1.34.3', /not a minor version/],
  ['vsphere', 'count: 3', 'count: 2', /even number with external etcd/],
  ['vsphere', 'name: batch', 'name: md-0', /must be unique/],
  ['vsphere', 'maxSurge: 0', 'maxSurge: 2', /must be 0 or 1/],
  ['vsphere', 'maxSurge: 2, maxUnavailable: 1', 'maxSurge: 0', /both maxSurge and maxUnavailable at 0/],
  [
    'vsphere',
    '- count: 2',
    '- count: 1\n      autoscalingConfiguration: {minCount: 3, maxCount: 5}',
    /between minCount/,
  ],
  ['vsphere', '[east]', '[west]', /failure domain/],
  ['vsphere', 'network: kubernetes', 'network: /Other/kubernetes', /invalid path/],
  ['vsphere', 'name: workers }', 'name: wrokers }', /"wrokers", which is not found/],
  ['vsphere', 'server: vcenter.example.com', "server: ''", /server .* is not set/],
  ['vsphere', 'cloneMode: fullClone', 'cloneMode: full', /cloneMode .* not supported/],
  ['vsphere', 'max-requests-inflight', 'oidc-client-id', /together with an OIDCConfig/],
  ['vsphere', 'proxy.example.com:3128', 'proxy.example.com', /needs a host and a port/],
  ['vsphere', '  name: login\n', '  namespace: other\n$&', /same as the Cluster's namespace/],
  ['vsphere', '15m0s', 'soon', /not a duration/],
  ['tinkerbell', '192.0.2.11', '192.0.2.10', /same as the control plane's endpoint/],
  ['tinkerbell', 'cni: cilium', 'cni: kindnetd', /only supported on Docker/],
  ['tinkerbell', '{ type: cp }', '{ type: cp, rack: a }', /only one key and value/],
  ['tinkerbell', 'operator: In', 'operator: Exists', /left out for the operator Exists/],
  ['tinkerbell', 'isoBoot: true', 'hookIsoURL: http://images.example.com/hook.iso', /only with isoBoot/],
  [
    'tinkerbell',
    '    - name: md-0',
    '    - upgradeRolloutStrategy: {type: InPlace}',
    /differs from the control plane's/,
  ],
])('%s with %s changed to %s is refused at that line', async (name, from, to, reason) => {
  const original = FILES[name].split('\n');
  const line =
    edited(name, from, to)
      .split('\n')
      .findIndex((text, index) => text !== original[index]) + 1;
  const [first] = await refusals(loadEdited(name, from, to));
  expect(first).toMatchObject({ message: expect.stringMatching(reason), location: { line } });
});

test.each<[Name, string, string, string]>([
  ['docker', 'cilium: {}', 'cilium: {policyEnforcementMode: always}', 'LOSS_OF_SECURITY'],
  ['docker', 'cilium: {}', 'cilium: {helmValues: {policyEnforcementMode: always}}', 'LOSS_OF_SECURITY'],
  ['docker', 'cilium: {}', 'cilium: {skipUpgrade: true}', 'LOSS_OF_SHAPE'],
  ['docker', 'name: md-0', '$&\n      kubernetesVersion: 1.33', 'LOSS_OF_SHAPE'],
  ['docker', 'name: md-0', '$&\n      autoscalingConfiguration: {minCount: 1, maxCount: 3}', 'LOSS_OF_SHAPE'],
  ['docker', 'spec:', '$&\n  etcdEncryption: [{resources: [secrets]}]', 'LOSS_OF_SECURITY'],
  ['docker', 'spec:', '$&\n  eksaVersion: v0.22.0', 'FIELD_DROPPED'],
  ['vsphere', 'numCPUs', 'numCores', 'FIELD_DROPPED'],
  ['tinkerbell', '/dev/sda', '/dev/nvme0n1', 'LOSS_OF_SHAPE'],
  ['tinkerbell', 'reboot:1', 'cexec:1', 'LOSS_OF_SHAPE'],
  ['tinkerbell', "STATIC_NETPLAN: 'true'", "CONTENTS: 'network: {bonds: {}}'", 'LOSS_OF_SHAPE'],
])('%s with %s changed to %s is named, with its weight', async (name, from, to, code) => {
  const { warnings, blockers = [] } = await loadEdited(name, from, to);
  expect((code === 'FIELD_DROPPED' ? warnings : blockers).map((finding) => finding.code)).toEqual([code]);
});

test.each<[Name, string, string]>([
  ['vsphere', 'http://proxy', 'http://ops:s3cr3t@proxy'],
  ['vsphere', 'http://proxy.example.com:3128', 'http://ops:s3cr3t@proxy.example.com'],
  ['vsphere', 'http://proxy.example.com:3128', 'http://ops:s3cr3t'],
  ['docker', 'spec:', '$&\n  licenseToken: s3cr3t'],
  ['docker', 'metadata:', '$&\n  annotations: {kubectl.kubernetes.io/last-applied-configuration: s3cr3t}'],
  ['docker', 'cilium: {}', 'cilium: {helmValues: {tls: {ca: {key: s3cr3t}}}}'],
  ['tinkerbell', 'IMG_URL: http://', '$&ops:s3cr3t@'],
  ['tinkerbell', 'Welcome', 'password=s3cr3t'],
])('a secret in the file reaches neither spec nor findings (%#)', async (name, from, to) => {
  const outcome = await loadEdited(name, from, to).catch((error) => error.findings);
  expect(JSON.stringify(outcome)).not.toContain('s3cr3t');
});

test('any value in any place is read or refused, and never crashes', async () => {
  const values = fc.constantFrom('', '[]', '[1]', '[{}]', '{a: b}', '-1', 'x', 'true', "''", '[null]');
  await fc.assert(
    fc.asyncProperty(fc.constantFrom(FILES.vsphere, FILES.tinkerbell), fc.nat(), values, async (text, at, value) => {
      const fields = [
        ...text.matchAll(/^( *)(\w+):.*\n(\1 .*\n)*/gm),
        ...text.matchAll(/^( +)(\w+):.*\n(\1 .*\n)*/gm),
        ...text.matchAll(/^( {4,})(\w+):.*\n/gm),
      ];
      const { 0: whole, 1: indent, 2: key, index } = fields[at % fields.length] as RegExpExecArray;
      const changed = `${text.slice(0, index)}${indent}${key}: ${value}\n${text.slice(index + whole.length)}`;
      const outcome = await load(changed, withCsv()).catch((error) => error);
      expect(outcome.cluster ?? outcome.badInput, outcome.stack).toBeTruthy();
    }),
    { seed: 7, numRuns: 60 },
  );
});
