import { SlipwayError } from '../model/error.ts';

export const usageError = (message: string, fix: string): SlipwayError =>
  new SlipwayError(message, { code: 'USAGE', fix, badInput: true });

/** For commands that work on one of Slipway's clusters, or on any. */
export function checkClusterChoice(name: string | undefined, options: { kubeconfig?: string; context?: string }): void {
  if (name !== undefined && options.kubeconfig !== undefined) {
    throw usageError('NAME and --kubeconfig each choose a cluster.', 'Give only one of them.');
  }
  if (options.context !== undefined && options.kubeconfig === undefined) {
    throw usageError('--context needs --kubeconfig.', 'Add --kubeconfig FILE, the file that has this context.');
  }
}

const LONGEST_MS = 7 * 24 * 3_600_000;
const DURATION = /^(?:(\d+(?:\.\d+)?)h)?(?:(\d+(?:\.\d+)?)m)?(?:(\d+(?:\.\d+)?)s)?(?:(\d+)ms)?$/;

/** Milliseconds in `90s`, `5m` or `1h30m`. */
export function parseDuration(text: string): number {
  const [, hours = 0, minutes = 0, seconds = 0, rest = 0] = DURATION.exec(text) ?? [];
  const ms = Math.round(((Number(hours) * 60 + Number(minutes)) * 60 + Number(seconds)) * 1000 + Number(rest));
  if (ms > 0 && ms <= LONGEST_MS) return ms;
  throw usageError(
    `--timeout cannot be ${JSON.stringify(text)}.`,
    'Give a duration with its unit, above zero and at most 168h: 90s, 5m or 1h30m.',
  );
}
