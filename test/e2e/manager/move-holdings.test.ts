import { expect, test, vi } from 'vitest';
import { changing } from '../../../src/operations/lookup.ts';
import { refuseIfManager } from '../../../src/operations/managed-states.ts';
import type { ClusterRecord } from '../../../src/state/record.ts';
import type { Store } from '../../../src/state/store.ts';
import { placesToMove } from '../../bed/moves.ts';

const { context, directory, a, b, storeOn, seed } = await placesToMove();

/** What `delete` says of the hub, whose API is the first server, when it works from the state in `store`. */
const verdictFrom = (store: Store<ClusterRecord>): Promise<string> => {
  const warnings: unknown[] = [];
  return changing({ ...context, store, emit: (event) => warnings.push(event) }, 'hub', 'test', (session) => {
    vi.spyOn(session, 'outage').mockReturnValue(undefined);
    vi.spyOn(session.clients, 'endpoint').mockResolvedValue(a.api);
    return refuseIfManager(session).then(
      () => (expect(warnings).toEqual([]), 'may go'),
      (error) => error.code,
    );
  });
};

async function copyTo(store: Store<ClusterRecord>): Promise<void> {
  const lock = await store.lock('hub', 'seed');
  const revision = (await store.read('hub'))?.revision;
  await lock.write((await directory.read('hub'))!.value, revision).finally(() => lock.release());
}

test("a cluster is not deleted with a namesake's state in it, nor from the state that it holds itself", async () => {
  await seed('hub');
  expect(await verdictFrom(directory)).toBe('may go');
  await seed('hub', {}, storeOn(a));
  expect(await verdictFrom(directory)).toBe('CLUSTER_IS_MANAGER');

  await Promise.all([copyTo(storeOn(a)), copyTo(storeOn(b))]);
  expect(await verdictFrom(storeOn(a))).toBe('OWN_CLUSTER');
  // To these two, the copy in the cluster is one that a restore has brought back.
  expect([await verdictFrom(directory), await verdictFrom(storeOn(b))]).toEqual(['may go', 'may go']);
});
