import { afterEach, expect, test } from 'vitest';
import { cachedRelease, measured, TestCluster } from '../../bed/cluster.ts';
import { stageRelease, upgradeScripts } from '../../bed/plain-upgrade.ts';

let cluster: TestCluster;
afterEach(() => cluster.dispose());

test('1.29.4, the oldest, passes the proof', async () => {
  cluster = new TestCluster('oldest', { kubernetes: { version: '1.29' }, workers: [{ name: 'general' }] });
  expect((await cluster.apply()).json).toMatchObject({ version: '1.29.4', proof: { ok: true } });
});

test(
  '1.33.4 passes the proof, and plain kubeadm upgrades each of its machines to 1.34.3',
  { timeout: 1_500_000 },
  async () => {
    cluster = new TestCluster('upgraded', {
      kubernetes: { version: '1.33' },
      controlPlane: { count: 3 },
      workers: [{ name: 'general' }],
    });
    expect((await cluster.apply()).json).toMatchObject({ version: '1.33.4', proof: { ok: true } });
    const started = performance.now();
    const next = await cachedRelease('1.34.3');

    const machines = ['cp-1', 'cp-2', 'cp-3', 'general-1'];
    for (const machine of machines) stageRelease(cluster.machine(machine), next);
    for (const machine of machines) {
      const container = cluster.machine(machine);
      for (const script of Object.values(upgradeScripts(next, machine === 'cp-1'))) await cluster.on(machine, script);
      const node = async () => (await cluster.tryKubectl(['get', 'node', container, '--no-headers'])).stdout;
      await expect.poll(node, { timeout: 180_000, interval: 1000 }).toMatch(/ Ready .*v1\.34\.3/);
      await expect
        .poll(() => cluster.cli.run('status', cluster.name).then(({ code }) => code), {
          timeout: 180_000,
          interval: 1000,
        })
        .toBe(0);
    }
    measured('plain kubeadm upgrade of 3 + 1', (performance.now() - started) / 1000);

    // The nodes now run a version that Slipway did not put there, which the proof must say, and nothing else.
    const { problems } = await cluster.verify('45s');
    expect(Object.keys(problems).toSorted()).toEqual(['node/cp-1', 'node/cp-2', 'node/cp-3', 'node/general-1']);
    expect(problems['node/cp-1']).toContain('1.34.3');
  },
);
