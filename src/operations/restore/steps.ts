import type { Step, Task } from '../../engine/step.ts';
import type { HostFacts } from '../../host/facts.ts';
import { reinstateEncryption } from '../../kubeadm/carried.ts';
import { announceRestore, fence, replacedFolder } from '../../kubeadm/fence.ts';
import { restoreMember, revisionAt } from '../../kubeadm/restore-etcd.ts';
import { clusterSubject } from '../../model/finding.ts';
import { dropBackup } from '../../node/backup.ts';
import type { Address } from '../../providers/provider.ts';
import type { MachineRecord } from '../../state/record.ts';
import { peerUrlOf } from '../clients.ts';
import type { Observation } from '../observe.ts';
import { planCreate } from '../planner/create.ts';
import { after, ids, inTurn, machineStep, MINUTE, UPLOADING } from '../planner/work.ts';
import { controlPlanesOf, etcdMembersOf, requestFor } from '../roster.ts';
import type { Session } from '../session.ts';
import { specInForce } from '../spec-in-force.ts';
import { coreStamp, preparedStamp } from '../stamps.ts';
import { awaitEndpoint } from '../steps/control-plane.ts';
import { renewCore } from '../steps/core-addons.ts';
import { workOn } from '../steps/work.ts';
import { followEndpoint, forgetGoneNodes, rejoin } from './nodes.ts';
import { pauseBeforeServing, pauseClusters } from './pause.ts';
import type { Fate } from './roster.ts';

/** One attempt at a restore. A later one starts over, with a time of its own. */
export interface Attempt {
  readonly time: Date;
  /** The generation from which a control plane counts as part of the restored cluster. */
  readonly generation: number;
  readonly snapshotPath: string;
  /** The snapshot has Cluster resources, on which a controller would act. */
  readonly isManager: boolean;
  /** As the backup's data has them. */
  readonly backedUp: { readonly nodes: readonly string[]; readonly endpoint: Address | undefined };
  /** Whether the endpoint is or was a floating address of Slipway's. If not, whatever holds it is the user's. */
  readonly floats: boolean;
  /** Filled in with where each member's earlier data is. */
  readonly kept: { machine: string; path: string }[];
}

const tagOf = ({ time }: Attempt): string => time.toISOString().replace(/\.\d+|[-:]/g, '');

function fenceStep(session: Session, machine: MachineRecord, attempt: Attempt, generation?: number): Step {
  const { record } = session;
  const server = { clusterId: record.id, spec: specInForce(record), role: machine.role };
  const sparesHolder = generation !== undefined && !attempt.floats;
  return machineStep('fence', 'stopping its old servers', machine, (_, { signal }) =>
    fence(session.host(machine), server, { tag: tagOf(attempt), generation, sparesHolder }, signal),
  );
}

/** For the machines that the cluster goes on without: those that answer are fenced, and the others powered off if they can be. */
export function dismissalSteps(session: Session, fates: ReadonlyMap<MachineRecord, Fate>, attempt: Attempt): Step[] {
  const { provider } = session;
  return [...fates].flatMap(([machine, fate]) => {
    if (fate === 'dismissed') return [fenceStep(session, machine, attempt)];
    const seen = session.machine(machine);
    if (fate !== 'abandoned' || !provider.stopMachine || machine.host !== undefined) return [];
    if (!seen || seen.state === 'stopped') return [];
    return [machineStep('fence', 'powering it off', machine, async (_, task) => provider.stopMachine?.(seen, task))];
  });
}

/** For the machines that stay: each is started if it is stopped, and its old servers are stopped. */
export function haltingSteps(session: Session, { inventory }: Observation, attempt: Attempt): Step[] {
  const states = new Map(inventory.machines.map(({ name, state }) => [name, state]));
  const { ensureMachine } = workOn(session, () => Promise.resolve([]));
  return session.record.machines.flatMap((machine) => {
    const state = states.get(machine.name);
    return inTurn([
      ...(state === 'stopped' ? [machineStep('machine', 'starting the machine', machine, ensureMachine)] : []),
      ...(state && machine.role !== 'worker' ? [fenceStep(session, machine, attempt, attempt.generation)] : []),
    ]);
  });
}

