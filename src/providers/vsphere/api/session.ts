import { setMaxListeners } from 'node:events';
import { abortable } from '../../../util/deadline.ts';

/** A login that all calls share, and that the first call to find it expired replaces. */
export class Session<T> {
  readonly #logIn: () => Promise<T>;
  #current: Promise<T> | undefined;

  constructor(logIn: () => Promise<T>) {
    this.#logIn = logIn;
  }

  async use<R>(
    work: (session: T) => Promise<R>,
    isExpiry: (error: unknown) => boolean,
    signal: AbortSignal,
  ): Promise<R> {
    // Many calls run side by side under one signal.
    setMaxListeners(0, signal);
    for (let attempt = 1; ; attempt++) {
      const used = (this.#current ??= this.#logIn());
      const forget = (): void => {
        if (this.#current === used) this.#current = undefined;
      };
      used.catch(forget);
      const session = await abortable(used, signal);
      try {
        return await work(session);
      } catch (error) {
        if (!isExpiry(error)) throw error;
        forget();
        if (attempt === 3) throw error;
      }
    }
  }

  /** Logs out, if there is a login. One that stays expires by itself, so a failure does not matter. */
  async end(logOut: (session: T) => Promise<unknown>): Promise<void> {
    const used = this.#current;
    this.#current = undefined;
    await used?.then(logOut).catch(() => undefined);
  }
}
