import { expect, test } from 'vitest';
import { parseCluster } from '../../spec/load.ts';
import { checkRemovedFlags } from './removed-flags.ts';

const refused = (more: object, version: string, etcdTag: string): string[] =>
  checkRemovedFlags(parseCluster({ metadata: { name: 'test' }, spec: more }).spec, { version, etcdTag }).map(
    ({ message }) => message,
  );
const etcd = (extraArgs: object): object => ({ kubernetes: { etcd: { extraArgs } } });

test.each([
  [{ 'experimental-compaction-batch-limit': 10 }, '3.6.11-0', undefined],
  [{ 'experimental-compaction-batch-limit': 10 }, '3.7.0-0', '3.7'],
  [{ 'enable-v2': false }, '3.5.32-0', undefined],
  [{ 'enable-v2': false }, '3.6.5-0', '3.6'],
  [{ 'experimental-watch-progress-notify-interval': '1s' }, '3.6.5-0', '3.6'],
  [{ 'experimental-initial-corrupt-check': true }, '3.6.5-0', '3.6'],
  [{ 'experimental-initial-corrupt-check': true, 'feature-gates': 'CompactHashCheck=true' }, '3.6.5-0', undefined],
  [{ 'quota-backend-bytes': 1000, 'snapshot-count': 5 }, '3.7.0-0', undefined],
])("etcd's %j on the way to %s: refused from %s", (flags, tag, minor) => {
  const minors = refused(etcd(flags), '1.37.3', tag).map((message) => /etcd (\S+) does/.exec(message)?.[1]);
  expect(minors).toEqual(minor ? [minor] : []);
});

test("Kubernetes' flags go by its own minor, wherever the spec has them", () => {
  const spec = {
    kubernetes: { apiServer: { extraArgs: { 'cloud-provider': 'external' } } },
    workers: [{ name: 'gpu', kubelet: { extraArgs: { 'pod-infra-container-image': 'pause', 'max-pods': 50 } } }],
  };
  expect(refused(spec, '1.32.3', '3.7.0-0')).toEqual([]);
  expect(refused(spec, '1.35.3', '3.5.16-0')).toEqual([
    'spec.kubernetes.apiServer.extraArgs has cloud-provider, with which Kubernetes 1.33 does not start.',
    'kubelet.extraArgs of the group gpu has pod-infra-container-image, with which Kubernetes 1.35 does not start.',
  ]);
});
