import { expect, test } from 'vitest';
import { failureOf, parseComponents } from './components.ts';

const NAMES = ['etcd', 'kube-apiserver'];
const container = (name: string, state: string, attempt: number, log = '', pod = 'a') =>
  `container=${name} ${state} /var/log/pods/${pod}/${name}/${attempt}.log\n${log && `log:${name}=${log}\n`}`;
const refusal = (name: string, reason: string) =>
  `kubelet=E0101 "Error syncing pod, skipping" err="${reason}" pod="kube-system/${name}-m1" podUID="1"\n`;
const judge = (before: string, now: string) =>
  failureOf('m1', NAMES, parseComponents(before), parseComponents(now))?.message;

test.each([
  ['one exit', '', container('kube-apiserver', 'exited', 0, 'F0101 gave up'), undefined],
  ['a restart that runs', '', container('kube-apiserver', 'running', 3), undefined],
  [
    'two exits',
    '',
    container('kube-apiserver', 'exited', 1, 'Error: unknown flag\nlog:kube-apiserver=Usage:'),
    'kube-apiserver keeps exiting on m1: Error: unknown flag',
  ],
  ['exits from before the wait', container('etcd', 'exited', 5), container('etcd', 'exited', 6, 'x'), undefined],
  [
    'two exits after those',
    container('etcd', 'exited', 5),
    container('etcd', 'exited', 7, 'x'),
    'etcd keeps exiting on m1: x',
  ],
  [
    'two exits of a new manifest',
    container('etcd', 'exited', 5),
    container('etcd', 'exited', 1, 'x', 'b'),
    'etcd keeps exiting on m1: x',
  ],
  [
    'a cause and its effect',
    '',
    container('kube-apiserver', 'exited', 2, 'no etcd') + container('etcd', 'exited', 2, 'no space'),
    'etcd keeps exiting on m1: no space',
  ],
  [
    'an image that is not there',
    '',
    refusal('etcd', 'ErrImagePull: \\"x\\" not found').repeat(2),
    'etcd cannot start on m1: ErrImagePull: "x" not found',
  ],
  ['back-off alone', '', refusal('etcd', 'CrashLoopBackOff').repeat(2), undefined],
  [
    'a kubelet that exits',
    '',
    `kubeletRestarts=2\n${'kubelet=E0101 "command failed" err="swap is on"\n'.repeat(2)}`,
    'kubelet keeps exiting on m1: E0101 "command failed" err="swap is on"',
  ],
])('%s', (_name, before, now, message) => {
  expect(judge(before, now)).toBe(message);
});
