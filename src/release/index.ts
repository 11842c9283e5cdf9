import type { Task } from '../engine/step.ts';
import { findingOf, refuseOnErrors, SlipwayError } from '../model/error.ts';
import type { Finding } from '../model/finding.ts';
import { versionsOf } from '../spec/versions.ts';
import type { Contents, Tools } from './build.ts';
import { artifactsIn, Cache, relocatable, sha256Of } from './cache.ts';
import { defaultVersions, hostArchitecture, resolveVersion } from './catalog.ts';
import { entriesOf } from './entries.ts';
import { keepReplacedImages } from './images.ts';
import { checkPackages } from './packages/check.ts';
import type { Architecture, Image, NodeBase, Release, ReleaseSource } from './release.ts';
import { type Missing, type ReleaseContext, type ReleaseRequest, unlocked } from './request.ts';
import { inWorkspace, unwritable } from './workspace.ts';

export {
  defaultSource,
  describeRelease,
  hostArchitecture,
  type ImageTags,
  type ReleaseDescription,
  resolveVersion,
  tagsOf,
} from './catalog.ts';
export { cachedImages } from './images.ts';
export { preferCached } from './prefer.ts';
export type { Mirrors, RegistryCredentials, ReleaseContext, ReleaseRequest } from './request.ts';

export interface ReleaseListing {
  readonly source: ReleaseSource;
  readonly version: string;
  readonly architecture: Architecture;
  readonly cached: boolean;
  /** In bytes, when cached. What releases share is counted in each of them. */
  readonly size?: number;
}

interface Parts {
  readonly contents: Contents | undefined;
  readonly tools: Tools | undefined;
  readonly nodeBase: NodeBase | undefined;
  readonly kubeVip: Image | undefined;
}

const wantsKubeVip = ({ source, kubeVip }: ReleaseRequest): boolean => source === 'upstream' && kubeVip === true;

async function loadParts(context: ReleaseContext, request: ReleaseRequest): Promise<Parts> {
  const cache = new Cache(context.cacheDirectory);
  const entries = entriesOf(request);
  const [contents, tools, nodeBase, kubeVip] = await Promise.all([
    cache.load(entries.contents),
    cache.load(entries.tools),
    request.nodeBase ? cache.load(entries.nodeBase) : undefined,
    wantsKubeVip(request) ? cache.load(entries.kubeVip) : undefined,
  ]);
  return { contents, tools, nodeBase, kubeVip };
}

const missingFrom = (parts: Parts, request: ReleaseRequest): Missing => ({
  programs: !parts.contents || !parts.tools,
  nodeBase: request.nodeBase && !parts.nodeBase,
  kubeVip: wantsKubeVip(request) && !parts.kubeVip,
});

const lacksAny = (missing: Missing): boolean => Object.values(missing).includes(true);

/** A cluster may run a patch that the table once had for `packages`, so a full version is only checked for its minor. */
const resolved = (request: ReleaseRequest): ReleaseRequest => ({
  ...request,
  version: resolveVersion(/\.\d+\./.test(request.version) ? 'upstream' : request.source, request.version),
});

/** A version that has to be fetched also gets today's edition of the parts that versions share. */
async function toFetch(context: ReleaseContext, wanted: ReleaseRequest): Promise<ReleaseRequest> {
  const request = resolved(wanted);
  const isCached = await new Cache(context.cacheDirectory).load(entriesOf(request).contents);
  return isCached ? request : { ...request, current: true };
}

/** The release, if the cache has all of it undamaged. Uses no network. */
export async function findRelease(context: ReleaseContext, request: ReleaseRequest): Promise<Release | undefined> {
  const parts = await loadParts(context, resolved(request));
  const { contents, tools, nodeBase, kubeVip } = parts;
  if (!contents || !tools || lacksAny(missingFrom(parts, request))) return undefined;
  const optionalImages = { ...contents.optionalImages, ...(kubeVip && { 'kube-vip': kubeVip }) };
  const id = sha256Of(relocatable([{ ...contents, optionalImages }, nodeBase])).slice(0, 16);
  const aptMirror = request.mirrors?.apt;
  const base = nodeBase?.kind === 'image' && aptMirror ? { ...nodeBase, aptMirror } : nodeBase;
  return { ...contents, id, optionalImages, tools, ...(base && { nodeBase: base }) };
}

