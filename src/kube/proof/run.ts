import { randomBytes } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Task } from '../../engine/step.ts';
import { codeOf, messageOf } from '../../model/error.ts';
import type { Check } from '../../model/results.ts';
import { withTimeout } from '../../util/deadline.ts';
import { statusOf } from '../client.ts';
import type { ProofTarget } from './target.ts';

export interface Verdict {
  readonly status: Check['status'];
  readonly detail: string;
  /** Set when waiting is unlikely to help: the check ends once it has seen such verdicts for this long. */
  readonly graceMs?: number;
}

export const passed = (detail: string): Verdict => ({ status: 'passed', detail });
export const skipped = (detail: string): Verdict => ({ status: 'skipped', detail });
export const failed = (detail: string, graceMs?: number): Verdict => ({ status: 'failed', detail, graceMs });
export const unknown = (detail: string, graceMs?: number): Verdict => ({ status: 'unknown', detail, graceMs });
export const isGood = ({ status }: Verdict): boolean => status === 'passed' || status === 'skipped';

// An API server that has just started refuses even administrators for a moment.
const DENIAL_GRACE_MS = 5000;
const MAX_CALLS = 64;
// Most checks fail for a moment on a healthy cluster, until kube-proxy has caught up with the probes.
const SETTLING_MS = 3000;

/** An error as a verdict. Missing rights say nothing about the cluster, whatever the check. */
export function verdictOf(error: unknown, status: 'failed' | 'unknown', context?: string): Verdict {
  const detail = (context ? `${context}: ` : '') + messageOf(error);
  const denied = statusOf(error) === 401 || (statusOf(error) === 403 && /User ".*" cannot /.test(detail));
  if (denied) return unknown(detail, DENIAL_GRACE_MS);
  return { status, detail, ...(codeOf(error) === 'API_TLS' && { graceMs: DENIAL_GRACE_MS }) };
}

/** Lets many checks poll one source. A result is reused for `maxAgeMs`, or for as long as it took if `slowDown`. */
export function shared<T>(read: () => Promise<T>, maxAgeMs: number, slowDown: boolean = false): () => Promise<T> {
  let result: Promise<T> | undefined;
  let staleAt = 0;
  return () => {
    if (result && performance.now() < staleAt) return result;
    const started = performance.now();
    staleAt = Infinity;
    result = read().finally(() => {
      const now = performance.now();
      staleAt = now + Math.max(maxAgeMs, slowDown ? Math.min(now - started, 2000) : 0);
    });
    return result;
  };
}

/** Keeps the first success for good, and lets a failure be tried again shortly. */
export function once<T>(make: () => Promise<T>): () => Promise<T> {
  let made: Promise<T> | undefined;
  const attempt = shared(async () => {
    const value = await make();
    made = Promise.resolve(value);
    return value;
  }, 300);
  return () => made ?? attempt();
}

export interface Haste {
  /** A check ends once it has failed for this long, however much patience is left. */
  readonly failingMs?: number;
  /** Ends every check with what it has seen so far. */
  readonly enough?: AbortSignal;
}

/** What the checks of one proof have in common: the patience, the progress line, and what must be undone. */
export class Run {
  /** In the name of everything that this proof creates, so that proofs can overlap. */
  readonly id = randomBytes(5).toString('hex');
  readonly target: ProofTarget;
  readonly patienceMs: number;
  readonly signal: AbortSignal;
  readonly #task: Task;
  readonly #haste: Haste;
  readonly #enough: Promise<undefined>;
  readonly #started = performance.now();
  readonly #ended = new AbortController();
  readonly #missing = new Map<string, string>();
  readonly #undo: ((signal: AbortSignal) => Promise<void> | void)[] = [];
  readonly #writes: Promise<unknown>[] = [];
  readonly #queue: (() => void)[] = [];
  #calls = 0;
  #shownAt = 0;

