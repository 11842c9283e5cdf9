import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { ChangingCluster } from '../../bed/changing.ts';

describe('machines that are replaced', () => {
  const specOf = (version: string, count = 1) => ({
    kubernetes: { version },
    workers: [{ name: 'general', count, rollout: { strategy: 'replace', maxSurge: 1, maxUnavailable: 0 } }],
  });
  const cluster = new ChangingCluster('replace', specOf('1.33'));
  afterAll(() => cluster.dispose());
  beforeAll(async () => {
    await cluster.change('creation of 1 + 1 at 1.33');
    await cluster.seed();
  });

  test('an upgrade that is killed on the control plane, and again while the worker is replaced, is finished', async () => {
    cluster.write(specOf('1.34'));
    const manifest = () => cluster.inside('cp-1', 'cat /etc/kubernetes/manifests/kube-apiserver.yaml');
    await cluster.killApplyWhen(async () => (await manifest()).includes('v1.34.3'));
    await cluster.killApplyWhen(async () => (await cluster.inside('general-2', 'echo up')) === 'up');
    expect(cluster.containers(), 'the old worker stays until the new one serves').toContain('general-1');
    await cluster.change('upgrade by replacement, resumed');
    expect([await cluster.nodeNames(), cluster.containers()]).toEqual(Array(2).fill(['cp-1', 'general-2']));
    await cluster.expectVersion('1.34.3');
    await cluster.expectData();
    await cluster.expectSettled();
  });

  test('machine replace moves the only control plane, with its data', async () => {
    await cluster.machineCommand('replace', cluster.machine('cp-1'));
    expect([await cluster.members('cp-2'), cluster.containers()]).toEqual([['cp-2'], ['cp-2', 'general-2']]);
    await cluster.expectData();
  });

  test('a destroyed worker is replaced', async () => {
    cluster.destroy('general-2');
    await cluster.change('replacing a destroyed worker while adding two', specOf('1.34', 3));
    const workers = (await cluster.nodeNames()).filter((name) => name.startsWith('general-'));
    expect(workers).toHaveLength(3);
    expect(workers).not.toContain('general-2');
  });

  test('nothing is replaced when most machines look dead', async () => {
    cluster.destroy(...cluster.containers().filter((name) => name.startsWith('general-')));
    await cluster.expectRefusal('TOO_MANY_DEAD');
    expect(cluster.containers()).toHaveLength(1);
  });
});
