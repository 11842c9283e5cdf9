import { expect, test } from 'vitest';
import { objectStatus } from './status.ts';

const is = (type: string, status = 'True', reason?: string) => ({ type, status, reason });
const pods = { replicas: 2, updatedReplicas: 2, readyReplicas: 2, availableReplicas: 2, observedGeneration: 2 };
const rolledOut = { ...pods, conditions: [is('Available'), is('Progressing', 'True', 'NewReplicaSetAvailable')] };
const daemons = {
  observedGeneration: 2,
  desiredNumberScheduled: 2,
  currentNumberScheduled: 2,
  numberReady: 2,
  numberAvailable: 2,
};
const two = { replicas: 2 };

test.each<[string, object, object, string | RegExp]>([
  ['apps/v1 Deployment', two, rolledOut, 'current'],
  ['apps/v1 Deployment', two, {}, 'waiting: 0 of 2 pods created'],
  ['apps/v1 Deployment', two, { ...rolledOut, observedGeneration: 1 }, /waiting: .*latest change/],
  ['apps/v1 Deployment', two, { ...rolledOut, updatedReplicas: 1 }, 'waiting: 1 of 2 pods updated'],
  ['apps/v1 Deployment', two, { ...rolledOut, replicas: 3 }, /waiting: old pods/],
  ['apps/v1 Deployment', two, { conditions: [is('ReplicaFailure', 'True', 'FailedCreate')] }, 'waiting: FailedCreate'],
  ['apps/v1 Deployment', two, { conditions: [is('Progressing', 'False', 'ProgressDeadlineExceeded')] }, /^failed/],
  ['apps/v1 StatefulSet', two, { ...pods, currentRevision: 'a', updateRevision: 'b' }, /^waiting/],
  [
    'apps/v1 StatefulSet',
    { ...two, updateStrategy: { rollingUpdate: { partition: 1 } } },
    { ...pods, updatedReplicas: 1 },
    'current',
  ],
  ['apps/v1 DaemonSet', {}, { desiredNumberScheduled: 0 }, /^waiting/],
  ['apps/v1 DaemonSet', {}, { ...daemons, updatedNumberScheduled: 1 }, 'waiting: 1 of 2 pods updated'],
  ['apps/v1 DaemonSet', {}, { ...daemons, updatedNumberScheduled: 2 }, 'current'],
  ['batch/v1 Job', {}, { active: 1 }, /^waiting/],
  ['batch/v1 Job', {}, { conditions: [is('Complete')] }, 'current'],
  ['batch/v1 Job', {}, { conditions: [is('Failed', 'True', 'BackoffLimitExceeded')] }, 'failed: BackoffLimitExceeded'],
  ['v1 Pod', {}, { phase: 'Failed', reason: 'Evicted' }, 'failed: Evicted'],
  ['v1 PersistentVolumeClaim', {}, { phase: 'Pending' }, /^waiting/],
  ['apiextensions.k8s.io/v1 CustomResourceDefinition', {}, {}, /^waiting/],
  ['example.test/v1 Deployment', two, {}, 'current'],
  ['example.test/v1 Thing', {}, { conditions: [is('Ready', 'False', 'Issuing')] }, 'waiting: Issuing'],
  ['example.test/v1 Thing', {}, { conditions: [is('Stalled', 'True', 'Invalid')] }, 'failed: Invalid'],
  ['example.test/v1 Thing', {}, { conditions: 'none' }, 'current'],
])('%s with %j and %j is %s', (type, spec, status, wanted) => {
  const [apiVersion = '', kind = ''] = type.split(' ');
  const verdict = objectStatus({ apiVersion, kind, metadata: { name: 'x', generation: 2 }, spec, status });
  expect(Object.values(verdict).join(': ')).toMatch(wanted);
});
