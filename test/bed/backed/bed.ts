import { createHash } from 'node:crypto';
import { holds, NETWORK, nth } from './addresses.ts';
import type { Backing, BackingKind, Guest, JumpHost, Network, PowerOn, Target } from './index.ts';

/** A VM's disk and what runs on it. */
export interface Machine {
  start(vm: Placed): Promise<void>;
  kill(): Promise<void>;
  remove(): Promise<void>;
  see(): Pick<Guest, 'addresses' | 'console'>;
  run(script: string): Promise<string>;
}

export interface Placed extends PowerOn {
  readonly address: string;
  readonly mac: string;
}

/** What a kind of backing really does. The bed keeps the books and the order. */
export interface Site extends Pick<Backing, 'addNetwork' | 'expose' | 'balance' | 'startJumpHost' | 'stop'> {
  machine(vm: Placed): Machine;
}

const nothing = (): Promise<void> => Promise.resolve();
const refuse = (): Promise<never> => Promise.reject(new Error('Nothing runs behind a backing of kind "none".'));
const NO_SITE: Site = {
  addNetwork: nothing,
  expose: nothing,
  balance: nothing,
  stop: nothing,
  startJumpHost: refuse,
  machine: ({ address, image }) => ({
    start: nothing,
    kill: nothing,
    remove: nothing,
    run: refuse,
    see: () => ({ addresses: image === 'no-lease' ? [] : [address], console: '' }),
  }),
};

const macOf = (id: string): string =>
  `02:78:${createHash('sha256').update(id).digest('hex').slice(0, 8).match(/../g)!.join(':')}`;

export class Bed implements Backing {
  readonly kind: BackingKind;
  readonly #site: Site;
  readonly #vms = new Map<string, { vm: Placed; machine: Machine; running: boolean }>();
  readonly #queues = new Map<string, Promise<unknown>>();
  readonly #failures: unknown[] = [];

  private constructor(kind: BackingKind, site: Site) {
    this.kind = kind;
    this.#site = site;
  }

  static async start(kind: BackingKind): Promise<Bed> {
    if (kind !== 'none') throw new Error(`There is no backing of kind ${kind}.`);
    const bed = new Bed(kind, NO_SITE);
    await bed.addNetwork(NETWORK);
    return bed;
  }

  powerOn(request: PowerOn): Promise<void> {
    const networks = this.#queues.get('network');
    return this.#inTurn(`vm ${request.id}`, async () => {
      await networks;
      const known = this.#vms.get(request.id);
      if (known?.running) return;
      const address = request.address ?? known?.vm.address ?? this.#freeAddress(request.network ?? NETWORK.cidr);
      const other = [...this.#vms.values()].find((each) => each !== known && each.vm.address === address);
      if (other) throw new Error(`${request.name} was given ${address}, which ${other.vm.name} has.`);
      const vm = { ...request, address, mac: (request.mac ?? macOf(request.id)).toLowerCase() };
      const entry = { vm, machine: known?.machine ?? this.#site.machine(vm), running: true };
      this.#vms.set(vm.id, entry);
      await entry.machine.start(vm);
    });
  }

  powerOff(id: string): Promise<void> {
    return this.#inTurn(`vm ${id}`, async () => {
      const entry = this.#vms.get(id);
      if (!entry?.running) return;
      entry.running = false;
      await entry.machine.kill();
    });
  }

  destroy(id: string): Promise<void> {
    return this.#inTurn(`vm ${id}`, async () => {
      const entry = this.#vms.get(id);
      this.#vms.delete(id);
      await entry?.machine.remove();
    });
  }

  guest(id: string): Guest | undefined {
    const entry = this.#vms.get(id);
    if (!entry) return undefined;
    const { running, vm, machine } = entry;
    return { running, mac: vm.mac, ...machine.see(), ...(!running && { addresses: [] }) };
  }

  ids(): string[] {
    return [...this.#vms.keys()];
  }

  async on(name: string, script: string): Promise<string> {
    const entry = this.#vms.get(name) ?? [...this.#vms.values()].find(({ vm }) => vm.name === name);
    if (!entry) throw new Error(`The bed has no VM ${name}.`);
    await this.#queues.get(`vm ${entry.vm.id}`);
    return entry.machine.run(script);
  }

  addNetwork(network: Network): Promise<void> {
    return this.#inTurn('network', () => this.#site.addNetwork(network));
  }

  expose(outer: string, inner?: string): Promise<void> {
    return this.#inTurn('network', () => this.#site.expose(outer, inner));
  }

  balance(front: Target, backends?: readonly Target[]): Promise<void> {
    return this.#inTurn('network', () => this.#site.balance(front, backends));
  }

  startJumpHost(): Promise<JumpHost> {
    return this.#site.startJumpHost();
  }

  async stop(): Promise<void> {
    await Promise.all(this.#queues.values());
    await Promise.allSettled(this.ids().map((id) => this.destroy(id)));
    await this.#site.stop();
    const [first] = this.#failures.splice(0);
    if (first) throw first;
  }

  #freeAddress(cidr: string): string {
    const taken = new Set([...this.#vms.values()].map(({ vm }) => vm.address));
    const range = Array.from({ length: 89 }, (_, index) => nth(cidr, 11 + index));
    const free = range.find((address) => holds(cidr, address) && !taken.has(address));
    if (!free) throw new Error(`${cidr} has no address left.`);
    return free;
  }

  #inTurn(queue: string, work: () => Promise<void>): Promise<void> {
    const done = (this.#queues.get(queue) ?? nothing()).then(work);
    const noted = done.catch((error: unknown) => {
      console.error(`The bed failed (${queue}):`, error);
      this.#failures.push(error);
    });
    this.#queues.set(queue, noted);
    return done;
  }
}
