import { SlipwayError } from '../model/error.ts';
import { DURATION_FIX, durationOf } from '../util/duration.ts';

export const usageError = (message: string, fix: string): SlipwayError =>
  new SlipwayError(message, { code: 'USAGE', fix, badInput: true });

/** The value of --timeout, in milliseconds. */
export function parseDuration(text: string): number {
  const ms = durationOf(text);
  if (ms !== undefined) return ms;
  throw usageError(`--timeout cannot be ${JSON.stringify(text)}.`, DURATION_FIX);
}
