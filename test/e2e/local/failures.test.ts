import { existsSync } from 'node:fs';
import { afterEach, expect, test } from 'vitest';
import { measured, TestCluster } from '../../bed/cluster.ts';
import { podman } from '../../bed/seal.ts';

let cluster: TestCluster;
afterEach(() => cluster.dispose());

const failingApply = () => cluster.cli.run('apply', '-f', cluster.file, '-o', 'json', '--timeout', '3m');

test('a control-plane container that cannot start is quoted, and a corrected file carries on from there', async () => {
  cluster = new TestCluster('crash', { kubernetes: { apiServer: { extraArgs: { 'no-such-flag': 'x' } } } });
  const { code, json, seconds } = await failingApply();
  measured('apply with an API server that cannot start', seconds);
  expect([code, json.error.code]).toEqual([1, 'COMPONENT_FAILED']);
  expect(json.error.message).toMatch(/kube-apiserver .*cp-1.*unknown flag: --no-such-flag/);
  const machine = podman('inspect', '--format={{.Id}} {{.State.Status}}', cluster.machine('cp-1'));
  expect(machine).toMatch(/ running$/);

  cluster.write({ kubernetes: { scheduler: { extraArgs: { 'leader-elect': 'perhaps' } } } });
  expect((await failingApply()).json.error.message).toMatch(/kube-scheduler .*"perhaps"/);

  cluster.write({ kubernetes: { kubelet: { extraArgs: { 'max-pods': 'many' } } } });
  expect((await failingApply()).json.error).toMatchObject({
    code: 'KUBELET_FAILED',
    message: expect.stringContaining('max-pods'),
  });

  cluster.write({});
  expect((await cluster.apply()).json.proof.ok).toBe(true);
  expect(podman('inspect', '--format={{.Id}} {{.State.Status}}', cluster.machine('cp-1'))).toBe(machine);
});

test.each([
  ['overlapping ranges', { network: { pods: ['10.96.0.0/16'] } }],
  ['an even stacked etcd', { controlPlane: { count: 2 } }],
  ['an unsupported version', { kubernetes: { version: '1.21' } }],
])('%s is refused before anything starts', async (_what, spec) => {
  cluster = new TestCluster('refused', spec);
  const { code, json } = await failingApply();
  expect(code).toBe(2);
  expect(json.error.location).toMatchObject({ file: cluster.file, line: expect.any(Number) });
  expect(existsSync(cluster.stateDirectory)).toBe(false);
});
