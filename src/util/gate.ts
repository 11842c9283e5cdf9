import { performance } from 'node:perf_hooks';

/** The share of its time above which this process has no use for more work. */
const BUSY = 0.8;
const MOST_HOLDS = 10;

/**
 * Spreads a burst of work over time. What takes long loses its place and goes on, so it holds up nothing. But what is
 * slow because this process is busy keeps its place for longer: more beside it would only add to the memory in use.
 */
export class Gate {
  readonly #holdMs: number;
  readonly #waiting: (() => void)[] = [];
  #free: number;

  constructor(places: number, holdMs: number) {
    this.#free = places;
    this.#holdMs = holdMs;
  }

  /** Work whose signal aborts while it waits is not begun. */
  async through<T>(signal: AbortSignal, work: () => Promise<T>): Promise<T> {
    signal.throwIfAborted();
    if (this.#free > 0) this.#free--;
    else await this.#turn(signal);
    let held = true;
    let timer: NodeJS.Timeout | undefined;
    const leave = (): void => {
      if (!held) return;
      held = false;
      clearTimeout(timer);
      const next = this.#waiting.shift();
      if (next) next();
      else this.#free++;
    };
    const hold = (count: number): void => {
      const before = performance.eventLoopUtilization();
      timer = setTimeout(() => {
        if (count < MOST_HOLDS && performance.eventLoopUtilization(before).utilization > BUSY) hold(count + 1);
        else leave();
      }, this.#holdMs);
    };
    hold(1);
    try {
      return await work();
    } finally {
      leave();
    }
  }

  #turn(signal: AbortSignal): Promise<void> {
    return new Promise((resolve, reject) => {
      const enter = (): void => {
        signal.removeEventListener('abort', giveUp);
        resolve();
      };
      const giveUp = (): void => {
        this.#waiting.splice(this.#waiting.indexOf(enter), 1);
        reject(signal.reason);
      };
      signal.addEventListener('abort', giveUp, { once: true });
      this.#waiting.push(enter);
    });
  }
}
