import { afterAll, expect, test } from 'vitest';
import { RestoringCluster } from '../../bed/restoring.ts';

const specOf = (version: string, count: number) => ({
  kubernetes: { version },
  etcd: { count: 1 },
  workers: [{ name: 'general', count }],
});
const cluster = new RestoringCluster('restore-older', specOf('1.33', 1));
afterAll(() => cluster.dispose());

test('with external etcd and no state, a backup from before an upgrade and a new worker is restored', async () => {
  await cluster.change('creation of 1 + 1 + 1');
  await cluster.seed();
  await cluster.backUp();
  await cluster.change('an upgrade with a second worker', specOf('1.34', 2));
  cluster.destroy('etcd-1');
  cluster.loseState();

  await cluster.restore('restore to the earlier version');
  await cluster.expectData();
  await cluster.expectVersion('1.33.4');
  expect(await cluster.nodeNames()).toEqual(['cp-1', 'general-1', 'general-2']);
  expect(await cluster.members('etcd-2')).toEqual(['etcd-2']);
  cluster.write(specOf('1.33', 2));
  await cluster.expectSettled();
});
