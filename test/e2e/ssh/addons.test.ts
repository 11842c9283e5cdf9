import { cpSync, existsSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, expect, onTestFinished, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { findLive } from '../../../src/addons/cluster.ts';
import { deliver } from '../../../src/addons/install.ts';
import { checkObjects } from '../../../src/addons/readiness.ts';
import type { Addons } from '../../../src/addons/survey.ts';
import { runSteps } from '../../../src/engine/run.ts';
import { planAddons } from '../../../src/operations/steps/addons.ts';
import { measured, TestCluster } from '../../bed/cluster.ts';
import {
  cli,
  cluster,
  configMap,
  FIXTURES,
  manifest,
  namespace,
  read,
  releases,
  render,
  server,
  settings,
  signal,
  task,
  useApiServer,
} from './addon-bed.ts';

useApiServer();

const CORPUS = fileURLToPath(new URL('../../../../shared/corpus/addons', import.meta.url));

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
