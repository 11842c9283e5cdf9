import type { MachineRequest, ProviderContext } from '../providers/provider.ts';

export type Roster = Pick<ProviderContext, 'requests' | 'recall' | 'remember'>;

/** The machines that are the provider's to make, as against hosts that the user brought. */
export const madeRequests = ({ requests }: Pick<ProviderContext, 'requests'>): MachineRequest[] =>
  requests().filter(({ host }) => !host);

/** The zone of a machine: the one of its group's that has the fewest machines that stay. Once chosen, it is kept. */
export async function zoneFor(
  context: Roster,
  { name, group, groupName, identity }: MachineRequest,
): Promise<string | undefined> {
  const { zones = [] } = group;
  const zoneOf = (machine: string): string | undefined => context.recall(`zone/${machine}`);
  const known = zoneOf(name);
  if (known && (identity !== undefined || zones.includes(known))) return known;
  const taken = madeRequests(context)
    .filter((other) => other.groupName === groupName && !other.leaving)
    .map((other) => zoneOf(other.name));
  const load = (zone: string): number => taken.filter((each) => each === zone).length;
  const [zone] = zones.toSorted((a, b) => load(a) - load(b));
  if (zone) await context.remember(`zone/${name}`, zone);
  return zone;
}
