import { type AddonCluster, lookAt } from '../../addons/cluster.ts';
import { HelmRelease } from '../../addons/helm.ts';
import { deliver } from '../../addons/install.ts';
import { addonSubject, referencesOf, without } from '../../addons/objects.ts';
import { orderOf } from '../../addons/order.ts';
import { deleteObjects, describeAll, holdsData, protectFromHelm } from '../../addons/prune.ts';
import { awaitReady } from '../../addons/readiness.ts';
import type { Inventory, RenderedAddon } from '../../addons/stored.ts';
import { type Addons, gapOf, inventoryOf, type Leftovers, leftoversOf, wantedObjects } from '../../addons/survey.ts';
import type { Step, Task } from '../../engine/step.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { Finding } from '../../model/finding.ts';
import type { Change } from '../../model/results.ts';

const ADDON_TIMEOUT_MS = 15 * 60_000;
/** Each may run a helm, or call webhooks on every API server. */
const INSTALLING = { name: 'addon', max: 8 };

/** What the steps work on. */
export interface AddonWork {
  readonly plugin: string;
  readonly pruneData: boolean;
  /** As they are now. */
  addons(): Addons;
  /** Returns once it is stored. No inventory means that nothing of the add-on is left. */
  save(name: string, inventory: Inventory | undefined): Promise<void>;
  cluster(): Promise<AddonCluster>;
}

/**
 * The steps that follow the planner's. `api` is left out while the cluster cannot be asked. `configuring` has the
 * steps that give add-ons their credentials.
 */
