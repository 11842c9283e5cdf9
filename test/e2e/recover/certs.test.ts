import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import {
  age,
  checkCertificates,
  COLD_START,
  DAY,
  EVERY_FILE,
  expectFreshCertificates,
  redated,
  storeCertificate,
} from '../../bed/aging.ts';
import { ChangingCluster } from '../../bed/changing.ts';
import { measured } from '../../bed/cluster.ts';
import { callShop, deployShop, writeAndRead } from '../../bed/traffic.ts';

describe('three control planes and a worker', () => {
  const cluster = new ChangingCluster('certs', {
    controlPlane: { count: 3 },
    workers: [{ name: 'general', count: 1 }],
  });
  const { cli } = cluster;
  const planes = ['cp-1', 'cp-2', 'cp-3'];
  const shell = (machine: string) => (script: string) => cluster.inside(machine, script);
  const command = (...words: string[]) => [...words, cluster.name, '--yes', '-o', 'json', '--timeout', '5m'];
  const statusFindings = async () => (await cli.run('status', cluster.name, '-o', 'json')).json.findings as any[];

  async function expectProven(what: string, ...words: string[]): Promise<any> {
    const { json, seconds } = await cli.ok(...command(...words));
    measured(what, seconds);
    expect(json.proof.ok).toBe(true);
    await cluster.expectSettled();
    await cluster.expectData();
    return json;
  }

  /** The names of the keys that the Secrets in etcd are encrypted with, and how many there are of each. */
  async function keysInEtcd(): Promise<Record<string, number>> {
    const { kvs } = await cluster.etcd('cp-1', 'kv/range', {
      key: btoa('/registry/secrets/'),
      range_end: btoa('/registry/secrets0'),
    });
    const counts: Record<string, number> = {};
    for (const { value } of kvs) {
      const name = /^k8s:enc:secretbox:v1:([^:]+):/.exec(atob(value))?.[1] ?? 'none';
      counts[name] = (counts[name] ?? 0) + 1;
    }
    return counts;
  }

  beforeAll(async () => {
    await cluster.change('creation of 3 + 1');
    await Promise.all([cluster.seed(), deployShop(cluster)]);
  });
  afterAll(() => cluster.dispose());

  test("a colleague's kubeconfig has the rights of its group, until its time is up", async () => {
    const grant = async (ttl: string) => {
      const { stdout, stderr } = await cli.ok(
        'kubeconfig',
        cluster.name,
        '--user',
        'jane@example.com',
        '--group',
        'readers',
        '--ttl',
        ttl,
      );
      expect(stderr).toContain('cannot be revoked');
      const file = join(cli.directory, `jane-${ttl}`);
      writeFileSync(file, stdout);
      return (...args: string[]) => cluster.tryKubectl(['--kubeconfig', file, ...args]);
    };
    const [jane, briefly] = [await grant('1h'), await grant('1s')];
    await cluster.kubectl(['create', 'clusterrolebinding', 'readers', '--clusterrole=view', '--group=readers']);
    await expect.poll(async () => (await jane('get', 'pods')).stdout, { timeout: 20_000 }).toContain('shop-');
    expect((await jane('get', 'secrets')).stderr).toContain('User "jane@example.com" cannot list');
    await expect
      .poll(async () => (await briefly('get', 'pods')).stderr, { timeout: 20_000 })
      .toContain('must be logged in');
  });

  test('status warns a month ahead, and a renewal under traffic causes no outage', async () => {
    await age(cluster, shell('cp-2'), '/etc/kubernetes/pki/apiserver.crt', Date.now() + 20 * DAY);
    const { code, certificates } = await checkCertificates(cluster);
    const due = certificates.filter(({ status }) => status !== 'valid');
    expect([code, due]).toMatchObject([1, [{ machine: cluster.machine('cp-2'), name: 'apiserver', daysLeft: 19 }]]);
    expect(certificates).toHaveLength(4 + 3 * 16 + 3);
    expect(await statusFindings()).toMatchObject([{ code: 'CERTIFICATE_EXPIRING', severity: 'warning' }]);
    await cluster.expectFailure('CONSENT_NEEDED', 'certs', 'renew', cluster.name);

    const running = (names: string) => Promise.all(planes.map((machine) => cluster.processes(machine, names)));
    const [etcd, schedulers] = [await running('etcd'), await running('kube-scheduler')];
    const [stopShop, stopApi] = [await callShop(cluster, 'general-1'), await writeAndRead(cluster)];
    const { renewed } = await expectProven('renewing 3 + 1 under traffic', 'certs', 'renew');
    const [shop, { writes, reads, lost }] = await Promise.all([stopShop(), stopApi()]);
    console.log(`measured: traffic during the renewal: ${JSON.stringify({ shop, writes, reads })}`);
    expect([renewed, lost, shop.failed]).toEqual([1 + 3 * 13 + 2, [], 0]);
    for (const { failed, succeeded, story } of [writes, reads]) expect(failed / succeeded, story).toBeLessThan(0.02);
    expect(await running('etcd')).toEqual(etcd);
    expect((await running('kube-scheduler')).filter((each) => schedulers.includes(each))).toEqual([]);
    await expectFreshCertificates(cluster);
  });

  test('a cluster whose certificates have all expired is brought back, though the first try is killed', async () => {
    const until = Date.now() - DAY;
    // One kubelet can still start, so its servers crash in a loop; elsewhere nothing runs at all.
    await age(cluster, shell('cp-1'), EVERY_FILE.replace('*-current', 'kubelet-server-current'), until);
    for (const machine of ['cp-2', 'cp-3', 'general-1']) await age(cluster, shell(machine), EVERY_FILE, until);
    const { ca, admin } = cluster.state.state.pki;
    storeCertificate(cluster, 'admin', await redated(ca, admin.certificate, until));
    await Promise.all([...planes, 'general-1'].map((machine) => cluster.inside(machine, COLD_START)));
    expect((await cluster.tryKubectl(['get', 'nodes', '--request-timeout=1s'])).code).not.toBe(0);

    const { code, certificates } = await checkCertificates(cluster);
    expect([code, certificates.filter(({ status }) => status === 'expired').length]).toEqual([1, 1 + 3 * 13 + 2 - 1]);
    const fix = expect.stringContaining(`slipway certs renew ${cluster.name}`);
    const [refusal, doctor] = await Promise.all([
      cluster.expectRefusal('CERTIFICATE_EXPIRED'),
      cli.run('doctor', cluster.name, '-o', 'json'),
    ]);
    expect(refusal).toMatchObject({ fix });
    expect(doctor.json.causes).toContainEqual(expect.objectContaining({ code: 'CERTIFICATE_EXPIRED', fix }));

    const first = cli.start(...command('certs', 'renew'));
    await expect
      .poll(
        () => cluster.inside('cp-3', 'openssl x509 -checkend 0 -in /etc/kubernetes/pki/etcd/peer.crt').catch(String),
        { timeout: 60_000, interval: 100 },
      )
      .toMatch(/^Certificate will not/);
    first.child.kill('SIGKILL');
    expect((await first.done).code).toBeNull();
    expect((await checkCertificates(cluster)).findings).toContainEqual(
      expect.objectContaining({ code: 'ROTATION_UNFINISHED' }),
    );
    await expectProven('renewing 3 + 1 after expiry', 'certs', 'renew');
    await expectFreshCertificates(cluster);
  });

  test('a rotation of the encryption key resumes after a kill, and leaves no Secret under the old key', async () => {
    const secret = (index: number) => ({
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { name: `many-${index}` },
      immutable: index % 2 === 0,
      stringData: { index: `${index}` },
    });
    await cluster.kubectl(
      ['create', '-f', '-'],
      Array.from({ length: 120 }, (_, index) => secret(index)),
    );
    const [before, old] = [await keysInEtcd(), cluster.state.state.pki.encryptionKey];
    expect(Object.keys(before)).toEqual(['key-1']);

    // The kill comes when the API servers differ in the key that they write with, and one of them is down.
    const first = cli.start(...command('rotate', 'encryption-key'));
    await expect
      .poll(() => cluster.state.state.pki.encryption?.rotation, { timeout: 240_000, interval: 200 })
      .toMatchObject({ phase: 'promote', done: [cluster.machine('cp-1')] });
    await expect
      .poll(() => cluster.inside('cp-2', 'pidof kube-apiserver || echo down'), { timeout: 60_000, interval: 100 })
      .toBe('down');
    first.child.kill('SIGKILL');
    expect((await first.done).code).toBeNull();
    expect(cluster.state.state.pki.encryption.reading).toEqual({ name: 'key-1', secret: old });
    await expect.poll(() => cluster.expectData().catch(String), { timeout: 20_000 }).toBeUndefined();

    const { key, changes } = await expectProven('the rest of a key rotation', 'rotate', 'encryption-key');
    expect([key, changes.length]).toEqual(['key-2', 2 + 1 + 3]);
    const after = await keysInEtcd();
    expect([Object.keys(after), after['key-2']! > 120]).toEqual([['key-2'], true]);
    for (const machine of planes)
      expect(await cluster.inside(machine, 'cat /etc/kubernetes/api-server/encryption.json')).not.toContain(old);
    expect(atob(await cluster.kubectl(['get', 'secret', 'many-118', '-o', 'jsonpath={.data.index}']))).toBe('118');
    expect(await statusFindings()).toEqual([]);
  });
});
