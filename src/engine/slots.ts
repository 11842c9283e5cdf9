import type { Step } from './step.ts';

/** First in, first out, without the linear cost of `shift` on a long array. */
class Queue {
  readonly #steps: Step[] = [];
  #next = 0;

  push(step: Step): void {
    this.#steps.push(step);
  }

  takeIf(allowed: (step: Step) => boolean): Step | undefined {
    const step = this.#steps[this.#next];
    if (!step || !allowed(step)) return undefined;
    this.#next++;
    return step;
  }
}

interface Lane {
  readonly waiting: Queue;
  admitted: number;
}

/** Holds ready steps back until their named limit, and then the overall one, has room. */
export class Slots {
  readonly #lanes = new Map<string, Lane>();
  readonly #admitted = new Queue();
  #free: number;

  constructor(concurrency: number) {
    if (!(concurrency >= 1)) throw new RangeError(`A concurrency of ${concurrency} would let nothing run.`);
    this.#free = concurrency;
  }

  offer(step: Step): void {
    if (!step.limit) return this.#admitted.push(step);
    const lane = this.#lanes.get(step.limit.name) ?? { waiting: new Queue(), admitted: 0 };
    this.#lanes.set(step.limit.name, lane);
    lane.waiting.push(step);
    this.#admit(lane);
  }

  take(): Step | undefined {
    const step = this.#admitted.takeIf(() => this.#free > 0);
    if (step) this.#free--;
    return step;
  }

  giveBack(step: Step): void {
    this.#free++;
    const lane = step.limit && this.#lanes.get(step.limit.name);
    if (!lane) return;
    lane.admitted--;
    this.#admit(lane);
  }

  #admit(lane: Lane): void {
    const fits = (step: Step): boolean => lane.admitted < (step.limit?.max ?? Infinity);
    for (let step = lane.waiting.takeIf(fits); step; step = lane.waiting.takeIf(fits)) {
      lane.admitted++;
      this.#admitted.push(step);
    }
  }
}
