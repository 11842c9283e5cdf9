import { existsSync, readFileSync, statSync } from 'node:fs';
import { Readable } from 'node:stream';
import { expect, test, vi } from 'vitest';
import { keepBackupKey } from '../../src/operations/backup-key.ts';
import type { Format } from '../../src/state/format.ts';
import type { Store } from '../../src/state/store.ts';

export type Counter = { count: number };
export const COUNTER: Format<Counter> = { version: 2, parse: (value) => value as Counter };

/** Returns a way to open one new, empty store as often as wanted. */
export type NewStore = () => (format?: Format<Counter>, lockExpiryMs?: number) => Store<Counter>;

export async function seed(store: Store<Counter>, name = 'dev', count = 0): Promise<string> {
  const lock = await store.lock(name, 'apply');
  return lock.write({ count }, undefined).finally(() => lock.release());
}

/** What every store must do. */
export function storeContract(newStore: NewStore): void {
  test('a write compares before it swaps, and is seen by another client', async () => {
    const open = newStore();
    const lock = await open().lock('dev', 'apply');
    expect([await open().list(), await open().read('dev')]).toEqual([[], undefined]);
    const first = await lock.write({ count: 1 }, undefined);
    const raced = await Promise.allSettled([lock.write({ count: 2 }, first), lock.write({ count: 3 }, first)]);
    expect(raced).toMatchObject([{ status: 'fulfilled' }, { reason: { code: 'STATE_CONFLICT' } }]);
    await expect(lock.write({ count: 4 }, undefined)).rejects.toMatchObject({ code: 'STATE_CONFLICT' });
    const { revision, value } = (await open().read('dev'))!;
    expect([value, await lock.write(value, revision)]).toEqual([{ count: 2 }, revision]);
    await lock.release();
    await expect(lock.write({ count: 5 }, revision)).rejects.toThrow('after its release');
  });

  test('clusters are listed in order and locked one by one, and a removed one leaves nothing', async () => {
    const store = newStore()();
    for (const name of ['dev-2', 'dev', 'a']) await seed(store, name);
    const [lock, other] = [await store.lock('dev', 'delete'), await store.lock('dev-2', 'apply')];
    expect(await store.list()).toEqual(['a', 'dev', 'dev-2']);
    const bundle = await lock.keepBundle('support-bundle-1.tar.gz', Readable.from([Buffer.from('evidence')]));
    const published = await lock.publish('kubeconfig', 'secret');
    expect([readFileSync(published, 'utf8'), statSync(published).mode & 0o777]).toEqual(['secret', 0o600]);
    await expect(lock.publish('state.json', '')).rejects.toThrow('cannot be named');
    await lock.remove();
    await Promise.all([lock.release(), other.release()]);
    expect([await store.list(), existsSync(published), existsSync(bundle)]).toEqual([['a', 'dev-2'], false, false]);
  });

  test('the key of its backups outlasts a cluster and its namesake', async () => {
    const store = newStore()();
    const kept: string[] = [];
    for (const identity of ['FIRST', 'SECOND']) {
      await seed(store);
      const lock = await store.lock('dev', 'delete');
      kept.push((await keepBackupKey({ backupKey: { recipient: 'age1', identity } }, lock)) ?? '');
      await lock.remove();
      await lock.release();
    }
    expect(await store.list()).toEqual([]);
    expect(kept.map((path) => readFileSync(path, 'utf8'))).toEqual([
      expect.stringContaining('FIRST'),
      expect.stringContaining('SECOND'),
    ]);
  });

  test('a command that finds no state leaves the keys and snapshots beside it alone', async () => {
    const store = newStore()();
    const earlier = await store.lock('dev', 'backup');
    const kept = await Promise.all(
      ['backup.key', 'state.json.bak', 'etcd-before-1.34.3.db'].map((name) => earlier.publish(name, name)),
    );
    await earlier.release();
    await (await store.lock('dev', 'restore')).release();
    expect([await store.list(), kept.filter((path) => existsSync(path))]).toEqual([[], kept]);
  });

  test('of many that ask at once one gets the lock, and the others are told who', async () => {
    const open = newStore();
    await seed(open());
    const results = await Promise.allSettled([1, 2, 3, 4].map(() => open().lock('dev', 'machine reboot')));
    const winners = results.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []));
    const told = { code: 'CLUSTER_LOCKED', message: expect.stringMatching(/by .+ on .+ machine reboot since 2/) };
    expect(results.flatMap((result) => (result.status === 'rejected' ? [result.reason] : []))).toMatchObject([
      told,
      told,
      told,
    ]);
    await winners[0]!.release();
    const next = await open().lock('dev', 'apply');
    const elsewhere = await newStore()().lock('dev', 'apply');
    expect([next.copy === winners[0]!.copy, next.copy === elsewhere.copy]).toEqual([true, false]);
    await Promise.all([next.release(), elsewhere.release()]);
  });

  test('a holder whose lock is broken is stopped, cannot write, and frees nobody else', async () => {
    const open = newStore();
    const revision = await seed(open());
    expect(await open().breakLock('dev', () => Promise.reject(new Error('not asked')))).toBeUndefined();
    const old = await open(COUNTER, 12_000).lock('dev', 'apply');
    await expect(open().breakLock('dev', () => Promise.reject(new Error('no')))).rejects.toThrow('no');
    await expect(open().lock('dev', 'apply')).rejects.toMatchObject({ code: 'CLUSTER_LOCKED' });
    expect(await open().breakLock('dev', async () => undefined)).toMatchObject({ operation: 'apply' });
    const next = await open().lock('dev', 'delete');
    await vi.waitFor(() => expect(old.lost.reason).toMatchObject({ code: 'LOCK_LOST' }), 30_000);
    await expect(old.write({ count: 1 }, revision)).rejects.toMatchObject({ code: 'LOCK_LOST' });
    await old.release();
    await next.write({ count: 2 }, revision);
    await next.release();
  });

  test('a lock that changes hands while the user is asked is not broken', async () => {
    const open = newStore();
    const revision = await seed(open());
    let lock = await open().lock('dev', 'apply');
    await open().breakLock('dev', async () => {
      await lock.release();
      lock = await open().lock('dev', 'delete');
    });
    expect(await lock.write({ count: 1 }, revision)).not.toBe(revision);
    await lock.release();
  });

  test('an older format is migrated, a newer one refused, and so is a name that is a path', async () => {
    const open = newStore();
    await seed(open());
    const newer = open({ ...COUNTER, version: 3, migrate: (_, from) => ({ count: from }) });
    expect((await newer.read('dev'))?.value).toEqual({ count: 2 });
    await expect(open({ ...COUNTER, version: 1 }).read('dev')).rejects.toMatchObject({ code: 'STATE_TOO_NEW' });
    await expect(open().read('../dev')).rejects.toMatchObject({ code: 'INVALID_NAME' });
    await expect(open().lock('a/b', 'apply')).rejects.toMatchObject({ code: 'INVALID_NAME' });
  });
}
