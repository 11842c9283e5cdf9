import { Timeline } from '../../engine/timeline.ts';
import { findingOf, SlipwayError, usageError } from '../../model/error.ts';
import { isError } from '../../model/finding.ts';
import type { Context } from '../../operations/context.ts';
import type { Request } from '../../operations/desired.ts';
import type { ReleaseSource } from '../../release/release.ts';
import type { LoadedSpec } from '../../spec/load.ts';
import { formatDuration } from '../../util/duration.ts';
import { findProgram } from '../../util/process.ts';
import { plural } from '../../util/words.ts';
import { EXIT_CHANGES } from '../change-commands.ts';
import { type ImportFlags, importFlagsOf } from '../import-options.ts';
import type { Credentials } from '../kubeconfig/merge.ts';
import { countChecks, paragraphs, renderFindings, renderPlan, renderProof } from '../render.ts';
import { directoriesOf } from '../directories.ts';
import type { Session } from '../session.ts';
import { indent, oneLine, printable, shellWord, type Style } from '../text.ts';
import { refuseToOverwrite, requestOfPlan, savePlan } from './saved-plan.ts';
import { readSpec } from './spec-file.ts';
import { type CriticalStep, criticalSteps, renderCriticalPath, traced } from './trace.ts';

export interface Options extends ImportFlags {
  readonly file?: string;
  readonly releaseSource?: ReleaseSource;
  readonly timeout?: number;
  readonly yes?: boolean;
  readonly pruneData?: boolean;
  readonly abandonUnreachable?: boolean;
  readonly ignoreProtection?: boolean;
  readonly dropGroups?: boolean;
  readonly allowRemovedApis?: boolean;
  readonly selfManaged?: boolean;
  readonly trace?: string;
  readonly out?: string;
  readonly plan?: string;
  readonly detailedExitcode?: boolean;
}

type Applied = Awaited<ReturnType<typeof import('../../operations/apply.ts').apply>>;

async function specOf(session: Session, options: Options): Promise<LoadedSpec | undefined> {
  if (options.file !== undefined) return readSpec(session, options.file, options);
  if (Object.keys(importFlagsOf(options)).length === 0) return undefined;
  throw usageError('These options change how a file is read, and no file is given.', 'Name it with -f FILE.');
}

const requestOf = async (session: Session, name: string | undefined, options: Options): Promise<Request> => ({
  spec: await specOf(session, options),
  name,
  releaseSource: options.releaseSource,
  pruneData: options.pruneData,
  dropGroups: options.dropGroups,
  abandonUnreachable: options.abandonUnreachable,
  allowRemovedApis: options.allowRemovedApis,
});

export async function plan(session: Session, name: string | undefined, options: Options): Promise<void> {
  await planRequest(session, await requestOf(session, name, options), options);
}

export async function planRequest(session: Session, request: Request, options: Options): Promise<void> {
  if (options.out !== undefined) await refuseToOverwrite(options.out);
  const operation = await import('../../operations/plan.ts');
  const planned = await session.operate({ doing: 'planning', ...options }, (context) =>
    operation.planWithBasis(context, request),
  );
  const { findings, changes } = planned;
  if (findings.some(isError)) session.exitCode = 1;
  else if (planned.record) {
    const { record } = planned;
    if (options.out !== undefined) await savePlan(options.out, { ...planned, record }, request, options);
    if (options.detailedExitcode && changes.length > 0) session.exitCode = EXIT_CHANGES;
  }
  const correction = session.correction(findings);
  session.result({ findings, changes, ...(correction && { command: correction.command }) }, (style) =>
    paragraphs(renderPlan(planned, style), correction?.advice ?? ''),
  );
}

export async function apply(session: Session, name: string | undefined, options: Options): Promise<void> {
  const saved = options.plan === undefined ? undefined : await requestOfPlan(session, options.plan, name, options);
  const request = saved ?? (await requestOf(session, name, options));
  const moving = options.selfManaged
    ? await (await import('./move.ts')).selfManaging(session, request, options)
    : undefined;
  await applyRequest(session, request, options, moving);
}

