import { describeSubject, type Finding, machineSubject } from '../../model/finding.ts';
import { type Budget, budgetSubject, covers, describeBudget, fullName, type Obstacle, obstacleTo } from '../budgets.ts';
import type { KubeClient } from '../client.ts';
import { isCordonedBySlipway, mustLeave } from '../drain.ts';
import { controllerOf, isPodReady, type Node, type Pod, tolerates } from '../objects.ts';
import { selects } from '../selector.ts';

const MOST_PODS_NAMED = 10;

export interface Workloads {
  readonly nodes: readonly Node[];
  readonly pods: readonly Pod[];
  readonly budgets: readonly Budget[];
}

export interface DrainPlan {
  /** Machines are added before the drains, so evicted pods may find room that is not there yet. */
  readonly newNodes?: boolean;
}

/** Errs towards yes: affinity and free resources are not weighed, nor the taints that come and go with a node's state. */
function mightTake(node: Node, pod: Pod): boolean {
  const lasting = (node.spec?.taints ?? []).filter(
    ({ key, effect }) => effect !== 'PreferNoSchedule' && !key.startsWith('node.kubernetes.io/'),
  );
  return (
    (!node.spec?.unschedulable || isCordonedBySlipway(node)) &&
    selects({ matchLabels: pod.spec.nodeSelector }, node.metadata.labels) &&
    lasting.every((taint) => pod.spec.tolerations?.some((each) => tolerates(each, taint)))
  );
}

/** A budget with slack still stops a drain half-way if the evicted pods can start nowhere else. */
function lackOfRoom(pod: Pod, { nodes, pods, budgets }: Workloads): Obstacle | undefined {
  const { nodeName } = pod.spec;
  const budget = budgets.find((each) => covers(each, pod));
  if (!budget?.status || !isPodReady(pod)) return undefined;
  if (nodes.some((node) => node.metadata.name !== nodeName && mightTake(node, pod))) return undefined;
  const elsewhere = pods.filter((each) => each.spec.nodeName !== nodeName && covers(budget, each) && isPodReady(each));
  if (elsewhere.length >= budget.status.desiredHealthy) return undefined;
  return {
    budget: budgetSubject(budget),
    reason: `the pod ${fullName(pod)} is held by ${describeBudget(budget)}: no other node can take its pods`,
    lasting: true,
    fix: 'Add a node that they can run on, or loosen or remove the budget.',
  };
}

function checkBudgets(leaving: readonly Pod[], workloads: Workloads, { newNodes }: DrainPlan): Finding[] {
  const findings = new Map<string, Finding>();
  for (const pod of leaving) {
    const now = obstacleTo(pod, workloads.budgets, workloads.pods);
    const obstacle = now?.lasting || newNodes ? now : (lackOfRoom(pod, workloads) ?? now);
    if (!obstacle) continue;
    const { budget: subject, lasting, reason, fix } = obstacle;
    if (findings.get(describeSubject(subject))?.severity === 'error') continue;
    findings.set(describeSubject(subject), {
      code: lasting ? 'BUDGET_UNMEETABLE' : 'BUDGET_EXHAUSTED',
      severity: lasting ? 'error' : 'warning',
      subject,
      message: `${pod.spec.nodeName} ${lasting ? 'cannot be drained' : 'may be slow to drain'}: ${reason}.`,
      fix,
    });
  }
  return [...findings.values()];
}

function checkLosses(node: string, pods: readonly Pod[]): Finding[] {
  const warn = (code: Uppercase<string>, affected: readonly Pod[], says: string, fix: string): Finding[] => {
    if (affected.length === 0) return [];
    const more = affected.length > MOST_PODS_NAMED ? ` and ${affected.length - MOST_PODS_NAMED} more` : '';
    const message = `Draining ${node} ${says}: ${affected.slice(0, MOST_PODS_NAMED).map(fullName).join(', ')}${more}.`;
    return [{ code, severity: 'warning', subject: machineSubject(node), message, fix }];
  };
  const bare = pods.filter((pod) => !controllerOf(pod));
  const withData = pods.filter(({ spec }) => spec.volumes?.some(({ emptyDir }) => emptyDir && !emptyDir.medium));
  return [
    ...warn('POD_UNMANAGED', bare, 'ends pods that nothing will start again', 'Run them from a Deployment or a Job.'),
    ...warn('POD_LOCAL_DATA', withData, 'erases the emptyDir volumes of pods', 'Copy out what must be kept.'),
  ];
}

/** What would stop the drains of these nodes, one at a time, and what they would lose. */
export function judgeDrains(names: readonly string[], workloads: Workloads, plan: DrainPlan = {}): Finding[] {
  const leaving = new Map(names.map((name): [string, Pod[]] => [name, []]));
  for (const pod of workloads.pods) {
    if (mustLeave(pod) && !pod.metadata.deletionTimestamp) leaving.get(pod.spec.nodeName ?? '')?.push(pod);
  }
  return [
    ...checkBudgets([...leaving.values()].flat(), workloads, plan),
    ...[...leaving].flatMap(([name, pods]) => checkLosses(name, pods)),
  ];
}

export async function checkDrains(
  api: KubeClient,
  names: readonly string[],
  signal: AbortSignal,
  plan: DrainPlan = {},
): Promise<Finding[]> {
  if (names.length === 0) return [];
  const [nodes, pods, budgets] = await Promise.all([
    api.list<Node>('/api/v1/nodes', signal),
    api.list<Pod>('/api/v1/pods', signal),
    api.list<Budget>('/apis/policy/v1/poddisruptionbudgets', signal),
  ]);
  return judgeDrains(names, { nodes, pods, budgets }, plan);
}
