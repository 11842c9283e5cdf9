import { copyFileSync, existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { measured, TestCluster } from '../../bed/cluster.ts';
import { kubectlFor } from '../../bed/manager.ts';

test('a cluster is moved into itself, scales itself and is moved out, with each move killed half-way', async () => {
  const cluster = new TestCluster('itself');
  const { cli, name } = cluster;
  await cluster.apply();
  const kubeconfig = join(cli.directory, 'admin.yaml');
  copyFileSync(join(cluster.stateDirectory, 'kubeconfig'), kubeconfig);
  const kubectl = kubectlFor(kubeconfig);
  await cli.ok('manager', 'install', name, '--image=unused', '--replicas=0');
  // A pod cannot make the containers of provider local, so the controller is a process.
  const controller = cli.start('manager', 'run', `--kubeconfig=${kubeconfig}`, '--allow-provider', 'local');
  onTestFinished(async () => {
    controller.child.kill('SIGKILL');
    await cli.run('move', name, '--here', '--timeout=1m');
    await cluster.dispose();
  });
  const killedAndResumed = async (...to: string[]) => {
    const first = cli.start('move', name, ...to);
    await first.saw(/taking over/);
    first.child.kill('SIGKILL');
    expect((await first.done).code).toBe(null);
    const { json, seconds } = await cli.ok('move', name, ...to, '-o', 'json');
    measured(`the rest of move ${to[0]}`, seconds);
    return json;
  };

  const { self, recovery } = await killedAndResumed('--to', name);
  expect(self).toBe(true);
  expect([recovery.location, recovery.keyFile].map(existsSync)).toEqual([true, true]);
  expect(existsSync(join(cluster.stateDirectory, 'state.json'))).toBe(false);
  expect((await cli.run('delete', name, '--yes', '-o', 'json')).json.error.code).toBe('OWN_CLUSTER');

  const spec = { workers: [{ name: 'general', count: 1 }] };
  await kubectl(['patch', 'slip', name, '--type=merge', `--patch=${JSON.stringify({ spec })}`]);
  const row = (): Promise<string> => kubectl(['get', 'slip', '--no-headers']);
  await expect.poll(row, { timeout: 240_000, interval: 2000 }).toMatch(/Ready .* 2\/2|Failed/);
  expect(await row()).toMatch(/Ready .* 2\/2/);
  expect((await cli.ok('status', name, '-o', 'json')).json.machines).toHaveLength(2);

  await killedAndResumed('--here');
  expect(await kubectl(['get', 'slip,secrets', '-o=name'])).toBe('');
  cluster.write(spec);
  expect((await cli.ok('plan', '-f', cluster.file, '-o', 'json')).json.changes).toEqual([]);
});
