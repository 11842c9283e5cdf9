import { usageError } from '../model/error.ts';
import { DURATION_FIX, durationOf } from '../util/duration.ts';

/** For commands that work on one of Slipway's clusters, or on any. */
export function checkClusterChoice(name: string | undefined, options: { kubeconfig?: string; context?: string }): void {
  if (name !== undefined && options.kubeconfig !== undefined) {
    throw usageError('NAME and --kubeconfig each choose a cluster.', 'Give only one of them.');
  }
  if (options.context !== undefined && options.kubeconfig === undefined) {
    throw usageError('--context needs --kubeconfig.', 'Add --kubeconfig FILE, the file that has this context.');
  }
}

/** The value of --timeout, in milliseconds. */
export function parseDuration(text: string): number {
  const ms = durationOf(text);
  if (ms !== undefined) return ms;
  throw usageError(`--timeout cannot be ${JSON.stringify(text)}.`, DURATION_FIX);
}
