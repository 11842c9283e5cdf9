import type { Labels } from '../../kube/objects.ts';
import { PROOF_LABEL } from '../../kube/proof/leftovers.ts';
import { type Selector, selects } from '../../kube/selector.ts';
import { clusterSubject, type Subject } from '../../model/finding.ts';
import type { Check } from '../../model/results.ts';
import type * as S from '../snapshot.ts';
import { append, groupBy, keyOf, subjectOf } from './words.ts';

export type Inspected = S.MachineState & { readonly host: S.HostState };

type WithConditions = { readonly status?: { readonly conditions?: readonly S.ApiCondition[] } };

export const conditionIn = (object: WithConditions | undefined, type: string): S.ApiCondition | undefined =>
  object?.status?.conditions?.find((condition) => condition.type === type);

export const isReady = (object: WithConditions | undefined): boolean => conditionIn(object, 'Ready')?.status === 'True';

export const isActive = ({ metadata, status }: S.ApiPod): boolean =>
  !metadata.deletionTimestamp && status?.phase !== 'Succeeded' && status?.phase !== 'Failed';

export const internalAddress = (node: S.ApiNode | undefined): string | undefined =>
  node?.status?.addresses?.find(({ type }) => type === 'InternalIP')?.address;

export const lastSeen = (event: S.ApiEvent): string | undefined =>
  event.series?.lastObservedTime ?? event.lastTimestamp ?? event.eventTime ?? event.metadata.creationTimestamp;

const byKey = <T extends { readonly metadata: S.ApiMetadata }>(objects: readonly T[] = []): Map<string, T> =>
  new Map(objects.map((object) => [keyOf(object.metadata), object]));

const isOurs = ({ metadata }: { readonly metadata: S.ApiMetadata }): boolean => !!metadata.labels?.[PROOF_LABEL];

export const withoutProof = <T extends { readonly metadata: S.ApiMetadata }>(objects: readonly T[] = []): T[] =>
  objects.filter((object) => !isOurs(object));

/** A snapshot with its indexes, built once, so that no rule has to search a list. */
export class View {
  readonly snapshot: S.Snapshot;
  readonly api: S.ApiObjects;
  readonly facts: S.ClusterFacts;
  readonly cluster: Subject;
  readonly changing: boolean;
  readonly now: number;
  readonly machines: ReadonlyMap<string, S.MachineState>;
  readonly inspected: readonly Inspected[];
  readonly nodes: ReadonlyMap<string, S.ApiNode>;
  readonly pods: readonly S.ApiPod[];
  readonly services: ReadonlyMap<string, S.ApiService>;
  readonly serviceAt: ReadonlyMap<string | undefined, S.ApiService>;
  readonly checks: ReadonlyMap<string, Check>;
  readonly probes: ReadonlyMap<S.Probe['kind'], readonly S.Probe[]>;
  readonly leases: ReadonlyMap<string, S.ApiLease>;
  /** By `Kind/namespace/name`. */
  readonly workloads = new Map<string, S.ApiWorkload>();
  readonly #events: Map<string, S.ApiEvent[]>;
  readonly #logs: Map<string, S.ContainerLog[]>;
  readonly #labelled = new Map<string, S.ApiPod[]>();
  readonly #owned: Map<string, S.ApiPod[]>;
  readonly #backends = new Map<S.ApiService, S.ApiPod[]>();
  readonly #unserved: Map<string | undefined, S.ApiPod[]>;
  readonly #gaps: ReadonlySet<string>;
  readonly #known = new Map<string, unknown>();
  readonly #lastRenewal: number;

