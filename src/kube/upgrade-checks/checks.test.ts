import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Pacer } from '../pacing.ts';
import { judgeDrains } from './drains.ts';
import { checkRemovedApis, deprecatedUses } from './removed-apis.ts';
import { checkSkew } from './skew.ts';

const signal = new AbortController().signal;
const ready = [{ type: 'Ready', status: 'True' }];
const node = (name: string, spec = {}) => ({ metadata: { name }, spec });
const pod = (name: string, nodeName: string, { kind = 'ReplicaSet', conditions = ready, ...spec }: any = {}) => ({
  metadata: {
    name,
    namespace: 'shop',
    labels: { app: 'web' },
    ownerReferences: kind ? [{ apiVersion: 'apps/v1', kind, name: 'web', uid: 'u', controller: true }] : [],
  },
  spec: { nodeName, containers: [], ...spec },
  status: { phase: 'Running', conditions },
});
const budget = (desiredHealthy: number, currentHealthy: number, selector: any = {}, name = 'web') => ({
  metadata: { name, namespace: 'shop', generation: 1 },
  spec: { minAvailable: desiredHealthy, selector },
  status: {
    observedGeneration: 1,
    expectedPods: 2,
    desiredHealthy,
    currentHealthy,
    disruptionsAllowed: Math.max(currentHealthy - desiredHealthy, 0),
  },
});

describe('before a drain', () => {
  const base = { nodes: [node('a'), node('b')], pods: [pod('web-1', 'a'), pod('web-2', 'b')], budgets: [] };
  const expression = (operator: string, values?: string[]) => ({
    matchExpressions: [{ key: 'app', operator, values }],
  });
  const taints = [{ key: 'dedicated', effect: 'NoSchedule' }];
  const cornered = {
    nodes: [node('a'), node('b', { taints })],
    pods: [pod('web-1', 'a'), pod('web-2', 'a')],
    budgets: [budget(1, 2)],
  };
  const tolerations = [{ operator: 'Exists' }];
  test.each<[string, object, string[]]>([
    ['a budget with slack', { budgets: [budget(1, 2)] }, []],
    ['one that needs every pod', { budgets: [budget(2, 2)] }, ['BUDGET_UNMEETABLE']],
    ['one whose other pod is not ready', { budgets: [budget(1, 1)] }, ['BUDGET_EXHAUSTED']],
    ['two on one pod', { budgets: [budget(1, 2), budget(1, 2, {}, 'all')] }, ['BUDGET_UNMEETABLE']],
    ['one with no selector', { budgets: [budget(2, 2, null)] }, []],
    ['one for other pods', { budgets: [budget(2, 2, expression('NotIn', ['web']))] }, []],
    ['one by expression', { budgets: [budget(2, 2, expression('Exists'))] }, ['BUDGET_UNMEETABLE']],
    ['one on a DaemonSet', { pods: [pod('web-1', 'a', { kind: 'DaemonSet' })], budgets: [budget(2, 2)] }, []],
    ['pods with nowhere to go', cornered, ['BUDGET_UNMEETABLE']],
    ['pods that tolerate the other node', { ...cornered, pods: [pod('web-1', 'a', { tolerations })] }, []],
    ['a bare pod', { pods: [pod('web-1', 'a', { kind: '' })] }, ['POD_UNMANAGED']],
    ['an emptyDir', { pods: [pod('web-1', 'a', { volumes: [{ name: 'v', emptyDir: {} }] })] }, ['POD_LOCAL_DATA']],
  ])('%s', (_, change, codes) => {
    expect(judgeDrains(['a'], { ...base, ...change }).map(({ code }) => code)).toEqual(codes);
  });

  test('new machines are somewhere to go', () => {
    expect(judgeDrains(['a'], cornered, { newNodes: true })).toEqual([]);
  });

  test('the finding names the pod, the budget and the cause', () => {
    const [finding] = judgeDrains(['a'], { ...base, budgets: [budget(2, 2)] });
    expect(finding?.message).toMatch(/shop\/web-1 .* shop\/web \(minAvailable: 2\): it needs 2 healthy of 2/);
  });
});

