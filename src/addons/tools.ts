import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Task } from '../engine/step.ts';
import { Cache } from '../release/cache.ts';
import { entriesOf } from '../release/entries.ts';
import { ensureRelease, listReleases, type ReleaseContext, type ReleaseRequest } from '../release/index.ts';
import { boundsOf } from '../util/confined.ts';
import { Once } from '../util/once.ts';
import { type Environment, findProgram, type Output, run } from '../util/process.ts';

export type ToolName = 'helm' | 'kubectl';

export interface Tools {
  /** `scratch` is a private folder that becomes the program's cache, settings and data. */
  run(name: ToolName, args: readonly string[], scratch: string, task: Task, input?: string): Promise<Output>;
}

/** The release's helm and kubectl. While it is not cached, others will do, since getting it takes minutes. */
export function toolsFor(context: ReleaseContext, request: ReleaseRequest): Tools {
  const cache = new Cache(context.cacheDirectory);
  const paths = new Once<string>();
  const find = async (name: ToolName, task: Task): Promise<string> => {
    const own = await cache.load(entriesOf(request).tools);
    if (own) return own[name].path;
    const other = (await listReleases(context)).find(({ cached }) => cached);
    const tools = other && (await cache.load(entriesOf(other).tools));
    return (
      tools?.[name].path ??
      findProgram(name, context.env) ??
      (await ensureRelease(context, { ...request, nodeBase: false }, task)).tools[name].path
    );
  };
  return {
    async run(name, args, scratch, task, input) {
      const program = await paths.get(name, () => find(name, task));
      // A chart's schema can refer to any file of this computer.
      const readsSchema = args[0] === 'template' || args[0] === 'upgrade';
      const guard = readsSchema && boundsOf(context.env) ? ['--skip-schema-validation'] : [];
      return run(program, [...args, ...guard], { env: isolated(context.env, scratch), signal: task.signal, input });
    },
  };
}

/** The user's repositories, plugins and current cluster play no part. Registry logins and credential plugins do. */
const isolated = (env: Environment, scratch: string): Environment => ({
  ...Object.fromEntries(Object.entries(env).filter(([name]) => !/^HELM_(?!REGISTRY_CONFIG$)/.test(name))),
  HELM_CACHE_HOME: join(scratch, 'cache'),
  HELM_CONFIG_HOME: join(scratch, 'config'),
  HELM_DATA_HOME: join(scratch, 'data'),
  KUBECACHEDIR: join(scratch, 'discovery'),
  KUBECONFIG: join(scratch, 'kubeconfig'),
});

/** A folder that only this user can enter, for as long as `use` runs. */
export async function inScratch<T>(use: (scratch: string) => Promise<T>): Promise<T> {
  const scratch = await mkdtemp(join(tmpdir(), 'slipway-addon-'));
  try {
    return await use(scratch);
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}

/** What helm or kubectl said when it failed, without its warnings and hints. */
export function complaintOf({ stderr, exitCode }: Output): string {
  const text = stderr.slice(Math.max(stderr.search(/^error: /im), 0)).replace(/^error: |Use --debug flag.*/gi, '');
  return (
    text
      .trim()
      .replace(/\s*\n\s*/g, ' ')
      .slice(0, 2000) || `it exited with code ${exitCode}`
  );
}
