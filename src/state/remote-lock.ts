import { mkdir, rmdir } from 'node:fs/promises';
import type { Event } from '../model/event.ts';
import { within } from '../util/deadline.ts';
import { unusable } from './errors.ts';
import { Folder, isKeptKey } from './folder.ts';
import type { Lock } from './store.ts';

const LAST_LOOK_MS = 5000;

/** A lock that a server keeps, and that expires. */
interface Held {
  readonly lost: AbortSignal;
  confirm(signal: AbortSignal): Promise<unknown>;
  release(options: { forGood: boolean }): Promise<void>;
}

export interface Holding {
  readonly held: Held;
  readonly copy: string;
  /** For the cluster's files that stay on this computer. */
  readonly directory: string;
  /** How long one change may take. */
  readonly writeMs: number;
}

/** An operation that has run out of time still reads its state, to leave the evidence. */
export const readingSignal = (signal: AbortSignal = new AbortController().signal): AbortSignal =>
  signal.aborted ? AbortSignal.timeout(LAST_LOOK_MS) : signal;

/** The lock of a store that keeps the state on a server, and the cluster's other files on this computer. */
export abstract class RemoteLock<T> implements Lock<T> {
  readonly lost: AbortSignal;
  readonly copy: string;
  readonly #holding: Holding;
  readonly #folder: Folder;
  #queue: Promise<unknown> = Promise.resolve();
  #released: Promise<void> | undefined;

  constructor(holding: Holding) {
    this.lost = holding.held.lost;
    this.copy = holding.copy;
    this.#holding = holding;
    this.#folder = new Folder(holding.directory);
  }

  abstract write(value: T, revision: string | undefined): Promise<string>;
  protected abstract hasState(signal: AbortSignal): Promise<boolean>;
  protected abstract removeState(signal: AbortSignal): Promise<void>;

  /** Makes the cluster's folder, or else lets go of the lock. */
  async withFolder(): Promise<this> {
    const { directory } = this.#holding;
    await mkdir(directory, { recursive: true, mode: 0o700 }).catch(async (error: unknown) => {
      await this.release();
      unusable(directory)(error);
    });
    return this;
  }

  journal(event: Event): void {
    if (!this.#released && !this.lost.aborted) this.#folder.journal(event);
  }

  pathOf(name: string): string {
    return this.#folder.pathOf(name);
  }

  publish(name: string, content: string): Promise<string> {
    return this.#folder.publish(name, content).catch(unusable(this.#holding.directory));
  }

  keepBundle(name: string, content: AsyncIterable<Uint8Array>): Promise<string> {
    return this.#folder.keepBundle(name, content).catch(unusable(this.#holding.directory));
  }

  remove(): Promise<void> {
    return this.inTurn(async (signal) => {
      await this.#folder.sweep((name) => !isKeptKey(name)).catch(unusable(this.#holding.directory));
      await this.removeState(signal);
    });
  }

  release(): Promise<void> {
    const { held, directory } = this.#holding;
    return (this.#released ??= this.#queue.then(async () => {
      const exists = this.lost.aborted || (await this.hasState(AbortSignal.timeout(LAST_LOOK_MS)).catch(() => true));
      // Removing the folder fails, as it should, unless it is empty.
      if (!exists)
        await this.#folder
          .sweepRemains()
          .then(() => rmdir(directory))
          .catch(() => undefined);
      await held.release({ forGood: !exists });
    }));
  }

  /** One change at a time, and only while the lock is held. */
  protected inTurn<R>(change: (signal: AbortSignal) => Promise<R>): Promise<R> {
    const result = this.#queue.then(async () => {
      const signal = within(this.lost, this.#holding.writeMs);
      await this.#holding.held.confirm(signal);
      return change(signal);
    });
    this.#queue = result.catch(() => undefined);
    return result;
  }
}
