import { specText } from '../../adopt/spec-text.ts';
import { runSteps } from '../../engine/run.ts';
import { refuseOnErrors, SlipwayError } from '../../model/error.ts';
import { clusterSubject, type Finding } from '../../model/finding.ts';
import type { Role } from '../../model/results.ts';
import { parseCluster } from '../../spec/load.ts';
import type { Lock } from '../../state/store.ts';
import type { ClusterRecord } from '../../state/record.ts';
import { KEY_FILE } from '../backup-key.ts';
import type { Context } from '../context.ts';
import { nameFor } from '../desired.ts';
import { claimCluster } from '../generation.ts';
import { kubeconfigOf } from '../kubeconfig.ts';
import { withLock } from '../lookup.ts';
import { asStep } from '../plan.ts';
import { change, MINUTE } from '../planner/work.ts';
import { addressOf } from '../roster.ts';
import { Session } from '../session.ts';
import { bind } from './binding.ts';
import { locate, type Located } from './locate.ts';
import { settleBackupKey } from './lost-key.ts';
import { markingSteps } from './marking.ts';
import type { AdoptRequest } from './request.ts';

export type { AdoptRequest, Login } from './request.ts';

export interface Adoption {
  readonly name: string;
  readonly id: string;
  readonly version: string;
  /** `recovered`: it was Slipway's, and its state was lost. `unchanged`: the state here has it already. */
  readonly outcome: 'adopted' | 'recovered' | 'unchanged';
  readonly dryRun: boolean;
  readonly machines: readonly { name: string; role: Role; group: string; address: string }[];
  readonly findings: readonly Finding[];
  /** The cluster's file. */
  readonly spec: string;
  readonly specPath?: string;
  readonly kubeconfigPath?: string;
}

async function requireAgreement(context: Context, name: string, findings: readonly Finding[]): Promise<void> {
  const count = findings.filter(({ severity }) => severity === 'warning').length;
  const subject = clusterSubject(name);
  const what = change('configure', subject, 'mark its machines and store its state; nothing restarts');
  if (
    count === 0 ||
    (await context.confirm(`Adopt "${name}" in spite of ${count === 1 ? 'this warning' : `these ${count} warnings`}?`, [
      what,
    ]))
  )
    return;
  throw new SlipwayError('The cluster was not adopted.', {
    code: 'DECLINED',
    subject,
    fix: 'Repeat the command and answer yes.',
  });
}

/**
 * The state is stored last, so no other command can act on a cluster that is half marked. A run that was cut short has
 * left the cluster's id on the machines, and the next one takes it from there.
 */
function takeOver(
  context: Context,
  { record, found, binding }: Located,
  request: AdoptRequest,
  store: (session: Session) => Promise<void>,
): Promise<void> {
  return Session.over(context, record, async (session) => {
    if (binding) await bind(session, binding);
    await session.observe(context.signal);
    if (found) await runSteps(markingSteps(session, found), context);
    await claimCluster(session, context.signal, {
      takeOver: request.takeOver ? 'held' : 'idle',
      store: () => store(session),
    });
  });
}

async function adoptUnder(
  context: Context,
  lock: Lock<ClusterRecord>,
  name: string,
  request: AdoptRequest,
): Promise<Adoption> {
  const stored = await context.store.read(name);
  const step = { id: 'read', title: 'reading the cluster', subject: clusterSubject(name), timeoutMs: 15 * MINUTE };
  const located = await asStep(context, step, (task) =>
    locate({ context, name, request, stored: stored?.value }, task),
  );
  const { record } = located;
  const ofKey = located.stored ? [] : await settleBackupKey(record, lock.pathOf(KEY_FILE));
  const own = [...located.findings, ...ofKey];
  const findings = [...(request.spec?.warnings ?? []), ...own];
  refuseOnErrors(findings);
  const result: Adoption = {
    name,
    id: record.id,
    version: record.version,
    outcome: located.stored ? 'unchanged' : located.found ? 'adopted' : 'recovered',
    dryRun: request.dryRun ?? false,
    machines: record.machines.map((machine) => ({
      name: machine.name,
      role: machine.role,
      group: machine.group,
      address: addressOf(machine),
    })),
    findings,
    spec: specText(record.cluster),
  };
  for (const finding of findings) context.emit({ type: 'finding', finding });
  if (request.dryRun) return result;

  await requireAgreement(context, name, own);
  const specPath = await request.keepSpec?.(result.spec, name);
  const persist = (session: Session): Promise<void> => session.persist(lock, stored?.revision);
  if (!located.stored) await takeOver(context, located, request, persist);
  // A run that was cut short at its very end has not left the control planes their copy of the record.
  else await Session.over(context, record, (session) => session.observe(context.signal).then(() => persist(session)));
  return {
    ...result,
    ...(specPath && { specPath }),
    kubeconfigPath: await lock.publish('kubeconfig', kubeconfigOf(record)),
  };
}

/** Takes over a running kubeadm cluster, or rebuilds the lost state of one of Slipway's. It restarts nothing. */
export async function adopt(context: Context, request: AdoptRequest): Promise<Adoption> {
  const given = request.spec ? await nameFor(context, request) : request.name;
  const { name } = parseCluster({ metadata: { name: given } }).metadata;
  return withLock(context, name, 'adopt', (locked, lock) => adoptUnder(locked, lock, name, request));
}