  constructor(snapshot: S.Snapshot) {
    const { api = {}, cluster = {}, machines = [] } = snapshot;
    this.snapshot = snapshot;
    this.api = api;
    this.facts = cluster;
    this.cluster = clusterSubject(cluster.name ?? 'cluster');
    this.changing = cluster.changing === true;
    this.now = Date.parse(snapshot.time ?? '');
    this.machines = new Map(machines.map((machine) => [machine.name, machine]));
    this.inspected = machines.filter((machine): machine is Inspected => machine.host !== undefined);
    this.nodes = new Map(api.nodes?.map((node) => [node.metadata.name, node]));
    this.pods = withoutProof(api.pods);
    this.services = byKey(withoutProof(api.services));
    this.serviceAt = new Map([...this.services.values()].map((service) => [service.spec.clusterIP, service]));
    this.checks = new Map(snapshot.checks?.map((check) => [check.name, check]));
    this.probes = groupBy(snapshot.probes, ({ kind, outcome }) => (outcome === 'unknown' ? undefined : kind));
    this.#gaps = new Set(snapshot.gaps?.map(({ what }) => what.toLowerCase()));
    this.leases = byKey(api.leases);
    const renewals = (api.leases ?? []).map(({ spec }) => Date.parse(spec?.renewTime ?? '') || 0);
    this.#lastRenewal = renewals.reduce((a, b) => Math.max(a, b), 0);
    this.#events = groupBy(api.events, ({ type, involvedObject: object }) =>
      object && type !== 'Normal' ? `${object.kind}/${keyOf(object)}` : undefined,
    );
    const logs = [...(snapshot.logs ?? []), ...this.inspected.flatMap(({ host }) => host.logs ?? [])];
    this.#logs = groupBy(logs, ({ namespace, pod }) => `${namespace}/${pod}`);

