import { setMaxListeners } from 'node:events';
import type { Task } from '../engine/step.ts';
import { gatherFacts, type HostFacts } from '../host/facts.ts';
import type { Host } from '../host/host.ts';
import { SlipwayError } from '../model/error.ts';
import { machineSubject } from '../model/finding.ts';
import type { Change } from '../model/results.ts';
import type { NodeSettings } from '../node/settings.ts';
import { openProvider } from '../providers/index.ts';
import type { Infrastructure, Inventory, Machine, Neighbour, Provider } from '../providers/provider.ts';
import { ensureRelease } from '../release/index.ts';
import type { Architecture, Release } from '../release/release.ts';
import { withTags } from '../release/other-tags.ts';
import { underRepository } from '../release/repository.ts';
import { unfinishedMove } from '../state/errors.ts';
import type { ClusterRecord, MachineRecord } from '../state/record.ts';
import type { Lock } from '../state/store.ts';
import { Once } from '../util/once.ts';
import { Clients } from './clients.ts';
import { type Context, contextFor } from './context.ts';
import { RecordCopies } from './record-copy.ts';
import { releaseRequest } from './release-request.ts';
import { groupOf, requestFor } from './roster.ts';
import { readCredential, readSecret } from './secrets.ts';
import { specInForce } from './spec-in-force.ts';
import type { Hop } from './versions.ts';

async function neighboursOf({ store }: Context, { cluster }: ClusterRecord): Promise<Neighbour[]> {
  const names = (await store.list()).filter((name) => name !== cluster.metadata.name);
  const stored = await Promise.all(names.map((name) => store.read(name)));
  return stored.flatMap((each, index) =>
    each ? [{ id: each.value.id, name: names[index] ?? '', memory: each.value.providerMemory }] : [],
  );
}

/** One operation's hold on one cluster: its record, its provider, and its connections. */
export class Session {
  readonly context: Context;
  readonly record: ClusterRecord;
  readonly clients: Clients = new Clients(this);
  /** The machines that a step has taken out of service, and is watching over itself. */
  readonly outOfService = new Set<string>();
  /** Changes that could be planned only once the operation was under way. */
  readonly laterChanges: Change[] = [];
  readonly #aborting = new AbortController();
  readonly #endings: (() => Promise<void>)[] = [];
  #provider: Provider | undefined;
  #storage: { lock: Lock<ClusterRecord>; revision: string | undefined } | undefined;
  #writing: Promise<void> = Promise.resolve();
  #queued: Promise<void> | undefined;
  readonly #copies = new RecordCopies(this);
  readonly #machines = new Map<string, Machine>();
  #facts = new Once<HostFacts>();
  readonly #releases = new Once<Release>();

