import { execFileSync } from 'node:child_process';
import { appendFileSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { toolsFor } from '../../../src/addons/tools.ts';
import { createContext } from '../../../src/cli/context.ts';
import { runSteps } from '../../../src/engine/run.ts';
import { confine } from '../../../src/operations/confine.ts';
import { planGitOps } from '../../../src/operations/gitops.ts';
import { hostArchitecture } from '../../../src/release/index.ts';
import { startApiServer, type ThrowawayApi } from '../../bed/api-server.ts';
import { Cli, launch, succeeding } from '../../bed/cli.ts';
import { FLUX, serveGit, serveGitOverSsh } from '../../bed/git.ts';
import { kubectlFor } from '../../bed/manager.ts';
import { recordOf } from '../../model/world.ts';

const TOKEN = 'a-token-for-git';
const cli = new Cli({ GITHUB_TOKEN: TOKEN, PATH: dirname(FLUX) + delimiter + process.env.PATH });
const root = cli.directory;
const { signal } = new AbortController();
const git = (...args: string[]) =>
  execFileSync('git', ['-c', 'user.name=t', '-c', 'user.email=t@example.com', ...args], { cwd: root, stdio: 'pipe' })
    .toString()
    .trim();
let server: ThrowawayApi;
let host: Awaited<ReturnType<typeof serveGit>>;

beforeAll(async () => {
  [server, host] = await Promise.all([startApiServer(), serveGit(root, TOKEN)]);
  cli.env.GIT_SSL_CAINFO = host.caFile;
});
afterAll(async () => {
  host?.stop();
  await server?.stop();
  rmSync(root, { recursive: true });
});

function clusterIn(repository: string, gitops: object = {}, name = 'c') {
  git('init', '--bare', '--initial-branch=main', repository);
  const record = recordOf({
    workers: [{ name: 'w', count: 1, labels: { a: 'on' } }],
    gitops: { repository: `${host.url}/${repository}`, ...gitops },
  });
  record.cluster.metadata.name = name;
  return { ...record, id: `id-of-${name}`, addons: { wanted: [], installed: [] } };
}

/** Plans and runs the step, and returns the findings. With `variables`, the spec is a tenant's. */
async function apply(record: any, env: object = {}, variables?: Record<string, string>) {
  const seen: any[] = [];
  const emit = (event: any) => event.type === 'finding' && seen.push(event.finding);
  const own = createContext({ env: { ...cli.env, ...env }, emit });
  const context = variables ? confine(own, { folders: [], providers: [], variables }) : own;
  const holder = { record, context, name: record.cluster.metadata.name, update: async (change: any) => change(record) };
  const tools = toolsFor(context, {
    source: 'packages',
    version: '1.34.3',
    architecture: hostArchitecture(),
    nodeBase: false,
  });
  const cluster: any = { target: { endpoint: server.api }, connection: server.connection, tools };
  const { steps, findings } = await planGitOps(holder, [], async () => cluster, signal, 500);
  await runSteps(steps, context);
  return [...findings, ...seen].map(({ severity, code }) => `${severity} ${code}`);
}

test('flux builds the written repository, a real API server accepts the result, and edits in git are kept', async () => {
  const record = clusterIn('fleet.git');
  // With no nodes, Flux's pods stay Pending.
  expect(await apply(record)).toEqual(['warning FLUX_NOT_READY']);
  git('clone', 'fleet.git', 'work');
  expect(git('-C', 'work', 'ls-files').split('\n')).toEqual([
    'clusters/c/c/eksa-system/eksa-cluster.yaml',
    'clusters/c/c/eksa-system/kustomization.yaml',
    'clusters/c/flux-system/gotk-components.yaml',
    'clusters/c/flux-system/gotk-sync.yaml',
    'clusters/c/flux-system/kustomization.yaml',
  ]);
  const args = [
    'build',
    'kustomization',
    'flux-system',
    `--path=${root}/work/clusters/c`,
    `--kubeconfig=${server.kubeconfig}`,
  ];
  const { stdout } = await succeeding(launch(FLUX, args, cli.env).done);
  for (const secret of [TOKEN, btoa(TOKEN)]) expect(stdout).not.toContain(secret);
  writeFileSync(join(root, 'built.yaml'), stdout);
  const kubectl = kubectlFor(server.kubeconfig);
  const applied = await kubectl([
    'apply',
    '--server-side',
    '--force-conflicts',
    '--validate=strict',
    '-f',
    join(root, 'built.yaml'),
  ]);
  expect(applied).toMatch(/cluster.slipway.dev\/c /);
  expect(applied).toMatch(/deployment.apps\/kustomize-controller /);
  expect(await kubectl(['-n', 'flux-system', 'get', 'secret/flux-system', '-o=jsonpath={.data.password}'])).toBe(
    btoa(TOKEN),
  );

  const path = 'clusters/c/c/eksa-system/eksa-cluster.yaml';
  const count = () => /workers:[^]*?count: (\d)/.exec(git('-C', 'fleet.git', 'show', `main:${path}`))![1];
  record.cluster.spec.workers[0].count = 2;
  await apply(record);
  expect(count()).toBe('2');
  git('-C', 'work', 'pull');
  writeFileSync(
    join(root, 'work', path),
    readFileSync(join(root, 'work', path), 'utf8').replace('count: 2', 'count: 5'),
  );
  git('-C', 'work', 'commit', '-am', 'More workers');
  git('-C', 'work', 'push');
  expect(await apply(record)).toContain('warning GITOPS_AHEAD');
  expect([count(), git('-C', 'fleet.git', 'rev-list', '--count', 'main')]).toEqual(['5', '3']);

  const guest = clusterIn('fleet.git', { path: 'clusters/c' }, 'guest');
  expect(await apply(guest)).toEqual([]);
  expect(git('-C', 'fleet.git', 'show', '--name-only', '--format=', 'main')).toMatch(
    /^(clusters\/c\/guest\/.*\n?){2}$/,
  );
  expect(await apply(guest, { GIT_SSL_CAINFO: undefined })).toEqual([]);
});

test("a tenant's spec is carried out with its own token, none of git's settings here, and no Kustomize", async () => {
  const record = clusterIn('tenant.git', { namespace: 'flux-tenant' });
  expect(await apply(record, {}, {})).toEqual(['warning GITOPS_SKIPPED']);
  mkdirSync(join(root, 'settings/git'), { recursive: true });
  writeFileSync(join(root, 'settings/git/config'), `[url "${root}/elsewhere/"]\ninsteadOf = ${host.url}/\n`);
  const settings = { XDG_CONFIG_HOME: join(root, 'settings') };
  expect(await apply(record, settings)).toEqual(['error GITOPS_GIT_FAILED']);
  const theirs = { GITHUB_TOKEN: TOKEN, GIT_TRACE: join(root, 'trace') };
  expect(await apply(record, settings, theirs)).toEqual(['warning FLUX_NOT_READY']);
  expect(existsSync(theirs.GIT_TRACE)).toBe(false);
  await kubectlFor(server.kubeconfig)([
    '-n',
    'flux-tenant',
    'get',
    'deployment/source-controller',
    'gitrepository/flux-tenant',
  ]);

  git('clone', 'tenant.git', 'tenant');
  appendFileSync(join(root, 'tenant/clusters/c/flux-tenant/kustomization.yaml'), '  - ../c/eksa-system\n');
  git('-C', 'tenant', 'commit', '-am', 'Another folder');
  git('-C', 'tenant', 'push');
  record.cluster.spec.workers[0].count = 4;
  expect(await apply(record, {}, theirs)).toEqual(['warning FLUX_NOT_INSTALLED']);
  expect(git('-C', 'tenant.git', 'show', 'main:clusters/c/c/eksa-system/eksa-cluster.yaml')).toContain('count: 4');
});

test('over SSH, with a passphrase and a known host key', async () => {
  const [key, hostKey, knownHostsFile] = [join(root, 'id'), join(root, 'host'), join(root, 'known')];
  execFileSync('ssh-keygen', ['-q', '-t', 'ed25519', '-N', 'open sesame', '-f', key]);
  execFileSync('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-f', hostKey]);
  const { port, stop } = await serveGitOverSsh(hostKey, `${key}.pub`);
  onTestFinished(stop);
  const repository = `ssh://git@127.0.0.1:${port}${root}/ssh.git`;
  const login = { privateKey: { file: key }, passphrase: { env: 'PHRASE' }, knownHostsFile };
  const record = clusterIn('ssh.git', { repository, branch: 'live', ...login });
  const trust = (file: string) => writeFileSync(knownHostsFile, `[127.0.0.1]:${port} ${readFileSync(`${file}.pub`)}`);
  trust(key);
  expect(await apply(record, { PHRASE: 'open sesame' })).toEqual(['error GITOPS_GIT_FAILED']);
  trust(hostKey);
  expect(await apply(record, { PHRASE: 'open sesame' })).toEqual(['warning FLUX_NOT_READY']);
  expect(git('-C', 'ssh.git', 'ls-tree', '-r', 'live')).toContain('gotk-sync.yaml');
});

