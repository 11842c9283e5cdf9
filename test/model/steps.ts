// Tells which step is asking, and lets a test stand before and after each.
import { AsyncLocalStorage } from 'node:async_hooks';
import type { Step } from '../../src/engine/step.ts';

export const BETWEEN_STEPS = '(between steps)';

const current = new AsyncLocalStorage<string>();
export const currentStep = () => current.getStore() ?? BETWEEN_STEPS;

export const stepHooks = { edge: (_step: string, _when: 'before' | 'after'): void => undefined };

export const watched = (steps: readonly Step[]): Step[] =>
  steps.map((step) => ({
    ...step,
    run(task) {
      // A later round has a random number in its ids.
      const name = step.id.replace(/^again-\w+/, 'again');
      return current.run(name, async () => {
        stepHooks.edge(name, 'before');
        const more = await step.run(task);
        stepHooks.edge(name, 'after');
        return more ? watched(more) : undefined;
      });
    },
  }));
