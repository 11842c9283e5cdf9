import { refuseOnErrors } from '../model/error.ts';
import { chooseEngine } from '../providers/local/checks.ts';
import { Engine } from '../providers/local/engine.ts';
import { ensureNodeImage } from '../providers/local/node-image.ts';
import {
  checkRelease,
  defaultSource,
  ensureRelease,
  hostArchitecture,
  listReleases,
  type ReleaseListing,
  resolveVersion,
} from '../release/index.ts';
import type { Architecture, ReleaseSource } from '../release/release.ts';
import { attachFiles } from '../spec/attachments.ts';
import { defaultCluster, type LoadedSpec } from '../spec/load.ts';
import type { Context } from './context.ts';
import { ensureAge, needsAge } from '../release/age.ts';
import { asStep } from './plan.ts';
import { releaseRequest } from './release-request.ts';

export interface BuildRequest {
  readonly version?: string;
  readonly source?: ReleaseSource;
  readonly architecture?: Architecture;
  /** Supplies the version, the source and the mirrors. */
  readonly spec?: LoadedSpec;
}

export interface Built {
  readonly source: ReleaseSource;
  readonly version: string;
  readonly architecture: Architecture;
  readonly id: string;
  /** Built too when a container engine is at hand. */
  readonly nodeImage?: string;
}

export const releaseList = (context: Context): Promise<ReleaseListing[]> => listReleases(context);

/** Fills the cache, so that a later `apply` needs no network. Renews the parts that another Slipway made otherwise. */
export async function releaseBuild(context: Context, wanted: BuildRequest): Promise<Built> {
  const { cluster, attachments } = wanted.spec
    ? await attachFiles(wanted.spec)
    : { cluster: defaultCluster('release'), attachments: {} };
  const source = wanted.source ?? cluster.spec.release.source ?? defaultSource(true, context.env);
  const version = resolveVersion(source, wanted.version ?? cluster.spec.kubernetes.version);
  const architecture = wanted.architecture ?? hostArchitecture();
  const record = { cluster, attachments, version, releaseSource: source };
  const request = { ...releaseRequest(record, architecture), current: true };
  context.emit({
    type: 'note',
    message: `Building Kubernetes ${version} for ${architecture} from the ${source} source.`,
  });
  refuseOnErrors(await checkRelease(context, request, context.signal));

  const step = { id: 'release', title: 'building', subject: { kind: 'Release', name: version }, timeoutMs: 3_600_000 };
  return asStep(context, step, async (task) => {
    const release = await ensureRelease(context, request, task);
    if (needsAge(cluster.spec)) await ensureAge(context, request, task);
    const runsHere = request.nodeBase && architecture === hostArchitecture();
    const engine = runsHere && (await chooseEngine(cluster.spec.provider.local?.engine, context.env, task.signal));
    const nodeImage = engine instanceof Engine ? await ensureNodeImage(engine, release, [], task) : undefined;
    return { source, version, architecture, id: release.id, ...(nodeImage && { nodeImage }) };
  });
}
