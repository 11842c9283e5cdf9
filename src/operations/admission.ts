import { runSteps } from '../engine/run.ts';
import type { Task } from '../engine/step.ts';
import { findingOf, SlipwayError } from '../model/error.ts';
import { clusterSubject, type Finding, isError } from '../model/finding.ts';
import { preferCached } from '../release/index.ts';
import { attachFiles } from '../spec/attachments.ts';
import { type LoadedSpec, versionFinding } from '../spec/load.ts';
import { unavailableFindings } from '../spec/unavailable.ts';
import { COMMON_MINOR } from '../spec/version-finding.ts';
import { minorOf, versionsOf } from '../spec/versions.ts';
import { renderSpecAddons } from './addons.ts';
import type { Context } from './context.ts';
import type { Request } from './desired.ts';

const LIFTS: Readonly<Record<string, Pick<Finding, 'flags'>>> = {
  OS_FAMILY_UNSUPPORTED: { flags: ['--os-family', 'ubuntu'] },
};

const findingsOf = (error: unknown): readonly Finding[] =>
  error instanceof SlipwayError ? error.findings : [findingOf(error)];

/** A pod network that cannot be had is no dead end, if the user can do without its policies. */
export function withNetworkFlag(spec: LoadedSpec | undefined, finding: Finding): Finding {
  const isNetwork = finding.subject.kind === 'Addon' && finding.subject.name === spec?.cluster.spec.network.plugin;
  if (!isNetwork || !isError(finding)) return finding;
  const fix = `${finding.fix} Or use the builtin network, which does not enforce NetworkPolicy.`;
  return { ...finding, fix, flags: ['--network-plugin', 'builtin'] };
}

/** Other tools' files pin a patch, which the release that a local cluster or a rehearsal would use may not have. */
async function versionObstacle(context: Context, spec: LoadedSpec, request: Request): Promise<Finding | undefined> {
  const { kubernetes, release, provider } = spec.cluster.spec;
  const { version } = kubernetes;
  const location = spec.locate(['spec', 'kubernetes', 'version']);
  const unsupported = versionFinding(version, location);
  if (unsupported || !version || !spec.format || !provider.local) return unsupported;
  if (await context.store.read(spec.cluster.metadata.name)) return undefined;
  try {
    await preferCached(context, { source: request.releaseSource ?? release.source, version, local: true });
    return undefined;
  } catch (error) {
    const minor = versionsOf(version)?.patch.packages ? `1.${minorOf(version)}` : COMMON_MINOR;
    return { ...findingOf(error), location, flags: ['--kubernetes-version', minor] };
  }
}

/** What is wrong with the files and add-ons of a spec that cannot be planned, as it would be after its lift. */
async function alsoWrong(
  context: Context,
  spec: LoadedSpec,
  request: Request,
  lifted: string | undefined,
): Promise<readonly Finding[]> {
  const { kubernetes, release, provider } = spec.cluster.spec;
  const step = {
    id: 'check',
    title: 'checking',
    subject: clusterSubject(spec.cluster.metadata.name),
    timeoutMs: 300_000,
  };
  try {
    await attachFiles(spec);
    const { source: releaseSource, version } = await preferCached(context, {
      source: request.releaseSource ?? release.source,
      version: lifted ?? kubernetes.version,
      local: Boolean(provider.local),
    });
    const run = async (task: Task): Promise<void> =>
      void (await renderSpecAddons(context, spec, { version, releaseSource }, task));
    await runSteps([{ ...step, run }], context);
    return [];
  } catch (error) {
    context.signal.throwIfAborted();
    return findingsOf(error);
  }
}

/**
 * Everything that keeps a file from being planned at all, in one list, each with the flag that lifts it. Empty if
 * planning can go ahead.
 */
export async function obstaclesOf(context: Context, request: Request): Promise<Finding[]> {
  const { spec } = request;
  if (!spec) return [];
  const { cluster, blockers = [], locate } = spec;
  const version = await versionObstacle(context, spec, request);
  const unavailable = unavailableFindings(cluster, locate).map((finding) => ({ ...finding, ...LIFTS[finding.code] }));
  // The provider counts the machines too, and reports that together with its other findings.
  const own = [...unavailable.filter(isError), ...blockers.filter(({ code }) => code !== 'HARDWARE_SHORT')];
  // In a native spec a wrong version is bad input, which is for `desiredRecord` to say.
  if (own.length === 0 && !(version && spec.format)) return [];
  const others = (await alsoWrong(context, spec, request, version?.flags?.[1])).map((finding) =>
    withNetworkFlag(spec, finding),
  );
  const warnings = [...unavailable, ...spec.warnings].filter((each) => !isError(each) && each.code !== version?.code);
  return [...(version ? [version] : []), ...own, ...others, ...warnings];
}
