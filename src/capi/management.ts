import { existsSync, readFileSync } from 'node:fs';
import { delimiter, join, resolve } from 'node:path';
import type { Reachable } from '../addons/cluster.ts';
import { at, listAt } from '../addons/objects.ts';
import { KubeClient } from '../kube/client.ts';
import { connectionFromKubeconfig } from '../kube/foreign.ts';
import { messageOf, SlipwayError } from '../model/error.ts';
import { withTimeout } from '../util/deadline.ts';
import type { Environment } from '../util/process.ts';
import { parseYaml } from '../util/yaml.ts';
import { homeOf } from './config.ts';
import type { Surroundings } from './web.ts';

const FIRST_ANSWER_MS = 10_000;

export interface KubeconfigChoice {
  readonly file?: string | undefined;
  readonly context?: string | undefined;
}

/** A cluster that runs Cluster API, or is to. */
export interface Management extends Reachable {
  readonly api: KubeClient;
  readonly kubeconfig: { readonly file: string; readonly context?: string | undefined };
  /** That of the kubeconfig's context. */
  readonly namespace: string;
}

function peek(file: string): unknown {
  try {
    return parseYaml(readFileSync(file), file)[0]?.value;
  } catch {
    // If this is the file that gets used, loading it says what is wrong.
    return undefined;
  }
}

/** The flag, else the file in KUBECONFIG that has the context, else ~/.kube/config. Nothing if there is no such file. */
export function findKubeconfig(
  { file, context }: KubeconfigChoice,
  env: Environment,
): Management['kubeconfig'] | undefined {
  if (file) return { file: resolve(file), context };
  const listed = env['KUBECONFIG'] ? env['KUBECONFIG'].split(delimiter) : [join(homeOf(env), '.kube', 'config')];
  const files = listed.filter(existsSync).map((path) => ({ path: resolve(path), value: peek(path) }));
  const wanted = context ?? files.map(({ value }) => String(at(value, 'current-context') ?? '')).find(Boolean);
  const chosen = files.find(({ value }) => listAt(value, 'contexts').some((each) => at(each, 'name') === wanted));
  const path = (chosen ?? files[0])?.path;
  return path === undefined ? undefined : { file: path, context: wanted };
}

/** Fails at once if the cluster does not answer. */
export async function withManagement<T>(
  choice: KubeconfigChoice,
  { env, signal }: Surroundings,
  work: (management: Management) => Promise<T>,
): Promise<T> {
  const kubeconfig = findKubeconfig(choice, env);
  if (!kubeconfig) {
    throw new SlipwayError('There is no kubeconfig for the management cluster.', {
      code: 'KUBECONFIG_INVALID',
      fix: 'Give --kubeconfig FILE, or set KUBECONFIG. `slipway kubeconfig NAME` gives that of a cluster of Slipway.',
      badInput: true,
    });
  }
  const connection = await connectionFromKubeconfig(kubeconfig.file, kubeconfig.context);
  const api = new KubeClient(connection);
  try {
    await withTimeout(FIRST_ANSWER_MS, (limited) => api.text('/version', limited), signal).catch((error: unknown) => {
      signal.throwIfAborted();
      if (error instanceof SlipwayError) throw new SlipwayError(error.message, error.finding);
      const fix = 'Check that the server runs and that this computer has a route to it.';
      throw new SlipwayError(`${api.url} cannot be reached: ${messageOf(error)}`, { code: 'API_UNREACHABLE', fix });
    });
    return await work({
      api,
      connection,
      target: { endpoint: api },
      kubeconfig,
      namespace: connection.namespace || 'default',
    });
  } finally {
    api.close();
  }
}
