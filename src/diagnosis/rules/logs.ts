import type { ContainerLog } from '../snapshot.ts';
import { type Line, parseLog, since, tellingLine } from './log-lines.ts';
import type { Inspected, View } from './view.ts';

/** The lines that a unit wrote in the last so many seconds, by its machine's own clock. */
export function journalOf(view: View, { host }: Inspected, unit: string, seconds: number = Infinity): Line[] {
  const lines = parseLog(host.journals?.[unit], view.now);
  return seconds === Infinity ? lines : since(lines, view.now + (host.clockOffsetMs ?? 0) - seconds * 1000);
}

/** What a unit's last minute says, leaving aside what it also says on machines where it is well. */
export function tellingJournalLine(view: View, machine: Inspected, unit: string, seconds?: number): string | undefined {
  const lines = journalOf(view, machine, unit, seconds);
  const end = lines.findLast(({ time }) => time)?.time;
  const peers = view.inspected
    .slice(0, 8)
    .filter(
      (peer) => peer !== machine && peer.host.units?.[unit]?.active === 'active' && peer.host.kubelet?.healthz === 'ok',
    )
    .slice(0, 2);
  return tellingLine(
    end ? since(lines, end - 60_000) : lines,
    peers.flatMap((peer) => journalOf(view, peer, unit)),
  );
}

export const linesOf = (view: View, logs: readonly ContainerLog[], previous: boolean = false): Line[] =>
  parseLog(logs.find((log) => log.text && (log.previous === true) === previous)?.text, view.now);

/** The lines of a running container's last so many seconds. */
export function recentLines(view: View, logs: readonly ContainerLog[], seconds: number): Line[] {
  const lines = linesOf(view, logs);
  if (lines.some(({ time }) => time)) return since(lines, view.now - seconds * 1000);
  return logs.some(({ previous, lastAt }) => !previous && view.age(lastAt) <= seconds) ? lines.slice(-5) : [];
}

/** The lines of the run that ended. While a container waits to restart, that is its latest log. */
export function lastRun(view: View, logs: readonly ContainerLog[], running: boolean): Line[] {
  const likely = linesOf(view, logs, running);
  return likely.length > 0 ? likely : linesOf(view, logs, !running);
}

/** A program that exits without a line that looks like an error has usually still said why in its last one. */
export const lastWords = (lines: readonly Line[], healthy: readonly Line[]): string | undefined =>
  tellingLine(lines, healthy) ?? lines.at(-1)?.message;
