import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { corrected } from '../cli/correction.ts';
import { loadSpec } from '../operations/load-spec.ts';
import { conform } from './conform.ts';
import { detectFormat } from './detect.ts';
import { documentsOf, fillVariables } from './documents.ts';
import type { Field } from './field.ts';
import { Ledger } from './ledger.ts';
import { nameThatFits } from './lift.ts';

const CSE = readFileSync('test/fixtures/reports/cse-tkgm/cluster.yaml', 'utf8');
const load = (bytes: string, options = {}) => loadSpec({ file: 'in.yaml', bytes }, options);
const codes = (findings: readonly { code: string }[] = []) => findings.map(({ code }) => code);

test.each([
  ['apiVersion: slipway.dev/v1\n# apiVersion: kubeone.io/v1beta1', undefined],
  ['metadata: {name: a}', undefined],
  ['# apiVersion: kubeone.io/v1beta1\nmetadata: {name: a}', undefined],
  ['apiVersion: v1\n---\napiVersion: "anywhere.eks.amazonaws.com/v1alpha1"', 'eksa'],
  ['{"apiVersion":"kubeone.k8c.io/v1beta2"}', 'kubeone'],
  ['apiVersion: cluster.x-k8s.io/v1beta1\nname: ${A:=${B}}', 'capi'],
  ["api_version: ''\nkind: native", 'cse'],
])('%j is told by its content', (text, format) => expect(detectFormat(text)).toBe(format));

test('every leaf is either read, or lies within exactly one reported field', () => {
  const key = fc.constantFrom('a', 'b', 'c', 'd.e');
  const { tree } = fc.letrec((tie) => ({
    tree: fc.oneof(
      { maxDepth: 4 },
      fc.constant('x'),
      fc.array(tie('tree'), { maxLength: 3 }),
      fc.dictionary(key, tie('tree')),
    ),
  }));
  const leavesOf = (field: Field): Field[] => {
    if (field.node?.kind === 'scalar') return [field];
    return (field.node?.kind === 'list' ? field.items() : field.entries().map(([, child]) => child)).flatMap(leavesOf);
  };
  fc.assert(
    fc.property(tree, fc.infiniteStream(fc.boolean()), (value, choices) => {
      const [root] = documentsOf({ file: 'f', text: stringify({ top: value }) }, new Ledger());
      const leaves = leavesOf(root!).map((leaf) => ({ leaf, read: choices.next().value && leaf.text() }));
      const reported = root!.unsettled();
      for (const { leaf, read } of leaves) {
        const covering = reported.filter(({ path }) => path.every((step, i) => leaf.path[i] === step));
        expect(covering).toHaveLength(read ? 0 : 1);
      }
    }),
    { seed: 7, numRuns: 200 },
  );
});

test('any name is made to fit, or comes out empty', () => {
  fc.assert(
    fc.property(fc.string({ unit: 'binary', maxLength: 80 }), (name) => {
      expect(nameThatFits(name)).toMatch(/^([a-z0-9]([-a-z0-9]{0,38}[a-z0-9])?)?$/);
    }),
    { seed: 7 },
  );
});

test('strict decoding names unknown fields and wrong types', () => {
  const ledger = new Ledger();
  const [root] = documentsOf({ file: 'f', text: 'Count: four\nnmae: a\nlist: {a: 1}\n' }, ledger);
  conform(root!, { count: 'integer', name: 'text', list: ['text'] });
  expect(ledger.refusals.map(({ location, message, fix }) => `${location?.line} ${message} ${fix}`)).toEqual([
    '1 Count must be a whole number, not "four". Write a whole number.',
    '2 nmae is an unknown field. Did you mean "name"?',
    '3 list must be a list, not a mapping. Write a list.',
  ]);
});

test('all missing variables are listed at once, and shell and comments are left alone', () => {
  const file = { file: 'f', path: '/f', text: '# ${NO}\na: ${B} " #${A}" # ${NO}\nb: ${C:-x} $${D} ${lower} $HOME $$' };
  expect(() => fillVariables('eksa', [file], () => undefined)).toThrow('These variables are not set: A, B.');
  const [filled] = fillVariables('eksa', [file], (name) => ({ A: '1', B: '$&' })[name]);
  expect(filled?.text).toBe('# ${NO}\na: $& " #1" # ${NO}\nb: x ${D} ${lower} $HOME $$');
});

test("a fault keeps the user's line when a variable has several", async () => {
  const text = CSE.replace('sshKey: null', 'sshKey: "${KEYS}"').replace('100.64.0.0/13', 'nonsense');
  const { blockers } = await load(text, { env: { KEYS: 'ssh-ed25519 AAAA a\n\n      ssh-ed25519 AAAA b' } });
  const line = text.split('\n').findIndex((each) => each.includes('nonsense')) + 1;
  expect(blockers).toMatchObject([{ location: { line }, message: expect.stringContaining('services.cidrBlocks[0]') }]);
});

test('a field that nothing reads is named, and one that matters blocks until it is accepted', async () => {
  const text = CSE.replace('    cni:', '    novel: {a: 1}\n    cpi: {name: other}\n    cni:');
  const { warnings, blockers } = await load(text);
  expect(warnings.find(({ code }) => code === 'FIELD_DROPPED')?.message).toMatch(/^spec.settings.novel is not/);
  expect(blockers).toMatchObject([{ code: 'LOSS_OF_SHAPE', severity: 'error', flags: ['--accept-losses'] }]);
  const accepted = await load(text, { acceptLosses: true });
  expect(accepted.blockers).toEqual([]);
  expect(codes(accepted.warnings)).toContain('LOSS_OF_SHAPE');
});

test('a rehearsal keeps the topology and an enforcing network, and nothing that names the real site', async () => {
  const { cluster } = await load(CSE, { provider: 'local', kubernetesVersion: '1.34' });
  expect(cluster).toMatchObject({
    metadata: { name: 'tenant-a-rehearsal' },
    spec: { provider: { local: {} }, workers: [{ count: 2 }], network: { plugin: 'antrea' } },
  });
  expect(JSON.stringify(cluster)).not.toMatch(/example|acme|silver/);
});

test('a native file is lifted too', async () => {
  const native = `metadata: {name: prod}
spec:
  provider: {ssh: {}}
  endpoint: {host: 192.0.2.9}
  controlPlane: {hosts: [192.0.2.1, 192.0.2.2, 192.0.2.3]}
  network: {plugin: cilium}`;
  const { cluster, warnings } = await load(native, { provider: 'local', networkPlugin: 'builtin' });
  expect(cluster.spec).toMatchObject({ controlPlane: { count: 3 }, network: { plugin: 'builtin' } });
  expect(codes(warnings).sort()).toEqual(['POLICIES_NOT_ENFORCED', 'REHEARSAL']);
  await expect(load(native, { terraform: 'tf.json' })).rejects.toMatchObject({ code: 'FORMAT_MISMATCH' });
});

test('the corrected command replaces a flag that was given, and drops what a rehearsal does not need', () => {
  const asking = (...flags: string[]) => ({ severity: 'error', flags }) as any;
  const findings = [asking('--kubernetes-version', '1.34'), asking('--accept-losses'), asking('--provider', 'local')];
  expect(corrected(['plan', '--kubernetes-version', '1.2', '-f', 'a'], findings)?.join(' ')).toBe(
    'plan -f a --kubernetes-version 1.34 --provider local',
  );
  expect(corrected(['plan'], [{ severity: 'error' } as any])).toBeUndefined();
});
