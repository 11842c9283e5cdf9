import { clusterSubject, type Finding, machineSubject } from '../../model/finding.ts';
import type { Inventory } from '../../providers/provider.ts';
import type { ClusterRecord, MachineRecord } from '../../state/record.ts';
import type { Observation } from '../observe.ts';
import { reviseRoster } from '../revise.ts';
import { controlPlanesOf, entryOf, etcdMembersOf, isInTheWay, isStaying } from '../roster.ts';

/** The user's word that machines which do not answer are off for good. */
export interface Declared {
  /** Names and addresses. */
  readonly gone: readonly string[];
  readonly all: boolean;
}

/**
 * `kept`: it is used, and started or made if need be. `renewed`: another machine has its place, and is used.
 * `dismissed`: it answers, and is not wanted. `lost`: the provider knows that it does not exist.
 * `abandoned`: it is stopped or silent, and stays so. `unaccounted`: it is silent, and may be running.
 */
export type Fate = 'kept' | 'renewed' | 'dismissed' | 'lost' | 'abandoned' | 'unaccounted';

export interface Roster {
  /** The machines of the restored cluster. */
  readonly machines: MachineRecord[];
  /** Every machine that there was or should be, with what becomes of it. */
  readonly fates: ReadonlyMap<MachineRecord, Fate>;
  readonly findings: Finding[];
}

/** Takes in the machines that the provider holds for the cluster and the record does not know. Their names tell the group. */
export function withStrays(record: ClusterRecord, { machines }: Inventory): MachineRecord[] {
  const prefix = `${record.cluster.metadata.name}-`;
  const strays = machines.flatMap(({ name, ordinal, identity, addresses }): MachineRecord[] => {
    if (ordinal === undefined || record.machines.some((machine) => machine.name === name)) return [];
    const part = name.slice(prefix.length).replace(/-\d+$/, '');
    const role = part === 'cp' ? 'control-plane' : part === 'etcd' ? 'etcd' : 'worker';
    return [{ name, role, group: role === 'worker' ? part : role, ordinal, identity, addresses: [...addresses] }];
  });
  // Those that no longer exist make room for them, since they may be their successors.
  const leaving = { reason: 'it no longer exists', final: true };
  const known = record.machines.map((machine) =>
    machine.identity && !machines.some(({ name }) => name === machine.name) ? { ...machine, leaving } : machine,
  );
  return [...known, ...strays.toSorted((a, b) => a.name.localeCompare(b.name, 'en', { numeric: true }))];
}

/**
 * VMs that were made after the backup, when no state knows them. Their host keys are lost, so they cannot be used. One
 * that has the name of a machine to come would be taken for it, and fail only after the old servers have been stopped.
 */
export function ofKeyless(
  { machines }: Inventory,
  known: readonly MachineRecord[],
  chosen: readonly MachineRecord[],
): Finding[] {
  const isIn = (list: readonly MachineRecord[], name: string): boolean => list.some((each) => each.name === name);
  return machines
    .filter(({ name, unfinished }) => unfinished && !isIn(known, name))
    .map(({ name }): Finding => {
      const subject = machineSubject(name);
      const message = `${name} was made after the backup, so Slipway has no key for it and cannot use it.`;
      const fix = 'Detach any volumes from it and delete it at the provider';
      return isIn(chosen, name)
        ? { code: 'MACHINE_UNACCOUNTED', severity: 'error', subject, message, fix: `${fix}, then repeat the command.` }
        : { code: 'MACHINE_LEFT_OUT', severity: 'warning', subject, message, fix: `${fix}. Until then it runs on.` };
    });
}

/** The cluster's name may be left off a machine's. */
export function inFull(given: readonly string[], cluster: string, known: readonly string[]): string[] {
  return given.map((each) =>
    !known.includes(each) && known.includes(`${cluster}-${each}`) ? `${cluster}-${each}` : each,
  );
}

const isDeclared = ({ gone }: Declared, { name, host }: MachineRecord): boolean =>
  gone.includes(name) || (host !== undefined && gone.includes(host));

function fateOf(record: ClusterRecord, machine: MachineRecord, seen: Observation, declared: Declared): Fate {
  const now = seen.inventory.machines.find(({ name }) => name === machine.name);
  const named = isDeclared(declared, machine);
  const silent = named || declared.all ? 'abandoned' : 'unaccounted';
  // A worker that is to leave may hold pods, so it is left for `apply` to drain.
  const lingers = machine.role === 'worker' && !machine.leaving?.final && !isInTheWay(record, machine);
  const wanted = isStaying(machine) || lingers;
  if (!now) return machine.identity === undefined && isStaying(machine) ? 'kept' : 'lost';
  if (now.state === 'stopped' && (named || !wanted)) return 'abandoned';
  if (now.identity && machine.identity && now.identity !== machine.identity) {
    // A provider lists only what it made for this cluster. A host's address says nothing of where the old host is.
    if (machine.host === undefined) return 'renewed';
    return silent === 'abandoned' && entryOf(record.cluster, machine) ? 'renewed' : silent;
  }
  if (now.state !== 'stopped' && !seen.facts.has(machine.name)) return silent;
  return wanted ? 'kept' : 'dismissed';
}

