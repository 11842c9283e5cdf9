import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { ChangingCluster } from '../../bed/changing.ts';
import { measured } from '../../bed/cluster.ts';

const settings = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'settings', namespace: 'default' } };
const cluster = new ChangingCluster('lost', { addons: [{ name: 'own', content: JSON.stringify(settings) }] });
afterAll(() => cluster.dispose());

test("a local cluster's lost state comes back from its containers", async () => {
  const { cli, name } = cluster;
  await cluster.apply();
  await cluster.seed();
  const [{ id, machines, addons, providerMemory, pki }, processes] = [
    cluster.state.state,
    await cluster.processes('cp-1'),
  ];
  rmSync(cli.home, { recursive: true });
  expect((await cluster.expectFailure('CLUSTER_EXISTS', 'apply', '-f', cluster.file)).fix).toContain(
    `slipway adopt ${name}`,
  );

  const adoption = ['adopt', name, '--out', join(cli.directory, 'again.yaml'), '-o', 'json'];
  const { json, seconds } = await cli.ok(...adoption);
  measured('recovery of a lost local state', seconds);
  expect(json).toMatchObject({ id, outcome: 'recovered', findings: [] });
  const { admin: _admin, ...keys } = pki;
  expect(cluster.state.state).toMatchObject({ id, machines, addons, providerMemory, pki: keys });
  expect((await cli.ok(...adoption)).json.outcome).toBe('unchanged');
  expect((await cluster.change('an apply after the recovery')).changes).toEqual([]);
  expect((await cli.ok('plan', '-f', json.specPath, '-o', 'json')).json.changes).toEqual([]);
  expect(await cluster.processes('cp-1')).toBe(processes);
  await cluster.expectData();
});