  constructor(target: ProofTarget, patienceMs: number, task: Task, haste: Haste = {}) {
    this.#haste = haste;
    this.#enough = new Promise((resolve) => haste.enough?.addEventListener('abort', () => resolve(undefined)));
    this.target = target;
    this.patienceMs = patienceMs;
    this.#task = task;
    this.signal = AbortSignal.any([task.signal, this.#ended.signal]);
    setMaxListeners(0, this.signal);
  }

  get elapsedMs(): number {
    return performance.now() - this.#started;
  }

  /** How long this proof's objects may live before anybody may remove them. */
  get lifetimeSeconds(): number {
    return Math.ceil(this.patienceMs / 1000) + 120 + (this.target.nodes?.length ?? 0);
  }

  downReason(machine: string): string | undefined {
    const { down = {} } = this.target;
    return Object.hasOwn(down, machine) ? down[machine] : undefined;
  }

  /** One request with its own deadline, which starts when its turn comes. */
  async call<T>(work: (signal: AbortSignal) => Promise<T>, timeoutMs: number = 10_000): Promise<T> {
    if (this.#calls < MAX_CALLS) this.#calls++;
    else await new Promise<void>((resolve) => this.#queue.push(resolve));
    try {
      return await withTimeout(timeoutMs, work, this.signal);
    } finally {
      const next = this.#queue.shift();
      if (next) next();
      else this.#calls--;
    }
  }

  list<T>(path: string): Promise<T[]> {
    return withTimeout(20_000, (signal) => this.target.endpoint.list<T>(path, signal), this.signal);
  }

  /** A write that an interrupt does not cut short, since the clean-up could otherwise overtake it. */
  write<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    this.signal.throwIfAborted();
    const writing = withTimeout(35_000, work);
    this.#writes.push(writing);
    return writing;
  }

  unlessEnough<T>(work: Promise<T>): Promise<T | undefined> {
    return this.#haste.enough ? Promise.race([this.#enough, work]) : work;
  }

  /** Repeats `attempt` until it passes, cannot heal, or the patience is used up. Only `enough` cuts an attempt short. */
  async check(name: string, attempt: () => Promise<Verdict>, machine?: string): Promise<Check> {
    const down = machine === undefined ? undefined : this.downReason(machine);
    if (down !== undefined) return { name, status: 'failed', detail: down };
    let hopelessSince: number | undefined;
    let failingSince: number | undefined;
    for (;;) {
      const began = this.elapsedMs;
      const verdict = await this.unlessEnough(attempt().catch((error: unknown) => verdictOf(error, 'unknown')));
      this.signal.throwIfAborted();
      if (!verdict) {
        const status = this.elapsedMs - (failingSince ?? Infinity) >= SETTLING_MS ? 'failed' : 'unknown';
        return {
          name,
          status,
          detail: this.#missing.get(name) ?? `no result within ${Math.round(this.elapsedMs / 1000)} s`,
        };
      }
      const { status, graceMs } = verdict;
      const detail = verdict.detail.trim().replace(/[\s\p{Cc}]+/gu, ' ');
      const now = this.elapsedMs;
      hopelessSince = graceMs === undefined ? undefined : (hopelessSince ?? now);
      failingSince = status === 'failed' ? (failingSince ?? began) : undefined;
      const hopeless =
        now - (hopelessSince ?? now) >= (graceMs ?? Infinity) ||
        now - (failingSince ?? now) >= (this.#haste.failingMs ?? Infinity);
      if (isGood(verdict) || now >= this.patienceMs || hopeless) {
        this.#missing.delete(name);
        return { name, status, detail };
      }
      this.#missing.set(name, detail);
      this.#show();
      await sleep(Math.min(100 + now / 40, 1000), undefined, { signal: this.signal }).catch(() => undefined);
      this.signal.throwIfAborted();
    }
  }

  /** Reads what a family of checks is made from. If that stays impossible, one unknown check stands for them all. */
  async family<T>(name: string, read: () => Promise<T>, checks: (value: T) => Promise<Check[]>): Promise<Check[]> {
    const values: T[] = [];
    const reading = await this.check(name, async () => {
      values.push(await read());
      return passed('');
    });
    return values.length > 0 ? checks(values[0] as T) : [reading];
  }

  onClose(undo: (signal: AbortSignal) => Promise<void> | void): void {
    this.#undo.push(undo);
  }

  /** Undoes everything on a fresh deadline, and returns why anything was left. */
  async close(): Promise<string[]> {
    this.#ended.abort();
    const patience = new AbortController();
    const late = sleep(3000, undefined, { signal: patience.signal }).catch(() => undefined);
    await Promise.race([Promise.allSettled(this.#writes), late]);
    patience.abort();
    const results = await withTimeout(10_000, (signal) =>
      Promise.allSettled(this.#undo.map(async (undo) => undo(signal))),
    );
    return results.flatMap((result) => (result.status === 'rejected' ? [messageOf(result.reason)] : []));
  }

  #show(): void {
    const [first] = this.#missing;
    if (!first || this.elapsedMs - this.#shownAt < 250) return;
    this.#shownAt = this.elapsedMs;
    const more = this.#missing.size > 1 ? ` (and ${this.#missing.size - 1} more)` : '';
    this.#task.progress(`${first[0]}: ${first[1]}${more}`);
  }
}
