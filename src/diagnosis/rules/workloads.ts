import { describeSubject, type Subject } from '../../model/finding.ts';
import { plural } from '../../util/words.ts';
import type { ApiWorkload } from '../snapshot.ts';
import type { Code } from './codes.ts';
import { about, CONTROLLERS, type Fault, quote } from './fault.ts';
import { calledWebhook } from './hooks.ts';
import { conditionIn, isActive, isReady, lastSeen, type View } from './view.ts';
import { keyOf, saying, subjectOf } from './words.ts';

const REFUSALS: readonly (readonly [RegExp, Code, fix: string])[] = [
  [
    /exceeded quota|failed quota/,
    'QUOTA_EXCEEDED',
    "Raise the namespace's ResourceQuota, or set requests and limits that fit it.",
  ],
  [
    /violates PodSecurity/,
    'POD_SECURITY_REFUSED',
    "Make the pod meet the namespace's Pod Security level, or change that label on the namespace.",
  ],
  [/service ?account.* not found/, 'POD_CREATION_REFUSED', 'Create the ServiceAccount, or correct serviceAccountName.'],
  [/denied (the )?request/, 'POD_CREATION_REFUSED', 'Make the pod meet that policy, or exempt it from the policy.'],
  [
    /image: Required value/,
    'IMAGE_NAME_INVALID',
    'Set the image. An empty one usually comes from a chart value that is not set.',
  ],
  [/forbidden: User/, 'POD_CREATION_REFUSED', "Restore the controller's RBAC role and binding."],
];

const MAY_FOLLOW = /not found|no \w+ with name|status unknown for quota|failed calling webhook/;

/** How many pods it should have and does not. */
function shortfall(kind: string, { spec, status = {} }: ApiWorkload): number {
  if (kind === 'DaemonSet')
    return Math.max(
      (status.desiredNumberScheduled ?? 0) - (status.currentNumberScheduled ?? 0),
      status.observedGeneration ? 0 : 1,
    );
  if (kind === 'Job') return status.active || status.succeeded || status.conditions?.length ? 0 : 1;
  return (spec?.replicas ?? 1) - (status.replicas ?? 0);
}

function refusal(view: View, kind: string, workload: ApiWorkload, owner: Subject): Fault | undefined {
  const condition = conditionIn(workload, 'ReplicaFailure');
  const event = view.warnings(kind, workload.metadata).find(({ reason }) => reason === 'FailedCreate');
  const message =
    condition?.status === 'True'
      ? condition.message
      : shortfall(kind, workload) > 0 && view.age(event && lastSeen(event)) < 1200
        ? event?.message
        : undefined;
  if (!message) return undefined;
  const [, code = 'POD_CREATION_REFUSED', fix] = REFUSALS.find(([pattern]) => pattern.test(message)) ?? [];
  const webhook = calledWebhook(message);
  return about(owner, code, {
    summary: `The pods of ${owner.name} are refused${saying(message.replace(/^.*?(is forbidden|Error creating|error occurred): (pods "[^"]*" is forbidden: )?/s, ''))}`,
    group: describeSubject(owner),
    evidence: [quote(`${kind} ${workload.metadata.name}`, message)],
    fix: fix ?? `Correct what the refusal names in ${describeSubject(owner)}.`,
    breaks: [`creation/${keyOf(owner)}`, `workload/${keyOf(owner)}`],
    needs: webhook ? [`webhook/${webhook}`] : /etcdserver|"default" not found/.test(message) ? CONTROLLERS : [],
    effect: `${owner.name} gets no pods`,
    // Only what a workload arrives with can be a moment late. A policy's verdict stands at once; a webhook may be back.
    suspect:
      (MAY_FOLLOW.test(message) && view.age(workload.metadata.creationTimestamp) < 5) ||
      (!!webhook && view.age(event && lastSeen(event)) > 60),
  });
}

