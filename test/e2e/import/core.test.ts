import { cpSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { BIN, launch, succeeding } from '../../bed/cli.ts';
import { cachedRelease, measured, PROBE_IMAGE, TestCluster } from '../../bed/cluster.ts';
import { type HostBed, startHosts } from '../../bed/hosts.ts';
import { expectPlain } from '../../bed/ssh-cluster.ts';

describe("KubeOne's manifest, Terraform output, credentials and add-ons, on two hosts", () => {
  const cluster = new TestCluster('kubeone');
  const { cli, name } = cluster;
  const folder = join(cli.directory, 'site');
  const kubeconfig = join(folder, `${name}-kubeconfig`);
  let bed: HostBed;

  const FILES = ['-m', 'kubeone.yaml', '-t', 'tf.json', '-c', 'credentials.yaml'];
  // Canal's images cannot be pulled here.
  const APPLY = ['apply', ...FILES, '--network-plugin', 'builtin', '--release-source', 'packages', '--timeout', '5m'];
  const kubeone = (args: string[], input?: string) =>
    launch('env', ['-C', folder, process.execPath, BIN, 'kubeone', ...args], cli.env, input).done;
  const kubectl = async (args: string, file = kubeconfig) => {
    const { path } = (await cachedRelease()).tools.kubectl;
    const words = ['--kubeconfig', file, ...args.split(' '), '-o', 'json'];
    return (await succeeding(launch(path, words, cli.env).done)).json;
  };
  const secret = async (args: string) => {
    const { data } = await kubectl(`get secret ${args}`);
    return Object.fromEntries(Object.entries<string>(data).map(([key, value]) => [key, atob(value)]));
  };

  beforeAll(async () => {
    bed = await startHosts({ names: ['cp', 'worker'], directory: cli.directory });
    cli.env.WEB_IMAGE = await PROBE_IMAGE();
    cpSync('test/fixtures/kubeone', folder, { recursive: true });
    const outputs = JSON.parse(readFileSync(join(folder, 'tf.json'), 'utf8'));
    const reach = (host: string) => ({
      public_address: [bed.host(host).address],
      private_address: [bed.host(host).address],
      ssh_hosts_keys: [bed.host(host).hostKey.split(' ')[1]],
      ssh_user: bed.user,
      ssh_private_key_file: bed.keyFile,
    });
    outputs.kubeone_api.value.endpoint = bed.host('cp').address;
    Object.assign(outputs.kubeone_hosts.value.control_plane, reach('cp'), { cluster_name: name });
    Object.assign(outputs.kubeone_static_workers.value.pool, reach('worker'));
    writeFileSync(join(folder, 'tf.json'), JSON.stringify(outputs));
    writeFileSync(join(folder, 'terraform.tfstate'), JSON.stringify({ version: 4, outputs, resources: [] }));
  });
  afterAll(() => bed?.stop().then(() => cluster.forget()));

  test('apply changes nothing without consent, as in KubeOne', async () => {
    const { stdout, stderr } = await kubeone(APPLY);
    expect(stdout + stderr).toContain('CONSENT_NEEDED');
    await expectPlain(bed);
  });

  test('apply builds a proven cluster, writes its kubeconfig, and shows no secret', async () => {
    const { json, stdout, stderr, seconds } = await succeeding(kubeone([...APPLY, '-y', '-o', 'json']));
    measured('kubeone apply on 1 + 1 hosts', seconds);
    expect(json).toMatchObject({ name, created: true, kubeconfigPath: kubeconfig, proof: { ok: true } });
    expect(statSync(kubeconfig).mode & 0o777).toBe(0o600);
    expect(stdout + stderr).not.toContain('s3cret');
  });

  test("the add-ons, the Helm release and the nodes' settings are as the files say", async () => {
    expect((await kubectl('get configmap site -n web')).data).toEqual({
      about: `hello from ${name} on 1.34`,
      pods: '10.200.0.0/16',
      peers: 'cp',
      registry: 'docker.io',
    });
    expect(await secret('web -n web')).toMatchObject({
      admin: 'manifest-s3cret',
      session: 'param-s3cret',
      webhook: 'custom-s3cret',
      cloud: 'cloud-s3cret',
    });
    expect(await secret('notes -n notes')).toEqual({ title: 'from the manifest', password: 'helm-s3cret' });
    expect((await kubectl('get configmap alerts')).data.summary).toBe('{{ $labels.pod }} is down');
    expect((await kubectl('get deployment web -n web')).status.readyReplicas).toBe(1);
    expect((await kubectl('get storageclass')).items).toEqual([]);
    expect(await kubectl('get node worker')).toMatchObject({
      metadata: { labels: { 'example.com/tier': 'web' } },
      status: { capacity: { pods: '42' } },
    });
    const server = await bed.on('cp', 'cat /etc/kubernetes/manifests/kube-apiserver.yaml');
    expect(server).toMatch(/EventRateLimit[^]*--service-node-port-range=31000-31999/);
  });

  test('a second apply has nothing to change, although a template makes random text', async () => {
    expect((await succeeding(kubeone([...APPLY, '-y', '-o', 'json']))).json.changes).toEqual([]);
  });

  test("status and kubeconfig find the cluster from Terraform's folder and from standard input", async () => {
    const status = await succeeding(kubeone(['status', '-t', '.']));
    expect(status.stdout).toMatch(/^NODE +VERSION +APISERVER +ETCD\ncp +v1\.34\.3 +healthy +healthy$/m);
    const printed = await succeeding(kubeone(['kubeconfig', '-t', '-'], readFileSync(join(folder, 'tf.json'), 'utf8')));
    expect(printed.stdout).toBe(readFileSync(kubeconfig, 'utf8'));

    const issued = await succeeding(kubeone(['kubeconfig', 'generate', ...FILES, '--cn', 'ada', '--on', 'developers']));
    writeFileSync(join(folder, 'ada'), issued.stdout);
    expect((await kubectl('auth whoami', join(folder, 'ada'))).status.userInfo).toMatchObject({
      username: 'ada',
      groups: ['developers', 'system:authenticated'],
    });
  });

  test('a host that has left the files is wiped neither by apply -y nor by reset', async () => {
    const { kubeone_static_workers: _, ...outputs } = JSON.parse(readFileSync(join(folder, 'tf.json'), 'utf8'));
    outputs.kubeone_hosts.value.control_plane.untaint = true;
    writeFileSync(join(folder, 'trimmed.json'), JSON.stringify(outputs));
    const trimmed = ['-t', 'trimmed.json', '-y', '-o', 'json'];
    const applied = await kubeone([...APPLY, ...trimmed, '--drop-groups']);
    expect(applied.json.error?.code, applied.stdout).toBe('CONSENT_NEEDED');
    expect((await kubeone(['reset', ...trimmed])).json.error.message).toContain(bed.host('worker').address);
  });

  test("reset refuses another site's output, and then leaves plain hosts", async () => {
    const other = ['-t', join(process.cwd(), 'test/fixtures/kubeone/tf.json'), '--cluster-name', name];
    expect((await kubeone(['reset', ...other, '-y', '-o', 'json'])).json.error.code).toBe('CLUSTER_MISMATCH');
    await succeeding(kubeone(['reset', ...FILES, '--auto-approve']));
    await expectPlain(bed);
  });
});
