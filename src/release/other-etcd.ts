import type { Task } from '../engine/step.ts';
import { pullImages } from './archive/pull.ts';
import { cachedImages } from './images.ts';
import { requireReference } from './oci/reference.ts';
import type { Release } from './release.ts';
import type { ReleaseContext, ReleaseRequest } from './request.ts';

/** A release with another tag of its etcd image, which is pulled unless it is cached. */
export async function withEtcd(
  context: ReleaseContext,
  request: ReleaseRequest,
  release: Release,
  etcdTag: string,
  task: Task,
): Promise<Release> {
  const reference = `${release.imageRepository}/etcd:${etcdTag}`;
  await pullImages(context, request, [requireReference(reference)], task);
  const [etcd] = await cachedImages(context, [reference], request.architecture);
  if (!etcd) throw new TypeError(`${reference} was pulled, and is not in the cache.`);
  return { ...release, id: `${release.id}-${etcdTag}`, etcdTag, images: { ...release.images, etcd } };
}
