import { randomUUID } from 'node:crypto';
import { asStep } from '../engine/as-step.ts';
import type { Step, Task } from '../engine/step.ts';
import { waitUntil } from '../engine/wait.ts';
import { refuseOnErrors, SlipwayError } from '../model/error.ts';
import { clusterSubject, type Finding, isError } from '../model/finding.ts';
import type { Change, Plan } from '../model/results.ts';
import type { ClusterRecord } from '../state/record.ts';
import { formatDuration } from '../util/duration.ts';
import { addonCluster, prepareAddons, wantedAddons } from './addons.ts';
import { obstaclesOf, withNetworkFlag } from './admission.ts';
import { checkChange, checkReleases } from './change-checks.ts';
import { type Context, contextFor } from './context.ts';
import { repairRoster } from './damage.ts';
import { desiredRecord, nameFor, type Request } from './desired.ts';
import { earlyChecks } from './early-checks.ts';
import { hazards, type Intent } from './hazards.ts';
import { observe, observeApi, type Observation } from './observe.ts';
import { type Orders, planSteps } from './planner/index.ts';
import { inStages } from './planner/work.ts';
import { proofTarget } from './proof.ts';
import { withImageSteps } from './release-images.ts';
import { reviseRoster } from './revise.ts';
import { isEstablished } from './roster.ts';
import { withSchedule } from './schedule/index.ts';
import { Session } from './session.ts';
import { configuredStamp } from './stamps.ts';
import { workOn } from './steps/work.ts';

export type { Request } from './desired.ts';

const API_PATIENCE_MS = 180_000;

export interface Prepared {
  readonly findings: readonly Finding[];
  readonly steps: readonly Step[];
}

export const changesOf = (steps: readonly Step[]): Change[] => steps.flatMap(({ change }) => change ?? []);

export { asStep };

/** Asks before changes that disrupt or destroy. */
export async function requireConsent({ context, name }: Session, changes: readonly Change[]): Promise<void> {
  if (changes.every(({ disruption }) => disruption === 'none')) return;
  if (await context.confirm(`Apply these changes to "${name}"?`, changes)) return;
  throw new SlipwayError('These changes were not made.', {
    code: 'DECLINED',
    subject: clusterSubject(name),
    fix: 'Repeat the command and answer yes.',
  });
}

interface Basis {
  readonly isStored: boolean;
  readonly request: Request | undefined;
  readonly orders: Orders;
}

const intentOf = ({ isStored, request, orders }: Basis): Intent => ({
  isStored,
  repairs: orders.changes,
  abandonUnreachable: request?.abandonUnreachable,
});

/** Observes the machines and the cluster, and plans all but the add-ons. */
async function examine(
  session: Session,
  basis: Basis,
  task: Task,
): Promise<Prepared & { seen: Observation; unsafe: boolean }> {
  const { record } = session;
  const seen = await observe(session, task.signal);
  const dangers = hazards(record, seen, intentOf(basis));
  const unsafe = dangers.some(isError);
  if (!unsafe && basis.orders.changes && isEstablished(record)) record.machines = repairRoster(record, seen);
  const work = workOn(session, (later) => planAgain(session, { ...basis, isStored: true }, later));
  const steps = planSteps(record, seen, work, basis.orders);
  const checks = await Promise.all([
    earlyChecks(session, seen, steps, task),
    checkReleases(session, seen, steps, task.signal),
    unsafe || !isEstablished(record) ? [] : checkChange(session, seen, steps, basis.request, task.signal),
  ]);
  return { seen, steps, unsafe, findings: [...dangers, ...checks.flat()] };
}

/** Returns why the API does not answer, if it has not within the deadline. */
async function awaitApi(session: Session, task: Task): Promise<string | undefined> {
  const { record } = session;
  if (!isEstablished(record) && record.initialized !== configuredStamp(record)) return undefined;
  const deadline = Date.now() + API_PATIENCE_MS;
  let silence: string | undefined;
  await waitUntil(task, async () => {
    const api = await observeApi(session, task.signal);
    silence = typeof api === 'string' ? api : undefined;
    return silence !== undefined && Date.now() < deadline ? `waiting for the API: ${silence}` : undefined;
  });
  return silence;
}

