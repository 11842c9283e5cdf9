import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { Cache } from '../../src/release/cache.ts';
import { entriesOf } from '../../src/release/entries.ts';
import { archiveOf, assembleImage, blobOfFile, digestOf, layerOf } from '../../src/release/oci/image.ts';
import { CACHE } from './cli.ts';
import { cachedRelease } from './cluster.ts';

export const COMPLAINT = 'this build cannot serve';

/** Makes a private cache in which one release's API server exits as it starts. All else links to the shared cache. */
export async function cacheWithBrokenApiServer(directory: string, version: string): Promise<string> {
  const [shared, cache] = [new Cache(CACHE), new Cache(join(directory, 'broken-cache'))];
  const scratch = join(directory, 'broken-image');
  for (const folder of [scratch, join(cache.directory, 'blobs')]) mkdirSync(folder, { recursive: true });
  for (const name of ['manifests', 'verified'])
    cpSync(join(shared.directory, name), join(cache.directory, name), { recursive: true });
  for (const name of readdirSync(join(shared.directory, 'blobs')))
    symlinkSync(join(shared.directory, 'blobs', name), join(cache.directory, 'blobs', name));

  const release = await cachedRelease(version);
  const { probe, 'kube-apiserver': good } = release.images;
  execFileSync('tar', ['-xf', probe.path, '-C', scratch]);
  const pathOf = (digest: string) => join(scratch, 'blobs', ...digest.split(':'));
  const shell = JSON.parse(readFileSync(pathOf(probe.digest), 'utf8')).layers.map(({ digest, size }: any) =>
    blobOfFile({ path: pathOf(digest), sha256: digest.split(':')[1], size }),
  );
  const text = `#!/bin/sh\necho 'Error: ${COMPLAINT}' >&2\nexit 1\n`;
  const program = await layerOf([{ path: 'usr/local/bin/kube-apiserver', text }]);
  const image = assembleImage(release.architecture, [...shell, program], { Cmd: ['kube-apiserver'] });
  const archive = await cache.add(archiveOf(good.reference, image), scratch);
  const broken = { ...archive, reference: good.reference, digest: digestOf(image.manifest) };

  const entry = entriesOf(release).contents;
  const contents = (await cache.load(entry))!;
  await cache.save(entry, { ...contents, images: { ...contents.images, 'kube-apiserver': broken } }, scratch);
  return join(directory, 'broken-cache');
}
