import { randomUUID } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { codeOf, SlipwayError } from '../model/error.ts';
import type { EventBody } from '../model/event.ts';
import type { Change } from '../model/results.ts';
import type { Context } from '../operations/context.ts';
import { within } from '../util/deadline.ts';
import type { Answer, Operation, StreamItem } from './api-types.ts';
import { bodyOf, refusal, reported } from './errors.ts';

/** A question holds the cluster's lock. */
const ANSWER_MS = 600_000;
const MOST_ITEMS = 20_000;

export type Numbered = readonly [id: number, item: StreamItem];
export type Hooks = Pick<Context, 'signal' | 'emit' | 'confirm'>;
export type Work = (hooks: Hooks) => Promise<NonNullable<Operation['result']>>;

/** One operation while it runs: its state, its question and its events. */
export class Run {
  operation: Operation;
  readonly #items = new Map<number, StreamItem>();
  /** By step. Only its last progress is worth replaying. */
  readonly #progress = new Map<string, number>();
  readonly #changes = new EventEmitter().setMaxListeners(0);
  readonly #controller = new AbortController();
  #count = 0;
  #settle: ((approved: boolean) => void) | undefined;

  constructor(about: Pick<Operation, 'kind' | 'cluster' | 'user'>) {
    const open = { endedAt: null, question: null, result: null, failure: null };
    this.operation = { id: randomUUID(), ...about, state: 'running', startedAt: new Date().toISOString(), ...open };
    this.update({});
  }

  /** Never throws. Returns the last state, for `update` to announce once it is on record. */
  async perform(work: Work, yes: boolean, report: (error: unknown) => void): Promise<Partial<Operation>> {
    const { signal } = this.#controller;
    try {
      const result = await work({
        signal,
        emit: (event) => this.#emit(event),
        confirm: async (text, changes) => yes || this.#ask(text, changes),
      });
      return { state: 'succeeded', result };
    } catch (thrown) {
      const error = reported(signal.aborted ? signal.reason : thrown, report);
      const code = codeOf(error);
      const state =
        code === 'SERVER_STOPPING'
          ? 'interrupted'
          : code === 'CANCELLED' || code === 'DECLINED'
            ? 'cancelled'
            : 'failed';
      return { state, failure: bodyOf(error) };
    }
  }

  update(change: Partial<Operation>): void {
    this.operation = { ...this.operation, ...change };
    this.#add({ type: 'operation', time: Date.now(), operation: this.operation });
  }

  answer({ question, approve }: Answer): void {
    if (this.operation.question?.id !== question)
      throw refusal(
        'QUESTION_STALE',
        'The operation is not waiting for an answer to that question.',
        'Read the operation again.',
      );
    this.#settle?.(approve);
  }

  cancel(user: string): void {
    this.abort(
      new SlipwayError(`Cancelled by ${user}.`, { code: 'CANCELLED', fix: 'Repeat the request to carry on.' }),
    );
  }

  abort(reason: SlipwayError): void {
    this.#controller.abort(reason);
    this.#settle?.(false);
  }

  since(id: number): Numbered[] {
    return [...this.#items].filter(([each]) => each > id);
  }

  /** Resolves when there is something after `id`, after `ms`, or when the signal aborts. */
  async changed(id: number, ms: number, signal: AbortSignal): Promise<void> {
    if (this.#count > id) return;
    await once(this.#changes, 'item', { signal: within(signal, ms) }).catch(() => undefined);
  }

  #ask(text: string, changes: readonly Change[]): Promise<boolean> {
    this.#controller.signal.throwIfAborted();
    return new Promise((resolve) => {
      const timer = setTimeout(() => this.#settle?.(false), ANSWER_MS);
      this.#settle = (approved) => {
        clearTimeout(timer);
        this.#settle = undefined;
        this.update({ state: 'running', question: null });
        resolve(approved);
      };
      const expiresAt = new Date(Date.now() + ANSWER_MS).toISOString();
      this.update({ state: 'waiting', question: { id: randomUUID(), text, changes, expiresAt } });
    });
  }

  #emit(event: EventBody): void {
    if (this.operation.endedAt) return;
    if (event.type === 'step-progress') {
      this.#items.delete(this.#progress.get(event.step) ?? 0);
      this.#progress.set(event.step, this.#count + 1);
    }
    this.#add({ ...event, time: Date.now() });
  }

  #add(item: StreamItem): void {
    this.#items.set(++this.#count, item);
    if (this.#items.size > MOST_ITEMS) this.#items.delete(this.#items.keys().next().value ?? 0);
    this.#changes.emit('item');
  }
}
