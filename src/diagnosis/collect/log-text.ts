import type { ContainerLog } from '../snapshot.ts';

const LAST_LINES = 100;
const EARLIER_LINES = 20;
const LINE_LENGTH = 1500;
/** What servers say of health checks and of the probes' own bare connections. */
const PROBE_NOISE =
  /TLS handshake error from \S+ (EOF|client sent an HTTP request|read tcp .*(reset by peer|i\/o timeout))|"msg":"rejected connection.*"error":"EOF"/;
const ALARMING = /^[EF]\d{4} |\b(error|fatal|panic)\b/i;

export const withoutNoise = (lines: readonly string[]): string[] => lines.filter((line) => !PROBE_NOISE.test(line));

/**
 * The end of a log whose lines each start with their time. Errors from further up are kept too, since a usage text or
 * a stack trace may follow the line that matters.
 */
export function logText(stamped: readonly string[]): Pick<ContainerLog, 'text' | 'lastAt'> {
  const all = withoutNoise(stamped).flatMap((line) => {
    const [, time, text] = /^(\d{4}-\S+) (.*)/s.exec(line) ?? [];
    return text === undefined ? [] : [{ time, text: text.slice(0, LINE_LENGTH) }];
  });
  const earlier = all.slice(0, -LAST_LINES).filter(({ text }) => ALARMING.test(text));
  const kept = [...earlier.slice(-EARLIER_LINES), ...all.slice(-LAST_LINES)];
  const lastAt = kept.at(-1)?.time;
  return { text: kept.map(({ time, text }) => `${time} ${text}`).join('\n'), ...(lastAt && { lastAt }) };
}
