import { GROUP_LABEL } from '../kubeadm/registration.ts';
import { RESERVED_GROUP_NAMES } from '../spec/groups.ts';
import { DNS_LABEL } from '../spec/schema/fields.ts';
import { fingerprint } from '../util/fingerprint.ts';
import type { Taint } from '../kube/objects.ts';
import { type FoundMachine, sharedBy } from './found.ts';

/** Set by the kubelet, a cloud, a driver or a manager for one machine. A new machine must not be given them. */
const OTHERS_LABELS =
  /^((beta\.|topology\.|failure-domain\.beta\.|(feature\.)?node\.)?kubernetes\.io|[^/]*(slipway\.dev|x-k8s\.io|kubeone\.io|k8c\.io|nvidia\.com|csi\.[^/]*|eks\.amazonaws\.com)|topology\.[^/]*|machine-controller)\/|^node-role\.kubernetes\.io\/(control-plane|master)$/;
/** These tell of a state, and whoever set them takes them off again. */
const PASSING_TAINTS =
  /^(node(\.cloudprovider)?\.kubernetes\.io|node\.cilium\.io|node\.cluster\.x-k8s\.io)\/|(ForDeletion|ByClusterAutoscaler|OfClusterAutoscaler)$/;
const KEEPS_BALANCERS_AWAY = 'node.kubernetes.io/exclude-from-external-load-balancers';
const LONGEST_NAME = 14;

const taintsOn = ({ node }: FoundMachine): Taint[] =>
  (node?.spec?.taints ?? [])
    .filter(({ key }) => !PASSING_TAINTS.test(key))
    .map(({ key, value, effect }) => ({ key, ...(value && { value }), effect }))
    .toSorted((a, b) => `${a.key}:${a.effect}`.localeCompare(`${b.key}:${b.effect}`));

/** What all the Nodes of a group have. The rest stays on each Node, as Slipway leaves others' marks alone. */
export function marksOf(members: readonly FoundMachine[]): { labels: Record<string, string>; taints: Taint[] } {
  const keyed = members.map((each) => Object.fromEntries(taintsOn(each).map((taint) => [fingerprint(taint), taint])));
  const taints = Object.values(sharedBy(keyed));
  const isOwn = ([key]: [string, string]): boolean =>
    key === KEEPS_BALANCERS_AWAY ? members[0]?.role === 'worker' || taints.length === 0 : !OTHERS_LABELS.test(key);
  const labels = Object.entries(sharedBy(members.map(({ node }) => node?.metadata.labels ?? {})));
  return { labels: Object.fromEntries(labels.filter(isOwn)), taints };
}

function wishedName({ node }: FoundMachine): string {
  const labels = node?.metadata.labels ?? {};
  const roles = Object.keys(labels).flatMap((key) => /^node-role\.kubernetes\.io\/(.+)$/.exec(key)?.[1] ?? []);
  const usable = (name: string): boolean =>
    DNS_LABEL.test(name) && name.length <= LONGEST_NAME && !RESERVED_GROUP_NAMES.includes(name);
  return labels[GROUP_LABEL] ?? roles.toSorted().find(usable) ?? 'workers';
}

/** Workers share a group when they have the same role, taints and kubelet settings. */
export function workerGroups(
  workers: readonly FoundMachine[],
  settingsOf: (machine: FoundMachine) => unknown,
): Map<string, FoundMachine[]> {
  const names = new Map<string, string>();
  const groups = new Map<string, FoundMachine[]>();
  for (const worker of workers.toSorted((a, b) => a.name.localeCompare(b.name, 'en', { numeric: true }))) {
    const wish = wishedName(worker);
    const kind = fingerprint([wish, taintsOn(worker), settingsOf(worker)]);
    let name = names.get(kind) ?? wish;
    for (let number = 2; !names.has(kind) && groups.has(name); number++) name = `${wish}-${number}`;
    names.set(kind, name);
    groups.set(name, [...(groups.get(name) ?? []), worker]);
  }
  return groups;
}
