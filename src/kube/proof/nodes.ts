import type { Check } from '../../model/results.ts';
import { conditionOf, isNodeReady, kubeletVersionOf, type Node } from '../objects.ts';
import { type Probe, Probes } from './probes.ts';
import { nextSeat, planRing } from './ring.ts';
import { failed, passed, type Run, shared, unknown, type Verdict } from './run.ts';
import { checkTraffic, isProbe, PROBE_CHECKS } from './traffic.ts';

export function judgeNode(name: string, node: Node | undefined, version?: string): Verdict {
  if (!node) return failed(`${name} has not registered as a Node`);
  if (node.metadata.deletionTimestamp) return failed(`${name} is being deleted`, 0);
  if (!isNodeReady(node)) {
    return failed(`${name} is not Ready: ${conditionOf(node, 'Ready')?.message ?? 'its kubelet has not reported'}`);
  }
  const running = kubeletVersionOf(node);
  if (version !== undefined && running !== version) return failed(`${name} runs kubelet ${running}, not ${version}`);
  return passed(`Ready, kubelet ${running}`);
}

/** Each node's own state, and the traffic of a probe on it. */
export function checkNodes(run: Run, image: () => Promise<string>, only?: readonly string[]): Promise<Check[]> {
  const nodes = shared(
    async () => new Map((await run.list<Node>('/api/v1/nodes')).map((node) => [node.metadata.name, node])),
    250,
    true,
  );
  return run.family('node', nodes, async (first) => {
    const versions = new Map(run.target.nodes?.map(({ name, version }) => [name, version]));
    const all = [...(run.target.nodes ? versions : first).keys()];
    const names = only ? [...new Set(only)] : all;
    const noProbe = (name: string): Verdict | undefined => {
      const down = run.downReason(name);
      if (down !== undefined) return failed(down);
      const system = first.get(name)?.status?.nodeInfo?.operatingSystem || 'linux';
      return system === 'linux' ? undefined : { status: 'skipped', detail: `the probe does not run on ${system}` };
    };
    const spares = all.filter((name) => !noProbe(name) && judgeNode(name, first.get(name)).status === 'passed');
    const seats = planRing(
      names.filter((name) => !noProbe(name)),
      spares,
    );
    const probes = new Probes(run, image);
    const running = new Map<number, Probe>();

    const probeAt = async (seat: number): Promise<Probe | Verdict> => {
      const name = seats[seat]?.node ?? '';
      // A pod that comes before the node's network does would sit out the kubelet's back-off.
      const state = judgeNode(name, (await nodes()).get(name));
      if (state.status !== 'passed') return { ...state, status: 'unknown' };
      // Early, so that kube-proxy knows the Service by the time the pods run. Its failure is reported by its check.
      probes.service().catch(() => undefined);
      const probe = await probes.start(seat, name);
      if (isProbe(probe)) running.set(seat, probe);
      else running.delete(seat);
      return probe;
    };
    const peerOf = async (seat: number): Promise<Probe | Verdict> => {
      const next = await probeAt((seat + 1) % seats.length);
      if (isProbe(next)) return next;
      // A neighbour that does not come up fails its own checks, not this node's.
      const overdue = next.graceMs !== undefined || run.elapsedMs > Math.min(run.patienceMs / 2, 15_000);
      const other = overdue ? nextSeat(seats.length, seat, (index) => running.has(index)) : undefined;
      return running.get(other ?? -1) ?? unknown(`there is no peer to reach: ${next.detail}`, next.graceMs);
    };

    const seatOf = new Map(seats.flatMap(({ node, checked }, seat) => (checked ? [[node, seat] as const] : [])));
    const checksOf = async (node: string): Promise<Check[]> => {
      const seat = seatOf.get(node) ?? -1;
      const obstacle = noProbe(node);
      const judge = async (): Promise<Verdict> => judgeNode(node, (await nodes()).get(node), versions.get(node));
      const [own, traffic] = await Promise.all([
        run.check(`node/${node}`, judge, node),
        obstacle
          ? PROBE_CHECKS.map((kind) => ({ name: `${kind}/${node}`, status: obstacle.status, detail: obstacle.detail }))
          : checkTraffic(run, probes, { node, self: () => probeAt(seat), peer: () => peerOf(seat) }),
      ]);
      return [own, ...traffic];
    };
    if (names.length === 0 && !only) return [{ name: 'node', status: 'failed', detail: 'the cluster has no nodes' }];
    // Nobody checks a lone node's peer, so nobody else would start it in time.
    if (seats[1]?.checked === false) probeAt(1).catch(() => undefined);
    return (await Promise.all(names.map(checksOf))).flat();
  });
}
