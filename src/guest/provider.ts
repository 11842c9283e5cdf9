import type { Task } from '../engine/step.ts';
import type { Host } from '../host/host.ts';
import { SlipwayError } from '../model/error.ts';
import { clusterSubject, type Evidence, type Finding, machineSubject } from '../model/finding.ts';
import { floatingAddress } from '../node/system/needs.ts';
import type {
  CloudAddon,
  Infrastructure,
  Inventory,
  Machine,
  MachineRequest,
  NodeHint,
  Provider,
  ProviderContext,
  Removal,
} from '../providers/provider.ts';
import { SshProvider } from '../providers/ssh/provider.ts';
import { providedAddons } from '../spec/groups.ts';
import type { HostEntry } from '../spec/schema.ts';
import { mapLimit } from '../util/concurrency.ts';
import { Access } from './access.ts';
import type { Surroundings } from './arrival.ts';
import { evidenceOf } from './console.ts';
import type { Driver, Extra, Instance, Network } from './driver.ts';
import { Ledger } from './ledger.ts';
import { Maker } from './maker.ts';
import { machineOf, observeMachine } from './observation.ts';
import { madeRequests } from './requests.ts';

const API_PORT = 6443;
const LOGINS_AT_ONCE = 64;
const KEEP_DISKS: Removal = { wipe: false };

/** Machines that a driver makes, beside hosts that the user brought. All of them are reached over SSH. */
export class GuestProvider implements Provider {
  readonly physical: boolean;
  readonly #context: ProviderContext;
  readonly #driver: Driver;
  readonly #around: Surroundings;
  readonly #maker: Maker;
  readonly #brought: SshProvider;
  /** As of the last look. */
  readonly #instances = new Map<string, Instance>();
  readonly #hostAddresses = new Map<string, readonly string[]>();
  #balancing: Promise<unknown> = Promise.resolve();

  constructor(context: ProviderContext, driver: Driver) {
    const ledger = new Ledger(context);
    this.physical = driver.physical ?? false;
    this.#context = context;
    this.#driver = driver;
    this.#around = { driver, ledger, access: new Access(context, ledger) };
    this.#around.access.floating = floatingAddress(context.cluster.spec);
    this.#maker = new Maker(context, this.#around);
    this.#brought = new SshProvider({ ...context, requests: () => context.requests().filter(({ host }) => host) });
  }

