import { few } from '../../addons/objects.ts';
import { listEntries } from '../../capi/inventory.ts';
import { isCapi, type Kind } from '../../capi/kinds.ts';
import { type KubeconfigChoice, type Management, withManagement } from '../../capi/management.ts';
import {
  about,
  checkAbort,
  checkCopies,
  checkKinds,
  checkProviders,
  checkSource,
  strayOwners,
} from '../../capi/move/checks.ts';
import { readDirectory, writeObjects } from '../../capi/move/directory.ts';
import { discover, movableKinds } from '../../capi/move/discover.ts';
import { type Item, nameOf, subjectOf, wavesOf } from '../../capi/move/graph.ts';
import { annotationOf, classKinds, has, identityOf, markCopied, MOVE, pathOf, resume } from '../../capi/move/marks.ts';
import { copiesIn, Failures, removeQuietly } from '../../capi/move/removal.ts';
import { freeze, type Origin, readOrigin } from '../../capi/move/source.ts';
import { Transfer } from '../../capi/move/transfer.ts';
import { proveWebhooks } from '../../capi/move/webhooks.ts';
import { checkNamespace, misuse } from '../../capi/providers.ts';
import type { Task } from '../../engine/step.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { within } from '../../kube/proof/run.ts';
import { refuseOnErrors, SlipwayError } from '../../model/error.ts';
import type { Finding, Subject } from '../../model/finding.ts';
import type { Context } from '../context.ts';
import { asStep } from '../plan.ts';

export interface MoveRequest {
  readonly from: KubeconfigChoice;
  readonly namespace?: string | undefined;
  readonly dryRun?: boolean | undefined;
  /** Gives up an unfinished move instead. */
  readonly abort?: boolean | undefined;
  /** For each phase. */
  readonly timeoutMs?: number | undefined;
}

export interface Moved {
  /** Owners first. `kept` marks those that are not taken from the source. */
  readonly objects: readonly (Subject & { readonly kept: boolean })[];
  /** The Clusters that were resumed: on the target, or on the source if the move was given up. */
  readonly resumed: readonly Subject[];
  readonly warnings: readonly Finding[];
  readonly dryRun: boolean;
}

const UNDO_MS = 10_000;

/** The phases of one command, and what it has to tell at its end. */
class Phases {
  readonly #context: Context;
  readonly #subject: Subject;
  readonly #request: Omit<MoveRequest, 'from'>;
  readonly #warnings: Finding[] = [];

  constructor(context: Context, subject: Subject, request: Omit<MoveRequest, 'from'>) {
    this.#context = context;
    this.#subject = subject;
    this.#request = request;
  }

  run<T>(title: string, work: (task: Task) => Promise<T>): Promise<T> {
    const { timeoutMs } = this.#request;
    return asStep(this.#context, { id: title, title, subject: this.#subject, ...(timeoutMs && { timeoutMs }) }, work);
  }

  /** Throws if any is an error, and shows the others. */
  judge(findings: readonly Finding[]): void {
    refuseOnErrors(findings);
    this.#warnings.push(...findings);
    for (const finding of findings) this.#context.emit({ type: 'finding', finding });
  }

  result(items: readonly Item[], resumed: readonly KubeObject[], takes: boolean): Moved {
    return {
      objects: items.map(({ object, reach }) => ({ ...subjectOf(object), kept: !takes || reach !== 'own' })),
      resumed: resumed.filter((object) => isCapi(object, 'Cluster')).map(subjectOf),
      warnings: this.#warnings,
      dryRun: this.#request.dryRun ?? false,
    };
  }
}

async function begin(
  context: Context,
  source: Management,
  request: MoveRequest,
  target?: KubeClient,
): Promise<[Origin, Phases]> {
  const { api } = source;
  const { signal } = context;
  const namespace = checkNamespace(request.namespace || source.namespace);
  const [kinds, from, to] = await Promise.all([
    movableKinds(api, signal),
    identityOf(api, signal),
    target && identityOf(target, signal),
  ]);
  if (from === to)
    throw misuse(
      'The source and the target are the same cluster.',
      'Check --kubeconfig, --to-kubeconfig and their contexts.',
    );
  if (!kinds.some((kind) => isCapi(kind, 'Cluster'))) {
    throw new SlipwayError(`The source, ${api.url}, does not have Cluster API.`, {
      code: 'CAPI_NOT_INSTALLED',
      fix: 'Check --kubeconfig and its context: they name the cluster to move away from.',
    });
  }
  const origin = { api, kinds, namespace, move: `${namespace} from ${from} to ${to ?? 'a directory'}` };
  return [origin, new Phases(context, { kind: 'Namespace', name: namespace }, request)];
}

/** Does `work`, and takes the pause back if that fails. For as long as nothing has gone to a target. */
async function undoingPause<T>({ api, kinds, move }: Origin, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    // If this fails too, the marks are still there for the next run.
    await within(UNDO_MS, (signal) => resume(api, kinds, move, signal)).catch(() => undefined);
    throw error;
  }
}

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

