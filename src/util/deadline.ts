/**
 * A signal that aborts with `outer`, or after `ms`. Node 20 may collect an `AbortSignal.timeout` that only
 * `AbortSignal.any` refers to, and then it never fires.
 */
export function within(outer: AbortSignal, ms: number): AbortSignal {
  const expiry = new AbortController();
  setTimeout(() => expiry.abort(new DOMException('The operation timed out.', 'TimeoutError')), ms).unref();
  return AbortSignal.any([outer, expiry.signal]);
}