test("a workload's second pod waits for the first one's successor, unless that has nowhere to run", () => {
  const pacer = new Pacer();
  const [first, second] = [pod('web-1', 'a'), pod('web-2', 'a')];
  const withSuccessor = (conditions: object[]) => pacer.pace([second], [second, pod('web-3', 'b', { conditions })]);
  expect([...pacer.pace([first, second], [first, second]).held]).toEqual([second]);
  expect(withSuccessor([])).toEqual({ held: new Set([second]), recovering: ['ReplicaSet shop/web'] });
  expect(withSuccessor(ready)).toEqual({ held: new Set(), recovering: [] });
  expect(withSuccessor([{ type: 'PodScheduled', status: 'False' }])).toEqual({ held: new Set(), recovering: [] });
});

test.each<[string, string, string[], string[], string[], string[]]>([
  ['two minors', '1.34.3', ['1.32.3'], ['1.32.3'], [], []],
  ['a resumed upgrade', '1.34.3', ['1.34.3', '1.33.4'], ['1.34.3', '1.33.4'], [], []],
  ['five minors, walked', '1.34.3', ['1.29.4'], ['1.29.4'], [], []],
  ["somebody else's node left behind", '1.34.3', ['1.33.4'], ['1.30.3'], ['n0'], ['VERSION_SKEW']],
  ['API servers two apart', '1.34.3', ['1.34.3', '1.32.3'], [], [], ['VERSION_SKEW']],
  ['a kubelet ahead of the target', '1.33.4', ['1.32.3'], ['1.34.3'], [], ['VERSION_SKEW']],
  ['an API server ahead of the target', '1.33.4', ['v1.34.3'], [], [], ['DOWNGRADE']],
])('skew: %s', (_, target, servers, kubelets, unmanaged, codes) => {
  const named = (versions: string[]) => versions.map((version, index) => ({ name: `n${index}`, version }));
  const findings = checkSkew({ target, apiServers: named(servers), kubelets: named(kubelets), unmanaged });
  expect(findings.map(({ code }) => code)).toEqual(codes);
});

describe('removed APIs', () => {
  const sample = (group: string, version: string, removed: string) =>
    `apiserver_requested_deprecated_apis{group="${group}",removed_release="${removed}",resource="things",subresource="",version="${version}"} 1\n`;
  const server = (url: string, metrics: string) => ({ url, text: async () => metrics });
  const flow = sample('flowcontrol.apiserver.k8s.io', 'v1beta3', '1.32');
  const servers = [server('a', sample('', 'v1', '')), server('b', flow), server('c', flow)];

  test('are found on any server, once, and only within the upgrade', async () => {
    expect(await checkRemovedApis(servers, { from: '1.30.3', to: '1.33.4' }, signal)).toMatchObject([
      { code: 'API_REMOVED', severity: 'error', subject: { name: 'flowcontrol.apiserver.k8s.io/v1beta3/things' } },
    ]);
    expect(await checkRemovedApis(servers, { from: '1.30.3', to: '1.31.4' }, signal)).toEqual([]);
    expect(await checkRemovedApis(servers, { from: '1.31.4', to: '1.32.3', allowed: true }, signal)).toMatchObject([
      { severity: 'warning' },
    ]);
  });

  test('a silent server is not taken for a clean one', async () => {
    const silent = { url: 'a', text: () => Promise.reject(new Error('refused')) };
    expect(await checkRemovedApis([silent], { from: '1.33.4', to: '1.34.3' }, signal)).toMatchObject([
      { code: 'API_USE_UNKNOWN' },
    ]);
  });

  test('a sample is read among any other lines', () => {
    const group = fc.stringMatching(/^[a-z][a-z.]{0,20}$/);
    const property = fc.property(group, fc.string(), (name, noise) => {
      expect(deprecatedUses(`# ${noise}\n${sample(name, 'v2', '1.40')}x${noise}`)).toEqual([
        { apiVersion: `${name}/v2`, resource: 'things', removedIn: '1.40' },
      ]);
    });
    fc.assert(property, { seed: 1 });
  });
});