test("a wrong login, a wrong path and another tool's file are refused before anything is written", async () => {
  expect(await apply(clusterIn('other.git'), { GITHUB_TOKEN: 'wrong' })).toEqual(['error GITOPS_LOGIN_REFUSED']);
  expect(await apply(clusterIn('other.git', { path: '../up' }))).toEqual(['error GITOPS_INVALID']);
  git('clone', 'other.git', 'other');
  const folder = join(root, 'other/clusters/c/c/eksa-system');
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, 'eksa-cluster.yaml'), 'apiVersion: anywhere.eks.amazonaws.com/v1alpha1\nkind: Cluster\n');
  git('-C', 'other', 'add', '.');
  git('-C', 'other', 'commit', '-m', 'Theirs');
  git('-C', 'other', 'push', 'origin', 'HEAD:main');
  expect(await apply(clusterIn('other.git'))).toEqual(['error GITOPS_CONFLICT']);
});

test('plan shows the step, or says why there is none', async () => {
  const file = join(root, 'planned.yaml');
  git('init', '--bare', 'planned.git');
  const spec = { release: { source: 'packages' }, gitops: { repository: `${host.url}/planned.git` } };
  const metadata = { name: 'slipway-e2e-planned' };
  writeFileSync(file, JSON.stringify({ apiVersion: 'slipway.dev/v1', kind: 'Cluster', metadata, spec }));
  expect((await cli.ok('plan', '-f', file)).stdout).toContain('install Flux');
  delete cli.env.GITHUB_TOKEN;
  expect((await cli.ok('plan', '-f', file)).stdout).toMatch(/spec.gitops is not carried out[^]*GITHUB_TOKEN/);
});
