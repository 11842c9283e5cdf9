import type { KubeClient } from '../kube/client.ts';
import type { Node } from '../kube/objects.ts';
import { CRI_SOCKET } from '../node/containerd.ts';
import type { NodeSettings } from '../node/settings.ts';
import type { Taint } from '../spec/schema.ts';
import { minorOf } from '../spec/versions.ts';
import { taintsOf } from './config.ts';

type Wanted = Pick<NodeSettings, 'spec' | 'role' | 'group'>;

/** Set in the same write as the labels and taints, so it tells that they have been given. */
export const GROUP_LABEL = 'slipway.dev/group';

/** The keys of the labels and taints that came from the spec, so that those which leave it can be taken off. */
const OWN_KEYS = 'slipway.dev/keys';

export const isRegistered = (node: Node | undefined): boolean => node?.metadata.labels?.[GROUP_LABEL] !== undefined;

const ownKeys = (wanted: Wanted): string[] => [
  ...taintsOf(wanted).map(({ key }) => `taint:${key}`),
  ...Object.keys(wanted.group.labels).map((key) => `label:${key}`),
];

const keysOn = (node: Node): string[] => node.metadata.annotations?.[OWN_KEYS]?.split(' ').filter(Boolean) ?? [];

/** The taints of the spec that a Node lacks. */
export const missingTaints = (node: Node, wanted: Wanted): Taint[] =>
  taintsOf(wanted).filter(
    ({ key, effect, value = '' }) =>
      !node.spec?.taints?.some((has) => has.key === key && has.effect === effect && (has.value ?? '') === value),
  );

/** Whether a Node has the labels and taints of the spec, and none that have left it. */
export const isMarkedAsWanted = (node: Node, wanted: Wanted): boolean =>
  keysOn(node).toSorted().join() === ownKeys(wanted).toSorted().join() &&
  missingTaints(node, wanted).length === 0 &&
  Object.entries(wanted.group.labels).every(([key, value]) => node.metadata.labels?.[key] === value);

/** Makes a Node count as registered. It is given no label or taint that changes what runs on it. */
export async function claimNode(
  api: KubeClient,
  name: string,
  wanted: Wanted & { groupName: string },
  signal: AbortSignal,
): Promise<void> {
  const metadata = {
    labels: { [GROUP_LABEL]: wanted.groupName },
    annotations: { [OWN_KEYS]: ownKeys(wanted).join(' ') },
  };
  await api.patch(`/api/v1/nodes/${name}`, { metadata }, 'merge', signal);
}

/** Gives a Node what kubeadm would mark it with, and its group's labels and taints. Others' taints stay. */
export async function registerNode(
  api: KubeClient,
  node: Node,
  wanted: Wanted & { groupName: string; version: string },
  signal: AbortSignal,
): Promise<void> {
  const ours = taintsOf(wanted);
  const earlier = keysOn(node);
  const dropped = earlier.flatMap((key) =>
    key.startsWith('label:') ? [[key.slice('label:'.length), null] as const] : [],
  );
  const others = (node.spec?.taints ?? [])
    .filter(({ key }) => !earlier.includes(`taint:${key}`))
    .filter((taint) => !ours.some(({ key, effect }) => key === taint.key && effect === taint.effect));
  const controlPlane = {
    'node-role.kubernetes.io/control-plane': '',
    'node.kubernetes.io/exclude-from-external-load-balancers': ours.length > 0 ? '' : null,
  };
  const patch = {
    metadata: {
      // Taints are replaced as a whole list, so the write must fail if another came in between.
      resourceVersion: node.metadata.resourceVersion,
      labels: {
        ...Object.fromEntries(dropped),
        ...(wanted.role === 'control-plane' && controlPlane),
        ...wanted.group.labels,
        [GROUP_LABEL]: wanted.groupName,
      },
      annotations: {
        [OWN_KEYS]: ownKeys(wanted).join(' '),
        // Before 1.34, `kubeadm upgrade` reads the runtime's socket from here.
        ...(minorOf(wanted.version) < 34 && { 'kubeadm.alpha.kubernetes.io/cri-socket': CRI_SOCKET }),
      },
    },
    spec: { taints: [...others, ...ours] },
  };
  await api.patch(`/api/v1/nodes/${node.metadata.name}`, patch, 'merge', signal);
}
