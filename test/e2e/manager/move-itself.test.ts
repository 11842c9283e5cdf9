import { execFileSync } from 'node:child_process';
import { copyFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { age, DAY, expectFreshCertificates } from '../../bed/aging.ts';
import { startApiServer } from '../../bed/api-server.ts';
import { ChangingCluster } from '../../bed/changing.ts';
import { Cli } from '../../bed/cli.ts';
import { measured } from '../../bed/cluster.ts';
import { FLUX, serveGit } from '../../bed/git.ts';
import { clusterResource, installManagerOn, kubectlFor } from '../../bed/manager.ts';

test('a cluster moves into itself, scales itself and moves out, each move killed half-way; its recovery archive brings it back', async () => {
  const cluster = new ChangingCluster('itself');
  const { cli, name } = cluster;
  await cluster.apply();
  const kubeconfig = join(cli.directory, 'admin.yaml');
  copyFileSync(join(cluster.stateDirectory, 'kubeconfig'), kubeconfig);
  const kubectl = kubectlFor(kubeconfig);
  await cli.ok('manager', 'install', name, '--image=unused', '--replicas=0');
  // A pod cannot make the containers of provider local, so the controller is a process.
  const controller = cli.start('manager', 'run', `--kubeconfig=${kubeconfig}`, '--allow-provider', 'local');
  onTestFinished(async () => {
    controller.child.kill('SIGKILL');
    await cli.run('move', name, '--here', '--timeout=1m');
    await cluster.dispose();
  });
  const killedAndResumed = async (...to: string[]) => {
    const first = cli.start('move', name, ...to);
    await first.saw(/taking over/);
    first.child.kill('SIGKILL');
    expect((await first.done).code).toBe(null);
    const { json, seconds } = await cli.ok('move', name, ...to, '-o', 'json');
    measured(`the rest of move ${to[0]}`, seconds);
    return json;
  };

  const { self, recovery } = await killedAndResumed('--to', name);
  expect(self).toBe(true);
  expect([recovery.location, recovery.keyFile].map(existsSync)).toEqual([true, true]);
  expect(existsSync(join(cluster.stateDirectory, 'state.json'))).toBe(false);
  expect((await cli.run('delete', name, '--yes', '-o', 'json')).json.error.code).toBe('OWN_CLUSTER');

  const spec = { workers: [{ name: 'general', count: 1 }] };
  await kubectl(['patch', 'slip', name, '--type=merge', `--patch=${JSON.stringify({ spec })}`]);
  const row = (): Promise<string> => kubectl(['get', 'slip', '--no-headers']);
  await expect.poll(row, { timeout: 240_000, interval: 2000 }).toMatch(/Ready .* 2\/2|Failed/);
  expect(await row()).toMatch(/Ready .* 2\/2/);
  expect((await cli.ok('status', name, '-o', 'json')).json.machines).toHaveLength(2);

  await killedAndResumed('--here');
  expect(await kubectl(['get', 'slip,secrets', '-o=name'])).toBe('');
  cluster.write(spec);
  expect((await cli.ok('plan', '-f', cluster.file, '-o', 'json')).json.changes).toEqual([]);

  // It also manages a cluster, whose spec is refused, and its only control plane is lost while the controller lives.
  await kubectl(['apply', '-f', '-'], clusterResource('other', { controlPlane: { count: 2 } }));
  await cluster.seed();
  // Like a proxy's, this kubeconfig does not have the cluster's authority.
  const blind = join(cli.directory, 'blind.yaml');
  writeFileSync(
    blind,
    readFileSync(kubeconfig, 'utf8').replace(/certificate-authority-data: .*/, 'insecure-skip-tls-verify: true'),
  );
  expect(readFileSync(blind, 'utf8')).not.toContain('certificate-authority');
  const archive = (await cli.ok('move', name, '--kubeconfig', blind, '-o', 'json')).json.recovery;
  cluster.destroy('cp-1');
  await cli.ok('move', name, '--abandon', '--yes');
  const from = ['--from', archive.location, '--key', archive.keyFile];
  const restored = await cli.ok('restore', name, ...from, '--yes', '-o', 'json', '--timeout=4m');
  measured('restore from the recovery archive', restored.seconds);
  expect(restored.json.proof.ok).toBe(true);
  await cluster.expectData();
  const { metadata } = JSON.parse(await kubectl(['get', 'slip', 'other', '-o=json', '--show-managed-fields']));
  expect(metadata.annotations['slipway.dev/paused']).toContain('restored');
  // An API server notes who wrote each field, so this one was there before any served.
  expect(JSON.stringify(metadata.managedFields)).not.toContain('slipway.dev/paused');
  await expect.poll(row, { timeout: 60_000, interval: 1000 }).toMatch(/other +Paused/);
});

test('a controller renews and upgrades a cluster, and the command line applies, writes to git and deletes it', async () => {
  const cli = new Cli({ GITHUB_TOKEN: 'a-token', PATH: dirname(FLUX) + delimiter + process.env.PATH });
  const [server, host] = await Promise.all([startApiServer(), serveGit(cli.directory, 'a-token')]);
  const manager = await installManagerOn(server);
  cli.env.GIT_SSL_CAINFO = host.caFile;
  const specAt = (version: string) => ({ kubernetes: { version }, gitops: { repository: `${host.url}/fleet.git` } });
  const cluster = new ChangingCluster('managed', specAt('1.33.4'), cli);
  const { name } = cluster;
  onTestFinished(async () => {
    await manager.stop();
    await cluster.dispose().finally(() => Promise.all([server.stop(), host.stop()]));
  });

  // Flux's pods cannot pull their images, and `apply` would wait for them. So the repository lists its namespace alone.
  const git = (...args: string[]) =>
    String(
      execFileSync('git', ['-c', 'user.name=t', '-c', 'user.email=t@example.com', ...args], {
        cwd: cli.directory,
        stdio: 'pipe',
      }),
    );
  git('init', '--bare', '--initial-branch=main', 'fleet.git');
  git('clone', 'fleet.git', 'work');
  const folder = join(cli.directory, 'work/clusters', name, 'flux-system');
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, 'kustomization.yaml'), 'resources: [namespace.yaml]\n');
  writeFileSync(join(folder, 'namespace.yaml'), 'apiVersion: v1\nkind: Namespace\nmetadata: {name: flux-system}\n');
  git('-C', 'work', 'add', '.');
  git('-C', 'work', 'commit', '-m', 'Begin');
  git('-C', 'work', 'push', 'origin', 'HEAD:main');
  const inGit = () => git('-C', 'fleet.git', 'show', `main:clusters/${name}/${name}/eksa-system/eksa-cluster.yaml`);
  await cluster.change('create with GitOps');
  expect(inGit()).toContain('version: 1.33.4');
  await cluster.kubectl(['-n', 'flux-system', 'get', 'secret/flux-system']);

  await age(
    cluster,
    (script) => cluster.on('cp-1', script),
    '/etc/kubernetes/pki/apiserver.crt',
    Date.now() + 40 * DAY,
  );
  await cli.ok('move', name, '--kubeconfig', server.kubeconfig);
  manager.startReplica('--allow-provider', 'local', '--interval=3s');
  /** Returns the condition GitOps. */
  async function settled(what: string, isDone: (status: any) => boolean): Promise<string> {
    const started = Date.now();
    const now = await vi.waitUntil(
      async () => {
        const { metadata, status } = JSON.parse(await manager.kubectl(['get', 'slip', name, '-o=json']));
        const isReady = status.phase === 'Ready' && status.appliedGeneration === metadata.generation;
        return (status.phase === 'Failed' || (isReady && isDone(status))) && status;
      },
      { timeout: 240_000, interval: 1000 },
    );
    expect(now.phase, JSON.stringify(now)).toBe('Ready');
    measured(what, (Date.now() - started) / 1000);
    return now.conditions.find(({ type }: any) => type === 'GitOps').status;
  }
  const isRenewed = ({ certificatesExpire }: any) => Date.parse(certificatesExpire) > Date.now() + 300 * DAY;
  expect.soft(await settled('renewal under the controller', isRenewed)).toBe('True');
  expect(await manager.kubectl(['events', `--for=clusters.slipway.dev/${name}`])).toContain(
    'Renewing the certificates',
  );
  await expectFreshCertificates(cluster);

  await manager.kubectl(['patch', 'slip', name, '--type=merge', '-p={"spec":{"kubernetes":{"version":"1.34.3"}}}']);
  expect.soft(await settled('upgrade under the controller', ({ version }) => version === '1.34.3')).toBe('False');
  expect(await cluster.on('cp-1', 'kubelet --version')).toContain('1.34.3');

  await cluster.change('apply on a managed cluster', { ...specAt('1.34.3'), controlPlane: { labels: { by: 'cli' } } });
  expect(inGit()).toContain('version: 1.34.3');
  expect(await manager.kubectl(['get', 'slip', name, '-o=jsonpath={.spec.controlPlane.labels.by}'])).toBe('cli');
  await settled("the controller's look at that edit", ({ conditions }) => conditions.at(-1).reason === 'InGit');
  await cli.ok('delete', name, '--yes');
  expect([cluster.containers(), await manager.kubectl(['get', 'slip,secrets', '-o=name'])]).toEqual([[], '']);
});
