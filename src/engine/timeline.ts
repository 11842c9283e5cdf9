import type { EventBody } from '../model/event.ts';
import type { Subject } from '../model/finding.ts';

export interface Remark {
  readonly atMs: number;
  readonly text: string;
}

/** One run of one step. Times count from the timeline's beginning. */
export interface Span {
  readonly title: string;
  readonly subject: Subject;
  readonly startMs: number;
  endMs: number;
  outcome: 'running' | 'finished' | 'failed' | 'cancelled';
  readonly remarks: Remark[];
  /** The step whose end let this one start, by meeting its last need or by making room under a limit. */
  readonly after: Span | undefined;
}

/** A wait that names a count changes its words on every poll. */
const MOST_REMARKS = 200;

/** When each step of an operation ran, as its events tell it. */
export class Timeline {
  readonly spans: Span[] = [];
  readonly #now: () => number;
  readonly #origin: number;
  readonly #running = new Map<string, Span>();
  #lastEnded: Span | undefined;

  constructor(now: () => number = () => performance.now()) {
    this.#now = now;
    this.#origin = now();
  }

  get elapsedMs(): number {
    return this.#now() - this.#origin;
  }

  record(event: EventBody): void {
    if (!('step' in event)) return;
    const atMs = this.elapsedMs;
    if (event.type === 'step-started') {
      // The engine starts a step as soon as it may, so the ending just before is the one that it was waiting for.
      const { title, subject } = event;
      const times = { startMs: atMs, endMs: atMs };
      const span: Span = { title, subject, ...times, outcome: 'running', remarks: [], after: this.#lastEnded };
      this.spans.push(span);
      this.#running.set(event.step, span);
      return;
    }
    const span = this.#running.get(event.step);
    if (!span) return;
    span.endMs = atMs;
    if (event.type === 'step-progress' || event.type === 'step-retrying') {
      const text = event.type === 'step-retrying' ? `trying again: ${event.detail}` : event.detail;
      span.remarks[Math.min(span.remarks.length, MOST_REMARKS - 1)] = { atMs, text };
      return;
    }
    this.#running.delete(event.step);
    span.outcome = OUTCOMES[event.type];
    if (span.outcome !== 'cancelled') this.#lastEnded = span;
  }

  /** The chain of steps, first to last, in which each waited for the one before. Only a faster one of them helps. */
  criticalPath(): Span[] {
    const path: Span[] = [];
    const [waiting] = this.spans.filter(({ outcome }) => outcome === 'cancelled').toSorted((a, b) => b.endMs - a.endMs);
    // After an interrupt no step has failed, and the run was as long as those that it stopped.
    const last = this.#lastEnded?.outcome === 'failed' ? this.#lastEnded : (waiting ?? this.#lastEnded);
    for (let span = last; span; span = span.after) path.push(span);
    return path.toReversed();
  }
}

const OUTCOMES = { 'step-finished': 'finished', 'step-failed': 'failed', 'step-cancelled': 'cancelled' } as const;
