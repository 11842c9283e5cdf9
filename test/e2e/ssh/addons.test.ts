import { cpSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer as createHttpServer } from 'node:http';
import { createServer } from 'node:https';
import { connect } from 'node:net';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { type AddonCluster, findLive } from '../../../src/addons/cluster.ts';
import { renderCollection } from '../../../src/addons/collection.ts';
import { deliver } from '../../../src/addons/install.ts';
import { checkObjects } from '../../../src/addons/readiness.ts';
import type { Addons } from '../../../src/addons/survey.ts';
import { runSteps } from '../../../src/engine/run.ts';
import { refuseOnErrors } from '../../../src/model/error.ts';
import { rendererFor } from '../../../src/operations/addons.ts';
import { planAddons } from '../../../src/operations/steps/addons.ts';
import { hostArchitecture } from '../../../src/release/index.ts';
import { parseCluster } from '../../../src/spec/load.ts';
import { freePort, startApiServer, type ThrowawayApi } from '../../bed/api-server.ts';
import { CACHE, Cli, launch, succeeding } from '../../bed/cli.ts';
import { cachedRelease, measured, TestCluster } from '../../bed/cluster.ts';
import { selfSigned } from '../../fixtures/webhook/certificate.ts';

const FIXTURES = fileURLToPath(new URL('../../fixtures/addons', import.meta.url));
const CORPUS = fileURLToPath(new URL('../../../../shared/corpus/addons', import.meta.url));
const PATIENT = { timeout: 90_000, interval: 200 };
const IMAGE = 'slipway.test/web:1';

const { signal } = new AbortController();
const task = { signal, progress: () => undefined };
const cli = new Cli();
const release = { source: 'packages', version: '1.34.3', architecture: hostArchitecture(), nodeBase: false } as const;
const renderer = rendererFor({ cacheDirectory: CACHE, env: cli.env }, release, task);
let server: ThrowawayApi;
let cluster: AddonCluster;

beforeAll(async () => {
  server = await startApiServer();
  // As over SSH: the URL names a port that is closed, and only `dial` leads to the server.
  const dial = async () => connect(Number(new URL(server.connection.url).port), '127.0.0.1');
  const connection = { ...server.connection, url: `https://127.0.0.1:${await freePort()}`, dial };
  cluster = { target: { endpoint: server.api }, connection, tools: renderer.tools };
});
afterAll(async () => {
  await server?.stop();
  rmSync(cli.directory, { recursive: true, force: true });
});

const read = (path: string) => server.api.find<any>(path, signal);
const configMap = (namespace: string, name: string) => read(`/api/v1/namespaces/${namespace}/configmaps/${name}`);
const namespace = (name: string) => read(`/api/v1/namespaces/${name}`);
const installing = (...args: string[]) =>
  cli.start('install', ...args, '--kubeconfig', server.kubeconfig, '-o', 'json');
const install = (...args: string[]) => installing(...args).done;

async function helm(...args: string[]) {
  const env = { ...cli.env, KUBECONFIG: server.kubeconfig };
  return succeeding(launch((await cachedRelease()).tools.helm.path, args, env).done);
}
const releases = async (within: string) =>
  (await helm('list', '--all', '-n', within, '-o', 'json')).json.map(({ name, status }: any) => `${name} ${status}`);

function manifest(name: string, ...objects: object[]): string {
  const file = join(cli.directory, `${name}.yaml`);
  writeFileSync(file, objects.map((object) => JSON.stringify(object)).join('\n---\n'));
  return file;
}
const settings = (name: string, data: object = {}) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name },
  data,
});

async function render(addons: object[] | undefined, previous: Addons['wanted'] = []) {
  if (!addons) return previous;
  const { spec } = parseCluster({ metadata: { name: 'test' }, spec: { addons } });
  const basis = { spec, source: 'packages', kubernetes: '1.34.3', directory: FIXTURES, previous } as const;
  const { renderings, findings } = await renderCollection({ ...renderer, ...basis });
  refuseOnErrors(findings);
  return renderings.map(({ addon }) => addon);
}

