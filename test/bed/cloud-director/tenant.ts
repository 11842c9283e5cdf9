// Drives the provider's own part against the fake, with nothing behind the VMs.
import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import type { Driver, Instance, Network } from '../../../src/guest/driver.ts';
import { refuseOnErrors } from '../../../src/model/error.ts';
import type { Finding } from '../../../src/model/finding.ts';
import { readSecret } from '../../../src/operations/secrets.ts';
import { openDriver } from '../../../src/providers/cloud-director/index.ts';
import type { MachineRequest, ProviderContext } from '../../../src/providers/provider.ts';
import { groupsOf } from '../../../src/spec/groups.ts';
import { parseCluster } from '../../../src/spec/load.ts';
import { within } from '../../../src/util/deadline.ts';
import { startBacking } from '../backed/index.ts';
import { type FakeCloudDirector, startCloudDirector } from './index.ts';
import { TKG_TEMPLATE } from './site.ts';

export const task = (signal = new AbortController().signal) => ({ signal: within(signal, 30_000), progress: () => {} });
export const BOOT = { userData: '#cloud-config\nusers: [default]\n', user: 'slipway', publicKey: '' };

/** Lasts for one test. */
export async function fakeForTest(): Promise<FakeCloudDirector> {
  const fake = await startCloudDirector(await startBacking('none'));
  onTestFinished(() => fake.stop());
  return fake;
}

export interface Wishes {
  readonly name?: string;
  readonly provider?: object;
  /** For both groups. */
  readonly machine?: object;
  readonly planes?: number;
  readonly workers?: number;
  readonly worker?: object;
  readonly spec?: object;
  readonly env?: NodeJS.ProcessEnv;
}

export class Tenant {
  readonly id = randomUUID();
  readonly memory = new Map<string, string>();
  readonly notices: string[] = [];
  readonly #fake: FakeCloudDirector;
  readonly #identities = new Map<string, string>();
  wishes: Wishes;

  constructor(fake: FakeCloudDirector, wishes: Wishes = {}) {
    this.#fake = fake;
    this.wishes = wishes;
  }

  get cluster(): ProviderContext['cluster'] {
    const { name = 'shop', provider, planes = 1, workers = 0, worker, spec } = this.wishes;
    const machine = { image: TKG_TEMPLATE, ...this.wishes.machine };
    return parseCluster({
      metadata: { name },
      spec: {
        provider: { cloudDirector: { ...this.#fake.provider, ...provider } },
        controlPlane: { count: planes, machine },
        workers: [{ name: 'general', count: workers, machine, ...worker }],
        ...spec,
      },
    });
  }

  get requests(): MachineRequest[] {
    const { metadata, spec } = this.cluster;
    return groupsOf(spec).flatMap(({ role, name: groupName, size, group }) =>
      Array.from({ length: size }, (_, ordinal) => {
        const name = `${metadata.name}-${role === 'worker' ? groupName : 'cp'}-${ordinal + 1}`;
        return { name, role, group, groupName, ordinal, identity: this.#identities.get(name) };
      }),
    );
  }

  /** As a new process. */
  open(): Driver {
    const { requests } = this;
    const env = this.wishes.env ?? this.#fake.env;
    const cacheDirectory = mkdtempSync(join(tmpdir(), 'slipway-test-'));
    const context: Partial<ProviderContext> = {
      clusterId: this.id,
      cluster: this.cluster,
      env,
      cacheDirectory,
      requests: () => requests,
      recall: (key) => this.memory.get(key),
      remember: async (key, value) => void (value ? this.memory.set(key, value) : this.memory.delete(key)),
      secret: (reference) => readSecret(reference, env),
      notify: (message) => this.notices.push(message),
    };
    const driver = openDriver(context as ProviderContext);
    onTestFinished(async () => {
      await driver.close();
      rmSync(cacheDirectory, { recursive: true });
    });
    return driver;
  }

  check(): Promise<Finding[]> {
    return this.open().check(task().signal);
  }

  async errors(): Promise<string[]> {
    return (await this.check()).filter(({ severity }) => severity === 'error').map(({ code }) => code);
  }

  async apply(signal?: AbortSignal): Promise<{ driver: Driver; network: Network; instances: Instance[] }> {
    const [driver, own] = [this.open(), task(signal)];
    refuseOnErrors(await driver.check(own.signal));
    await driver.prepareImage?.(own);
    const network = await driver.ensureInfrastructure(own);
    for (const extra of driver.extras?.() ?? []) await extra.ensure(BOOT, own);
    const making = this.requests.map((request) => driver.ensure(request, BOOT, own));
    await Promise.allSettled(making);
    const instances = await Promise.all(making);
    for (const { name, id } of instances) this.#identities.set(name, id);
    const planes = instances.filter(({ name }) => name.includes('-cp-'));
    await driver.setBackends?.(
      planes.map(({ name, addresses }) => ({ name, address: addresses[0] ?? '' })),
      own,
    );
    return { driver, network, instances };
  }

  observe(): ReturnType<Driver['observe']> {
    return this.open().observe(task().signal);
  }

  delete(): ReturnType<Driver['removeInfrastructure']> {
    return this.open().removeInfrastructure(task(), { wipe: false });
  }
}
