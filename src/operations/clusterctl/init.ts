import { applyObjects } from '../../addons/apply.ts';
import { referenceTo } from '../../addons/objects.ts';
import { awaitReady } from '../../addons/readiness.ts';
import { findLabelled, SERVING_TYPES } from '../../capi/belongings.ts';
import {
  certManagerObjects,
  ensureCertManager,
  missingCertManager,
  needsCertManager,
} from '../../capi/cert-manager.ts';
import { type Components, isOfCertManager } from '../../capi/components.ts';
import type { Config } from '../../capi/config.ts';
import {
  entryObject,
  type InstalledProvider,
  INVENTORY_DEFINITION,
  listEntries,
  markProven,
} from '../../capi/inventory.ts';
import { CAPI, findKind } from '../../capi/kinds.ts';
import { type KubeconfigChoice, type Management, withManagement } from '../../capi/management.ts';
import { byInstallOrder, CORE, isSame, labelOf, labelsOf, providerSubject } from '../../capi/providers.ts';
import { Repositories } from '../../capi/repository.ts';
import { imagesIn, withoutPlaceholders } from '../../capi/rewrite.ts';
import { selectProviders, type Wish } from '../../capi/selection.ts';
import { asStep } from '../../engine/as-step.ts';
import { runSteps } from '../../engine/run.ts';
import type { Step, Task } from '../../engine/step.ts';
import type { KubeObject } from '../../kube/objects.ts';
import type { Finding } from '../../model/finding.ts';
import type { Check } from '../../model/results.ts';
import type { Context } from '../context.ts';
import { explained, explaining } from '../steps/explain.ts';

export interface InitRequest extends Wish {
  readonly config: Config;
  readonly kubeconfig: KubeconfigChoice;
  /** For each provider to answer. */
  readonly providerTimeoutMs: number;
}

export interface Initialized {
  /** All that the cluster now has. `installed` is false for those that it had before. */
  readonly providers: readonly (InstalledProvider & { readonly installed: boolean })[];
  readonly checks: readonly Check[];
  readonly warnings: readonly Finding[];
  readonly durationMs: number;
}

interface Work {
  readonly fresh: readonly Components[];
  readonly kept: readonly InstalledProvider[];
  /** Absent if nothing needs cert-manager, and empty if the cluster has it. */
  readonly certManager: readonly KubeObject[] | undefined;
  readonly warnings: readonly Finding[];
}

async function survey(context: Context, management: Management, request: InitRequest, { signal }: Task): Promise<Work> {
  const { api } = management;
  const repositories = new Repositories(request.config, { env: context.env, signal });
  const [entries, clusters] = await Promise.all([listEntries(api, signal), findKind(api, `clusters.${CAPI}`, signal)]);
  const contract = clusters?.apiVersion.split('/')[1];
  const { providers: fresh, warnings } = await selectProviders(repositories, request, { entries, contract });
  const wanted = needsCertManager(request.config.certManager, fresh);
  return {
    fresh,
    kept: entries.filter((entry) => entry.proven),
    certManager: wanted ? await missingCertManager(management, repositories, signal) : undefined,
    warnings,
  };
}

async function apply(management: Management, provider: Components, task: Task): Promise<void> {
  const { objects, namespace } = provider;
  const { api } = management;
  const inventory = (await findKind(api, INVENTORY_DEFINITION.metadata.name, task.signal))
    ? []
    : [INVENTORY_DEFINITION];
  // The entry comes first so that `delete` finds whatever a killed run leaves, and the certificates so that they are
  // being issued while the CRDs are applied.
  const early = objects.filter((object) => object.kind === 'Namespace' || isOfCertManager(object));
  await applyObjects(management, [...inventory, entryObject(provider), ...early], namespace, task);
  await applyObjects(management, withoutPlaceholders(objects), namespace, task);
}

function stepsOf(management: Management, request: InitRequest, work: Work, checks: Check[]): Step[] {
  const { api } = management;
  const { fresh, kept, certManager } = work;
  const proving = (provider: InstalledProvider, objects?: readonly KubeObject[]): Step => ({
    id: `prove/${labelOf(provider)}`,
    title: 'waiting for its pods and webhooks',
    subject: providerSubject(provider),
    needs: ['cert-manager', `apply/${labelOf(provider)}`],
    timeoutMs: request.providerTimeoutMs,
    async run(task) {
      const { namespace } = provider;
      const references =
        objects?.map((object) => referenceTo(object, namespace)) ??
        (await findLabelled(api, { types: SERVING_TYPES, labels: labelsOf(provider), namespace }, task.signal));
      checks.push(...(await awaitReady(management, references, task)));
      // Until the core provider is marked, a repeated command still adds the default providers.
      if (objects && !isSame(provider, CORE)) await markProven(api, provider, task.signal);
    },
  });
  const applying = (provider: Components, index: number): Step => ({
    id: `apply/${labelOf(provider)}`,
    title: `installing ${provider.version}`,
    subject: providerSubject(provider),
    needs: ['cert-manager', ...fresh.slice(0, index).map((earlier) => `apply/${labelOf(earlier)}`)],
    timeoutMs: request.providerTimeoutMs,
    run: (task) => apply(management, provider, task),
  });
  const certificates = (objects: readonly KubeObject[]): Step => ({
    id: 'cert-manager',
    title: objects.length > 0 ? 'installing' : 'waiting for its webhook',
    subject: { kind: 'Addon', name: 'cert-manager' },
    timeoutMs: request.config.certManager.timeoutMs,
    run: (task) => ensureCertManager(management, objects, task),
  });
  return [
    ...(certManager ? [certificates(certManager)] : []),
    ...fresh.map(applying),
    ...fresh.map((provider) => proving(provider, provider.objects)),
    ...kept.map((provider) => proving(provider)),
  ];
}

/** Installs Cluster API providers, and returns once the webhooks of every provider answer every API server. */
export function initProviders(context: Context, request: InitRequest): Promise<Initialized> {
  const started = Date.now();
  return withManagement(request.kubeconfig, context, async (management) => {
    const subject = { kind: 'Server', name: management.api.url };
    const work = await asStep(context, { id: 'fetch', title: 'fetching the providers', subject }, (task) =>
      survey(context, management, request, task),
    );
    for (const finding of work.warnings) context.emit({ type: 'finding', finding });
    const checks: Check[] = [];
    const source = { kubeconfig: management.kubeconfig.file, kubeContext: management.kubeconfig.context };
    await explaining(source, context, () =>
      runSteps(stepsOf(management, request, work, checks), explained(source, context)),
    );
    const core = work.fresh.find((provider) => isSame(provider, CORE));
    if (core) await markProven(management.api, core, context.signal);
    const providers = [...work.kept, ...work.fresh].toSorted(byInstallOrder).map((provider) => {
      const { name, type, version, namespace } = provider;
      return { name, type, version, namespace, installed: !work.kept.includes(provider) };
    });
    return { providers, checks, warnings: work.warnings, durationMs: Date.now() - started };
  });
}

/** The images that `init` needs on a cluster that has neither Cluster API nor cert-manager. */
export async function initImages(context: Context, config: Config, wish: Wish): Promise<string[]> {
  const repositories = new Repositories(config, context);
  const { providers } = await selectProviders(repositories, { ...wish, raw: true, validate: false }, { entries: [] });
  const wanted = needsCertManager(config.certManager, providers) && !config.certManager.external;
  return imagesIn([
    ...(wanted ? await certManagerObjects(repositories) : []),
    ...providers.flatMap(({ objects }) => objects),
  ]);
}
