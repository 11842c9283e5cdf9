import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { measured, TestCluster } from '../../bed/cluster.ts';
import { type HostBed, startHosts } from '../../bed/hosts.ts';
import { expectPlain, groupOn, providerOf } from '../../bed/ssh-cluster.ts';

describe('two plain hosts behind a jump host, as a user with sudo', () => {
  const cluster = new TestCluster('hosts');
  const { cli } = cluster;
  let bed: HostBed;
  let spec: object;
  const kubectl = (args: string) => bed.on('cp', `kubectl --kubeconfig /etc/kubernetes/admin.conf ${args}`);

  beforeAll(async () => {
    bed = await startHosts({ names: ['cp', 'worker'], jump: true, directory: cli.directory });
    const worker = {
      name: 'general',
      ...groupOn(bed, 'worker'),
      labels: { 'node-role.kubernetes.io/web': 'yes' },
      taints: [{ key: 'example.com/slow', effect: 'PreferNoSchedule' }],
      kubelet: { extraArgs: { 'max-pods': '42' } },
      files: [{ path: '/etc/site/motd', content: "it's $HOME\n" }],
      commands: {
        before: ['cp /etc/site/motd /root/before'],
        after: ['ls /etc/kubernetes/kubelet.conf >>/root/after'],
      },
    };
    spec = {
      provider: providerOf(bed),
      endpoint: { host: bed.floatingAddress },
      controlPlane: groupOn(bed, 'cp'),
      workers: [worker],
    };
    cluster.write(spec);
    await expectPlain(bed);
  });
  afterAll(() => bed?.stop().then(() => cluster.forget()));

  test('become a proven cluster, although the connections drop in the middle', async () => {
    const apply = cli.start('apply', '-f', cluster.file, '-o', 'json', '--timeout', '5m');
    await expect.poll(() => bed.on('worker', 'ls -A /usr/local/bin'), { timeout: 120_000 }).toContain('kube');
    await bed.on('jump', `pkill -KILL -u ${bed.user} sshd`);
    const result = await apply.done;
    expect(result.code, result.stderr + result.stdout).toBe(0);
    expect(result.stderr).toMatch(/trying again|retry/i);
    expect(result.json.proof.checks).toContainEqual(
      expect.objectContaining({ name: 'pod-network-mtu/worker', status: 'passed' }),
    );
    measured('apply on 1 + 1 hosts', result.seconds);
  });

  test("the group's labels, taints, arguments, files and commands took effect, once", async () => {
    const again = await cluster.apply();
    expect(again.json.changes).toEqual([]);
    const node = JSON.parse(await kubectl('get node worker -o json'));
    expect(node).toMatchObject({
      metadata: { labels: { 'node-role.kubernetes.io/web': 'yes' } },
      spec: { taints: [{ key: 'example.com/slow' }] },
      status: { capacity: { pods: '42' } },
    });
    expect(await bed.on('worker', 'cat /root/before /root/after')).toBe("it's $HOME\n/etc/kubernetes/kubelet.conf\n");
  });

  test("a kubelet's new serving certificate is approved with no Slipway at hand", async () => {
    await bed.on('worker', 'rm /var/lib/kubelet/pki/kubelet-server-*; systemctl restart kubelet');
    await expect.poll(() => kubectl('get csr'), { timeout: 60_000 }).toContain('Pending');
    await bed.on(
      'cp',
      'systemctl is-active slipway-approve-renewals.timer; systemctl start slipway-approve-renewals.service',
    );
    await expect
      .poll(() => kubectl('get --raw /api/v1/nodes/worker/proxy/healthz').catch(String), { timeout: 60_000 })
      .toBe('ok');
  });

  test('are refused to another cluster', async () => {
    const other = new TestCluster('other', spec, cli);
    const { code, json } = await cli.run('apply', '-f', other.file, '-o', 'json');
    expect([code, json.error.code]).toEqual([1, 'HOST_IN_OTHER_CLUSTER']);
  });

  test('are plain again after delete, and one that was out of reach by its own script', async () => {
    await bed.setLink('worker', 'down');
    expect((await cli.run('delete', cluster.name, '--yes')).code).toBe(1);
    await cli.ok('delete', cluster.name, '--yes', '--abandon-unreachable');
    await bed.on('worker', 'sh /etc/slipway/reset.sh');
    await expectPlain(bed);
  });
});
