import { spawnSync } from 'node:child_process';
import { cp, mkdir, mkdtemp, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Cache, entry } from './cache.ts';
import type { Artifact } from './release.ts';
import { hasMountUnder, inWorkspace } from './workspace.ts';

const task = { signal: new AbortController().signal, progress: () => undefined };
const sample = entry<{ label: string; file: Artifact }>('sample', 1);

async function filled() {
  const directory = await mkdtemp(join(tmpdir(), 'slipway-cache-'));
  onTestFinished(() => rm(directory, { recursive: true, force: true }));
  const cache = new Cache(join(directory, 'first'));
  await inWorkspace(cache, task, async (scratch) =>
    cache.save(sample, { label: 'good', file: await cache.add([Buffer.from('content')], scratch) }, scratch),
  );
  return { directory, cache };
}

test('a cache works after it has been moved', async () => {
  const { directory } = await filled();
  await cp(join(directory, 'first'), join(directory, 'second'), { recursive: true });
  await rm(join(directory, 'first'), { recursive: true });
  const loaded = await new Cache(join(directory, 'second')).load(sample);
  expect(await readFile(loaded!.file.path, 'utf8')).toBe('content');
});

test.each<[string, (text: string) => string]>([
  ['cut short', (text) => text.slice(0, 40)],
  ['of another shape', () => 'null'],
  ['altered', (text) => text.replace('good', 'gold')],
  ['of another format', (text) => text.replace('"format": 1', '"format": 2')],
])('a manifest that is %s counts as absent', async (_, damage) => {
  const { cache } = await filled();
  const path = join(cache.directory, 'manifests/sample.json');
  await writeFile(path, damage(await readFile(path, 'utf8')));
  expect(await cache.load(sample)).toBeUndefined();
});

test('an entry that was made another way counts as absent', async () => {
  expect(await (await filled()).cache.load(entry('sample', 2))).toBeUndefined();
});

test('a killed build neither blocks the next one nor stays on the disk', async () => {
  const { cache } = await filled();
  const work = join(cache.directory, 'work');
  const host = await inWorkspace(cache, task, async (scratch) => basename(scratch).split('-')[2]);
  const killed = join(work, `1-${spawnSync(process.execPath, ['--version']).pid}-${host}-00`);
  await mkdir(join(killed, 'half/built'), { recursive: true });
  await writeFile(`${killed}.ticket`, '');
  await inWorkspace(cache, task, async () => undefined);
  expect(await readdir(work)).toEqual([]);
});

test.each([
  ['/my cache/work/1', true],
  ['/my cache/work/1/root/proc', true],
  ['/my cache/work/1/ro', false],
  ['/my cache/work/2', false],
])('a mount is under %s: %s', (directory, want) => {
  const mountinfo =
    '21 1 8:1 / / rw - ext4 /dev/sda1 rw\n40 21 0:5 / /my\\040cache/work/1/root/proc rw - proc proc rw\n';
  expect(hasMountUnder(directory, mountinfo)).toBe(want);
});
