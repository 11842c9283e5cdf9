// Time that passes only while something sleeps, so that a wait of minutes costs nothing and a run repeats exactly.

const real = { setTimeout, clearTimeout, setInterval, clearInterval, Date };

class Timer {
  at = 0;
  readonly run: () => void;
  readonly ms: number;

  /** Orders those that are due together. */
  readonly rank: number;

  constructor(run: () => void, ms = 0, rank = 0) {
    [this.run, this.ms, this.rank] = [run, Math.max(Math.ceil(ms), 1), rank];
    this.refresh();
  }

  refresh(): this {
    cancel(this);
    this.at = now + this.ms;
    const isLater = ({ at, rank }: Timer) => at > this.at || (at === this.at && rank > this.rank);
    timers.splice(timers.findLastIndex(isLater) + 1, 0, this);
    return this;
  }

  unref = (): this => this;
}

/** The next to fire is the last. */
let timers: Timer[] = [];
let now = 0;
let sleepers = 0;
let holds = 0;
let rouse = (): void => undefined;

function cancel(timer: any): void {
  if (!(timer instanceof Timer)) return real.clearTimeout(timer);
  const index = timer.at > now || timers.at(-1)?.at === now ? timers.lastIndexOf(timer) : -1;
  if (index >= 0) timers.splice(index, 1);
}

const virtual = {
  setTimeout: (run: () => void, ms?: number) => new Timer(run, ms),
  setInterval(run: () => void, ms: number) {
    const timer: Timer = new Timer(() => (timer.refresh(), run()), ms);
    return timer;
  },
  clearTimeout: cancel,
  clearInterval: cancel,
  Date: class extends Date {
    constructor(...given: unknown[]) {
      super(...((given.length > 0 ? given : [now]) as [number]));
    }
    static override now = () => now;
  },
};

function timeout(ms: number): AbortSignal {
  const expiry = new AbortController();
  virtual.setTimeout(() => expiry.abort(new DOMException('The operation timed out.', 'TimeoutError')), ms);
  return expiry.signal;
}

/** In place of the one in `node:timers/promises`. */
export function sleep(
  ms: number,
  _value?: unknown,
  { signal, rank }: { signal?: AbortSignal; rank?: number } = {},
): Promise<void> {
  return new Promise((resolve, reject) => {
    const end = (): void => {
      sleepers--;
      cancel(timer);
      signal?.removeEventListener('abort', end);
      if (signal?.aborted) reject(Object.assign(new Error('The operation was aborted'), { name: 'AbortError' }));
      else resolve();
    };
    const timer = new Timer(end, ms, rank);
    sleepers++;
    if (signal?.aborted) return end();
    signal?.addEventListener('abort', end);
    rouse();
  });
}

/** Keeps the clock still during real work, which would otherwise race with the steps that poll. */
export async function outsideTime<T>(work: Promise<T>): Promise<T> {
  holds++;
  try {
    return await work;
  } finally {
    holds--;
    rouse();
  }
}

const isUsingFiles = (): boolean => (process as any)._getActiveRequests().length > 0;

/** Runs `work` from a moment on, and then whatever it has left sleeping. */
export async function inVirtualTime<T>(start: number, work: () => Promise<T>): Promise<T> {
  const kept = { timeout: AbortSignal.timeout, now: performance.now };
  [now, timers, sleepers] = [start, [], 0];
  Object.assign(globalThis, virtual);
  [AbortSignal.timeout, performance.now] = [timeout, () => now];
  try {
    let ended = false;
    const result = work();
    void Promise.allSettled([result]).then(() => ((ended = true), rouse()));
    for (;;) {
      await new Promise(setImmediate);
      if (isUsingFiles()) continue;
      if (ended && sleepers === 0) return await result;
      if (now - start > 24 * 3_600_000) throw new Error('It has not ended within a day.');
      if (sleepers === 0 || holds > 0) await new Promise<void>((resolve) => (rouse = resolve));
      else for (now = timers.at(-1)!.at; timers.at(-1)?.at === now;) timers.pop()!.run();
    }
  } finally {
    Object.assign(globalThis, real);
    [AbortSignal.timeout, performance.now] = [kept.timeout, kept.now];
  }
}