/** The add-ons' part of `apply`, with its record passed through JSON as the store would. */
function keeper() {
  let record: Addons = { wanted: [], installed: [] };
  const apply = async (addons?: object[], pruneData = false) => {
    record = JSON.parse(JSON.stringify({ ...record, wanted: await render(addons, record.wanted) }));
    const save = async (name: string, inventory: any) => {
      const others = record.installed.filter((each) => each.name !== name);
      record = { ...record, installed: inventory ? [...others, inventory] : others };
    };
    const work = { plugin: 'builtin', pruneData, addons: () => record, save, cluster: async () => cluster };
    const { steps, findings } = await planAddons(work, [], server.api, signal);
    await runSteps(steps, { signal: AbortSignal.timeout(120_000), emit: () => undefined });
    const changes = steps.flatMap(({ change }) =>
      change ? [`${change.action} ${change.subject.name} ${change.disruption}`] : [],
    );
    return { changes, warnings: findings.map(({ code }) => code) };
  };
  const prove = (name: string) =>
    checkObjects(server.api, name, record.installed.find((each) => each.name === name)!.objects, 0, task);
  return { apply, prove, installed: () => record.installed };
}

const NOTHING = { changes: [], warnings: [] };

test('plan refuses a chart that renders an empty image, naming the object and the container', async () => {
  const planned = new TestCluster('empty', {
    addons: [{ name: 'web', chart: join(FIXTURES, 'web-chart'), values: { hook: true } }],
  });
  onTestFinished(() => planned.dispose());
  const result = await planned.cli.run('plan', '-f', planned.file, '-o', 'json');
  measured('plan refusing an empty image', result.seconds);
  expect(result.code).toBe(1);
  expect(result.json.findings.filter(({ code }: any) => code === 'ADDON_IMAGE_EMPTY')).toMatchObject([
    {
      subject: { kind: 'Deployment', name: 'web' },
      message: expect.stringContaining('container "server"'),
      location: { file: join(FIXTURES, 'web-chart/templates/deployment.yaml') },
    },
    { subject: { kind: 'Job', name: 'web-migrate' }, message: expect.stringContaining('container "migrate"') },
  ]);
  const applied = await planned.cli.run('apply', '-f', planned.file, '-o', 'json');
  expect(applied.json.error.code).toBe('ADDON_IMAGE_EMPTY');
  expect((await planned.cli.ok('list', '-o', 'json')).json.items).toEqual([]);
});

