import type { Task } from '../engine/step.ts';
import { waitUntil } from '../engine/wait.ts';
import { isTransient, messageOf, SlipwayError } from '../model/error.ts';
import { machineSubject } from '../model/finding.ts';
import { mapLimit } from '../util/concurrency.ts';
import { formatDuration } from '../util/duration.ts';
import { type Budget, fullName, type Obstacle, obstacleTo } from './budgets.ts';
import { type KubeClient, statusOf, withQuery } from './client.ts';
import { conditionOf, controllerOf, isNodeReady, type Node, type Pod } from './objects.ts';
import { Pacer } from './pacing.ts';

const CORDON_MARK = 'slipway.dev/cordoned';
const REQUESTS_AT_ONCE = 8;
const POLL_MS = 500;
/** A budget's count dips for a moment between a pod's end and the start of its successor. */
const LASTING_AFTER_MS = 10_000;
/** Pacing is a courtesy. After this long, or half of the timeout, only budgets hold pods back. */
const PACING_MS = 120_000;

export interface DrainOptions {
  readonly timeoutMs: number;
  /** The machine is known to be down, although its Node may not say so yet. */
  readonly dead?: boolean;
}

const nodePath = (name: string): string => `/api/v1/nodes/${encodeURIComponent(name)}`;

export const isCordonedBySlipway = ({ metadata }: Node): boolean => metadata.annotations?.[CORDON_MARK] !== undefined;

/** The flag and the mark change in one write, and only on the Node as it was judged. */
async function setCordon(api: KubeClient, name: string, on: boolean, signal: AbortSignal): Promise<Node | undefined> {
  for (;;) {
    const node = await api.find<Node>(nodePath(name), signal);
    if (!node || (on ? node.spec?.unschedulable : !isCordonedBySlipway(node))) return node;
    const metadata = {
      resourceVersion: node.metadata.resourceVersion,
      annotations: { [CORDON_MARK]: on ? 'true' : null },
    };
    try {
      return await api.patch<Node>(nodePath(name), { metadata, spec: { unschedulable: on || null } }, 'merge', signal);
    } catch (error) {
      if (statusOf(error) !== 409) throw error;
    }
  }
}

/** Keeps new pods off a node. A cordon that is there already stays its owner's. */
export async function cordon(api: KubeClient, name: string, signal: AbortSignal): Promise<void> {
  await setCordon(api, name, true, signal);
}

/** Lifts a cordon only if Slipway set it, in this run or an earlier one. */
export async function uncordon(api: KubeClient, name: string, signal: AbortSignal): Promise<void> {
  await setCordon(api, name, false, signal);
}

/** A DaemonSet's pods and static pods belong to their node, and finished pods have nothing to stop. */
export const mustLeave = (pod: Pod): boolean =>
  controllerOf(pod)?.kind !== 'DaemonSet' &&
  pod.metadata.annotations?.['kubernetes.io/config.mirror'] === undefined &&
  !['Succeeded', 'Failed'].includes(pod.status?.phase ?? '');

const namespaceOf = ({ metadata }: Pod): string => `namespaces/${encodeURIComponent(metadata.namespace ?? '')}`;

/** Returns the refusal, if there is one that may pass. */
async function evict(api: KubeClient, pod: Pod, signal: AbortSignal): Promise<string | undefined> {
  const { name, namespace, uid } = pod.metadata;
  // The uid spares a namesake that has taken the pod's place on another node.
  const body = { metadata: { name, namespace }, deleteOptions: { preconditions: { uid } } };
  const path = `/api/v1/${namespaceOf(pod)}/pods/${encodeURIComponent(name)}/eviction`;
  try {
    // A budget that has not been counted yet asks for a pause of ten seconds, which would hold up the whole round.
    await api.create(path, { apiVersion: 'policy/v1', kind: 'Eviction', ...body }, signal, { once: true });
    return undefined;
  } catch (error) {
    const status = statusOf(error);
    if (status === 404) return undefined;
    // 403 is the answer for a namespace that is being deleted, and for a moment after an API server starts.
    if (status === 403 || status === 409 || isTransient(error)) return messageOf(error);
    throw error;
  }
}

async function listIn<T>(api: KubeClient, paths: readonly string[], signal: AbortSignal): Promise<T[]> {
  return (await mapLimit([...new Set(paths)], REQUESTS_AT_ONCE, (path) => api.list<T>(path, signal))).flat();
}

interface Remains {
  readonly reasons: readonly string[];
  readonly obstacles: readonly Obstacle[];
}

interface Round {
  readonly name: string;
  readonly dead: boolean;
  readonly pacer: Pacer | undefined;
  /** The namespaces that have had a pod on the node. Each round adds to them. */
  readonly namespaces: Set<string>;
}

