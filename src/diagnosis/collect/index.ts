import type { Task } from '../../engine/step.ts';
import { prove, type ProofTarget } from '../../kube/proof/index.ts';
import { diagnose } from '../rules/index.ts';
import type { Probe, Snapshot } from '../snapshot.ts';
import { Hops } from './hops.ts';
import { probeMachines, probeResolvers, probeTunnels } from './paths.ts';
import { read } from './read.ts';
import type { Depth, Target } from './target.ts';
import { probeWebhooks } from './webhook-paths.ts';

export type { Depth, MachineTarget, Target } from './target.ts';

/** A check that fails for this long has failed. One that cannot run yet, as while its pod starts, gets the patience. */
const FAILING_MS = 7000;
const PATIENCE_MS = 20_000;
const LONGEST_PROOF_MS = 25_000;
/** Once a cause is known, the proof only looks for others. */
const SHORTEST_PROOF_MS = 6000;

async function withPaths({ machines }: Target, snapshot: Snapshot, signal: AbortSignal): Promise<Snapshot> {
  if (!machines) return snapshot;
  const hops = new Hops((name) => {
    const host = machines.find(({ known }) => known.name === name)?.host;
    if (!host) throw new TypeError(`${name} takes no commands.`);
    return host;
  }, signal);
  const probing = [probeMachines, probeTunnels, probeResolvers, probeWebhooks].map((probe) => probe(hops, snapshot));
  const probes: Probe[] = (await Promise.all(probing)).flat();
  return { ...snapshot, probes };
}

const isExplained = (snapshot: Snapshot): boolean =>
  diagnose(snapshot).causes.some(({ confidence }) => confidence === 'high');

async function withProof(target: Target, servers: ProofTarget, first: Snapshot, task: Task): Promise<Snapshot> {
  const { signal } = task;
  const enough = new AbortController();
  const started = performance.now();
  let timer = setTimeout(() => enough.abort(), LONGEST_PROOF_MS);
  const options = { patienceMs: PATIENCE_MS, failingMs: FAILING_MS, enough: enough.signal };
  // The rules judge the add-ons' objects with all the others.
  const proving = prove({ ...servers, extraChecks: undefined }, options, task);
  let explained = false;
  const probing = withPaths(target, first, signal).then((snapshot) => {
    explained = isExplained(snapshot);
    if (!explained) return snapshot;
    clearTimeout(timer);
    timer = setTimeout(() => enough.abort(), SHORTEST_PROOF_MS - (performance.now() - started));
    return snapshot;
  });
  // The proof removes its pods even when the rest has failed.
  await Promise.allSettled([proving, probing]);
  clearTimeout(timer);
  const [proof, probed] = await Promise.all([proving, probing]);
  // What went wrong for the probes is in the logs only now.
  const last = proof.ok || explained ? probed : await read(target, signal);
  const left = proof.warnings
    .filter(({ code }) => code === 'PROBES_LEFT')
    .map(({ message, fix }) => ({ what: 'clean-up', reason: `${message} ${fix}` }));
  return { ...last, probes: probed.probes, checks: proof.checks, gaps: [...(last.gaps ?? []), ...left] };
}

/** Fills a snapshot. Every part has a deadline, and what cannot be had becomes a gap; only an abort throws. */
export async function collect(target: Target, depth: Depth, task: Task): Promise<Snapshot> {
  task.progress('reading the cluster');
  const first = await read(target, task.signal);
  if (depth === 'passive') return first;
  task.progress('probing');
  if (depth === 'proof' && target.servers && first.endpoint?.ready)
    return withProof(target, target.servers, first, task);
  const probed = await withPaths(target, first, task.signal);
  if (depth === 'paths') return probed;
  const gap = { what: 'proof', reason: "the cluster's endpoint does not serve", kind: 'unreachable' } as const;
  return { ...probed, gaps: [...(probed.gaps ?? []), gap] };
}
