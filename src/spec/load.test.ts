import { tmpdir } from 'node:os';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { SlipwayError } from '../model/error.ts';
import type { Finding } from '../model/finding.ts';
import { defaultCluster, loadSpec, parseCluster, parseSpec, versionFinding } from './load.ts';
import { clusterSchema, endpointType } from './schema.ts';
import { fieldPaths } from './shape.ts';
import { starterSpec } from './starter.ts';

const withSpec = (spec: string) => `metadata: {name: dev}\nspec: {${spec}}`;
const SSH = 'provider: {ssh: {}}';
const ONE_HOST = `${SSH}, controlPlane: {hosts: [192.0.2.1]}`;

function findings(text: string): readonly Finding[] {
  try {
    return parseSpec(text, 'c.yaml').warnings;
  } catch (error) {
    if (error instanceof SlipwayError && error.badInput) return error.findings;
    throw error;
  }
}

test('a name is a whole spec', () => {
  const { cluster } = parseSpec('metadata: {name: dev}', 'c.yaml');
  expect(cluster).toEqual(defaultCluster('dev'));
  expect(cluster.spec).toMatchObject({ provider: { local: {} }, workers: [], network: { pods: ['10.244.0.0/16'] } });
});

test('text fields keep what was typed, and short forms are spelled out', () => {
  const { cluster, locate } = parseSpec(
    `metadata: {name: no}
spec:
  kubernetes: {version: 1.30, apiServer: {extraArgs: {v: 2, profiling: off, x: 1:30}}, encryptSecrets: no}
  provider:
    ssh:
  controlPlane: &base
    hosts: [192.0.2.1]
    labels: {y: 010, empty: }
    files: [{path: /a, content: 1e3, mode: 0644}]
  workers:
    - {<<: *base, name: w, hosts: [b]}
  addons:
`,
    'c.yaml',
  );
  expect(cluster.metadata.name).toBe('no');
  expect(cluster.spec).toMatchObject({
    kubernetes: {
      version: '1.30',
      apiServer: { extraArgs: { v: '2', profiling: 'off', x: '1:30' } },
      encryptSecrets: false,
    },
    provider: { ssh: { hostKeyPolicy: 'accept-new' } },
    workers: [
      { hosts: [{ address: 'b' }], labels: { y: '010', empty: '' }, files: [{ content: '1e3', mode: '0644' }] },
    ],
    addons: [],
  });
  expect(parseCluster(cluster)).toStrictEqual(cluster);
  expect(locate(['spec', 'controlPlane', 'hosts', 0, 'address'])).toEqual({ file: 'c.yaml', line: 7, column: 13 });
});

test('schema and semantic problems come together, in the order of the file', () => {
  const found = findings(`metadata: {name: dev}
spec:
  controlPlane: {count: 2}
  network:
    plugin: calcio
    services: [10.244.0.0/24]
  workers:
    - name: Bad
    - name: lb
      cuont: 1
  workers: []
`);
  expect(found.map(({ code, location }) => [location?.line, code])).toEqual([
    [3, 'ETCD_EVEN'],
    [5, 'SPEC_INVALID'],
    [6, 'CIDR_OVERLAP'],
    [8, 'SPEC_INVALID'],
    [9, 'NAME_RESERVED'],
    [10, 'SPEC_UNKNOWN_FIELD'],
    [11, 'YAML_DUPLICATE_KEY'],
  ]);
});