describe('the add-ons of a spec', () => {
  test('manifests go in in order, are put back, and are pruned without their data', async () => {
    const { apply, prove, installed } = keeper();
    const shop = { name: 'shop', manifest: 'manifests' };
    const built = { name: 'built', kustomize: 'kustomize', namespace: 'shop', dependsOn: ['shop'] };
    expect((await apply([built, shop])).changes).toEqual(['install built none', 'install shop none']);
    const policy = await read('/apis/networking.k8s.io/v1/namespaces/shop/networkpolicies/from-web');
    expect(policy.spec.ingress).toEqual([{ from: [{ podSelector: { matchLabels: { app: 'web' } } }] }]);
    expect(await apply([built, shop])).toEqual(NOTHING);
    expect((await prove('shop')).status).toBe('passed');

    await server.api.delete('/api/v1/namespaces/shop/configmaps/settings', signal);
    expect(await prove('shop')).toMatchObject({
      status: 'failed',
      detail: 'ConfigMap shop/settings: it does not exist',
    });
    expect((await apply()).changes).toEqual(['update shop none']);
    expect((await configMap('shop', 'settings')).data).toEqual({ open: 'yes' });

    expect(await apply([])).toEqual({
      changes: expect.arrayContaining(['remove built outage', 'remove shop outage']),
      warnings: ['ADDON_DATA_KEPT'],
    });
    expect(await server.api.list('/api/v1/namespaces/shop/configmaps', signal)).toEqual([]);
    expect((await namespace('shop')).status.phase).toBe('Active');
    expect(await server.api.list('/apis/shop.slipway.test/v1/shelves', signal)).toEqual([]);
    expect(await apply()).toEqual({ changes: [], warnings: ['ADDON_DATA_KEPT'] });

    expect(await apply([], true)).toEqual({ changes: ['remove shop data-loss'], warnings: [] });
    expect(await namespace('shop')).toBeUndefined();
    expect(
      await read('/apis/apiextensions.k8s.io/v1/customresourcedefinitions/shelves.shop.slipway.test'),
    ).toBeUndefined();
    expect(installed()).toEqual([]);
  });

  test("pruning spares what moved to another add-on, and what is now someone else's", async () => {
    const { apply } = keeper();
    await apply([
      { name: 'one', manifest: manifest('one', ...['stays', 'goes', 'moves', 'theirs'].map((name) => settings(name))) },
    ]);
    const { uid } = (await configMap('default', 'moves')).metadata;
    await server.api.delete('/api/v1/namespaces/default/configmaps/theirs', signal);
    await server.api.apply(settings('theirs'), signal, { fieldManager: 'kubectl' });
    const { changes } = await apply([
      { name: 'one', manifest: manifest('one', settings('stays')) },
      { name: 'two', manifest: manifest('two', settings('moves')) },
    ]);
    expect(changes).toEqual(['update one none', 'install two none', 'remove one outage']);
    expect(await configMap('default', 'goes')).toBeUndefined();
    expect((await configMap('default', 'moves')).metadata.uid).toBe(uid);
    expect(await configMap('default', 'theirs')).toBeDefined();
    expect(await apply()).toEqual(NOTHING);
  });

  test('a chart shows in helm list, needs its folder only once, and cannot make helm delete data', async () => {
    const { apply } = keeper();
    const folder = join(cli.directory, 'chart');
    const copy = () => cpSync(join(FIXTURES, 'chart'), folder, { recursive: true });
    const notes = { name: 'notes', chart: folder, namespace: 'notes', values: { greeting: 'hi' } };
    copy();
    await apply([notes]);
    expect(await releases('notes')).toEqual(['notes deployed']);
    copy();
    expect(await apply([notes])).toEqual(NOTHING);

    rmSync(folder, { recursive: true });
    await server.api.delete('/api/v1/namespaces/notes/configmaps/notes', signal);
    expect((await apply()).changes).toEqual(['update notes none']);
    expect((await configMap('notes', 'notes')).data.greeting).toBe('hi');

    copy();
    expect(await apply([{ ...notes, values: { extra: false } }])).toEqual({
      changes: ['update notes none', 'remove notes outage'],
      warnings: ['ADDON_DATA_KEPT'],
    });
    expect(await configMap('notes', 'notes-extra')).toBeUndefined();
    expect((await configMap('notes', 'notes')).data.greeting).toBe('hello');

    await apply([]);
    expect(await releases('notes')).toEqual([]);
    expect(await configMap('notes', 'notes')).toBeUndefined();
    for (const name of ['notes-extra', 'notes-data']) expect((await namespace(name)).status.phase).toBe('Active');
    await apply([], true);
    for (const name of ['notes-extra', 'notes-data']) expect(await namespace(name)).toBeUndefined();
  });

  test('an add-on can turn from manifests into a chart and back', async () => {
    const { apply } = keeper();
    const plain = { name: 'turn', manifest: manifest('turn', settings('turn', { greeting: 'plain' })) };
    await apply([plain]);
    await apply([{ name: 'turn', chart: 'chart' }]);
    expect((await configMap('default', 'turn')).data.greeting).toBe('hello');
    await apply([plain], true);
    expect(await releases('default')).toEqual([]);
    expect((await configMap('default', 'turn')).data).toEqual({ greeting: 'plain' });
    expect(await apply()).toEqual(NOTHING);
  });
});

