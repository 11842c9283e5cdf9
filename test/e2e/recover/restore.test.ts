import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { RestoringCluster } from '../../bed/restoring.ts';
import { podman } from '../../bed/seal.ts';

describe('three control planes and two workers', () => {
  const spec = { controlPlane: { count: 3 }, workers: [{ name: 'general', count: 2 }] };
  const cluster = new RestoringCluster('restore', spec);
  const { cli, name } = cluster;
  const NEW = ['cp-4', 'cp-5', 'cp-6'];
  const objectsOf = (kind: string, count: number, field: string) =>
    Array.from({ length: count }, (_, index) => ({
      apiVersion: 'v1',
      kind,
      metadata: { name: `item-${index}`, namespace: 'default', labels: { stored: 'yes' } },
      [field]: { text: `${kind} ${index}` },
    }));
  /** With their uids and versions, so an object that was made again would not pass. */
  const stored = () => cluster.kubectl(['get', 'configmaps,secrets', '-l', 'stored', '-o', 'json']);
  const revision = async (machine: string) =>
    Number((await cluster.etcd(machine, 'maintenance/status')).header.revision);
  const servers = (machine: string) => cluster.inside(machine, "pgrep -l '^(etcd|kube-apiserver|kubelet)$' || true");
  let before: string;

  beforeAll(async () => {
    await cluster.change('creation of 3 + 2');
    const objects = [...objectsOf('ConfigMap', 1000, 'data'), ...objectsOf('Secret', 20, 'stringData')];
    await cluster.kubectl(['create', '--validate=false', '-f', '-'], objects);
    before = await stored();
    await cluster.backUp();
    await cluster.kubectl(['create', 'configmap', 'late']);
    await cluster.kubectl(['label', 'configmap', 'late', 'stored=yes']);
  });
  afterAll(() => cluster.dispose());

  test('with all control planes and the state lost, the backup and its key bring every object back', async () => {
    const seen = await revision('cp-1');
    // Two keep their disks, so that a whole quorum of the old cluster can come back.
    cluster.destroy('cp-1');
    podman('kill', cluster.machine('cp-2'), cluster.machine('cp-3'));
    cluster.loseState();
    await cluster.restore('restore of 3 + 2 onto new control planes', '--gone', `cp-2,${name}-cp-3`);

    expect(JSON.parse(before).items).toHaveLength(1020);
    expect(await stored()).toBe(before);
    expect(await cluster.nodeNames()).toEqual([...NEW, 'general-1', 'general-2']);
    expect(await revision('cp-4')).toBeGreaterThan(seen + 1e9);
    const old = cluster.etcd('cp-4', 'kv/range', { key: btoa('a'), revision: seen });
    await expect(old).rejects.toThrow(/error: 400/);
  });

  test('old control planes that come back stop themselves, and the next apply removes them', async () => {
    podman('start', cluster.machine('cp-2'), cluster.machine('cp-3'));
    for (const machine of ['cp-2', 'cp-3']) {
      await expect
        .poll(() => cluster.inside(machine, 'ls /etc/slipway/replaced-*'), { timeout: 60_000, interval: 1000 })
        .toContain('kube-apiserver.yaml');
      await cluster.inside(machine, 'systemctl is-system-running --wait || true');
      expect(await servers(machine)).toBe('');
      await cluster.inside(machine, 'test -d /var/lib/etcd/member/wal');
    }
    expect(await stored()).toBe(before);
    expect(await cluster.members('cp-4')).toEqual(NEW);
    expect(await cluster.nodeNames()).toEqual([...NEW, 'general-1', 'general-2']);

    const { changes } = await cluster.change('removing the old control planes');
    expect(cluster.touched(changes)).toEqual(['cp-2', 'cp-3']);
    expect(cluster.containers()).toEqual([...NEW, 'general-1', 'general-2']);
  });

  test('after lost quorum a restore is killed, apply founds nothing, and the restore then finishes', async () => {
    await cluster.kubectl(['delete', 'configmap', 'item-7']);
    const seen = await revision('cp-4');
    for (const machine of ['cp-5', 'cp-6'])
      await cluster.inside(machine, 'systemctl stop kubelet; kill -KILL $(pgrep -x etcd); rm -r /var/lib/etcd/member');
    await cluster.expectFailure('QUORUM_LOST', 'apply', name, '--yes');
    const rescue = await cli.ok('backup', name, '--to', `${cluster.backups}-rescue`);
    expect(rescue.stderr).toContain('no quorum');

    const { child, done, saw } = cli.start(...cluster.restoreArgs());
    await saw(/restoring etcd's data/);
    child.kill('SIGKILL');
    await done;
    const state = cluster.state;
    await cluster.expectFailure('RESTORE_UNFINISHED', 'apply', '-f', cluster.file, '--yes');
    await cluster.expectFailure('RESTORE_UNFINISHED', 'backup', name, '--to', cluster.backups);
    expect(cluster.state).toEqual(state);

    const { json } = await cli.ok('restore', name, '--yes', '-o', 'json', '--timeout', '5m');
    console.log(`measured: restore of 3 + 2 in place: ${(json.durationMs / 1000).toFixed(1)} s`);
    expect(await stored()).toBe(before);
    expect(await revision('cp-4')).toBeGreaterThan(seen);
    expect(await cluster.members('cp-5')).toEqual(NEW);
    await cluster.inside('cp-4', 'ls /var/lib/etcd/replaced-*/member/snap/db');
    await cluster.expectSettled();
  });
});
