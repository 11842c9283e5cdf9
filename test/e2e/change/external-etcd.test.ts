import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { ChangingCluster } from '../../bed/changing.ts';

describe('etcd on machines of its own', () => {
  const cluster = new ChangingCluster('store', { etcd: { count: 1 } });
  afterAll(() => cluster.dispose());
  beforeAll(async () => {
    await cluster.change('creation of 1 with external etcd');
    await cluster.seed();
  });

  const expectExactly = async (...members: string[]) => {
    expect([await cluster.members('etcd-1'), cluster.containers()]).toEqual([members, ['cp-1', ...members]]);
    const flag = /--etcd-servers=(\S+)/.exec(await cluster.inside('cp-1', 'ps -ww -C kube-apiserver -o args='));
    expect(flag?.[1]?.split(',')).toHaveLength(members.length);
    await cluster.expectData();
    await cluster.expectSettled();
  };

  test('grows from 1 to 3, and the API server learns of them', async () => {
    await cluster.change('external etcd 1 -> 3', { etcd: { count: 3 } });
    await expectExactly('etcd-1', 'etcd-2', 'etcd-3');
  });

  test('shrinks from 3 to 1, although the leader leaves', async () => {
    await cluster.makeLeader('etcd-3');
    await cluster.change('external etcd 3 -> 1', { etcd: { count: 1 } });
    await expectExactly('etcd-1');
  });

  test('takes up a new argument, and outlives the only control plane', async () => {
    cluster.destroy('cp-1');
    const kubernetes = { etcd: { extraArgs: { 'snapshot-count': '5000' } } };
    await cluster.change('replacing the only control plane', { etcd: { count: 1 }, kubernetes });
    expect(await cluster.inside('etcd-1', 'ps -ww -C etcd -o args=')).toContain('--snapshot-count=5000');
    expect(await cluster.nodeNames()).toEqual(['cp-2']);
    await cluster.expectData();
    await cluster.expectSettled();
  });
});
