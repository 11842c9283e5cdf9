import { isNodeReady, isPodReady } from '../../kube/objects.ts';
import type { ApiObjects, Gap, Snapshot } from '../snapshot.ts';
import type { MachineTarget } from './target.ts';

export const MOST_MACHINES = 48;
const HEALTHY_PEERS = 3;
/** Two renewals of a lease. A silent kubelet's Node stays Ready for longer than that. */
const LAGGING_MS = 20_000;

const SUSPICION = { notReady: 4, ailing: 3, systemPodDown: 2, podDown: 1, none: 0 } as const;

/** By name, how much the API's objects speak against each Node. */
function suspicions({ nodes = [], pods = [], leases = [] }: ApiObjects): Map<string, number> {
  const found = new Map<string, number>(nodes.map(({ metadata }) => [metadata.name, SUSPICION.none]));
  const raise = (node: string, level: number): void => {
    if ((found.get(node) ?? level) < level) found.set(node, level);
  };
  for (const node of nodes) {
    const { metadata, status } = node;
    if (!isNodeReady(node)) raise(metadata.name, SUSPICION.notReady);
    if (status?.conditions?.some((each) => each.status === 'True' && /(Pressure|Unavailable)$/.test(each.type)))
      raise(metadata.name, SUSPICION.ailing);
  }
  const heartbeats = leases
    .filter(({ metadata }) => metadata.namespace === 'kube-node-lease')
    .map(({ metadata, spec }) => ({ node: metadata.name, time: Date.parse(spec?.renewTime ?? '') || 0 }));
  // The median, so that one node whose clock is ahead does not make all the others late.
  const usual = heartbeats.map(({ time }) => time).sort((a, b) => a - b)[heartbeats.length >> 1] ?? 0;
  for (const { node, time } of heartbeats) if (Math.abs(usual - time) > LAGGING_MS) raise(node, SUSPICION.ailing);
  for (const pod of pods) {
    const { metadata, spec, status } = pod;
    if (!spec.nodeName || isPodReady(pod) || status?.phase === 'Succeeded' || status?.phase === 'Failed') continue;
    const system = metadata.namespace === 'kube-system' || spec.hostNetwork;
    raise(spec.nodeName, system ? SUSPICION.systemPodDown : SUSPICION.podDown);
  }
  return found;
}

/** Of a large cluster: the servers, a few of the healthiest workers to compare with, then the most suspicious. */
export function chooseMachines(machines: readonly MachineTarget[], api: ApiObjects = {}): MachineTarget[] {
  const levels = suspicions(api);
  const levelOf = ({ known }: MachineTarget): number => levels.get(known.name) ?? SUSPICION.notReady;
  const running = machines.filter(({ host }) => host);
  const workers = running.filter(({ known }) => known.role === 'worker');
  const peers = workers
    .filter((worker) => levelOf(worker) < SUSPICION.notReady)
    .sort((a, b) => levelOf(a) - levelOf(b))
    .slice(0, HEALTHY_PEERS);
  return [
    ...running.filter(({ known }) => known.role !== 'worker'),
    ...peers,
    ...workers.filter((worker) => !peers.includes(worker)).sort((a, b) => levelOf(b) - levelOf(a)),
  ].slice(0, MOST_MACHINES);
}

/** It is minor, or no large cluster could ever be called healthy. */
export function unchosenGap(machines: readonly MachineTarget[], chosen: readonly MachineTarget[]): Gap[] {
  const running = machines.filter(({ host }) => host).length;
  if (running === chosen.length) return [];
  const reason =
    `only ${chosen.length} of the ${running} running machines were read: the servers, the most suspicious workers ` +
    'and a few healthy ones. The others were seen only through the API';
  return [{ what: 'machines', reason, minor: true }];
}

/** A sentence for the user, if some machines were passed over. */
export function unchosenNote({ gaps = [] }: Snapshot): string | undefined {
  const gap = gaps.find(({ what, minor }) => what === 'machines' && minor);
  return gap && `The cluster is large, so ${gap.reason}.`;
}
