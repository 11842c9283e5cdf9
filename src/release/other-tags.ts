import type { Task } from '../engine/step.ts';
import { SlipwayError } from '../model/error.ts';
import { minorOf } from '../spec/versions.ts';
import { describeRelease, type ImageTags, TAGGED_IMAGES } from './catalog.ts';
import { cachedImages } from './images.ts';
import { requireReference } from './oci/reference.ts';
import type { Image, Release } from './release.ts';
import { renamed } from './repository.ts';
import type { ReleaseContext, ReleaseRequest } from './request.ts';

/** No registry has the images of `packages`, so the release's own stands in. For etcd, only a later patch may. */
function standIn(release: Release, name: keyof ImageTags, tag: string, reference: string): Image {
  const { etcdTag, version } = release;
  const isLaterPatch = minorOf(etcdTag) === minorOf(tag) && etcdTag.localeCompare(tag, 'en', { numeric: true }) > 0;
  if (name !== 'etcd' || isLaterPatch) return renamed(release.images[name], reference);
  throw new SlipwayError(`The cluster needs etcd ${tag}, and the packages release of ${version} has ${etcdTag}.`, {
    code: 'RELEASE_IMAGE_UNAVAILABLE',
    subject: { kind: 'Image', name: reference },
    fix: `Import an archive of ${version} from the Slipway that made the cluster.`,
  });
}

/** A release with other tags of some of its images, which are pulled unless they are cached. */
export async function withTags(
  context: ReleaseContext,
  request: ReleaseRequest,
  release: Release,
  tags: ImageTags,
  task: Task,
): Promise<Release> {
  const { references } = describeRelease(release.source, release.version, tags);
  let result = release;
  for (const name of TAGGED_IMAGES) {
    const [tag, reference] = [tags[name], references[name]];
    if (tag === undefined || reference === release.images[name].reference) continue;
    if (release.source === 'upstream') {
      const { pullImages } = await import('./archive/pull.ts');
      await pullImages(context, request, [requireReference(reference)], task);
    }
    const [cached] = await cachedImages(context, [reference], request.architecture);
    if (!cached && release.source === 'upstream') throw new TypeError(`${reference} was pulled, and is not cached.`);
    const image = cached ?? standIn(release, name, tag, reference);
    result = { ...result, id: `${result.id}-${tag}`, images: { ...result.images, [name]: image } };
  }
  return { ...result, etcdTag: tags.etcd ?? release.etcdTag, corednsTag: tags.coredns ?? release.corednsTag };
}
