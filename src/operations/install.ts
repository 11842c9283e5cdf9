import { readdir, stat } from 'node:fs/promises';
import { basename, resolve } from 'node:path';
import type { AddonCluster } from '../addons/cluster.ts';
import { namedAddon } from '../addons/collection.ts';
import { deliver } from '../addons/install.ts';
import { KUSTOMIZATIONS } from '../addons/manifests.ts';
import { NAMED } from '../addons/named.ts';
import { addonSubject, subjectOf } from '../addons/objects.ts';
import { checkPlacement } from '../addons/placement.ts';
import { awaitReady } from '../addons/readiness.ts';
import { type AddonSource, isUrl, renderAddon, type Rendering } from '../addons/render.ts';
import { servedTypes } from '../addons/served.ts';
import { toolsFor } from '../addons/tools.ts';
import { validateAddons } from '../addons/validate.ts';
import type { Task } from '../engine/step.ts';
import { KubeClient, statusOf } from '../kube/client.ts';
import { connectionFromKubeconfig } from '../kube/foreign.ts';
import type { Node } from '../kube/objects.ts';
import { isTransient, refuseOnErrors, SlipwayError, usageError } from '../model/error.ts';
import type { Finding, Subject } from '../model/finding.ts';
import type { Check } from '../model/results.ts';
import { defaultSource, hostArchitecture, type ReleaseRequest, resolveVersion } from '../release/index.ts';
import { type ClusterSpec, NAMED_ADDONS } from '../spec/schema.ts';
import { didYouMean } from '../util/suggest.ts';
import { quoted } from '../util/text.ts';
import { addonCluster, rendererFor } from './addons.ts';
import type { Context } from './context.ts';
import type { Source } from './examine.ts';
import { serverOf } from './kubeconfig.ts';
import { inspecting } from './lookup.ts';
import { asStep } from './plan.ts';
import { proofTarget } from './proof.ts';
import { releaseRequest } from './release-request.ts';
import { explained, explaining } from './steps/explain.ts';

const DEFAULT_TIMEOUT_MS = 15 * 60_000;

export interface InstallRequest {
  /** A manifest, a folder, a chart, a URL or a named add-on. */
  readonly source: string;
  /** What relative paths start from. */
  readonly directory: string;
  readonly cluster?: string;
  /** Installs on any cluster, through this file. */
  readonly kubeconfig?: string;
  readonly kubeContext?: string;
  readonly name?: string;
  readonly namespace?: string;
  readonly version?: string;
  readonly repository?: string;
  readonly valuesFiles?: readonly string[];
  readonly set?: readonly string[];
  readonly timeoutMs?: number;
}

export interface Installed {
  readonly name: string;
  /** For a chart: the namespace in which `helm list` shows it. */
  readonly release?: { readonly name: string; readonly namespace: string };
  readonly objects: readonly Subject[];
  /** One for each webhook or aggregated API on each API server. */
  readonly checks: readonly Check[];
  readonly warnings: readonly Finding[];
  readonly durationMs: number;
}

async function kindOf({
  source,
  directory,
  repository,
}: InstallRequest): Promise<'manifest' | 'kustomize' | 'chart' | 'named'> {
  const packaged = /\.(tgz|tar\.gz)(\?.*)?$/i.test(source);
  if (repository !== undefined || source.startsWith('oci://')) return 'chart';
  if (isUrl(source)) return packaged ? 'chart' : 'manifest';
  // A bare name means the same in every folder; ./NAME means the path.
  if (NAMED.has(source)) return 'named';
  const path = resolve(directory, source);
  const found = source === '' ? undefined : await stat(path).catch(() => undefined);
  if (!found) {
    throw new SlipwayError(`${quoted(source)} is not a file, a folder or a named add-on.`, {
      code: 'FILE_NOT_FOUND',
      fix: `${didYouMean(source, NAMED_ADDONS)}Check the path, add --repo for a chart, or name one of: ${NAMED_ADDONS.join(', ')}.`,
      badInput: true,
    });
  }
  if (!found.isDirectory()) return packaged ? 'chart' : 'manifest';
  const files = await readdir(path);
  return files.includes('Chart.yaml')
    ? 'chart'
    : files.some((file) => KUSTOMIZATIONS.includes(file))
      ? 'kustomize'
      : 'manifest';
}

