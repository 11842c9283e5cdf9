import { join } from 'node:path';
import type { Task } from '../engine/step.ts';
import { messageOf, SlipwayError } from '../model/error.ts';
import type { ClusterSpec } from '../spec/schema.ts';
import { type Build, remember, startBuild, store } from './build.ts';
import { Cache, readBytes } from './cache.ts';
import { hostArchitecture } from './catalog.ts';
import { entriesOf } from './entries.ts';
import type { Artifact } from './release.ts';
import { type ReleaseContext, type ReleaseRequest, unlocked } from './request.ts';
import { inWorkspace, unwritable } from './workspace.ts';

// The `age` program, with which the control planes encrypt their scheduled backups. It has an entry of its own in the
// cache, so only a cluster that needs it fetches it, and a release is whole without it.

export const needsAge = ({ backups }: ClusterSpec): boolean => backups?.schedule !== undefined && backups.encrypt;

export const findAge = async (context: ReleaseContext, request: ReleaseRequest): Promise<Artifact | undefined> =>
  (await new Cache(context.cacheDirectory).load(entriesOf(request).age))?.program;

async function fromConda(build: Build): Promise<Artifact> {
  if (process.platform !== 'linux' || build.request.architecture !== hostArchitecture()) {
    throw new Error(`The packages source gives it only on Linux on ${build.request.architecture}.`);
  }
  const { createEnvironment } = await import('./packages/conda.ts');
  const prefix = join(build.scratch, 'age');
  await build.doing('installing age from conda-forge', () => createEnvironment(build, prefix, ['age']));
  return store(build, readBytes(join(prefix, 'bin/age')));
}

export async function ensureAge(context: ReleaseContext, request: ReleaseRequest, task: Task): Promise<Artifact> {
  const cached = await findAge(context, request);
  if (cached) return cached;
  const cache = new Cache(context.cacheDirectory);
  const open = await unlocked(request, context.env);
  const fetch = request.source === 'packages' ? fromConda : (await import('./upstream/source.ts')).fetchAge;
  const { program } = await inWorkspace(cache, task, (scratch) => {
    const build = startBuild({ ...open, cache, scratch, signal: task.signal }, (detail) => task.progress(detail));
    return remember(build, entriesOf(request).age, async () => ({ program: await fetch(build) }));
  })
    .catch(unwritable(cache))
    .catch((cause: unknown) => {
      task.signal.throwIfAborted();
      const known = cause instanceof SlipwayError ? cause.finding : undefined;
      throw new SlipwayError(
        `Scheduled backups need the age program, which could not be fetched. ${messageOf(cause)}`,
        {
          code: 'AGE_UNAVAILABLE',
          subject: { kind: 'Program', name: 'age' },
          evidence: known?.evidence,
          fix: 'Install age on the control planes, or import an archive from `slipway release export -f FILE`. Or mend the cause, then repeat the command.',
          cause,
        },
      );
    });
  return program;
}
