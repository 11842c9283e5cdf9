import type { Task } from '../engine/step.ts';
import { prove, type ProofTarget } from '../kube/proof/index.ts';
import { SlipwayError } from '../model/error.ts';
import { clusterSubject } from '../model/finding.ts';
import type { Proof } from '../model/results.ts';
import { proveAddons } from './addons.ts';
import { proveCloudController } from './cloud.ts';
import { peerUrlOf } from './clients.ts';
import { controlPlanesOf, etcdMembersOf, isSettled, nodesOf } from './roster.ts';
import type { Session } from './session.ts';
import { imagesAt } from './versions.ts';

export async function proofTarget(session: Session, patienceMs: number = 15_000): Promise<ProofTarget> {
  const { clients } = session;
  const record = { ...session.record, machines: session.record.machines.filter(isSettled) };
  const { network } = record.cluster.spec;
  const down = record.machines.flatMap((machine) => {
    const reason = session.outage(machine);
    return reason ? [[machine.name, reason] as const] : [];
  });
  return {
    endpoint: await clients.endpoint(),
    apiServers: await Promise.all(
      controlPlanesOf(record).map(async (machine) => ({
        machine: machine.name,
        client: await clients.apiServer(machine),
      })),
    ),
    etcd: await Promise.all(
      etcdMembersOf(record).map(async (machine) => ({
        machine: machine.name,
        peerUrl: peerUrlOf(machine),
        client: await clients.etcd(machine),
      })),
    ),
    nodes: nodesOf(record).map(({ name, version = record.version }) => ({ name, version })),
    down: Object.fromEntries(down),
    probeImage: imagesAt(record, record.version).references.probe,
    dnsDomain: network.dnsDomain,
    networkEnforcesPolicy: !['builtin', 'flannel'].includes(network.plugin),
    extraChecks: async (task) =>
      (
        await Promise.all([proveAddons(session, patienceMs, task), proveCloudController(session, patienceMs, task)])
      ).flat(),
  };
}

export async function proveCluster(session: Session, options: Parameters<typeof prove>[1], task: Task): Promise<Proof> {
  return prove(await proofTarget(session, options.patienceMs), options, task);
}

export function refuseUnproven(name: string, { ok, checks }: Proof): void {
  if (ok) return;
  const bad = checks.filter(({ status }) => status === 'failed' || status === 'unknown');
  const first = bad.find(({ status }) => status === 'failed') ?? bad[0];
  throw new SlipwayError(`The cluster does not work: ${first?.name}: ${first?.detail}`, {
    code: 'PROOF_FAILED',
    subject: clusterSubject(name),
    evidence: bad.slice(0, 10).map((check) => ({ source: check.name, text: check.detail })),
    fix: `The machines are kept. Look at them with \`slipway exec ${name} MACHINE\`, mend the cause, then repeat the command.`,
  });
}
