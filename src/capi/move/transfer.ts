import { REQUESTS_AT_ONCE } from '../../addons/cluster.ts';
import { at } from '../../addons/objects.ts';
import type { Task } from '../../engine/step.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { KubeObject, OwnerReference } from '../../kube/objects.ts';
import { refuseOnErrors, SlipwayError } from '../../model/error.ts';
import { mapLimit } from '../../util/concurrency.ts';
import { fingerprint } from '../../util/fingerprint.ts';
import { collectionOf, groupKind } from '../kinds.ts';
import { checkCopy } from './checks.ts';
import { type Item, nameOf, subjectOf, uidOf } from './graph.ts';
import { asPaused, COPIED, DELETE_FOR_MOVE, pathOf } from './marks.ts';
import { Failures, removeQuietly } from './removal.ts';

const STRICT = '?fieldValidation=Strict';

/** What of an object goes to the target: nothing that the source's API server or the move itself has put there. */
function contentOf({ object, kind }: Pick<Item, 'object' | 'kind'>): KubeObject {
  const { name, namespace, labels, ownerReferences } = object.metadata;
  const { [COPIED]: _copied, [DELETE_FOR_MOVE]: _doomed, ...annotations } = object.metadata.annotations ?? {};
  const metadata = {
    name,
    namespace,
    labels,
    annotations,
    ownerReferences,
    finalizers: at(object, 'metadata', 'finalizers'),
  };
  return { ...object, metadata, ...(kind.hasStatus && { status: undefined }) };
}

/** Something that the step's next attempt puts right. */
const notYet = (object: KubeObject, problem: string): SlipwayError =>
  new SlipwayError(`${nameOf(object)} ${problem}.`, {
    code: 'MOVE_UNSETTLED',
    subject: subjectOf(object),
    fix: 'Stop whatever keeps changing it, then repeat the command.',
    transient: true,
  });

interface Copy {
  readonly apiVersion: string;
  readonly uid: string;
  /** Of the source's content when it was copied. */
  readonly content: string;
  /** It was on the target before, and was left as it is. */
  readonly untouched: boolean;
}

/** Puts objects on the target, and remembers within one run which are there. Every method can be repeated. */
export class Transfer {
  readonly #target: KubeClient;
  readonly #move: string;
  readonly #replaces: (item: Item) => boolean;
  readonly #failures = new Failures();
  /** By the uid on the source. */
  readonly #copies = new Map<string, Copy>();

  constructor(target: KubeClient, move: string, replaces: (item: Item) => boolean) {
    this.#target = target;
    this.#move = move;
    this.#replaces = replaces;
  }

  /** Whether the target has the object as it is now. */
  isCurrent(item: Item): boolean {
    return this.#copies.get(item.uid)?.content === fingerprint(contentOf(item));
  }

  async copy(waves: readonly Item[][], task: Task): Promise<void> {
    const { signal } = task;
    const all = waves.flat();
    for (const name of new Set(all.flatMap(({ object }) => object.metadata.namespace ?? []))) {
      if (await this.#target.find(`/api/v1/namespaces/${name}`, signal)) continue;
      await this.#target.create('/api/v1/namespaces', { metadata: { name } }, signal);
    }
    let done = 0;
    for (const wave of waves) {
      await mapLimit(wave, REQUESTS_AT_ONCE, async (item) => {
        try {
          if (!this.isCurrent(item)) await this.#put(item, signal);
        } catch (error) {
          throw this.#failures.of(item.object, 'put on the target', error);
        }
        task.progress(`${++done} of ${all.length} objects`);
      });
    }
  }

  /** Reads every copy back. One that is gone or has lost an owner is forgotten, so that `copy` makes it again. */
  async verify(items: readonly Item[], signal: AbortSignal): Promise<void> {
    const faults = await mapLimit(items, REQUESTS_AT_ONCE, async (item) => {
      const [copy, live] = [this.#copies.get(item.uid), await this.#target.find<KubeObject>(pathOf(item), signal)];
      const owners = new Set(live?.metadata.ownerReferences?.map(({ uid }) => uid));
      const there = live && copy && uidOf(live) === copy.uid && !live.metadata.deletionTimestamp;
      return there && (copy.untouched || this.#ownersOf(item).every(({ uid }) => owners.has(uid))) ? [] : [item];
    });
    const [first] = faults.flat();
    for (const { uid } of faults.flat()) this.#copies.delete(uid);
    if (first) throw notYet(first.object, 'has not stayed on the target as it was put there');
  }

  /** Deletes from the source, children first. An object that is not as it was copied stops it. */
  deleteFrom(source: KubeClient, waves: readonly Item[][], task: Task): Promise<void> {
    const inspect = (item: Item, live: KubeObject): void => {
      if (!this.isCurrent({ ...item, uid: uidOf(live), object: live }))
        throw notYet(live, 'changed on the source after it was copied');
    };
    const doomed = waves.map((wave) => wave.filter(({ reach }) => reach === 'own'));
    return removeQuietly(source, doomed, { failures: this.#failures, inspect }, task);
  }

  #ownersOf({ object }: Item): OwnerReference[] {
    return (object.metadata.ownerReferences ?? []).flatMap((owner) => {
      const copy = this.#copies.get(owner.uid);
      return copy ? [{ ...owner, apiVersion: copy.apiVersion, uid: copy.uid }] : [];
    });
  }

  async #put(item: Item, signal: AbortSignal): Promise<void> {
    const { object, kind } = item;
    const path = pathOf(item);
    const there = await this.#target.find<KubeObject>(path, signal);
    if (there?.metadata.deletionTimestamp) throw notYet(object, 'is being deleted on the target');
    const untouched = there !== undefined && !this.#replaces(item);
    const live = untouched ? there : await this.#write(item, there, signal);
    // A write makes Slipway the manager of every field, and the topology controller could then no longer remove any.
    const managers = at(object, 'metadata', 'managedFields');
    if (!untouched && managers) {
      const text = JSON.stringify(managers).replace(
        /[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/g,
        (uid) => this.#copies.get(uid)?.uid ?? uid,
      );
      await this.#target.patch(path, { metadata: { managedFields: JSON.parse(text) } }, 'merge', signal);
    }
    this.#copies.set(item.uid, {
      apiVersion: kind.apiVersion,
      uid: uidOf(live),
      content: fingerprint(contentOf(item)),
      untouched,
    });
  }

  #write(item: Item, there: KubeObject | undefined, signal: AbortSignal): Promise<KubeObject> {
    refuseOnErrors(checkCopy(item.object, there, this.#move));
    const content = asPaused(contentOf(item), this.#move);
    const owners = this.#ownersOf(item);
    // What the target had may be shared with its own clusters, which go on owning it.
    const isOther = (owner: OwnerReference): boolean =>
      !owners.some(
        (own) =>
          (groupKind(own) === groupKind(owner) && own.name === owner.name) || (own.controller && owner.controller),
      );
    const ownerReferences = [...owners, ...(there?.metadata.ownerReferences?.filter(isOther) ?? [])];
    const body = {
      ...content,
      metadata: { ...content.metadata, ownerReferences, resourceVersion: there?.metadata.resourceVersion },
    };
    if (there) return this.#target.replace(pathOf(item) + STRICT, body, signal);
    return this.#target.create(collectionOf(item.kind, body.metadata.namespace) + STRICT, body, signal);
  }
}