/** Saves the objects as files, and leaves them where they are. With no directory, it only lists what would move. */
export const moveToDirectory = (
  context: Context,
  request: MoveRequest,
  directory: string | undefined,
): Promise<Moved> =>
  withManagement(request.from, context, async (source) => {
    const [origin, phases] = await begin(context, source, request);
    const found = (await phases.run('reading the source', ({ signal }) => readOrigin(origin, signal))).flat();
    const findings = [...checkSource(found, origin.move), ...strayOwners(found)];
    if (request.dryRun || directory === undefined) {
      // As in clusterctl, a cluster that is not ready does not keep the list from being shown.
      phases.judge(findings.map((finding) => ({ ...finding, severity: 'warning' })));
      return phases.result(found, [], directory === undefined);
    }
    phases.judge(findings);
    const save = async (task: Task): Promise<Item[]> => {
      const items = (await freeze(origin, task)).flat();
      const others = await writeObjects(
        directory,
        items.map(({ object }) => object),
      );
      const message = `${directory} also holds ${few(others)}, which --from-directory would restore too.`;
      const subject = { kind: 'File', name: directory };
      if (others.length > 0)
        phases.judge([
          { code: 'MOVE_DIRECTORY', severity: 'warning', subject, message, fix: 'Delete what is out of date.' },
        ]);
      return items;
    };
    const saved = await undoingPause(origin, () => phases.run('saving', save));
    await phases.run('resuming the source', ({ signal }) => resume(origin.api, origin.kinds, origin.move, signal));
    return phases.result(saved, [], false);
  });

/** Old objects must not be added to a Cluster that has lived on since they were saved. */
async function checkRestorable(target: KubeClient, items: readonly Item[], signal: AbortSignal): Promise<Finding[]> {
  const running: KubeObject[] = [];
  let lacking = false;
  for (const item of items) {
    const there = await target.find<KubeObject>(pathOf(item), signal);
    if (there && isCapi(there, 'Cluster') && !has(there, MOVE)) running.push(there);
    lacking ||= !there;
  }
  const fix = 'Restore to a cluster that does not have it, or take its files out of the folder.';
  return lacking ? running.map((cluster) => about(cluster, 'MOVE_CONFLICT', 'exists on the target already', fix)) : [];
}

/** Creates the objects that `moveToDirectory`, or clusterctl, has saved. Those that exist are left as they are. */
export async function moveFromDirectory(
  context: Context,
  request: Omit<MoveRequest, 'from'>,
  directory: string,
  to: KubeconfigChoice,
): Promise<Moved> {
  const objects = await readDirectory(directory);
  return withManagement(to, context, async ({ api }) => {
    const phases = new Phases(context, { kind: 'Folder', name: directory }, request);
    const kinds = await movableKinds(api, context.signal);
    phases.judge(checkKinds(objects, kinds));
    const waves = wavesOf({ objects, kinds }).map((wave) =>
      wave.map((item) => ({ ...item, kind: { ...item.kind, apiVersion: item.object.apiVersion } })),
    );
    const items = waves.flat();
    await phases.run('checking the target and its webhooks', async (task) => {
      const broken = await proveWebhooks(api, 'target', items, task);
      phases.judge([...broken, ...(await checkRestorable(api, items, task.signal)), ...strayOwners(items)]);
    });
    if (request.dryRun) return phases.result(items, [], false);
    const move = `from a directory, ${items.map(({ uid }) => uid).sort()[0]}`;
    const transfer = new Transfer(api, move, () => false);
    await phases.run('copying to the target', async (task) => {
      await transfer.copy(waves, task);
      await transfer.verify(items, task.signal);
    });
    return phases.result(
      items,
      await phases.run('resuming on the target', ({ signal }) => resume(api, kinds, move, signal)),
      false,
    );
  });
}
