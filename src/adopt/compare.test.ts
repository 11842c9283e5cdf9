import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { described, plane, worker } from '../../test/model/found.ts';
import { parseSpec } from '../spec/load.ts';
import { compareWithFile } from './compare.ts';
import { inherit } from './inherit.ts';

const HOSTS = {
  provider: { ssh: {} },
  controlPlane: { hosts: ['192.0.2.11'] },
  workers: [{ name: 'all', hosts: ['192.0.2.21'] }],
};
const fileOf = (spec: object) =>
  parseSpec(stringify({ metadata: { name: 'kubernetes' }, spec: { ...HOSTS, ...spec } }), 'c.yaml');

function compared(spec: object, ...flags: string[]) {
  const machines = [
    plane().flags('kube-apiserver', '--event-ttl=2h', ...flags),
    worker(1).kubeletFlags('--max-pods=30'),
  ];
  const { cluster, locate } = fileOf(spec);
  const result = compareWithFile(cluster, described(machines, {}, { groupOf: () => 'all' }).cluster, locate);
  // As it comes back from the state.
  const inherited = JSON.parse(JSON.stringify(result.inherited));
  return {
    ...result,
    inherited,
    file: cluster,
    remarks: result.findings.filter(({ severity }) => severity !== 'info'),
  };
}

test('what a file does not say stays as it runs, so applying that file changes nothing', () => {
  const { cluster, file, inherited, remarks } = compared({
    kubernetes: { version: '1.34' },
    network: { plugin: 'canal' },
    deletionProtection: true,
  });
  expect(remarks).toEqual([]);
  expect(cluster.spec).toMatchObject({
    kubernetes: { version: '1.34', encryptSecrets: false, apiServer: { extraArgs: { 'event-ttl': '2h' } } },
    network: { plugin: 'none', pods: ['10.42.0.0/16'] },
    workers: [{ kubelet: { extraArgs: { 'max-pods': '30' } } }],
    deletionProtection: true,
  });
  expect(inherit(file, inherited)).toEqual({ cluster, inherited });
});

test('an edit of the file takes effect, and ends the inheritance of that setting', () => {
  const { inherited } = compared({});
  const edit = inherit(
    fileOf({ kubernetes: { apiServer: { extraArgs: { 'event-ttl': '3h' } } }, workers: [] }).cluster,
    inherited,
  );
  expect([edit.cluster.spec.kubernetes.apiServer.extraArgs, edit.cluster.spec.workers]).toEqual([
    { 'event-ttl': '3h' },
    [],
  ]);
  const { kubernetes } = inherit(fileOf({}).cluster, edit.inherited).cluster.spec;
  expect([kubernetes.apiServer.extraArgs, kubernetes.encryptSecrets]).toEqual([{}, false]);
});

test('what the file says otherwise is a warning at its line, and an error where it could never change', () => {
  const { cluster, remarks } = compared({
    kubernetes: { version: '1.35', apiServer: { extraArgs: { 'event-ttl': '3h' } } },
    network: { pods: ['10.50.0.0/16'] },
    endpoint: { host: 'api.example.com' },
  });
  expect(remarks.map(({ severity, message }) => `${severity} ${message.split(' ')[0]}`)).toEqual([
    'warning spec.kubernetes.version',
    'error spec.endpoint',
    'error spec.network.pods',
    'warning spec.kubernetes.apiServer.extraArgs.event-ttl',
  ]);
  expect(remarks.every(({ location }) => (location?.line ?? 0) > 1)).toBe(true);
  expect(cluster.spec.kubernetes).toMatchObject({ version: '1.34.3', apiServer: { extraArgs: { 'event-ttl': '2h' } } });
});

test("flags are recognised as the file's own OIDC settings, and never override those", () => {
  const oidc = { issuerUrl: 'https://id.example.com', clientId: 'k8s' };
  const same = compared({ kubernetes: { oidc } }, `--oidc-issuer-url=${oidc.issuerUrl}`, '--oidc-client-id=k8s');
  expect([same.remarks, same.cluster.spec.kubernetes.apiServer.extraArgs]).toEqual([[], { 'event-ttl': '2h' }]);
  const other = compared({ kubernetes: { oidc } }, `--oidc-issuer-url=${oidc.issuerUrl}`, '--oidc-client-id=old');
  expect(other.remarks).not.toEqual([]);
  expect(inherit(other.file, other.inherited).cluster.spec.kubernetes.apiServer.extraArgs).toEqual({
    'event-ttl': '2h',
  });
});