  private constructor(context: Context, record: ClusterRecord) {
    this.context = { ...context, signal: AbortSignal.any([context.signal, this.#aborting.signal]) };
    // A diagnosis hands it to dozens of requests at once.
    setMaxListeners(0, this.context.signal);
    this.record = record;
  }

  /** Runs `use` with a session, and closes its connections afterwards. */
  static async over<T>(outer: Context, record: ClusterRecord, use: (session: Session) => Promise<T>): Promise<T> {
    const context = await contextFor(outer, record);
    const session = new Session(context, record);
    const provider = await (context.openProvider ?? openProvider)({
      clusterId: record.id,
      cluster: record.cluster,
      version: record.targetVersion ?? record.version,
      env: context.env,
      caCertificate: record.pki.ca.certificate,
      cacheDirectory: context.cacheDirectory,
      rename: (from, to) =>
        session.update(({ machines }) => Object.assign(machines.find(({ name }) => name === from) ?? {}, { name: to })),
      attachment: (path) => Buffer.from(record.attachments[path] ?? '', 'base64').toString(),
      notify: (message) => context.emit({ type: 'note', message }),
      requests: () => record.machines.map((machine) => requestFor(record, machine)),
      recall: (key) => record.providerMemory[key],
      remember: (key, value) =>
        session.update(({ providerMemory }) => (value ? (providerMemory[key] = value) : delete providerMemory[key])),
      neighbours: () => neighboursOf(context, record),
      secret: (reference) => readCredential(reference, context.env),
      release: (architecture, task) => session.release(architecture, task),
    });
    session.#provider = provider;
    try {
      return await use(session);
    } finally {
      await session.#writing;
      await Promise.all([session.#copies.finish(), ...session.#endings.map((ending) => ending())]);
      session.#storage = undefined;
      session.clients.close();
      await provider.close();
    }
  }

  get name(): string {
    return this.record.cluster.metadata.name;
  }

  get provider(): Provider {
    if (!this.#provider) throw new TypeError('The session is not open yet.');
    return this.#provider;
  }

  get infrastructure(): Infrastructure {
    if (!this.record.infrastructure) throw new TypeError('The infrastructure has not been made yet.');
    return this.record.infrastructure;
  }

  /** Ends all work that runs under the session's context. */
  abort(reason: SlipwayError): void {
    this.#aborting.abort(reason);
  }

  /** Runs while the machines can still be reached, however the session ends. It must not throw. */
  atEnd(ending: () => Promise<void>): void {
    this.#endings.push(ending);
  }

  /** Stores the record, and from now on each update. Until this is called, updates stay in memory. */
  persist(lock: Lock<ClusterRecord>, revision: string | undefined): Promise<void> {
    if (this.record.handover) return Promise.reject(unfinishedMove(this.name, this.record.handover));
    this.#storage = { lock, revision };
    return this.update(() => undefined);
  }

  /** Returns once the change is stored. Updates that arrive during a write share the next one. */
  update(change: (record: ClusterRecord) => unknown): Promise<void> {
    change(this.record);
    const storage = this.#storage;
    if (!storage) return Promise.resolve();
    this.#queued ??= this.#writing.then(async () => {
      this.#queued = undefined;
      const record = structuredClone(this.record);
      storage.revision = await storage.lock.write(record, storage.revision);
      this.#copies.offer(record);
    });
    this.#writing = this.#queued.catch(() => undefined);
    return this.#queued;
  }

  /** Where a large file can be kept beside the state. */
  pathOf(name: string): string {
    if (!this.#storage) throw new TypeError('The session stores nothing.');
    return this.#storage.lock.pathOf(name);
  }

  async observe(signal: AbortSignal): Promise<Inventory> {
    const inventory = await this.provider.observe(signal);
    this.#machines.clear();
    for (const machine of inventory.machines) this.#machines.set(machine.name, machine);
    return inventory;
  }

  /** Takes note of a machine that the provider has just made or started. */
  adopt(recorded: MachineRecord, machine: Machine): Promise<void> {
    this.#machines.set(machine.name, machine);
    const { identity, addresses, providerId, aliases } = machine;
    const cloud = { ...(providerId && { providerId }), ...(aliases && { aliases: [...aliases] }) };
    return this.update(() => Object.assign(recorded, { identity, addresses: [...addresses], ...cloud }));
  }

  /** Takes note that the provider has destroyed a machine. */
  forget({ name }: MachineRecord): void {
    this.#machines.delete(name);
  }

  /** The machine as last seen, unless another has taken its name. */
  machine({ name, identity }: MachineRecord): Machine | undefined {
    const machine = this.#machines.get(name);
    const other = identity && machine?.identity && machine.identity !== identity;
    return other ? undefined : machine;
  }

  /** Why a machine cannot be used, if it cannot. */
  outage(recorded: MachineRecord): string | undefined {
    const machine = this.machine(recorded);
    if (!machine) return `${recorded.name} does not exist`;
    if (machine.unfinished) return `${recorded.name} was made, but has never been set up`;
    return machine.state === 'running'
      ? undefined
      : (machine.problem?.message ?? `${recorded.name} is ${machine.state}`);
  }

  host(recorded: MachineRecord): Host {
    const machine = this.machine(recorded);
    if (machine?.state === 'running') return this.provider.host(machine);
    throw new SlipwayError(`${this.outage(recorded)}.`.replace(/\.\.$/, '.'), {
      code: 'MACHINE_UNAVAILABLE',
      subject: machineSubject(recorded.name),
      fix: `Run \`slipway status ${this.name}\` to see the machines, and \`slipway start ${this.name}\` to start them.`,
      ...machine?.problem,
    });
  }

  /** As they were when first asked for in this operation. */
  facts(machine: MachineRecord, signal: AbortSignal): Promise<HostFacts> {
    return this.#facts.get(machine.name, async () => gatherFacts(this.host(machine), signal));
  }

  forgetFacts(): void {
    this.#facts = new Once();
  }

  async releaseFor(machine: MachineRecord, task: Task, hop?: Hop): Promise<Release> {
    const release = await this.release(
      (await this.facts(machine, task.signal)).architecture as Architecture,
      task,
      hop,
    );
    return underRepository(release, this.record.cluster.spec.release.imageRepository);
  }

  /** The record's release, unless that of another hop is asked for. */
  release(architecture: Architecture, task: Task, { version, etcdTag }: Hop = this.record): Promise<Release> {
    const request = releaseRequest({ ...this.record, version }, architecture);
    return this.#releases.get(`${architecture} ${version} ${etcdTag} ${request.kubeVip}`, async () => {
      const release = await ensureRelease(this.context, request, task);
      const tags = { ...this.record.imageTags?.[version], ...(etcdTag && { etcd: etcdTag }) };
      return withTags(this.context, request, release, tags, task);
    });
  }

  async settings(machine: MachineRecord, task: Task): Promise<NodeSettings> {
    const { record, context } = this;
    const facts = await this.facts(machine, task.signal);
    const addressesOf = (each: MachineRecord): readonly string[] =>
      each.addresses ?? this.machine(each)?.addresses ?? [];
    return {
      clusterId: record.id,
      clusterName: this.name,
      spec: specInForce(record),
      name: machine.name,
      providerId: machine.providerId,
      role: machine.role,
      group: groupOf(record, machine),
      addresses: machine.addresses ?? [],
      // Seldom read, and as long as the cluster is large.
      get peers(): string[] {
        return record.machines.flatMap(addressesOf);
      },
      endpoint: this.infrastructure.endpoint,
      facts,
      release: await this.releaseFor(machine, task),
      attachment: (path) => Buffer.from(record.attachments[path] ?? '', 'base64'),
      secret: (reference) => readCredential(reference, context.env),
      secretFile: (reference) => readSecret(reference, context.env),
    };
  }
}
