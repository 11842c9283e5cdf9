import { POLL_MS } from '../../addons/readiness.ts';
import type { Task } from '../../engine/step.ts';
import { waitUntil } from '../../engine/wait.ts';
import type { KubeClient } from '../../kube/client.ts';
import { refuseOnErrors } from '../../model/error.ts';
import { few } from '../../util/words.ts';
import type { Kind } from '../kinds.ts';
import { checkSource } from './checks.ts';
import { discover } from './discover.ts';
import { type Item, nameOf } from './graph.ts';
import { BLOCK_MOVE, has, pause, unpausedAmong } from './marks.ts';

/** The namespace that is being moved out of. */
export interface Origin {
  readonly api: KubeClient;
  readonly kinds: readonly Kind[];
  readonly namespace: string;
  /** Names this move in the objects' annotations. */
  readonly move: string;
}

export const readOrigin = ({ api, kinds, namespace }: Origin, signal: AbortSignal): Promise<Item[][]> =>
  discover(api, kinds, namespace, signal);

/** Pauses the Clusters and their classes, and returns the objects as they are once no provider holds the move up. */
export async function freeze(origin: Origin, task: Task): Promise<Item[][]> {
  let waves: Item[][] = [];
  const moving = async (): Promise<string | undefined> => {
    waves = await readOrigin(origin, task.signal);
    const items = waves.flat();
    refuseOnErrors(checkSource(items, origin.move));
    const running = unpausedAmong(items);
    await pause(origin.api, running, origin.move, task.signal);
    const names = (which: readonly Item[]): string => few(which.map(({ object }) => nameOf(object)));
    if (running.length > 0) return `pausing ${names(running)}`;
    const blocking = items.filter(({ object }) => has(object, BLOCK_MOVE));
    return blocking.length > 0 ? `its provider has not yet removed ${BLOCK_MOVE} from ${names(blocking)}` : undefined;
  };
  await waitUntil(task, moving, POLL_MS);
  return waves;
}
