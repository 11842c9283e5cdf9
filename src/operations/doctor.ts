import { unchosenNote } from '../diagnosis/collect/choice.ts';
import type { Snapshot } from '../diagnosis/snapshot.ts';
import type { Task } from '../engine/step.ts';
import type { Diagnosis } from '../model/cause.ts';
import { clusterSubject } from '../model/finding.ts';
import type { Context } from './context.ts';
import { examine, type Source } from './examine.ts';
import { inspecting } from './lookup.ts';
import { asStep } from './plan.ts';
import { redactedDiagnosis, unreadWarning } from './redaction.ts';

export interface DoctorRequest {
  readonly name?: string;
  /** Examines any cluster, through this file. */
  readonly kubeconfig?: string;
  readonly kubeContext?: string;
  /** Whether to send traffic and start short-lived pods. By default only on Slipway's own clusters. */
  readonly probe?: boolean;
  readonly probeImage?: string;
}

/** Collects a snapshot, which is not redacted, and hands it to `use` while the cluster's connections are still open. */
export function withSnapshot<T>(
  context: Context,
  request: DoctorRequest,
  use: (snapshot: Snapshot, source: Source, task: Task) => Promise<T>,
): Promise<T> {
  const { kubeconfig, kubeContext, probeImage, probe = kubeconfig === undefined } = request;
  const run = (name: string, source: Source): Promise<T> =>
    asStep(context, { id: 'examine', title: 'examining', subject: clusterSubject(name) }, async (task) =>
      use(
        await examine(source, { depth: probe ? 'proof' : 'passive', probeImage, thorough: true }, task),
        source,
        task,
      ),
    );
  if (kubeconfig !== undefined) return run(kubeContext ?? kubeconfig, { kubeconfig, kubeContext });
  return inspecting(context, request.name, (session) => run(session.name, { session }));
}

/** Names the root causes of whatever is wrong. A broken cluster is a result, not an error. */
export function doctor(context: Context, request: DoctorRequest = {}): Promise<Diagnosis> {
  return withSnapshot(context, request, async (snapshot, source, { signal }) => {
    const { diagnosis, unread } = await redactedDiagnosis(snapshot, source, signal);
    if (unread.length > 0 && diagnosis.causes.length > 0) {
      context.emit({ type: 'finding', finding: unreadWarning(clusterSubject(snapshot.cluster?.name ?? ''), unread) });
    }
    const message = unchosenNote(snapshot);
    if (message) context.emit({ type: 'note', message });
    return diagnosis;
  });
}