describe('install', () => {
  test('takes a chart from a repository, at a version and with values', async () => {
    const folder = join(cli.directory, 'repository');
    for (const version of ['1.0.0', '2.0.0'])
      await helm('package', join(FIXTURES, 'chart'), '-d', folder, '--version', version);
    await helm('repo', 'index', folder);
    const port = await freePort();
    const repository = createHttpServer((request, reply) => reply.end(readFileSync(join(folder, request.url!)))).listen(
      port,
      '127.0.0.1',
    );
    onTestFinished(() => void repository.close());
    const values = manifest('values', { greeting: 'from the file', extra: false });
    const flags = [
      '--name',
      'pulled',
      '-n',
      'pulled',
      '--version',
      '1.0.0',
      '--values',
      values,
      '--set',
      'greeting=a\\,b',
    ];
    const { json: result } = await succeeding(install('notes', '--repo', `http://127.0.0.1:${port}`, ...flags));
    expect(result.release).toEqual({ name: 'pulled', namespace: 'pulled' });
    expect((await helm('list', '-n', 'pulled', '-o', 'json')).json).toMatchObject([{ chart: 'notes-1.0.0' }]);
    expect((await configMap('pulled', 'pulled')).data).toMatchObject({ greeting: 'a,b', kubernetes: 'v1.34.3' });
    expect(await configMap('pulled', 'pulled-extra')).toBeUndefined();
  });

  test('names the hook that helm waits for, and recovers a release that was left pending', async () => {
    const stuck = installing(
      join(FIXTURES, 'web-chart'),
      '--name=stuck',
      '-n',
      'stuck',
      '--set',
      `image=${IMAGE},hook=true`,
    );
    await stuck.saw(/helm waits for its hook Job stuck\/stuck-migrate/);
    stuck.child.kill('SIGINT');
    expect((await stuck.done).code).toBe(130);
    // Whether helm had the time to record its end or not, this is what a kill leaves.
    const pending = { metadata: { labels: { status: 'pending-install' } } };
    await server.api.patch('/api/v1/namespaces/stuck/secrets/sh.helm.release.v1.stuck.v1', pending, 'merge', signal);
    await succeeding(install(join(FIXTURES, 'chart'), '--name=stuck', '-n', 'stuck'));
    expect((await helm('history', 'stuck', '-n', 'stuck', '-o', 'json')).json).toMatchObject([
      { revision: 1, status: 'deployed' },
    ]);
  });

  test('refuses at once a field that the API does not have', async () => {
    const { code, json: result } = await install(
      manifest('typo', { ...settings('typo'), dtaa: {} }),
      '--timeout',
      '60s',
    );
    expect([code, result.error.code]).toEqual([1, 'ADDON_REFUSED']);
    expect(result.error.message).toMatch(/ConfigMap default\/typo.*dtaa/);
  });

  test('waits for a webhook that is not up, both to admit its objects and to answer', async () => {
    const [port, { cert, key }] = [await freePort(), selfSigned('127.0.0.1')];
    const hook = {
      apiVersion: 'admissionregistration.k8s.io/v1',
      kind: 'ValidatingWebhookConfiguration',
      metadata: { name: 'late' },
      webhooks: [
        {
          name: 'late.slipway.test',
          clientConfig: { url: `https://127.0.0.1:${port}/admit`, caBundle: btoa(cert) },
          admissionReviewVersions: ['v1'],
          sideEffects: 'None',
          namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': 'late' } },
          rules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['configmaps'] }],
        },
      ],
    };
    const first = installing(manifest('late', hook));
    await first.saw(/webhook\/late\.slipway\.test.*connection refused/);
    const second = installing(manifest('guarded', settings('guarded')), '-n', 'late');
    await second.saw(/ConfigMap late\/guarded: .*failed calling webhook/);
    const webhook = createServer({ cert, key }, async (request, reply) => {
      const { request: review, ...type } = (await json(request)) as any;
      reply
        .setHeader('content-type', 'application/json')
        .end(JSON.stringify({ ...type, response: { uid: review.uid, allowed: true } }));
    }).listen(port, '127.0.0.1');
    onTestFinished(() => void webhook.close().closeAllConnections());
    expect((await succeeding(first.done)).json.checks).toMatchObject([{ status: 'passed' }]);
    await succeeding(second.done);
    expect(await configMap('late', 'guarded')).toBeDefined();
  });

  test("a webhook that reviews pods cannot keep out the add-on's own", async () => {
    const labels = { app: 'gate' };
    const template = { metadata: { labels }, spec: { containers: [{ name: 'gate', image: IMAGE }] } };
    const deployment = {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata: { name: 'gate' },
      spec: { selector: { matchLabels: labels }, template },
    };
    const webhook = {
      name: 'gate.slipway.test',
      clientConfig: { service: { namespace: 'gate', name: 'gate' } },
      admissionReviewVersions: ['v1'],
      sideEffects: 'None',
      namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': 'gate' } },
      rules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['pods'] }],
    };
    const hook = {
      apiVersion: 'admissionregistration.k8s.io/v1',
      kind: 'MutatingWebhookConfiguration',
      metadata: { name: 'gate' },
      webhooks: [webhook],
    };
    const [addon] = await render([{ name: 'gate', namespace: 'gate', manifest: manifest('gate', hook, deployment) }]);
    await deliver(cluster, addon!, task);
    expect(await server.api.list('/api/v1/namespaces/gate/pods', signal)).toHaveLength(1);
  });

  // No kubelet runs here, so the test reports what one would.
  test.each([
    ['invalid', { reason: 'InvalidImageName', message: 'invalid reference format' }, /InvalidImageName/],
    ['crashing', { reason: 'CrashLoopBackOff' }, /container server of pod crashing-.* has crashed \d+ times/],
  ])('ends early when a pod is %s', async (name, waiting, message) => {
    const running = installing(join(FIXTURES, 'web-chart'), '--name', name, '-n', name, '--set', `image=${IMAGE}`);
    await running.saw(/0 of 1 pods ready/);
    let restartCount = 0;
    await vi.waitFor(async () => {
      const [pod] = await server.api.list<any>(`/api/v1/namespaces/${name}/pods`, signal);
      const containerStatuses = [
        { name: 'server', image: IMAGE, imageID: '', ready: false, restartCount: restartCount++, state: { waiting } },
      ];
      await server.api.patch(
        `/api/v1/namespaces/${name}/pods/${pod.metadata.name}/status`,
        { status: { containerStatuses } },
        'merge',
        signal,
      );
      expect(running.child.exitCode).toBe(1);
    }, PATIENT);
    expect((await running.done).json.error).toMatchObject({
      code: 'ADDON_FAILED',
      message: expect.stringMatching(message),
    });
  });
});