  async check(signal: AbortSignal): Promise<Finding[]> {
    const jumps = madeRequests(this.#context).length > 0 ? this.#around.access.check(signal) : [];
    return (await Promise.all([this.#driver.check(signal), this.#brought.check(), jumps])).flat();
  }

  async observe(signal: AbortSignal): Promise<Inventory> {
    const [{ instances, network, namesakes }, brought] = await Promise.all([
      this.#driver.observe(signal),
      this.#brought.observe(signal),
    ]);
    this.#instances.clear();
    for (const instance of instances) this.#instances.set(instance.name, instance);
    for (const { name, addresses } of brought.machines) this.#hostAddresses.set(name, addresses);
    this.#take(network);
    const extras = this.#extras;
    const isUp = ({ name }: Extra): boolean => {
      const instance = this.#instances.get(name);
      return instance !== undefined && machineOf(this.#around, instance).state === 'running';
    };
    const cutOff = extras.some((extra) => extra.jump && !isUp(extra));
    const requests = new Map(madeRequests(this.#context).map((request) => [request.name, request]));
    const nodes = instances.filter(({ name }) => !extras.some((extra) => extra.name === name));
    const made = await mapLimit(nodes, LOGINS_AT_ONCE, async (instance): Promise<Machine> => {
      const machine = machineOf(this.#around, instance);
      // That is no fault of the machine's, and must not keep the bastion from being brought back.
      if (cutOff && machine.state === 'running') return { ...machine, state: 'unreachable' };
      return observeMachine(this.#around, instance, requests.get(instance.name), signal);
    });
    const infrastructure = network && extras.every(isUp) ? this.#infrastructureOf(network) : undefined;
    return { machines: [...made, ...brought.machines], ...(infrastructure && { infrastructure }), namesakes };
  }

  async prepareImage(task: Task): Promise<void> {
    if (madeRequests(this.#context).some(({ identity }) => !identity)) await this.#driver.prepareImage?.(task);
  }

  async ensureInfrastructure(task: Task): Promise<Infrastructure> {
    const network = await this.#driver.ensureInfrastructure(task);
    const { controlPlane: group } = this.#context.cluster.spec;
    for (const extra of this.#extras.toSorted((a, b) => Number(b.jump ?? false) - Number(a.jump ?? false))) {
      const { name } = extra;
      const order = { name, group, isNode: false, ensure: extra.ensure.bind(extra), script: () => extra.script };
      const progress = (detail: string): void => task.progress(`${name}: ${detail}`);
      this.#instances.set(name, await this.#maker.make(order, { ...task, progress }));
      this.#take(network);
    }
    this.#take(network);
    await this.#balance(() => this.#serving, task);
    const planes = this.#context.requests().filter(({ role }) => role === 'control-plane');
    const [only] = planes;
    if (only && planes.length === 1 && !this.#infrastructureOf(network)) await this.ensureMachine(only, task);
    const infrastructure = this.#infrastructureOf(network);
    if (infrastructure) return infrastructure;
    throw new SlipwayError(`${planes.length} control planes need one address in front of them.`, {
      code: 'ENDPOINT_MISSING',
      subject: clusterSubject(this.#context.cluster.metadata.name),
      fix: "Set spec.endpoint.host to an unused address on their subnet, or to your load balancer's name.",
    });
  }

  async ensureMachine(request: MachineRequest, task: Task): Promise<Machine> {
    const machine = await (request.host ? this.#brought.ensureMachine(request, task) : this.#make(request, task));
    if (request.host) this.#hostAddresses.set(machine.name, machine.addresses);
    // The control planes of a new cluster start together, and need the endpoint for that.
    if (request.role === 'control-plane' && !request.joining && !request.identity)
      await this.#balance(() => this.#serving, task);
    return machine;
  }

  setBackends(machines: readonly MachineRequest[], task: Task): Promise<void> {
    return this.#balance(() => machines, task);
  }

  async stopMachine({ name }: Pick<Machine, 'name'>, task: Task): Promise<void> {
    const instance = this.#instances.get(name);
    if (instance) await this.#driver.stop(instance, task, this.#hostIfUp(instance));
    else if (this.#isBrought(name)) this.#context.notify(`${name} is a host of your own, and is left running.`);
  }

  async stopInfrastructure(task: Task): Promise<void> {
    for (const extra of this.#extras) await this.stopMachine(extra, task);
  }

  async removeMachine(machine: Machine, task: Task, removal: Removal = KEEP_DISKS): Promise<void> {
    const { name, identity } = machine;
    if (this.#isBrought(name)) return this.#brought.removeMachine(machine, task);
    const isIt = (each: Instance | undefined): boolean => each?.id === identity;
    const known = this.#instances.get(name);
    const instance = isIt(known) ? known : (await this.#driver.observe(task.signal)).instances.find(isIt);
    if (instance) await this.#driver.remove(instance, task, removal, this.#hostIfUp(instance));
    if (known && !isIt(known)) return;
    this.#instances.delete(name);
    await Promise.all([this.#around.access.hangUp(name), this.#around.ledger.forget(name)]);
  }

  removeInfrastructure(task: Task, removal: Removal = KEEP_DISKS): Promise<Finding[] | void> {
    return this.#driver.removeInfrastructure(task, removal);
  }

  describeCreation(request: MachineRequest): string | undefined {
    return request.host ? undefined : this.#driver.describeCreation?.(request);
  }

  describeRemoval({ name }: Machine, removal: Removal): string | undefined {
    const instance = this.#instances.get(name);
    return instance && this.#driver.describeRemoval?.(instance, removal);
  }

  async evidence({ name }: Machine, signal: AbortSignal): Promise<Evidence[]> {
    const instance = this.#instances.get(name);
    return instance ? evidenceOf(await this.#driver.inspect(instance, signal)) : [];
  }

  async locate(node: NodeHint, signal: AbortSignal): Promise<Machine | undefined> {
    const instance = await this.#driver.locate?.(node, signal);
    return instance && { ...machineOf(this.#around, instance), addresses: node.addresses };
  }

  async bind(node: NodeHint, request: MachineRequest, entry: HostEntry, task: Task): Promise<void> {
    const instance = await this.#driver.locate?.(node, task.signal);
    if (!instance || instance.id !== request.identity) throw unavailable(request.name);
    await this.#driver.bind?.(instance, request, task);
    await this.#around.ledger.setGuest(request.name, { id: instance.id, entry, addresses: node.addresses });
  }

  async addons(signal: AbortSignal): Promise<CloudAddon[]> {
    const wanted = providedAddons(this.#context.cluster.spec);
    if (wanted.length === 0) return [];
    return ((await this.#driver.addons?.(signal)) ?? []).filter(({ name }) => wanted.includes(name));
  }

  host(machine: Machine): Host {
    const instance = this.#instances.get(machine.name);
    if (instance) return this.#around.access.host(instance);
    if (this.#isBrought(machine.name)) return this.#brought.host(machine);
    // The caller may have seen it before it was removed, and expects to hear of that from its commands.
    const refuse = (): Promise<never> => Promise.reject(unavailable(machine.name));
    return { name: machine.name, exec: refuse, dial: refuse, attach: refuse };
  }

  async close(): Promise<void> {
    await Promise.all([this.#around.access.close(), this.#brought.close(), this.#driver.close()]);
  }

  get #extras(): readonly Extra[] {
    return this.#driver.extras?.() ?? [];
  }

  get #serving(): MachineRequest[] {
    return this.#context
      .requests()
      .filter(({ role, joining, leaving }) => role === 'control-plane' && !joining && !leaving);
  }

  #isBrought(name: string): boolean {
    return this.#context.requests().some((request) => request.name === name && request.host);
  }

  #take(network: Network | undefined): void {
    const { access } = this.#around;
    if (network?.floating) access.floating = network.endpoint?.host;
    access.bastion = this.#instances.get(this.#extras.find(({ jump }) => jump)?.name ?? '');
  }

  #hostIfUp(instance: Instance): Host | undefined {
    const { bastion } = this.#around.access;
    const way = bastion ? [instance, bastion] : [instance];
    return way.every((each) => machineOf(this.#around, each).state === 'running')
      ? this.#around.access.host(instance)
      : undefined;
  }

  #addressOf({ name, addresses }: MachineRequest): string | undefined {
    const instance = this.#instances.get(name);
    return (addresses ?? (instance ? machineOf(this.#around, instance).addresses : this.#hostAddresses.get(name)))?.[0];
  }

  #infrastructureOf({ endpoint: own, published, floating, routesPodTraffic }: Network): Infrastructure | undefined {
    const { endpoint: given } = this.#context.cluster.spec;
    const requests = this.#context.requests();
    const first = requests.find(({ role }) => role === 'control-plane');
    const host = given?.host ?? (first && this.#addressOf(first));
    const endpoint = own ?? (host ? { host, port: given?.port ?? API_PORT } : undefined);
    // The provider has no say in what reaches the hosts that the user brought.
    const routes = routesPodTraffic && requests.every((request) => !request.host);
    return (
      endpoint && { endpoint, ...(published && { published }), ...(floating && { floating }), routesPodTraffic: routes }
    );
  }

  async #make(request: MachineRequest, task: Task): Promise<Machine> {
    const { name, identity, group } = request;
    const instance = await this.#maker.make(
      {
        name,
        identity,
        group,
        isNode: true,
        ensure: (boot, own) => this.#driver.ensure(request, boot, own),
        script: (given) => this.#driver.script?.({ ...request, name: given }),
      },
      task,
    );
    // It has taken a command, whatever the provider last said.
    const running = { ...instance, state: 'running' } as const;
    this.#instances.set(instance.name, running);
    return machineOf(this.#around, running);
  }

  /** One call at a time, each with the machines as they are by then. */
  #balance(planes: () => readonly MachineRequest[], task: Task): Promise<void> {
    const done = this.#balancing.then(async () => {
      const backends = planes().flatMap((request) => {
        const address = this.#addressOf(request);
        return address ? [{ name: request.name, address, instance: this.#instances.get(request.name) }] : [];
      });
      if (backends.length > 0) await this.#driver.setBackends?.(backends, task);
    });
    this.#balancing = done.catch(() => undefined);
    return done;
  }
}

const unavailable = (name: string): SlipwayError =>
  new SlipwayError(`The provider does not hold ${name}.`, {
    code: 'MACHINE_UNAVAILABLE',
    subject: machineSubject(name),
    fix: 'Check that the machine still exists, then repeat the command.',
  });
