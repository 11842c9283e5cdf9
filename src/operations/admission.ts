import { runSteps } from '../engine/run.ts';
import type { Task } from '../engine/step.ts';
import { findingOf, SlipwayError } from '../model/error.ts';
import { clusterSubject, type Finding, isError } from '../model/finding.ts';
import { preferCached } from '../release/index.ts';
import { attachFiles } from '../spec/attachments.ts';
import { type LoadedSpec, versionFinding } from '../spec/load.ts';
import { unavailableFindings } from '../spec/unavailable.ts';
import { renderSpecAddons } from './addons.ts';
import type { Context } from './context.ts';
import type { Request } from './desired.ts';

const LIFTS: Readonly<Record<string, Pick<Finding, 'flags'>>> = {
  PROVIDER_UNAVAILABLE: { flags: ['--provider', 'local'] },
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

/** What is wrong with the files and add-ons of a spec that cannot be planned, as it would be after its lift. */
async function alsoWrong(context: Context, spec: LoadedSpec, request: Request): Promise<readonly Finding[]> {
  const { kubernetes, release } = spec.cluster.spec;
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
      version: versionFinding(kubernetes.version) ? undefined : kubernetes.version,
      local: true,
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
  const version = versionFinding(cluster.spec.kubernetes.version, locate(['spec', 'kubernetes', 'version']));
  const unavailable = unavailableFindings(cluster, locate).map((finding) => ({ ...finding, ...LIFTS[finding.code] }));
  const own = [...unavailable.filter(isError), ...blockers];
  // In a native spec a wrong version is bad input, which is for `desiredRecord` to say.
  if (own.length === 0 && !(version && spec.format)) return [];
  const others = (await alsoWrong(context, spec, request)).map((finding) => withNetworkFlag(spec, finding));
  const warnings = [...unavailable, ...spec.warnings].filter((each) => !isError(each) && each.code !== version?.code);
  return [...(version ? [version] : []), ...own, ...others, ...warnings];
}