/** The fields of `sent` that `got` lacks or has otherwise. The API server leaves out those that hold a zero value. */
function lost(sent: any, got: any, path = ''): string[] {
  if (sent !== null && typeof sent === 'object') {
    return Object.entries(sent).flatMap(([key, value]) => lost(value, got?.[key], `${path}.${key}`));
  }
  return sent === null || sent === got || (got === undefined && !sent) ? [] : [`${path}: ${sent} became ${got}`];
}

// Last, since these leave webhooks and aggregated APIs that never answer.
describe('published manifests', () => {
  const files = existsSync(CORPUS) ? readdirSync(CORPUS).map((name) => join(CORPUS, name)) : [];

  test('the corpus has files', ({ skip }) => {
    skip(!existsSync(CORPUS), '../shared/corpus/addons is absent');
    expect(files).not.toEqual([]);
  });

  test.each([join(FIXTURES, 'manifests/shop.yaml'), ...files])('%s is accepted and reads back whole', async (file) => {
    const [addon] = await render([{ name: 'corpus', manifest: file }]);
    const references = await deliver(cluster, addon!, task);
    // Read without Slipway's own reader, so that a field which that drops counts too.
    const objects = parseAllDocuments(readFileSync(file, 'utf8'), { version: '1.1' })
      .flatMap((document) => document.toJS() ?? [])
      .flatMap((object) => (object.kind === 'List' ? object.items : object));
    expect(references).toHaveLength(objects.length);
    for (const { status: _status, ...object } of objects) {
      const live = await findLive(server.api, { ...object, ...object.metadata }, signal);
      expect(lost(object, live), `${object.kind} ${object.metadata.name}`).toEqual([]);
    }
  });
});
