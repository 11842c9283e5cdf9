import semver from 'semver';
import type { SourceFile } from '../addons/manifests.ts';
import { at } from '../addons/objects.ts';
import { connectionFromKubeconfig } from '../kube/foreign.ts';
import type { KubeObject } from '../kube/objects.ts';
import { codeOf, refuseOnErrors, SlipwayError, usageError } from '../model/error.ts';
import { type Lookup, type Variable, variablesOf } from '../template/substitute.ts';
import { decodeText, quoted } from '../util/text.ts';
import type { Config } from './config.ts';
import { listEntries } from './inventory.ts';
import { CAPI, classOf, collectionOf, findKind, isCapi } from './kinds.ts';
import { findKubeconfig, type KubeconfigChoice, withManagement } from './management.ts';
import { fillObjects } from './manifest.ts';
import { checkNamespace, isSame, parseChoice, type ProviderChoice } from './providers.ts';
import { type ProviderRelease, resolveRelease } from './releases.ts';
import { Repositories } from './repository.ts';
import { inNamespace } from './rewrite.ts';
import type { Surroundings } from './web.ts';

export interface TemplateRequest {
  readonly config: Config;
  readonly kubeconfig: KubeconfigChoice;
  readonly name: string;
  readonly namespace?: string | undefined;
  readonly kubernetesVersion?: string | undefined;
  readonly controlPlaneCount?: string | undefined;
  readonly workerCount?: string | undefined;
  readonly infrastructure?: string | undefined;
  readonly flavor?: string | undefined;
  /** A path or URL, or what was read from standard input. */
  readonly from?: string | SourceFile | undefined;
  readonly configMap?: Readonly<Partial<Record<'name' | 'namespace' | 'key', string>>> | undefined;
}

