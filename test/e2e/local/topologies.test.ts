import { afterEach, expect, test } from 'vitest';
import { TestCluster } from '../../bed/cluster.ts';

let cluster: TestCluster;
afterEach(() => cluster.dispose());

test('two clusters are made side by side, and one is deleted without harm to the other', async () => {
  cluster = new TestCluster('left');
  const other = new TestCluster('right', {}, cluster.cli);
  const [left, right] = await Promise.all([cluster.apply(), other.apply()]);
  expect(left.json.endpoint).not.toBe(right.json.endpoint);
  expect((await cluster.cli.run('status', '-o', 'json')).json.error.code).toBe('NAME_REQUIRED');
  await cluster.cli.ok('delete', other.name, '--yes');
  expect((await cluster.verify()).problems).toEqual({});
});

test('a dual-stack cluster with its own etcd machine and a tunnel grows by a worker, and refuses a new domain', async () => {
  const network = {
    pods: ['10.244.0.0/16', 'fd00:10:244::/56'],
    services: ['10.96.0.0/12', 'fd00:10:96::/112'],
    mode: 'vxlan',
  };
  const spec = { etcd: { count: 1 }, controlPlane: { count: 2 }, network };
  cluster = new TestCluster('wide', spec);
  await cluster.apply();
  expect(await cluster.on('cp-1', 'ip -6 route show proto 177')).toMatch(/fd00:10:244:.* dev slipway.vxlan/);

  cluster.write({ ...spec, workers: [{ name: 'general' }] });
  const { json } = await cluster.apply();
  // With the first worker, the control planes get the taint that keeps ordinary pods away.
  const others = json.changes.filter(({ subject }) => subject.name !== cluster.machine('general-1'));
  expect(others).toMatchObject(Array(2).fill({ disruption: 'none', reason: expect.stringContaining('taints') }));

  cluster.write({ ...spec, workers: [{ name: 'general' }], network: { ...network, dnsDomain: 'other.local' } });
  expect((await cluster.cli.run('apply', '-f', cluster.file, '-o', 'json')).json.error.code).toBe('FIELD_IMMUTABLE');
});
