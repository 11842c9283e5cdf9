import { isCapi } from '../../capi/kinds.ts';
import type { KubeconfigChoice, Management } from '../../capi/management.ts';
import { movableKinds } from '../../capi/move/discover.ts';
import { type Item, subjectOf } from '../../capi/move/graph.ts';
import { identityOf, resume } from '../../capi/move/marks.ts';
import type { Origin } from '../../capi/move/source.ts';
import { checkNamespace } from '../../capi/providers.ts';
import { asStep } from '../../engine/as-step.ts';
import type { Task } from '../../engine/step.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { refuseOnErrors, SlipwayError, usageError } from '../../model/error.ts';
import type { Finding, Subject } from '../../model/finding.ts';
import { withTimeout } from '../../util/deadline.ts';
import type { Context } from '../context.ts';

export interface MoveRequest {
  readonly from: KubeconfigChoice;
  readonly namespace?: string | undefined;
  readonly dryRun?: boolean | undefined;
  /** Gives up an unfinished move instead. */
  readonly abort?: boolean | undefined;
  /** For each phase. */
  readonly timeoutMs?: number | undefined;
}

export interface Moved {
  /** Owners first. `kept` marks those that are not taken from the source. */
  readonly objects: readonly (Subject & { readonly kept: boolean })[];
  /** The Clusters that were resumed: on the target, or on the source if the move was given up. */
  readonly resumed: readonly Subject[];
  readonly warnings: readonly Finding[];
  readonly dryRun: boolean;
}

const UNDO_MS = 10_000;

/** The phases of one command, and what it has to tell at its end. */
export class Phases {
  readonly #context: Context;
  readonly #subject: Subject;
  readonly #request: Omit<MoveRequest, 'from'>;
  readonly #warnings: Finding[] = [];

  constructor(context: Context, subject: Subject, request: Omit<MoveRequest, 'from'>) {
    this.#context = context;
    this.#subject = subject;
    this.#request = request;
  }

  run<T>(title: string, work: (task: Task) => Promise<T>): Promise<T> {
    const { timeoutMs } = this.#request;
    return asStep(this.#context, { id: title, title, subject: this.#subject, ...(timeoutMs && { timeoutMs }) }, work);
  }

  /** Throws if any is an error, and shows the others. */
  judge(findings: readonly Finding[]): void {
    refuseOnErrors(findings);
    this.#warnings.push(...findings);
    for (const finding of findings) this.#context.emit({ type: 'finding', finding });
  }

  result(items: readonly Item[], resumed: readonly KubeObject[], takes: boolean): Moved {
    return {
      objects: items.map(({ object, reach }) => ({ ...subjectOf(object), kept: !takes || reach !== 'own' })),
      resumed: resumed.filter((object) => isCapi(object, 'Cluster')).map(subjectOf),
      warnings: this.#warnings,
      dryRun: this.#request.dryRun ?? false,
    };
  }
}

export async function begin(
  context: Context,
  source: Management,
  request: MoveRequest,
  target?: KubeClient,
): Promise<[Origin, Phases]> {
  const { api } = source;
  const { signal } = context;
  const namespace = checkNamespace(request.namespace || source.namespace);
  const [kinds, from, to] = await Promise.all([
    movableKinds(api, signal),
    identityOf(api, signal),
    target && identityOf(target, signal),
  ]);
  if (from === to)
    throw usageError(
      'The source and the target are the same cluster.',
      'Check --kubeconfig, --to-kubeconfig and their contexts.',
    );
  if (!kinds.some((kind) => isCapi(kind, 'Cluster'))) {
    throw new SlipwayError(`The source, ${api.url}, does not have Cluster API.`, {
      code: 'CAPI_NOT_INSTALLED',
      fix: 'Check --kubeconfig and its context: they name the cluster to move away from.',
    });
  }
  const origin = { api, kinds, namespace, move: `${namespace} from ${from} to ${to ?? 'a directory'}` };
  return [origin, new Phases(context, { kind: 'Namespace', name: namespace }, request)];
}

/** Does `work`, and takes the pause back if that fails. For as long as nothing has gone to a target. */
export async function undoingPause<T>({ api, kinds, move }: Origin, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    // If this fails too, the marks are still there for the next run.
    await withTimeout(UNDO_MS, (signal) => resume(api, kinds, move, signal)).catch(() => undefined);
    throw error;
  }
}
