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