    const { deployments, replicaSets, daemonSets, statefulSets, jobs } = api;
    const kinds = {
      Deployment: deployments,
      ReplicaSet: replicaSets,
      DaemonSet: daemonSets,
      StatefulSet: statefulSets,
    };
    for (const [kind, list] of Object.entries({ ...kinds, Job: jobs })) {
      for (const workload of withoutProof(list)) this.workloads.set(`${kind}/${keyOf(workload.metadata)}`, workload);
    }
    this.#owned = groupBy(this.pods, (pod) => idOf(this.ownerOf(pod)));
    for (const pod of this.pods.filter(isActive)) {
      const { namespace, labels = {} } = pod.metadata;
      append(this.#labelled, `${namespace}`, pod);
      for (const [key, value] of Object.entries(labels)) append(this.#labelled, `${namespace}/${key}=${value}`, pod);
    }
    const served = new Set<S.ApiPod>();
    for (const service of this.services.values()) {
      const { metadata, spec } = service;
      if (Object.keys(spec.selector ?? {}).length === 0) continue;
      const pods = this.select(metadata.namespace, { matchLabels: spec.selector });
      this.#backends.set(service, pods);
      for (const pod of pods) served.add(pod);
    }
    const samples = [...this.#owned.values()].flatMap((pods) => pods.find(isReady) ?? []);
    this.#unserved = groupBy(samples, (pod) => (served.has(pod) ? undefined : pod.metadata.namespace));
  }

  /** Seconds since then. What has no time, or is in a snapshot that has none, counts as `otherwise`. */
  age(time: string | null | undefined, otherwise: number = Infinity): number {
    const seconds = (this.now - Date.parse(time ?? '')) / 1000;
    return Number.isNaN(seconds) ? otherwise : seconds;
  }

  /** Measured against the newest lease if that is older than the snapshot, in case the collector's clock is ahead. */
  leaseAge(namespace: string, name: string): number | undefined {
    const renewed = Date.parse(this.leases.get(`${namespace}/${name}`)?.spec?.renewTime ?? '');
    return Number.isNaN(renewed) ? undefined : (Math.min(this.#lastRenewal, this.now || Infinity) - renewed) / 1000;
  }

  /** Its kubelet has just taken a pod from the API, started it and reported so. */
  ranProbe(node: string): boolean {
    return this.checks.get(`exec/${node}`)?.status === 'passed';
  }

  heartbeatAge(node: string): number | undefined {
    return this.leaseAge('kube-node-lease', node);
  }

  /** Works something out once for this snapshot. */
  once<T>(key: string, make: () => T): T {
    if (!this.#known.has(key)) this.#known.set(key, make());
    return this.#known.get(key) as T;
  }

  /** Only from a whole list does it follow that something does not exist. */
  hasAll(kind: keyof S.ApiObjects): boolean {
    return this.api[kind] !== undefined && !this.#gaps.has(`api/${kind.toLowerCase()}`);
  }

  hostOf(name: string | undefined): S.HostState | undefined {
    return this.machines.get(name ?? '')?.host;
  }

  /** Newest first. Those of an earlier object of the same name are left out. */
  warnings(kind: string, metadata: S.ApiMetadata): S.ApiEvent[] {
    const sameObject = ({ involvedObject }: S.ApiEvent): boolean =>
      kind === 'Node' ||
      isMirror(metadata) ||
      !involvedObject?.uid ||
      !metadata.uid ||
      involvedObject.uid === metadata.uid;
    return (this.#events.get(`${kind}/${keyOf(metadata)}`) ?? [])
      .filter(sameObject)
      .sort((a, b) => (lastSeen(b) ?? '').localeCompare(lastSeen(a) ?? ''));
  }

  logsOf(pod: { name: string; namespace?: string }, container?: string): S.ContainerLog[] {
    return (this.#logs.get(keyOf(pod)) ?? []).filter((log) => container === undefined || log.container === container);
  }

  /** The active pods of a namespace that a selector matches. */
  select(namespace: string | undefined, selector: Selector | undefined): S.ApiPod[] {
    const lists = Object.entries(selector?.matchLabels ?? {}).map(([key, value]) => `${namespace}/${key}=${value}`);
    const [shortest = []] = [`${namespace}`, ...lists]
      .map((key) => this.#labelled.get(key) ?? [])
      .sort((a, b) => a.length - b.length);
    return shortest.filter((pod) => selects(selector, pod.metadata.labels));
  }

  /** Nothing for a Service without a selector. */
  backendsOf(service: S.ApiService | undefined): readonly S.ApiPod[] | undefined {
    const pods = service && this.#backends.get(service);
    return pods?.length || this.hasAll('pods') ? pods : undefined;
  }

  /** A Ready pod of each of the first workloads that no Service selects. */
  unserved(namespace: string | undefined): readonly S.ApiPod[] {
    return this.#unserved.get(namespace)?.slice(0, 100) ?? [];
  }

  podsOf(owner: Subject): readonly S.ApiPod[] {
    return this.#owned.get(idOf(owner)) ?? [];
  }

  /** What a user would edit: the Deployment and not its ReplicaSet. */
  ownerOf({ metadata }: { readonly metadata: S.ApiMetadata }, ownKind: string = 'Pod'): Subject {
    const { namespace, labels, ownerReferences: [owner] = [] } = metadata;
    if (!owner || owner.kind === 'Node') return subjectOf(ownKind, metadata);
    if (owner.kind !== 'ReplicaSet') return subjectOf(owner.kind, { name: owner.name, namespace });
    const [top] = this.workloads.get(`ReplicaSet/${namespace}/${owner.name}`)?.metadata.ownerReferences ?? [];
    if (top) return subjectOf(top.kind, { name: top.name, namespace });
    const hash = `-${labels?.['pod-template-hash']}`;
    return owner.name.endsWith(hash)
      ? subjectOf('Deployment', { name: owner.name.slice(0, -hash.length), namespace })
      : subjectOf(owner.kind, { name: owner.name, namespace });
  }

  configMap(name: string): Labels | undefined {
    return this.api.configMaps?.find(({ metadata }) => keyOf(metadata) === `kube-system/${name}`)?.data;
  }

  /** An operation has not yet given this machine a kubelet, so it may be in any state. */
  isBeingSetUp({ name, host }: S.MachineState): boolean {
    return this.changing && !this.nodes.has(name) && Object.keys(host?.kubelet?.config ?? {}).length === 0;
  }
}

export const idOf = (subject: Subject): string => `${subject.kind}/${keyOf(subject)}`;

export const isMirror = ({ ownerReferences, annotations }: S.ApiMetadata): boolean =>
  ownerReferences?.[0]?.kind === 'Node' || annotations?.['kubernetes.io/config.mirror'] !== undefined;
