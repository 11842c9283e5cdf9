import { tickMs, timerReport, type TimerReport } from '../../backup/timer.ts';
import { clusterSubject, type Finding, machineSubject } from '../../model/finding.ts';
import { within } from '../../util/deadline.ts';
import { formatDuration } from '../../util/duration.ts';
import { controlPlanesOf, isSettled } from '../roster.ts';
import type { Session } from '../session.ts';
import { scheduleOf } from './settings.ts';

const DEADLINE_MS = 4000;
/** As long as the timer's service may run. */
const LONGEST_BACKUP_MS = 3_600_000;

export function judgeSchedule(cluster: string, periodMs: number, reports: ReadonlyMap<string, TimerReport>): Finding[] {
  const all = [...reports.values()];
  const newest = (times: (number | undefined)[]): number => Math.min(...times.map((ago) => ago ?? Infinity));
  const lastAgo = newest(all.map((report) => report.lastAgo));
  const findings: Finding[] = [];
  for (const [name, { active, installedAgo, failure }] of reports) {
    const about = { severity: 'warning', subject: machineSubject(name) } as const;
    if (!active) {
      const fix =
        installedAgo === undefined
          ? `Run \`slipway apply ${cluster}\`.`
          : `Run \`slipway exec ${cluster} ${name} -- systemctl enable --now slipway-backup.timer\`.`;
      findings.push({ ...about, code: 'BACKUP_TIMER_OFF', message: `No timer for backups runs on ${name}.`, fix });
    } else if (failure && failure.ago <= lastAgo) {
      findings.push({
        ...about,
        code: 'BACKUP_FAILING',
        message: `The scheduled backup on ${name} failed ${formatDuration(failure.ago)} ago: ${failure.reason}`,
        fix: `Mend the cause; it is tried again by itself. After a change of credentials, run \`slipway apply ${cluster}\`.`,
      });
    }
  }
  const waited = lastAgo < Infinity ? lastAgo - periodMs : newest(all.map((report) => report.installedAgo));
  if (waited === Infinity || waited <= Math.min(periodMs, LONGEST_BACKUP_MS) + tickMs(periodMs)) return findings;
  const since =
    lastAgo < Infinity
      ? `The last scheduled backup is ${formatDuration(lastAgo)} old`
      : `No scheduled backup has been made in the ${formatDuration(waited)} since the timer was set`;
  const stale: Finding = {
    code: 'BACKUP_STALE',
    severity: 'warning',
    subject: clusterSubject(cluster),
    message: `${since}, and one is due every ${formatDuration(periodMs)}.`,
    fix: `Make one now with \`slipway backup ${cluster}\`, and read \`journalctl -u slipway-backup\` on the control planes.`,
  };
  return [stale, ...findings];
}

/** The control planes are asked and not the place, so this needs no credential. One that is silent is reported elsewhere. */
export async function checkSchedule(session: Session): Promise<Finding[]> {
  const schedule = scheduleOf(session.record);
  if (!schedule) return [];
  const signal = within(session.context.signal, DEADLINE_MS);
  const answers = await Promise.allSettled(
    controlPlanesOf(session.record)
      .filter(isSettled)
      .map(async (machine) => [machine.name, await timerReport(session.host(machine), signal)] as const),
  );
  const reports = new Map(answers.flatMap((answer) => (answer.status === 'fulfilled' ? [answer.value] : [])));
  return judgeSchedule(session.name, schedule.periodMs, reports);
}
