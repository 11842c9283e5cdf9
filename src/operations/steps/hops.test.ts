import { expect, test, vi } from 'vitest';
import { HttpError } from '../../kube/client.ts';
import { beginHop } from './hops.ts';

vi.mock('../../kube/etcd-snapshot.ts', () => ({ saveSnapshot: async () => undefined }));
vi.mock('./quorum.ts', () => ({ someVoter: async () => ({}) }));

const task = { signal: new AbortController().signal, progress: () => undefined };

function cluster(status?: number) {
  const record = { version: '1.35.3' };
  const created: unknown[] = [];
  const create = async (_path: string, body: unknown) => {
    if (status) throw new HttpError('refused', status, {}, { code: 'API_REFUSED', fix: '' });
    created.push(body);
  };
  const session: any = {
    record,
    context: { emit: () => undefined },
    clients: { endpoint: async () => ({ create }) },
    pathOf: (name: string) => name,
    update: async (change: () => void) => change(),
  };
  return { record, created, begin: () => beginHop(session, { version: '1.36.1' }, task) };
}

test('a hop first lets the API servers reach the kubelets by name', async () => {
  const { created, begin } = cluster();
  await begin();
  expect(created).toMatchObject([
    {
      roleRef: { name: 'system:kubelet-api-admin' },
      subjects: [{ kind: 'User', name: 'kube-apiserver-kubelet-client' }],
    },
  ]);
});

test.each([
  [409, '1.36.1'],
  [403, '1.35.3'],
])('when that is answered with %i, the version to roll out is %s', async (status, version) => {
  const { record, begin } = cluster(status);
  await begin().catch(() => undefined);
  expect(record.version).toBe(version);
});
