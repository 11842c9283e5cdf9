import type { Image, Release } from './release.ts';

/** The name that kubeadm gives one of a release's images under another repository. The probe is not one of kubeadm's. */
export function referenceUnder(repository: string | undefined, name: string, reference: string): string {
  if (repository === undefined || name === 'probe') return reference;
  const folder = name === 'coredns' && repository === 'registry.k8s.io' ? 'coredns/' : '';
  return `${repository}/${folder}${reference.slice(reference.lastIndexOf('/') + 1)}`;
}

export const renamed = (image: Image, reference: string): Image => ({
  ...image,
  reference,
  archivedAs: image.archivedAs ?? image.reference,
});

/** The same release, with its images known to the machines by another repository's names. */
export function underRepository(release: Release, repository: string | undefined): Release {
  if (repository === undefined || repository === release.imageRepository) return release;
  const images = Object.entries(release.images).map(([name, image]): [string, Image] => {
    const reference = referenceUnder(repository, name, image.reference);
    return [name, reference === image.reference ? image : renamed(image, reference)];
  });
  return { ...release, imageRepository: repository, images: Object.fromEntries(images) as Release['images'] };
}
