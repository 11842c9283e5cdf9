import { createHash, randomBytes } from 'node:crypto';
import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { saveSnapshot } from './etcd-snapshot.ts';

const root = mkdtempSync(join(tmpdir(), 'slipway-snapshot-'));
afterAll(() => rmSync(root, { recursive: true }));
const task = { signal: new AbortController().signal, progress: () => undefined };
const sha256 = (bytes: Buffer) => createHash('sha256').update(bytes).digest();
const data = randomBytes(512);
const line = (bytes: Buffer) => `${JSON.stringify({ result: { blob: bytes.toString('base64') } })}\n`;
const whole = [data.subarray(0, 10), data.subarray(10), sha256(data)].map(line).join('');
const source = (text: string, step = 100) => ({
  url: 'https://etcd.test',
  async *snapshotStream() {
    for (let at = 0; at < text.length; at += step) yield Buffer.from(text.slice(at, at + step));
  },
});

test.each([1, 33, 10_000])('a snapshot that arrives %i bytes at a time is saved whole and private', async (step) => {
  const path = join(root, `${step}.db`);
  const expected = Buffer.concat([data, sha256(data)]);
  expect(await saveSnapshot(source(whole, step), path, task)).toEqual({
    size: expected.length,
    sha256: sha256(expected).toString('hex'),
  });
  expect([readFileSync(path), statSync(path).mode & 0o777]).toEqual([expected, 0o600]);
});

test.each([
  ['is empty', ''],
  ['lacks its checksum', line(data)],
  ['is cut short', whole.slice(0, -20)],
  ['has other bytes', line(randomBytes(512)) + line(sha256(data))],
  ['ends in an error', `${whole}{"error":{"message":"stopped"}}\n`],
])('one that %s leaves no file', async (_, text) => {
  const folder = mkdtempSync(join(root, 'bad-'));
  await expect(saveSnapshot(source(text), join(folder, 'x.db'), task)).rejects.toMatchObject({
    code: 'SNAPSHOT_DAMAGED',
  });
  expect(readdirSync(folder)).toEqual([]);
});
