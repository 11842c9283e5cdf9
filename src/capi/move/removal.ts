import { REQUESTS_AT_ONCE } from '../../addons/cluster.ts';
import { at } from '../../addons/objects.ts';
import type { Task } from '../../engine/step.ts';
import { type KubeClient, statusOf } from '../../kube/client.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { isTransient, SlipwayError } from '../../model/error.ts';
import { mapLimit } from '../../util/concurrency.ts';
import { isCapi } from '../kinds.ts';
import { type Item, nameOf, subjectOf } from './graph.ts';
import { annotationOf, DELETE_FOR_MOVE, isPaused, MOVE, pathOf } from './marks.ts';

/** Webhooks judge by a cache, and may at first refuse for the sake of an object that has just come or gone. */
const CACHE_LAG_MS = 10_000;

/** Says which object a request was about, and whether the next attempt may fare better. */
export class Failures {
  readonly #deniedAt = new Map<string, number>();

  of(object: KubeObject, doing: string, error: unknown): unknown {
    if (!(error instanceof SlipwayError) || statusOf(error) === undefined) return error;
    const what = `${nameOf(object)} could not be ${doing}`;
    if (error.message.startsWith('admission webhook') && !this.#deniedAt.has(what))
      this.#deniedAt.set(what, Date.now());
    const said =
      object.kind === 'Secret' ? error.message.replace(/Invalid value: .*/s, 'Invalid value') : error.message;
    return new SlipwayError(`${what}: ${said}`, {
      ...error.finding,
      subject: subjectOf(object),
      fix: 'Put right what the message names, then repeat the command.',
      transient:
        isTransient(error) || statusOf(error) === 409 || Date.now() - (this.#deniedAt.get(what) ?? 0) < CACHE_LAG_MS,
    });
  }
}

/**
 * Deletes objects so that no controller tears down what they stand for, children first. `inspect` sees each one as it
 * is just before, and may throw.
 */
export async function removeQuietly(
  api: KubeClient,
  waves: readonly (readonly Item[])[],
  { failures, inspect }: { readonly failures: Failures; readonly inspect?: (item: Item, live: KubeObject) => void },
  task: Task,
): Promise<void> {
  const remove = async (item: Item): Promise<void> => {
    const patch = (metadata: object): Promise<KubeObject> =>
      api.patch(pathOf(item), { metadata }, 'merge', task.signal);
    const live = await patch({ annotations: { [DELETE_FOR_MOVE]: '' } });
    inspect?.(item, live);
    await api.delete(pathOf(item), task.signal);
    // Only now, since a controller would put its finalizer back on an object that is not being deleted.
    await patch({ finalizers: null });
  };
  const total = waves.flat().length;
  let done = 0;
  for (const wave of waves.toReversed()) {
    await mapLimit(wave, REQUESTS_AT_ONCE, async (item) => {
      await remove(item).catch((error: unknown) => {
        if (at(error, 'body', 'reason') !== 'NotFound') throw failures.of(item.object, 'deleted', error);
      });
      task.progress(`${++done} of ${total} objects`);
    });
  }
}

/** Of a target's objects, the Clusters that this move has put there and all that belongs to them alone. */
export function copiesIn(waves: readonly Item[][], move: string): Item[][] {
  const copies = new Set<string>();
  const isCopy = ({ object, owners, reach }: Item): boolean =>
    isCapi(object, 'Cluster')
      ? annotationOf(object, MOVE) === move && isPaused(object)
      : reach === 'own' && owners.length > 0 && owners.every((owner) => copies.has(owner));
  return waves.map((wave) => {
    const own = wave.filter(isCopy);
    for (const { uid } of own) copies.add(uid);
    return own;
  });
}
