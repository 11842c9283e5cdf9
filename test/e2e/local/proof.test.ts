import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { TestCluster } from '../../bed/cluster.ts';
import { podman } from '../../bed/seal.ts';
import { buildWebhookImage, webhookManifests, webhookNames } from '../../bed/webhook.ts';

const ETCD =
  'curl -fsS --cacert /etc/kubernetes/pki/etcd/ca.crt --cert /etc/kubernetes/pki/etcd/peer.crt --key /etc/kubernetes/pki/etcd/peer.key https://127.0.0.1:2379/v3';
const PATIENCE = '12s';

describe('each check of the proof fails when its subject is broken', () => {
  const cluster = new TestCluster('proof', { controlPlane: { count: 3 } });
  const etcd = async (method: string, body: object) =>
    JSON.parse(await cluster.on('cp-1', `${ETCD}/${method} -d '${JSON.stringify(body)}'`));
  const drop = (machine: string, hook: string, match: string) =>
    cluster.on(
      machine,
      `nft 'add table inet site; add chain inet site c { type filter hook ${hook} priority -110; }; add rule inet site c ${match} drop'`,
    );
  const undrop = (machine: string) => cluster.on(machine, 'nft delete table inet site');

  /** The proof's verdict while something is broken. It is mended whatever the verdict. */
  async function whileBroken(damage: () => unknown, mend: () => unknown) {
    await damage();
    try {
      const result = await cluster.verify(PATIENCE);
      expect([result.ok, result.code]).toEqual([false, 1]);
      return result;
    } finally {
      await mend();
    }
  }
  const expectHealthy = async () => expect((await cluster.verify('3m')).problems).toEqual({});

  beforeAll(() => cluster.apply());
  afterAll(() => cluster.dispose());

  test('none fails on the healthy cluster, by name or by kubeconfig, and no probe is left', async () => {
    await expectHealthy();
    const { json } = await cluster.cli.ok(
      'verify',
      '--kubeconfig',
      `${cluster.stateDirectory}/kubeconfig`,
      '-o',
      'json',
    );
    expect(json.ok).toBe(true);
    await expect
      .poll(() => cluster.kubectl(['get', 'pods,services,jobs', '-A', '-o', 'name']), { timeout: 30_000 })
      .not.toContain('probe');
  });

  test('an interrupted proof removes its probes', async () => {
    await drop('cp-2', 'input', 'tcp dport 10250');
    const proof = cluster.cli.start('verify', cluster.name);
    const probes = () => cluster.kubectl(['get', 'pods,services,jobs', '-n', 'kube-system', '-o', 'name']);
    await expect.poll(probes, { timeout: 30_000 }).toContain('pod/slipway-probe');
    proof.child.kill('SIGINT');
    expect((await proof.done).code).toBe(130);
    await undrop('cp-2');
    await expect.poll(probes, { timeout: 30_000 }).not.toContain('probe');
  });

  test('logs and exec', async () => {
    const { status } = await whileBroken(
      () => drop('cp-2', 'input', 'tcp dport 10250'),
      () => undrop('cp-2'),
    );
    expect(status).toMatchObject({
      'logs/cp-2': 'failed',
      'exec/cp-2': 'failed',
      'logs/cp-1': 'passed',
      'node/cp-2': 'passed',
    });
  });

  test('small packets between pods', async () => {
    const { status } = await whileBroken(
      () => drop('cp-2', 'forward', 'iifname eth0'),
      () => undrop('cp-2'),
    );
    expect(status).toMatchObject({ 'pod-network/cp-2': 'failed', 'exec/cp-2': 'passed' });
  });

  test('full-size packets between pods', async () => {
    const { status } = await whileBroken(
      () => drop('cp-2', 'forward', 'iifname eth0 ip length > 1300'),
      () => undrop('cp-2'),
    );
    expect(status).toMatchObject({ 'pod-network-mtu/cp-2': 'failed', 'pod-network/cp-2': 'passed' });
  });

  test('a Service address', async () => {
    const { status } = await whileBroken(
      () => drop('cp-3', 'prerouting', 'ip daddr 10.96.0.0/12 ip daddr != 10.96.0.10'),
      () => undrop('cp-3'),
    );
    expect(status).toMatchObject({ 'service/cp-3': 'failed', 'service/cp-1': 'passed', 'pod-network/cp-3': 'passed' });
  });

  test('DNS', async () => {
    const { status } = await whileBroken(
      () => drop('cp-3', 'prerouting', 'ip daddr 10.96.0.10'),
      () => undrop('cp-3'),
    );
    expect(status).toMatchObject({ 'dns/cp-3': 'failed', 'dns/cp-1': 'passed', 'service/cp-3': 'passed' });
  });

  test('an etcd alarm', async () => {
    const alarm = { memberID: (await etcd('maintenance/status', {})).header.member_id, alarm: 'NOSPACE' };
    const { problems } = await whileBroken(
      () => etcd('maintenance/alarm', { ...alarm, action: 'ACTIVATE' }),
      () => etcd('maintenance/alarm', { ...alarm, action: 'DEACTIVATE' }),
    );
    expect(problems['etcd-alarms']).toContain('NOSPACE');
    await expectHealthy();
  });

  test("etcd's members", async () => {
    let id = '';
    const add = async () =>
      (id = (await etcd('cluster/member/add', { peerURLs: ['https://127.0.0.1:1'], isLearner: true })).member.ID);
    const { status } = await whileBroken(add, () => etcd('cluster/member/remove', { ID: id }));
    expect(status).toMatchObject({ 'etcd-members': 'failed', 'etcd/cp-1': 'passed' });
  });

  test('one API server and one etcd member', async () => {
    const { status } = await whileBroken(
      () => drop('cp-3', 'input', 'iifname eth0 tcp dport { 6443, 2379 }'),
      () => undrop('cp-3'),
    );
    expect(status).toMatchObject({
      'api-server/cp-3': 'failed',
      'etcd/cp-3': 'failed',
      'api-server/cp-1': 'passed',
      'api-endpoint': 'passed',
    });
  });

  test('the endpoint', async () => {
    const balancer = cluster.machine('lb');
    const { status } = await whileBroken(
      () => podman('stop', '-t', '0', balancer),
      () => podman('start', balancer),
    );
    expect(status).toMatchObject({ 'api-endpoint': 'failed', 'api-server/cp-1': 'passed' });
    await expectHealthy();
  });

  test('a Node that is not Ready', async () => {
    const stop = async () => {
      await cluster.on('cp-3', 'systemctl stop kubelet');
      await cluster.kubectl([
        'wait',
        `node/${cluster.machine('cp-3')}`,
        '--for=condition=Ready=Unknown',
        '--timeout=120s',
      ]);
    };
    const { status } = await whileBroken(stop, () => cluster.apply());
    expect(status).toMatchObject({ 'node/cp-3': 'failed', 'node/cp-1': 'passed' });
  });

  describe('with a real HTTPS server in a pod', () => {
    const { webhook, crd, apiService } = webhookNames();
    const checks = [`webhook/${webhook}`, `conversion-webhook/${crd}`, `aggregated-api/${apiService}`];
    const all = (machine: string, status: string) =>
      Object.fromEntries(checks.map((check) => [`${check}/${machine}`, status]));
    const deploy = (options = {}) =>
      cluster.kubectl(
        ['apply', '--server-side', '-f', '-'],
        webhookManifests({
          roles: ['validating', 'conversion', 'aggregated'],
          node: cluster.machine('cp-1'),
          ...options,
        }),
      );

    beforeAll(async () => {
      const { path } = await buildWebhookImage(cluster.cli.directory);
      podman('cp', path, `${cluster.machine('cp-1')}:/var/webhook.tar`);
      await cluster.on('cp-1', 'ctr -n k8s.io images import /var/webhook.tar');
      await deploy();
    });

    test('it passes while the server is healthy', async () => {
      const { status, problems } = await cluster.verify('2m');
      expect(problems).toEqual({});
      expect(status).toMatchObject({ ...all('cp-1', 'passed'), ...all('cp-3', 'passed') });
    });

    test('it fails for the one API server that cannot reach it', async () => {
      const range = await cluster.kubectl(['get', 'node', cluster.machine('cp-1'), '-o', 'jsonpath={.spec.podCIDR}']);
      const { status } = await whileBroken(
        () => drop('cp-2', 'postrouting', `ip saddr != 10.244.0.0/16 ip daddr ${range}`),
        () => undrop('cp-2'),
      );
      expect(status).toMatchObject({ ...all('cp-2', 'failed'), [`webhook/${webhook}/cp-3`]: 'passed' });
    });

    test('it fails on a CA that did not sign its certificate', async () => {
      const { status, problems } = await whileBroken(
        () => deploy({ wrongCa: true }),
        () => deploy(),
      );
      expect(status).toMatchObject(all('cp-1', 'failed'));
      expect(problems[`webhook/${webhook}/cp-1`]).toContain('x509');
    });
  });
});
