import { type KubeClient, statusOf, withQuery } from '../../kube/client.ts';
import { isPodReady } from '../../kube/objects.ts';
import type { ApiContainerStatus, ApiObjects, ApiPod, ContainerLog, Gap } from '../snapshot.ts';
import { webhookBackends } from './backends.ts';
import { attempt, gapOf } from './gaps.ts';
import { logText } from './log-text.ts';

const LOG_MS = 4000;
const MOST_LOGS = 60;
const PODS_PER_OWNER = 3;
const RECENT_MS = 15 * 60_000;

export type WantedLog = Omit<ContainerLog, 'text'>;

const hasRun = ({ state, lastState }: ApiContainerStatus): boolean =>
  Boolean(state?.running ?? state?.terminated ?? lastState?.terminated);

const born = ({ metadata }: ApiPod): string => metadata.creationTimestamp ?? '';

const groupOf = ({ metadata: { namespace, name, ownerReferences: [owner] = [] } }: ApiPod): string =>
  `${namespace}/${owner && owner.kind !== 'Node' ? owner.name : name}`;

/** The logs worth reading, the most telling first. `readOnMachine` names nodes whose system logs come from there. */
export function wantedLogs(api: ApiObjects, readOnMachine: ReadonlySet<string>, now: number): WantedLog[] {
  const called = new Set(
    webhookBackends(api).flatMap(({ service, pods }) => pods.map(({ name }) => `${service.namespace}/${name}`)),
  );
  const restarted = ({ lastState }: ApiContainerStatus): boolean =>
    now - Date.parse(lastState?.terminated?.finishedAt ?? '') < RECENT_MS;
  const statusesOf = ({ status }: ApiPod): ApiContainerStatus[] => [
    ...(status?.initContainerStatuses ?? []).filter(({ state }) => state?.terminated?.exitCode !== 0),
    ...(status?.containerStatuses ?? []),
  ];
  const sick = new Set(api.pods?.filter((pod) => !isPodReady(pod)).map(groupOf));
  const rankOf = (pod: ApiPod): number | undefined => {
    const { metadata, spec, status } = pod;
    if (status?.phase === 'Succeeded' || metadata.deletionTimestamp) return undefined;
    // Failed Jobs keep their pods for weeks, and must not crowd out what fails now.
    if (status?.phase === 'Failed') return 5;
    const system = metadata.namespace === 'kube-system';
    if (!isPodReady(pod) || statusesOf(pod).some(restarted)) return system || spec.hostNetwork ? 0 : 1;
    if (called.has(`${metadata.namespace}/${metadata.name}`)) return 2;
    if (system) return readOnMachine.has(spec.nodeName ?? '') ? undefined : 3;
    // What a healthy replica also says is not what ails the others.
    return sick.has(groupOf(pod)) ? 4 : undefined;
  };
  const ranked = (api.pods ?? []).flatMap((pod) => {
    const rank = rankOf(pod);
    return rank === undefined || !statusesOf(pod).some(hasRun) ? [] : [{ pod, rank }];
  });
  const taken = new Map<string, number>();
  return ranked
    .sort((a, b) => a.rank - b.rank || born(b.pod).localeCompare(born(a.pod)))
    .flatMap(({ pod }): WantedLog[] => {
      const { name, namespace = '' } = pod.metadata;
      const group = groupOf(pod);
      const count = taken.get(group) ?? 0;
      taken.set(group, count + 1);
      return (count < PODS_PER_OWNER ? statusesOf(pod).filter(hasRun) : []).flatMap((status) => {
        const log = { namespace, pod: name, container: status.name, node: pod.spec.nodeName };
        // While a container waits to run again, its last run is served as both.
        return restarted(status) && !status.state?.waiting ? [log, { ...log, previous: true }] : [log];
      });
    });
}

export async function collectLogs(
  api: KubeClient,
  wanted: readonly WantedLog[],
  signal: AbortSignal,
): Promise<{ logs: ContainerLog[]; gaps: Gap[] }> {
  const gaps: Gap[] = [];
  if (wanted.length > MOST_LOGS) {
    gaps.push({
      what: 'logs',
      reason: `only the ${MOST_LOGS} most telling of ${wanted.length} were read`,
      minor: true,
    });
  }
  const read = async (log: WantedLog): Promise<ContainerLog[]> => {
    const { namespace, pod, container, previous = false } = log;
    const query = {
      container,
      previous: String(previous),
      timestamps: 'true',
      tailLines: '400',
      limitBytes: '1000000',
    };
    const path = withQuery(`/api/v1/namespaces/${namespace}/pods/${pod}/log`, query);
    const { value, error } = await attempt(LOG_MS, signal, (inTime) => api.text(path, inTime));
    if (!error) return [{ ...log, ...logText(value.split('\n')) }];
    // The pod or that run of it has gone since it was listed.
    if ([400, 404].includes(statusOf(error) ?? 0)) return [];
    const gap = gapOf(`logs/${namespace}/${pod}/${container}`, error, true);
    gaps.push(gap);
    return gap.kind === 'forbidden' ? [] : [{ ...log, text: '', error: error.message }];
  };
  return { logs: (await Promise.all(wanted.slice(0, MOST_LOGS).map(read))).flat(), gaps };
}
