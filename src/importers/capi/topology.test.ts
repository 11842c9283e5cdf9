import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { load } from '../../../test/fixtures/capi/edit.ts';
import { loadSpec } from '../../operations/load-spec.ts';

const [CLUSTER = '', CLASS = ''] = ['docker', 'clusterclass-lab'].map((name) =>
  readFileSync(`test/fixtures/capi/${name}.yaml`, 'utf8'),
);
const env = { CLUSTER_NAME: 'lab' };
const withClass = (cluster: string, bytes = CLASS) => load(cluster, { env, extras: [{ file: 'class.yaml', bytes }] });

test('the ClusterClass beside the file is found, and patched with the variables and their defaults', async () => {
  const { cluster, blockers } = await loadSpec('test/fixtures/capi/docker.yaml', { env });
  expect(blockers).toEqual([]);
  expect(cluster.spec).toMatchObject({
    provider: { local: {} },
    kubernetes: {
      certSANs: [],
      apiServer: { extraVolumes: [{ hostPath: '/etc/lab/admission.yaml', path: '/etc/admission.yaml' }] },
    },
    controlPlane: { files: [{ content: expect.stringContaining('enforce: baseline') }] },
    workers: [
      {
        name: 'web',
        kubelet: { extraArgs: { 'max-pods': '42' } },
        commands: { before: ['echo web >/etc/pool', 'echo second >>/etc/pool'] },
      },
    ],
    addons: [{ name: 'greeting' }],
  });
  expect(cluster.spec.workers[0]?.labels).toEqual({ tier: 'web', 'node-role.kubernetes.io/web': '' });
});

test("an unread field of a template is named once, at the class's line", async () => {
  const { warnings } = await withClass(CLUSTER);
  const line = CLASS.split('\n').findIndex((text) => text.includes('preLoadImages')) + 1;
  expect(warnings.filter(({ code }) => code === 'FIELD_DROPPED')).toMatchObject([
    { location: { file: 'class.yaml', line } },
  ]);
});

test('a patch that is not enabled is left out', async () => {
  const { cluster } = await withClass(CLUSTER.replace(/.*podSecurity.*\n/, ''));
  expect(cluster.spec).toMatchObject({ kubernetes: { certSANs: ['plain.example.com'] }, controlPlane: { files: [] } });
});

test.each([
  ['value: 42', 'value: many', 'must be of type integer'],
  ['value: 42', 'value: 2', 'at least 10'],
  ['value: {}', 'value: {level: open}', 'one of "baseline", "restricted"'],
  ['name: podSecurity', 'name: podSecurty', 'does not define'],
  ['class: general', 'class: other', 'does not define'],
  ['controlPlane: { replicas: 1 }', 'controlPlane: { replicas: 2 }', 'even number'],
])('%s changed to %s is rejected', async (from, to, words) => {
  const { findings } = await withClass(CLUSTER.replace(from, to)).catch((error) => error);
  expect(findings).toMatchObject([{ message: expect.stringContaining(words), location: { file: 'capi.yaml' } }]);
});

test.each([
  ['a runtime extension', '  patches:\n', '  patches:\n    - {name: a, external: {generatePatchesExtension: a}}\n'],
  ['a template that fails', '.maxPods }}', 'nonsense }}'],
])('%s blocks', async (_, from, to) => {
  expect((await withClass(CLUSTER, CLASS.replace(from, to))).blockers).toMatchObject([{ code: 'LOSS_OF_SHAPE' }]);
});

test('without its class a topology cannot be planned, but can be rehearsed', async () => {
  const { cluster, blockers } = await load(CLUSTER, { env });
  expect(blockers).toMatchObject([{ code: 'OBJECT_MISSING', message: expect.stringContaining('ClusterClass/lab') }]);
  expect(cluster.spec.workers).toMatchObject([{ name: 'web', count: 1 }]);
  expect((await load(CLUSTER, { env, provider: 'local' })).blockers).toEqual([]);
});

test('a class alone is no cluster', () => expect(load(CLASS)).rejects.toThrow('but no Cluster'));
