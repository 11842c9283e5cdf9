import type { Task } from '../../engine/step.ts';
import { fixedAddresses } from '../../guest/addresses.ts';
import type { Backend, Boot, Driver, Estate, Extra, Instance, Network, Signs } from '../../guest/driver.ts';
import { madeRequests, zoneFor } from '../../guest/requests.ts';
import type { Finding } from '../../model/finding.ts';
import { Once } from '../../util/once.ts';
import type { CloudAddon, MachineRequest, ProviderContext } from '../provider.ts';
import { rememberPlace } from './account.ts';
import { addonsOf } from './addons.ts';
import { type Blueprint, blueprintFor, isImported, type Wish } from './blueprint.ts';
import { check } from './checks.ts';
import { Edge } from './edge.ts';
import { NFS_CLIENT_SCRIPT, NFS_GROUP, NFS_SERVER_SCRIPT, nfsMachine, nfsNames } from './nfs.ts';
import { addonClusterId, settingsOf, warning } from './settings.ts';
import { openSite, type Site } from './site.ts';
import { whenIdle } from './tasks.ts';
import { catalogFor, imageSource, importImage } from './upload.ts';
import { instanceOf, type Order, Vms } from './vms.ts';
import type { Element } from './xml.ts';

export class CloudDirector implements Driver {
  readonly #site: Site;
  readonly #edge: Edge;
  readonly #vms: Vms;
  readonly #imports = new Once<void>();
  readonly #blueprints = new Once<Blueprint>();

  constructor(context: ProviderContext) {
    this.#site = openSite(context);
    this.#edge = new Edge(this.#site);
    this.#vms = new Vms(this.#site.api, context, this.#site.vApp);
  }

  check(signal: AbortSignal): Promise<Finding[]> {
    return check(this.#site, signal);
  }

  async observe(signal: AbortSignal): Promise<Estate> {
    const { context, vApp } = this.#site;
    const found = await vApp.find(signal);
    const { instances, network } = await this.#edge.observe(await this.#instancesIn(found?.entity, signal), signal);
    const foreign = found?.owner === context.clusterId ? undefined : found?.owner;
    return {
      instances,
      network: found && !vApp.objection(found) ? network : undefined,
      namesakes: foreign ? [foreign] : [],
    };
  }

  async prepareImage(task: Task): Promise<void> {
    for (const { group, groupName, identity } of madeRequests(this.#site.context))
      if (!identity) await this.#imported({ machine: group.machine, owner: groupName }, task);
  }

  async ensureInfrastructure(task: Task): Promise<Network> {
    await rememberPlace(this.#site, task.signal);
    const href = await this.#site.vApp.ensure(task);
    return this.#edge.ensure(href, await this.#instances(task), task);
  }

  extras(): Extra[] {
    const { context } = this.#site;
    const design = async (task: Task): ReturnType<Order['design']> => ({
      blueprint: await this.#blueprint({ machine: nfsMachine(context), owner: NFS_GROUP }, task),
      addresses: [],
    });
    return nfsNames(context).map((name) => ({
      name,
      script: NFS_SERVER_SCRIPT,
      ensure: ({ userData }, task) => this.#ensure({ name, userData, design: () => design(task) }, task),
    }));
  }

  ensure(request: MachineRequest, { userData }: Boot, task: Task): Promise<Instance> {
    const { context } = this.#site;
    const {
      name,
      identity,
      groupName: owner,
      group: { machine },
    } = request;
    const design = async (): ReturnType<Order['design']> => ({
      blueprint: await this.#blueprint({ machine, owner, zone: await zoneFor(context, request) }, task),
      addresses: (await fixedAddresses(context, request)).map((each) => each?.address),
    });
    return this.#ensure({ name, identity, userData, metadata: machine.metadata, design }, task);
  }

  script({ role }: MachineRequest): string | undefined {
    return role !== 'etcd' && settingsOf(this.#site.context).nfs?.count ? NFS_CLIENT_SCRIPT : undefined;
  }

  async inspect(instance: Instance, signal: AbortSignal): Promise<Instance & Signs> {
    return { ...(await this.#vms.inspect(instance, signal)), ssh: instance.ssh };
  }

  stop(instance: Instance, task: Task): Promise<void> {
    return this.#vms.stop(instance, task);
  }

  async remove(instance: Instance, task: Task): Promise<void> {
    // First, since the VM's address may soon be another's.
    await this.#edge.unforward(instance, task);
    await this.#vms.remove(instance, task);
  }

  async removeInfrastructure(task: Task): Promise<Finding[]> {
    const { api, context, directory, vApp } = this.#site;
    await this.#edge.remove(task);
    for (const instance of await this.#instances(task)) await this.#vms.remove(instance, task);
    const kept = await vApp.remove(task);
    const disks = await api.query('disk', { vdc: await directory.vdcHref(task.signal) }, task.signal);
    const volumes = disks.filter(({ description }) => description === addonClusterId(context)).map(({ name }) => name);
    if (volumes.length === 0) return kept;
    const message = `The named disks of the cluster's volumes are kept: ${volumes.join(', ')}.`;
    return [
      ...kept,
      warning('VOLUMES_KEPT', message, 'Delete them in Cloud Director when their data is no longer needed.'),
    ];
  }

  setBackends(backends: readonly Backend[], task: Task): Promise<void> {
    return this.#edge.setBackends(backends, task);
  }

  addons(): Promise<CloudAddon[]> {
    return Promise.resolve(addonsOf(this.#site));
  }

  close(): Promise<void> {
    return this.#site.api.close();
  }

  /** First waits for a clone that a killed run has left going. */
  async #instances(task: Task): Promise<Instance[]> {
    const { api, vApp } = this.#site;
    const found = await vApp.find(task.signal);
    const entity = found && !vApp.objection(found) ? await whenIdle(api, found.href, task) : found?.entity;
    return this.#instancesIn(entity, task.signal);
  }

  /** A VM that was renamed in the portal is still its machine's. */
  async #instancesIn(entity: Element | undefined, signal: AbortSignal): Promise<Instance[]> {
    const { context, vApp } = this.#site;
    const names = new Map(context.requests().map(({ identity, name }) => [identity, name]));
    const instances = (await vApp.ourVms(entity, signal)).map(instanceOf);
    return instances.map((each) => ({ ...each, name: names.get(each.id) ?? each.name }));
  }

  async #ensure(order: Order, task: Task): Promise<Instance> {
    return this.#edge.forward(await this.#vms.ensure(order, task), task);
  }

  /** The wish, once its image is in a catalog. */
  async #imported(wish: Wish, task: Task): Promise<Wish> {
    const { machine, owner } = wish;
    if (!isImported(machine)) return wish;
    const catalog = await catalogFor(this.#site, machine, owner, task.signal);
    const source = await imageSource(this.#site, machine, task.signal);
    await this.#imports.get(`${catalog.name}/${source.name}`, () => importImage(this.#site, catalog, source, task));
    return { ...wish, machine: { ...machine, catalog: catalog.name }, imported: source.name };
  }

  #blueprint(wish: Wish, task: Task): Promise<Blueprint> {
    return this.#blueprints.get(JSON.stringify(wish), async () =>
      blueprintFor(this.#site.directory, await this.#imported(wish, task), task.signal),
    );
  }
}
