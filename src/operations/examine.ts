import { collect, type Depth, type MachineTarget, type Target } from '../diagnosis/collect/index.ts';
import type { Snapshot } from '../diagnosis/snapshot.ts';
import type { Task } from '../engine/step.ts';
import { KubeClient } from '../kube/client.ts';
import { connectionFromKubeconfig } from '../kube/foreign.ts';
import { messageOf } from '../model/error.ts';
import type { Evidence } from '../model/finding.ts';
import { floatingAddress } from '../node/system/needs.ts';
import type { Machine } from '../providers/provider.ts';
import { providerName } from '../spec/groups.ts';
import type { MachineRecord } from '../state/record.ts';
import { within } from '../util/deadline.ts';
import { proofTarget } from './proof.ts';
import type { Session } from './session.ts';
import { specInForce } from './spec-in-force.ts';

export type Source = { readonly session: Session } | { readonly kubeconfig: string; readonly kubeContext?: string };

export interface Examination {
  readonly depth: Depth;
  /** The caller is changing the cluster, so parts of it may not be there yet. */
  readonly changing?: boolean;
  readonly probeImage?: string;
  /** Ask the provider about the machines that answer too. */
  readonly thorough?: boolean;
}

const MOST_SIGHTINGS = 16;
const SIGHTING_MS = 10_000;

/** What the provider sees of the machines, those that do not answer first. A provider that fails takes nothing away. */
async function sightingsOf(session: Session, thorough: boolean, outer: AbortSignal): Promise<Map<string, Evidence[]>> {
  const { provider, record } = session;
  if (!provider.evidence) return new Map();
  const signal = within(outer, SIGHTING_MS);
  const all = record.machines.flatMap((each) => (each.host === undefined && session.machine(each)) || []);
  const isUp = ({ state }: Machine): boolean => state === 'running';
  const chosen = [...all.filter((each) => !isUp(each)), ...(thorough ? all.filter(isUp) : [])].slice(0, MOST_SIGHTINGS);
  const failed = (error: unknown): Evidence[] => [
    { source: 'provider', text: `could not be asked: ${messageOf(error)}` },
  ];
  const seen = await Promise.all(chosen.map(async (machine) => provider.evidence?.(machine, signal).catch(failed)));
  return new Map(chosen.map(({ name }, index) => [name, seen[index] ?? []]));
}

function machineTarget(session: Session, machine: MachineRecord, sightings: Evidence[] | undefined): MachineTarget {
  const { name, role, group, addresses } = machine;
  const seen = session.machine(machine);
  const state = !seen ? 'missing' : seen.state === 'unreachable' || seen.unfinished ? 'unknown' : seen.state;
  const known = { name, role, group, address: addresses?.[0], state, error: session.outage(machine) } as const;
  return {
    known: { ...known, ...(sightings && { sightings }) },
    ...(state === 'running' && { host: session.host(machine) }),
  };
}

async function sessionTarget(
  session: Session,
  { changing, thorough = false }: Examination,
  { signal }: Task,
): Promise<Target> {
  const sightings = await sightingsOf(session, thorough, signal);
  const { record } = session;
  const { spec } = record.cluster;
  return {
    origin: 'slipway',
    cluster: {
      name: session.name,
      provider: providerName(spec),
      version: record.version,
      phase: record.phase,
      createdAt: record.createdAt,
      changing,
      endpoint: record.infrastructure?.endpoint,
      floatingAddress: floatingAddress(specInForce(record)),
      podCidrs: spec.network.pods,
      serviceCidrs: spec.network.services,
      dnsDomain: spec.network.dnsDomain,
      networkPlugin: spec.network.plugin,
    },
    servers: record.infrastructure && record.etcd.formed ? await proofTarget(session) : undefined,
    machines: record.machines
      .filter(
        (each) =>
          !each.leaving?.final && (each.identity || !each.joining || (thorough && session.machine(each)?.unfinished)),
      )
      .map((machine) => machineTarget(session, machine, sightings.get(machine.name))),
  };
}

/** A snapshot of the cluster. It is not redacted. A session must have observed its machines. */
export async function examine(source: Source, examination: Examination, task: Task): Promise<Snapshot> {
  const { depth, changing, probeImage } = examination;
  const from = (target: Target): Promise<Snapshot> =>
    collect(
      { ...target, servers: target.servers && { ...target.servers, ...(probeImage && { probeImage }) } },
      depth,
      task,
    );
  if ('session' in source) return from(await sessionTarget(source.session, examination, task));
  const connection = await connectionFromKubeconfig(source.kubeconfig, source.kubeContext);
  const endpoint = new KubeClient(connection);
  try {
    const cluster = { name: new URL(endpoint.url).host, changing };
    return await from({
      origin: 'kubeconfig',
      cluster,
      servers: { endpoint },
      namespace: connection.namespace ?? 'default',
    });
  } finally {
    endpoint.close();
  }
}
