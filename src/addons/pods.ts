import { type KubeClient, withQuery } from '../kube/client.ts';
import { type ContainerStatus, isPodReady, type KubeObject, type Pod, podProblem } from '../kube/objects.ts';
import { SlipwayError } from '../model/error.ts';
import { describeSubject, type Evidence, type Subject } from '../model/finding.ts';
import { at, mapAt } from './objects.ts';
import { podSpecPath } from './workloads.ts';

/** The kubelet's back-off makes this take over a minute, which leaves room for what a program needs to come up. */
const CRASHES = 4;

const revisionOf = ({ metadata: { labels } }: Pod): string | undefined =>
  labels?.['pod-template-hash'] ?? labels?.['controller-revision-hash'];

const statusesOf = ({ status }: Pod): ContainerStatus[] => [
  ...(status?.initContainerStatuses ?? []),
  ...(status?.containerStatuses ?? []),
];

/** The pods of a workload's latest revision that are not ready, newest first. Older ones may be what it replaces. */
export async function troubledPods(api: KubeClient, live: KubeObject, signal: AbortSignal): Promise<Pod[]> {
  if (!podSpecPath(live)) return [];
  if (live.kind === 'Pod') return [live as unknown as Pod];
  const selector = Object.entries(mapAt(live, 'spec', 'selector', 'matchLabels')).map(
    ([key, value]) => `${key}=${value}`,
  );
  const updated = at(live, 'status', 'updatedReplicas') ?? at(live, 'status', 'updatedNumberScheduled');
  const rolling = ['Deployment', 'StatefulSet', 'DaemonSet'].includes(live.kind);
  const begun = updated && at(live, 'status', 'observedGeneration') === live.metadata.generation;
  if (selector.length === 0 || (rolling && !begun)) return [];
  const path = withQuery(`/api/v1/namespaces/${live.metadata.namespace}/pods`, { labelSelector: selector.join() });
  const pods = (await api.list<Pod>(path, signal))
    .filter(({ metadata }) => !metadata.deletionTimestamp)
    .sort((a, b) => (b.metadata.creationTimestamp ?? '').localeCompare(a.metadata.creationTimestamp ?? ''));
  const latest = pods[0] && revisionOf(pods[0]);
  return pods.filter((pod) => revisionOf(pod) === latest && !isPodReady(pod) && pod.status?.phase !== 'Succeeded');
}

export const describePod = (pod: Pod): string =>
  `pod ${pod.metadata.name}${pod.spec.nodeName ? ` on ${pod.spec.nodeName}` : ''}: ${podProblem(pod) ?? 'not Ready'}`;

/** The last lines of the container that ended badly, if one did. */
export async function lastWords(api: KubeClient, pod: Pod, signal: AbortSignal): Promise<Evidence | undefined> {
  const ended = statusesOf(pod).find(({ state, lastState }) => (state?.terminated ?? lastState?.terminated)?.exitCode);
  if (!ended) return undefined;
  const { name, namespace } = pod.metadata;
  const query = {
    container: ended.name,
    tailLines: '8',
    limitBytes: '8192',
    previous: String(!ended.state?.terminated),
  };
  // The log only adds to a failure that is reported anyway.
  const log = await api
    .text(withQuery(`/api/v1/namespaces/${namespace}/pods/${name}/log`, query), signal)
    .catch(() => '');
  return log.trim() ? { source: `log of ${namespace}/${name}, container ${ended.name}`, text: log.trim() } : undefined;
}

export function failure(subject: Subject, reason: string, log: Evidence | undefined): SlipwayError {
  const line = log ? ` Its log ends: ${log.text.split('\n').at(-1)?.slice(0, 300)}` : '';
  return new SlipwayError(`${describeSubject(subject)} cannot become ready: ${reason.replace(/\.$/, '')}.${line}`, {
    code: 'ADDON_FAILED',
    subject,
    evidence: log ? [log] : [],
    fix: 'Its objects are left in place. Correct the add-on or what it needs, then repeat the command.',
  });
}

/** Why waiting for this pod cannot help. `restarts` remembers the counts at first sight, since old crashes prove nothing. */
export function hopeless(pod: Pod, restarts: Map<string, number>): string | undefined {
  for (const { name, state, restartCount, ready } of statusesOf(pod)) {
    const { reason = '', message = '' } = state?.waiting ?? {};
    const where = `container ${name} of pod ${pod.metadata.name}`;
    const absent = reason === 'ErrImagePull' && /: not found$|manifest unknown/.test(message);
    if (absent || ['InvalidImageName', 'ErrImageNeverPull'].includes(reason)) return `${where}: ${reason}: ${message}`;
    const key = `${pod.metadata.uid}/${name}`;
    const first = restarts.get(key) ?? restartCount;
    restarts.set(key, first);
    const down = !ready && (reason === 'CrashLoopBackOff' || state?.terminated?.exitCode);
    if (down && restartCount >= CRASHES && restartCount > first) return `${where} has crashed ${restartCount} times`;
  }
  return undefined;
}
