import type { KubeObject } from '../kube/objects.ts';
import { groupOf, isBuiltIn } from './kinds.ts';
import { at, isDefinition, listAt } from './objects.ts';
import { podSpecPath } from './workloads.ts';

/** An add-on's objects in the order to apply them. */
export interface Stages {
  readonly foundations: KubeObject[];
  /** Accounts, rights and settings, without which pods would be refused or would crash. */
  readonly support: KubeObject[];
  readonly workloads: KubeObject[];
  /** Webhook configurations and aggregated APIs. */
  readonly hooks: KubeObject[];
  /** Custom resources that those hooks review or serve. */
  readonly hooked: KubeObject[];
  /** A hook could refuse the pods that are to answer it, so these must exist first. */
  readonly podsBeforeHooks: boolean;
}

const isHook = (object: KubeObject): boolean =>
  isBuiltIn(object) && /WebhookConfiguration$|^APIService$/.test(object.kind);

export function stagesOf(objects: readonly KubeObject[]): Stages {
  const hooks = objects.filter(isHook);
  const webhooks = hooks.flatMap((hook) => listAt(hook, 'webhooks'));
  const converting = objects.filter((each) => isDefinition(each) && at(each, 'spec', 'conversion', 'webhook'));
  const groups = new Set([
    ...webhooks.flatMap((webhook) => listAt(webhook, 'rules')).flatMap((rule) => listAt(rule, 'apiGroups')),
    ...[...hooks, ...converting].map((each) => at(each, 'spec', 'group')),
  ]);
  const stageOf = (object: KubeObject): string => {
    if (isHook(object)) return 'hooks';
    if (!isBuiltIn(object)) return groups.has(groupOf(object.apiVersion)) ? 'hooked' : 'workloads';
    if (object.kind === 'Namespace' || isDefinition(object)) return 'foundations';
    return podSpecPath(object) ? 'workloads' : 'support';
  };
  const [foundations = [], support = [], workloads = [], hooked = []] = [
    'foundations',
    'support',
    'workloads',
    'hooked',
  ].map((stage) => objects.filter((object) => stageOf(object) === stage));
  const podsBeforeHooks = webhooks
    .filter((webhook) => at(webhook, 'failurePolicy') !== 'Ignore')
    .flatMap((webhook) => listAt(webhook, 'rules'))
    .filter((rule) => listAt(rule, 'apiGroups').some((group) => group === '' || group === 'apps' || group === '*'))
    .some((rule) => listAt(rule, 'resources').some((resource) => /^(\*|pods|replicasets)/.test(String(resource))));
  return { foundations, support, workloads, hooks, hooked, podsBeforeHooks };
}

/** Whether a workload's controller has got its first new pod past admission. */
export function hasPods(live: KubeObject): boolean {
  const [spec, status] = [
    (field: string): unknown => at(live, 'spec', field),
    (field: string): unknown => at(live, 'status', field),
  ];
  if (live.kind === 'Job')
    return Boolean(spec('suspend') || status('active') || status('succeeded') || status('failed'));
  if (!['Deployment', 'StatefulSet', 'DaemonSet', 'ReplicaSet'].includes(live.kind)) return true;
  if (status('observedGeneration') !== live.metadata.generation) return false;
  return (
    (spec('replicas') ?? status('desiredNumberScheduled')) === 0 ||
    Boolean(status('replicas') ?? status('currentNumberScheduled'))
  );
}
