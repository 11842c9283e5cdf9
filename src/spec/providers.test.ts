import { expect, test } from 'vitest';
import type { SlipwayError } from '../model/error.ts';
import type { Finding } from '../model/finding.ts';
import { providerName, sshOf } from './groups.ts';
import { type LoadedSpec, parseCluster, parseSpec } from './load.ts';
import { PROVIDERS } from './schema/providers/index.ts';
import { unavailableFindings } from './unavailable.ts';

const load = (spec: string): LoadedSpec => parseSpec(`metadata: {name: a}\nspec: {${spec}}`, 'cluster.yaml');

function refusals(spec: string): readonly Finding[] {
  try {
    load(spec);
    return [];
  } catch (error) {
    return (error as SlipwayError).findings;
  }
}

const unavailable = (spec: string): string[] =>
  unavailableFindings(load(spec).cluster).map(({ severity, code }) => `${severity} ${code}`);

test.each(PROVIDERS.slice(2))('%s is valid with no field, and is stored as it is', (name) => {
  const { cluster, locate } = load(`provider: {${name}: }`);
  expect(providerName(cluster.spec)).toBe(name);
  expect(parseCluster(JSON.parse(JSON.stringify(cluster)))).toStrictEqual(cluster);
  expect(unavailableFindings(cluster, locate)).toEqual([]);
});

test('a group that uses no newer field has the keys that the stamps on machines were made from', () => {
  const { controlPlane, kubernetes } = JSON.parse(JSON.stringify(load('').cluster.spec));
  expect(controlPlane).toMatchObject({ machine: { mounts: [], ports: [] } });
  expect([controlPlane.os, controlPlane.kubelet, kubernetes.apiServer]).toEqual([
    {},
    { extraArgs: {} },
    { extraArgs: {} },
  ]);
  expect(Object.keys(controlPlane.machine)).toEqual(['mounts', 'ports']);
});

test('hosts and made machines share a cluster, and the hosts get their login from the provider', () => {
  const { cluster } = load(
    'provider: {openstack: {ssh: {user: ops}}}, controlPlane: {hosts: [192.0.2.1]}, workers: [{name: w, machine: {size: m1}}]',
  );
  expect(sshOf(cluster.spec)?.user).toBe('ops');
});

const server = (name: string, mac: string): string => `{name: ${name}, mac: "${mac}"}`;

test.each([
  ['controlPlane: {machine: {cpus: 2}}', 'PROVIDER_MISMATCH', 'providers vsphere, cloudDirector only'],
  ['provider: {azure: }, controlPlane: {machine: {datastore: a}}', 'PROVIDER_MISMATCH', 'provider vsphere only'],
  ['provider: {azure: }, controlPlane: {hosts: [a], machine: {size: b}}', 'PROVIDER_MISMATCH', 'for hosts'],
  ['provider: {azure: }, controlPlane: {pool: true}', 'PROVIDER_MISMATCH', 'only for workers'],
  ['provider: {metal: }, controlPlane: {zones: [a]}', 'PROVIDER_MISMATCH', 'zones'],
  ['provider: {metal: }, endpoint: {host: a, type: provider}', 'PROVIDER_MISMATCH', 'endpoint.type'],
  ['provider: {vsphere: {zones: [{name: a}]}}, controlPlane: {zones: [b]}', 'ZONE_UNKNOWN', '"b"'],
  [
    `provider: {metal: {machines: [${server('a', '52:54:00:00:00:0A')}, ${server('b', '52:54:00:00:00:0a')}]}}`,
    'SPEC_DUPLICATE',
    'machines[1].mac',
  ],
  ['provider: {azure: {clientSecret: hunter2}}', 'SPEC_INVALID', 'reference to a secret'],
  ['provider: {vsphere: {password: {env: A, key: hunter2}}}', 'SPEC_INVALID', 'env and key'],
  ['gitops: {repository: "https://hunter2@example.com/a"}', 'SPEC_INVALID', 'credentials'],
  ['release: {ca: hunter2}', 'SPEC_INVALID', 'PEM'],
  ['kubernetes: {audit: {policy: a, policyFile: b}}', 'SPEC_INVALID', 'policyFile and policy'],
  ['kubernetes: {kubelet: {config: {clusterDomain: a}}}', 'FLAG_MANAGED', 'config.clusterDomain'],
])('%s is refused with %s', (spec, code, words) => {
  const findings = refusals(spec);
  expect(findings).toMatchObject([{ code, message: expect.stringContaining(words) }]);
  expect(JSON.stringify(findings)).not.toContain('hunter2');
});

test.each([
  ['', []],
  ['controlPlane: {os: {family: bottlerocket}}', ['error OS_FAMILY_UNSUPPORTED']],
  ['workers: [{name: a, count: 0, os: {family: windows}}]', []],
  ['controlPlane: {os: {ntpServers: [a]}}', ['warning SPEC_NO_EFFECT']],
  ['gitops: {repository: "ssh://git@example.com/a"}, repair: {}', ['warning FEATURE_UNAVAILABLE']],
])('what {%s} cannot have is %j', (spec, expected) => expect(unavailable(spec)).toEqual(expected));

test.each([
  ['true', true],
  ['no', false],
  ['external', 'external'],
])('cloudController: %s is read as %s', (text, value) => {
  expect(load(`provider: {azure: {cloudController: ${text}}}`).cluster.spec.provider.azure?.cloudController).toBe(
    value,
  );
});