/** `afterwards` may keep the kubeconfig elsewhere, and returns where. */
export async function applyRequest(
  session: Session,
  request: Request,
  options: Options,
  afterwards?: (applied: Applied) => Promise<string>,
): Promise<void> {
  const saved = request.savedPlan !== undefined;
  const operation = await import('../../operations/apply.ts');
  try {
    const timeline = new Timeline();
    const conditions = { doing: 'applying', ...options, ...(saved && { yes: true }), timeline };
    const work = (): Promise<Applied> => session.operate(conditions, (context) => operation.apply(context, request));
    const applied = await (options.trace === undefined ? work() : traced(session, options.trace, timeline, work));
    const kubeconfigPath = (await afterwards?.(applied)) ?? applied.kubeconfigPath;
    const result = { ...applied, kubeconfigPath, criticalPath: criticalSteps(timeline) };
    session.result(result, (style) => summarize(session, result, style));
    if (!result.proof.ok) session.exitCode = 1;
  } catch (error) {
    if (saved) session.advice = 'A saved plan serves for one run. To carry on from here, make a new one.';
    else if (!(error instanceof SlipwayError && error.badInput)) {
      const input = options.file === '-' ? ', with the same spec on standard input' : '';
      session.advice = session.resumption(input);
    }
    throw error;
  }
}

function summarize(session: Session, applied: Applied & { criticalPath: CriticalStep[] }, style: Style): string {
  const { name, version, created, changes, proof, endpoint, durationMs, criticalPath } = applied;
  if (!proof.ok) return renderProof(proof, style);
  const changed = changes.length > 0 ? `${plural(changes.length, 'change')} made` : 'nothing to change';
  const kubectl = findProgram('kubectl', session.terminal.env) ? 'kubectl' : (applied.kubectlPath ?? 'kubectl');
  const commands = [
    `export KUBECONFIG=${shellWord(applied.kubeconfigPath)}`,
    `${shellWord(kubectl)} get nodes`,
    session.hint('verify', name),
    session.hint('delete', name),
  ];
  return paragraphs(
    renderFindings(proof.warnings, style),
    `${style.green(`Cluster ${name} is ready`)} (${created ? 'created' : changed}, ${formatDuration(durationMs)}).\n` +
      indent(`${oneLine(`Kubernetes ${version} at ${endpoint}`)}\nProof: ${countChecks(proof.checks)}`) +
      (changes.length > 0 && criticalPath.length > 0 ? `\n${indent(renderCriticalPath(criticalPath))}` : ''),
    `Use it, prove it again or remove it with:\n${indent(printable(commands.join('\n')))}`,
  );
}

export async function start(session: Session, name: string | undefined, options: Options): Promise<void> {
  const power = await import('../../operations/power.ts');
  const proof = await session.operate({ doing: 'starting', ...options }, (context) => power.start(context, name));
  session.result(proof, (style) =>
    proof.ok
      ? paragraphs(
          renderFindings(proof.warnings, style),
          `The cluster is running. Proof: ${countChecks(proof.checks)}.`,
        )
      : renderProof(proof, style),
  );
  if (!proof.ok) session.exitCode = 1;
}

export async function stop(session: Session, name: string | undefined, options: Options): Promise<void> {
  const power = await import('../../operations/power.ts');
  await session.operate({ doing: 'stopping', ...options }, (context) => power.stop(context, name));
  const again = session.hint('start', ...(name === undefined ? [] : [name]));
  session.result({ stopped: true }, () => `The cluster is stopped. Bring it back with \`${again}\`.`);
}

export async function remove(session: Session, name: string, options: Options): Promise<void> {
  const { deleteCluster } = await import('../../operations/delete.ts');
  const { kubeconfig } = await import('../../operations/kubeconfig.ts');
  const result = await session.operate({ doing: 'deleting', ...options }, async (context) => {
    // Read first, since it goes with the state. A half-made cluster has none, and is deleted all the same.
    const credentials = await kubeconfig(context, name).catch(() => undefined);
    const deleted = await deleteCluster(context, name, options);
    if (credentials) await unmerge(context, credentials);
    return deleted;
  });
  session.result(result, () => `Cluster ${oneLine(result.name)} is deleted.`);
}

/** The cluster is gone by now, so trouble with the user's kubeconfig is only a warning. */
async function unmerge(context: Context, credentials: Credentials): Promise<void> {
  const { defaultKubeconfigs, unmergeKubeconfig } = await import('../kubeconfig/merge.ts');
  for (const path of defaultKubeconfigs(context.env, directoriesOf(context.env).home)) {
    try {
      if (!(await unmergeKubeconfig(path, credentials))) continue;
      context.emit({ type: 'note', message: `Removed slipway-${credentials.name} from ${path}.` });
    } catch (error) {
      const fix = `If the file has entries named slipway-${credentials.name}, remove them by hand.`;
      context.emit({ type: 'finding', finding: { ...findingOf(error), severity: 'warning', fix } });
    }
  }
}
