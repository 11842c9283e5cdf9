import { execFileSync, spawnSync } from 'node:child_process';
import { createHash, randomBytes } from 'node:crypto';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import fc from 'fast-check';
import { afterAll, describe, expect, test } from 'vitest';
import { sha256Of } from '../release/cache.ts';
import { generateKey, parseKeys, readKeyFile } from '../util/age.ts';
import { describeBackup, fileNameOf, parseFileName, stateFileOf } from './format.ts';
import { backupsAmong, openPlace } from './place.ts';
import { readBackup } from './read.ts';
import { packBackup } from './write.ts';

const SAMPLE = readFileSync('test/fixtures/formats/backup-1.tar.gz.age');
const KEY_FILE = 'test/fixtures/formats/backup-1.key';
const keys = await readKeyFile(KEY_FILE);
const directory = mkdtempSync(join(tmpdir(), 'slipway-backup-'));
afterAll(() => rmSync(directory, { recursive: true }));

async function* inPieces(bytes: Uint8Array, size = 4096) {
  for (let at = 0; at < bytes.length; at += size) yield bytes.subarray(at, at + size);
}
const read = (bytes: Uint8Array, more = {}) => readBackup(inPieces(bytes), { file: 'b', keys, ...more });
const refusalOf = (work: Promise<unknown>) => work.then(() => 'accepted').catch(({ code }) => code);
const { record, description } = await read(SAMPLE);

const snapshotOf = (data: Buffer) => Buffer.concat([data, createHash('sha256').update(data).digest()]);

/** As a shell makes one. `edit` runs after the digests were taken. */
function byShell({ files = {}, edit = '' }: { files?: Record<string, string | Buffer>; edit?: string } = {}): Buffer {
  const cwd = mkdtempSync(join(directory, 'shell-'));
  const whole = {
    'backup.json': JSON.stringify(description),
    'state.json': stateFileOf(record),
    'etcd.db': snapshotOf(randomBytes(900)),
  };
  for (const [name, content] of Object.entries({ ...whole, ...files })) writeFileSync(join(cwd, name), content);
  return execFileSync('sh', ['-ec', `sha256sum * >SHA256SUMS\n${edit}\ntar -cz .`], { cwd });
}

describe('the archive', () => {
  test('of format 1 is read, and does not hold the key that opens it', async () => {
    const snapshotPath = join(directory, 'sample.db');
    const { snapshot } = await read(SAMPLE, { snapshotPath });
    expect(description).toMatchObject({ cluster: { name: 'sample' }, createdAt: '2026-01-02T03:04:05.000Z' });
    expect(record.backupKey).toEqual({ recipient: keys[0]!.recipient });
    expect(record.pki.ca.key).toContain('PRIVATE KEY');
    expect(sha256Of(readFileSync(snapshotPath))).toBe(snapshot.sha256);
  });

  test('comes back as it was written, in pieces of any size, encrypted or not', async () => {
    const path = join(directory, 'etcd.db');
    const cases = [fc.integer({ min: 1, max: 200_000 }), fc.integer({ min: 200, max: 70_000 }), fc.boolean()] as const;
    const property = fc.asyncProperty(...cases, async (size, pieces, encrypted) => {
      const data = snapshotOf(randomBytes(size));
      writeFileSync(path, data);
      const snapshot = { size: data.length, sha256: sha256Of(data) };
      const recipients = encrypted ? [(await generateKey()).recipient, keys[0]!.recipient] : [];
      const bytes = await buffer(packBackup({ record, description, snapshot: { ...snapshot, path } }, recipients));
      expect(await readBackup(inPieces(bytes, pieces), { file: 'b', keys })).toEqual({ record, description, snapshot });
    });
    await fc.assert(property, { seed: 1, numRuns: 8 });
  });

  test('is refused when it is cut short or changed anywhere', async () => {
    const property = fc.asyncProperty(fc.nat(SAMPLE.length - 1), fc.boolean(), async (at, cuts) => {
      const bytes = Buffer.from(cuts ? SAMPLE.subarray(0, at) : SAMPLE);
      if (!cuts) bytes[at]! ^= 1;
      expect(await refusalOf(read(bytes))).toMatch(
        at > 200 ? /^BACKUP_DAMAGED$/ : /^(BACKUP_(DAMAGED|KEY_WRONG)|NOT_A_BACKUP)$/,
      );
    });
    await fc.assert(property, { seed: 1, numRuns: 60 });
  });

  test.each([
    ['nothing wrong', {}, 'accepted'],
    ['a changed record', { edit: 'echo >>state.json' }, 'BACKUP_DAMAGED'],
    ['no snapshot', { edit: 'rm etcd.db' }, 'BACKUP_DAMAGED'],
    ['no digests', { edit: 'rm SHA256SUMS' }, 'BACKUP_DAMAGED'],
    [
      'a snapshot that was short before its digest was taken',
      { files: { 'etcd.db': randomBytes(900) } },
      'BACKUP_DAMAGED',
    ],
    ["another cluster's record", { files: { 'state.json': stateFileOf({ ...record, id: 'x' }) } }, 'BACKUP_DAMAGED'],
    [
      'a later format',
      { files: { 'backup.json': JSON.stringify({ ...description, formatVersion: 2 }) } },
      'BACKUP_TOO_NEW',
    ],
    ['other files only', { edit: 'rm *; touch notes' }, 'NOT_A_BACKUP'],
  ])('made by tar and sha256sum, with %s', async (_, how, outcome) => {
    expect(await refusalOf(read(byShell(how)))).toBe(outcome);
  });

  test('needs its own key', async () => {
    expect(await refusalOf(read(SAMPLE, { keys: [] }))).toBe('BACKUP_KEY_NEEDED');
    expect(await refusalOf(read(SAMPLE, { keys: [await generateKey()] }))).toBe('BACKUP_KEY_WRONG');
  });

  test('is not called damaged when its download breaks', async () => {
    async function* breaking() {
      yield SAMPLE.subarray(0, 500);
      throw Object.assign(new Error('reset'), { code: 'ECONNRESET' });
    }
    expect(await refusalOf(readBackup(breaking(), { file: 'b', keys }))).toBe('ECONNRESET');
  });

  test.skipIf(spawnSync('age', ['--version']).error)(
    'passes to and from the age program, if that is here',
    async () => {
      const plain = execFileSync('age', ['-d', '-i', KEY_FILE], { input: SAMPLE });
      const sealed = execFileSync('age', ['-r', keys[0]!.recipient], { input: plain });
      expect([(await read(plain)).record, (await read(sealed)).record]).toEqual([record, record]);
    },
  );
});

