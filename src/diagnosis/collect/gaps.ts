import { statusOf } from '../../kube/client.ts';
import { codeOf, messageOf } from '../../model/error.ts';
import { withTimeout } from '../../util/deadline.ts';
import type { Gap } from '../snapshot.ts';

export type Attempt<T> =
  { readonly value: T; readonly error?: undefined } | { readonly value?: undefined; readonly error: Error };

/** The result of `work`, or why there is none by its deadline. Only an abort of `signal` throws. */
export async function attempt<T>(
  timeoutMs: number,
  signal: AbortSignal,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<Attempt<T>> {
  try {
    return { value: await withTimeout(timeoutMs, work, signal) };
  } catch (error) {
    signal.throwIfAborted();
    return { error: error instanceof Error ? error : new Error(messageOf(error)) };
  }
}

export function gapOf(what: string, error: Error, minor: boolean = false): Gap {
  const kind = [401, 403].includes(statusOf(error) ?? 0)
    ? 'forbidden'
    : error.message.startsWith('no answer within')
      ? 'timeout'
      : codeOf(error) === 'API_UNREACHABLE'
        ? 'unreachable'
        : 'failed';
  return { what, reason: error.message, kind, ...(minor && { minor }) };
}
