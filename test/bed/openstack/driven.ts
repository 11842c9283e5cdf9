import { randomUUID } from 'node:crypto';
import type { Instance } from '../../../src/guest/driver.ts';
import { isError } from '../../../src/model/finding.ts';
import { readCredential } from '../../../src/operations/secrets.ts';
import { Api } from '../../../src/providers/openstack/api.ts';
import { openDriver } from '../../../src/providers/openstack/index.ts';
import type { MachineRequest, ProviderContext } from '../../../src/providers/provider.ts';
import { groupsOf } from '../../../src/spec/groups.ts';
import { parseCluster } from '../../../src/spec/load.ts';
import { within } from '../../../src/util/deadline.ts';

export const BOOT = { userData: '#cloud-config\n', user: 'slipway', publicKey: '' };
export const task = () => ({ signal: within(new AbortController().signal, 240_000), progress: () => undefined });

/** One cluster's driver, with no SSH above it, so that its servers need not run. */
export class Driven {
  readonly id = randomUUID();
  readonly name: string;
  readonly memory = new Map<string, string>();
  requests: MachineRequest[] = [];
  context!: ProviderContext;
  driver!: ReturnType<typeof openDriver>;
  api!: Api;

  constructor(name: string, spec: object, env: NodeJS.ProcessEnv) {
    this.name = name;
    this.reopen(spec, env);
  }

  /** As a later command, with what the earlier ones remembered. */
  reopen(spec: object = this.context.cluster.spec, env = this.context.env): this {
    void this.close();
    const cluster = parseCluster({ metadata: { name: this.name }, spec });
    const known = this.requests;
    this.requests = groupsOf(cluster.spec).flatMap(({ name: groupName, role, size, group }) =>
      Array.from({ length: size }, (_, index) => {
        const name = `${this.name}-${role === 'control-plane' ? 'cp' : groupName}-${index + 1}`;
        const earlier = known.find((each) => each.name === name);
        return { ...earlier, name, role, group, groupName, ordinal: index, host: group.hosts?.[index] };
      }),
    );
    const context: Partial<ProviderContext> = {
      clusterId: this.id,
      cluster,
      env,
      version: '1.34.3',
      requests: () => this.requests,
      recall: (key) => this.memory.get(key),
      remember: async (key, value) => void this.memory.set(key, value),
      secret: (reference) => readCredential(reference, env),
    };
    this.context = context as ProviderContext;
    this.driver = openDriver(this.context);
    this.api = new Api(this.context, cluster.spec.provider.openstack!);
    return this;
  }

  /** The errors that `check` finds, as "CODE message fix". */
  async errors(): Promise<string[]> {
    const findings = await this.driver.check(task().signal);
    return findings.filter(isError).map(({ code, message, fix }) => `${code} ${message} ${fix}`);
  }

  observe() {
    return this.driver.observe(task().signal);
  }

  /** The driver's part of an `apply`. */
  async create() {
    const [error] = await this.errors();
    if (error) throw new Error(error);
    const network = await this.driver.ensureInfrastructure(task());
    const extras = await Promise.all(this.driver.extras!().map((extra) => extra.ensure(BOOT, task())));
    const made = this.requests.filter(({ host }) => !host);
    const making = made.map((request) => this.driver.ensure(request, BOOT, task()));
    await Promise.allSettled(making);
    const instances: Instance[] = await Promise.all(making);
    this.requests = this.requests.map((request) => {
      const instance = instances.find(({ name }) => name === request.name);
      return instance ? { ...request, identity: instance.id, addresses: instance.addresses } : request;
    });
    const planes = instances.filter((_, index) => made[index]!.role === 'control-plane');
    await this.driver.setBackends!(
      planes.map(({ name, addresses }) => ({ name, address: addresses[0]! })),
      task(),
    );
    return { network, instances, extras };
  }

  delete() {
    return this.driver.removeInfrastructure(task(), { wipe: false });
  }

  async close(): Promise<void> {
    await Promise.all([this.driver?.close(), this.api?.close()]);
  }
}
