import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { findingOf, isTransient, messageOf, SlipwayError } from '../model/error.ts';
import type { EventBody } from '../model/event.ts';
import { describeSubject, type Evidence, type Finding, type Subject } from '../model/finding.ts';
import { formatDuration } from '../util/duration.ts';
import type { Step, Task } from './step.ts';

const DEFAULT_TIMEOUT_MS = 10 * 60_000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;
const FIRST_BACKOFF_MS = 250;
const LONGEST_BACKOFF_MS = 5_000;

/**
 * Says why a subject is stuck, given what its step last said. Throwing a SlipwayError that is not transient says that
 * waiting cannot help.
 */
export type Explain = (subject: Subject, signal: AbortSignal, detail?: string) => Promise<string | undefined>;

export interface Supervisor {
  emit(event: EventBody): void;
  /** Called as soon as the step has failed, which can be long before its code returns. */
  fail(error: SlipwayError): void;
  readonly explain: Explain | undefined;
  readonly stallMs: number;
}

/** One step while it runs: its attempts, its deadline and what it last said. It reports exactly one ending. */
export class Execution {
  readonly #step: Step;
  readonly #supervisor: Supervisor;
  readonly #about: { step: string; title: string; subject: Subject };
  readonly #controller = new AbortController();
  readonly #startedAt = performance.now();
  readonly #said = new Set<string>();
  #deadline: NodeJS.Timeout | undefined;
  #stall: NodeJS.Timeout | undefined;
  #ended = false;
  #isSeenThrough = false;
  #detail: string | undefined;
  #explanation: string | undefined;
  #lastError: Finding | undefined;

