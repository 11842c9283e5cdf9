import type { Taint } from '../../kube/objects.ts';
import { selects } from '../../kube/selector.ts';
import { few } from '../../util/words.ts';
import type { ApiNode } from '../snapshot.ts';
import { API, type Fault, type Part, quote } from './fault.ts';
import { type Patient, podFault } from './pod-fault.ts';
import { conditionIn, type View } from './view.ts';
import { pairs, saying, unique } from './words.ts';

interface Obstacles {
  readonly taints: readonly string[];
  readonly parts: readonly Part[];
  readonly candidates: number;
}

/** Taints that follow from a node's state, which is the fault of that node. */
const OF_STATE = /^node\.(kubernetes\.io\/|cloudprovider\.kubernetes\.io\/|cilium\.io\/)/;

const describeTaint = ({ key, value, effect }: Taint): string => `${key}${value ? `=${value}` : ''}:${effect}`;

function obstaclesOf({ view, pod }: Patient): Obstacles {
  const { tolerations = [], nodeSelector } = pod.spec;
  const repels = ({ key, value = '', effect }: Taint): boolean =>
    effect !== 'PreferNoSchedule' &&
    !tolerations.some(
      (each) =>
        (each.effect || effect) === effect &&
        (each.key || key) === key &&
        (each.operator === 'Exists' || (each.value ?? '') === value),
    );
  const taints = new Set<string>();
  const parts: Part[] = [];
  let candidates = 0;
  for (const node of view.nodes.values()) {
    if (nodeSelector && !selects({ matchLabels: nodeSelector }, node.metadata.labels)) continue;
    candidates++;
    const against = node.spec?.taints?.filter(repels) ?? [];
    const chosen = against.filter(({ key }) => !OF_STATE.test(key));
    if (taints.size < 10) for (const taint of chosen) taints.add(describeTaint(taint));
    if (chosen.length === 0 && against.length > 0 && parts.length < 10) parts.push(...stateOf(node));
  }
  return { taints: [...taints], parts, candidates };
}

const stateOf = ({ metadata: { name } }: ApiNode): Part[] => [`room/${name}`, `cordon/${name}`, `agent/${name}`];

function unattended(sick: Patient): Fault {
  const { pod, name, home, age } = sick;
  const scheduler = pod.spec.schedulerName ?? 'default-scheduler';
  const own = scheduler !== 'default-scheduler';
  return podFault(sick, 'POD_UNSCHEDULABLE', {
    summary: own
      ? `${name} waits for the scheduler ${scheduler}, which has not looked at it.`
      : `No scheduler has looked at the pods of ${name}.`,
    confidence: own ? 'high' : 'medium',
    evidence: [quote(`Pod ${pod.metadata.name}`, `Pending with no node and no word from ${scheduler}`)],
    fix: own
      ? `Run that scheduler, or remove schedulerName from ${home}.`
      : 'Read the log of kube-scheduler on each control plane.',
    needs: own ? [] : ['lease/kube-scheduler', 'component/*/kube-scheduler', ...API],
    suspect: age < 10,
  });
}

/** The scheduler lists every reason of every node. The one for nodes that were never meant for this pod goes last. */
function reasonsIn(message: string): string {
  const reasons = message
    .replace(/^0\/\d+ nodes are available: |\.? (no new claims|preemption: ).*$/gs, '')
    .split(/, (?=\d+ )/);
  const telling = reasons.filter((reason) => !/untolerated taint/.test(reason));
  return (telling.length > 0 ? telling : reasons).join(', ');
}

export function schedulingFault(sick: Patient): Fault | undefined {
  const { view, pod, name, home, age } = sick;
  const condition = conditionIn(pod, 'PodScheduled');
  if (condition?.reason === 'SchedulingGated') return undefined;
  if (condition?.status !== 'False') return unattended(sick);
  const message = condition.message ?? '';
  const asked = JSON.stringify([pod.spec.nodeSelector, pod.spec.tolerations]);
  const obstacles = view.once(`obstacles ${asked}`, () => obstaclesOf(sick));

  const reasons = reasonsIn(message);
  const named = unique([
    ...obstacles.taints,
    ...[...message.matchAll(/untolerated taint \{([^}]+?):? ?\}/g)].flatMap(([, taint]) =>
      view.api.nodes ? [] : (taint ?? []),
    ),
  ]);
  const onlyTaints =
    reasons.split(/, (?=\d+ )/).every((reason) => /untolerated taint/.test(reason)) && named.length > 0;
  const selector =
    pod.spec.nodeSelector && view.api.nodes && obstacles.candidates === 0 ? pairs(pod.spec.nodeSelector) : undefined;
  const requests = /Insufficient/.test(reasons)
    ? pod.spec.containers
        .map(({ resources }) => pairs(resources?.requests))
        .filter(Boolean)
        .join('; ')
    : '';
  const claims = (pod.spec.volumes ?? []).flatMap(({ persistentVolumeClaim: claim }) =>
    claim ? [`claim/${pod.metadata.namespace}/${claim.claimName}` as const] : [],
  );
  const [why, fix] = selector
    ? [`no node has the labels ${selector}`, `Label a node, or correct the nodeSelector of ${home}.`]
    : onlyTaints
      ? [
          `it does not tolerate the ${named.length > 1 ? 'taints' : 'taint'} ${few(named)}`,
          `Add a worker without that taint, remove the taint, or give ${home} the toleration.`,
        ]
      : [
          reasons,
          requests ? `Lower the requests of ${home}, or add nodes.` : `Relax what ${home} asks for, or provide it.`,
        ];
  return podFault(sick, 'POD_UNSCHEDULABLE', {
    summary: `${name} fits on no node${saying(why)}`,
    evidence: [quote('scheduler', message), quote('requests', requests), quote('taints', named.join(', '))],
    fix,
    needs: [
      ...claims,
      ...(selector || /persistentvolumeclaim/i.test(message) ? [] : obstacles.parts),
      ...(view.nodes.size === 0 ? ['registration/*' as const] : []),
    ],
    // In a rollout, a new pod may wait a moment for the room of the one that it replaces.
    suspect:
      age < 5 ||
      (age < 60 && isBeingReplaced(view, sick)) ||
      (age < 600 && /Insufficient|Too many pods/.test(reasons) && mayGrow(view)),
  });
}

/** An autoscaler takes minutes to add a node. That of a managed cluster cannot be seen. */
const mayGrow = (view: View): boolean =>
  view.once(
    'autoscaler',
    () =>
      !!view.api.deployments?.some(({ metadata }) => /cluster-autoscaler|karpenter/.test(metadata.name)) ||
      /-(gke|eks)[.-]/.test(view.api.version ?? '') ||
      !!view.api.nodes?.some(({ metadata }) => metadata.labels?.['kubernetes.azure.com/cluster']),
  );

const isBeingReplaced = (view: View, { owner }: Patient): boolean =>
  view
    .podsOf(owner)
    .slice(0, 50)
    .some(({ metadata }) => metadata.deletionTimestamp);
