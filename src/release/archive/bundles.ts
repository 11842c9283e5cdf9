import { SlipwayError } from '../../model/error.ts';
import type { Contents } from '../build.ts';
import { Cache } from '../cache.ts';
import { entriesOf } from '../entries.ts';
import type { ExtraImage } from '../images.ts';
import { childrenOf, type Descriptor } from '../oci/documents.ts';
import { type Blob, blobOfFile, blobOfJson, descriptorOf, digestOf, MEDIA_TYPES } from '../oci/image.ts';
import { bufferOf, membersOf } from '../oci/members.ts';
import { type Reference, requireReference } from '../oci/reference.ts';
import type { Architecture, Image } from '../release.ts';
import type { ReleaseContext } from '../request.ts';
import type { Listing } from './format.ts';

/** One reference with all its architectures, in the pieces that a registry takes. */
export interface Bundle {
  readonly reference: Reference;
  readonly top: Descriptor;
  /** By digest. */
  readonly blobs: ReadonlyMap<string, Blob>;
}

type Variant = ExtraImage & { readonly architecture: Architecture };

export const incomplete = (reference: string): SlipwayError =>
  new SlipwayError(`The archive's copy of ${reference} is not a whole image.`, {
    code: 'ARCHIVE_DAMAGED',
    fix: 'Export the archive anew.',
  });

/** The images of an archive that has been imported. */
export async function bundlesOf(context: ReleaseContext, listing: Listing): Promise<Bundle[]> {
  const cache = new Cache(context.cacheDirectory);
  const variants = new Map<string, Map<Architecture, Variant>>();
  for (const architecture of listing.architectures) {
    const add = (extra: ExtraImage): void => {
      const known = variants.get(extra.image.reference) ?? new Map<Architecture, Variant>();
      variants.set(extra.image.reference, known.set(architecture, { ...extra, architecture }));
    };
    const own = entriesOf({ ...listing, architecture });
    const images: (Image | undefined)[] = [];
    for (const { name, recipe } of listing.entries) {
      if (name === own.contents.name) {
        const contents: Contents | undefined = await cache.load(own.contents);
        if (!contents) throw incomplete(name);
        images.push(...Object.values({ ...contents.images, ...contents.optionalImages }));
      } else if (name === own.kubeVip.name) images.push(await cache.load(own.kubeVip));
      else if (name.startsWith('image-') && name.endsWith(`-${architecture}`)) {
        const extra = await cache.load<ExtraImage>({ name, recipe });
        if (!extra) throw incomplete(name);
        add(extra);
      }
    }
    for (const image of images) if (image) add({ image, others: [] });
  }
  const bundles = await Promise.all([...variants].map(([reference, all]) => bundleOf(reference, [...all.values()])));
  return bundles.sort((a, b) => (a.reference.canonical < b.reference.canonical ? -1 : 1));
}

async function bundleOf(canonical: string, variants: readonly Variant[]): Promise<Bundle> {
  const blobs = new Map<string, Blob>();
  const manifests: (Descriptor & { platform: object })[] = [];
  for (const { image, others, architecture } of variants) {
    for (const other of others) blobs.set(digestOf(other), blobOfFile(other));
    for await (const member of membersOf(image.path, () => incomplete(canonical))) {
      const sha256 = /^blobs\/sha256\/(\w+)$/.exec(member.path)?.[1];
      if (sha256) blobs.set(`sha256:${sha256}`, { ...member, sha256 });
      const top = member.path === 'index.json' && childrenOf(await bufferOf(member.read()))?.manifests[0];
      if (top) manifests.push({ ...top, platform: { os: 'linux', architecture } });
    }
  }
  const parsed = requireReference(canonical);
  const reference = { ...parsed, tag: parsed.tag ?? variants[0]?.tag };
  const [first] = manifests;
  if (!first) throw incomplete(canonical);
  if (reference.digest || manifests.length === 1) return { reference, top: first, blobs };
  const mediaType = first.mediaType === MEDIA_TYPES.dockerManifest ? MEDIA_TYPES.dockerIndex : MEDIA_TYPES.index;
  const index = blobOfJson({ schemaVersion: 2, mediaType, manifests });
  return { reference, top: descriptorOf(mediaType, index), blobs: blobs.set(digestOf(index), index) };
}
