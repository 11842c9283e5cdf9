import { existsSync, readdirSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { entryObject, INVENTORY_DEFINITION } from '../../../src/capi/inventory.ts';
import { Admission, type Review } from '../../bed/admission.ts';
import { startApiServer, type ThrowawayApi } from '../../bed/api-server.ts';
import { CAPI_CORPUS, CORE, INFRASTRUCTURE } from '../../bed/capi.ts';
import { Cli, succeeding } from '../../bed/cli.ts';
import { measured } from '../../bed/cluster.ts';
import { installDefinitions, is, KILLS, makeFleet, maker, objectsIn, portraitOf, put } from '../../bed/fleet.ts';

const signal = new AbortController().signal;
const cli = new Cli();
const hooks = { source: new Admission(), target: new Admission() };
let source: ThrowawayApi;
let target: ThrowawayApi;

const clusterctl = (...args: string[]) => cli.start('clusterctl', ...args, '-o', 'json');
const move = (namespace: string, ...flags: string[]) =>
  clusterctl(
    'move',
    '--kubeconfig',
    source.kubeconfig,
    '--to-kubeconfig',
    target.kubeconfig,
    '-n',
    namespace,
    '--timeout',
    '2m',
    ...flags,
  );
const refusal = async (namespace: string, ...flags: string[]) => (await move(namespace, ...flags).done).json.error;
const clusterPath = (namespace: string) => `/apis/${CORE}/v1beta2/namespaces/${namespace}/clusters/prod`;

async function fleet(namespace: string) {
  await makeFleet(source, namespace);
  return portraitOf(source, namespace);
}

async function expectState(namespace: string, onSource: object, onTarget: object) {
  expect(await portraitOf(source, namespace)).toEqual(onSource);
  expect(await portraitOf(target, namespace)).toEqual(onTarget);
}

/** Kills a move during the first write that matches. That write still goes through. */
async function killAt(namespace: string, side: keyof typeof hooks, matches: (review: Review) => unknown) {
  const { child, done } = move(namespace);
  hooks[side].judge = async (review) => void (matches(review) && child.kill('SIGKILL'));
  const { code, stdout } = await done;
  hooks[side].judge = () => undefined;
  expect({ code, stdout }).toEqual({ code: null, stdout: '' });
}

beforeAll(async () => {
  console.log(
    existsSync(CAPI_CORPUS) ? "with Cluster API's own CRDs" : 'with loose CRDs: ../shared/corpus/capi is absent',
  );
  [source, target] = await Promise.all([startApiServer(), startApiServer()]);
  for (const [server, hook] of [
    [source, hooks.source],
    [target, hooks.target],
  ] as const) {
    await installDefinitions(server);
    await put(server, [(await hook.start()).configuration('capi', [CORE, INFRASTRUCTURE])]);
  }
});
afterEach(() => {
  for (const hook of Object.values(hooks)) Object.assign(hook, { silent: false, judge: () => undefined });
});
afterAll(async () => {
  await Promise.all([source?.stop(), target?.stop()]);
  for (const hook of Object.values(hooks)) hook.stop();
  rmSync(cli.directory, { recursive: true });
});

test('objects arrive paused and with their owners, and nothing is deleted before all have', async () => {
  const before = await fleet('plain');
  await maker(source, 'plain')('v1', 'Secret', 'unrelated');
  const { 'Secret/unrelated': unrelated } = await portraitOf(source, 'plain');
  const dry = await succeeding(move('plain', '--dry-run').done);
  expect(dry.json.objects).toHaveLength(12);
  await expectState('plain', { ...before, 'Secret/unrelated': unrelated }, {});

  const paused: unknown[] = [];
  let atFirstDeletion: Promise<object> | undefined;
  hooks.target.judge = ({ operation, kind, object }) =>
    void (operation === 'CREATE' && kind === 'Cluster' && paused.push(object.spec.paused));
  hooks.source.judge = async ({ object }) => {
    if (object?.metadata.annotations?.[`clusterctl.${CORE}/delete-for-move`] === '')
      await (atFirstDeletion ??= portraitOf(target, 'plain'));
  };
  const { json, seconds } = await succeeding(move('plain').done);
  measured('move of 12 objects', seconds);
  expect(json.resumed).toEqual([{ kind: 'Cluster', name: 'prod', namespace: 'plain' }]);
  expect(paused).toEqual([true]);
  expect(Object.keys((await atFirstDeletion)!).sort()).toEqual(Object.keys(before).sort());
  await expectState('plain', { 'Secret/unrelated': unrelated }, before);
  expect((await succeeding(move('plain').done)).json.objects).toEqual([]);
});

test('a move that is killed in every phase, one after the other, is finished by the same command', async () => {
  const before = await fleet('battered');
  for (const [phase, side, matches] of KILLS) {
    await killAt('battered', side, matches);
    const all = (await Promise.all([objectsIn(source, 'battered'), objectsIn(target, 'battered')])).flat();
    expect(new Set(all.map(({ kind, metadata }) => `${kind}/${metadata.name}`)), phase).toEqual(
      new Set(Object.keys(before)),
    );
    const running = all.filter(({ kind, spec }: any) => kind === 'Cluster' && !spec.paused);
    // The very first write may not have been stored yet.
    expect(running.length, phase).toBeLessThanOrEqual(phase === 'pausing' ? 1 : 0);
  }
  await succeeding(move('battered').done);
  await expectState('battered', {}, before);
});

test("it refuses, naming the hop, when the target's webhook cannot be reached", async () => {
  const before = await fleet('refused');
  hooks.target.silent = true;
  const silent = await move('refused').done;
  measured('refusal when the webhook is silent', silent.seconds);
  expect(silent.code).toBe(1);
  expect(silent.json.error).toMatchObject({
    code: 'WEBHOOK_UNREACHABLE',
    message: expect.stringContaining(`-> ${hooks.target.url}: `),
  });
  hooks.target.silent = false;

  const service = { name: 'capi-webhook-service', namespace: 'default' };
  await put(target, [
    {
      apiVersion: 'v1',
      kind: 'Service',
      metadata: service,
      spec: { selector: { app: 'capi' }, ports: [{ port: 443 }] },
    },
    hooks.target.configuration('podless', [CORE], service),
    hooks.target.configuration('elsewhere', ['other.example.com'], { ...service, name: 'absent' }),
  ]);
  const podless = await move('refused').done;
  measured('refusal when the webhook has no pod', podless.seconds);
  await target.api.delete('/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/podless', signal);
  expect(podless.json.findings).toBeUndefined();
  expect(podless.json.error.message).toMatch(
    /target.*API server on \S+ -> Service default\/capi-webhook-service: .*no pod matches app=capi/,
  );
  await expectState('refused', before, {});
});

test('what must not be moved is refused before anything changes', async () => {
  await fleet('unfit');
  await source.api.patch(clusterPath('unfit'), { spec: { paused: true } }, 'merge', signal);
  await source.api.patch(
    `/apis/${CORE}/v1beta2/namespaces/unfit/machines/worker-a/status`,
    { status: { nodeRef: null } },
    'merge',
    signal,
  );
  await makeFleet(target, 'unfit');
  const entry = entryObject({ name: 'test', type: 'InfrastructureProvider', version: 'v1.2.0', namespace: 'default' });
  await put(source, [INVENTORY_DEFINITION, entry]);
  const before = await Promise.all([portraitOf(source, 'unfit'), portraitOf(target, 'unfit')]);
  const { findings } = (await move('unfit').done).json;
  await source.api.delete(await source.api.pathOf(entry, signal), signal);
  expect(findings.map(({ code }: any) => code).sort()).toEqual([
    'MOVE_CONFLICT',
    'MOVE_NOT_READY',
    'MOVE_PAUSED',
    'MOVE_PROVIDER_MISSING',
  ]);
  expect((await refusal('unfit', '--to-kubeconfig', source.kubeconfig)).message).toContain('the same cluster');
  await expectState('unfit', ...before);
});

test('a provider that blocks the move gets its clusters back running', async () => {
  await fleet('blocked');
  await source.api.patch(
    clusterPath('blocked'),
    { metadata: { annotations: { [`clusterctl.${CORE}/block-move`]: '' } } },
    'merge',
    signal,
  );
  const before = await portraitOf(source, 'blocked');
  const running = move('blocked');
  await running.saw(/block-move from Cluster blocked\/prod/);
  running.child.kill('SIGINT');
  expect((await running.done).code).toBe(130);
  await expectState('blocked', before, {});
});

test('a move that the target refuses half-way can be given up, but not once deleting has begun', async () => {
  const before = await fleet('denied');
  hooks.target.judge = (review) => (is('CREATE', 'TestMachine')(review) ? 'no such machines here' : undefined);
  const denied = await move('denied').done;
  expect(denied.json.error.message).toMatch(
    /TestMachine denied\/worker-. could not be put on the target: .*no such machines/,
  );
  expect(denied.stderr).toContain('--abort');
  const other = await clusterctl(
    'move',
    '--kubeconfig',
    source.kubeconfig,
    '-n',
    'denied',
    '--to-directory',
    cli.directory,
  ).done;
  expect(other.json.error.code).toBe('MOVE_UNFINISHED');
  await succeeding(move('denied', '--abort').done);
  const { 'ClusterClass/standard': made, 'TestClusterTemplate/standard': template } = before;
  await expectState('denied', before, { 'ClusterClass/standard': made, 'TestClusterTemplate/standard': template });

  hooks.target.judge = () => undefined;
  await killAt('denied', 'source', is('DELETE', 'Machine'));
  expect((await refusal('denied', '--abort')).code).toBe('MOVE_UNFINISHED');
  await succeeding(move('denied').done);
  await expectState('denied', {}, before);
});

test('a change to the source during the move reaches the target', async () => {
  await fleet('edited');
  let edit: Promise<unknown> | undefined;
  hooks.source.judge = async (review) => {
    if (is('DELETE', 'TestMachine')(review))
      await (edit ??= source.api.patch(
        '/api/v1/namespaces/edited/secrets/prod-ca',
        { data: { 'tls.key': btoa('new') } },
        'merge',
        signal,
      ));
  };
  await succeeding(move('edited').done);
  expect((await portraitOf(target, 'edited'))['Secret/prod-ca'].data).toEqual({ 'tls.key': btoa('new') });
  expect(await portraitOf(source, 'edited')).toEqual({});
});

test('a class of another namespace, and a global identity with its Secret, are copied and stay', async () => {
  const lender = await fleet('lender');
  await makeFleet(source, 'borrower', 'lender');
  const labels = { [`clusterctl.${CORE}/move-hierarchy`]: '' };
  const identity = await maker(source)(`${INFRASTRUCTURE}/v1beta2`, 'TestIdentity', 'account', {
    metadata: { labels },
  });
  await maker(source, 'borrower')('v1', 'Secret', 'login', {}, identity);
  const before = await portraitOf(source, 'borrower');
  await succeeding(move('borrower').done);
  await expectState('borrower', { 'Secret/login': before['Secret/login'] }, before);
  await expectState('lender', lender, {
    'ClusterClass/standard': lender['ClusterClass/standard'],
    'TestClusterTemplate/standard': lender['TestClusterTemplate/standard'],
  });
  const path = await source.api.pathOf(identity, signal);
  const [copy, login] = await Promise.all(
    [path, '/api/v1/namespaces/borrower/secrets/login'].map((each) => target.api.get<any>(each, signal)),
  );
  expect(login.metadata.ownerReferences[0].uid).toBe(copy.metadata.uid);
  await source.api.delete(path, signal);
});

test('objects go through a directory, and leave the source as it was', async () => {
  const before = await fleet('saved');
  const folder = join(cli.directory, 'backup');
  await succeeding(clusterctl('move', '--kubeconfig', source.kubeconfig, '-n', 'saved', '--to-directory', folder).done);
  expect(readdirSync(folder)).toHaveLength(12);
  expect(statSync(join(folder, 'Secret_saved_prod-ca.yaml')).mode & 0o777).toBe(0o600);
  const restore = () =>
    succeeding(clusterctl('move', '--to-kubeconfig', target.kubeconfig, '--from-directory', folder).done);
  await restore();
  await restore();
  await expectState('saved', before, before);
});

test('describe cluster and get kubeconfig read a Cluster', async () => {
  await fleet('shown');
  const flags = ['prod', '--kubeconfig', source.kubeconfig, '-n', 'shown'];
  const { stdout } = await cli.ok('clusterctl', 'describe', 'cluster', ...flags);
  expect(stdout).toMatch(/^Cluster\/prod +Available: True/m);
  expect(stdout).toMatch(/^ {2}└─MachineDeployment\/workers +2\/2 /m);
  expect(stdout).toMatch(/└─2 Machines\.\.\. +Ready: True .* See worker-a, worker-b/);
  const full = await cli.ok(
    'clusterctl',
    'describe',
    'cluster',
    '--echo',
    ...flags,
    '--grouping=false',
    '--show-machinesets',
  );
  expect(full.stdout).toMatch(
    /MachineSet\/workers-1[^]*Machine\/worker-b[^]*MachineInfrastructure - TestMachine\/worker-b/,
  );
  expect((await cli.ok('clusterctl', 'get', 'kubeconfig', ...flags)).stdout).toBe('kind: Config\n');
  expect(
    (await clusterctl('describe', 'cluster', 'prod', '--kubeconfig', source.kubeconfig).done).json.error.code,
  ).toBe('CLUSTER_NOT_FOUND');
});
