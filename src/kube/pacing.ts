import { conditionOf, controllerOf, isPodReady, type Pod } from './objects.ts';

const isServing = (pod: Pod): boolean => isPodReady(pod) && !pod.metadata.deletionTimestamp;

interface Workload {
  readonly name: string;
  /** How many of its pods served when the drain first met it. */
  readonly serving: number;
}

export interface Pace {
  /** Pods that wait for their turn. */
  readonly held: ReadonlySet<Pod>;
  /** Workloads whose evicted pods have no ready successors yet. */
  readonly recovering: readonly string[];
}

/**
 * Keeps a drain from taking all of a workload at once, which Kubernetes allows where there is no budget. A quarter of a
 * controller's pods, or one, may be away. Nothing is held for a successor that has nowhere to run.
 */
export class Pacer {
  readonly #workloads = new Map<string, Workload>();

  /** `leaving` are the pods on the node, and `all` those of every namespace that has had one there. */
  pace(leaving: readonly Pod[], all: readonly Pod[]): Pace {
    const of = (uid: string, pods: readonly Pod[]): Pod[] => pods.filter((pod) => controllerOf(pod)?.uid === uid);
    for (const pod of leaving.filter(isServing)) {
      const owner = controllerOf(pod);
      if (!owner || this.#workloads.has(owner.uid)) continue;
      const name = `${owner.kind} ${pod.metadata.namespace}/${owner.name}`;
      this.#workloads.set(owner.uid, { name, serving: of(owner.uid, all).filter(isServing).length });
    }
    const held: Pod[] = [];
    const recovering: string[] = [];
    for (const [uid, { name, serving }] of this.#workloads) {
      const siblings = of(uid, all);
      if (siblings.some((pod) => conditionOf(pod, 'PodScheduled')?.status === 'False')) continue;
      const away = serving - siblings.filter(isServing).length;
      const room = Math.max(Math.max(Math.floor(serving / 4), 1) - away, 0);
      held.push(...of(uid, leaving).filter(isServing).slice(room));
      if (away > 0) recovering.push(name);
    }
    return { held: new Set(held), recovering };
  }
}
