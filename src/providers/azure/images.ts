import type { ImageReference, Plan } from '@azure/arm-compute';
import type { Arm } from './arm.ts';
import { same } from './layout.ts';

const GALLERY_API = '2024-03-03';
const IMAGE_API = '2024-07-01';

/** By `os.family`. */
export const STOCK_IMAGES: Readonly<Record<string, { readonly x64: string; readonly arm: string }>> = {
  ubuntu: { x64: 'Canonical:ubuntu-24_04-lts:server:latest', arm: 'Canonical:ubuntu-24_04-lts:server-arm64:latest' },
  debian: { x64: 'Debian:debian-13:13-gen2:latest', arm: 'Debian:debian-13:13-arm64:latest' },
};

/** What Azure says of an image. */
export interface Image {
  readonly reference: ImageReference;
  /** A paid image's, which each VM must repeat. */
  readonly plan?: Plan | undefined;
  readonly system?: string | undefined;
  readonly generation?: string | undefined;
  readonly architecture?: string | undefined;
  /** A specialized image keeps its own users and takes no user data. */
  readonly state?: string | undefined;
}

/** The part of an image's name that Azure does not know, and what it has there instead. */
export interface MissingImage {
  readonly missing: string;
  readonly name: string;
  readonly candidates: readonly string[];
}

interface Definition {
  readonly osType?: string;
  readonly osState?: string;
  readonly hyperVGeneration?: string;
  readonly architecture?: string;
  readonly purchasePlan?: Plan;
  readonly storageProfile?: { readonly osDisk?: Definition };
}

const URN = /^([^:/]+):([^:/]+):([^:/]+):([^:/]+)$/;
const PUBLIC_GALLERY = /^\/(community|shared)Galleries\/([^/]+)\/images\/([^/]+)(?:\/versions\/([^/]+))?$/i;
const RESOURCE =
  /^(\/subscriptions\/[^/]+\/resourceGroups\/[^/]+\/providers\/Microsoft\.Compute\/(galleries\/[^/]+\/)?images\/[^/]+)(?:\/versions\/([^/]+))?$/i;

export const isImageName = (text: string): boolean => [URN, PUBLIC_GALLERY, RESOURCE].some((form) => form.test(text));

const isLatest = (version: string | undefined): boolean => version === undefined || same(version, 'latest');

/** How a VM names the image. */
export function referenceOf(text: string): ImageReference {
  const [, publisher, offer, sku, version] = URN.exec(text) ?? [];
  if (publisher) return { publisher, offer, sku, version };
  const [, kind] = PUBLIC_GALLERY.exec(text) ?? [];
  if (!kind) return { id: text.replace(/\/versions\/latest$/i, '') };
  return same(kind, 'community') ? { communityGalleryImageId: text } : { sharedGalleryImageId: text };
}

function described(text: string, definition: Definition): Image {
  const { osType: system, osState: state } = definition.storageProfile?.osDisk ?? definition;
  const { hyperVGeneration: generation, architecture, purchasePlan: plan } = definition;
  return { reference: referenceOf(text), plan, system, state, generation, architecture };
}

async function fromMarketplace(arm: Arm, text: string, signal: AbortSignal): Promise<Image | MissingImage> {
  const [publisher = '', offer = '', sku = '', version = ''] = text.split(':');
  const { location } = arm.settings;
  const names = async (ask: Parameters<typeof arm.find<{ name: string }[]>>[2]): Promise<string[]> =>
    (await arm.find(`the image ${text}`, signal, ask))?.map(({ name }) => name) ?? [];
  const versions = await names((sdk) => sdk.compute.virtualMachineImages.list(location, publisher, offer, sku));
  if (versions.length === 0) {
    const skus = await names((sdk) => sdk.compute.virtualMachineImages.listSkus(location, publisher, offer));
    if (skus.length > 0) return { missing: `SKU of ${publisher}:${offer}`, name: sku, candidates: skus };
    const offers = await names((sdk) => sdk.compute.virtualMachineImages.listOffers(location, publisher));
    if (offers.length > 0) return { missing: `image offer of ${publisher}`, name: offer, candidates: offers };
    return { missing: 'image publisher', name: publisher, candidates: [] };
  }
  const newestFirst = versions.toSorted((a, b) => b.localeCompare(a, 'en', { numeric: true }));
  const exact = isLatest(version) ? (newestFirst[0] ?? '') : version;
  const image = await arm.find(`the image ${text}`, signal, (sdk) =>
    sdk.compute.virtualMachineImages.get(location, publisher, offer, sku, exact),
  );
  if (!image) return { missing: `version of ${publisher}:${offer}:${sku}`, name: version, candidates: newestFirst };
  const definition = { ...image, osType: image.osDiskImage?.operatingSystem, purchasePlan: image.plan };
  return described(text, definition);
}

async function fromPublicGallery(arm: Arm, id: string, signal: AbortSignal): Promise<Image | undefined> {
  const [, kind, gallery = '', name = '', version = ''] = PUBLIC_GALLERY.exec(id) ?? [];
  const { location } = arm.settings;
  const community = same(kind, 'community');
  const definition = await arm.find<Definition>(`the image ${id}`, signal, async ({ compute }) => {
    const versions = community ? compute.communityGalleryImageVersions : compute.sharedGalleryImageVersions;
    if (version && !isLatest(version)) await versions.get(location, gallery, name, version);
    return (community ? compute.communityGalleryImages : compute.sharedGalleryImages).get(location, gallery, name);
  });
  return definition && described(id, definition);
}

/** By the generic call, as it may be in another subscription. */
async function fromResource(arm: Arm, id: string, signal: AbortSignal): Promise<Image | undefined> {
  const [, image = '', gallery, version] = RESOURCE.exec(id) ?? [];
  const found = await arm.find(`the image ${id}`, signal, async ({ resources: { resources } }) => {
    if (!isLatest(version)) await resources.getById(id.slice(1), GALLERY_API);
    return resources.getById(image.slice(1), gallery ? GALLERY_API : IMAGE_API);
  });
  return found && described(id, found.properties ?? {});
}

export async function readImage(arm: Arm, text: string, signal: AbortSignal): Promise<Image | MissingImage> {
  if (URN.test(text)) return fromMarketplace(arm, text, signal);
  const read = PUBLIC_GALLERY.test(text) ? fromPublicGallery : fromResource;
  const image = isImageName(text) ? await read(arm, text, signal) : undefined;
  return image ?? { missing: 'image', name: text, candidates: [] };
}
