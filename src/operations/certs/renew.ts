import { runSteps } from '../../engine/run.ts';
import type { Step, Task } from '../../engine/step.ts';
import { type Holdings, objectionToRenewing } from '../../kubeadm/certificates.ts';
import { DAY_MS, reissue } from '../../kubeadm/pki.ts';
import { refuseOnErrors } from '../../model/error.ts';
import { clusterSubject, type Finding, isError, machineSubject } from '../../model/finding.ts';
import type { MachineRecord } from '../../state/record.ts';
import { formatDuration } from '../../util/duration.ts';
import { plural } from '../../util/words.ts';
import type { Context } from '../context.ts';
import { guarded } from '../generation.ts';
import { kubeconfigOf } from '../kubeconfig.ts';
import { changing } from '../lookup.ts';
import { limitOf } from '../planner/rolls.ts';
import { change, inStages, inTurn, machineStep } from '../planner/work.ts';
import { isSettled } from '../roster.ts';
import {
  ailingFirst,
  begin,
  checking,
  finish,
  look,
  markUnfinished,
  restartCost,
  type Rotated,
} from '../rotate/frame.ts';
import type { Session } from '../session.ts';
import { certificateFindings } from './findings.ts';
import { Renewing } from './renewing.ts';
import { statusesOf, surveyCertificates } from './survey.ts';

/** New certificates are valid from an hour ago, for a year. */
const CLOCK_RANGE_MS = { behind: 50 * 60_000, ahead: 300 * DAY_MS };

export interface Renewed extends Rotated {
  /** How many certificates, the administrator's among them. */
  readonly renewed: number;
  readonly kubeconfigPath: string;
}

interface Planned {
  readonly steps: readonly Step[];
  readonly renewed: number;
  readonly warnings: readonly Finding[];
  /** Why machines are not brought all the way. The others do not wait for them: the renewal may be what mends them. */
  readonly leftOut: readonly Finding[];
}

function clockFindings({ name }: MachineRecord, { clock }: Holdings, now: number): Finding[] {
  if (clock > now - CLOCK_RANGE_MS.behind && clock < now + CLOCK_RANGE_MS.ahead) return [];
  return [
    {
      code: 'CLOCK_SKEW',
      severity: 'error',
      subject: machineSubject(name),
      message: `The clock of ${name} is ${formatDuration(Math.abs(clock - now))} ${clock < now ? 'behind' : 'ahead of'} this computer's, so it would not accept new certificates.`,
      fix: 'Set the clock that is wrong, then repeat the command.',
    },
  ];
}

function sortOut(
  session: Session,
  machine: MachineRecord,
  { found }: Holdings,
): { renewing: Renewing; warnings: Finding[] } {
  const judged = found
    .filter(({ form }) => form !== 'authority')
    .map((each) => ({ each, objection: objectionToRenewing(each, machine.name, session.record.pki) }));
  const renewable = judged.flatMap(({ each, objection }) => (objection ? [] : [each]));
  const warnings = judged.flatMap(({ each, objection }): Finding[] =>
    objection
      ? [
          {
            code: 'CERTIFICATE_NOT_RENEWED',
            severity: 'warning',
            subject: machineSubject(machine.name),
            message: `${each.path} on ${machine.name} is left as it is: ${objection}.`,
            fix: 'If you put it there, renew it as you made it. Otherwise replace the machine.',
          },
        ]
      : [],
  );
  return { renewing: new Renewing(session, machine, renewable), warnings };
}

// The ids begin as those of other steps that take a machine out on purpose, which keeps diagnosis from ending their waits.

function reviveStep(renewing: Renewing): Step {
  const { machine, expired } = renewing;
  const reason = expired.length > 0 ? `replace what has expired: ${expired.join(', ')}` : 'start its services';
  return machineStep('upkeep/revive', 'bringing it back', machine, (_, task) => renewing.revive(task), {
    change: change('update', machineSubject(machine.name), reason, 'restart'),
    limit: { name: 'revive', max: 32 },
  });
}

