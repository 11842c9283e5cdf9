import type { Task } from '../../engine/step.ts';
import { messageOf } from '../../model/error.ts';
import type { Finding } from '../../model/finding.ts';
import { mapLimit } from '../../util/concurrency.ts';
import { type Arm, type Clients, POLLING } from './arm.ts';
import { azureCodeOf } from './failures.ts';
import { type Layout, same, TAG, type Tagged } from './layout.ts';
import { warning } from './settings.ts';
import { ownsSubnet, readSite, type Site, subnetKey } from './site.ts';

const AT_ONCE = 16;
const IN_USE = /InUse|CannotBeDeleted/;

type Remove = (sdk: Clients, name: string) => PromiseLike<unknown>;

const shown = (names: readonly string[]): string =>
  `${names.slice(0, 10).join(', ')}${names.length > 10 ? ` and ${names.length - 10} more` : ''}`;

/** Deletes what is the cluster's, each thing after all that refers to it. */
export class Teardown {
  readonly #arm: Arm;
  readonly #layout: Layout;
  readonly #task: Task;
  readonly #group: string;
  readonly #findings: Finding[] = [];
  readonly #deleted: (string | undefined)[] = [];

  constructor(arm: Arm, layout: Layout, task: Task) {
    this.#arm = arm;
    this.#layout = layout;
    this.#task = task;
    this.#group = arm.settings.group;
  }

  /** Returns warnings on what is kept. */
  async run(): Promise<Finding[]> {
    await this.#removeMachines();
    const site = await readSite(this.#arm, this.#layout, this.#task.signal);
    await this.#removeNetwork(site);
    const volumes = await this.#removeDisks();
    if (this.#layout.owns(site.group)) await this.#removeGroup(site, volumes);
    return this.#findings;
  }

  async #own<T extends Tagged>(what: string, pages: (sdk: Clients) => AsyncIterable<T>): Promise<T[]> {
    return (await this.#arm.list(what, this.#task.signal, pages)).filter((each) => this.#layout.owns(each));
  }

  async #removeAll(kind: string, items: readonly Tagged[], remove: Remove, mayStay: boolean = false): Promise<void> {
    await mapLimit(items, AT_ONCE, async (item) => {
      const { name = '' } = item;
      try {
        await this.#arm.remove(`the ${kind} ${name}`, this.#task, (sdk) => remove(sdk, name));
        this.#deleted.push(item.id);
      } catch (error) {
        if (!mayStay || !IN_USE.test(azureCodeOf(error))) throw error;
        const kept = warning(
          'RESOURCE_KEPT',
          `The ${kind} ${name} is kept, since something that is not the cluster's depends on it.`,
          'Delete it once nothing uses it.',
        );
        this.#findings.push({ ...kept, evidence: [{ source: 'Azure', text: messageOf(error) }] });
        await this.#disown(item);
      }
    });
  }

  /** What stays must not look like a living cluster to the next one of this name. */
  async #disown(item: Tagged): Promise<void> {
    if (!this.#layout.owns(item)) return;
    const names: readonly string[] = Object.values(TAG);
    const tags = Object.fromEntries(Object.entries(item.tags ?? {}).filter(([name]) => names.includes(name)));
    const patch = { operation: 'Delete', properties: { tags } };
    await this.#arm.change(`take the cluster's tags off ${item.name}`, this.#task, ({ resources }) =>
      resources.tagsOperations.beginUpdateAtScopeAndWait(item.id?.slice(1) ?? '', patch, POLLING),
    );
  }

