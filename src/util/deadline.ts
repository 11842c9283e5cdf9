/**
 * A signal that aborts with `outer`, or after `ms`. Node 20 may collect an `AbortSignal.timeout` that only
 * `AbortSignal.any` refers to, and then it never fires.
 */
export function within(outer: AbortSignal, ms: number): AbortSignal {
  const expiry = new AbortController();
  setTimeout(() => expiry.abort(new DOMException('The operation timed out.', 'TimeoutError')), ms).unref();
  return AbortSignal.any([outer, expiry.signal]);
}

/** Stops waiting when the signal fires. The work goes on: others may share it, or it may not notice an abort. */
export function abortable<T>(work: PromiseLike<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    else signal.addEventListener('abort', abort, { once: true });
    void work.then(resolve, reject).then(() => signal.removeEventListener('abort', abort));
  });
}
