import { SlipwayError } from '../model/error.ts';
import { machineSubject } from '../model/finding.ts';
import type { MachineRequest } from '../providers/provider.ts';
import { groupsOf } from '../spec/groups.ts';
import type { Cluster, Group, HostEntry } from '../spec/schema.ts';
import { group as groupSchema } from '../spec/schema/machines.ts';
import type { ClusterRecord, MachineRecord } from '../state/record.ts';

/** It has passed a proof once, so it may hold people's data and every change must spare them. */
export const isEstablished = ({ phase }: ClusterRecord): boolean => phase !== 'creating';

/** Neither on its way in, nor past the point of no return on its way out. */
export const isSettled = ({ joining, leaving }: MachineRecord): boolean => !joining && !leaving?.final;

export const isStaying = ({ leaving }: MachineRecord): boolean => leaving === undefined;

export const findGroup = ({ spec }: Cluster, name: string): Group | undefined =>
  groupsOf(spec).find((each) => each.name === name)?.group;

/** The settings of one machine. One whose group has left the spec only needs to leave too, for which the defaults do. */
export function groupOf({ cluster }: ClusterRecord, machine: MachineRecord): Group {
  const group = findGroup(cluster, machine.group) ?? groupSchema.parse({});
  const { labels, taints } = group.hosts?.find((entry) => isEntryOf(machine, entry)) ?? {};
  if (!labels && !taints) return group;
  return { ...group, labels: { ...group.labels, ...labels }, ...(taints && { taints }) };
}

export const isEntryOf = ({ host, hostPort }: MachineRecord, { address, port = 0 }: HostEntry): boolean =>
  address === host && port === (hostPort ?? port);

export const sharesAddress = (group: Group | undefined, { address }: HostEntry): boolean =>
  (group?.hosts?.filter((each) => each.address === address).length ?? 0) > 1;

export const entryOf = (cluster: Cluster, machine: MachineRecord): HostEntry | undefined =>
  findGroup(cluster, machine.group)?.hosts?.find((entry) => isEntryOf(machine, entry));

/** Once an edit gives its address to another host too, a machine is known by the port that it had before. */
export function pinPort(machine: MachineRecord, before: Cluster, after: Cluster): MachineRecord {
  const entry = entryOf(before, machine);
  const shared = entry && sharesAddress(findGroup(after, machine.group), entry);
  return shared ? { ...machine, hostPort: entry.port ?? 0 } : machine;
}

export function requestFor(record: ClusterRecord, machine: MachineRecord): MachineRequest {
  const { name, role, ordinal, identity, addresses, joining } = machine;
  const host = entryOf(record.cluster, machine) ?? machine.formerHost;
  const [group, leaving] = [groupOf(record, machine), machine.leaving !== undefined];
  return { name, role, ordinal, group, groupName: machine.group, joining, leaving, identity, addresses, host };
}

export const controlPlanesOf = ({ machines }: ClusterRecord): MachineRecord[] =>
  machines.filter(({ role }) => role === 'control-plane');

export const isEtcdMember = ({ cluster }: ClusterRecord, { role }: MachineRecord): boolean =>
  role === (cluster.spec.etcd ? 'etcd' : 'control-plane');

export const etcdMembersOf = (record: ClusterRecord): MachineRecord[] =>
  record.machines.filter((machine) => isEtcdMember(record, machine));

/** Whether a host of the spec has to wait for this machine to give up its address or its name. */
export const isInTheWay = ({ cluster }: ClusterRecord, machine: MachineRecord): boolean =>
  machine.leaving !== undefined &&
  groupsOf(cluster.spec).some(({ group }) =>
    group.hosts?.some((each) => isEntryOf(machine, each) || each.name === machine.name),
  );

/** The machines of etcd that the API servers are given. Those that leave count until all their successors are in. */
export function externalEtcdOf(record: ClusterRecord): MachineRecord[] {
  const all = record.machines.filter(({ role }) => role === 'etcd');
  const awaited = all.some((machine) => (isStaying(machine) ? machine.joining : isInTheWay(record, machine)));
  return all.filter(awaited ? isSettled : isStaying);
}

/** The machines that are Nodes: all but those that run only etcd. */
export const nodesOf = ({ machines }: ClusterRecord): MachineRecord[] => machines.filter(({ role }) => role !== 'etcd');

export const addressOf = (machine: MachineRecord): string => machine.addresses?.[0] ?? '';

/** The cluster's name may be left off the machine's. */
export function findMachine({ cluster, machines }: ClusterRecord, given: string): MachineRecord {
  const { name } = cluster.metadata;
  const machine =
    machines.find((each) => each.name === given) ?? machines.find((each) => each.name === `${name}-${given}`);
  if (machine) return machine;
  const names = machines.slice(0, 20).map((each) => each.name);
  throw new SlipwayError(`The cluster "${name}" has no machine named "${given}".`, {
    code: 'MACHINE_NOT_FOUND',
    subject: machineSubject(given),
    fix: `Name one of ${names.join(', ')}.`,
    badInput: true,
  });
}
