import { groupsOf, type NamedGroup, rolloutOf, shapeOf } from '../spec/groups.ts';
import type { Cluster, HostEntry } from '../spec/schema.ts';
import type { ClusterRecord, MachineRecord } from '../state/record.ts';
import { entryOf, findGroup, isEntryOf, isEstablished, isStaying, pinPort, sharesAddress } from './roster.ts';

/** A host that has left the spec before it could hold anything of worth. It is forgotten without being asked. */
export function isGivenUp(record: ClusterRecord, cluster: Cluster, machine: MachineRecord): boolean {
  if (machine.host === undefined || entryOf(cluster, machine)) return false;
  return isEstablished(record) ? machine.identity === undefined : machine.role === 'worker';
}

/** A new cluster's machine that has never come up. Its provider makes it anew if its settings are edited. */
export const isUnmade = (record: ClusterRecord, { host, identity }: MachineRecord): boolean =>
  !isEstablished(record) && !record.cluster.spec.provider.local && host === undefined && identity === undefined;

/** Why a machine cannot stay, whatever the size of its group. */
function objectionTo(record: ClusterRecord, machine: MachineRecord): string | undefined {
  const group = findGroup(record.cluster, machine.group);
  if (!group) return `the group ${machine.group} has left the spec`;
  if (machine.condemned) return 'it is to be replaced';
  if (machine.host !== undefined) return entryOf(record.cluster, machine) ? undefined : 'it has left the spec';
  if (machine.shape !== shapeOf(record.cluster.spec, group)) return "its group's machine settings have changed";
  const goal = record.targetVersion ?? record.version;
  const outdated = rolloutOf(group).strategy === 'replace' && (machine.version ?? goal) !== goal;
  return outdated ? `a machine with Kubernetes ${goal} replaces it` : undefined;
}

/** Decides anew who leaves, so that undoing an edit takes back what has not gone too far. */
function markLeavers(record: ClusterRecord, previous: Cluster): MachineRecord[] {
  const room = new Map(groupsOf(record.cluster.spec).map(({ name, size }) => [name, size]));
  return record.machines
    .map((machine) => pinPort(machine, previous, record.cluster))
    .filter((machine) => !isGivenUp(record, record.cluster, machine))
    .map((known) => {
      const { leaving, formerHost, ...machine } = known;
      const former = findGroup(previous, machine.group);
      if (former && machine.host === undefined) machine.shape ??= shapeOf(previous.spec, former);
      const edited = findGroup(record.cluster, machine.group);
      if (edited && isUnmade(record, machine)) machine.shape = shapeOf(record.cluster.spec, edited);
      if (machine.identity !== undefined) machine.version ??= record.version;
      let reason = leaving?.final ? leaving.reason : objectionTo(record, machine);
      if (reason === undefined && machine.host === undefined) {
        const left = room.get(machine.group) ?? 0;
        room.set(machine.group, left - 1);
        if (left <= 0) reason = `the group ${machine.group} has become smaller`;
      }
      if (reason === undefined) return machine;
      const entry = entryOf(previous, machine) ?? formerHost;
      return { ...machine, leaving: { ...leaving, reason }, ...(entry && { formerHost: entry }) };
    });
}

/**
 * The machines that the record's spec calls for: the recorded ones, marked if they must leave, and then the new ones.
 * Hosts are matched by address and not by position, so reordering a list changes nothing. `previous` is the spec that
 * the recorded machines came from.
 */
export function reviseRoster(record: ClusterRecord, previous: Cluster = record.cluster): MachineRecord[] {
  const machines = markLeavers(record, previous);
  const groups = groupsOf(record.cluster.spec);
  const chosen = groups.flatMap(({ group }) => group.hosts?.flatMap(({ name }) => name ?? []) ?? []);
  const names = new Set(machines.map(({ name }) => name));
  const ordinals = new Set(machines.map(({ ordinal }) => ordinal));
  let ordinal = 0;

  const wantedBy = ({ name, size, group }: NamedGroup): (HostEntry | undefined)[] => {
    // A host that is to come back, in another group or after a reset, is added once it has gone.
    const holders = machines.filter((machine) => machine.group === name || machine.leaving);
    const isHeld = (host: HostEntry): boolean => holders.some((machine) => isEntryOf(machine, host));
    if (group.hosts) return group.hosts.filter((host) => !isHeld(host) && !names.has(host.name ?? ''));
    const staying = machines.filter((machine) => machine.group === name && isStaying(machine));
    return Array.from({ length: Math.max(size - staying.length, 0) }, () => undefined);
  };
  for (const each of groups) {
    const prefix = `${record.cluster.metadata.name}-${each.role === 'control-plane' ? 'cp' : each.name}-`;
    const numberIn = (name: string): number => (name.startsWith(prefix) && Number(name.slice(prefix.length))) || 0;
    let number = [...names].reduce((most, name) => Math.max(most, numberIn(name)), 0);
    const nextName = (): string => {
      while (chosen.includes(`${prefix}${++number}`));
      return `${prefix}${number}`;
    };
    for (const host of wantedBy(each)) {
      while (ordinals.has(ordinal)) ordinal++;
      const name = host?.name ?? nextName();
      names.add(name);
      machines.push({
        name,
        role: each.role,
        group: each.name,
        ordinal: ordinal++,
        ...(host ? { host: host.address } : { shape: shapeOf(record.cluster.spec, each.group) }),
        ...(host && sharesAddress(each.group, host) && { hostPort: host.port ?? 0 }),
        ...(isEstablished(record) && { joining: true }),
      });
    }
  }
  return machines;
}
