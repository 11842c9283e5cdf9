import { madeRequests } from '../../guest/requests.ts';
import { findingOf } from '../../model/error.ts';
import type { Finding } from '../../model/finding.ts';
import { mapLimit } from '../../util/concurrency.ts';
import { within } from '../../util/deadline.ts';
import type { MachineRequest, Neighbour } from '../provider.ts';
import { allocate, type Allocation } from './allocate.ts';
import type { BmcFacts } from './bmc/bmc.ts';
import { bmcError } from './bmc/errors.ts';
import { type Claim, claimsIn, clusterIdIn, isClaimOn, tagFor } from './claims.ts';
import { isSameHardware, isSelected, type Server } from './inventory.ts';
import { answers, BMCS_AT_ONCE, type Site } from './site.ts';

const KUBELET_PORT = 10250;
const BMC_DEADLINE_MS = 120_000;

/** One server of the inventory, as it was found. */
export interface Sighting {
  readonly server: Server;
  readonly facts?: BmcFacts | undefined;
  readonly bmcProblem?: Finding | undefined;
  /** Why this cluster may not take it. It continues the server's name. */
  readonly held?: string | undefined;
  /** The id of a cluster that has it, and has this cluster's name. */
  readonly namesake?: string | undefined;
}

export const holderAmong = (neighbours: readonly Neighbour[], server: Server): Neighbour | undefined =>
  neighbours.find(({ memory }) => claimsIn(memory).some((claim) => isSameHardware(claim.server, server)));

async function askBmc(site: Site, server: Server, outer: AbortSignal): Promise<Partial<Sighting> & { tag?: string }> {
  const signal = within(outer, BMC_DEADLINE_MS);
  try {
    const bmc = await site.bmcs.of(server, signal);
    return { facts: await bmc?.inspect(signal), tag: await bmc?.tag?.(signal) };
  } catch (error) {
    outer.throwIfAborted();
    const slow = bmcError({ machine: server.name, address: server.bmc?.address ?? '' }, 'is too slow to answer.', {
      code: 'BMC_UNREACHABLE',
      fix: 'Restart the BMC.',
    });
    return { bmcProblem: findingOf(signal.aborted ? slow : error) };
  }
}

/** Asks the other clusters' records, the BMC and the server's address whether it is somebody's. Changes nothing. */
async function sight(
  site: Site,
  server: Server,
  neighbours: readonly Neighbour[],
  signal: AbortSignal,
): Promise<Sighting> {
  const { cluster, clusterId } = site.context;
  const claim = site.claims.all().find((each) => isClaimOn(each, server));
  const holder = holderAmong(neighbours, server);
  if (holder) {
    const namesake = holder.name === cluster.metadata.name ? holder.id : undefined;
    return { server, held: `belongs to the cluster "${holder.name}"`, namesake };
  }
  const [{ tag, ...found }, isNode] = await Promise.all([
    askBmc(site, server, signal),
    !claim && answers(server.address, KUBELET_PORT, signal),
  ]);
  const owner = clusterIdIn(tag);
  if (owner && owner !== clusterId) {
    const held = `has the asset tag ${tag}, which is another cluster's: clear it in the BMC if that cluster is gone`;
    return { server, ...found, held, namesake: tag === tagFor(owner, cluster.metadata.name) ? owner : undefined };
  }
  const held = `is in use, as a kubelet answers at ${server.address}: power it off if it may be erased`;
  return { server, ...found, ...(isNode && { held }) };
}

export async function survey(site: Site, signal: AbortSignal): Promise<Sighting[]> {
  const [{ servers }, neighbours] = await Promise.all([site.inventory(), site.context.neighbours()]);
  return mapLimit(servers, BMCS_AT_ONCE, (server) => sight(site, server, neighbours, signal));
}

/** The machines that have never been logged in to, and so may still need an installation. */
export const newcomers = ({ context }: Site): MachineRequest[] =>
  madeRequests(context).filter(({ identity, leaving }) => !identity && !leaving);

/** The server that a newcomer has claimed, unless an edit has since taken that out of its reach. */
export function claimedBy(
  request: MachineRequest,
  claim: Claim | undefined,
  servers: readonly Server[],
): Server | undefined {
  return claim && servers.find((server) => isClaimOn(claim, server) && isSelected(request.group, server));
}

/** Which server each newcomer gets. Those whose BMC answers are taken first, so that a broken spare stops nothing. */
export function planServers(site: Site, sightings: readonly Sighting[]): Allocation {
  const { claims, context } = site;
  const usable = sightings
    .filter(({ held }) => !held)
    .toSorted((a, b) => Number(Boolean(a.bmcProblem)) - Number(Boolean(b.bmcProblem)))
    .map(({ server }) => server);
  const begun = new Map(
    newcomers(site).flatMap((request) => {
      const server = claimedBy(request, claims.of(request), usable);
      return server ? [[request.name, server]] : [];
    }),
  );
  const all = claims.all();
  const free = usable.filter((server) => !all.some((claim) => isClaimOn(claim, server)));
  const leavers = madeRequests(context)
    .filter(({ leaving }) => leaving)
    .map((request) => {
      const claim = claims.of(request);
      return { groupName: request.groupName, server: claim && usable.find((server) => isClaimOn(claim, server)) };
    });
  const wanted = newcomers(site).filter(({ name }) => !begun.has(name));
  const { servers, unserved } = allocate(wanted, free, leavers);
  return { servers: new Map([...begun, ...servers]), unserved };
}
