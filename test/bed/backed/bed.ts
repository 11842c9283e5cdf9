import { createHash } from 'node:crypto';
import { waitUntil } from '../../../src/engine/wait.ts';
import { holds, NETWORK, nth, TESTER } from './addresses.ts';
import type { Backing, BackingKind, Guest, Network, PlainHost, PowerOn, Target } from './index.ts';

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
export interface Site extends Pick<Backing, 'addNetwork' | 'expose' | 'balance' | 'stop'> {
  machine(vm: Placed, kind: BackingKind): Machine;
  newKey(name: string): Promise<{ file: string; secret: string; public: string }>;
}

const nothing = (): Promise<void> => Promise.resolve();
const refuse = (): Promise<never> => Promise.reject(new Error('Nothing runs behind a backing of kind "none".'));
const NO_SITE: Site = {
  addNetwork: nothing,
  expose: nothing,
  balance: nothing,
  stop: nothing,
  newKey: refuse,
  machine: ({ address, image }) => ({
    start: nothing,
    kill: nothing,
    remove: nothing,
    run: refuse,
    see: () => ({ addresses: image === 'no-lease' ? [] : [address], console: '' }),
  }),
};

const PLAIN = 'plain-host-';
const USER = 'ops';

const macOf = (id: string): string =>
  `02:78:${createHash('sha256').update(id).digest('hex').slice(0, 8).match(/../g)!.join(':')}`;

export class Bed implements Backing {
  readonly kind: BackingKind;
  readonly #site: Site;
  readonly #vms = new Map<string, { vm: Placed; machine: Machine; running: boolean }>();
  readonly #queues = new Map<string, Promise<unknown>>();
  readonly #failures: unknown[] = [];
  #login: ReturnType<Site['newKey']> | undefined;

  private constructor(kind: BackingKind, site: Site) {
    this.kind = kind;
    this.#site = site;
  }

  static async start(kind: BackingKind, dhcp: boolean): Promise<Bed> {
    const bed = new Bed(kind, kind === 'none' ? NO_SITE : await (await import('./site.ts')).openSite(dhcp));
    await bed.addNetwork(NETWORK);
    return bed;
  }

  powerOn(request: PowerOn, kind = this.kind): Promise<void> {
    const networks = this.#queues.get('network');
    return this.#inTurn(`vm ${request.id}`, async () => {
      await networks;
      const known = this.#vms.get(request.id);
      if (known?.running) return;
      const address = request.address ?? known?.vm.address ?? this.#freeAddress(request.network ?? NETWORK.cidr);
      const other = [...this.#vms.values()].find((each) => each !== known && each.vm.address === address);
      if (other) throw new Error(`${request.name} was given ${address}, which ${other.vm.name} has.`);
      const vm = { ...request, address, mac: (request.mac ?? macOf(request.id)).toLowerCase() };
      const entry = { vm, machine: known?.machine ?? this.#site.machine(vm, kind), running: true };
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
    return [...this.#vms.keys()].filter((id) => !id.startsWith(PLAIN));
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

  startJumpHost(): Promise<PlainHost> {
    return this.startHost({ name: 'jump', address: nth(`${TESTER}/24`, 3) }, 'light');
  }

  async startHost(host: Parameters<Backing['startHost']>[0], kind = this.kind): Promise<PlainHost> {
    const id = PLAIN + host.name;
    const [login, hostKey] = await Promise.all([(this.#login ??= this.#site.newKey('login')), this.#site.newKey(id)]);
    const config = {
      users: [{ name: USER, shell: '/bin/bash', sudo: 'ALL=(ALL) NOPASSWD:ALL', ssh_authorized_keys: [login.public] }],
      ssh_keys: { ed25519_private: hostKey.secret, ed25519_public: hostKey.public },
      manage_etc_hosts: 'localhost',
    };
    const userData = `#cloud-config\n${JSON.stringify(config)}`;
    await this.powerOn({ ...host, id, seed: { datasource: 'NoCloud', userData } }, kind);
    const task = { signal: AbortSignal.timeout(180_000), progress: () => undefined };
    await waitUntil(task, async () => (this.guest(id)?.console.includes('END SSH HOST KEY KEYS') ? undefined : 'boot'));
    return { address: this.#vms.get(id)!.vm.address, user: USER, keyFile: login.file, hostKey: hostKey.public };
  }

  async stop(): Promise<void> {
    await Promise.all(this.#queues.values());
    await Promise.allSettled([...this.#vms.keys()].map((id) => this.destroy(id)));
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
