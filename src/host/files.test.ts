import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { afterAll, expect, test } from 'vitest';
import { FILE_FUNCTIONS, HOME, type HostFile, writeFiles } from './files.ts';
import type { Host } from './host.ts';
import { tryScript } from './script.ts';

const folder = mkdtempSync(join(tmpdir(), 'slipway-files-'));
const home = join(folder, 'home');
const put = (files: HostFile[]) =>
  execFileSync('sh', ['-es'], { input: `${FILE_FUNCTIONS.replaceAll(HOME, home)}\n${writeFiles(files)}` });
afterAll(() => rmSync(folder, { recursive: true }));

test('any content reaches a file of any name unchanged', () => {
  const name = fc.string({ unit: fc.constantFrom(...'a $\'"*;-`'), minLength: 1 });
  fc.assert(
    fc.property(name, fc.oneof(fc.string({ unit: 'binary' }), fc.uint8Array()), (file, content) => {
      const path = join(folder, 'new', file);
      put([{ path, content, mode: '0640' }]);
      expect(readFileSync(path)).toEqual(Buffer.from(content));
      expect(statSync(path).mode & 0o777).toBe(0o640);
    }),
    { seed: 2, numRuns: 25 },
  );
});

test('what stood at a path is kept once, and an unchanged file is not replaced', () => {
  const path = join(folder, 'theirs');
  writeFileSync(path, 'original');
  put([
    { path, content: 'first' },
    { path, content: 'second' },
  ]);
  const { ino } = statSync(path);
  put([{ path, content: 'second' }]);
  expect(statSync(path).ino).toBe(ino);
  expect(readFileSync(join(home, 'originals', path), 'utf8')).toBe('original');
});

test('a script that is cut off on its way does nothing', async () => {
  const path = join(folder, 'touched');
  const cutBy = (bytes: number) =>
    ({
      exec: async (_command, { input }) => ({
        exitCode: spawnSync('sh', ['-s'], { input: input.slice(0, -bytes) }).status,
      }),
    }) as unknown as Host;
  const script = { purpose: 'test', text: `touch ${path}\necho done` };
  for (let bytes = 15; bytes < 40; bytes++) await tryScript(cutBy(bytes), script, AbortSignal.timeout(5000));
  expect(existsSync(path)).toBe(false);
  await tryScript(cutBy(1), script, AbortSignal.timeout(5000));
  expect(existsSync(path)).toBe(true);
});