export async function planAddons(
  work: AddonWork,
  planned: readonly Step[],
  api: KubeClient | undefined,
  signal: AbortSignal,
  configuring: readonly Step[] = [],
): Promise<{ steps: Step[]; findings: Finding[] }> {
  const addons = work.addons();
  const order = orderOf(addons.wanted, work.plugin);
  const ids = (pattern: RegExp): string[] => planned.map(({ id }) => id).filter((id) => pattern.test(id));
  const serving = ids(/^(look-again|initialize|start\/.*|core\/kube-proxy)$/);
  const [registered, networked] = [ids(/^register\//), ids(/^core\//)];
  const [steps, findings]: [Step[], Finding[]] = [configuring.map((step) => ({ ...step, needs: serving })), []];

  const releases = addons.installed.filter((inventory) => hasStaleRelease(addons, inventory));
  const wanted = wantedObjects(addons);
  // Helm would refuse, or later delete, objects that now belong elsewhere. Such a release goes before anything comes.
  const inTheWay = releases.filter(
    ({ name, objects }) =>
      addons.wanted.some((addon) => addon.name === name) || without(objects, wanted).length < objects.length,
  );
  const gaps = await Promise.all(
    addons.wanted.map((addon) => gapOf(addon, inventoryOf(addons, addon.name), api, signal)),
  );
  const byName = new Map(addons.wanted.map((addon, index) => [addon.name, gaps[index]]));
  for (const addon of addons.wanted) {
    const { name } = addon;
    const gap = byName.get(name);
    // With nothing to wait for and the cluster in view, an unchanged add-on needs no step.
    if (gap === undefined && api && !gaps.some(Boolean) && inTheWay.length === 0) continue;
    const known = inventoryOf(addons, name)?.digest;
    const disruption = known !== undefined && known !== addon.digest && name === work.plugin ? 'restart' : 'none';
    const subject = addonSubject(name);
    steps.push({
      id: `addon/${name}`,
      title: gap ? 'installing' : 'checking',
      subject,
      needs: [
        ...serving,
        ...configuring.filter((step) => step.subject.name === name).map(({ id }) => id),
        ...(order.cloudControllers.has(name) ? [] : registered),
        ...(order.foundations.has(name) ? [] : networked),
        ...[...(order.after.get(name) ?? [])].map((other) => `addon/${other}`),
        ...inTheWay.map((inventory) => `prune/${inventory.name}`),
      ],
      ...(gap && { change: { action: known ? 'update' : 'install', subject, disruption, reason: gap } }),
      // Add-ons that need a pod network must not take all the places while it waits for one.
      ...(!order.foundations.has(name) && work.plugin !== 'none' && { limit: INSTALLING }),
      timeoutMs: ADDON_TIMEOUT_MS,
      run: (task) => install(work, addon, task),
    });
  }

  const installing = steps.map(({ id }) => id);
  for (const inventory of addons.installed) {
    const { name } = inventory;
    const leftovers = await leftoversOf(addons, inventory, work.pruneData, api, signal);
    if (leftovers.kept.length > 0) findings.push(keptWarning(name, leftovers));
    const change = removal(name, leftovers, releases.includes(inventory));
    const untidy = !byName.has(name) && (inventory.objects.length > 0 || leftovers.kept.length === 0);
    if (!change && !untidy) continue;
    const dependents = addons.installed.filter((other) => !byName.has(other.name) && other.dependsOn.includes(name));
    steps.push({
      id: `prune/${name}`,
      title: 'pruning',
      subject: addonSubject(name),
      needs: inTheWay.includes(inventory)
        ? serving
        : [...serving, ...installing, ...dependents.map((other) => `prune/${other.name}`)],
      ...(change && { change }),
      timeoutMs: ADDON_TIMEOUT_MS,
      run: (task) => prune(work, name, leftovers, task),
    });
  }
  return { steps, findings };
}

const hasStaleRelease = ({ wanted }: Addons, { name, release }: Inventory): boolean =>
  release !== undefined && !wanted.some((addon) => addon.name === name && addon.chart && addon.namespace === release);

function removal(name: string, { doomed }: Leftovers, release: boolean): Change | undefined {
  if (doomed.length === 0 && !release) return undefined;
  const data = doomed.filter(holdsData);
  const listed = describeAll([...data, ...without(doomed, data)], Math.max(data.length, 5));
  const reason = [release && 'uninstall its Helm release', listed && `delete ${listed}`].filter(Boolean).join('; ');
  return {
    action: 'remove',
    subject: addonSubject(name),
    disruption: data.length > 0 ? 'data-loss' : 'outage',
    reason,
  };
}

const keptWarning = (name: string, { kept }: Leftovers): Finding => ({
  code: 'ADDON_DATA_KEPT',
  severity: 'warning',
  subject: addonSubject(name),
  message: `No add-on has ${describeAll(kept, 5)} any more. They are kept, since deleting them deletes data.`,
  fix: 'Add --prune-data to delete them, or delete them yourself.',
});

async function install(work: AddonWork, addon: RenderedAddon, task: Task): Promise<void> {
  const { name, dependsOn, digest } = addon;
  const cluster = await work.cluster();
  const api = cluster.target.endpoint;
  const before = inventoryOf(work.addons(), name);
  if ((await gapOf(addon, before, api, task.signal)) === undefined) return;

  const history = [...(before?.objects ?? []), ...(before?.former ?? [])];
  const save = (objects: Inventory['objects'], done?: string): Promise<void> => {
    const release = addon.chart && addon.namespace;
    return work.save(name, { name, dependsOn, release, objects, former: without(history, objects), digest: done });
  };
  // Saved first, so that whatever an interrupt leaves behind can still be pruned.
  const expected = referencesOf(addon);
  await save(expected);
  const objects = await deliver(cluster, addon, task, without(expected, history).length < expected.length);
  await save(objects);
  await awaitReady(cluster, objects, task);
  const sightings = await lookAt(api, objects, task.signal);
  await save(
    sightings.map(({ reference, live }) => ({ ...reference, generation: live?.metadata.generation })),
    digest,
  );
}

/** Deletes no more than the plan listed. */
async function prune(work: AddonWork, name: string, agreed: Leftovers, task: Task): Promise<void> {
  const cluster = await work.cluster();
  const api = cluster.target.endpoint;
  const inventory = inventoryOf(work.addons(), name);
  if (!inventory) return;
  const leftovers = (): Promise<Leftovers> => leftoversOf(work.addons(), inventory, work.pruneData, api, task.signal);
  const stale = hasStaleRelease(work.addons(), inventory);
  if (stale && inventory.release !== undefined) {
    const release = new HelmRelease(cluster, { name, namespace: inventory.release }, task);
    await release.recover();
    const spared = without(await release.objects(), agreed.doomed).filter((each) => holdsData(each) && !each.keep);
    await protectFromHelm(api, spared, task.signal);
    await release.uninstall(spared.length > 0);
  }
  const { doomed, kept } = await leftovers();
  const unagreed = without(doomed, agreed.doomed);
  await deleteObjects(api, without(doomed, unagreed), task);
  const former = [...kept, ...unagreed];
  const isWanted = work.addons().wanted.some((addon) => addon.name === name);
  if (isWanted && !stale) return work.save(name, { ...inventory, former });
  const held = isWanted ? without(inventory.objects, doomed) : [];
  const rest = { name, dependsOn: [], objects: [], former: [...former, ...without(held, former)] };
  await work.save(name, rest.former.length > 0 ? rest : undefined);
}
