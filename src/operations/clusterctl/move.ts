import { listEntries } from '../../capi/inventory.ts';
import type { Kind } from '../../capi/kinds.ts';
import { type KubeconfigChoice, type Management, withManagement } from '../../capi/management.ts';
import {
  checkAbort,
  checkCopies,
  checkKinds,
  checkProviders,
  checkSource,
  strayOwners,
} from '../../capi/move/checks.ts';
import { discover, movableKinds } from '../../capi/move/discover.ts';
import { type Item, nameOf } from '../../capi/move/graph.ts';
import { annotationOf, classKinds, markCopied, MOVE, resume } from '../../capi/move/marks.ts';
import { copiesIn, Failures, removeQuietly } from '../../capi/move/removal.ts';
import { freeze, type Origin, readOrigin } from '../../capi/move/source.ts';
import { Transfer } from '../../capi/move/transfer.ts';
import { proveWebhooks } from '../../capi/move/webhooks.ts';
import type { Task } from '../../engine/step.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { Finding } from '../../model/finding.ts';
import { few } from '../../util/words.ts';
import type { Context } from '../context.ts';
import { begin, type Moved, type MoveRequest, undoingPause } from './move-phases.ts';

async function checkTarget(
  origin: Origin,
  target: KubeClient,
  served: readonly Kind[],
  items: readonly Item[],
  task: Task,
): Promise<Finding[]> {
  const { signal } = task;
  const lists = await Promise.all([
    Promise.all([listEntries(origin.api, signal), listEntries(target, signal)]).then(([here, there]) =>
      checkProviders(here, there),
    ),
    checkKinds(
      items.map(({ object }) => object),
      served,
    ),
    checkCopies(target, items, origin.move, signal),
    proveWebhooks(target, 'target', items, task),
    proveWebhooks(origin.api, 'source', items, task),
  ]);
  return lists.flat();
}

/** Copies until the source, read anew, has nothing that the target lacks. */
async function copyAll(origin: Origin, transfer: Transfer, task: Task): Promise<Item[][]> {
  for (;;) {
    const waves = await freeze(origin, task);
    const stale = waves.flat().filter((item) => !transfer.isCurrent(item));
    if (stale.length === 0) {
      await transfer.verify(waves.flat(), task.signal);
      return waves;
    }
    await transfer.copy(waves, task);
    task.progress(
      `looking whether the source has changed since ${few(stale.map(({ object }) => nameOf(object)))} went`,
    );
  }
}

async function moveBetween(
  context: Context,
  source: Management,
  { api: target }: Management,
  request: MoveRequest,
): Promise<Moved> {
  const [origin, phases] = await begin(context, source, request, target);
  const { api, kinds, move } = origin;
  const served = await movableKinds(target, context.signal);
  const found = await phases.run('checking both clusters and their webhooks', async (task) => {
    const items = (await readOrigin(origin, task.signal)).flat();
    phases.judge([
      ...(await checkTarget(origin, target, served, items, task)),
      ...checkSource(items, move),
      ...strayOwners(items),
    ]);
    return items;
  });
  if (request.dryRun) return phases.result(found, [], true);

  // A move that is carried on may have copies on the target, so its pause has to stand.
  const carriesOn = found.some(({ object }) => annotationOf(object, MOVE) === move);
  if (!carriesOn) await undoingPause(origin, () => phases.run('pausing the source', (task) => freeze(origin, task)));
  const transfer = new Transfer(target, move, ({ reach }) => reach !== 'global');
  const copied = await phases.run('copying to the target', (task) => copyAll(origin, transfer, task));
  let attempts = 0;
  await phases.run('deleting from the source', async (task) => {
    const waves = attempts++ === 0 ? copied : await copyAll(origin, transfer, task);
    await markCopied(api, waves.flat(), task.signal);
    await transfer.deleteFrom(api, waves, task);
    // A class may still serve others here, but a Cluster must never run on both sides.
    await resume(api, classKinds(kinds), move, task.signal);
  });
  const resumed = await phases.run('resuming on the target', ({ signal }) => resume(target, served, move, signal));
  return phases.result(copied.flat(), resumed, true);
}

/** Takes the paused copies off the target, and hands the Clusters back to the source. */
async function abortBetween(
  context: Context,
  source: Management,
  { api: target }: Management,
  request: MoveRequest,
): Promise<Moved> {
  const [origin, phases] = await begin(context, source, request, target);
  const { api, kinds, namespace, move } = origin;
  const served = await movableKinds(target, context.signal);
  const failures = new Failures();
  const removed = await phases.run('removing the copies from the target', async (task) => {
    const here = (await readOrigin(origin, task.signal)).flat();
    const there = await discover(target, served, namespace, task.signal);
    phases.judge(checkAbort(here, there.flat(), move));
    const copies = copiesIn(there, move);
    await removeQuietly(target, copies, { failures }, task);
    await resume(target, classKinds(served), move, task.signal);
    return copies.flat();
  });
  return phases.result(
    removed,
    await phases.run('resuming the source', ({ signal }) => resume(api, kinds, move, signal)),
    true,
  );
}

/** Moves a namespace's Cluster API objects to another management cluster. The same command carries on after any kill. */
export const moveToCluster = (context: Context, request: MoveRequest, to: KubeconfigChoice): Promise<Moved> =>
  withManagement(request.from, context, (source) =>
    withManagement(to, context, (target) =>
      (request.abort ? abortBetween : moveBetween)(context, source, target, request),
    ),
  );
