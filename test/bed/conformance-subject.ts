import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { waitUntil } from '../../src/engine/wait.ts';
import { createAuthority } from '../../src/kubeadm/pki.ts';
import { refuseOnErrors } from '../../src/model/error.ts';
import { readSecret } from '../../src/operations/secrets.ts';
import { openProvider } from '../../src/providers/index.ts';
import type { Inventory, MachineRequest, Provider, ProviderContext } from '../../src/providers/provider.ts';
import { parseCluster } from '../../src/spec/load.ts';
import { within } from '../../src/util/deadline.ts';
import { CACHE } from './cli.ts';
import { cachedRelease } from './cluster.ts';
import { assertSealed, TEST_PREFIX } from './seal.ts';

export const task = (ms = 300_000) => ({ signal: within(new AbortController().signal, ms), progress: () => undefined });

/** As the engine runs a step: again after a transient error, and after no other. */
export async function step<T>(work: (own: ReturnType<typeof task>) => Promise<T>): Promise<T> {
  let result: T | undefined;
  let last = '';
  const own = task();
  await waitUntil({ ...own, progress: (text) => (last = text) }, async () => void (result = await work(own))).catch(
    (error: unknown) =>
      Promise.reject(own.signal.aborted ? new Error(`Out of time: ${last}`, { cause: error }) : error),
  );
  return result!;
}

export interface SubjectOptions {
  readonly spec: object;
  readonly env: NodeJS.ProcessEnv;
  /** The other clusters in its store. */
  readonly others: () => readonly Subject[];
}

/** One cluster under test. Each call of `open` is a new process, which has only what the provider asked to remember. */
export class Subject {
  readonly id = randomUUID();
  readonly memory = new Map<string, string>();
  readonly notices: string[] = [];
  readonly cluster;
  requests: MachineRequest[];
  readonly #options: SubjectOptions;
  readonly #opened: Provider[] = [];
  readonly #authority = createAuthority('test');

  constructor(short: string, options: SubjectOptions) {
    assertSealed();
    this.#options = options;
    this.cluster = parseCluster({ metadata: { name: TEST_PREFIX + short }, spec: options.spec });
    const { metadata, spec } = this.cluster;
    this.requests = [
      {
        name: `${metadata.name}-cp-1`,
        role: 'control-plane',
        group: spec.controlPlane,
        groupName: 'control-plane',
        ordinal: 0,
      },
    ];
  }

  /** Asks for machines of the spec's first group of workers too. */
  withWorkers(count: number): this {
    const [group] = this.cluster.spec.workers;
    for (let ordinal = 1; ordinal <= count; ordinal++) {
      const name = `${this.cluster.metadata.name}-${group!.name}-${ordinal}`;
      this.requests.push({ name, role: 'worker', group: group!, groupName: group!.name, ordinal });
    }
    return this;
  }

  async open(env = this.#options.env): Promise<Provider> {
    const context: ProviderContext = {
      clusterId: this.id,
      cluster: this.cluster,
      env,
      caCertificate: (await this.#authority).certificate,
      cacheDirectory: CACHE,
      requests: () => this.requests,
      rename: async (from, name) => {
        this.requests = this.requests.map((each) => (each.name === from ? { ...each, name } : each));
      },
      recall: (key) => this.memory.get(key),
      remember: async (key, value) => void (value ? this.memory.set(key, value) : this.memory.delete(key)),
      neighbours: async () =>
        this.#options
          .others()
          .filter((other) => other !== this)
          .map(({ id, cluster, memory }) => ({ id, name: cluster.metadata.name, memory: Object.fromEntries(memory) })),
      secret: (reference) => readSecret(reference, env),
      attachment: (path) => readFileSync(path, 'utf8'),
      notify: (message) => void this.notices.push(message),
      release: () => cachedRelease(),
    };
    const provider = await openProvider(context);
    this.#opened.push(provider);
    return provider;
  }

  /** The provider's part of an `apply`, of which the machines reach no record. */
  async create(opened?: Provider) {
    const provider = opened ?? (await this.open());
    refuseOnErrors(await provider.check(task().signal));
    await provider.observe(task().signal);
    await step(async (own) => provider.prepareImage?.(own));
    const infrastructure = await step((own) => provider.ensureInfrastructure(own));
    const making = this.requests.map((_, index) => step((own) => provider.ensureMachine(this.requests[index]!, own)));
    await Promise.allSettled(making);
    const machines = await Promise.all(making);
    return { infrastructure, machines, machine: machines[0]! };
  }

  /** Saves what `create` gave, as the step after it does. */
  record({ machines }: Pick<Inventory, 'machines'>): void {
    this.requests = this.requests.map((request) => {
      const machine = machines.find(({ name }) => name === request.name);
      return machine ? { ...request, identity: machine.identity, addresses: machine.addresses } : request;
    });
  }

  async observe(opened?: Provider): Promise<Inventory> {
    const inventory = await (opened ?? (await this.open())).observe(task().signal);
    const place = (name: string): number => this.requests.findIndex((request) => request.name === name);
    return { ...inventory, machines: inventory.machines.toSorted((a, b) => place(a.name) - place(b.name)) };
  }

  /** The provider's part of a `delete`. */
  async delete(opened?: Provider): Promise<void> {
    const provider = opened ?? (await this.open());
    for (const machine of (await this.observe(provider)).machines)
      await step((own) => provider.removeMachine(machine, own));
    await step((own) => provider.removeInfrastructure(own));
  }

  /** Ends its processes. */
  async close(): Promise<void> {
    for (const provider of this.#opened.splice(0)) await provider.close();
  }
}
