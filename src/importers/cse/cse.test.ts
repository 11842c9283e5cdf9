import { existsSync, readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { sampleOf } from '../../compat/cse/sample.ts';
import { loadSpec } from '../../operations/load-spec.ts';

const TKGM = readFileSync('test/fixtures/reports/cse-tkgm/cluster.yaml', 'utf8');
const load = (bytes: string | Uint8Array, options = {}) => loadSpec({ file: 'cse.yaml', bytes }, options);
const refusals = (text: string) =>
  load(text).then(
    () => [],
    (error) => error.findings.map(({ location, message }: any) => `${location.line}: ${message}`),
  );

test('a TKGm spec is carried over whole', async () => {
  const { cluster, warnings, blockers } = await load(TKGM);
  expect(cluster.spec).toMatchObject({
    kubernetes: { version: '1.23.8' },
    provider: {
      cloudDirector: {
        server: 'vcd.example.com',
        org: 'acme',
        vdc: 'acme-vdc',
        network: 'routed-1',
        expose: true,
        rollbackOnFailure: true,
        csi: { diskType: 'gold', filesystem: 'xfs', reclaimPolicy: 'Retain', className: 'default-storage-class' },
      },
    },
    controlPlane: { count: 1, machine: { size: 'medium' }, os: { family: 'ubuntu' } },
    workers: [{ count: 2, machine: { cpus: 4, memoryMiB: 8192, diskType: 'silver' } }],
    network: { plugin: 'antrea', pods: ['100.96.0.0/11'], services: ['100.64.0.0/13'] },
  });
  expect(warnings.map(({ code }) => code)).toEqual(['VERSION_UNSUPPORTED']);
  expect(blockers).toEqual([]);
});

test.each([
  ['bare JSON', JSON.stringify(parse(TKGM))],
  ["the web interface's JSON", JSON.stringify({ entityType: 'nativeCluster', name: 'tenant-a', entity: parse(TKGM) })],
  ['a BOM and CRLF', `\uFEFF${TKGM.replaceAll('\n', '\r\n')}`],
  ['UTF-16', Buffer.from(`\uFEFF${TKGM}`, 'utf16le')],
])('%s reads like the YAML', async (_, bytes) => {
  expect((await load(bytes)).cluster).toEqual((await load(TKGM)).cluster);
});

test('the first version of the format is read', async () => {
  const { cluster } = await load(`api_version: ''
kind: native
metadata: {cluster_name: Old-One, org_name: acme, ovdc_name: vdc}
spec:
  k8_distribution: {template_name: photon-v2_k8-1.14_weave-2.5.2, template_revision: 3}
  nfs: {count: 1, sizing_class: large}
  settings: {network: net, ssh_key: ssh-ed25519 AAAAC3Nz ops, rollback_on_failure: false}
`);
  expect(cluster.metadata.name).toBe('old-one');
  expect(cluster.spec).toMatchObject({
    kubernetes: { version: '1.14' },
    provider: { cloudDirector: { rollbackOnFailure: false, nfs: { count: 1, machine: { size: 'large' } } } },
    controlPlane: { os: { family: 'photon', users: [{ name: 'root' }] } },
    workers: [{ count: 0 }],
    network: { plugin: 'calico' },
  });
});

test('all that CSE rejects is named at once, by line', async () => {
  const text = TKGM.replace('count: 1', 'count: 3').replace('cpu: 4', 'cpu: 4\n      sizingClass: big');
  expect(await refusals(text.replace('  site: vcd.example.com\n', '\n'))).toEqual([
    '3: metadata.site is required.',
    '32: spec.topology.controlPlane.count must be 1, not 3.',
    '37: spec.topology.workers.sizingClass cannot be combined with cpu or memory.',
  ]);
});

test('a template that does not tell its version needs the flag', async () => {
  const text = TKGM.replace(/templateName: .*/, 'templateName: golden');
  expect((await load(text)).blockers?.map(({ code }) => code)).toEqual(['VERSION_UNKNOWN']);
  expect((await load(text, { kubernetesVersion: '1.34' })).blockers).toEqual([]);
});

test.each(['native', 'TKGm'] as const)('the %s sample has nothing that blocks it', async (kind) => {
  const { cluster, blockers } = await load(sampleOf(kind));
  expect([cluster.spec.kubernetes.version?.slice(0, 4), blockers]).toEqual(['1.34', []]);
});

const CORPUS = '../shared/corpus';
describe.skipIf(!existsSync(CORPUS))('real files (skipped when there is no corpus beside the project)', () => {
  const all = existsSync(CORPUS) ? JSON.parse(readFileSync(`${CORPUS}/expected.json`, 'utf8')) : [];
  test.each<any>(all.filter(({ format }: any) => format === 'cse'))('$file', async (expected) => {
    const text = readFileSync(`${CORPUS}/${expected.file}`, 'utf8');
    expect((await refusals(text)).join()).toMatch(expected.valid ? /^$/ : /pre-release layout/);
    if (!expected.valid) return;
    const { metadata, spec } = (await load(text)).cluster;
    expect({
      name: metadata.annotations?.['slipway.dev/source-name'] ?? metadata.name,
      kubernetesVersion: spec.kubernetes.version,
      provider: Object.keys(spec.provider)[0],
      controlPlane: spec.controlPlane.count,
      workers: spec.workers.map(({ count }) => count),
    }).toEqual(
      Object.fromEntries(
        ['name', 'kubernetesVersion', 'provider', 'controlPlane', 'workers'].map((key) => [key, expected[key]]),
      ),
    );
  });
});
