import {
  describeRelease,
  findRelease,
  hostArchitecture,
  type ImageTags,
  preferCached,
  tagsOf,
} from '../release/index.ts';
import type { ReleaseSource } from '../release/release.ts';
import type { ReleaseContext } from '../release/request.ts';
import { providerName } from '../spec/groups.ts';
import { minorOf } from '../spec/versions.ts';
import type { ClusterRecord } from '../state/record.ts';
import { isOlder } from './versions.ts';

/** Those of the cached release, which may be another Slipway's, or else those of the one that would be fetched. */
export async function tagsAtHand(context: ReleaseContext, source: ReleaseSource, version: string): Promise<ImageTags> {
  for (const architecture of new Set([hostArchitecture(), 'amd64', 'arm64'] as const)) {
    const release = await findRelease(context, { source, version, architecture, nodeBase: false });
    if (!release) continue;
    return tagsOf(Object.fromEntries(Object.entries(release.images).map(([name, image]) => [name, image.reference])));
  }
  return tagsOf(describeRelease(source, version).references);
}

/** A version that has reached a machine keeps its tags for good. The versions ahead are looked up anew, cache first. */
export async function settleImageTags(
  context: ReleaseContext,
  record: ClusterRecord,
): Promise<ClusterRecord['imageTags']> {
  const hasBegun = record.phase !== 'creating' || record.machines.some(({ identity }) => identity !== undefined);
  const settled = Object.fromEntries(
    Object.entries(record.imageTags ?? {}).filter(([version]) => hasBegun && !isOlder(record.version, version)),
  );
  const { releaseSource: source, targetVersion = record.version } = record;
  const versions = [record.version, targetVersion];
  const local = providerName(record.cluster.spec) === 'local';
  for (let minor = minorOf(record.version) + 1; minor < minorOf(targetVersion); minor++)
    versions.push((await preferCached(context, { source, version: `1.${minor}`, local })).version);
  for (const version of versions) settled[version] ??= await tagsAtHand(context, source, version);
  return settled;
}
