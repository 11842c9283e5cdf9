import { type Bytes, measure, readBytes, sha256Of } from '../cache.ts';
import type { Architecture, Artifact } from '../release.ts';
import { type Member, tarOf } from './tar.ts';

export const MEDIA_TYPES = {
  index: 'application/vnd.oci.image.index.v1+json',
  manifest: 'application/vnd.oci.image.manifest.v1+json',
  config: 'application/vnd.oci.image.config.v1+json',
  layer: 'application/vnd.oci.image.layer.v1.tar',
  dockerIndex: 'application/vnd.docker.distribution.manifest.list.v2+json',
  dockerManifest: 'application/vnd.docker.distribution.manifest.v2+json',
} as const;

/** Bytes with a known digest that can be read more than once. */
export interface Blob {
  readonly sha256: string;
  readonly size: number;
  read(): Bytes;
}

/** One platform's image, in the pieces that both a registry and an archive hold. */
export interface ImageParts {
  readonly mediaType: string;
  readonly manifest: Blob;
  readonly config: Blob;
  readonly layers: readonly Blob[];
  /** The list of platforms, when that is what a reference's digest names. */
  readonly index?: { readonly mediaType: string; readonly blob: Blob };
}

/** The fields of an image's configuration that say how it runs. */
export interface RunConfig {
  readonly Entrypoint?: readonly string[];
  readonly Cmd?: readonly string[];
  readonly User?: string;
}

export const blobOfBytes = (data: Uint8Array): Blob => ({
  sha256: sha256Of(data),
  size: data.length,
  read: () => [data],
});
export const blobOfJson = (value: unknown): Blob => blobOfBytes(Buffer.from(JSON.stringify(value)));
export const blobOfFile = ({ path, sha256, size }: Artifact): Blob => ({ sha256, size, read: () => readBytes(path) });
export const digestOf = ({ sha256 }: { readonly sha256: string }): string => `sha256:${sha256}`;

export const descriptorOf = (mediaType: string, blob: Blob): { mediaType: string; digest: string; size: number } => ({
  mediaType,
  digest: digestOf(blob),
  size: blob.size,
});

/** Uncompressed: these images are unpacked from a local disk far more often than they travel. */
export async function layerOf(members: readonly Member[]): Promise<Blob> {
  return { ...(await measure(tarOf(members))), read: () => tarOf(members) };
}

export function assembleImage(architecture: Architecture, layers: readonly Blob[], run: RunConfig = {}): ImageParts {
  const config = blobOfJson({
    architecture,
    os: 'linux',
    config: { Env: ['PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin'], WorkingDir: '/', ...run },
    rootfs: { type: 'layers', diff_ids: layers.map(digestOf) },
  });
  const manifest = blobOfJson({
    schemaVersion: 2,
    mediaType: MEDIA_TYPES.manifest,
    config: descriptorOf(MEDIA_TYPES.config, config),
    layers: layers.map((layer) => descriptorOf(MEDIA_TYPES.layer, layer)),
  });
  return { mediaType: MEDIA_TYPES.manifest, manifest, config, layers };
}

/** An OCI layout for containerd and Podman, with the manifest.json that `docker load` reads beside it. */
export function archiveOf(reference: string, image: ImageParts): Bytes {
  const top = image.index ?? { mediaType: image.mediaType, blob: image.manifest };
  const pathOf = (blob: Blob): string => `blobs/sha256/${blob.sha256}`;
  const json = (path: string, value: unknown): Member => ({ path, mode: 0o644, text: JSON.stringify(value) });
  const annotations = { 'io.containerd.image.name': reference, 'org.opencontainers.image.ref.name': reference };
  return tarOf([
    json('oci-layout', { imageLayoutVersion: '1.0.0' }),
    json('index.json', {
      schemaVersion: 2,
      mediaType: MEDIA_TYPES.index,
      manifests: [{ ...descriptorOf(top.mediaType, top.blob), annotations }],
    }),
    json('manifest.json', [
      {
        Config: pathOf(image.config),
        RepoTags: reference.includes('@') ? [] : [reference],
        Layers: image.layers.map(pathOf),
      },
    ]),
    ...[top.blob, image.manifest, image.config, ...image.layers].map((blob) => ({
      ...blob,
      path: pathOf(blob),
      mode: 0o644,
    })),
  ]);
}
