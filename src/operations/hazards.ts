import { kubeletVersionOf } from '../kube/objects.ts';
import { clusterSubject, type Finding, machineSubject } from '../model/finding.ts';
import { RESET_SCRIPT } from '../node/reset.ts';
import type { ClusterRecord, MachineRecord } from '../state/record.ts';
import { type Damage, damageOf } from './damage.ts';
import { staleState } from './generation.ts';
import type { Observation } from './observe.ts';
import { unfinishedRestore } from './restore/unfinished.ts';
import { etcdMembersOf, isEstablished, isSettled, isStaying } from './roster.ts';

/** Beyond this share of dead machines, the fault is more likely in what reports them. */
const MOST_DEAD = 0.4;

export interface Intent {
  readonly isStored: boolean;
  /** The command may add and remove machines. */
  readonly repairs: boolean;
  readonly abandonUnreachable?: boolean;
}

const refusal = (code: Uppercase<string>, subject: Finding['subject'], message: string, fix: string): Finding => ({
  code,
  severity: 'error',
  subject,
  message,
  fix,
});

const listed = (machines: readonly MachineRecord[]): string => machines.map(({ name }) => name).join(', ');

const anew = ({ cluster }: ClusterRecord): string =>
  `run \`slipway delete ${cluster.metadata.name}\` and create it anew`;

function* ofCluster(record: ClusterRecord, { inventory, facts, api }: Observation, intent: Intent): Iterable<Finding> {
  const { name } = record.cluster.metadata;
  const subject = clusterSubject(name);
  yield* staleState(record, facts.values());
  if (record.phase === 'deleting') {
    const message = `The deletion of "${name}" was started and not finished.`;
    yield refusal('CLUSTER_DELETING', subject, message, `Run \`slipway delete ${name}\` first.`);
  }
  if (!intent.isStored && inventory.namesakes.length > 0) {
    yield refusal(
      'CLUSTER_EXISTS',
      subject,
      `The provider already holds a cluster named "${name}" (id ${inventory.namesakes.join(', ')}), and there is no state for it here.`,
      `Set SLIPWAY_HOME to the folder that has its state, or choose another name. If the state is lost, run \`slipway adopt ${name}\`.`,
    );
  }
  const { host } = record.infrastructure?.endpoint ?? {};
  const front = record.machines.find((each) => each.host === undefined && each.addresses?.includes(host ?? ''));
  if (front?.leaving && intent.repairs) {
    const message = `${front.name} cannot be replaced or removed (${front.leaving.reason}): every node points at its own address, ${host}.`;
    const fix = `Undo that. A cluster whose control plane can be replaced needs spec.endpoint; for that, ${anew(record)}.`;
    yield refusal('ENDPOINT_IS_MACHINE', machineSubject(front.name), message, fix);
  }
  for (const machine of record.machines.filter((each) => isSettled(each) && isStaying(each))) {
    const node = api?.nodes.get(machine.name);
    const [runs, installed] = [node && kubeletVersionOf(node), machine.version ?? record.version];
    if (!runs || runs === installed || facts.get(machine.name)?.interrupted !== false) continue;
    yield refusal(
      'VERSION_DRIFT',
      subject,
      `${machine.name} runs ${runs}, and Slipway installed ${installed}. Going on could put that version back.`,
      'Finish that upgrade with kubeadm. Then have the cluster read anew by `slipway adopt`, as docs/adopting.md says.',
    );
    return;
  }
}

function ofLosses(record: ClusterRecord, damaged: (machine: MachineRecord) => unknown): Finding | undefined {
  const { name } = record.cluster.metadata;
  const members = etcdMembersOf(record).filter(isSettled);
  const lost = record.etcd.formed ? members.filter(damaged) : [];
  if (lost.length * 2 >= members.length) {
    return refusal(
      'QUORUM_LOST',
      clusterSubject(name),
      `etcd's data is gone from ${listed(lost)}: ${lost.length} of its ${members.length} members. Going on would put an empty cluster in place of "${name}".`,
      `Bring those machines back with their data, or run \`slipway restore ${name} --from BACKUP\`. If the data is not needed, ${anew(record)}.`,
    );
  }
  const settled = record.machines.filter(isSettled);
  const dead = settled.filter((machine) => isStaying(machine) && damaged(machine));
  // A user who asks for a dead machine to be replaced has looked at the fault.
  if (settled.some((machine) => machine.condemned === 'named' && damaged(machine))) return undefined;
  if (!isEstablished(record) || dead.length < 2 || dead.length <= settled.length * MOST_DEAD) return undefined;
  return refusal(
    'TOO_MANY_DEAD',
    clusterSubject(name),
    `${dead.length} of the ${settled.length} machines look dead (${listed(dead.slice(0, 20))}), so the fault is probably elsewhere.`,
    `Check the provider and its storage. If they really are lost, name one of them to \`slipway machine replace ${name} MACHINE\`.`,
  );
}

