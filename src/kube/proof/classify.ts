/**
 * What the API server's error says about its call to one webhook.
 * `odd`: the webhook's own server replied, but not with a review, as it may to a kind that it does not handle.
 */
export interface Outcome {
  readonly kind: 'answered' | 'odd' | 'failed';
  readonly reason: string;
}

// client-go's words for HTTP 404, 401, 429, 503 and 504, and what a gateway writes in a 502.
const NOT_SERVED =
  /could not find the requested resource|provide credentials|too many requests|currently unable to handle|in the time allotted|bad gateway|\b502\b/i;
const NO_REPLY = /^(Post "|could not (get|create)|failed to get)|context deadline exceeded|Client\.Timeout/;
// Go's HTTP/2 server resets the stream when a handler panics.
const PANICKED = /stream error: .*INTERNAL_ERROR/;

/** Nothing when the message is not about that webhook. */
export function classify(message: string, webhook: string): Outcome | undefined {
  const marker = `failed calling webhook "${webhook}": `;
  const at = message.indexOf(marker);
  if (message.startsWith(`admission webhook "${webhook}" denied`)) return { kind: 'answered', reason: 'denied' };
  if (at < 0) return undefined;
  const reason = message.slice(at + marker.length).replace(/^failed to call webhook: /, '');
  const broken = !PANICKED.test(reason) && (NO_REPLY.test(reason) || NOT_SERVED.test(reason));
  return { kind: broken ? 'failed' : 'odd', reason };
}