describe('one mistake gives one finding', () => {
  test.each([
    ['controlplane: {}', 'SPEC_UNKNOWN_FIELD', 'Did you mean "controlPlane"?'],
    ['version: 1.34', 'SPEC_UNKNOWN_FIELD', 'Did you mean spec.kubernetes.version?'],
    ['workers: [{name: a}, {name: b, ports: []}]', 'SPEC_UNKNOWN_FIELD', 'spec.workers[1].machine.ports'],
    ['workers: [{nmae: a}]', 'SPEC_UNKNOWN_FIELD', '"name"'],
    ['controlPlane: {count: 2}, etdc: {count: 3}', 'SPEC_UNKNOWN_FIELD', '"etcd"'],
    ['controlPlane: {count:3}', 'SPEC_UNKNOWN_FIELD', 'no space'],
    ['controlPlane: {files: [{path: "/a\\0", content: x}]}', 'SPEC_INVALID', 'control character'],
    ['workers: [{count: 1}]', 'SPEC_MISSING_FIELD', 'name is missing'],
    ['network: {plugin: Cilium}', 'SPEC_INVALID', 'Did you mean "cilium"?'],
    ['network: {plugin: “cilium”}', 'YAML_LOOKALIKE', 'smart quote'],
    ['controlPlane: {count: 011}', 'SPEC_INVALID', 'whole number'],
    ['controlPlane: {files: [{path: /a, content: x, mode: 420}]}', 'SPEC_INVALID', 'octal'],
    ['controlPlane: {files: [{path: /a}]}', 'SPEC_MISSING_FIELD', 'content, source, secret'],
    ['controlPlane: {labels: {a/b/c: x}}', 'SPEC_INVALID', 'not a valid key'],
    ['controlPlane: {taints: [{key: a, effect: noschedule}]}', 'SPEC_INVALID', '"NoSchedule"'],
    ['kubernetes: {etcd: {extraArgs: {--quota: 1}}}', 'SPEC_INVALID', 'Write quota:'],
    ['provider: {vspere: {}}, endpoint: {host: 192.0.2.1}', 'SPEC_UNKNOWN_FIELD', 'vsphere'],
    ['provider: {local: {}, ssh: {}}', 'SPEC_INVALID', 'only one'],
    ['provider: {}', 'SPEC_MISSING_FIELD', 'local, ssh'],
    [`${SSH}, endpoint: {host: lb}, controlPlane: {hosts: [a, b, 192.0.2.300]}`, 'SPEC_INVALID', '192.0.2.300'],
    ['network: {pods: [10.244.1.0/16]}', 'CIDR_HOST_BITS', '10.244.0.0/16'],
    ['network: {pods: [10.244.0.0/23]}, controlPlane: {count: 3}', 'CIDR_TOO_SMALL', '/22'],
    ['network: {services: [10.0.0.0/11]}', 'CIDR_TOO_LARGE', '/12'],
    ['network: {services: [10.0.0.0/29]}', 'CIDR_TOO_SMALL', '/28'],
    [
      'network: {pods: ["fd00::/56", 10.244.0.0/16], services: [10.96.0.0/12, "fd01::/112"]}',
      'IP_FAMILY_MISMATCH',
      'order',
    ],
    ['provider: {local: {subnet: 10.96.5.0/24}}', 'CIDR_OVERLAP', 'services'],
    [`${ONE_HOST}, endpoint: {host: 10.244.0.9}`, 'CIDR_OVERLAP', 'pods'],
    [`${ONE_HOST}, endpoint: {host: 192.0.2.1}`, 'ENDPOINT_INVALID', 'unused'],
    [`${ONE_HOST}, endpoint: {host: lb, type: floating}`, 'ENDPOINT_INVALID', 'IP address'],
    [`${ONE_HOST}, workers: [{name: a, hosts: [192.0.2.1]}]`, 'SPEC_DUPLICATE', '192.0.2.1'],
    [
      `${ONE_HOST}, workers: [{name: a, hosts: [{address: b, nodeAddresses: [192.0.2.1]}]}]`,
      'SPEC_DUPLICATE',
      'another host',
    ],
    [`${ONE_HOST}, workers: [{name: a, count: 2, hosts: [b]}]`, 'COUNT_MISMATCH', 'hosts lists 1'],
    [SSH, 'HOSTS_MISSING', 'controlPlane'],
    [`${SSH}, controlPlane: {hosts: [a, b, c]}`, 'ENDPOINT_MISSING', 'spec.endpoint'],
    ['controlPlane: {hosts: [a]}', 'PROVIDER_MISMATCH', 'ssh'],
    ['endpoint: {host: a}', 'PROVIDER_MISMATCH', 'apiPort'],
    ['etcd: {count: 2}', 'ETCD_EVEN', '1 or 3'],
    ['controlPlane: {count: 0}', 'GROUP_EMPTY', 'at least one'],
    ['workers: [{name: a}, {name: a}]', 'SPEC_DUPLICATE', '"a"'],
    [`workers: [{name: ${'a'.repeat(58)}}]`, 'NAME_TOO_LONG', 'by 1'],
    ['controlPlane: {count: 3, machine: {ports: [{port: 1, hostPort: 1}]}}', 'PORT_CLASH', 'count: 1'],
    [
      'controlPlane: {machine: {ports: [{port: 1, hostPort: 1}, {port: 2, hostPort: 1, hostAddress: 0.0.0.0}]}}',
      'PORT_CLASH',
      '1/tcp',
    ],
    ['addons: [{name: certmanager}]', 'ADDON_UNKNOWN', '"cert-manager"'],
    ['addons: [{name: a, chart: a, dependsOn: [b]}]', 'ADDON_DEPENDENCY', '"b"'],
    [
      'addons: [{name: a, chart: a, dependsOn: [b]}, {name: b, chart: b, dependsOn: [a]}]',
      'ADDON_CYCLE',
      'a -> b -> a',
    ],
    ['kubernetes: {etcd: {extraArgs: {initial-cluster-state: new}}}', 'FLAG_MANAGED', 'manages'],
    ['workers: [{name: a, kubelet: {extraArgs: {node-ip: x}}}]', 'FLAG_MANAGED', 'nodeAddresses'],
  ])('%s', (spec, code, words) => {
    const found = findings(withSpec(spec));
    expect(found).toMatchObject([{ code, severity: 'error', location: { file: 'c.yaml', line: 2 } }]);
    expect(`${found[0]?.message} ${found[0]?.fix}`).toContain(words);
  });
});

