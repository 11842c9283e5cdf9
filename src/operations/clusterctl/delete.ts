import { lookAt, REQUESTS_AT_ONCE } from '../../addons/cluster.ts';
import { typeOf } from '../../addons/kinds.ts';
import { isDefinition, stubOf, subjectOf } from '../../addons/objects.ts';
import { POLL_MS } from '../../addons/readiness.ts';
import type { Reference } from '../../addons/stored.ts';
import { BUILT_IN_TYPES, findLabelled } from '../../capi/belongings.ts';
import { type Entry, entryObject, type InstalledProvider, listEntries } from '../../capi/inventory.ts';
import { customKinds, type Kind, listObjects } from '../../capi/kinds.ts';
import { type KubeconfigChoice, withManagement } from '../../capi/management.ts';
import { byInstallOrder, CLUSTERCTL, isSame, labelOf, labelsOf, PROVIDER_LABEL } from '../../capi/providers.ts';
import { type ProviderChoice, providerSubject } from '../../capi/providers.ts';
import { choicesIn, type ProviderFlags } from '../../capi/selection.ts';
import { asStep } from '../../engine/as-step.ts';
import type { Task } from '../../engine/step.ts';
import { waitUntil } from '../../engine/wait.ts';
import type { KubeClient } from '../../kube/client.ts';
import { refuseOnErrors } from '../../model/error.ts';
import { describeSubject, type Finding } from '../../model/finding.ts';
import { mapLimit } from '../../util/concurrency.ts';
import { few } from '../../util/words.ts';
import type { Context } from '../context.ts';

export interface DeleteRequest {
  readonly kubeconfig: KubeconfigChoice;
  readonly providers: ProviderFlags | 'all';
  readonly includeCrd?: boolean | undefined;
  readonly includeNamespace?: boolean | undefined;
}

const refusal = (provider: ProviderChoice, code: Uppercase<string>, message: string, fix: string): Finding => ({
  code,
  severity: 'error',
  subject: providerSubject(provider),
  message,
  fix,
});

const isOwnKind = (kind: Kind, provider: Entry): boolean => kind.labels[PROVIDER_LABEL] === labelOf(provider);

function checkChoice(choice: ProviderChoice, entries: readonly Entry[], others: boolean): Finding[] {
  const entry = entries.find((each) => isSame(each, choice));
  if (entry && (choice.version ?? entry.version) === entry.version) return [];
  const message = `${labelOf(choice)} is ${entry ? `at ${entry.version}, not ${choice.version}` : 'not installed'}.`;
  const finding = refusal(
    choice,
    'PROVIDER_NOT_INSTALLED',
    message,
    '`kubectl get providers -A` lists what is installed.',
  );
  // The same command may have been cut short after it had deleted this one.
  return [{ ...finding, severity: !entry && others ? 'warning' : 'error' }];
}

function checkNamespace(provider: Entry, staying: readonly Entry[]): Finding[] {
  const { namespace } = provider;
  const other = staying.find((entry) => entry.namespace === namespace);
  if (!other && namespace !== 'default' && !namespace.startsWith('kube-')) return [];
  const message = `The namespace ${namespace} of ${labelOf(provider)} ${other ? `also holds ${labelOf(other)}` : "is Kubernetes' own"}.`;
  return [refusal(provider, 'PROVIDER_IN_USE', message, 'Leave --include-namespace out.')];
}

async function checkUnused(
  api: KubeClient,
  provider: Entry,
  kinds: readonly Kind[],
  signal: AbortSignal,
): Promise<Finding[]> {
  const lists = await mapLimit(
    kinds.filter((kind) => isOwnKind(kind, provider)),
    REQUESTS_AT_ONCE,
    (kind) => listObjects(api, kind, signal),
  );
  const names = lists.flat().map(({ kind, metadata }) => describeSubject({ ...metadata, kind }));
  if (names.length === 0) return [];
  const message = `The CRDs of ${labelOf(provider)} still have objects: ${few(names)}.`;
  return [refusal(provider, 'PROVIDER_IN_USE', message, 'Delete or move them first, or leave --include-crd out.')];
}

