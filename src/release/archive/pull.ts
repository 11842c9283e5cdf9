import type { Task } from '../../engine/step.ts';
import { SlipwayError } from '../../model/error.ts';
import { mapLimit } from '../../util/concurrency.ts';
import { type Build, startBuild, store, storeImage } from '../build.ts';
import { Cache } from '../cache.ts';
import { type ExtraImage, imageEntry } from '../images.ts';
import { blobOfFile } from '../oci/image.ts';
import type { Reference } from '../oci/reference.ts';
import { type ReleaseContext, type ReleaseRequest, unlocked } from '../request.ts';
import { expectDigest, Http } from '../upstream/http.ts';
import { type Keep, Repository } from '../upstream/registry.ts';
import { inWorkspace, unwritable } from '../workspace.ts';

const PULLS_AT_ONCE = 4;

/** Caches those of the images that are not cached yet, for the request's architecture and through its mirrors. */
export async function pullImages(
  context: ReleaseContext,
  request: ReleaseRequest,
  references: readonly Reference[],
  task: Task,
): Promise<void> {
  const cache = new Cache(context.cacheDirectory);
  const cached = await Promise.all(references.map((it) => cache.load(imageEntry(it.canonical, request.architecture))));
  const missing = references.filter((_, index) => !cached[index]);
  if (missing.length === 0) return;
  const open = await unlocked(request, context.env);
  await inWorkspace(cache, task, (scratch) => {
    const build = startBuild({ ...open, cache, scratch, signal: task.signal }, (detail) => task.progress(detail));
    return Http.use({ ...open.request, env: open.env, signal: build.signal }, async (http) => {
      // One image that cannot be had does not stop the others, so that all such images are named together.
      const failures = await mapLimit(missing, PULLS_AT_ONCE, async (reference) => {
        try {
          const extra = await build.doing(`pulling ${reference.canonical}`, () => pull(build, http, reference));
          await cache.save(imageEntry(reference.canonical, request.architecture), extra, scratch);
          return [];
        } catch (error) {
          build.signal.throwIfAborted();
          if (!(error instanceof SlipwayError)) throw error;
          return [{ ...error.finding, ...advice(error.code), subject: { kind: 'Image', name: reference.canonical } }];
        }
      });
      const findings = failures.flat();
      if (findings[0]) throw new SlipwayError(findings[0].message, { ...findings[0], findings });
    });
  }).catch(unwritable(cache));
}

const advice = (code: string): { fix?: string } =>
  code === 'DOWNLOAD_NOT_FOUND'
    ? { fix: "Check the image's name and tag and, if this is a mirror, that it carries the image." }
    : code === 'DOWNLOAD_DENIED'
      ? { fix: "Check the image's name, and the username and password of its entry in spec.registry.mirrors." }
      : {};

async function pull(build: Build, http: Http, { canonical, tag, digest }: Reference): Promise<ExtraImage> {
  const temporary = new Cache(build.scratch);
  const keep: Keep = async (response, sha256) =>
    blobOfFile(
      await temporary.add(response.bytes(), build.scratch, (blob) => expectDigest(response.url, sha256, blob.sha256)),
    );
  const repository = new Repository(http, canonical, build.request);
  const parts = await repository.pull(build.request.architecture, keep);
  const held = new Set([parts.index?.blob, parts.manifest, parts.config, ...parts.layers].map((blob) => blob?.sha256));
  const rest = parts.index ? (await repository.pullAll(keep)).filter(({ sha256 }) => !held.has(sha256)) : [];
  const others = await mapLimit(rest, 1, (blob) => store(build, blob.read()));
  return { image: await storeImage(build, canonical, parts), others, ...(digest && tag && { tag }) };
}