test('a key file is read from any editor, and a broken key is not quoted', async () => {
  const { identity, recipient } = keys[0]!;
  const file = join(directory, 'key');
  writeFileSync(file, `\uFEFF# mine\r\n\r\n${identity} \r\n`, 'utf16le');
  expect(await readKeyFile(file)).toEqual(keys);
  for (const text of [identity.slice(0, -1), recipient, '']) {
    const error = await parseKeys(text, 'key').catch((thrown) => thrown);
    expect(error.code).toBe('KEY_INVALID');
    expect(JSON.stringify(error.finding)).not.toContain(identity.slice(20, 40));
  }
});

describe('a place', () => {
  const nameOf = (name: string, time: string, id = record.id) =>
    fileNameOf(describeBackup({ id, cluster: { metadata: { name } } } as any, new Date(time)), true);
  const open = (path: string) => openPlace(path, () => Promise.reject(new Error('no bucket')));
  const { signal } = new AbortController();

  test("gives a cluster's backups newest first, and none of a longer name or of a namesake", () => {
    const own = [nameOf('prod', '2026-03-01'), nameOf('prod', '2026-02-01')];
    const others = [nameOf('prod-eu', '2026-04-01'), nameOf('prod', '2026-05-01', 'ffffffff'), `.${own[0]}.1.tmp`];
    const found = backupsAmong([...others, ...own.toReversed()], { name: 'prod', id: record.id });
    expect(found.map(({ file }) => file)).toEqual(own);
    expect(parseFileName(own[0]!)?.time).toBe(Date.parse('2026-03-01'));
  });

  test('is a file or a directory by what is there, and else by its ending', async () => {
    mkdirSync(join(directory, 'old.bak'));
    const files = await Promise.all(
      ['old.bak', 'new.age', 'new.age/', 'new'].map((name) => open(`${directory}/${name}`)),
    );
    expect(files.map(({ file }) => file)).toEqual([undefined, 'new.age', undefined, undefined]);
  });

  test("is rid of what a killed backup of the cluster left, and of nobody else's", async () => {
    const place = await open(join(directory, 'killed'));
    const [own, other, next] = [
      nameOf('prod', '2026-01-01'),
      nameOf('test', '2026-01-01'),
      nameOf('prod', '2026-01-02'),
    ];
    for (const name of [own, other]) await place.write(`.${name}.1-a.tmp`, inPieces(SAMPLE), signal);
    await place.write(next, inPieces(SAMPLE), signal);
    expect(await place.list(signal)).toEqual([`.${other}.1-a.tmp`, next]);
  });

  test('holds nothing of a write that failed', async () => {
    const place = await open(join(directory, 'failing'));
    const contents = { record, description, snapshot: { path: join(directory, 'absent'), size: 1, sha256: '' } };
    await expect(place.write('b.age', packBackup(contents, [keys[0]!.recipient]), signal)).rejects.toThrow(
      /cannot be used/,
    );
    expect(readdirSync(join(directory, 'failing'))).toEqual([]);
  });
});