function stall(view: View, kind: string, workload: ApiWorkload, owner: Subject): Fault | undefined {
  const { metadata, spec, status } = workload;
  const needs = [`workload/${keyOf(owner)}`, ...CONTROLLERS] as const;
  const failed = kind === 'Job' ? conditionIn(workload, 'Failed') : undefined;
  if (failed?.status === 'True' && view.age(failed.lastTransitionTime) < 600) {
    return about(owner, 'JOB_FAILED', {
      summary: `The Job ${metadata.name} has failed${saying(failed.message ?? failed.reason)}`,
      evidence: [quote(`Job ${metadata.name}`, `${failed.reason}: ${failed.message}`)],
      fix: 'Read the logs of its pods, correct what failed, and create the Job again.',
      needs: [`workload/${keyOf(subjectOf(kind, metadata))}`],
      effect: `the Job ${metadata.name} has failed`,
    });
  }
  if (kind === 'Job' || kind === 'ReplicaSet' || spec?.paused || !view.hasAll('pods')) return undefined;
  const progress = conditionIn(workload, 'Progressing');
  const late = progress?.reason === 'ProgressDeadlineExceeded';
  const empty = shortfall(kind, workload) > 0 && !view.podsOf(owner).some(isActive);
  const unseen = (metadata.generation ?? 0) > (status?.observedGeneration ?? 0);
  if (!late && !empty && !unseen) return undefined;
  const why = late
    ? progress.message
    : unseen
      ? 'its controller has not seen its latest change'
      : 'it has none of the pods that it asks for';
  return about(owner, 'WORKLOAD_STALLED', {
    summary: `${describeSubject(owner)} makes no progress${saying(why)}`,
    confidence: 'low',
    evidence: [quote(`${kind} ${metadata.name}`, why)],
    fix: `Read its events, and the log of kube-controller-manager.`,
    breaks: [`workload/${keyOf(owner)}`],
    needs: [...needs, 'component/*/kube-controller-manager'],
    effect: unseen ? `${owner.name} is not rolled out` : undefined,
    // Only of a workload that was never seen is it known for how long.
    suspect: !late && (status?.observedGeneration !== undefined || view.age(metadata.creationTimestamp) < 15),
  });
}

export function* workloads(view: View): Iterable<Fault> {
  for (const [id, workload] of view.workloads) {
    const kind = id.slice(0, id.indexOf('/'));
    if (workload.metadata.deletionTimestamp) continue;
    const owner = kind === 'ReplicaSet' ? view.ownerOf(workload, kind) : subjectOf(kind, workload.metadata);
    const fault = refusal(view, kind, workload, owner) ?? stall(view, kind, workload, owner);
    if (fault) yield fault;
  }
}

/** A budget without slack only matters while a node that has its pods is being drained. */
export function* budgets(view: View): Iterable<Fault> {
  for (const { metadata, spec, status } of view.api.podDisruptionBudgets ?? []) {
    if (status?.disruptionsAllowed !== 0 || !spec?.selector) continue;
    const covered = view.select(metadata.namespace, spec.selector);
    const held = covered.find(
      (pod) => view.nodes.get(pod.spec.nodeName ?? '')?.spec?.unschedulable && view.ownerOf(pod).kind !== 'DaemonSet',
    );
    if (!held) continue;
    const rule =
      spec.minAvailable === undefined
        ? `maxUnavailable is ${spec.maxUnavailable}`
        : `minAvailable is ${spec.minAvailable}`;
    const sick = covered.filter((pod) => !isReady(pod));
    yield about(subjectOf('PodDisruptionBudget', metadata), 'PDB_BLOCKS_DRAIN', {
      summary: `The PodDisruptionBudget ${keyOf(metadata)} lets no pod be evicted from ${held.spec.nodeName}: ${rule}, and it counts ${status.currentHealthy ?? 0} of ${plural(status.expectedPods ?? covered.length, 'pod')} as healthy.`,
      evidence: [
        quote(
          `PodDisruptionBudget ${metadata.name}`,
          `disruptionsAllowed is 0; it covers ${held.metadata.name} on the cordoned ${held.spec.nodeName}`,
        ),
      ],
      fix:
        sick.length > 0
          ? 'Heal the pods that are not Ready, or relax the budget.'
          : 'Add a replica, or relax the budget.',
      needs: sick.slice(0, 3).map((pod) => `pod/${keyOf(pod.metadata)}` as const),
      effect: `the budget ${metadata.name} blocks the drain of ${held.spec.nodeName}`,
      // In an ordinary drain, the budget holds back one pod while the last one's replacement starts.
      suspect: sick.length > 0,
    });
  }
}
