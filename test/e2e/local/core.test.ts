import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { Cli } from '../../bed/cli.ts';
import { measured, PROBE_IMAGE, TestCluster } from '../../bed/cluster.ts';
import { engineContents, hostSettings } from '../../bed/computer.ts';
import { expectWorkloadToServe } from '../../bed/workload.ts';

describe('a local cluster of one control plane and one worker', () => {
  const cli = new Cli();
  const shared = join(cli.directory, 'a folder, with a comma');
  const machine = {
    mounts: [{ hostPath: shared, path: '/shared', readOnly: true }],
    ports: [{ port: 30080, hostPort: 18080 }],
  };
  const worker = { name: 'general', count: 1, labels: { tier: 'web' }, machine };
  const cluster = new TestCluster('core', { workers: [worker] }, cli);
  const before = { settings: hostSettings(), engine: engineContents() };
  mkdirSync(shared);
  writeFileSync(join(shared, 'note'), 'from the computer');
  afterAll(() => cluster.dispose());

  test('plan lists the changes and makes none', async () => {
    const { json } = await cli.ok('plan', '-f', cluster.file, '-o', 'json');
    const created = json.changes.filter(({ action }) => action === 'create').map(({ subject }) => subject.name);
    expect(created).toEqual(expect.arrayContaining([cluster.machine('cp-1'), cluster.machine('general-1')]));
    expect(engineContents()).toEqual(before.engine);
    expect(existsSync(cluster.stateDirectory)).toBe(false);
  });

  test('apply builds and proves it, and meanwhile a second apply is told who holds it', async () => {
    const first = cli.start('apply', '-f', cluster.file, '-o', 'json', '--timeout', '5m');
    await first.saw(/creating the machine/);
    const second = await cli.run('apply', '-f', cluster.file, '-o', 'json');
    expect(second.code).toBe(1);
    expect(second.json.error).toMatchObject({
      code: 'CLUSTER_LOCKED',
      message: expect.stringContaining(`${first.child.pid}`),
    });

    const result = await first.done;
    expect(result.code, result.stderr).toBe(0);
    expect(result.json.proof.checks.map(({ name }) => name)).toContain(`dns/${cluster.machine('general-1')}`);
    expect(statSync(join(cluster.stateDirectory, 'state.json')).mode & 0o777).toBe(0o600);
    measured('apply of 1 + 1', result.seconds);
  });

  test('status and list describe it', async () => {
    const { json } = await cli.ok('status', '-o', 'json');
    expect(json).toMatchObject({ name: cluster.name, healthy: true, version: '1.34.3' });
    expect(json.machines.map(({ role, state }) => `${role} ${state}`)).toEqual(['control-plane ready', 'worker ready']);
    expect((await cli.ok('list', '-o', 'json')).json.items).toMatchObject([{ name: cluster.name, phase: 'created' }]);
    expect(await cluster.kubectl(['get', 'nodes', '-l', 'tier=web', '-o', 'name'])).toBe(
      `node/${cluster.machine('general-1')}`,
    );
  });

  test('kubectl deploys a workload and reaches it through a Service and a published port', async () => {
    await expectWorkloadToServe(cluster);
    await cluster.kubectl(['create', 'service', 'nodeport', 'outside', '--tcp=80:8080', '--node-port=30080']);
    await cluster.kubectl(['set', 'selector', 'service', 'outside', 'app=web']);
    const page = () =>
      fetch('http://127.0.0.1:18080', { signal: AbortSignal.timeout(2000) }).then((reply) => reply.text(), String);
    await expect.poll(page, { timeout: 30_000 }).toContain('hello from web');
    expect(await cluster.kubectl(['get', 'pods', '-l', 'app=web', '-o', 'jsonpath={..image}'])).toContain(
      await PROBE_IMAGE(),
    );
  });

  test('a second apply changes and restarts nothing', async () => {
    const processes = "pgrep -x 'kubelet|containerd|etcd|kube-.*|coredns' | sort";
    const snapshot = () => Promise.all(['cp-1', 'general-1'].map((name) => cluster.on(name, processes)));
    const running = await snapshot();
    const { json, seconds } = await cluster.apply();
    expect(json.changes).toEqual([]);
    expect(await snapshot()).toEqual(running);
    measured('second apply', seconds);
  });

  test('exec passes on words and exit codes, and the mount is read-only', async () => {
    expect((await cli.ok('exec', cluster.name, 'cp-1', '--', 'printf', '%s', "$HOME; it's")).stdout).toBe(
      "$HOME; it's",
    );
    expect((await cli.run('exec', cluster.name, 'cp-1', '--', 'sh', '-c', 'exit 7')).code).toBe(7);
    expect(await cluster.on('general-1', 'cat /shared/note; ! touch /shared/new 2>/dev/null')).toBe(
      'from the computer',
    );
  });

  test('Secrets are encrypted at rest, changes are audited, and no join token is left', async () => {
    await cluster.kubectl(['create', 'secret', 'generic', 'probe', '--from-literal=word=plainly-visible']);
    const stored = 'cat /var/lib/etcd/member/wal/*.wal | grep -ac';
    expect(await cluster.on('cp-1', `${stored} plainly-visible || true`)).toBe('0');
    expect(Number(await cluster.on('cp-1', `${stored} k8s:enc:secretbox`))).toBeGreaterThan(0);
    expect(
      await cluster.on('cp-1', `grep '"verb":"create"' /var/log/kubernetes/audit/audit.log | grep '"name":"probe"'`),
    ).toContain('slipway-admin');
    const tokens = [
      'get',
      'secrets',
      '-n',
      'kube-system',
      '--field-selector=type=bootstrap.kubernetes.io/token',
      '-o',
      'name',
    ];
    expect(await cluster.kubectl(tokens)).toBe('');
    expect(
      await cluster.on('cp-1', "find /etc/kubernetes /var/lib/kubelet/config.yaml -type f -perm /077 ! -name '*.crt'"),
    ).toBe('');
  });

  test('nodes see no device of the computer, and have changed none of its settings', async () => {
    const devices = await cluster.on('cp-1', "find /dev -path /dev/pts -prune -o '(' -type b -o -type c ')' -print");
    const harmless = ['full', 'null', 'random', 'tty', 'urandom', 'zero'].map((name) => `/dev/${name}`);
    expect(devices.split('\n').toSorted()).toEqual(harmless);
    expect(hostSettings()).toEqual(before.settings);
  });

  test('kubeconfig --merge keeps what the file holds', async () => {
    const file = join(cli.directory, '.kube', 'config');
    mkdirSync(join(file, '..'), { recursive: true });
    writeFileSync(
      file,
      'apiVersion: v1\nkind: Config\n# mine\nclusters:\n  - name: other\n    cluster: {server: "https://other.invalid"}\n',
    );
    await cli.ok('kubeconfig', cluster.name, '--merge');
    expect(readFileSync(file, 'utf8')).toMatch(/# mine[\s\S]*other\.invalid/);
    expect(await cluster.kubectl(['--kubeconfig', file, 'get', '--raw', '/readyz'])).toBe('ok');
  });

  test('without its state, apply refuses to make the cluster again', async () => {
    const stranger = new Cli({ SLIPWAY_HOME: join(cli.directory, 'elsewhere'), HOME: cli.directory });
    const { code, json } = await stranger.run('apply', '-f', cluster.file, '-o', 'json');
    expect([code, json.error.code]).toEqual([1, 'CLUSTER_EXISTS']);
    expect(json.findings.find((each: any) => each.code === 'CONTAINER_NAME_TAKEN').fix).toContain('earlier cluster');
  });

  test('delete needs consent, and leaves nothing', async () => {
    expect((await cli.run('delete', cluster.name)).code).toBe(2);
    await cli.ok('delete', cluster.name, '--yes');
    expect(engineContents()).toEqual(before.engine);
    expect(readdirSync(join(cli.home, 'clusters'))).toEqual([]);
  });
});