const missingParts = async (context: ReleaseContext, request: ReleaseRequest): Promise<Missing> =>
  missingFrom(await loadParts(context, request), request);

/** What would keep `ensureRelease` from working, found within seconds. */
export async function checkRelease(
  context: ReleaseContext,
  wanted: ReleaseRequest,
  signal: AbortSignal,
): Promise<Finding[]> {
  const request = await toFetch(context, wanted);
  const missing = await missingParts(context, request);
  if (!lacksAny(missing)) return [];
  if (request.source === 'packages') return checkPackages(request, context.env, missing);
  const { checkUpstream } = await import('./upstream/check.ts');
  return unlocked(request, context.env).then(
    (open) => checkUpstream(open.request, open.env, missing, signal),
    (error: unknown) => [findingOf(error)],
  );
}

/** The release from the cache, after building or downloading whatever it lacks. */
export async function ensureRelease(context: ReleaseContext, wanted: ReleaseRequest, task: Task): Promise<Release> {
  const cached = await findRelease(context, wanted);
  if (cached) return cached;
  const request = await toFetch(context, wanted);
  const fromPackages = request.source === 'packages';
  if (fromPackages) refuseOnErrors(checkPackages(request, context.env, await missingParts(context, request)));
  const [{ startBuild }, { buildRelease }] = await Promise.all([
    import('./build.ts'),
    fromPackages ? import('./packages/source.ts') : import('./upstream/source.ts'),
  ]);
  const cache = new Cache(context.cacheDirectory);
  const subject = { kind: 'Release', name: request.version };
  const open = await unlocked(request, context.env);
  await inWorkspace(cache, task, async (scratch) => {
    if (request.current) await keepReplacedImages(cache, entriesOf(request).contents, scratch);
    const build = startBuild({ ...open, cache, scratch, signal: task.signal }, (detail) => task.progress(detail));
    return buildRelease(build, entriesOf(request));
  }).catch(unwritable(cache));
  const release = await findRelease(context, request);
  if (release) return release;
  throw new SlipwayError(`Files in ${cache.directory} changed while the release was being stored.`, {
    code: 'RELEASE_CACHE_CHANGED',
    subject,
    fix: 'Repeat the command.',
    transient: true,
  });
}

/** Each source's default versions for this computer's architecture, and whatever else is cached. Newest first. */
export async function listReleases(context: ReleaseContext): Promise<ReleaseListing[]> {
  const offered = (['packages', 'upstream'] as const).flatMap((source) =>
    defaultVersions(source).map((version) => `${source}-${version}-${hostArchitecture()}`),
  );
  const listings: ReleaseListing[] = [];
  for (const name of new Set([...offered, ...(await new Cache(context.cacheDirectory).names())])) {
    const [, source, version, architecture] = /^(packages|upstream)-(\d+\.\d+\.\d+)-(amd64|arm64)$/.exec(name) ?? [];
    if (!version || !versionsOf(version)) continue;
    const key = { source: source as ReleaseSource, version, architecture: architecture as Architecture };
    const parts = await loadParts(context, { ...key, nodeBase: true, kubeVip: true });
    const size = artifactsIn(parts).reduce((sum, artifact) => sum + artifact.size, 0);
    if (parts.contents && parts.tools) listings.push({ ...key, cached: true, size });
    else if (offered.includes(name)) listings.push({ ...key, cached: false });
  }
  return listings.toSorted(
    (a, b) => a.source.localeCompare(b.source) || b.version.localeCompare(a.version, 'en', { numeric: true }),
  );
}
