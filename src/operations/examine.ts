import { collect, type Depth, type MachineTarget, type Target } from '../diagnosis/collect/index.ts';
import type { Snapshot } from '../diagnosis/snapshot.ts';
import type { Task } from '../engine/step.ts';
import { KubeClient } from '../kube/client.ts';
import { connectionFromKubeconfig } from '../kube/foreign.ts';
import { floatingAddress } from '../node/system/needs.ts';
import { providerName } from '../spec/groups.ts';
import type { MachineRecord } from '../state/record.ts';
import { proofTarget } from './proof.ts';
import type { Session } from './session.ts';
import { specInForce } from './spec-in-force.ts';

export type Source = { readonly session: Session } | { readonly kubeconfig: string; readonly kubeContext?: string };

export interface Examination {
  readonly depth: Depth;
  /** The caller is changing the cluster, so parts of it may not be there yet. */
  readonly changing?: boolean;
  readonly probeImage?: string;
}

function machineTarget(session: Session, machine: MachineRecord): MachineTarget {
  const { name, role, group, addresses } = machine;
  const seen = session.machine(machine);
  const state = !seen ? 'missing' : seen.state === 'unreachable' ? 'unknown' : seen.state;
  const known = { name, role, group, address: addresses?.[0], state, error: session.outage(machine) } as const;
  return { known, ...(state === 'running' && { host: session.host(machine) }) };
}

async function sessionTarget(session: Session, changing: boolean | undefined): Promise<Target> {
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
      .filter(({ joining, identity, leaving }) => !leaving?.final && (identity || !joining))
      .map((machine) => machineTarget(session, machine)),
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
  if ('session' in source) return from(await sessionTarget(source.session, changing));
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
