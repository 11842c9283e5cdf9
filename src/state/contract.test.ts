import { cpSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { COUNTER, seed, storeContract } from '../../test/bed/store-contract.ts';
import { DirectoryStore } from './directory.ts';

const root = mkdtempSync(join(tmpdir(), 'slipway-stores-'));
afterAll(() => rmSync(root, { recursive: true }));

// The bucket's turn is in test/e2e/recover/shared-state.test.ts, against a real server.
describe('a directory', () => {
  storeContract(() => {
    const home = mkdtempSync(join(root, 'home-'));
    return (format = COUNTER, lockExpiryMs) => new DirectoryStore(home, format, { lockExpiryMs });
  });
});

test('a copied directory is not taken for its original', async () => {
  const [original, copy] = ['original', 'copy'].map((name) => new DirectoryStore(join(root, name), COUNTER));
  await seed(original!);
  cpSync(original!.location, copy!.location, { recursive: true });
  const locks = await Promise.all([original!.lock('dev', 'apply'), copy!.lock('dev', 'apply')]);
  expect(locks[0].copy).not.toBe(locks[1].copy);
  await Promise.all(locks.map((lock) => lock.release()));
});
