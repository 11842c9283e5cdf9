import { type Condition, type KubeObject, type Pod, podProblem } from './objects.ts';

/** `failed` does not heal by itself. */
export type Status = { readonly state: 'current' } | { readonly state: 'waiting' | 'failed'; readonly reason: string };

type Counts = Readonly<Record<string, number | undefined>>;

interface Shape {
  readonly spec: {
    readonly replicas?: number;
    readonly suspend?: boolean;
    readonly type?: string;
    readonly clusterIP?: string;
    readonly updateStrategy?: { readonly type?: string; readonly rollingUpdate?: { readonly partition?: number } };
  };
  readonly status: { readonly phase?: string; readonly currentRevision?: string; readonly updateRevision?: string };
  readonly counts: Counts;
  readonly object: KubeObject;
  condition(type: string, status: 'True' | 'False' | 'Unknown'): Condition | undefined;
}

const CURRENT: Status = { state: 'current' };
const waiting = (reason: string): Status => ({ state: 'waiting', reason });
const failed = (reason: string): Status => ({ state: 'failed', reason });
const said = ({ type, status, reason, message }: Condition): string =>
  [reason, message].filter(Boolean).join(': ') || `${type} is ${status}`;

/** The first count that is below what is wanted. */
function shortfall(wanted: number, counts: Counts): Status | undefined {
  const [what, count = 0] = Object.entries(counts).find(([, value = 0]) => value < wanted) ?? [];
  return what === undefined ? undefined : waiting(`${count} of ${wanted} pods ${what}`);
}

const surplus = (wanted: number, count: number = 0): Status | undefined =>
  count > wanted ? waiting(`old pods still to stop: ${count - wanted}`) : undefined;

function replicaSet({ spec: { replicas = 1 }, counts, condition }: Shape): Status {
  const refused = condition('ReplicaFailure', 'True');
  if (refused) return waiting(said(refused));
  const { replicas: created, readyReplicas: ready, availableReplicas: available } = counts;
  return shortfall(replicas, { created, ready, available }) ?? surplus(replicas, created) ?? CURRENT;
}

function deployment(shape: Shape): Status {
  const { spec, counts, condition } = shape;
  const stuck = condition('Progressing', 'False');
  if (stuck?.reason === 'ProgressDeadlineExceeded') return failed(said(stuck));
  const pods = replicaSet(shape);
  if (pods.state !== 'current') return pods;
  const progressing = condition('Progressing', 'True');
  const rolledOut = progressing === undefined || progressing.reason === 'NewReplicaSetAvailable';
  return (
    shortfall(spec.replicas ?? 1, { updated: counts['updatedReplicas'] }) ??
    (rolledOut && condition('Available', 'True') ? CURRENT : waiting('its rollout has not finished'))
  );
}

function statefulSet({ spec: { replicas = 1, updateStrategy }, status, counts }: Shape): Status {
  if (updateStrategy?.type === 'OnDelete') return CURRENT;
  const { replicas: created, readyReplicas: ready, updatedReplicas: updated } = counts;
  const pods = shortfall(replicas, { created, ready }) ?? surplus(replicas, created);
  const partition = updateStrategy?.rollingUpdate?.partition;
  if (pods || partition !== undefined) return pods ?? shortfall(replicas - (partition ?? 0), { updated }) ?? CURRENT;
  return status.currentRevision === status.updateRevision ? CURRENT : waiting('its rollout has not finished');
}

function daemonSet({ counts }: Shape): Status {
  const { desiredNumberScheduled: wanted, observedGeneration } = counts;
  if (wanted === undefined || observedGeneration === undefined) return waiting('its controller has not seen it yet');
  const { currentNumberScheduled: created, updatedNumberScheduled: updated } = counts;
  const { numberReady: ready, numberAvailable: available } = counts;
  return shortfall(wanted, { created, updated, ready, available }) ?? CURRENT;
}

function job({ spec, condition }: Shape): Status {
  const failure = condition('Failed', 'True');
  if (failure) return failed(said(failure));
  return condition('Complete', 'True') || spec.suspend ? CURRENT : waiting('it has not completed');
}

function pod({ object, status, condition }: Shape): Status {
  if (status.phase === 'Succeeded' || condition('Ready', 'True')) return CURRENT;
  const reason = podProblem(object as unknown as Pod) ?? 'it is not Ready';
  return status.phase === 'Failed' ? failed(reason) : waiting(reason);
}

function definition({ condition }: Shape): Status {
  const clash = condition('NamesAccepted', 'False');
  if (clash) return failed(said(clash));
  return condition('Established', 'True') ? CURRENT : waiting('it is not Established');
}

function anyOther({ condition }: Shape): Status {
  const unready = condition('Ready', 'False') ?? condition('Ready', 'Unknown');
  return unready ? waiting(said(unready)) : CURRENT;
}

const RULES = new Map<string, (shape: Shape) => Status>([
  ['apps/Deployment', deployment],
  ['apps/ReplicaSet', replicaSet],
  ['apps/StatefulSet', statefulSet],
  ['apps/DaemonSet', daemonSet],
  ['batch/Job', job],
  ['v1/Pod', pod],
  ['v1/ReplicationController', replicaSet],
  ['apiextensions.k8s.io/CustomResourceDefinition', definition],
  ['v1/PersistentVolumeClaim', ({ status }) => (status.phase === 'Bound' ? CURRENT : waiting('it is not Bound'))],
  [
    'v1/Service',
    ({ spec }) => (spec.type === 'LoadBalancer' && !spec.clusterIP ? waiting('it has no address') : CURRENT),
  ],
]);

/**
 * Judges a live object by the kstatus rules, with two that are stricter: a Job must complete, and a failed Pod has
 * failed. Like kstatus, it takes an object that reports nothing for current.
 */
export function objectStatus(object: KubeObject): Status {
  const status = (object['status'] ?? {}) as Shape['status'] & { conditions?: unknown };
  const conditions = Array.isArray(status.conditions) ? (status.conditions as (Condition | null)[]) : [];
  const shape: Shape = {
    object,
    spec: object['spec'] ?? {},
    status,
    counts: status as Counts,
    condition: (type, value) => conditions.find((each) => each?.type === type && each.status === value) ?? undefined,
  };
  const { deletionTimestamp, generation } = object.metadata;
  const observed = shape.counts['observedGeneration'];
  if (deletionTimestamp) return waiting('it is being deleted');
  if (typeof observed === 'number' && generation !== undefined && observed !== generation) {
    return waiting('its controller has not seen the latest change');
  }
  const [reconciling, stalled] = [shape.condition('Reconciling', 'True'), shape.condition('Stalled', 'True')];
  if (stalled) return failed(said(stalled));
  if (reconciling) return waiting(said(reconciling));
  return (RULES.get(`${object.apiVersion.split('/')[0]}/${object.kind}`) ?? anyOther)(shape);
}
