import { type RunOptions, runSteps } from './run.ts';
import type { Step, Task } from './step.ts';

/** Runs one piece of work as a step, so that it shows as progress and has a deadline. */
export async function asStep<T>(
  context: RunOptions,
  step: Omit<Step, 'run'>,
  run: (task: Task) => Promise<T>,
): Promise<T> {
  const results: T[] = [];
  await runSteps([{ ...step, run: async (task) => void results.push(await run(task)) }], context);
  return results[0] as T;
}
