import { SlipwayError } from '../../model/error.ts';
import { clusterSubject } from '../../model/finding.ts';
import type { ClusterRecord } from '../../state/record.ts';
import { abortable, within } from '../../util/deadline.ts';
import type { Context } from '../context.ts';
import { chooseName, withLock } from '../lookup.ts';
import { Hub } from './hub.ts';
import type { Address } from './pointers.ts';
import { type Routes, routesOf } from './routes.ts';

const LOOK_MS = 10_000;

/** Names the place if it answers, and has a copy of this state that may act. */
async function ownerAt(routes: Routes, address: Address, { cluster, id }: ClusterRecord): Promise<string | undefined> {
  const { name } = cluster.metadata;
  const signal = within(routes.around.signal, LOOK_MS);
  let hub: Hub | undefined;
  try {
    hub = await abortable(Hub.open(address, name, { ...routes.around, signal }), signal);
    const there = (await hub.store.read(name))?.value;
    return there?.id === id && !there.handover ? hub.store.location : undefined;
  } catch {
    routes.around.signal.throwIfAborted();
    return undefined;
  } finally {
    hub?.close();
  }
}

/** Gives up a management cluster that is lost. A copy that an unfinished move has left here becomes the owner. */
export async function abandon(
  context: Context,
  given: string | undefined,
): Promise<{ name: string; hasState: boolean }> {
  const routes = routesOf(context);
  const name = await chooseName(context, given);
  const subject = clusterSubject(name);
  return withLock({ ...context, store: routes.own }, name, 'move', async (_, lock) => {
    const [stored, pointer] = [await routes.own.read(name), await routes.locate(name)];
    if (!stored?.value.handover && !pointer.at && !pointer.leaving && !pointer.shared) {
      const problem = {
        code: 'NOT_MANAGED',
        subject,
        fix: 'Check the name with `slipway list`.',
        badInput: true,
      } as const;
      throw new SlipwayError(`"${name}" is not managed anywhere else.`, problem);
    }
    const owner = stored?.value.handover && pointer.at && (await ownerAt(routes, pointer.at, stored.value));
    if (owner) {
      throw new SlipwayError(`"${name}" is still managed in ${owner}, so the copy here would be a second owner.`, {
        code: 'MOVE_UNFINISHED',
        subject,
        fix: 'Repeat the `slipway move` that was cut short.',
      });
    }
    const reason = 'the link to its management cluster, whose controller must never act on it again';
    if (
      !(await context.confirm(`Abandon where "${name}" is managed?`, [
        { action: 'remove', subject, disruption: 'none', reason },
      ]))
    )
      throw new SlipwayError('Nothing was changed.', {
        code: 'DECLINED',
        subject,
        fix: 'Repeat the command and answer yes.',
      });
    if (stored?.value.handover) await lock.write({ ...stored.value, handover: undefined }, stored.revision);
    await routes.note(name, {});
    return { name, hasState: stored !== undefined };
  });
}
