/** For people: `0.4s`, `12s`, `3m05s`, `1h30m`. */
export function formatDuration(ms: number): string {
  if (ms < 950) return `${(Math.max(ms, 0) / 1000).toFixed(1)}s`;
  const seconds = Math.round(ms / 1000);
  if (seconds < 60) return `${seconds}s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? pair(minutes, 'm', seconds % 60, 's') : pair(Math.floor(minutes / 60), 'h', minutes % 60, 'm');
}

const pair = (large: number, largeUnit: string, small: number, smallUnit: string): string =>
  `${large}${largeUnit}${small === 0 ? '' : String(small).padStart(2, '0') + smallUnit}`;

const LONGEST_MS = 7 * 24 * 3_600_000;
const DURATION = /^(?:(\d+(?:\.\d+)?)h)?(?:(\d+(?:\.\d+)?)m)?(?:(\d+(?:\.\d+)?)s)?(?:(\d+)ms)?$/;

export const DURATION_FIX = 'Give a duration with its unit, above zero and at most 168h: 90s, 5m or 1h30m.';

/** Milliseconds in `90s`, `5m` or `1h30m`; nothing for what is no duration, or is out of range. */
export function durationOf(text: string, longestMs: number = LONGEST_MS): number | undefined {
  const [, hours = 0, minutes = 0, seconds = 0, rest = 0] = DURATION.exec(text) ?? [];
  const ms = Math.round(((Number(hours) * 60 + Number(minutes)) * 60 + Number(seconds)) * 1000 + Number(rest));
  return ms > 0 && ms <= longestMs ? ms : undefined;
}
