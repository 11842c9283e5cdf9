import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { KubeClient } from '../client.ts';
import { classify } from './classify.ts';
import { judgeMembers } from './control-plane.ts';
import { coversConfigMaps } from './hooks.ts';
import { prove } from './index.ts';
import { judgeNode } from './nodes.ts';
import { nextSeat, planRing } from './ring.ts';
import { failed, passed, Run } from './run.ts';
import { judgeFetch, judgeLookup, judgeTransfer, parseResults } from './scripts.ts';

const task = { signal: new AbortController().signal, progress: () => undefined };
const unreachable = (): KubeClient =>
  new KubeClient({ url: 'https://cluster.test', dial: () => Promise.reject(new Error('the tunnel is down')) });

test.each([
  ['Post "https://a.a.svc:443/": dial tcp 10.96.0.9:443: connect: connection refused', 'failed'],
  ['Post "https://a.a.svc:443/": tls: failed to verify certificate: x509: certificate has expired', 'failed'],
  ['Post "https://a.a.svc:443/": context deadline exceeded', 'failed'],
  ['could not get REST client: unable to load root certificates', 'failed'],
  ['the server could not find the requested resource', 'failed'],
  ['the server is currently unable to handle the request', 'failed'],
  ['an error on the server ("502 Bad Gateway") has prevented the request from succeeding', 'failed'],
  ['an error on the server ("not a pod") has prevented the request from succeeding', 'odd'],
  ['the server rejected our request for an unknown reason', 'odd'],
  ['received invalid webhook response: webhook response was absent', 'odd'],
  ['Post "https://a.a.svc:443/": stream error: stream ID 1; INTERNAL_ERROR; received from peer', 'odd'],
])('%s is %s', (reason, kind) => {
  const message = `Internal error occurred: failed calling webhook "a.test": failed to call webhook: ${reason}`;
  expect(classify(message, 'a.test')).toEqual({ kind, reason });
  expect(classify(message, 'b.test')).toBeUndefined();
});

test('a denial is an answer, whatever it says', () => {
  expect(classify('admission webhook "a.test" denied the request: bad gateway', 'a.test')?.kind).toBe('answered');
});

test('wildcard rules cover ConfigMaps only for creation in the core group', () => {
  const rule = { apiGroups: ['*'], resources: ['*/*'], operations: ['*'] };
  const rules = [rule, { ...rule, apiGroups: ['apps'] }, { ...rule, operations: ['DELETE'] }];
  expect(rules.map((one) => coversConfigMaps({ rules: [one] }))).toEqual([true, false, false]);
});

describe('the ring', () => {
  test('makes every usable seat the peer of exactly one other', () => {
    const property = fc.property(fc.array(fc.boolean()), (usable) => {
      const seats = usable.flatMap((ok, seat) => (ok ? [seat] : []));
      const peers = seats.map((seat) => nextSeat(usable.length, seat, (index) => usable[index] === true));
      expect(new Set(peers)).toEqual(new Set(seats.length === 1 ? [undefined] : seats));
      expect(peers.filter((peer, index) => peer === seats[index])).toEqual([]);
    });
    fc.assert(property, { seed: 1 });
  });

  test('finds a lone node a peer, on another node if it can', () => {
    expect(planRing(['a'], ['a', 'b'])[1]).toEqual({ node: 'b', checked: false });
    expect(planRing(['a'], ['a'])[1]).toEqual({ node: 'a', checked: false });
    expect(planRing(['a', 'b'], ['c'])).toHaveLength(2);
  });
});

const resultOf = (line: string) => parseResults(`test ${line}\n`).get('test')!;

test('traffic passes only with the right content', () => {
  const lookup = '0 kubernetes.default.svc.c 10.96.0.1 10.96.0.10 Server: 10.96.0.10';
  const good = [
    judgeFetch(resultOf('0 probe-1'), 'hop', 'probe-1'),
    judgeTransfer(resultOf('0 131072'), 'hop', true),
    judgeLookup(resultOf(`${lookup} Name: kubernetes.default.svc.c Address: 10.96.0.1`), 'pod'),
  ];
  const bad = [
    judgeFetch(resultOf('0 stranger'), 'hop', 'probe-1'),
    judgeFetch(resultOf('143'), 'hop', 'probe-1'),
    judgeTransfer(resultOf('0 Terminated 1024'), 'hop', true),
    judgeLookup(resultOf(`${lookup} Name: kubernetes.default.svc.c Address: 10.96.0.11`), 'pod'),
    judgeLookup(resultOf(`${lookup} NXDOMAIN`), 'pod'),
  ];
  expect(good.filter(({ status }) => status !== 'passed')).toEqual([]);
  expect(bad.filter(({ status }) => status !== 'failed')).toEqual([]);
});

test('etcd must have exactly the expected voters', () => {
  const member = { id: '1', name: 'a', peerUrls: ['https://a'], clientUrls: [], isLearner: false };
  const expected = [{ machine: 'a', peerUrl: 'https://a' }];
  expect(judgeMembers(expected, [member]).status).toBe('passed');
  expect(judgeMembers(expected, [{ ...member, isLearner: true }]).detail).toBe('a is only a learner');
  expect(judgeMembers(expected, []).detail).toContain('not a member');
  expect(judgeMembers([], [member]).detail).toContain('not expected');
});

test('a Ready node on the wrong version fails', () => {
  const status = { conditions: [{ type: 'Ready', status: 'True' }], nodeInfo: { kubeletVersion: 'v1.33.4' } };
  expect(judgeNode('a', { metadata: { name: 'a' }, status }, '1.33.4').status).toBe('passed');
  expect(judgeNode('a', { metadata: { name: 'a' }, status }, '1.34.3').status).toBe('failed');
});

test('a check repeats until it passes, and stops when it cannot heal or its machine is down', async () => {
  const run = new Run({ endpoint: unreachable(), down: { b: 'stopped' } }, 3_600_000, task);
  let tries = 0;
  expect((await run.check('x', async () => (++tries < 3 ? failed('no') : passed('yes')))).detail).toBe('yes');
  expect((await run.check('x', async () => failed('never\n\x1b[2J', 0))).detail).toBe('never [2J');
  expect(await run.check('x/b', async () => passed('yes'), 'b')).toMatchObject({ status: 'failed', detail: 'stopped' });
});

test('a cluster that cannot be asked is not ok', async () => {
  const { ok, checks } = await prove({ endpoint: unreachable() }, { patienceMs: 0 }, task);
  expect(ok).toBe(false);
  expect(checks.map(({ name, status }) => `${name} ${status}`)).toEqual([
    'api-endpoint failed',
    'api-server unknown',
    'node unknown',
  ]);
});
