import { setTimeout as sleep } from 'node:timers/promises';
import type { Backing } from '../backed/index.ts';
import { computeKinds, costOf } from './compute.ts';
import { networkKinds } from './network.ts';
import { imageOf, LOCATION } from './offers.ts';
import {
  ArmError,
  demand,
  groupIdOf,
  isBelow,
  type Kind,
  partIn,
  referencesIn,
  type Resource,
  same,
  Store,
  topOf,
} from './store.ts';
import { Wiring } from './wiring.ts';

const NAME = /^[a-z0-9]([-\w.]{0,78}\w)?$/i;

/** What Resource Manager holds, and the rules by which it changes. Each change returns its slow half. */
export class Subscription {
  readonly store = new Store();
  readonly backing: Backing;
  readonly limits: Record<string, number> = {
    cores: 100,
    lowPriorityCores: 100,
    virtualMachines: 25_000,
    standardDSv5Family: 100,
    standardDPSv5Family: 100,
    standardBSFamily: 100,
    standardAv2Family: 100,
    PublicIPAddresses: 20,
  };
  /** How long the slow half of a change takes, at least. */
  latencyMs = 20;
  /** Says of a VM that there is no host for it now. */
  lacksCapacity: (name: string) => boolean = () => false;
  readonly #kinds: Record<string, Kind>;
  readonly #wiring: Wiring;
  readonly #running = new Map<string, Promise<unknown>>();

  constructor(backing: Backing) {
    this.backing = backing;
    this.#kinds = { ...networkKinds(this), ...computeKinds(this) };
    this.#wiring = new Wiring(this.store, backing);
  }

  usage(quota: string): number {
    if (quota === 'PublicIPAddresses') return this.store.ofType('publicIPAddresses').length;
    return this.store.ofType('virtualMachines').reduce((sum, vm) => sum + (costOf(vm)[quota] ?? 0), 0);
  }

  demandQuota(quota: string, amount: number, code: string, status: number): void {
    const limit = this.limits[quota] ?? 0;
    demand(
      this.usage(quota) + amount <= limit,
      code,
      `That would exceed the approved ${quota} quota of ${limit}.`,
      status,
    );
  }

  view(id: string, query = new URLSearchParams()): Resource | undefined {
    const top = this.store.get(topOf(id));
    if (!top) return undefined;
    const copy = structuredClone(top);
    if (top.type) this.#kindOf(id).view?.(copy, query);
    delete copy.hidden;
    return partIn(copy, id);
  }

  put(id: string, body: any): Promise<unknown> {
    const [, , , , , , namespace, type, name = '', collection, partName] = id.split('/');
    const present = this.store.get(topOf(id));
    if (collection) {
      demand(present, 'ParentResourceNotFound', `${topOf(id)} was not found.`, 404);
      const others = present.properties[collection].filter((part: Resource) => !same(part.name, partName));
      return this.#putParts(present, collection, [...others, { ...body, name: partName }]);
    }
    const kind = this.#kindOf(id);
    demand(NAME.test(name), 'InvalidResourceName', `${name} is not a valid name.`);
    demand(body.location === LOCATION, 'LocationNotAvailableForResourceType', `${body.location} is not available.`);
    demand(
      Object.keys(body.tags ?? {}).every((tag) => !/[<>%&\\?/]/.test(tag)),
      'InvalidTagNameCharacters',
      'A tag has a reserved character.',
    );
    const isCompute = namespace === 'Microsoft.Compute';
    if (!isCompute || present?.properties.provisioningState === 'Deleting') this.#demandIdle(id);
    const next: Resource = {
      properties: {},
      ...structuredClone(body),
      id: present?.id ?? id,
      name,
      type: `${namespace}/${type}`,
    };
    for (const each of kind.parts ?? []) {
      next.properties[each] = (next.properties[each] ?? []).map((part: Resource) => ({
        ...part,
        id: `${next.id}/${each}/${part.name}`,
        properties: { ...part.properties, provisioningState: 'Succeeded' },
      }));
      for (const old of present?.properties[each] ?? []) if (!partIn(next, old.id)) this.#demandUnused(old.id);
    }
    this.#demandReferences(next);
    kind.admit?.(next, present);
    next.properties.provisioningState = isCompute && !present ? 'Creating' : 'Updating';
    this.store.set(next);
    return this.#later(next, () => kind.provision?.(next));
  }

