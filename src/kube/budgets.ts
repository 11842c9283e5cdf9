import type { Subject } from '../model/finding.ts';
import { type Condition, conditionOf, isPodReady, type Named, type Pod, podProblem } from './objects.ts';
import { type Selector, selects } from './selector.ts';

/** A PodDisruptionBudget. */
export interface Budget extends Named {
  readonly spec: {
    readonly minAvailable?: number | string;
    readonly maxUnavailable?: number | string;
    readonly selector?: Selector | null;
  };
  readonly status?: {
    readonly observedGeneration?: number;
    readonly expectedPods: number;
    readonly currentHealthy: number;
    readonly desiredHealthy: number;
    readonly disruptionsAllowed: number;
    readonly conditions?: readonly Condition[];
  };
}

/** Why a pod cannot be evicted now. */
export interface Obstacle {
  readonly budget: Subject;
  /** Names the pod and the budget, and says why it has no slack. */
  readonly reason: string;
  /** Waiting cannot help: somebody has to change the budget or the workload. */
  readonly lasting: boolean;
  readonly fix: string;
}

export const fullName = ({ metadata }: Named): string => `${metadata.namespace}/${metadata.name}`;

/** No selector covers no pod, and an empty one the whole namespace. */
export function covers({ metadata, spec: { selector } }: Budget, pod: Pod): boolean {
  if (!selector || metadata.namespace !== pod.metadata.namespace) return false;
  return selects(selector, pod.metadata.labels);
}

export const budgetSubject = ({ metadata: { name, namespace } }: Budget): Subject => ({
  kind: 'PodDisruptionBudget',
  name,
  namespace,
});

export function describeBudget(budget: Budget): string {
  const { minAvailable, maxUnavailable } = budget.spec;
  const rule = minAvailable === undefined ? `maxUnavailable: ${maxUnavailable}` : `minAvailable: ${minAvailable}`;
  return `the disruption budget ${fullName(budget)} (${rule})`;
}

function describeUnready(pods: readonly Pod[]): string {
  const why = (pod: Pod): string => (pod.metadata.deletionTimestamp ? 'stopping' : (podProblem(pod) ?? 'not ready'));
  const unready = pods.filter((pod) => pod.metadata.deletionTimestamp || !isPodReady(pod));
  return unready
    .slice(0, 3)
    .map((pod) => `; ${pod.metadata.name}: ${why(pod)}`)
    .join('');
}

/** What the budgets hold against evicting `pod`. `pods` are those among which its budget counts. */
export function obstacleTo(pod: Pod, budgets: readonly Budget[], pods: readonly Pod[]): Obstacle | undefined {
  // The API server does not ask the budgets about a pod that has not started or is on its way out.
  if (pod.status?.phase === 'Pending' || pod.metadata.deletionTimestamp) return undefined;
  const [budget, second] = budgets.filter((each) => covers(each, pod));
  if (!budget) return undefined;
  const obstacle = (lasting: boolean, why: string, fix: string): Obstacle => ({
    budget: budgetSubject(budget),
    reason: `the pod ${fullName(pod)} is held by ${describeBudget(budget)}: ${why}`,
    lasting,
    fix,
  });
  if (second) {
    const why = `${fullName(second)} covers it too, and Kubernetes evicts no pod that has two budgets`;
    return obstacle(true, why, 'Narrow the selectors so that one budget covers the pod.');
  }
  const allowed = conditionOf(budget, 'DisruptionAllowed');
  if (allowed?.reason === 'SyncFailed') {
    return obstacle(true, `it cannot count its pods (${allowed.message})`, 'Give it a whole number as minAvailable.');
  }
  const { status, metadata } = budget;
  if (!status || status.observedGeneration !== metadata.generation) {
    return obstacle(false, 'the controller manager has not counted its pods yet', 'Check the controller manager.');
  }
  const { disruptionsAllowed, expectedPods, desiredHealthy, currentHealthy } = status;
  if (disruptionsAllowed > 0) return undefined;
  if (isPodReady(pod) && desiredHealthy >= expectedPods) {
    const why =
      expectedPods === 0
        ? 'no controller tells it how many pods to expect'
        : `it needs ${desiredHealthy} healthy of ${expectedPods}, so it never lets one go`;
    return obstacle(true, why, 'Add a replica, or loosen or remove the budget.');
  }
  const unready = describeUnready(pods.filter((each) => covers(budget, each)));
  const why = `it needs ${desiredHealthy} healthy of ${expectedPods} and has ${currentHealthy}${unready}`;
  return obstacle(false, why, "Get the budget's other pods ready, or loosen the budget.");
}