  async #removeMachines(): Promise<void> {
    const group = this.#group;
    const vms = await this.#own('the VMs', (sdk) => sdk.compute.virtualMachines.list(group));
    await this.#removeAll('VM', vms, (sdk, name) => sdk.compute.virtualMachines.delete(group, name, POLLING));
    const [sets, cards] = await Promise.all([
      this.#own('the scale sets', (sdk) => sdk.compute.virtualMachineScaleSets.list(group)),
      this.#own('the network interfaces', (sdk) => sdk.network.networkInterfaces.list(group)),
    ]);
    await this.#removeAll('network interface', cards, ({ network }, name) =>
      network.networkInterfaces.beginDeleteAndWait(group, name, POLLING),
    );
    // Deleting a scale set deletes the VMs in it, whoever put them there.
    const left = await this.#arm.list('the VMs', this.#task.signal, (sdk) => sdk.compute.virtualMachines.list(group));
    const isEmpty = ({ id }: Tagged): boolean => !left.some((vm) => same(vm.virtualMachineScaleSet?.id, id));
    await this.#removeAll('scale set', sets.filter(isEmpty), ({ compute }, name) =>
      compute.virtualMachineScaleSets.delete(group, name, POLLING),
    );
    for (const set of sets.filter((each) => !isEmpty(each))) {
      const message = `The scale set ${set.name} is kept, since it holds VMs that are not the cluster's.`;
      this.#findings.push(warning('RESOURCE_KEPT', message, 'Delete it once nothing uses it.'));
      await this.#disown(set);
    }
  }

  async #removeNetwork(site: Site): Promise<void> {
    const [layout, group] = [this.#layout, this.#group];
    const { stem, network: vnet } = layout;
    const own = <T extends Tagged>(items: readonly T[]): T[] => items.filter((each) => layout.owns(each));
    const keepingUsed = (kind: string, items: readonly Tagged[], remove: Remove): Promise<void> =>
      this.#removeAll(kind, items, remove, true);

    // The cloud controller names its load balancers after the stem, and tags its addresses with it.
    const balancers = site.balancers.filter(({ name }) => same(name, stem) || same(name, `${stem}-internal`));
    const ofServices = site.addresses.filter(({ tags }) => tags?.['k8s-azure-cluster-name'] === stem);
    await this.#removeAll('load balancer', balancers, ({ network }, name) =>
      network.loadBalancers.beginDeleteAndWait(group, name, POLLING),
    );
    if (site.network && layout.owns(site.network)) {
      await keepingUsed('network', [site.network], ({ network }, name) =>
        network.virtualNetworks.beginDeleteAndWait(vnet.group, name, POLLING),
      );
    } else {
      // Without the record, a subnet of the cluster's is known by the cluster's NAT gateway.
      const gateways = own(site.gateways);
      for (const subnet of site.network?.subnets ?? []) {
        const { name = '', natGateway } = subnet;
        if (
          !ownsSubnet(layout, name) &&
          !(isPlanned(layout, name) && gateways.some(({ id }) => same(id, natGateway?.id)))
        )
          continue;
        await keepingUsed('subnet', [subnet], ({ network }) =>
          network.subnets.beginDeleteAndWait(vnet.group, vnet.name, name, POLLING),
        );
        await layout.context.remember(subnetKey(name), '');
      }
    }
    await Promise.all([
      keepingUsed('NAT gateway', own(site.gateways), ({ network }, name) =>
        network.natGateways.beginDeleteAndWait(group, name, POLLING),
      ),
      keepingUsed('security group', own(site.securityGroups), ({ network }, name) =>
        network.networkSecurityGroups.beginDeleteAndWait(group, name, POLLING),
      ),
      keepingUsed('route table', own(site.routeTables), ({ network }, name) =>
        network.routeTables.beginDeleteAndWait(group, name, POLLING),
      ),
    ]);
    await keepingUsed('public address', [...new Set([...own(site.addresses), ...ofServices])], ({ network }, name) =>
      network.publicIPAddresses.beginDeleteAndWait(group, name, POLLING),
    );
  }

  /** Returns the ids of the disks that stay. */
  async #removeDisks(): Promise<string[]> {
    const group = this.#group;
    const disks = await this.#arm.list('the disks', this.#task.signal, (sdk) =>
      sdk.compute.disks.listByResourceGroup(group),
    );
    const own = disks.filter((disk) => this.#layout.owns(disk) && !disk.managedBy);
    await this.#removeAll('disk', own, (sdk, name) => sdk.compute.disks.delete(group, name, POLLING));
    const others = disks.filter((disk) => !own.includes(disk));
    for (const { name = '', tags = {}, diskSizeGB, managedBy, id } of others) {
      if (!tags['kubernetes.io-created-for-pv-name'] || managedBy) continue;
      const claim = ['namespace', 'name'].flatMap((part) => tags[`kubernetes.io-created-for-pvc-${part}`] ?? []);
      const message = `The volume ${name} (${diskSizeGB} GiB${claim.length > 0 ? `, of ${claim.join('/')}` : ''}) is kept.`;
      const fix = `If its data is not needed, run \`az disk delete --ids ${id}\`.`;
      this.#findings.push(warning('VOLUME_KEPT', message, fix, { kind: 'Volume', name }));
    }
    return others.flatMap(({ id }) => id ?? []);
  }

  /** Deleting a group deletes all in it, so one that holds anything else stays. */
  async #removeGroup(site: Site, disks: readonly string[]): Promise<void> {
    const group = this.#group;
    const listed = await this.#arm.list(`the resource group ${group}`, this.#task.signal, ({ resources }) =>
      resources.resources.listByResourceGroup(group),
    );
    // That list lags behind, so it may still show what has been deleted.
    const isGone = (item: Tagged): boolean => this.#layout.owns(item) || this.#deleted.some((id) => same(id, item.id));
    const ids = [...listed.filter((item) => !isGone(item)).flatMap(({ id }) => id ?? []), ...disks];
    const kept = this.#findings.some(({ code }) => code === 'RESOURCE_KEPT');
    if (ids.length === 0 && !kept) {
      return this.#arm.remove(`the resource group ${group}`, this.#task, ({ resources }) =>
        resources.resourceGroups.beginDeleteAndWait(group, POLLING),
      );
    }
    const names = [...new Set(ids.map((id) => id.slice(id.lastIndexOf('/') + 1)))];
    const message = `The resource group ${group} is kept, since it still holds ${shown(names) || 'what is kept'}.`;
    const fix = `If none of that is needed, run \`az group delete --name '${group}'\`.`;
    this.#findings.push(warning('RESOURCE_KEPT', message, fix));
    await this.#disown(site.group ?? {});
  }
}

const isPlanned = (layout: Layout, name: string): boolean => layout.subnets.some((plan) => same(plan.name, name));