  delete(id: string): Promise<unknown> {
    const top = this.store.get(topOf(id))!;
    const [collection, name] = id.split('/').slice(9);
    if (collection)
      return this.#putParts(
        top,
        collection,
        top.properties[collection].filter((part: Resource) => !same(part.name, name)),
      );
    if (top.type?.startsWith('Microsoft.Network')) this.#demandIdle(id);
    if (top.type) this.#demandUnused(id);
    top.properties.provisioningState = 'Deleting';
    return this.#later(top, async () => {
      const doomed = this.store.all.filter((each) => isBelow(each.id, id));
      const ending = top.type ? doomed : doomed.filter(({ type }) => type?.endsWith('/virtualMachines'));
      for (const each of ending) await this.#kindOf(each.id).destroy?.(each);
      for (const each of doomed) this.store.delete(each.id);
    });
  }

  /** `start` or `deallocate`. */
  act(vm: Resource, action: string): Promise<unknown> {
    demand(vm.hidden.power, 'OperationNotAllowed', `${vm.name} has never been allocated.`, 409);
    vm.properties.provisioningState = 'Updating';
    return this.#later(vm, async () => {
      if (action === 'start') return this.powerOn(vm);
      await this.backing.powerOff(vm.properties.vmId);
      vm.hidden.power = 'deallocated';
    });
  }

  async powerOn(vm: Resource): Promise<void> {
    if (this.lacksCapacity(vm.name))
      throw new ArmError(409, 'ZonalAllocationFailed', 'There is not enough capacity for the size in this zone.');
    const { vmId: id, osProfile, networkProfile, storageProfile } = vm.properties;
    const { subnet, privateIPAddress: address } = this.store.get(networkProfile.networkInterfaces[0].id)!.properties
      .ipConfigurations[0].properties;
    const network = this.store.get(subnet.id)!.properties.addressPrefix;
    const userData = Buffer.from(osProfile.customData ?? '', 'base64').toString();
    const image = imageOf(storageProfile.imageReference)?.guest;
    await this.backing.addNetwork({ cidr: network, private: true });
    await this.backing.powerOn({
      id,
      name: osProfile.computerName,
      seed: { datasource: 'NoCloud', userData },
      address,
      network,
      image,
    });
    vm.hidden.power = 'running';
  }

  /** Until no change is under way. */
  async idle(): Promise<void> {
    while (this.#running.size > 0) await Promise.allSettled(this.#running.values());
  }

  #putParts(top: Resource, collection: string, parts: object[]): Promise<unknown> {
    return this.put(top.id, { ...top, properties: { ...top.properties, [collection]: parts } });
  }

  #kindOf(id: string): Kind {
    const type = id.split('/')[7];
    const [, kind] = Object.entries(this.#kinds).find(([name]) => same(name, type)) ?? [];
    demand(kind, 'InvalidResourceType', `The resource type ${type} could not be found.`, 404);
    return kind;
  }

  #demandIdle(id: string): void {
    const isBusy = this.#running.has(topOf(id).toLowerCase());
    demand(!isBusy, 'AnotherOperationInProgress', `Another operation on ${topOf(id)} is in progress.`, 409);
  }

  #demandUnused(id: string): void {
    const [user] = this.store.usersOf(id);
    const code = this.#kindOf(id).inUse?.[id.split('/').at(-2)!] ?? 'InUseResourceCannotBeDeleted';
    demand(!user, code, `${id} is in use by ${user?.id} and cannot be deleted.`);
  }

  #demandReferences(next: Resource): void {
    for (const id of referencesIn(next)) {
      const isOwn = same(topOf(id), next.id);
      demand(
        isOwn ? partIn(next, id) : this.store.get(id),
        'InvalidResourceReference',
        `${id}, to which ${next.id} refers, was not found.`,
      );
      if (isOwn || next.type!.startsWith('Microsoft.Compute')) continue;
      if (this.store.get(topOf(id))!.properties.provisioningState !== 'Succeeded')
        throw new ArmError(429, 'ReferencedResourceNotProvisioned', `${id} is being changed.`, { 'retry-after': '0' });
    }
    demand(
      this.store.get(groupIdOf(next.id))?.properties.provisioningState !== 'Deleting',
      'ResourceGroupBeingDeleted',
      'The group is being deleted.',
      409,
    );
  }

  #later(resource: Resource, work: () => unknown): Promise<unknown> {
    const key = resource.id.toLowerCase();
    const before = this.#running.get(key)?.catch(() => undefined);
    const done: Promise<unknown> = Promise.all([before, sleep(this.latencyMs)])
      .then(work)
      .then(() => this.#wiring.update())
      .then(
        () => {
          if (this.#running.get(key) === done) resource.properties.provisioningState = 'Succeeded';
        },
        (error: unknown) => {
          resource.properties.provisioningState = 'Failed';
          if (resource.hidden)
            resource.hidden.fault = {
              code: (error as ArmError).code ?? 'FakeBroken',
              message: (error as Error).message,
            };
          throw error;
        },
      )
      .finally(() => this.#running.get(key) === done && this.#running.delete(key));
    this.#running.set(key, done);
    done.catch(() => undefined);
    return done;
  }
}
