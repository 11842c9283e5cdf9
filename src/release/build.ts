import { setMaxListeners } from 'node:events';
import type { Environment } from '../util/process.ts';
import type { Bytes, Cache, Entry } from './cache.ts';
import { archiveOf, digestOf, type ImageParts } from './oci/image.ts';
import type { Artifact, Image, NodeBase, Release } from './release.ts';
import type { ReleaseRequest } from './request.ts';

/** What a source is given while it makes a release. */
export interface Build {
  readonly request: ReleaseRequest;
  readonly cache: Cache;
  /** A folder on the cache's file system, removed afterwards. */
  readonly scratch: string;
  readonly env: Environment;
  readonly signal: AbortSignal;
  /** Lists `activity` in the progress line for as long as `work` runs. */
  doing<T>(activity: string, work: () => Promise<T>): Promise<T>;
  /** Waits for all of `jobs`. The first failure stops the whole build, and is thrown once they have all ended. */
  all<const T extends readonly unknown[]>(jobs: T): Promise<{ -readonly [K in keyof T]: Awaited<T[K]> }>;
}

/** What goes to the machines. It is the same whichever computer asked for it. */
export type Contents = Omit<Release, 'id' | 'tools' | 'nodeBase'>;
export type Tools = Release['tools'];

/** The manifests that make up a release. */
export interface Entries {
  readonly contents: Entry<Contents>;
  readonly tools: Entry<Tools>;
  readonly nodeBase: Entry<NodeBase>;
  readonly kubeVip: Entry<Image>;
  readonly age: Entry<{ readonly program: Artifact }>;
}

export function startBuild(base: Omit<Build, 'doing' | 'all'>, progress: (detail: string) => void): Build {
  const failure = new AbortController();
  const signal = AbortSignal.any([base.signal, failure.signal]);
  setMaxListeners(0, signal);
  const activities: string[] = [];
  const report = (): void => {
    const more = activities.length > 3 ? ` and ${activities.length - 3} more` : '';
    if (activities.length > 0 && !signal.aborted) progress(activities.slice(0, 3).join(', ') + more);
  };
  return {
    ...base,
    signal,
    async doing(activity, work) {
      signal.throwIfAborted();
      activities.push(activity);
      report();
      try {
        return await work();
      } finally {
        activities.splice(activities.indexOf(activity), 1);
        report();
      }
    },
    async all(jobs) {
      await Promise.all(jobs.map((job) => Promise.resolve(job).catch((error: unknown) => failure.abort(error))));
      signal.throwIfAborted();
      return Promise.all(jobs);
    },
  };
}

/** The cached entry, made first if need be. */
export const remember = async <T>(build: Build, entry: Entry<T>, make: () => Promise<T>): Promise<T> =>
  (await build.cache.load(entry)) ?? build.cache.save(entry, await make(), build.scratch);

export function store(build: Build, bytes: Bytes): Promise<Artifact> {
  async function* untilAborted(): AsyncIterable<Uint8Array> {
    for await (const chunk of bytes) {
      build.signal.throwIfAborted();
      yield chunk;
    }
  }
  return build.cache.add(untilAborted(), build.scratch);
}

export const storeImage = async (build: Build, reference: string, image: ImageParts): Promise<Image> => ({
  ...(await store(build, archiveOf(reference, image))),
  reference,
  digest: digestOf(image.index?.blob ?? image.manifest),
});
