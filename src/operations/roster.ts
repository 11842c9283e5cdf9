import type { MachineRequest } from '../providers/provider.ts';
import { groupsOf } from '../spec/groups.ts';
import type { Cluster, Group } from '../spec/schema.ts';
import type { ClusterRecord, MachineRecord } from '../state/record.ts';

/** A worker's host that never got as far as a proof, and that the user has taken out of the spec again. */
export function isGivenUp({ spec }: Cluster, { role, group, host, proven }: MachineRecord): boolean {
  if (role !== 'worker' || host === undefined || proven) return false;
  return !spec.workers.some(({ name, hosts }) => name === group && hosts?.some(({ address }) => address === host));
}

/**
 * The recorded machines, and a new one for each that the spec asks for beyond them. Hosts are matched by address and
 * not by position, so reordering a list changes nothing.
 */
export function extendRoster(cluster: Cluster, recorded: readonly MachineRecord[]): MachineRecord[] {
  const machines = recorded.filter((machine) => !isGivenUp(cluster, machine));
  const groups = groupsOf(cluster.spec);
  const chosen = groups.flatMap(({ group }) => group.hosts?.flatMap(({ name }) => name ?? []) ?? []);
  const names = new Set([...machines.map(({ name }) => name), ...chosen]);
  let ordinal = machines.reduce((most, machine) => Math.max(most, machine.ordinal + 1), 0);
  for (const { role, name: groupName, size, group } of groups) {
    const members = machines.filter((machine) => machine.group === groupName);
    const known = new Set(members.map(({ host }) => host));
    const wanted =
      group.hosts?.filter(({ address }) => !known.has(address)) ??
      Array.from({ length: Math.max(size - members.length, 0) }, () => undefined);
    let number = 1;
    for (const host of wanted) {
      const numbered = (): string =>
        `${cluster.metadata.name}-${role === 'control-plane' ? 'cp' : groupName}-${number}`;
      while (names.has(numbered())) number++;
      const name = host?.name ?? numbered();
      names.add(name);
      machines.push({ name, role, group: groupName, ordinal: ordinal++, ...(host && { host: host.address }) });
    }
  }
  return machines;
}

export function groupOf({ cluster }: ClusterRecord, machine: MachineRecord): Group {
  const found = groupsOf(cluster.spec).find(({ name }) => name === machine.group);
  if (!found) throw new TypeError(`The spec has no group ${machine.group}.`);
  return found.group;
}

export function requestFor(record: ClusterRecord, machine: MachineRecord): MachineRequest {
  const { name, role, ordinal, identity, addresses } = machine;
  const group = groupOf(record, machine);
  const host = group.hosts?.find(({ address }) => address === machine.host);
  return { name, role, ordinal, group, identity, addresses, host };
}

export const controlPlanesOf = ({ machines }: ClusterRecord): MachineRecord[] =>
  machines.filter(({ role }) => role === 'control-plane');

export const etcdMembersOf = ({ machines, cluster }: ClusterRecord): MachineRecord[] =>
  machines.filter(({ role }) => role === (cluster.spec.etcd ? 'etcd' : 'control-plane'));

/** The machines that are Nodes: all but those that run only etcd. */
export const nodesOf = ({ machines }: ClusterRecord): MachineRecord[] => machines.filter(({ role }) => role !== 'etcd');

export const addressOf = (machine: MachineRecord): string => machine.addresses?.[0] ?? '';