/** The next round, with checks and consent of its own, since nobody has seen its changes yet. */
async function planAgain(session: Session, basis: Basis, task: Task): Promise<Step[]> {
  const { record, context, laterChanges } = session;
  session.forgetFacts();
  // A machine that has only just been started may be slow to answer, and is asked again below.
  refuseOnErrors(hazards(record, { ...(await observe(session, task.signal)), problems: [] }, intentOf(basis)));
  const silence = await awaitApi(session, task);
  session.forgetFacts();
  if (basis.orders.changes) await session.update(() => (record.machines = reviseRoster(record)));
  const { findings, steps, seen } = await examine(session, basis, task);
  refuseOnErrors(findings);
  // Only a machine that is still to be mended can bring a silent API back.
  if (silence !== undefined && !seen.api && !steps.some(({ id }) => id.startsWith('roll/'))) {
    throw new SlipwayError(`The API did not answer within ${formatDuration(API_PATIENCE_MS)}: ${silence}`, {
      code: 'API_UNREACHABLE',
      fix: `Look at the control planes with \`slipway status ${session.name}\`, mend the cause, then repeat the command.`,
    });
  }
  const changes = changesOf(steps);
  if (basis.request?.savedPlan && changes.length > 0) {
    throw new SlipwayError('The saved plan has been carried out as far as it could show, and there is more to do.', {
      code: 'PLAN_STALE',
      fix: 'Run `slipway plan --out FILE` again, review it, and apply that file.',
    });
  }
  if (changes.some(({ disruption }) => disruption !== 'none')) {
    for (const finding of findings) context.emit({ type: 'finding', finding });
    if (basis.request) await requireConsent(session, changes);
    laterChanges.push(...changes);
  }
  await session.update(() => undefined);
  // The ids of earlier rounds are taken.
  const round = randomUUID().slice(0, 8);
  const again = (id: string): string => `again-${round}/${id}`;
  return steps.map((step) => ({ ...step, id: again(step.id), needs: step.needs?.map(again) }));
}

/** The early checks and the steps, which `plan` shows and `apply` runs. Without a request it only starts and resumes. */
export function checkAndPlan(
  session: Session,
  isStored: boolean,
  request?: Request,
  orders: Orders = { changes: request !== undefined },
): Promise<Prepared> {
  const { context, provider, record } = session;
  const step = { id: 'check', title: 'checking', subject: clusterSubject(session.name), timeoutMs: 300_000 };
  return asStep(context, step, async (task) => {
    const { signal } = task;
    const checking = provider.check(signal);
    const providing = provider.addons
      ? checking.then((found) => (found.some(isError) ? [] : (provider.addons?.(signal) ?? [])))
      : Promise.resolve([]);
    const [findings, provided, wanted] = await Promise.all([
      checking,
      providing,
      providing.then((own) => wantedAddons(session, request?.spec, isStored, own, task)),
    ]);
    if (findings.some((finding) => isError(finding) && /^(Provider|Credential)$/.test(finding.subject.kind)))
      return { findings: [...findings, ...wanted.findings], steps: [] };
    const { steps, seen, unsafe, findings: own } = await examine(session, { isStored, request, orders }, task);
    const given = { wanted, provided, seen, planned: steps, request: orders.changes ? request : undefined };
    // Without the provider's add-ons, those that are installed would look as if they had left the spec.
    const addons =
      provider.addons && findings.some(isError)
        ? { steps: [], findings: wanted.findings }
        : await prepareAddons(session, given, () => proofTarget(session), signal);
    const all = unsafe ? [] : await withImageSteps(session, [...steps, ...addons.steps]);
    // In a running cluster, add-ons are left alone while its machines come, go and restart.
    const staged =
      isEstablished(record) && !unsafe ? inStages([steps, all.filter((each) => !steps.includes(each))]) : all;
    const ofAddons = addons.findings.map((finding) => withNetworkFlag(request?.spec, finding));
    const whole = orders.changes && !unsafe ? await withSchedule(session, seen.facts, staged, signal) : undefined;
    const gitops =
      whole && record.cluster.spec.gitops && !context.runsNoGit
        ? await (
            await import('./gitops.ts')
          ).planGitOps(session, whole.steps, async () => addonCluster(session, await proofTarget(session)), signal)
        : undefined;
    return {
      findings: [...own, ...findings, ...ofAddons, ...(whole?.findings ?? []), ...(gitops?.findings ?? [])],
      steps: [...(whole?.steps ?? staged), ...(gitops?.steps ?? [])],
    };
  });
}

/** A plan, with what it was made from. */
export async function planWithBasis(
  context: Context,
  request: Request = {},
): Promise<Plan & { record: ClusterRecord | undefined; revision: string | undefined }> {
  const obstacles = await obstaclesOf(context, request);
  if (obstacles.length > 0) return { findings: obstacles, changes: [], record: undefined, revision: undefined };
  const stored = await context.store.read(await nameFor(context, request));
  const { record, ...desired } = await desiredRecord(context, request, stored?.value);
  return Session.over(await contextFor(context, record, request.spec), record, async (session) => {
    const { findings, steps } = await checkAndPlan(session, stored !== undefined, request);
    const changes = [...desired.changes, ...changesOf(steps)];
    return { findings: [...desired.findings, ...findings], changes, record, revision: stored?.revision };
  });
}

/** Runs the early checks and says what `apply` would change. Changes nothing. */
export async function plan(context: Context, request: Request = {}): Promise<Plan> {
  const { findings, changes } = await planWithBasis(context, request);
  return { findings, changes };
}
