import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { DirectoryStore } from './directory.ts';

const format = { version: 2, parse: (value: unknown) => value as { count: number } };
const note = { type: 'note', message: 'x'.repeat(10_000), time: 0 } as const;
const linux = process.platform === 'linux';
const children: ChildProcess[] = [];
let home: string;
let store: DirectoryStore<{ count: number }>;

const path = (...parts: string[]) => join(home, 'clusters', 'dev', ...parts);
const leftovers = () => fs.readdirSync(join(home, 'clusters'), { recursive: true });
const holderFile = () => path('lock', fs.readdirSync(path('lock'))[0]!);
const editHolder = (change: object) =>
  fs.writeFileSync(holderFile(), JSON.stringify({ ...JSON.parse(fs.readFileSync(holderFile(), 'utf8')), ...change }));

beforeEach(() => {
  home = fs.mkdtempSync(join(tmpdir(), 'slipway-state-'));
  store = new DirectoryStore(home, format);
});
afterEach(() => {
  for (const child of children.splice(0)) child.kill('SIGKILL');
  fs.rmSync(home, { recursive: true, force: true, maxRetries: 5 });
});

async function seed() {
  const lock = await store.lock('dev', 'apply');
  await lock.write({ count: 0 }, undefined);
  await lock.release();
}

/** Runs `body` in another process that has the same store. `shell` starts it as "$@". */
function inChild(body: string, shell = 'exec "$@"') {
  const source = `import { DirectoryStore } from ${JSON.stringify(new URL('directory.ts', import.meta.url).href)};
    const store = new DirectoryStore(${JSON.stringify(home)}, { version: 2, parse: (value) => value }); ${body}`;
  const node = [process.execPath, '--import', 'tsx', '--input-type=module', '-e', source];
  const child = spawn('sh', ['-c', shell, 'sh', ...node], { stdio: ['pipe', 'pipe', 'inherit'] });
  children.push(child);
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  return { child, exited: once(child, 'exit'), line: async () => (await lines.next()).value as string };
}

test('writes are private, and compare before they swap', async () => {
  const lock = await store.lock('dev', 'apply');
  expect([await store.list(), await store.read('dev')]).toEqual([[], undefined]);
  const first = await lock.write({ count: 1 }, undefined);
  const raced = await Promise.allSettled([lock.write({ count: 2 }, first), lock.write({ count: 3 }, first)]);
  expect(raced).toMatchObject([{ status: 'fulfilled' }, { reason: { code: 'STATE_CONFLICT' } }]);
  await expect(lock.write({ count: 4 }, undefined)).rejects.toMatchObject({ code: 'STATE_CONFLICT' });
  const published = await lock.publish('kubeconfig', 'secret');
  await expect(lock.publish('state.json', '')).rejects.toThrow('cannot be named');
  await lock.release();
  expect([await store.list(), (await store.read('dev'))?.value]).toEqual([['dev'], { count: 2 }]);
  expect([path(), path('state.json'), published].map((each) => fs.statSync(each).mode & 0o777)).toEqual([
    0o700, 0o600, 0o600,
  ]);
  await expect(lock.write({ count: 5 }, first)).rejects.toThrow('after its release');
});

test.each(['', '..', '../x', 'a/b', 'a\\b', '.hidden', 'a\n', 'x'.repeat(300)])('refuses the name %j', async (name) => {
  await expect(store.lock(name, 'apply')).rejects.toMatchObject({ code: 'INVALID_NAME', badInput: true });
  await expect(store.read(name)).rejects.toMatchObject({ code: 'INVALID_NAME' });
  expect(fs.readdirSync(home)).toEqual([]);
});

test.each([
  ['{"formatVersion": 3, "state": {}}', 'STATE_TOO_NEW'],
  ['{"formatVersion": 1, "state": {}}', 'STATE_TOO_OLD'],
  ['{"formatVersion": 2, "key": SECRET', 'STATE_DAMAGED'],
  ['null', 'STATE_DAMAGED'],
  ['', 'STATE_DAMAGED'],
])('refuses %j and leaves it alone', async (content, code) => {
  await seed();
  fs.writeFileSync(path('state.json'), content);
  const lock = await store.lock('dev', 'apply');
  await expect(store.read('dev')).rejects.toMatchObject({ code, message: expect.not.stringContaining('SECRET') });
  await expect(lock.write({ count: 1 }, undefined)).rejects.toMatchObject({ code: 'STATE_CONFLICT' });
  await lock.release();
  expect(fs.readFileSync(path('state.json'), 'utf8')).toBe(content);
});

test('migrates an older format', async () => {
  await seed();
  const newer = new DirectoryStore(home, { ...format, version: 3, migrate: (_value, from) => ({ count: from }) });
  expect((await newer.read('dev'))?.value).toEqual({ count: 2 });
});

test('the journal is bounded, and nothing outlives a cluster that was removed or never written', async () => {
  await seed();
  const lock = await store.lock('dev', 'delete');
  for (let count = 0; count < 500; count++) lock.journal(note);
  const journals = fs.readdirSync(path()).filter((name) => name.startsWith('journal'));
  expect(journals.map((name) => fs.statSync(path(name)).size <= 2 ** 20)).toEqual([true, true]);
  await lock.publish('kubeconfig', 'secret');
  await lock.remove();
  lock.journal(note);
  await lock.release();
  expect(leftovers()).toEqual([]);
  const unused = await store.lock('dev', 'apply');
  unused.journal(note);
  await unused.release();
  expect(leftovers()).toEqual([]);
});

