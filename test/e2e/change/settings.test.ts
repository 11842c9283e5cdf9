import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { ChangingCluster } from '../../bed/changing.ts';
import { PROBE_IMAGE } from '../../bed/cluster.ts';
import { budget, deployment } from '../../bed/traffic.ts';

describe('settings, drift and upkeep', () => {
  const general: any = { name: 'general', labels: { old: 'yes' }, files: [{ path: '/etc/site', content: 'ours\n' }] };
  const spec: any = { workers: [general] };
  const cluster = new ChangingCluster('settings', spec);
  const worker = cluster.machine('general-1');
  beforeAll(async () => void (await cluster.change('creation of 1 + 1')));
  afterAll(() => cluster.dispose());

  test('labels and taints change with no restart', async () => {
    const taints = [{ key: 'example.com/slow', effect: 'PreferNoSchedule' }];
    Object.assign(general, { labels: { tier: 'web' }, taints });
    const before = await cluster.processes('general-1');
    const { changes } = await cluster.change('new labels and taints', spec);
    const [, node] = await cluster.nodes();
    expect(node).toMatchObject({ labels: { tier: 'web' }, taints });
    expect(node!.labels).not.toHaveProperty('old');
    expect([cluster.touched(changes), await cluster.processes('general-1')]).toEqual([['general-1'], before]);
  });

  test("an API server's argument and a new name touch neither etcd nor the worker", async () => {
    spec.kubernetes = { certSANs: ['api.example.test'], apiServer: { extraArgs: { 'event-ttl': '2h' } } };
    const others = async () => [await cluster.processes('cp-1', 'etcd'), await cluster.processes('general-1')];
    const before = await others();
    const { changes } = await cluster.change('a new argument and SAN', spec);
    expect([cluster.touched(changes), await others()]).toEqual([['cp-1'], before]);
    expect(await cluster.inside('cp-1', 'ps -ww -C kube-apiserver -o args=')).toContain('--event-ttl=2h');
    expect(await cluster.kubectl(['get', '--raw', '/readyz', '--tls-server-name=api.example.test'])).toBe('ok');
  });

  test('a kubelet argument that does not exist is taken back, with its complaint', async () => {
    cluster.write({ ...spec, workers: [{ ...general, kubelet: { extraArgs: { 'no-such-flag': 'x' } } }] });
    const { message } = await cluster.expectFailure('ROLLED_BACK', 'apply', '-f', cluster.file, '--yes');
    expect(message).toMatch(/general-1 .*no-such-flag/);
    cluster.write(spec);
    await cluster.expectSettled();
  });

  test("a group's kubelet argument and a mirror reach the machines, and the API server runs on", async () => {
    general.kubelet = { extraArgs: { 'max-pods': '42' } };
    spec.registry = { mirrors: [{ registry: 'images.example.test', url: 'https://127.0.0.1:5999' }] };
    const before = await cluster.processes('cp-1', 'kube-apiserver');
    await cluster.change('a new kubelet argument and mirror', spec);
    await cluster.kubectl(['wait', `node/${worker}`, '--for=jsonpath={.status.capacity.pods}=42', '--timeout=30s']);
    for (const machine of ['cp-1', 'general-1']) {
      const hosts = await cluster.inside(machine, 'cat /etc/containerd/certs.d/images.example.test/hosts.toml');
      expect(hosts).toContain('127.0.0.1:5999');
    }
    expect(await cluster.processes('cp-1', 'kube-apiserver')).toBe(before);
  });

  test('drift shows in plan, makes a saved plan stale, and is undone', async () => {
    const saved = join(cluster.cli.directory, 'before-drift.plan');
    expect((await cluster.plan('--out', saved)).changes).toEqual([]);
    await cluster.inside('general-1', 'echo theirs >/etc/site');
    await cluster.kubectl(['label', 'node', worker, 'tier-']);
    const { code, changes } = await cluster.plan('--detailed-exitcode');
    expect([code, cluster.touched(changes)]).toEqual([3, ['general-1']]);
    expect(JSON.stringify(changes)).toContain('/etc/site');
    await cluster.expectFailure('PLAN_STALE', 'apply', '--plan', saved);
    await cluster.change('undoing drift');
    expect(await cluster.inside('general-1', 'cat /etc/site')).toBe('ours');
    await cluster.expectSettled();
  });

  test("patch runs the user's command once on every machine, as it was typed", async () => {
    await cluster.machineCommand('patch', '--all', '--command', `echo "it's" '$HOME' >>/root/patched`);
    for (const machine of ['cp-1', 'general-1'])
      expect(await cluster.inside(machine, 'cat /root/patched')).toBe("it's $HOME");
    await cluster.expectSettled();
  });

  test("reboot restarts one machine, and keeps the user's own cordon", async () => {
    await cluster.expectFailure('MACHINE_NOT_FOUND', 'machine', 'reboot', cluster.name, 'general-9', '--yes');
    await cluster.kubectl(['cordon', worker]);
    const before = await cluster.processes('general-1', 'systemd');
    await cluster.machineCommand('reboot', worker);
    expect(await cluster.processes('general-1', 'systemd')).not.toBe(before);
    expect((await cluster.nodes())[1]).toMatchObject({ ready: true, cordoned: true });
    await cluster.kubectl(['uncordon', worker]);
  });

  test('a drain that cannot finish names the budget and the pod, and leaves the machine in service', async () => {
    general.rollout = { drainTimeout: '5s' };
    expect(cluster.touched((await cluster.change('a new drain timeout', spec)).changes)).toEqual([]);
    const container = { name: 'main', image: await PROBE_IMAGE(), command: ['sleep', '3600'] };
    const placement = { nodeName: worker, tolerations: [{ operator: 'Exists' }], terminationGracePeriodSeconds: 1 };
    const unplaced = { nodeSelector: { absent: 'yes' } };
    await cluster.kubectl(
      ['apply', '-f', '-'],
      [
        deployment('healthy', 1, { app: 'held' }, { containers: [container], ...placement }),
        deployment('stuck', 1, { app: 'held' }, { containers: [container], ...unplaced }),
        budget('held', 1),
      ],
    );
    await cluster.kubectl(['wait', 'pdb/held', '--for=jsonpath={.status.currentHealthy}=1', '--timeout=90s']);
    const before = await cluster.processes('general-1');
    const { message } = await cluster.expectFailure('DRAIN_BLOCKED', 'machine', 'reboot', worker, '--yes');
    expect(message).toMatch(/default\/healthy-\S+ .* default\/held .*stuck-\S+: Unschedulable/);
    expect(await cluster.processes('general-1')).toBe(before);
    await cluster.expectSettled();
  });
});
