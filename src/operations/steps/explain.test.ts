import { expect, test } from 'vitest';
import { causeBehind, explained } from './explain.ts';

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

test('the cluster is looked at for a machine that is joining, and not for one that is still being made', async () => {
  const machines = [{ name: 'new' }, { name: 'made', identity: 'id' }];
  const looked: string[] = [];
  for (const { name } of machines) {
    const record = { etcd: { founders: ['a'] }, machines };
    const session = {
      record,
      get provider() {
        looked.push(name);
        throw new Error('far enough');
      },
    };
    const { signal } = new AbortController();
    await explained({ session } as any, { signal, emit: () => undefined }).explain?.({ kind: 'Machine', name }, signal);
  }
  expect(looked).toEqual(['made']);
});
