import type { KubeClient } from '../kube/client.ts';
import { lookAt } from './cluster.ts';
import { revisionsOf, stateOf } from './helm.ts';
import { referencesOf } from './objects.ts';
import { describeAll, holdsData, stillThere, unwanted } from './prune.ts';
import { statusOf } from './readiness.ts';
import type { Inventory, Reference, RenderedAddon } from './stored.ts';

export interface Addons {
  readonly wanted: readonly RenderedAddon[];
  readonly installed: readonly Inventory[];
}

export const inventoryOf = ({ installed }: Addons, name: string): Inventory | undefined =>
  installed.find((inventory) => inventory.name === name);

/** Why an add-on must be applied, if it must. Without `api` only the record is consulted. */
export async function gapOf(
  addon: RenderedAddon,
  inventory: Inventory | undefined,
  api: KubeClient | undefined,
  signal: AbortSignal,
): Promise<string | undefined> {
  if (!inventory) return addon.chart ? 'a Helm chart' : `objects to apply: ${referencesOf(addon).length}`;
  if (inventory.digest === undefined) return 'its last installation did not finish';
  if (inventory.digest !== addon.digest) return 'it has changed';
  if (!api) return undefined;
  if (addon.chart && stateOf((await revisionsOf(api, addon, signal))[0]) !== 'deployed')
    return 'its Helm release is not deployed';
  const unwell = (await lookAt(api, inventory.objects, signal)).filter((each) => statusOf(each).state !== 'current');
  const missing = unwell.filter(({ live }) => !live).map(({ reference }) => reference);
  if (missing.length > 0) return `put back ${describeAll(missing)}`;
  // Applying again mends only what was edited; for the rest, the proof waits.
  const edited = unwell.filter(({ reference, live }) => live?.metadata.generation !== reference.generation);
  return edited.length > 0 ? `undo edits to ${describeAll(edited.map(({ reference }) => reference))}` : undefined;
}

/** A chart that is installed as it stands is known by what Helm really made, which may have random names. */
export function wantedObjects(addons: Addons): Reference[] {
  return addons.wanted.flatMap((addon) => {
    const inventory = inventoryOf(addons, addon.name);
    return inventory?.digest === addon.digest ? inventory.objects : referencesOf(addon);
  });
}

export interface Leftovers {
  readonly doomed: Reference[];
  /** They hold data, and pruning that was not allowed. */
  readonly kept: Reference[];
}

/** What an add-on has had and no add-on wants any more. Without `api`, all of it is taken to be there. */
export async function leftoversOf(
  addons: Addons,
  inventory: Inventory,
  pruneData: boolean,
  api: KubeClient | undefined,
  signal: AbortSignal,
): Promise<Leftovers> {
  const wanted = wantedObjects(addons);
  const homes = addons.wanted.map(({ namespace }) => namespace);
  const candidates = unwanted([...inventory.objects, ...inventory.former], wanted, homes);
  const present = api ? await stillThere(api, inventory.name, candidates, wanted, signal) : candidates;
  const kept = pruneData ? [] : present.filter(holdsData);
  return { doomed: present.filter((reference) => !kept.includes(reference)), kept };
}