async function removeAll(api: KubeClient, references: readonly Reference[], task: Task): Promise<void> {
  const { signal } = task;
  await mapLimit(references, REQUESTS_AT_ONCE, async (reference) =>
    api.delete(await api.pathOf(stubOf(reference), signal), signal),
  );
  let left = references;
  const lingering = async (): Promise<string | undefined> => {
    left = (await lookAt(api, left, signal)).filter(({ live }) => live).map(({ reference }) => reference);
    return left.length > 0 ? `still there: ${few(left.map((each) => describeSubject(subjectOf(each))))}` : undefined;
  };
  await waitUntil(task, lingering, POLL_MS);
}

async function remove(
  api: KubeClient,
  provider: Entry,
  kinds: readonly Kind[],
  request: DeleteRequest,
  task: Task,
): Promise<void> {
  // Objects of a provider's own kinds are the user's clusters, whatever their labels.
  const others = kinds.filter(
    (kind) => kind.namespaced && !kind.labels[PROVIDER_LABEL] && !kind.apiVersion.startsWith(CLUSTERCTL),
  );
  const types = [...BUILT_IN_TYPES, ...others.map(typeOf)];
  const found = await findLabelled(
    api,
    { types, labels: labelsOf(provider), namespace: provider.namespace },
    task.signal,
  );
  const doomed = found.filter((each) => each.kind !== 'Namespace' && (request.includeCrd || !isDefinition(each)));
  // A webhook whose pod is gone would refuse the deletions that follow.
  const isHook = ({ kind }: Reference): boolean => kind.endsWith('WebhookConfiguration');
  await removeAll(api, doomed.filter(isHook), task);
  await removeAll(
    api,
    doomed.filter((each) => !isHook(each)),
    task,
  );
}

/** Removes providers. The clusters that they made go on running, unmanaged. */
export function deleteProviders(context: Context, request: DeleteRequest): Promise<{ deleted: InstalledProvider[] }> {
  const { signal } = context;
  const choices = request.providers === 'all' ? undefined : choicesIn(request.providers);
  return withManagement(request.kubeconfig, context, async ({ api }) => {
    const [entries, kinds] = await Promise.all([listEntries(api, signal), customKinds(api, signal)]);
    const chosen = entries.filter((entry) => choices?.some((choice) => isSame(choice, entry)) ?? true);
    const staying = entries.filter((entry) => !chosen.includes(entry));
    const findings = choices?.flatMap((choice) => checkChoice(choice, entries, chosen.length > 0)) ?? [];
    for (const provider of chosen) {
      if (request.includeNamespace) findings.push(...checkNamespace(provider, staying));
      if (request.includeCrd) findings.push(...(await checkUnused(api, provider, kinds, signal)));
    }
    refuseOnErrors(findings);
    for (const finding of findings) context.emit({ type: 'finding', finding });
    const order = chosen.toSorted(byInstallOrder).toReversed();
    for (const [index, provider] of order.entries()) {
      const { namespace } = provider;
      const lastInNamespace = order.findLastIndex((other) => other.namespace === namespace) === index;
      const step = { id: `delete/${labelOf(provider)}`, title: 'deleting', subject: providerSubject(provider) };
      await asStep(context, step, async (task) => {
        await remove(api, provider, kinds, request, task);
        // The entry goes last, so that a command that was cut short can be repeated.
        const { apiVersion, kind, metadata } = entryObject(provider);
        const home = { apiVersion: 'v1', kind: 'Namespace', name: namespace };
        await removeAll(
          api,
          [request.includeNamespace && lastInNamespace ? home : { apiVersion, kind, name: metadata.name, namespace }],
          task,
        );
      });
    }
    return { deleted: order.map(({ proven: _proven, ...provider }) => provider) };
  });
}
