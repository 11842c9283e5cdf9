import type { Contents } from './build.ts';
import { Cache, entry, type Entry, sha256Of } from './cache.ts';
import { TAGGED_IMAGES } from './catalog.ts';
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

/** Call it before a release is stored by another recipe: the clusters that were made from the old one need its images. */
export async function keepReplacedImages(
  cache: Cache,
  { name, recipe }: Pick<Entry<Contents>, 'name' | 'recipe'>,
  scratch: string,
): Promise<void> {
  const replaced = await cache.read<Contents>({ name, recipe, accepts: 'any' });
  if (!replaced || replaced.recipe === recipe) return;
  const { images, architecture } = replaced.content;
  for (const image of TAGGED_IMAGES.flatMap((each) => images[each] ?? []))
    await cache.save(imageEntry(image.reference, architecture), { image, others: [] }, scratch);
}
