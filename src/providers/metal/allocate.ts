import { rolloutOf } from '../../spec/groups.ts';
import type { MachineRequest } from '../provider.ts';
import { isSelected, type Server } from './inventory.ts';

export interface Leaver {
  readonly groupName: string;
  /** Left out if it is not to be installed again. */
  readonly server?: Server | undefined;
}

export interface Allocation {
  /** By the requests' names. */
  readonly servers: Map<string, Server>;
  readonly unserved: readonly MachineRequest[];
}

/** Newcomers that start only after a machine of their group has left, and so can take its server. */
function successions(wanted: readonly MachineRequest[], leavers: readonly Leaver[]): Map<string, Server> {
  const heirs = new Map<string, Server>();
  for (const [groupName, group] of new Map(wanted.map((request) => [request.groupName, request.group]))) {
    const coming = wanted.filter((request) => request.groupName === groupName);
    const going = leavers.filter((leaver) => leaver.groupName === groupName);
    const { maxSurge } = rolloutOf(group);
    const surge = coming[0]?.role === 'worker' ? maxSurge : 1;
    const ahead = Math.max(coming.length - going.length + surge, 0);
    for (const [index, { name }] of coming.slice(ahead).entries()) {
      const server = going[index]?.server;
      if (server && isSelected(group, server)) heirs.set(name, server);
    }
  }
  return heirs;
}

/**
 * Gives each request a server, in the inventory's order. Where selectors overlap, an earlier choice is moved to make
 * room, so a request goes without only if no allocation could serve them all.
 */
export function allocate(
  wanted: readonly MachineRequest[],
  free: readonly Server[],
  leavers: readonly Leaver[] = [],
): Allocation {
  const servers = successions(wanted, leavers);
  const holders = new Map<Server, MachineRequest>();
  const place = (request: MachineRequest, tried: Set<Server>): boolean => {
    const fitting = free.filter((server) => isSelected(request.group, server));
    const open = fitting.filter((server) => !holders.has(server));
    const chosen =
      open.find(({ name }) => name === request.name) ??
      open[0] ??
      fitting.find((server) => !tried.has(server) && place(holders.get(server) as MachineRequest, tried.add(server)));
    if (chosen) holders.set(chosen, request);
    return chosen !== undefined;
  };
  const unserved = wanted.filter((request) => !servers.has(request.name) && !place(request, new Set()));
  for (const [server, { name }] of holders) servers.set(name, server);
  return { servers, unserved };
}