function ofLeaver(machine: MachineRecord, why: string, { abandonUnreachable, repairs }: Intent): Finding | undefined {
  if (!repairs) return undefined;
  if (machine.host === undefined) {
    if (abandonUnreachable || machine.condemned === 'named' || machine.leaving?.final) return undefined;
    const message = `${machine.name} is to be removed, and does not answer, so it cannot be drained: ${why}`;
    const fix = 'Repeat the command once it answers, or add --abandon-unreachable to destroy it as it is.';
    return refusal('HOST_UNREACHABLE_UNCONFIRMED', machineSubject(machine.name), message, fix);
  }
  const subject = machineSubject(machine.name);
  const message = `${machine.name} (${machine.host}) is to leave the cluster, and cannot be reset: ${why}`;
  if (!abandonUnreachable) {
    const fix = 'Bring it back, or add --abandon-unreachable to remove it from the cluster and leave it as it is.';
    return refusal('HOST_UNREACHABLE_UNCONFIRMED', subject, message, fix);
  }
  const fix = `It keeps the cluster's keys and data. Keep it off, or run \`sh ${RESET_SCRIPT}\` on it as root.`;
  return { code: 'HOST_ABANDONED', severity: 'warning', subject, message, fix };
}

export function ofOwnership(
  record: ClusterRecord,
  machine: MachineRecord,
  { facts }: Observation,
): Finding | undefined {
  const { cluster: owner, machine: called = machine.name } = facts.get(machine.name)?.stamps ?? {};
  const [subject, host] = [machineSubject(machine.name), `${machine.name} (${machine.host})`];
  const reset = `\`sh ${RESET_SCRIPT}\` as root on the host`;
  if (owner !== undefined && owner !== record.id) {
    const message = `${host} belongs to another Slipway cluster, with the id ${owner}.`;
    return refusal(
      'HOST_IN_OTHER_CLUSTER',
      subject,
      message,
      `Delete that cluster first. If its state is lost, get it back with \`slipway adopt NAME --host CONTROL_PLANE\`, or run ${reset}.`,
    );
  }
  if (owner === undefined || called === machine.name) return undefined;
  const message = `${host} has been part of this cluster as ${called}, and was not reset.`;
  return refusal('HOST_NOT_RESET', subject, message, `Run ${reset}.`);
}

function ofDamage(record: ClusterRecord, machine: MachineRecord, damage: Damage, intent: Intent): Finding | undefined {
  const { name } = record.cluster.metadata;
  const subject = machineSubject(machine.name);
  if (damage === 'impostor') {
    const replace = `run \`slipway machine replace ${name} ${machine.name} --abandon-unreachable\` to take this one in its place`;
    return refusal(
      'MACHINE_REPLACED',
      subject,
      `The machine that answers as ${machine.name} is not the one that joined the cluster, so it is left alone.`,
      `Bring the original back, or ${isEstablished(record) ? replace : anew(record)}.`,
    );
  }
  if (!record.etcd.formed || (isEstablished(record) && intent.repairs)) return undefined;
  const fix = isEstablished(record)
    ? `Run \`slipway apply ${name}\` to repair the cluster.`
    : `The cluster has never been proven, so ${anew(record)}.`;
  return damage === 'gone'
    ? refusal('MACHINE_MISSING', subject, `${machine.name} no longer exists.`, fix)
    : refusal('MACHINE_EMPTY', subject, `${machine.name} has lost its data.`, fix);
}

/** What the observed state forbids. These guard against founding an empty cluster, and against touching others' machines. */
export function hazards(record: ClusterRecord, seen: Observation, intent: Intent): Finding[] {
  if (record.restore) return unfinishedRestore(record);
  const damage = damageOf(record, seen);
  const losses = ofLosses(record, damage);
  const problems = new Map(seen.inventory.machines.map(({ name, problem }) => [name, problem]));
  const silences = new Map(seen.problems.map((problem) => [problem.subject.name, problem]));

  const ofMachine = (machine: MachineRecord): Finding | undefined => {
    const [problem, damaged] = [problems.get(machine.name) ?? silences.get(machine.name), damage(machine)];
    if (machine.leaving) {
      const why = damaged === 'impostor' ? 'another machine answers in its place.' : problem?.message;
      return why === undefined || seen.facts.has(machine.name) ? undefined : ofLeaver(machine, why, intent);
    }
    if (problem) return problem;
    if (!intent.repairs && seen.facts.get(machine.name)?.interrupted) {
      const fix = `Run \`slipway apply ${record.cluster.metadata.name}\` to finish it.`;
      return refusal(
        'CHANGE_UNFINISHED',
        machineSubject(machine.name),
        `A change of ${machine.name} was cut short.`,
        fix,
      );
    }
    const foreign = ofOwnership(record, machine, seen);
    if (foreign || !damaged || (losses && damaged !== 'impostor')) return foreign;
    return ofDamage(record, machine, damaged, intent);
  };
  const each = record.machines.flatMap((machine) => ofMachine(machine) ?? []);
  // Another machine at a known address says more than the count of the dead that it adds to.
  const impostors = each.filter(({ code }) => code === 'MACHINE_REPLACED');
  const counted = losses?.code === 'TOO_MANY_DEAD' && impostors.length > 0 ? undefined : losses;
  return [...ofCluster(record, seen, intent), ...(counted ? [counted] : []), ...each];
}
