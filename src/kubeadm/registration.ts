import type { KubeClient } from '../kube/client.ts';
import type { Node } from '../kube/objects.ts';
import { CRI_SOCKET } from '../node/containerd.ts';
import type { NodeSettings } from '../node/settings.ts';
import { minorOf } from '../spec/versions.ts';
import { taintsOf } from './config.ts';

type Wanted = Pick<NodeSettings, 'spec' | 'role' | 'group'>;

/** Set in the same write as the labels and taints, so it tells that they have been given. */
const GROUP_LABEL = 'slipway.dev/group';

/** The keys of the labels and taints that came from the spec, so that those which leave it can be taken off. */
const OWN_KEYS = 'slipway.dev/keys';

export const isRegistered = (node: Node | undefined): boolean => node?.metadata.labels?.[GROUP_LABEL] !== undefined;

/** Gives a Node what kubeadm would mark it with, and its group's labels and taints. Others' taints stay. */
export async function registerNode(
  api: KubeClient,
  node: Node,
  wanted: Wanted & { groupName: string; version: string },
  signal: AbortSignal,
): Promise<void> {
  const ours = taintsOf(wanted);
  const earlier = node.metadata.annotations?.[OWN_KEYS]?.split(' ') ?? [];
  const own = [
    ...ours.map(({ key }) => `taint:${key}`),
    ...Object.keys(wanted.group.labels).map((key) => `label:${key}`),
  ];
  const dropped = earlier.flatMap((key) =>
    key.startsWith('label:') ? [[key.slice('label:'.length), null] as const] : [],
  );
  const others = (node.spec?.taints ?? [])
    .filter(({ key }) => !earlier.includes(`taint:${key}`))
    .filter((taint) => !ours.some(({ key, effect }) => key === taint.key && effect === taint.effect));
  const controlPlane = {
    'node-role.kubernetes.io/control-plane': '',
    ...(ours.length > 0 && { 'node.kubernetes.io/exclude-from-external-load-balancers': '' }),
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
        [OWN_KEYS]: own.join(' '),
        // Before 1.34, `kubeadm upgrade` reads the runtime's socket from here.
        ...(minorOf(wanted.version) < 34 && { 'kubeadm.alpha.kubernetes.io/cri-socket': CRI_SOCKET }),
      },
    },
    spec: { taints: [...others, ...ours] },
  };
  await api.patch(`/api/v1/nodes/${node.metadata.name}`, patch, 'merge', signal);
}