function nameFrom({ source, directory }: InstallRequest): string {
  const last = basename(isUrl(source) ? source.replace(/[?#].*/, '') : resolve(directory, source));
  const bare = last.replace(/\.(ya?ml|json|tgz|tar\.gz)$/i, '').replace(/[:@].*|-v?\d+\.\d+\.\d+.*/, '');
  return (
    bare
      .toLowerCase()
      .replace(/[^a-z0-9]+/g, '-')
      .slice(0, 53)
      .replace(/^-|-$/g, '') || 'addon'
  );
}

async function sourceOf(request: InstallRequest): Promise<AddonSource> {
  const { source, namespace, version, repository, valuesFiles = [], set = [] } = request;
  const kind = await kindOf(request);
  for (const [flag, value, most] of [
    ['name', request.name, 53],
    ['namespace', namespace, 63],
  ] as const) {
    if (value === undefined || (value.length <= most && /^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/.test(value))) continue;
    throw usageError(
      `--${flag} cannot be ${quoted(value)}.`,
      `Use at most ${most} lower-case letters, digits and "-".`,
    );
  }
  if ([source, repository].some((url) => /^[a-z]+:\/\/[^/]*:[^/]*@/i.test(url ?? ''))) {
    throw usageError('The URL has a password in it.', 'Download the file first, and give the path of the copy.');
  }
  if ((kind === 'manifest' || kind === 'kustomize') && (version !== undefined || valuesFiles.length + set.length > 0)) {
    throw usageError(
      `--version, --values and --set are for charts, and ${quoted(source)} is not one.`,
      'Leave them out.',
    );
  }
  if (kind === 'named' && (request.name ?? source) !== source)
    throw usageError('A named add-on has its name already.', 'Leave --name out.');
  const name = request.name ?? nameFrom(request);
  return {
    ...namedAddon(name),
    ...(kind !== 'named' && { [kind]: source }),
    namespace,
    version,
    repository,
    valuesFiles: [...valuesFiles],
    set,
  };
}

interface Site {
  readonly cluster: AddonCluster;
  readonly release: ReleaseRequest;
  readonly spec?: ClusterSpec;
}

async function check(
  context: Context,
  site: Site,
  source: AddonSource,
  directory: string,
  task: Task,
): Promise<Rendering> {
  const api = site.cluster.target.endpoint;
  const { gitVersion } = await api.get<{ gitVersion: string }>('/version', task.signal).catch((error: unknown) => {
    // A cluster that does not answer the first call is not waited for.
    throw error instanceof SlipwayError && isTransient(error) ? new SlipwayError(error.message, error.finding) : error;
  });
  const kubernetes = gitVersion.replace(/^v/, '');
  const [types, nodes] = await Promise.all([
    servedTypes(api, task.signal),
    api.list<Node>('/api/v1/nodes', task.signal).catch((error: unknown) => {
      if (statusOf(error) === 403) return [];
      throw error;
    }),
  ]);
  const renderer = { ...rendererFor(context, site.release, task), directory, kubernetes, types, spec: site.spec };
  const rendering = await renderAddon(source, renderer);
  const planned = nodes.map(({ metadata: { name }, spec }) => ({
    name,
    // Kubernetes' own taints come and go with a node's health.
    taints: (spec?.taints ?? []).filter(({ key }) => !/^node\.(cloudprovider\.)?kubernetes\.io\//.test(key)),
  }));
  // Elsewhere, an autoscaler may yet bring a node that fits.
  const placement = checkPlacement([rendering], planned).map((finding): Finding =>
    site.spec ? finding : { ...finding, severity: 'warning' },
  );
  const findings = [...rendering.findings, ...validateAddons([rendering], kubernetes, types), ...placement];
  refuseOnErrors(findings, { badInput: true });
  return { ...rendering, findings };
}

/** Installs software on a cluster, and returns once it really answers. It does not become part of the cluster's spec. */
export async function install(context: Context, request: InstallRequest): Promise<Installed> {
  const started = Date.now();
  const source = await sourceOf(request);
  const { name } = source;
  const run = async (site: Site, examined: Source): Promise<Installed> => {
    const step = { subject: addonSubject(name), timeoutMs: request.timeoutMs ?? DEFAULT_TIMEOUT_MS };
    const { addon, findings } = await asStep(context, { ...step, id: 'check', title: 'checking' }, (task) =>
      check(context, site, source, request.directory, task),
    );
    for (const finding of findings) context.emit({ type: 'finding', finding });
    const installing = async (task: Task): Promise<Installed> => {
      const objects = await deliver(site.cluster, addon, task);
      const checks = await awaitReady(site.cluster, objects, task);
      const release = addon.chart && { release: { name, namespace: addon.namespace } };
      return {
        name,
        ...release,
        objects: objects.map(subjectOf),
        checks,
        warnings: findings,
        durationMs: Date.now() - started,
      };
    };
    const options = explained(examined, context);
    return explaining(examined, context, () =>
      asStep(options, { ...step, id: 'install', title: 'installing' }, installing),
    );
  };
  if (request.kubeconfig === undefined) {
    return inspecting(context, request.cluster, async (session) => {
      const { record } = session;
      serverOf(record);
      if (record.addons.wanted.some((addon) => addon.name === name)) {
        throw usageError(
          `${name} is an add-on in the spec of "${session.name}".`,
          'Edit the spec and apply it, or choose another --name.',
        );
      }
      const cluster = await addonCluster(session, await proofTarget(session));
      return run(
        { cluster, release: releaseRequest(record, hostArchitecture()), spec: record.cluster.spec },
        { session },
      );
    });
  }
  const kubeconfig = { file: resolve(request.directory, request.kubeconfig), context: request.kubeContext };
  const connection = await connectionFromKubeconfig(kubeconfig.file, kubeconfig.context);
  const from = defaultSource(true, context.env);
  const release = {
    source: from,
    version: resolveVersion(from, undefined),
    architecture: hostArchitecture(),
    nodeBase: false,
  };
  const endpoint = new KubeClient(connection);
  try {
    return await run(
      {
        cluster: { target: { endpoint }, connection, kubeconfig, tools: toolsFor(context, release) },
        release,
      },
      { kubeconfig: kubeconfig.file, kubeContext: kubeconfig.context },
    );
  } finally {
    endpoint.close();
  }
}