test.each([
  'controlPlane: {count: 2}, etcd: {count: 3}, workers: [{name: a, count: 0}]',
  'network: {pods: [10.244.0.0/16, "fd00::/56"], services: [10.96.0.0/12, "fd01::/112"]}',
  `${ONE_HOST}, endpoint: {host: 192.0.2.1, type: external}, workers: [{name: a, hosts: [{address: 192.0.2.1, port: 23}]}]`,
  'addons: [{name: a, chart: a, dependsOn: [b, c]}, {name: b, chart: b, dependsOn: [c]}, {name: c, chart: c}]',
  'kubernetes: {version: v1.34.3}',
])('accepts %s', (spec) => {
  expect(findings(withSpec(spec))).toEqual([]);
});

test.each([
  'proxy: {username: {env: U}, password: hunter2}',
  'proxy: {username: {env: U}, password: {hunter2}}',
  'proxy: {username: {env: U}, password: {env: hunter2!}}',
  'proxy: {username: {env: U}, password: *hunter2}',
  'proxy: {username: {env: U}, password: !hunter2 }',
  'proxy: {http: "http://me:hunter2/x@192.0.2.1:3128"}',
  'addons: [{name: a, manifest: "https://me:hunter2@example.com/a.yaml"}]',
  `${SSH}, controlPlane: {hosts: ["me:hunter2@192.0.2.1"]}`,
])('refuses %s without repeating the secret', (spec) => {
  const found = findings(withSpec(spec));
  expect(found).toHaveLength(1);
  expect(JSON.stringify(found)).not.toContain('hunter2');
});

test('an unsupported version is a warning on loading and an error for those who act', () => {
  const { warnings } = parseSpec(withSpec('kubernetes: {version: 1.3}'), 'c.yaml');
  expect(warnings).toMatchObject([{ code: 'VERSION_UNSUPPORTED', severity: 'warning', location: { line: 2 } }]);
  expect(versionFinding('1.3')?.severity).toBe('error');
  expect(versionFinding('1.30.2')).toBeUndefined();
});

test.each([
  ['# nothing\n---\n', 'SPEC_EMPTY'],
  ['- a', 'SPEC_NOT_A_CLUSTER'],
  ['apiVersion: apps/v1\nkind: Deployment', 'SPEC_NOT_A_CLUSTER'],
  ['metadata: {name: a}\n---\nmetadata: {name: b}', 'SPEC_SEVERAL_DOCUMENTS'],
  [`# ${'x'.repeat(2 ** 20)}`, 'FILE_TOO_LARGE'],
])('refuses what is not one spec (%#)', (text, code) => {
  expect(findings(text)).toMatchObject([{ code }]);
});

test('names a missing file and a directory', async () => {
  await expect(loadSpec(`${tmpdir()}/no/such.yaml`)).rejects.toMatchObject({ code: 'FILE_NOT_FOUND', badInput: true });
  await expect(loadSpec(tmpdir())).rejects.toMatchObject({ code: 'FILE_IS_DIRECTORY', badInput: true });
});

test('an endpoint floats if it is an address', () => {
  expect([{ host: '192.0.2.1' }, { host: 'api.example.com' }].map(endpointType)).toEqual(['floating', 'external']);
});

const expectUsable = (found: readonly Finding[]) =>
  expect(found.filter(({ location, fix }) => !location?.line || !location.column || !fix)).toEqual([]);

test('any value in any field loads or gets located findings', () => {
  const paths = fc.constantFrom(...fieldPaths(clusterSchema).filter(([first]) => first === 'spec'));
  fc.assert(
    fc.property(paths, fc.jsonValue({ maxDepth: 2 }), (path, value) => {
      const nested = path.reduceRight<unknown>((inner, step) => (step === 0 ? [inner] : { [step]: inner }), value);
      expectUsable(findings(JSON.stringify({ metadata: { name: 'a' }, ...(nested as object) })));
    }),
    { seed: 1, numRuns: 500 },
  );
});

test('any slip of the hand loads or gets located findings', () => {
  const text = starterSpec('dev', 'ssh').replace(/^ *#.*\n/gm, '');
  fc.assert(
    fc.property(
      fc.nat(text.length),
      fc.nat(5),
      fc.constantFrom('', ...':-[]{}"\'*&!|>?%@\t\n\u00A0'),
      (at, cut, typed) => {
        expectUsable(findings(text.slice(0, at) + typed + text.slice(at + cut)));
      },
    ),
    { seed: 1, numRuns: 500 },
  );
});
