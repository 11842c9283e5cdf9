import { AGE_PATH, installTimer, lackingPrograms, removeTimer } from '../../backup/timer.ts';
import type { Step, Task } from '../../engine/step.ts';
import { gatherFacts, type HostFacts } from '../../host/facts.ts';
import { findingOf, refuseOnErrors } from '../../model/error.ts';
import { clusterSubject, type Finding, machineSubject } from '../../model/finding.ts';
import { uploadFiles } from '../../node/install.ts';
import { ensureAge, findAge, needsAge } from '../../release/age.ts';
import { hostArchitecture } from '../../release/catalog.ts';
import type { Architecture } from '../../release/release.ts';
import type { MachineRecord } from '../../state/record.ts';
import { formatDuration } from '../../util/duration.ts';
import { recipientsFor } from '../backup-key.ts';
import { change, MINUTE } from '../planner/work.ts';
import { releaseRequest } from '../release-request.ts';
import { controlPlanesOf, isSettled, isStaying } from '../roster.ts';
import type { Session } from '../session.ts';
import { type Logins, loginsOf, scheduleOf, stampParts, unstatedSettings } from './settings.ts';

export interface SchedulePlan {
  readonly findings: readonly Finding[];
  /** For before anything is changed. */
  readonly first: readonly Step[];
  /** For once the control planes serve. */
  readonly last: readonly Step[];
}

const NOTHING: SchedulePlan = { findings: [], first: [], last: [] };

const isRunning = (session: Session, machine: MachineRecord): boolean => session.outage(machine) === undefined;

const lackFindings = (machine: MachineRecord, lacking: readonly string[]): Finding[] =>
  lacking
    .filter((name) => name !== 'age')
    .map((name) => ({
      code: 'PROGRAM_MISSING',
      severity: 'error',
      subject: machineSubject(machine.name),
      message: `${machine.name} has no ${name}, which scheduled backups need.`,
      fix: `Install ${name} on it, then repeat the command.`,
    }));

/** One after another, so that settings which do not work are tried on one machine only. */
async function install(session: Session, logins: Logins, task: Task): Promise<void> {
  const { record, context, name } = session;
  const { signal } = task;
  const schedule = scheduleOf(record);
  if (!schedule) return;
  const { recipients } = await recipientsFor(session);
  const stamp = stampParts(record, logins).join('.');
  for (const machine of controlPlanesOf(record).filter((each) => isSettled(each) && isRunning(session, each))) {
    const host = session.host(machine);
    const [facts, lacking] = await Promise.all([gatherFacts(host, signal), lackingPrograms(host, signal)]);
    if (facts.stamps.backups === stamp) continue;
    refuseOnErrors(lackFindings(machine, lacking));
    if (recipients.length > 0 && lacking.includes('age')) {
      const age = await ensureAge(context, releaseRequest(record, facts.architecture as Architecture), task);
      await uploadFiles(host, [{ ...age, target: AGE_PATH, part: 'runtime' }], task);
    }
    task.progress(`trying ${schedule.to} from ${machine.name}`);
    await installTimer(host, { ...schedule, ...logins, name, id: record.id, recipients }, stamp, signal);
  }
}

function planRemoval(session: Session, holders: readonly MachineRecord[]): SchedulePlan {
  const last = holders.map((machine): Step => {
    const subject = machineSubject(machine.name);
    return {
      id: `backups/${machine.name}`,
      title: 'removing the timer for backups',
      subject,
      change: change('configure', subject, 'end the scheduled backups; those that exist stay'),
      run: ({ signal }) => removeTimer(session.host(machine), signal),
    };
  });
  return { ...NOTHING, last };
}

/** What brings the control planes' timers in line with `spec.backups`. None of it restarts anything. */
export async function planSchedule(
  session: Session,
  facts: ReadonlyMap<string, HostFacts>,
  signal: AbortSignal,
): Promise<SchedulePlan> {
  const { record, context } = session;
  const machines = controlPlanesOf(record).filter(isStaying);
  const stampOf = ({ name }: MachineRecord): string => facts.get(name)?.stamps.backups ?? '';
  const schedule = scheduleOf(record);
  if (!schedule) return planRemoval(session, machines.filter(stampOf));

  const read = await loginsOf(record, context.env).then(
    (logins) => ({ logins, problem: undefined }),
    (error: unknown) => ({ logins: undefined, problem: findingOf(error) }),
  );
  const wanted = stampParts(record, read.logins);
  // One that is stopped cannot be judged. If it needs anything, `status` says so and the next run sees it.
  const judged = machines.filter((machine) => facts.has(machine.name) || machine.joining || !machine.proven);
  const due = judged.filter((machine) => machine.joining || !stampOf(machine).startsWith(wanted.join('.')));
  if (due.length === 0) return NOTHING;
  if (!read.logins) {
    // While another control plane keeps the schedule, the credential's absence is no reason to hold up a repair.
    const kept = machines.some((machine) => stampOf(machine).startsWith(`${wanted[0]}.`));
    const message = `The timer for backups cannot be set on ${due.map(({ name }) => name).join(', ')}. ${read.problem.message}`;
    return { ...NOTHING, findings: [{ ...read.problem, message, severity: kept ? 'warning' : 'error' }] };
  }

  const { logins } = read;
  const surveys = await Promise.all(
    due.map(async (machine) => {
      const known = facts.get(machine.name);
      const lacking = known ? await lackingPrograms(session.host(machine), signal) : ['age'];
      const request = releaseRequest(record, (known?.architecture as Architecture | undefined) ?? hostArchitecture());
      const lacksAge = needsAge(record.cluster.spec) && lacking.includes('age');
      return { machine, lacking, fetches: lacksAge && !(await findAge(context, request)) ? [request] : [] };
    }),
  );
  const subject = clusterSubject(session.name);
  const fetches = surveys.flatMap((survey) => survey.fetches);
  const fetching: Step = {
    id: 'backups/age',
    title: 'getting the age program',
    subject,
    timeoutMs: 30 * MINUTE,
    async run(task) {
      for (const request of fetches) await ensureAge(context, request, task);
    },
  };
  const reason = `back up to ${schedule.to} every ${formatDuration(schedule.periodMs)}, and keep ${schedule.retention}`;
  const installing: Step = {
    id: 'backups',
    title: 'setting the timer for backups',
    subject,
    change: change('configure', subject, reason),
    run: (task) => install(session, logins, task),
  };
  return {
    findings: [
      ...(await unstatedSettings(record, logins, context.env)),
      ...surveys.flatMap(({ machine, lacking }) => lackFindings(machine, lacking)),
    ],
    first: fetches.length > 0 ? [fetching] : [],
    last: [installing],
  };
}
