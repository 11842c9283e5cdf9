import { setTimeout as sleep } from 'node:timers/promises';
import { isTransient, messageOf } from '../model/error.ts';
import type { Task } from './step.ts';

/**
 * Polls until `missing` returns nothing, and shows what it returns until then. The task's signal carries the deadline.
 * A transient error counts as "not yet"; any other ends the wait, which is how a poll says that waiting cannot help.
 */
export async function waitUntil(
  task: Task,
  missing: () => Promise<string | undefined>,
  intervalMs: number = 250,
): Promise<void> {
  for (;;) {
    task.signal.throwIfAborted();
    const reason = await missing().catch((error: unknown) => {
      if (isTransient(error)) return messageOf(error);
      throw error;
    });
    if (reason === undefined) return;
    task.signal.throwIfAborted();
    task.progress(reason);
    await sleep(intervalMs, undefined, { signal: task.signal });
  }
}