test('a holder is named; killed while writing, it frees the lock at once and leaves whole state', async () => {
  const { child, exited, line } = inChild(`const lock = await store.lock('dev', 'apply');
    for (let count = 0, revision; ; count++) {
      revision = await lock.write({ count, padding: 'x'.repeat(2e6) }, revision);
      if (count === 2) console.log('writing');
    }`);
  await line();
  await expect(store.lock('dev', 'delete')).rejects.toMatchObject({
    code: 'CLUSTER_LOCKED',
    message: expect.stringMatching(new RegExp(`by .+ on .+ \\(pid ${child.pid}\\).* apply since 2`)),
  });
  child.kill('SIGKILL');
  await exited;
  fs.writeFileSync(path('.state.json.half.tmp'), '{');
  const lock = await store.lock('dev', 'delete');
  expect((await store.read('dev'))?.value.count).toBeGreaterThanOrEqual(2);
  await lock.remove();
  await lock.release();
  expect(leftovers()).toEqual([]);
});

test.runIf(linux)('a zombie holds no lock', async () => {
  const body = `await store.lock('dev', 'apply'); console.log(process.pid); process.kill(process.pid, 'SIGKILL');`;
  const pid = await inChild(body, '"$@" & exec sleep 60').line();
  await vi.waitFor(() => expect(fs.readFileSync(`/proc/${pid}/stat`, 'utf8')).toContain(') Z '), 20_000);
  await (await store.lock('dev', 'apply')).release();
});

test('of many that take over from a holder whose pid was reused, one wins', async () => {
  await store.lock('dev', 'apply');
  for (let round = 0; round < 20; round++) {
    editHolder({ started: 'earlier' });
    const results = await Promise.allSettled(Array.from({ length: 8 }, () => store.lock('dev', 'apply')));
    const outcomes = results.map((result) => (result.status === 'fulfilled' ? 'won' : result.reason.code));
    expect(outcomes.sort()).toEqual([...Array(7).fill('CLUSTER_LOCKED'), 'won']);
  }
});

test('racing processes, each of which dies holding the lock, lose no update', async () => {
  await seed();
  const body = `console.log('ready'); await new Promise((go) => process.stdin.once('data', go));
    for (let done = 0; ; ) {
      const lock = await store.lock('dev', 'apply').catch((error) => { if (error.code !== 'CLUSTER_LOCKED') throw error; });
      if (!lock) continue;
      const { value, revision } = await store.read('dev');
      await lock.write({ count: value.count + 1 }, revision);
      if (++done === 15) process.kill(process.pid, 'SIGKILL');
      await lock.release();
    }`;
  const racers = Array.from({ length: 4 }, () => inChild(body));
  await Promise.all(racers.map((racer) => racer.line()));
  for (const { child } of racers) child.stdin.write('go\n');
  await Promise.all(racers.map((racer) => racer.exited));
  expect((await store.read('dev'))?.value.count).toBe(60);
});

test('a holder on another host keeps the lock until its heartbeat expires, and then cannot write', async () => {
  const remote = await new DirectoryStore(home, format, { lockExpiryMs: 3_600_000 }).lock('dev', 'apply');
  editHolder({ host: 'elsewhere', pidScope: 'elsewhere' });
  await expect(store.lock('dev', 'apply')).rejects.toThrow('on elsewhere');
  fs.utimesSync(holderFile(), 1, 1);
  const local = await store.lock('dev', 'apply');
  await expect(remote.write({ count: 1 }, undefined)).rejects.toMatchObject({ code: 'LOCK_LOST' });
  await remote.release();
  await local.write({ count: 2 }, undefined);
  await local.release();
});

test('the heartbeat renews the lock, and notices its loss', async () => {
  const lock = await new DirectoryStore(home, format, { lockExpiryMs: 240 }).lock('dev', 'apply');
  fs.utimesSync(holderFile(), 1, 1);
  await vi.waitFor(() => expect(fs.statSync(holderFile()).mtimeMs).toBeGreaterThan(1000), 20_000);
  fs.rmSync(holderFile());
  await vi.waitFor(() => expect(lock.lost.reason).toMatchObject({ code: 'LOCK_LOST' }), 20_000);
  await lock.release();
});

test('a write that runs out of room keeps the old state', async () => {
  await seed();
  const body = `process.on('SIGXFSZ', () => {}); const lock = await store.lock('dev', 'apply');
    const { revision } = await store.read('dev');
    await lock.write({ count: 1, padding: 'x'.repeat(4e6) }, revision).catch((error) => console.log(error.code));`;
  expect(await inChild(body, 'ulimit -f 2000; exec "$@"').line()).toBe('DISK_FULL');
  expect((await store.read('dev'))?.value).toEqual({ count: 0 });
  expect(fs.readdirSync(path()).sort()).toEqual(['lock', 'state.json']);
});

test('only the last three support bundles are kept, and they go with the cluster', async () => {
  await seed();
  const lock = await store.lock('dev', 'apply');
  const bundles = () => fs.readdirSync(path()).filter((name) => name.includes('support-bundle'));
  const names = [1, 2, 3, 4, 5].map((number) => `support-bundle-${number}.tar.gz`);
  for (const name of names) expect(await lock.keepBundle(name, Readable.from([Buffer.from(name)]))).toBe(path(name));
  expect(bundles().toSorted()).toEqual(names.slice(2));
  expect([fs.readFileSync(path(names[4]!), 'utf8'), fs.statSync(path(names[4]!)).mode & 0o777]).toEqual([
    names[4],
    0o600,
  ]);
  await lock.remove();
  expect(bundles()).toEqual([]);
  await lock.release();
});
