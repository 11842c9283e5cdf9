import { isCapi } from '../../capi/kinds.ts';
import { type KubeconfigChoice, withManagement } from '../../capi/management.ts';
import { about, checkKinds, checkSource, strayOwners } from '../../capi/move/checks.ts';
import { readDirectory, writeObjects } from '../../capi/move/directory.ts';
import { movableKinds } from '../../capi/move/discover.ts';
import { type Item, wavesOf } from '../../capi/move/graph.ts';
import { has, MOVE, pathOf, resume } from '../../capi/move/marks.ts';
import { freeze, readOrigin } from '../../capi/move/source.ts';
import { Transfer } from '../../capi/move/transfer.ts';
import { proveWebhooks } from '../../capi/move/webhooks.ts';
import type { Task } from '../../engine/step.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { KubeObject } from '../../kube/objects.ts';
import type { Finding } from '../../model/finding.ts';
import { few } from '../../util/words.ts';
import type { Context } from '../context.ts';
import { begin, type Moved, type MoveRequest, Phases, undoingPause } from './move-phases.ts';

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
