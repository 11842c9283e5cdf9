import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { launch, succeeding } from '../../bed/cli.ts';
import { measured, TestCluster } from '../../bed/cluster.ts';
import { INSTALLATIONS, InstalledCli, loadingAll, nodeOf, packageOf } from '../../bed/package.ts';

describe.each(INSTALLATIONS)('installed from $from on Node.js $node, globally: $global', (way) => {
  const cli = new InstalledCli(way);
  const cluster = new TestCluster(`${way.from}-${way.node}`, {}, cli);
  afterAll(() => cluster.dispose());

  test('all of it loads with no warning', async () => {
    const script = `console.log(parseInt(process.versions.node)); ${loadingAll(packageOf(way))}`;
    const { stdout, stderr } = await succeeding(launch(nodeOf(way), ['-e', script], cli.env).done);
    expect([stdout, stderr]).toEqual([`${way.node}\n${readdirSync(join(packageOf(way), 'dist/chunks')).length}\n`, '']);
  });

  test('apply builds and proves a cluster', async () => {
    const { json, stderr, seconds } = await cluster.apply();
    expect(json.proof.ok).toBe(true);
    expect(stderr).not.toMatch(/\(node:\d+\)/);
    measured('apply', seconds);
  });

  if (way.from !== 'tarball' || !way.global) return;
  test('manager install starts the controller from an image of this installation', async () => {
    const { stderr } = await cli.ok('manager', 'install', cluster.name, '--replicas', '1', '--timeout', '5m');
    expect(stderr).not.toMatch(/\(node:\d+\)/);
    const deployments = ['get', 'deployments', '-A', '-l', 'app.kubernetes.io/name=slipway-manager'];
    expect(await cluster.kubectl([...deployments, '-o', 'jsonpath={..readyReplicas}'])).toBe('1');
  });
});
