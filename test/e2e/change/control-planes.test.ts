import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { ChangingCluster } from '../../bed/changing.ts';

describe('control planes with etcd on them', () => {
  const cluster = new ChangingCluster('planes');
  afterAll(() => cluster.dispose());
  beforeAll(async () => {
    await cluster.change('creation of 1');
    await cluster.seed();
  });

  const expectExactly = async (...machines: string[]) => {
    const seen = [await cluster.members('cp-1'), await cluster.nodeNames(), cluster.containers()];
    expect(seen).toEqual([machines, machines, machines]);
    await cluster.expectData();
    await cluster.expectSettled();
  };

  test('go from 1 to 3, although the first run is killed as etcd gains a member', async () => {
    cluster.write({ controlPlane: { count: 3 } });
    await cluster.killApplyWhen(async () => (await cluster.members('cp-1')).length > 1);
    await cluster.change('control planes 1 -> 3, resumed');
    await expectExactly('cp-1', 'cp-2', 'cp-3');
  });

  test('a destroyed one is replaced under a new name, and its member is gone', async () => {
    cluster.destroy('cp-2');
    await cluster.change('replacing a destroyed control plane');
    await expectExactly('cp-1', 'cp-3', 'cp-4');
  });

  test('while one member is down no other is rebooted, and once its data is gone it joins anew', async () => {
    await cluster.inside('cp-3', 'mv /etc/kubernetes/manifests/etcd.yaml /root; pkill -x etcd');
    const before = await cluster.processes('cp-1');
    const { message } = await cluster.expectFailure('QUORUM_AT_RISK', 'machine', 'reboot', 'cp-1', '--yes');
    expect([message, await cluster.processes('cp-1')]).toEqual([expect.stringContaining('cp-3 does not'), before]);
    await cluster.inside('cp-3', 'rm -r /var/lib/etcd/member');
    await cluster.change('an emptied member');
    await expectExactly('cp-1', 'cp-3', 'cp-4');
  });

  test('one is rebooted, and comes back', async () => {
    const before = await cluster.processes('cp-1', 'systemd');
    await cluster.machineCommand('reboot', 'cp-1');
    expect(await cluster.processes('cp-1', 'systemd')).not.toBe(before);
    await expectExactly('cp-1', 'cp-3', 'cp-4');
  });

  test('go from 3 to 1, although the leader leaves and the first run is killed half-way', async () => {
    await cluster.makeLeader('cp-4');
    cluster.write({ controlPlane: { count: 1 } });
    await cluster.killApplyWhen(async () => (await cluster.members('cp-1')).length < 3);
    await cluster.change('control planes 3 -> 1, resumed');
    await expectExactly('cp-1');
  });
});