async function restoreOn(session: Session, machine: MachineRecord, attempt: Attempt, task: Task): Promise<void> {
  const { record } = session;
  const founderOf = (member: MachineRecord) => ({ name: member.name, peerUrl: peerUrlOf(member) }) as const;
  const members = etcdMembersOf(record).map(founderOf);
  await session.update(({ etcd }) => (etcd.founders = members));
  const restoration = {
    snapshotPath: attempt.snapshotPath,
    image: (await session.releaseFor(machine, task)).images.etcd.reference,
    members,
    token: `${record.id}-${attempt.time.getTime()}`,
    tag: tagOf(attempt),
    revision: revisionAt(attempt.time),
  };
  const path = await restoreMember(session.host(machine), founderOf(machine), restoration, task);
  if (path) attempt.kept.push({ machine: machine.name, path });
}

/** What the create planner is shown: servers of which nothing is known, and workers that keep what they have. */
function factsToPlanOn({ record }: Session, { facts }: Observation): Map<string, HostFacts> {
  return new Map(
    record.machines.flatMap((machine) => {
      const known = facts.get(machine.name);
      if (machine.role !== 'worker' || !known?.hasKubeletCredentials) return [];
      const stamps = { ...known.stamps, prepared: preparedStamp(record, machine) };
      return [[machine.name, { ...known, stamps }] as const];
    }),
  );
}

/** The steps of a create, in which the snapshot takes the place of etcd's founding and of the add-ons. */
export function rebuildingSteps(session: Session, observed: Observation, attempt: Attempt): Step[] {
  const { record, provider } = session;
  const work = workOn(session, () => Promise.resolve([]));
  const states = new Map(observed.inventory.machines.map(({ name, state }) => [name, state]));
  const inventory = { ...observed.inventory, infrastructure: undefined };
  const created = planCreate({
    record,
    seen: { inventory, facts: factsToPlanOn(session, observed), problems: [] },
    stateOf: ({ name }) => states.get(name) && 'running',
    work: {
      ...work,
      join: (machine, task) => rejoin(session, machine, task),
      async configure(machine, task) {
        const carried = (machine.role === 'control-plane' && record.adopted?.files) || [];
        await reinstateEncryption(session.host(machine), carried, replacedFolder(tagOf(attempt)), task.signal);
        await work.configure(machine, task);
        await dropBackup(session.host(machine), task.signal);
      },
    },
  }).filter(({ id }) => !id.startsWith('core/'));

  const [members, planes] = [etcdMembersOf(record), controlPlanesOf(record)];
  const ofCluster = (id: string, title: string, needs: string[], run: Step['run']): Step => ({
    id,
    title,
    subject: clusterSubject(session.name),
    needs,
    run,
  });
  const restoring = members.map((member) =>
    machineStep('restore', "restoring etcd's data", member, (_, task) => restoreOn(session, member, attempt, task), {
      needs: [`prepare/${member.name}`, ...ids('machine', members)],
      limit: UPLOADING,
      timeoutMs: 120 * MINUTE,
    }),
  );
  const before = [...ids('restore', members), ...ids('configure', members)];
  const pausing = attempt.isManager
    ? [ofCluster('pause', 'pausing the clusters that it manages', before, (task) => pauseBeforeServing(session, task))]
    : [];
  const balancing = ofCluster(
    'backends',
    'choosing the control planes behind the endpoint',
    ['infrastructure'],
    async (task) =>
      provider.setBackends?.(
        planes.map((machine) => requestFor(record, machine)),
        task,
      ),
  );
  const tidying = ofCluster(
    'tidy',
    'removing the Nodes of lost machines',
    ids('start', planes.slice(0, 1)),
    async (task) => {
      await awaitEndpoint(session, task);
      await pauseClusters(await session.clients.endpoint(), task.signal);
      await announceRestore(
        await session.clients.endpoint(),
        { id: record.id, generation: attempt.generation },
        task.signal,
      );
      await forgetGoneNodes(session, attempt.backedUp.nodes, task);
      const [then, now] = [attempt.backedUp.endpoint, session.infrastructure.endpoint];
      if (then?.host !== now.host || then.port !== now.port) await followEndpoint(session, task);
    },
  );
  const steps = [
    ...created.map((step) => {
      if (step.id.startsWith('etcd/')) return after([...restoring, ...pausing, balancing], step);
      return /^(join|register)\//.test(step.id) ? after([tidying], step) : step;
    }),
    ...restoring,
    ...pausing.map((step) => ({ ...step, timeoutMs: 10 * MINUTE })),
    balancing,
    tidying,
  ];
  // The backup was made while an upgrade or a change of these was under way.
  if (record.core === undefined || record.core === coreStamp(record)) return steps;
  return [
    ...steps,
    after(
      steps,
      ofCluster('renew-core', 'updating kube-proxy and CoreDNS', [], (task) => renewCore(session, task)),
    ),
  ];
}
