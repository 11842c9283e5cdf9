import { randomUUID } from 'node:crypto';
import { onTestFinished } from 'vitest';
import type { Driver } from '../../../src/guest/driver.ts';
import { readSecret } from '../../../src/operations/secrets.ts';
import type { MachineRequest, ProviderContext } from '../../../src/providers/provider.ts';
import { groupsOf } from '../../../src/spec/groups.ts';
import { parseCluster } from '../../../src/spec/load.ts';
import { BackedCluster, STAND_IN } from '../backed/cluster.ts';
import { FaultyProxy } from '../backed/faulty-proxy.ts';
import { type BackingKind, startBacking } from '../backed/index.ts';
import { task } from '../conformance-subject.ts';
import { FakeAzure } from './index.ts';

const BOOT = { userData: '#cloud-config\n', user: 'slipway', publicKey: 'ssh-ed25519 AAAA' };

/** A fake Azure behind a proxy that is harmless until it gets a rule. All of it ends with the test. */
export async function startSite(kind: BackingKind) {
  const [backing, proxy] = [await startBacking(kind), new FaultyProxy()];
  const azure = await FakeAzure.start(backing, proxy.front);
  onTestFinished(async () => {
    await proxy.stop();
    await azure.stop();
    await backing.stop();
  });
  const spec = (rest: object = {}, provider: object = {}) => ({
    provider: { azure: { ...azure.provider, ...STAND_IN, ...provider } },
    ...rest,
  });
  return {
    azure,
    backing,
    proxy,
    spec,
    cluster(name: string, given: object): BackedCluster {
      const cluster = new BackedCluster(name, given, { backing, env: azure.env, findVm: azure.findVm });
      onTestFinished(() => cluster.dispose());
      return cluster;
    },
    /** The driver alone, for a cluster called `shop`. */
    subject: (given: object = spec()) => new Subject(given, azure.env),
  };
}

/** A cluster as its driver sees it. No machine is logged in to, so it needs no backing. */
class Subject {
  id: string = randomUUID();
  spec: object;
  env: NodeJS.ProcessEnv;
  version = '1.34.3';
  /** Changes to the machines' requests, by name. */
  readonly marks: Record<string, Partial<MachineRequest>> = {};
  readonly memory = new Map<string, string>();

  constructor(spec: object, env: NodeJS.ProcessEnv) {
    this.spec = spec;
    this.env = env;
  }

  get stem(): string {
    return `shop-${this.id.slice(0, 8)}`;
  }

  get #cluster() {
    return parseCluster({ metadata: { name: 'shop' }, spec: this.spec });
  }

  get requests(): MachineRequest[] {
    return groupsOf(this.#cluster.spec)
      .filter(({ group }) => !group.hosts)
      .flatMap(({ role, name, size, group }) =>
        Array.from({ length: size }, (_, n) => ({
          name: `shop-${role === 'control-plane' ? 'cp' : name}-${n + 1}`,
          role,
          group,
          groupName: name,
        })),
      )
      .map((request, ordinal) => ({ ...request, ordinal, ...this.marks[request.name] }));
  }

  /** As a new process would have it. */
  async open(): Promise<Driver> {
    const context: Partial<ProviderContext> = {
      clusterId: this.id,
      cluster: this.#cluster,
      version: this.version,
      env: this.env,
      requests: () => this.requests,
      recall: (key) => this.memory.get(key),
      remember: async (key, value) => void (value ? this.memory.set(key, value) : this.memory.delete(key)),
      secret: (reference) => readSecret(reference, this.env),
    };
    const driver = (await import('../../../src/providers/azure/index.ts')).openDriver(context as ProviderContext);
    onTestFinished(() => driver.close());
    return driver;
  }

  async check() {
    return (await this.open()).check(task().signal);
  }

  async observe() {
    return (await this.open()).observe(task().signal);
  }

  async create() {
    const driver = await this.open();
    const network = await driver.ensureInfrastructure(task());
    const extras = await Promise.all(driver.extras!().map((extra) => extra.ensure(BOOT, task())));
    const instances = await Promise.all(this.requests.map((request) => driver.ensure(request, BOOT, task())));
    return { driver, network, extras, instances };
  }

  async delete() {
    return (await (await this.open()).removeInfrastructure(task())) ?? [];
  }
}
