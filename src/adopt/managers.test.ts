import { expect, test } from 'vitest';
import { otherManagers } from './managers.ts';

const deployment = (name: string, replicas: number) => ({
  metadata: { name, namespace: 'system' },
  spec: { replicas },
});

test.each(['capi-controller-manager', 'machine-controller', 'eksa-controller-manager'])(
  '%s counts until it is scaled down',
  (name) => {
    expect(otherManagers([deployment(name, 1), deployment('web', 1)], [], false)).toMatchObject([
      { severity: 'error', subject: { name } },
    ]);
    expect(otherManagers([deployment(name, 1)], [], true)).toMatchObject([{ severity: 'warning' }]);
    expect(otherManagers([deployment(name, 0)], [], false)).toEqual([]);
  },
);

test('Nodes tell of a Cluster API that runs elsewhere', () => {
  const annotations = {
    'cluster.x-k8s.io/machine': 'm',
    'cluster.x-k8s.io/cluster-name': 'prod',
    'cluster.x-k8s.io/cluster-namespace': 'fleet',
  };
  const [finding] = otherManagers([], [{ metadata: { name: 'a' } }, { metadata: { name: 'b', annotations } }], false);
  expect(finding).toMatchObject({
    code: 'OTHER_MANAGER',
    severity: 'error',
    message: expect.stringContaining('fleet/prod'),
  });
});
