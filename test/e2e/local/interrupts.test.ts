import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, test } from 'vitest';
import { TestCluster } from '../../bed/cluster.ts';
import { engineContents } from '../../bed/computer.ts';
import { podman } from '../../bed/seal.ts';

let cluster: TestCluster;
afterEach(() => cluster.dispose());

const stored = () => (existsSync(join(cluster.stateDirectory, 'state.json')) ? cluster.state.state : undefined);
const hasContainer = (machine: string) =>
  podman('ps', '--all', '--format={{.Names}}').includes(cluster.machine(machine));

/** Starts apply, and ends it with the signal as soon as the moment has come. */
async function interrupt(signal: NodeJS.Signals, moment: () => unknown) {
  const apply = cluster.cli.start('apply', '-f', cluster.file);
  await expect.poll(moment, { timeout: 180_000, interval: 20 }).toBeTruthy();
  apply.child.kill(signal);
  return apply.done;
}

test('apply is killed while it makes machines, founds etcd and joins a worker, and each time carries on', async () => {
  cluster = new TestCluster('killed', { controlPlane: { count: 3 }, workers: [{ name: 'general' }] });
  await interrupt('SIGKILL', () => hasContainer('cp-1'));
  expect(stored().etcd.founders).toEqual([]);

  // With no quorum possible the founding lasts, so the kill is sure to come in the middle of it.
  await expect
    .poll(() => podman('ps', '--format={{.Names}}').match(/-cp-\d/g)?.length, { timeout: 60_000 })
    .toBeGreaterThan(0);
  const blocked = podman('ps', '--format={{.Names}}')
    .split('\n')
    .find((name) => name.startsWith(cluster.machine('cp-')))!;
  podman(
    'exec',
    blocked,
    'nft',
    'add table inet site; add chain inet site c { type filter hook input priority -10; }; add rule inet site c tcp dport 2380 drop; add rule inet site c tcp sport 2380 drop',
  );
  const founding = () =>
    stored().etcd.founders.length > 0 &&
    podman('exec', blocked, 'sh', '-c', 'ls /var/lib/etcd/member/wal 2>/dev/null || true');
  await interrupt('SIGKILL', founding);
  const { founders, formed } = stored().etcd;
  expect([founders.length, formed]).toEqual([3, false]);
  podman('exec', blocked, 'nft', 'delete table inet site');

  await interrupt(
    'SIGKILL',
    () => stored().initialized && podman('exec', cluster.machine('general-1'), 'sh', '-c', 'pgrep -x kubeadm || true'),
  );
  expect(stored()).toMatchObject({ phase: 'creating', etcd: { founders, formed: true } });

  const { json } = await cluster.apply();
  expect(json).toMatchObject({ created: true, proof: { ok: true } });
  expect(json.proof.checks.filter(({ name }) => name.startsWith('dns/'))).toHaveLength(4);
});

test('a kubelet that restarts after its request was approved, and asks again, gets its certificate', async () => {
  cluster = new TestCluster('asks-again');
  const apply = cluster.cli.start('apply', '-f', cluster.file, '-o', 'json');
  await apply.saw(/registering the node: done/);
  const forget = 'systemctl stop kubelet; rm -f /var/lib/kubelet/pki/kubelet-server-*; systemctl start kubelet';
  podman('exec', cluster.machine('cp-1'), 'sh', '-ec', forget);
  expect((await apply.done).json).toMatchObject({ created: true, proof: { ok: true } });
  const reasons = await cluster.kubectl(['get', 'csr', '-o', 'jsonpath={.items[*].status.conditions[*].reason}']);
  expect(reasons.match(/SlipwayApproved/g)).toHaveLength(2);
});

test.each([
  ['SIGKILL', 'as the first machine appears', () => hasContainer('cp-1')],
  ['SIGKILL', 'as soon as there is state', stored],
  ['SIGINT', 'once etcd is founded', () => stored()?.etcd.formed],
] as const)('after %s %s, delete leaves nothing', async (signal, _when, moment) => {
  const before = engineContents();
  cluster = new TestCluster('dropped', { workers: [{ name: 'general', count: 2 }] });
  const { code } = await interrupt(signal, moment);
  expect(code).toBe(signal === 'SIGINT' ? 130 : null);
  await cluster.cli.ok('delete', cluster.name, '--yes');
  expect(engineContents()).toEqual(before);
  expect(readdirSync(join(cluster.cli.home, 'clusters'))).toEqual([]);
});
