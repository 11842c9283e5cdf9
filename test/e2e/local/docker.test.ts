import { afterAll, beforeAll, expect, test } from 'vitest';
import { Cli } from '../../bed/cli.ts';
import { TestCluster } from '../../bed/cluster.ts';
import { hostSettings } from '../../bed/computer.ts';
import { startDocker } from '../../bed/docker.ts';

let docker: Awaited<ReturnType<typeof startDocker>>;
let cluster: TestCluster;

beforeAll(async () => {
  docker = await startDocker();
  cluster = new TestCluster(
    'docker',
    { provider: { local: { engine: 'docker' } }, workers: [{ name: 'general' }] },
    new Cli(docker.env),
  );
});
afterAll(() => cluster?.dispose().finally(() => docker.stop()));

test('on Docker a cluster is proven, stopped, started and deleted with nothing left', async () => {
  const settings = hostSettings();
  expect((await cluster.apply()).json.proof.ok).toBe(true);
  // Docker's resolver knows the containers' names, so this answer shows that pods reach it.
  const lookup = `busybox nslookup -type=a ${cluster.machine('lb')}. 10.96.0.10`;
  expect(await cluster.on('general-1', lookup)).toContain(cluster.state.state.infrastructure.endpoint.host);
  await cluster.cli.ok('stop');
  await cluster.cli.ok('start');
  expect(hostSettings()).toEqual(settings);

  await cluster.cli.ok('delete', cluster.name, '--yes');
  expect([
    docker.call('ps', '-aq'),
    docker.call('volume', 'ls', '-q'),
    docker.call('network', 'ls', '-qf', 'name=slipway'),
  ]).toEqual(['', '', '']);
});
