import { groupOf } from '../../addons/kinds.ts';
import { at, listAt, mapAt } from '../../addons/objects.ts';
import type { Task } from '../../engine/step.ts';
import { selects } from '../../kube/selector.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { Named } from '../../kube/objects.ts';
import { checkWebhooks, type HookOwner, PROOF_LABEL } from '../../kube/proof/index.ts';
import type { Finding } from '../../model/finding.ts';
import { few } from '../../util/words.ts';
import { definitionName } from '../kinds.ts';
import { CLUSTERCTL, PROVIDER_LABEL } from '../providers.ts';
import type { Item } from './graph.ts';

const PATIENCE_MS = 4000;
/** Providers allow their webhooks up to 30 s, and a path that drops packets would use all of it. */
const ANSWER_SECONDS = 6;

const names = (list: unknown[], wanted: string): boolean =>
  list.some((each) => each === wanted || String(each).split('/')[0] === '*');

function reviews(webhook: unknown, { kind, object }: Item, namespace: Named | undefined): boolean {
  const covered = listAt(webhook, 'rules').some(
    (rule) =>
      names(listAt(rule, 'apiGroups'), groupOf(kind.apiVersion)) && names(listAt(rule, 'resources'), kind.plural),
  );
  return (
    covered &&
    selects(mapAt(webhook, 'objectSelector'), object.metadata.labels) &&
    (!namespace || selects(mapAt(webhook, 'namespaceSelector'), namespace.metadata.labels))
  );
}

/** Those of the providers, and anyone's that could refuse one of the objects. */
async function ownersInTheWay(api: KubeClient, items: readonly Item[], signal: AbortSignal): Promise<Set<string>> {
  const namespaces = new Map<string | undefined, Named>();
  for (const name of new Set(items.flatMap(({ object }) => object.metadata.namespace ?? []))) {
    const live = await api.find<Named>(`/api/v1/namespaces/${name}`, signal);
    namespaces.set(name, live ?? { metadata: { name, labels: { 'kubernetes.io/metadata.name': name } } });
  }
  const blocks = (webhook: unknown): boolean =>
    at(webhook, 'failurePolicy') !== 'Ignore' &&
    items.some((item) => reviews(webhook, item, namespaces.get(item.object.metadata.namespace)));
  const owners = new Set(items.map(({ kind }) => `CustomResourceDefinition/${definitionName(kind)}`));
  for (const kind of ['MutatingWebhookConfiguration', 'ValidatingWebhookConfiguration']) {
    const path = `/apis/admissionregistration.k8s.io/v1/${kind.toLowerCase()}s?labelSelector=!${PROOF_LABEL}`;
    for (const each of await api.list<Named>(path, signal)) {
      const { name, labels = {} } = each.metadata;
      if ((CLUSTERCTL in labels && PROVIDER_LABEL in labels) || listAt(each, 'webhooks').some(blocks))
        owners.add(`${kind}/${name}`);
    }
  }
  return owners;
}

/** Has every API server call the webhooks that the move depends on. One finding for each hop that is broken. */
export async function proveWebhooks(
  api: KubeClient,
  side: 'source' | 'target',
  items: readonly Item[],
  task: Task,
): Promise<Finding[]> {
  const owners = await ownersInTheWay(api, items, task.signal);
  const filter = ({ kind, name }: HookOwner): boolean => owners.has(`${kind}/${name}`);
  const checks = await checkWebhooks(
    { endpoint: api },
    { patienceMs: PATIENCE_MS, answerSeconds: ANSWER_SECONDS, filter },
    task,
  );
  const silent = checks.filter(({ status }) => status === 'failed' || status === 'unknown');
  const hopOf = (detail: string): string | undefined => detail.split(': ')[0];
  const firsts = silent.filter(
    (check, index) => silent.findIndex(({ detail }) => hopOf(detail) === hopOf(check.detail)) === index,
  );
  return firsts.map(({ status, detail }) => ({
    code: 'WEBHOOK_UNREACHABLE',
    severity: 'error',
    subject: { kind: 'Server', name: api.url },
    message: `A webhook of the ${side} ${status === 'failed' ? 'does not answer' : 'could not be tried'}: ${detail}`,
    evidence: [
      {
        source: 'checks',
        text: few(silent.filter((other) => hopOf(other.detail) === hopOf(detail)).map(({ name }) => name)),
      },
    ],
    fix: `Mend that hop, then repeat the command. \`slipway doctor --probe\` with the ${side}'s --kubeconfig looks for the cause.`,
  }));
}
