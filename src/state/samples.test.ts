import { cpSync, createReadStream, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import * as z from 'zod';
import { filesIn, sample, sampleJson } from '../../test/fixtures/formats/sample.ts';
import { objectsOf } from '../addons/objects.ts';
import { backupsAmong } from '../backup/place.ts';
import { readBackup } from '../backup/read.ts';
import { Ledger } from '../guest/ledger.ts';
import { desiredRecord } from '../operations/desired.ts';
import { Pointers } from '../operations/move/pointers.ts';
import { decodeCopy } from '../operations/record-copy.ts';
import { readSavedPlan } from '../operations/saved-plan.ts';
import { groupOf } from '../operations/roster.ts';
import { configuredStamp, coreStamp, preparedStamp } from '../operations/stamps.ts';
import { openArchive } from '../release/archive/format.ts';
import { checkUsable, importArchive } from '../release/archive/import.ts';
import { Cache, entry } from '../release/cache.ts';
import { describeRelease } from '../release/catalog.ts';
import { entriesOf } from '../release/entries.ts';
import type { Artifact } from '../release/release.ts';
import { Audit } from '../server/audit.ts';
import { Runs } from '../server/runs.ts';
import { Tenant } from '../server/tenant.ts';
import { Uploads } from '../server/uploads.ts';
import { providerName, shapeOf } from '../spec/groups.ts';
import { PROVIDERS } from '../spec/schema/providers/index.ts';
import { readKeyFile } from '../util/age.ts';
import { DirectoryStore } from './directory.ts';
import { decode } from './format.ts';
import { RECORD_FORMAT, RECORD_SCHEMA } from './record.ts';

// The samples of the other formats are opened beside their readers, and in test/e2e/state/stores.test.ts.

const { signal } = new AbortController();
const root = mkdtempSync(join(tmpdir(), 'slipway-samples-'));
afterAll(() => rmSync(root, { recursive: true }));

const textOf = (name: string) => readFileSync(sample(name), 'utf8');
const recordIn = (name: string) => decode(RECORD_FORMAT, textOf(name), 'sample', name);
const copyOf = (name: string) => (cpSync(sample(name), join(root, name), { recursive: true }), join(root, name));
const { state } = sampleJson('state-1.json');

test('a state of format 1 is read whole, and asks for no change on its machines', () => {
  const record = recordIn('state-1.json');
  expect(record).toMatchObject(state);
  expect([configuredStamp(record), preparedStamp(record, record.machines[0]!)]).toEqual([
    record.initialized,
    'a5537669f3faeb67',
  ]);
});

const OF_PROVIDERS = filesIn('providers-1').map((name) => `providers-1/${name}`);

describe('the state of a provider', () => {
  test('has a sample for each', () => {
    const sampled = OF_PROVIDERS.map((name) => providerName(recordIn(name).cluster.spec));
    expect(new Set(sampled)).toEqual(new Set(PROVIDERS));
  });

  test.each(OF_PROVIDERS)('in %s is read whole, and asks for no change', async (name) => {
    const record = recordIn(name);
    expect(record).toMatchObject(sampleJson(name).state);
    const desired = await desiredRecord({ cacheDirectory: root, env: {} } as any, {}, recordIn(name));
    expect(desired).toEqual({ record, findings: [], changes: [] });
    expect([configuredStamp(record), coreStamp(record)]).toEqual([record.initialized, record.core]);
    const { spec } = record.cluster;
    const made = record.machines.filter(({ host }) => !host);
    expect(made.map((machine) => shapeOf(spec, groupOf(record, machine)))).toEqual(made.map(({ shape }) => shape));
    if (spec.provider.local || spec.provider.ssh) return;
    const ledger = new Ledger({ recall: (key) => record.providerMemory[key], remember: async () => undefined });
    const guests = made.map((machine) => ledger.guest({ name: machine.name, id: machine.identity! }));
    expect(guests).toMatchObject(made.map(({ addresses }) => ({ addresses, login: ledger.login!.public })));
  });
});

test('a state with unfinished work of every kind is read whole', () => {
  const record = recordIn('state-1-unfinished.json');
  expect(record).toMatchObject(sampleJson('state-1-unfinished.json').state);
  expect(objectsOf(record.addons.wanted[0]!)).toMatchObject([{ kind: 'ConfigMap' }]);
});

test('every field of the state is in a sample', () => {
  function unsampled(schema: any, values: any[], path: string): string[] {
    if (values.length === 0) return [path];
    // A host's entry is a part of the spec.
    if (path.endsWith('formerHost')) return [];
    const inner = schema.items ?? schema.additionalProperties;
    if (inner?.properties) return unsampled(inner, values.flatMap(Object.values), path);
    return Object.entries(schema.properties ?? {}).flatMap(([key, field]) => {
      const found = values.filter((value) => key in value).map((value) => value[key]);
      return unsampled(field, found, `${path}.${key}`);
    });
  }
  const names = filesIn('.').filter((name) => /^(state-|providers-)/.test(name));
  const states = names.map((name) => sampleJson(name).state);
  const schema = z.toJSONSchema(RECORD_SCHEMA, { io: 'input', unrepresentable: 'any' });
  expect(unsampled(schema, states, 'state')).toEqual([]);
});

test("an archive gives every part of its release, with all the images that today's code asks for", async () => {
  const [file, cacheDirectory] = [sample('release-archive-1-packages.tar'), join(root, 'imported')];
  const archive = await openArchive(file);
  checkUsable(file, archive.listing);
  await importArchive({ cacheDirectory, env: {} }, file, archive, { signal, progress: () => undefined });
  const [cache, key] = [new Cache(cacheDirectory), { ...archive.listing, architecture: 'amd64' as const }];
  const { images, files, etcdTag } = (await cache.load(entriesOf(key).contents))!;
  expect(Object.keys(images)).toEqual(
    expect.arrayContaining(Object.keys(describeRelease(key.source, key.version).references)),
  );
  expect([etcdTag, readFileSync(files[0]!.path, 'utf8')]).toEqual(['3.5.16-0', 'a program\n']);
  expect(await cache.load(entriesOf(key).nodeBase)).toMatchObject({ kind: 'rootfs' });
});

test("a control plane's copy of the record is read whole, and has no key", () => {
  const text = textOf('record-copy-1.json');
  expect(decodeCopy(text, 'sample', 'sample-cp-1')).toMatchObject(JSON.parse(text).state);
  expect(text).not.toMatch(/key of|AGE-SECRET/);
});

test('a saved plan is read whole', async () => {
  expect(await readSavedPlan(sample('plan-1.json'))).toEqual(sampleJson('plan-1.json'));
});

test("the timer's backup is found by its name, and read whole", async () => {
  const [{ file }] = backupsAmong(filesIn('scheduled-backups-1'), { name: 'sample', id: state.id }) as any;
  const keys = await readKeyFile(sample('backup-1.key'));
  const backup = await readBackup(createReadStream(sample(`scheduled-backups-1/${file}`)), { file, keys });
  expect([backup.record, backup.snapshot.size > 10_000]).toMatchObject([state, true]);
});

test('an entry of the release cache is found', async () => {
  const found = await new Cache(copyOf('cache-1')).load(entry<{ program: Artifact }>('part', 1));
  expect(readFileSync(found!.program.path, 'utf8')).toBe('a program\n');
});

describe('a state directory', () => {
  const home = copyOf('home-1');
  const tenant = new Tenant({ name: 'default', trusted: true, providers: [], mirrors: [], variables: {} } as any, {
    SLIPWAY_HOME: home,
    HOME: home,
  });

  test('gives its cluster, the holder of its lock, and the place of one that has moved', async () => {
    const store = new DirectoryStore(home, RECORD_FORMAT, { lockExpiryMs: 3_600_000 });
    expect([await store.list(), (await store.read('sample'))?.value]).toMatchObject([['sample'], state]);
    await expect(store.lock('sample', 'delete')).rejects.toThrow(/locked by root on laptop .* running apply since/);
    expect(await new Pointers(join(home, 'managed')).read('moved')).toEqual(sampleJson('home-1/managed/moved.json'));
  });

  test("gives the server's operations, their events and the audit log", async () => {
    const runs = new Runs({ directory: tenant.operations, limit: 1, ended: async () => {}, report: () => {} });
    await runs.load();
    const [operation] = runs.list();
    const stored = `home-1/server/default/operations/${operation!.id}`;
    expect(operation).toEqual(sampleJson(`${stored}.json`));
    const { value: events } = await runs.follow(operation!.id, 0, signal).next();
    expect(events.slice(0, -1)).toEqual(sampleJson(`${stored}.events.json`));
    const entries = await new Audit(join(home, 'server/audit.jsonl')).recent('default');
    expect(entries).toEqual([sampleJson('home-1/server/audit.jsonl')]);
  });

  test('gives the next edit the files that were sent before', async () => {
    const upload = await new Uploads(tenant).open({ text: 'metadata: {name: sample}' });
    expect(readdirSync(join(upload.spec.directory, 'manifests'))).toEqual(['app.yaml']);
    await upload.release();
  });
});
