import type { Step } from './step.ts';

interface Node {
  readonly step: Step;
  readonly parent: Node | undefined;
  readonly dependents: Node[];
  unmetNeeds: number;
  /** Its own run, plus the steps that it yielded. */
  openParts: number;
}

/** Knows which steps may start. Every operation costs time in proportion to the steps and needs that it touches. */
export class Graph {
  readonly #nodes = new Map<string, Node>();

  /** Adds steps and returns those that need nothing. Duplicate ids and cycles are mistakes in the planner. */
  add(steps: readonly Step[], yieldedBy?: Step): Step[] {
    const parent = yieldedBy && this.#nodes.get(yieldedBy.id);
    const added = steps.map((step) => {
      if (this.#nodes.has(step.id)) throw new Error(`Two steps have the id ${step.id}.`);
      if (step.limit && !(step.limit.max >= 1)) throw new Error(`The limit of step ${step.id} lets nothing run.`);
      const node: Node = { step, parent, dependents: [], unmetNeeds: 0, openParts: 1 };
      this.#nodes.set(step.id, node);
      return node;
    });
    for (const node of added) {
      for (const id of new Set(node.step.needs)) {
        const need = this.#nodes.get(id);
        // The step that yielded this one has done its own work, and now waits for this one.
        if (!need || need.openParts === 0 || descendsFrom(node, need)) continue;
        need.dependents.push(node);
        node.unmetNeeds++;
      }
    }
    refuseCycles(added);
    if (parent) parent.openParts += added.length;
    return added.filter((node) => node.unmetNeeds === 0).map((node) => node.step);
  }

  /** Records that a step has run, and returns the steps that were waiting only for that. */
  finish(step: Step): Step[] {
    const ready: Step[] = [];
    for (let node = this.#nodes.get(step.id); node && --node.openParts === 0; node = node.parent) {
      for (const dependent of node.dependents) if (--dependent.unmetNeeds === 0) ready.push(dependent.step);
    }
    return ready;
  }

  /** For when nothing runs any more: a cycle through a yielded step shows only then. */
  assertFinished(): void {
    const stuck = [...this.#nodes.values()].filter((node) => node.openParts > 0);
    if (stuck.length > 0) throw cycleError(stuck);
  }
}

function descendsFrom(node: Node, ancestor: Node): boolean {
  for (let at = node.parent; at; at = at.parent) if (at === ancestor) return true;
  return false;
}

/** Kahn's algorithm, over the needs that stay among the given nodes. */
function refuseCycles(nodes: readonly Node[]): void {
  const unmet = new Map(nodes.map((node) => [node, 0]));
  const count = (node: Node, by: number): number => {
    const total = (unmet.get(node) ?? 0) + by;
    unmet.set(node, total);
    return total;
  };
  for (const node of nodes) for (const dependent of node.dependents) count(dependent, 1);
  const ordered = nodes.filter((node) => unmet.get(node) === 0);
  for (const node of ordered) {
    for (const dependent of node.dependents) if (count(dependent, -1) === 0) ordered.push(dependent);
  }
  if (ordered.length < nodes.length) throw cycleError(nodes.filter((node) => unmet.get(node) !== 0));
}

function cycleError(nodes: readonly Node[]): Error {
  const ids = nodes.slice(0, 20).map((node) => node.step.id);
  return new Error(`A cycle of needs keeps these steps from finishing: ${ids.join(', ')}.`);
}
