import { expect, test } from 'vitest';
import { rolloutOf } from '../groups.ts';
import { parseSpec } from '../load.ts';

const load = (spec: string) => parseSpec(`metadata: {name: a}\nspec: ${spec}`, 'c.yaml').cluster.spec;
const workers = (rollout: string) => `{workers: [{name: w, rollout: ${rollout}}]}`;

test.each([
  ['{}', { strategy: 'in-place', maxUnavailable: 1, drainTimeoutMs: 600_000 }],
  ['{strategy: replace, drainTimeout: 1m30s}', { maxSurge: 1, maxUnavailable: 0, drainTimeoutMs: 90_000 }],
  ['{strategy: replace, maxSurge: 0}', { maxSurge: 0, maxUnavailable: 1 }],
])('the rollout %s', (rollout, expected) => {
  expect(rolloutOf(load(workers(rollout)).workers[0]!)).toMatchObject(expected);
});

test.each([
  [workers('{maxUnavailable: 0}'), 'changes in place'],
  [workers('{strategy: replace, maxSurge: 0, maxUnavailable: 0}'), 'both 0'],
  [workers('{drainTimeout: soon}'), 'is not a duration'],
  ['{controlPlane: {count: 3, rollout: {maxUnavailable: 2}}}', 'one at a time'],
  ['{provider: {ssh: {}}, controlPlane: {hosts: [192.0.2.1], rollout: {strategy: replace}}}', 'your hosts'],
])('%s is refused', (spec, message) => {
  expect(() => load(spec)).toThrow(message);
});
