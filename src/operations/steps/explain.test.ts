import { expect, test } from 'vitest';
import { causeBehind } from './explain.ts';

const snapshot = {
  machines: [
    { name: 'cp-1', role: 'control-plane' },
    { name: 'cp-2', role: 'control-plane' },
    { name: 'w-1', role: 'worker' },
    { name: 'w-10', role: 'worker' },
  ],
};
const machine = (name) => ({ kind: 'Machine', name });
const addon = { kind: 'Addon', name: 'shop' };
const web = { kind: 'Deployment', name: 'web', namespace: 'shop' };

test.each([
  ['its own machine', machine('w-1'), machine('w-1'), '', true],
  ['another worker', machine('w-1'), machine('w-10'), 'waiting for w-10 to register', false],
  ['a worker that the wait names', machine('w-1'), addon, 'pod web-1 on w-1: ContainerCreating', true],
  ['a control plane', machine('cp-1'), addon, '', true],
  ['the pod network', { kind: 'DaemonSet', name: 'cni', namespace: 'kube-system' }, machine('w-1'), '', true],
  ['the workload that is waited for', web, addon, 'Deployment shop/web: 0 of 1 ready', true],
  ["somebody else's workload", web, addon, 'Deployment shop/website: 0 of 1 ready', false],
])('a cause in %s', (_what, subject, waiting, said, holdsUp) => {
  const cause = { code: 'X', subject, summary: `${subject.name} is broken.`, effects: [] };
  expect(causeBehind({ snapshot, causes: [cause] }, waiting, said).cause).toBe(holdsUp ? cause : undefined);
});

test('one broken control plane blocks a wait only where none can be spared', () => {
  const causes = [{ code: 'X', subject: machine('cp-1'), summary: 'It is broken.', effects: [] }];
  const blocks = (more) => causeBehind({ snapshot: { ...snapshot, ...more }, causes }, addon, '').blocking;
  expect(blocks({})).toBe(false);
  expect(blocks({ cluster: { phase: 'creating' } })).toBe(true);
  expect(blocks({ machines: snapshot.machines.slice(0, 1) })).toBe(true);
});
