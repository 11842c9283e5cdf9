import type { Task } from '../../engine/step.ts';
import { addressesIn } from '../../guest/addresses.ts';
import { contains } from '../../util/cidr.ts';
import type { Api } from './api.ts';
import { type Reference, spansOf, type Subnet } from './directory.ts';
import { converge, follow, Queue } from './tasks.ts';

const ROOT = '/cloudapi/1.0.0';

export interface EdgeGateway extends Required<Reference> {
  readonly ownerRef: Reference;
  readonly orgRef: Reference;
  readonly gatewayBacking?: { readonly gatewayType?: string };
  readonly edgeGatewayUplinks: readonly {
    readonly subnets?: { readonly values?: readonly (Subnet & { readonly primaryIp?: string | null })[] | null } | null;
  }[];
}

/** What is read of the things on a gateway. The lists of pools and virtual services hold only summaries. */
export interface Item extends Required<Reference> {
  readonly externalAddresses?: string;
  readonly internalAddresses?: string;
  readonly dnatExternalPort?: string;
  readonly virtualIpAddress?: string;
  readonly members?: readonly { readonly ipAddress: string }[] | null;
}

/** In the order in which they can be deleted. */
export const KINDS = ['NAT rule', 'virtual service', 'pool', 'port profile'] as const;
export type Kind = (typeof KINDS)[number];

interface Assignment {
  readonly serviceEngineGroupRef: Reference;
  readonly maxVirtualServices?: number | null;
  readonly numDeployedVirtualServices?: number | null;
}

/** An NSX-T edge gateway. It takes one change at a time. */
export class Gateway {
  readonly edge: EdgeGateway;
  readonly #api: Api;
  readonly #queue = new Queue();

  constructor(api: Api, edge: EdgeGateway) {
    this.#api = api;
    this.edge = edge;
  }

  static async open(api: Api, { id }: Reference, signal: AbortSignal): Promise<Gateway> {
    return new Gateway(api, await api.json(`${ROOT}/edgeGateways/${id}`, 'show the edge gateway', signal));
  }

  list(kind: Kind, signal: AbortSignal): Promise<Item[]> {
    const summaries = { pool: 'poolSummaries', 'virtual service': 'virtualServiceSummaries' };
    const own =
      kind === 'pool' || kind === 'virtual service' ? `${this.#own}/loadBalancer/${summaries[kind]}` : this.#path(kind);
    return this.#api.list(
      own,
      kind === 'port profile' ? { scope: 'TENANT' } : {},
      `list each ${kind} of ${this.edge.name}`,
      signal,
    );
  }

  /**
   * Makes the item of this name, or changes it. `wanted` is given it and all others of its kind, and returns what it
   * should be, or nothing if it is right.
   */
  ensure(
    kind: Kind,
    name: string,
    wanted: (current: Item | undefined, all: Item[]) => object | undefined,
    task: Task,
  ): Promise<Item> {
    const look = async (): Promise<Item> => {
      for (let changed = false; ; changed = true) {
        const items = await this.list(kind, task.signal);
        const [found, ...twins] = items.filter((each) => each.name === name);
        // Rules may share a name, so a call that was repeated after a lost reply can have made two.
        for (const twin of twins) await this.#change('DELETE', kind, twin, undefined, task);
        if (found && changed) return found;
        const current =
          found && kind === 'pool'
            ? await this.#api.json<Item>(`${this.#path(kind)}${found.id}`, `show ${name}`, task.signal)
            : found;
        const body = wanted(current, items);
        if (current && !body) return current;
        await this.#change(
          current ? 'PUT' : 'POST',
          kind,
          current ?? { id: '', name },
          { ...current, ...body, name },
          task,
        );
      }
    };
    return this.#queue.run(() => converge(task, look));
  }

  remove(kind: Kind, matches: (name: string) => boolean, task: Task): Promise<void> {
    const look = async (): Promise<void> => {
      for (const item of await this.list(kind, task.signal))
        if (matches(item.name)) await this.#change('DELETE', kind, item, undefined, task);
    };
    return this.#queue.run(() => converge(task, look));
  }

  /** Up to `count` of the gateway's outer addresses that nothing uses. */
  async freeAddresses(count: number, range: string | undefined, signal: AbortSignal): Promise<string[]> {
    const subnets = this.edge.edgeGatewayUplinks.flatMap((uplink) => uplink.subnets?.values ?? []);
    const used = await this.#api.list<{ ipAddress: string }>(
      `${this.#own}/usedIpAddresses`,
      {},
      `list the addresses of ${this.edge.name}`,
      signal,
    );
    const taken = new Set([...used.map(({ ipAddress }) => ipAddress), ...subnets.map(({ primaryIp }) => primaryIp)]);
    const free: string[] = [];
    for (const { startAddress, endAddress } of subnets
      .flatMap(spansOf)
      .filter((span) => !span.startAddress.includes(':'))) {
      for (const address of addressesIn(`${startAddress}-${endAddress}`)) {
        if (free.length === count) return free;
        if (!taken.has(address) && (!range || contains(range, address))) free.push(address);
      }
    }
    return free;
  }

  /** A service engine group that has room for one more virtual service. */
  async serviceEngines(signal: AbortSignal): Promise<Reference | undefined> {
    const path = `${ROOT}/loadBalancer/serviceEngineGroups/assignments/`;
    const assignments = await this.#api.list<Assignment>(
      path,
      { 'gatewayRef.id': this.edge.id },
      'list the service engine groups',
      signal,
    );
    return assignments.find((each) => (each.numDeployedVirtualServices ?? 0) < (each.maxVirtualServices ?? Infinity))
      ?.serviceEngineGroupRef;
  }

  get #own(): string {
    return `${ROOT}/edgeGateways/${this.edge.id}`;
  }

  #path(kind: Kind): string {
    const shared = {
      'virtual service': 'loadBalancer/virtualServices',
      pool: 'loadBalancer/pools',
      'port profile': 'applicationPortProfiles',
    };
    return kind === 'NAT rule' ? `${this.#own}/nat/rules/` : `${ROOT}/${shared[kind]}/`;
  }

  async #change(
    method: 'POST' | 'PUT' | 'DELETE',
    kind: Kind,
    { id, name }: Item,
    json: unknown,
    task: Task,
  ): Promise<void> {
    const purpose = `${{ POST: 'make', PUT: 'change', DELETE: 'delete' }[method]} the ${kind} ${name}`;
    const reply = await this.#api.send({ url: `${this.#path(kind)}${id}`, method, json }, purpose, task.signal);
    const href = reply.header('location');
    if (reply.status === 202 && href) await follow(this.#api, href, purpose, task);
  }
}