const FILE_WORD = /^\w[\w.-]*$/;
const DNS_NAME = /^(?=.{1,253}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/;

/** One `generate cluster`. It asks the management cluster only for what the command line leaves open. */
export class ClusterTemplate {
  readonly #request: TemplateRequest;
  readonly #surroundings: Surroundings;
  readonly #repositories: Repositories;

  constructor(request: TemplateRequest, surroundings: Surroundings) {
    const { name, from, configMap, infrastructure, flavor, kubernetesVersion } = request;
    if ([from, configMap, infrastructure || flavor].filter(Boolean).length > 1) {
      throw usageError(
        '--from, --from-config-map and --infrastructure or --flavor each name a template.',
        'Give only one.',
      );
    }
    if (!DNS_NAME.test(name))
      throw usageError(`A cluster cannot be called ${quoted(name)}.`, 'Use lower-case letters, digits, "-" and ".".');
    if (flavor && !FILE_WORD.test(flavor))
      throw usageError(`--flavor cannot be ${quoted(flavor)}.`, 'Give the FLAVOR of a cluster-template-FLAVOR.yaml.');
    if (kubernetesVersion && !semver.valid(kubernetesVersion)) {
      throw usageError(
        `--kubernetes-version cannot be ${quoted(kubernetesVersion)}.`,
        'Give all three numbers, as in v1.34.1.',
      );
    }
    this.#request = request;
    this.#surroundings = surroundings;
    this.#repositories = new Repositories(request.config, surroundings);
  }

  /** `fallback` is also set for those that the command itself gives a value. */
  async variables(): Promise<Variable[]> {
    const own = await this.#ownValues();
    const { file, bytes } = (await this.#source()).template;
    return variablesOf(decodeText(bytes, file), file).map((variable) => {
      const { name, fallback } = variable;
      const shown =
        own.get(name) ?? (fallback === undefined || fallback.startsWith('"') ? fallback : JSON.stringify(fallback));
      return { ...variable, ...(shown !== undefined && { fallback: shown }) };
    });
  }

  /** The template's objects, after those of any ClusterClass that the management cluster lacks. */
  async objects(): Promise<KubeObject[]> {
    const own = await this.#ownValues();
    const lookup: Lookup = (name) => own.get(name.toUpperCase()) ?? this.#request.config.variable(name);
    const { template, release } = await this.#source();
    const { objects: filled, findings } = fillObjects(template, lookup);
    const objects = inNamespace(filled, own.get('NAMESPACE') ?? '');
    const classes: KubeObject[] = [];
    for (const { name, namespace } of objects.flatMap((object) => classOf(object) ?? [])) {
      const isIt = (object: KubeObject): boolean => isCapi(object, 'ClusterClass') && object.metadata.name === name;
      if (
        !release ||
        !FILE_WORD.test(name) ||
        [...objects, ...classes].some(isIt) ||
        (await this.#hasClass(name, namespace))
      )
        continue;
      const fix = `Create the ClusterClass ${name} in the namespace ${namespace} first, or choose another --flavor.`;
      const definition = fillObjects(
        await this.#repositories.get(release.repository, release.version, `clusterclass-${name}.yaml`, fix),
        lookup,
      );
      findings.push(
        ...definition.findings.filter(({ message }) => !findings.some((other) => other.message === message)),
      );
      classes.push(...inNamespace(definition.objects, namespace));
    }
    refuseOnErrors(findings, { badInput: true });
    return [...classes, ...objects];
  }

  async #ownValues(): Promise<Map<string, string>> {
    const { config, name, namespace, kubernetesVersion, controlPlaneCount, workerCount } = this.#request;
    const count = (variable: string, flag: string | undefined, least: number): [string, string] => {
      const value = flag ?? config.variable(variable) ?? String(least);
      if (/^\+?\d{1,15}$/.test(value) && Number(value) >= least) return [variable, String(Number(value))];
      const what = flag === undefined ? variable : `--${variable.toLowerCase().replaceAll('_', '-')}`;
      throw usageError(`${what} cannot be ${quoted(value)}.`, `Give a whole number, ${least} or more.`);
    };
    const version = kubernetesVersion || config.variable('KUBERNETES_VERSION');
    return new Map([
      ['CLUSTER_NAME', name],
      count('CONTROL_PLANE_MACHINE_COUNT', controlPlaneCount, 1),
      count('WORKER_MACHINE_COUNT', workerCount, 0),
      ['NAMESPACE', checkNamespace(namespace || (await this.#currentNamespace()))],
      ...(version === undefined ? [] : [['KUBERNETES_VERSION', version] as const]),
    ]);
  }

  get #kubeconfig(): ReturnType<typeof findKubeconfig> {
    return findKubeconfig(this.#request.kubeconfig, this.#surroundings.env);
  }

  async #currentNamespace(): Promise<string> {
    const found = this.#kubeconfig;
    // kubectl leaves a file with no current context behind when the last cluster is deleted.
    if (!found || (!found.context && !this.#request.kubeconfig.file)) return 'default';
    return (await connectionFromKubeconfig(found.file, found.context)).namespace || 'default';
  }

  async #source(): Promise<{ template: SourceFile; release?: ProviderRelease }> {
    const { from, configMap, flavor } = this.#request;
    if (from) return { template: typeof from === 'string' ? await this.#repositories.read(from) : from };
    if (configMap) return { template: await this.#fromConfigMap(configMap) };
    const release = await resolveRelease(this.#repositories, await this.#provider());
    const file = `cluster-template${flavor ? `-${flavor}` : ''}.yaml`;
    const fix = "Check the version and --flavor against the files of the provider's release.";
    return { release, template: await this.#repositories.get(release.repository, release.version, file, fix) };
  }

  #fromConfigMap({
    name,
    namespace,
    key = 'template',
  }: NonNullable<TemplateRequest['configMap']>): Promise<SourceFile> {
    if (!name) throw usageError('No ConfigMap is named.', 'Add --from-config-map NAME.');
    return withManagement(this.#request.kubeconfig, this.#surroundings, async ({ api, namespace: current }) => {
      const metadata = { name, namespace: namespace || current };
      const { signal } = this.#surroundings;
      const found = await api.find(await api.pathOf({ apiVersion: 'v1', kind: 'ConfigMap', metadata }, signal), signal);
      const [file, bytes] = [`ConfigMap ${metadata.namespace}/${name}`, at(found, 'data', key)];
      if (typeof bytes === 'string') return { file, bytes };
      throw new SlipwayError(`The ${file} ${found ? `has no key ${quoted(key)}` : 'does not exist'}.`, {
        code: 'FILE_NOT_FOUND',
        fix: 'Check --from-config-map, --from-config-map-namespace and --from-config-map-key.',
        badInput: true,
      });
    });
  }

  /** Whatever the flag leaves open comes from the inventory, so that the template fits what is installed. */
  async #provider(): Promise<ProviderChoice> {
    const { infrastructure, kubeconfig } = this.#request;
    const named = infrastructure ? parseChoice(infrastructure, 'InfrastructureProvider') : undefined;
    if (named && (infrastructure?.includes(':') || !this.#kubeconfig)) return named;
    const entries = await withManagement(kubeconfig, this.#surroundings, ({ api }) =>
      listEntries(api, this.#surroundings.signal),
    ).catch((error: unknown) => {
      if (!/^(API|KUBECONFIG)_/.test(codeOf(error) ?? '') || !(error instanceof SlipwayError)) throw error;
      const fix = `${error.finding.fix} Or do without the cluster: --infrastructure NAME:VERSION.`;
      throw new SlipwayError(error.message, { ...error.finding, fix, badInput: error.badInput });
    });
    const installed = entries.filter((entry) =>
      named ? isSame(entry, named) : entry.type === 'InfrastructureProvider',
    );
    const chosen = installed.length === 1 ? installed[0] : named;
    if (chosen) return chosen;
    const has = installed.length > 0 ? `several: ${installed.map(({ name }) => name).join(', ')}` : 'none';
    throw usageError(
      `No infrastructure provider is named, and the management cluster has ${has}.`,
      'Add --infrastructure NAME.',
    );
  }

  /** False too when there is no management cluster to ask. */
  #hasClass(name: string, namespace: string): Promise<boolean> {
    const { signal } = this.#surroundings;
    return withManagement(this.#request.kubeconfig, this.#surroundings, async ({ api }) => {
      const kind = await findKind(api, `clusterclasses.${CAPI}`, signal);
      return Boolean(kind && (await api.find(`${collectionOf(kind, namespace)}/${name}`, signal)));
    }).catch((error: unknown) => {
      if (codeOf(error) === 'KUBECONFIG_INVALID' || codeOf(error) === 'API_UNREACHABLE') return false;
      throw error;
    });
  }
}
