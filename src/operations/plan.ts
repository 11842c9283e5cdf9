import { type RunOptions, runSteps } from '../engine/run.ts';
import type { Step, Task } from '../engine/step.ts';
import { clusterSubject, type Finding, isError } from '../model/finding.ts';
import type { Change, Plan } from '../model/results.ts';
import { checkRelease, hostArchitecture } from '../release/index.ts';
import type { Architecture } from '../release/release.ts';
import { prepareAddons, wantedAddons } from './addons.ts';
import type { Context } from './context.ts';
import { desiredRecord, nameFor, type Request } from './desired.ts';
import { earlyChecks } from './early-checks.ts';
import { hazards } from './hazards.ts';
import { observe, type Observation } from './observe.ts';
import { planSteps } from './planner.ts';
import { proofTarget } from './proof.ts';
import { withImageSteps } from './release-images.ts';
import { releaseRequest } from './release-request.ts';
import { Session } from './session.ts';
import { workOn } from './steps/work.ts';

export type { Request } from './desired.ts';

export interface Prepared {
  readonly findings: readonly Finding[];
  readonly steps: readonly Step[];
}

export const changesOf = (steps: readonly Step[]): Change[] => steps.flatMap(({ change }) => change ?? []);

/** Runs one piece of work as a step, so that it shows as progress and has a deadline. */
export async function asStep<T>(
  context: RunOptions,
  step: Omit<Step, 'run'>,
  run: (task: Task) => Promise<T>,
): Promise<T> {
  const results: T[] = [];
  await runSteps([{ ...step, run: async (task) => void results.push(await run(task)) }], context);
  return results[0] as T;
}

async function checkReleases({ context, record }: Session, seen: Observation, signal: AbortSignal): Promise<Finding[]> {
  const known = [...seen.facts.values()].map(({ architecture }) => architecture);
  const architectures = new Set(known.length > 0 ? known : [hostArchitecture()]);
  const supported = [...architectures].filter((name): name is Architecture => name === 'amd64' || name === 'arm64');
  return (
    await Promise.all(supported.map((name) => checkRelease(context, releaseRequest(record, name), signal)))
  ).flat();
}

/** The early checks and the steps, which `plan` shows and `apply` runs. */
export function checkAndPlan(session: Session, isStored: boolean, request?: Request): Promise<Prepared> {
  const { context, record, provider } = session;
  const step = { id: 'check', title: 'checking', subject: clusterSubject(session.name), timeoutMs: 300_000 };
  return asStep(context, step, async (task) => {
    const { signal } = task;
    const [findings, wanted] = await Promise.all([
      provider.check(signal),
      wantedAddons(session, request?.spec, isStored, task),
    ]);
    if (findings.some((finding) => isError(finding) && finding.subject.kind === 'Provider'))
      return { findings: [...findings, ...wanted.findings], steps: [] };
    const seen = await observe(session, signal);
    const steps = planSteps(record, seen, workOn(session));
    const dangers = hazards(record, seen, isStored);
    const release = steps.some(({ id }) => id === 'release') ? await checkReleases(session, seen, signal) : [];
    const early = await earlyChecks(session, seen, steps, task);
    const given = { wanted, seen, planned: steps, request };
    const addons = await prepareAddons(session, given, () => proofTarget(session), signal);
    return {
      findings: [...dangers, ...seen.problems, ...findings, ...early, ...release, ...addons.findings],
      steps: dangers.length > 0 ? [] : await withImageSteps(session, [...steps, ...addons.steps]),
    };
  });
}

/** Runs the early checks and says what `apply` would change. Changes nothing. */
export async function plan(context: Context, request: Request = {}): Promise<Plan> {
  const stored = await context.store.read(await nameFor(context, request));
  const desired = await desiredRecord(context, request, stored?.value);
  return Session.over(context, desired.record, async (session) => {
    const { findings, steps } = await checkAndPlan(session, stored !== undefined, request);
    return { findings: [...desired.findings, ...findings], changes: changesOf(steps) };
  });
}
