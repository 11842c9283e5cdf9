import { setMaxListeners } from 'node:events';

/**
 * A signal that aborts with `outer`, or after `ms`. Node 20 may collect an `AbortSignal.timeout` that only
 * `AbortSignal.any` refers to, and then it never fires.
 */
export function within(outer: AbortSignal, ms: number): AbortSignal {
  const expiry = new AbortController();
  setTimeout(() => expiry.abort(new DOMException('The operation timed out.', 'TimeoutError')), ms).unref();
  return AbortSignal.any([outer, expiry.signal]);
}

/**
 * Stops waiting when the signal fires, while the work goes on. For work that others share, and for work that misses an
 * abort: undici does while it connects, and Azure's pollers while they sleep.
 */
export function abortable<T>(work: PromiseLike<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    else signal.addEventListener('abort', abort, { once: true });
    void work.then(resolve, reject).then(() => signal.removeEventListener('abort', abort));
  });
}

/** Gives `work` a signal that also fires after `timeoutMs`. */
export async function withTimeout<T>(
  timeoutMs: number,
  work: (signal: AbortSignal) => Promise<T>,
  parent?: AbortSignal,
): Promise<T> {
  parent?.throwIfAborted();
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  const timer = setTimeout(() => controller.abort(new Error(`no answer within ${timeoutMs / 1000} s`)), timeoutMs);
  const abort = (): void => controller.abort(parent?.reason);
  parent?.addEventListener('abort', abort);
  try {
    return await work(controller.signal);
  } finally {
    clearTimeout(timer);
    parent?.removeEventListener('abort', abort);
  }
}