  constructor(step: Step, supervisor: Supervisor) {
    this.#step = step;
    this.#supervisor = supervisor;
    this.#about = { step: step.id, title: step.title, subject: { ...step.subject } };
    // A step may hand its signal to a request for each of many machines.
    setMaxListeners(0, this.#controller.signal);
  }

  /** Resolves when the step's code returns: to the steps that it yields, or to nothing if it did not succeed. */
  async run(): Promise<readonly Step[] | undefined> {
    const timeoutMs = Math.min(this.#step.timeoutMs ?? DEFAULT_TIMEOUT_MS, LONGEST_TIMER_MS);
    this.#deadline = setTimeout(() => this.#fail(this.#timeoutError(timeoutMs)), timeoutMs);
    this.#watchForStall();
    try {
      this.#supervisor.emit({ type: 'step-started', ...this.#about });
      const yielded = await this.#attempts();
      if (!this.#end()) return undefined;
      this.#supervisor.emit({ type: 'step-finished', ...this.#about, durationMs: this.#elapsed() });
      return yielded ?? [];
    } catch (error) {
      this.#fail(error);
      return undefined;
    }
  }

  cancel(reason: unknown): void {
    if (!this.#end()) return;
    this.#controller.abort(reason);
    this.#supervisor.emit({ type: 'step-cancelled', ...this.#about });
  }

  /** It is past the point from which it would rather finish than be stopped. */
  get isUnderWay(): boolean {
    return this.#isSeenThrough && !this.#ended;
  }

  /** What the step is waiting for, as far as it has said. */
  get waitingFor(): Evidence {
    const text = [this.#detail ?? this.#lastError?.message, this.#explanation].filter(Boolean).join('; ');
    return { source: `${describeSubject(this.#step.subject)}, ${this.#step.title}`, text: text || 'still running' };
  }

  async #attempts(): Promise<readonly Step[] | void> {
    const { signal } = this.#controller;
    const task: Task = {
      signal,
      progress: (detail) => this.#progress(detail),
      seeThrough: () => (this.#isSeenThrough = true),
    };
    for (let attempt = 1; ; attempt++) {
      signal.throwIfAborted();
      try {
        return await this.#step.run(task);
      } catch (error) {
        if (this.#ended || !isTransient(error)) throw error;
        this.#lastError = findingOf(error);
        this.#supervisor.emit({ type: 'step-retrying', ...this.#about, detail: messageOf(error), attempt });
      }
      // Jitter keeps many machines that failed together from coming back together.
      const ceiling = Math.min(FIRST_BACKOFF_MS * 2 ** (attempt - 1), LONGEST_BACKOFF_MS);
      await sleep((ceiling * (1 + Math.random())) / 2, undefined, { signal });
    }
  }

  #progress(detail: string): void {
    if (this.#ended || detail === this.#detail) return;
    this.#detail = detail;
    // A wait that goes round in the same few complaints, with other ports and times in them, is getting nowhere.
    const gist = detail.replace(/:\d+/g, '');
    if (!this.#said.has(gist)) {
      this.#said.add(gist);
      this.#explanation = undefined;
      this.#watchForStall();
    }
    this.#supervisor.emit({ type: 'step-progress', ...this.#about, detail });
  }

  #watchForStall(): void {
    const { explain, stallMs } = this.#supervisor;
    if (!explain) return;
    clearTimeout(this.#stall);
    this.#stall = setTimeout(() => void this.#explainStall(explain), stallMs);
  }

  async #explainStall(explain: Explain): Promise<void> {
    const stall = this.#stall;
    const stillStalled = (): boolean => !this.#ended && this.#stall === stall;
    try {
      const detail = await explain(
        this.#step.subject,
        this.#controller.signal,
        this.#detail ?? this.#lastError?.message,
      );
      if (stillStalled() && detail !== undefined && detail !== (this.#explanation ?? this.#detail)) {
        this.#explanation = detail;
        this.#supervisor.emit({ type: 'step-progress', ...this.#about, detail });
      }
    } catch (error) {
      // A diagnosis that could not be made is no reason to stop a step that may yet succeed.
      if (stillStalled() && error instanceof SlipwayError && !error.transient) this.#fail(error);
    }
    if (stillStalled()) this.#watchForStall();
  }

  #fail(thrown: unknown): void {
    if (!this.#end()) return;
    const error = withSubject(thrown, this.#step.subject);
    this.#controller.abort(error);
    this.#supervisor.emit({ type: 'step-failed', ...this.#about, durationMs: this.#elapsed(), finding: error.finding });
    this.#supervisor.fail(error);
  }

  /** True for the first caller only. */
  #end(): boolean {
    if (this.#ended) return false;
    clearTimeout(this.#deadline);
    clearTimeout(this.#stall);
    return (this.#ended = true);
  }

  #elapsed(): number {
    return Math.round(performance.now() - this.#startedAt);
  }

  #timeoutError(timeoutMs: number): SlipwayError {
    const { subject, title } = this.#step;
    const last = this.#detail ?? this.#lastError?.message;
    const evidence: Evidence[] = [];
    if (this.#detail) evidence.push({ source: 'last progress', text: this.#detail });
    if (this.#explanation)
      evidence.push({ source: 'likely cause', text: this.#explanation.replace(/^likely cause: /, '') });
    if (this.#lastError) {
      evidence.push({ source: 'last error', text: this.#lastError.message }, ...(this.#lastError.evidence ?? []));
    }
    const message = `${describeSubject(subject)} was still ${title} after ${formatDuration(timeoutMs)}`;
    return new SlipwayError(last ? `${message}: ${last}` : `${message}.`, {
      code: 'TIMEOUT',
      subject,
      evidence,
      fix: this.#lastError?.fix ?? 'Put right what the step was waiting for, then repeat the command.',
    });
  }
}

function withSubject(thrown: unknown, subject: Subject): SlipwayError {
  if (!(thrown instanceof SlipwayError)) {
    return new SlipwayError(messageOf(thrown), { ...findingOf(thrown, subject), cause: thrown });
  }
  return thrown.finding.subject.kind === 'Command' ? amend(thrown, { subject }) : thrown;
}

/** The same error, with more known about it. */
export function amend(error: SlipwayError, more: Pick<Partial<Finding>, 'subject' | 'evidence' | 'fix'>): SlipwayError {
  const { finding, findings, transient, badInput, cause } = error;
  const amended = new SlipwayError(error.message, {
    ...finding,
    ...more,
    ...(findings.length > 1 && { findings }),
    transient,
    badInput,
    cause,
  });
  amended.stack = error.stack;
  return amended;
}