function renewStep({ record }: Session, renewing: Renewing): Step {
  const { machine, renewable } = renewing;
  const restarted = {
    'control-plane': ', and restart its control plane',
    worker: ', and restart its kubelet',
    etcd: '',
  };
  const reason = `renew ${plural(renewable.length, 'certificate')}${restarted[machine.role]}`;
  return machineStep('upkeep/renew', 'renewing its certificates', machine, (_, task) => renewing.renew(task), {
    change: change('update', machineSubject(machine.name), reason, restartCost(record, machine)),
    limit: limitOf(record, machine),
  });
}

async function plan(session: Session, task: Task): Promise<Planned> {
  const { record, name } = session;
  const { seen, objections } = await look(session, task);
  const ofMachines = objections.filter(({ subject }) => subject.kind === 'Machine');
  const isBarred = (machine: MachineRecord, apart?: string): boolean =>
    ofMachines.some(({ subject, code }) => subject.name === machine.name && code !== apart);
  // A half-changed machine gets new certificates if it needs them, or `apply` could not finish the change.
  const asked = record.machines.filter((machine) => isSettled(machine) && !isBarred(machine, 'CHANGE_UNFINISHED'));
  const { holdings, silent } = await surveyCertificates(session, asked, task.signal);
  const now = Date.now();
  const leftOut = [...ofMachines, ...silent];
  refuseOnErrors([
    ...certificateFindings(name, statusesOf(record.pki, holdings)).filter(({ code }) => code === 'AUTHORITY_EXPIRED'),
    ...objections.filter((finding) => !ofMachines.includes(finding) && finding.code !== 'TOO_MANY_DEAD'),
    ...[...holdings].flatMap(([machine, held]) => clockFindings(machine, held, now)),
    ...([...holdings.keys()].some(({ role }) => role === 'control-plane') ? [] : leftOut),
  ]);

  const sorted = [...holdings].map(([machine, held]) => sortOut(session, machine, held));
  const all = sorted.map(({ renewing }) => renewing);
  const isIdle = ({ machine }: Renewing): boolean =>
    seen.facts.get(machine.name)?.kubeletActive === false && !isBarred(machine);
  const turns = async (role: MachineRecord['role']): Promise<Step[]> => {
    const due = all.filter(({ machine }) => machine.role === role && !isBarred(machine));
    const ordered = role === 'worker' ? due : await ailingFirst(session, due, ({ machine }) => machine, task.signal);
    return ordered.map((renewing) => renewStep(session, renewing));
  };
  return {
    steps: inStages([
      all.filter((renewing) => renewing.expired.length > 0 || isIdle(renewing)).map(reviveStep),
      inTurn([...(await turns('etcd')), ...(await turns('control-plane'))]),
      await turns('worker'),
    ]),
    renewed: all.reduce((sum, { renewable }) => sum + renewable.length, 1),
    warnings: sorted.flatMap(({ warnings }) => warnings),
    leftOut,
  };
}

const incomplete = (name: string, leftOut: readonly Finding[]): Finding => ({
  code: 'RENEWAL_INCOMPLETE',
  severity: 'error',
  subject: clusterSubject(name),
  message: `The certificates were renewed, but not on ${[...new Set(leftOut.map(({ subject }) => subject.name))].join(', ')}. The proof was not run.`,
  fix: 'Mend or remove those machines, then repeat the command.',
});

/** Gives every machine and the administrator new certificates and keys, expired or not, and proves the cluster. */
export function renewCertificates(outer: Context, given?: string): Promise<Renewed> {
  const started = Date.now();
  return changing(outer, given, 'certs renew', async (session, lock) => {
    const { record, name, context } = session;
    const { steps, renewed, warnings, leftOut } = await checking(session, (task) => plan(session, task));
    const notices = leftOut.map((finding): Finding => ({ ...finding, severity: 'warning' }));
    const changes = await begin(session, steps, [...warnings, ...notices]);

    record.pki.admin = await reissue(record.pki.ca, record.pki.admin.certificate, 365 * DAY_MS);
    await markUnfinished(session, { certificates: true });
    const kubeconfigPath = await lock.publish('kubeconfig', kubeconfigOf(record));
    if (leftOut.some(isError)) {
      await runSteps(guarded(session, steps), context);
      refuseOnErrors([incomplete(name, leftOut), ...leftOut]);
    }
    const proof = await finish(session, lock, steps, () => markUnfinished(session, { certificates: undefined }));
    return { name, changes, proof, renewed, kubeconfigPath, durationMs: Date.now() - started };
  });
}
