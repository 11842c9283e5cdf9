import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { type HostBed, startHosts } from '../../bed/hosts.ts';
import { RestoringCluster } from '../../bed/restoring.ts';
import { groupOn, providerOf } from '../../bed/ssh-cluster.ts';

describe('hosts behind a floating address', () => {
  const cluster = new RestoringCluster('restore-hosts');
  let bed: HostBed;
  const specOn = (plane: string, endpoint = bed.floatingAddress) => ({
    provider: providerOf(bed),
    endpoint: { host: endpoint },
    controlPlane: groupOn(bed, plane),
    workers: [{ name: 'general', ...groupOn(bed, 'worker') }],
  });
  const holds = async (host: string) => (await bed.on(host, `ip -o address show to ${bed.floatingAddress}`)) !== '';

  beforeAll(async () => {
    bed = await startHosts({ names: ['old', 'new', 'worker'], directory: cluster.cli.directory });
    await cluster.change('creation on 1 + 1 hosts', specOn('old'));
    await cluster.seed();
    await cluster.backUp();
  });
  afterAll(() => bed?.stop().then(() => cluster.forget()));

  test('a silent control plane has to be declared gone, and a new host takes its place', async () => {
    await bed.kill('old');
    cluster.loseState();
    cluster.write(specOn('new'));
    const { fix } = await cluster.expectFailure('MACHINE_UNACCOUNTED', ...cluster.restoreArgs('-f', cluster.file));
    expect(fix).toContain('--gone old');
    expect((await bed.tryOn('new', 'ls /etc/slipway')).exitCode).not.toBe(0);

    await cluster.restore('restore onto a new host', '-f', cluster.file, '--gone', 'old');
    await cluster.expectData();
    expect(await cluster.nodeNames()).toEqual(['new', 'worker']);
    await cluster.expectSettled();
  });

  test('the old one, which is a quorum by itself, boots and takes neither the address nor a Node', async () => {
    await bed.start('old');
    expect(await bed.on('old', 'ls /etc/slipway/replaced-*')).toContain('keepalived.yaml');
    expect(await bed.on('old', "pgrep -l 'etcd|kube|keepalived' || true")).toBe('');
    expect([await holds('old'), await holds('new')]).toEqual([false, true]);
    expect(await cluster.nodeNames()).toEqual(['new', 'worker']);
  });

  test('a running cluster is restored back onto the old host, at another endpoint', async () => {
    const endpoint = bed.floatingAddress.replace(/\d+$/, '249');
    cluster.write(specOn('old', endpoint));
    const restored = await cluster.restore('restore at another endpoint', '-f', cluster.file);
    expect(restored.endpoint).toBe(`https://${endpoint}:6443`);
    expect(restored.kept).toEqual([{ machine: 'old', path: expect.stringContaining('/var/lib/etcd/replaced-') }]);
    expect(await bed.on('new', "pgrep -l 'etcd|kube-apiserver|keepalived' || true")).toBe('');
    expect(await holds('new')).toBe(false);
    await cluster.expectData();
    await cluster.expectSettled();
  });
});
