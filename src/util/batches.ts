import { setTimeout as sleep } from 'node:timers/promises';
import { abortable } from './deadline.ts';

interface Batch<In, Out> {
  readonly inputs: In[];
  readonly signal: AbortSignal;
  readonly result: Promise<Out>;
}

/**
 * Lets many callers share the runs of one costly piece of work. Each gets the result of a run that began after it asked.
 * Runs follow one another with a rest between them, which keeps their share of the time the same however large they get.
 */
export class Batches<In, Out> {
  readonly #run: (inputs: readonly In[], signal: AbortSignal) => Promise<Out>;
  readonly #restMs: (result: Out) => number;
  #open: Batch<In, Out> | undefined;
  #previous: Promise<unknown> = Promise.resolve();
  #restedAt = 0;

  constructor(run: (inputs: readonly In[], signal: AbortSignal) => Promise<Out>, restMs: (result: Out) => number) {
    this.#run = run;
    this.#restMs = restMs;
  }

  async join(input: In, signal: AbortSignal): Promise<Out> {
    signal.throwIfAborted();
    const batch = (this.#open ??= this.#begin(signal));
    batch.inputs.push(input);
    try {
      return await abortable(batch.result, signal);
    } catch (error) {
      // A run has the signal of its first caller, whose giving up is not the others' failure.
      if (batch.signal.aborted && !signal.aborted) return this.join(input, signal);
      throw error;
    }
  }

  #begin(signal: AbortSignal): Batch<In, Out> {
    const inputs: In[] = [];
    const result = this.#previous.then(async () => {
      const leftMs = this.#restedAt - performance.now();
      if (leftMs >= 1) await sleep(leftMs, undefined, { signal }).catch(() => undefined);
      this.#open = undefined;
      signal.throwIfAborted();
      const value = await this.#run(inputs, signal);
      this.#restedAt = performance.now() + this.#restMs(value);
      return value;
    });
    this.#previous = result.catch(() => undefined);
    return { inputs, signal, result };
  }
}
