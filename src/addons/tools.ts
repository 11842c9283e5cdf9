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

interface Program {
  readonly path: string;
  /** More flags for `helm upgrade`. */
  readonly upgrading?: readonly string[];
}

/** Before 3.17, helm has no --take-ownership. Helm 4 applies on the server, and stops at a field that another has set. */
async function usableHelm(path: string, env: Environment, { signal }: Task): Promise<Program | undefined> {
  const { stdout } = await run(path, ['version', '--short'], { env, signal });
  const [major = NaN, minor = NaN] = /v(\d+)\.(\d+)/.exec(stdout)?.slice(1).map(Number) ?? [];
  if (major < 3 || (major === 3 && minor < 17)) return undefined;
  return { path, upgrading: major >= 4 ? ['--server-side=false'] : [] };
}

/** The release's helm and kubectl. While it is not cached, others will do, since getting it takes minutes. */
export function toolsFor(context: ReleaseContext, request: ReleaseRequest): Tools {
  const cache = new Cache(context.cacheDirectory);
  const programs = new Once<Program>();
  const find = async (name: ToolName, task: Task): Promise<Program> => {
    const own = await cache.load(entriesOf(request).tools);
    if (own) return own[name];
    const other = (await listReleases(context)).find(({ cached }) => cached);
    const tools = other && (await cache.load(entriesOf(other).tools));
    if (tools) return tools[name];
    const path = findProgram(name, context.env);
    const installed = path !== undefined && (name === 'helm' ? await usableHelm(path, context.env, task) : { path });
    return installed || (await ensureRelease(context, { ...request, nodeBase: false }, task)).tools[name];
  };
  return {
    async run(name, args, scratch, task, input) {
      const { path, upgrading = [] } = await programs.get(name, () => find(name, task));
      // A chart's schema can refer to any file of this computer.
      const readsSchema = args[0] === 'template' || args[0] === 'upgrade';
      const guard = readsSchema && boundsOf(context.env) ? ['--skip-schema-validation'] : [];
      const all = [...args, ...guard, ...(args[0] === 'upgrade' ? upgrading : [])];
      return run(path, all, { env: isolated(context.env, scratch), signal: task.signal, input });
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
