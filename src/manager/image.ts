import { readFileSync } from 'node:fs';
import type { Task } from '../engine/step.ts';
import { SlipwayError } from '../model/error.ts';
import { measure } from '../release/cache.ts';
import { hostArchitecture } from '../release/index.ts';
import { archiveOf, assembleImage, blobOfBytes, digestOf, type Blob } from '../release/oci/image.ts';
import { bufferOf } from '../release/oci/members.ts';
import { type Member, tarOf } from '../release/oci/tar.ts';
import type { Architecture, Image } from '../release/release.ts';
import { writeAtomically } from '../util/files.ts';
import { APP, dependencyFiles, manifestOf, packageFiles, runtimeFiles } from './image-contents.ts';
import { USER } from './manifests.ts';

export interface BuiltImage extends Image {
  readonly architecture: Architecture;
}

/** Thousands of small files are read far faster whole than as streams. */
async function layerOf(members: readonly Member[]): Promise<Blob> {
  const read = members.map((each): Member => {
    if (!('file' in each)) return each;
    const { file, ...rest } = each;
    return { ...rest, text: readFileSync(file) };
  });
  return blobOfBytes(await bufferOf(tarOf(read)));
}

/** Packs this Slipway, its libraries and its Node.js as an OCI archive. It needs no container engine and no network. */
export async function buildImage(path: string, task: Task, name?: string): Promise<BuiltImage> {
  if (process.platform !== 'linux') {
    throw new SlipwayError("The controller's image takes this computer's Node.js, which is not for Linux.", {
      code: 'IMAGE_NEEDS_LINUX',
      fix: 'Run `slipway manager image` on Linux or in a container, push the image, and name it with --image.',
    });
  }
  task.progress('packing Node.js, Slipway and its libraries');
  const layers: Blob[] = [];
  for (const files of [runtimeFiles, dependencyFiles, packageFiles]) {
    layers.push(await layerOf(await files()));
    task.signal.throwIfAborted();
  }
  const architecture = hostArchitecture();
  const run = { Entrypoint: [process.execPath, `/${APP}/bin/slipway.js`], User: `${USER}:${USER}` };
  const image = assembleImage(architecture, layers, run);
  const tag = `${(await manifestOf()).version.replace('+', '-')}-${image.manifest.sha256.slice(0, 12)}`;
  const reference = name ?? `localhost/slipway/manager:${tag}`;
  async function* bytes(): AsyncIterable<Uint8Array> {
    yield* archiveOf(reference, image);
  }
  await writeAtomically(path, bytes());
  return { ...(await measure(bytes())), path, reference, digest: digestOf(image.manifest), architecture };
}