function whySilent({ name }: MachineRecord, { inventory, problems }: Observation): Finding | undefined {
  return (
    inventory.machines.find((each) => each.name === name)?.problem ??
    problems.find((each) => each.subject.name === name)
  );
}

function findingOn(record: ClusterRecord, machine: MachineRecord, fate: Fate, seen: Observation): Finding[] {
  const { name, role, host } = machine;
  const subject = machineSubject(name);
  const problem = whySilent(machine, seen);
  const why = problem?.message ?? `Another machine answers at the address of ${name}.`;
  if (fate === 'unaccounted') {
    const risk = role === 'worker' ? ' Its pods may still run.' : ' It may still serve the old data.';
    const fix = `${problem?.fix ?? 'Find the old one.'} If it is gone for good or powered off, add --gone ${name}.`;
    return [
      { code: 'MACHINE_UNACCOUNTED', severity: 'error', subject, message: why + (machine.identity ? risk : ''), fix },
    ];
  }
  if (fate !== 'abandoned' && fate !== 'dismissed') return [];
  const apply = `\`slipway apply ${record.cluster.metadata.name}\``;
  const fix =
    host === undefined
      ? `It keeps its data. The next ${apply} removes it.`
      : entryOf(record.cluster, machine) && fate === 'abandoned'
        ? `Take it out of the spec, or run ${apply} once it answers, to add it again.`
        : "It keeps its data and the cluster's keys. To wipe it, run `sh /etc/slipway/reset.sh` on it as root.";
  const message = `${name} will be no part of the restored cluster.${problem ? ` ${problem.message}` : ''}`;
  return [{ code: 'MACHINE_LEFT_OUT', severity: 'warning', subject, message, fix }];
}

/** A host that joined after the backup has a name in the cluster already. */
function underOwnNames(record: ClusterRecord, machines: MachineRecord[], { facts }: Observation): MachineRecord[] {
  const renamed = machines.map((machine) => {
    const { cluster, machine: name } = facts.get(machine.name)?.stamps ?? {};
    const isUnnamed = machine.host !== undefined && !machine.identity && !entryOf(record.cluster, machine)?.name;
    return isUnnamed && cluster === record.id && name ? { ...machine, name } : machine;
  });
  return new Set(renamed.map(({ name }) => name)).size === renamed.length ? renamed : machines;
}

function nextOf(
  record: ClusterRecord,
  machine: MachineRecord,
  fate: Fate,
  { inventory }: Observation,
): MachineRecord[] {
  if (fate === 'kept') return [machine];
  if (fate === 'renewed') {
    const ordinal = inventory.machines.find(({ name }) => name === machine.name)?.ordinal ?? machine.ordinal;
    return [{ ...machine, ordinal, identity: undefined, addresses: undefined, proven: undefined }];
  }
  // While successors are chosen, it keeps its name and number from being used again, or its silent host from being added.
  const holdsPlace = machine.host === undefined || (fate !== 'dismissed' && entryOf(record.cluster, machine));
  return holdsPlace ? [{ ...machine, leaving: { reason: 'it is no part of the restored cluster', final: true } }] : [];
}

/** Decides which machines the cluster is restored onto. `record` has the old machines, and those that its spec adds. */
export function rosterFor(record: ClusterRecord, seen: Observation, declared: Declared): Roster {
  const fates = new Map(record.machines.map((machine) => [machine, fateOf(record, machine, seen, declared)]));
  const marked = [...fates].flatMap(([machine, fate]) => nextOf(record, machine, fate, seen));
  const chosen = reviseRoster({ ...record, machines: marked })
    .filter(({ leaving }) => !leaving?.final)
    .map((machine) => ({ ...machine, joining: undefined, version: record.version }));
  const machines = underOwnNames(record, chosen, seen);
  const findings = [...fates].flatMap(([machine, fate]) => findingOn(record, machine, fate, seen));

  const restored = { ...record, machines };
  const lacking =
    controlPlanesOf(restored).length === 0 ? 'a control plane' : etcdMembersOf(restored).length === 0 && 'etcd';
  if (lacking && ![...fates.values()].includes('unaccounted')) {
    findings.push({
      code: 'NO_MACHINE_TO_RESTORE_ON',
      severity: 'error',
      subject: clusterSubject(record.cluster.metadata.name),
      message: `No machine is left for ${lacking}.`,
      fix: 'Add -f with a spec that lists hosts which answer.',
    });
  }
  return { machines, fates, findings };
}
