import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { create } from 'tar';
import { expect, onTestFinished, test } from 'vitest';
import { membersOf } from './library.ts';

test("an OVA's files are found where they lie, behind extended headers too", async () => {
  const cwd = mkdtempSync(join(tmpdir(), 'slipway-test-'));
  onTestFinished(() => rmSync(cwd, { recursive: true }));
  const files = {
    [`${'long'.repeat(40)}.vmdk`]: 'd'.repeat(512),
    'a.mf': 'sums',
    'ö.nvram': 'n'.repeat(513),
    'a.ovf': '<a/>',
  };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(cwd, name), text);
  const file = join(cwd, 'image.ova');
  await create({ cwd, file }, Object.keys(files));

  const found = (await membersOf(file)).map(({ name, start, size }) => [
    name,
    readFileSync(file).toString('utf8', start, start + size),
  ]);
  const [disk, , nvram, descriptor] = Object.entries(files);
  expect(found).toEqual([descriptor, disk, nvram]);
});
