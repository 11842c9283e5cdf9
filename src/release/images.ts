import { Cache, entry, type Entry, sha256Of } from './cache.ts';
import { parseReference } from './oci/reference.ts';
import type { Architecture, Artifact, Image } from './release.ts';
import type { ReleaseContext } from './request.ts';

/** An image that is no part of a release, such as an add-on's. */
export interface ExtraImage {
  readonly image: Image;
  /** The tag that was written beside a digest. */
  readonly tag?: string | undefined;
  /** The other platforms of an index that is named by its digest. A registry takes an index only with all of them. */
  readonly others: readonly Artifact[];
}

export const imageEntry = (canonical: string, architecture: Architecture): Entry<ExtraImage> =>
  entry(`image-${sha256Of(canonical).slice(0, 32)}-${architecture}`, canonical);

/** Those of the images, written as in a pod, that an export or an import has left in the cache. Uses no network. */
export async function cachedImages(
  context: Pick<ReleaseContext, 'cacheDirectory'>,
  references: readonly string[],
  architecture: Architecture,
): Promise<Image[]> {
  const cache = new Cache(context.cacheDirectory);
  const names = new Set(references.flatMap((text) => parseReference(text)?.canonical ?? []));
  const found = await Promise.all([...names].map((name) => cache.load(imageEntry(name, architecture))));
  return found.flatMap((extra) => extra?.image ?? []);
}