/** Asks the pods whose turn it is to leave, and says what remains. */
async function evictAll(api: KubeClient, round: Round, signal: AbortSignal): Promise<Remains> {
  const { name, pacer, namespaces } = round;
  const node = await setCordon(api, name, true, signal);
  if (!node) return { reasons: [], obstacles: [] };
  const path = withQuery('/api/v1/pods', { fieldSelector: `spec.nodeName=${name}` });
  const pods = (await api.list<Pod>(path, signal)).filter(mustLeave);
  const dead = round.dead || conditionOf(node, 'Ready')?.status === 'Unknown';
  for (const pod of pods) namespaces.add(namespaceOf(pod));
  const neighbours = await listIn<Pod>(api, dead ? [] : [...namespaces].map((each) => `/api/v1/${each}/pods`), signal);
  const pace = dead ? undefined : pacer?.pace(pods, neighbours);
  const refusals = await mapLimit(pods, REQUESTS_AT_ONCE, async (pod) =>
    pod.metadata.deletionTimestamp || pace?.held.has(pod) ? undefined : evict(api, pod, signal),
  );
  // No kubelet will confirm that these have stopped, and they serve nobody whom a budget could protect.
  // But a machine that answers may still run pods, so there a refusal stands.
  if (round.dead || (dead && refusals.every((refusal) => refusal === undefined))) return { reasons: [], obstacles: [] };

  const refused = pods.filter((_, index) => refusals[index] !== undefined);
  const paths = refused.map((pod) => `/apis/policy/v1/${namespaceOf(pod)}/poddisruptionbudgets`);
  const budgets = await listIn<Budget>(api, paths, signal);
  const isOverdue = ({ metadata }: Pod): boolean => Date.parse(metadata.deletionTimestamp ?? '') < Date.now();
  const reasons = pods.flatMap((pod, index) => {
    const why = refusals[index] ?? (pace?.held.has(pod) ? 'it waits for its turn' : 'it is stopping');
    return isOverdue(pod) && !isNodeReady(node) ? [] : [`the pod ${fullName(pod)}: ${why}`];
  });
  return {
    reasons: [...(pace?.recovering ?? []).map((workload) => `${workload}: its new pod is not ready`), ...reasons],
    obstacles: refused.flatMap((pod) => obstacleTo(pod, budgets, neighbours) ?? []),
  };
}

function blocked(name: string, after: string, first: Obstacle, all: readonly Obstacle[]): SlipwayError {
  return new SlipwayError(`${name} cannot be drained${after}: ${first.reason}.`, {
    code: 'DRAIN_BLOCKED',
    subject: first.budget,
    evidence: all.flatMap((other) => (other === first ? [] : [{ source: name, text: other.reason }])).slice(0, 10),
    fix: `${first.fix} Then repeat the command.`,
  });
}

/** Cordons a node, evicts its pods within their budgets, and waits until they have stopped. It stays cordoned. */
export async function drain(api: KubeClient, name: string, options: DrainOptions, task: Task): Promise<void> {
  const { timeoutMs, dead = false } = options;
  const started = performance.now();
  const [pacer, namespaces] = [new Pacer(), new Set<string>()];
  let lastingSince: number | undefined;
  const missing = async (): Promise<string | undefined> => {
    const paced = performance.now() - started < Math.min(PACING_MS, timeoutMs / 2);
    const round = { name, dead, namespaces, pacer: paced ? pacer : undefined };
    const { reasons, obstacles } = await evictAll(api, round, task.signal).catch((error: unknown): Remains => {
      if (!isTransient(error) && statusOf(error) !== 403) throw error;
      return { reasons: [messageOf(error)], obstacles: [] };
    });
    if (reasons.length === 0) return undefined;
    const now = performance.now();
    const lasting = obstacles.find((obstacle) => obstacle.lasting);
    lastingSince = lasting && (lastingSince ?? now);
    if (lasting && now - (lastingSince ?? now) >= LASTING_AFTER_MS) throw blocked(name, '', lasting, obstacles);
    const obstacle = lasting ?? obstacles[0];
    if (now - started < timeoutMs) return obstacle?.reason ?? reasons.slice(0, 3).join('; ');
    const after = ` within ${formatDuration(timeoutMs)}`;
    if (obstacle) throw blocked(name, after, obstacle, obstacles);
    throw new SlipwayError(`${name} was not drained${after}: ${reasons[0]}.`, {
      code: 'DRAIN_TIMEOUT',
      subject: machineSubject(name),
      evidence: reasons.slice(1, 11).map((text) => ({ source: name, text })),
      fix: "Look at the pod's finalizers and grace period, or raise the group's rollout.drainTimeout.",
    });
  };
  await waitUntil(task, missing, POLL_MS);
}
