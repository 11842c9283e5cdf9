import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Driver, Instance } from '../../../src/guest/driver.ts';
import { refuseOnErrors } from '../../../src/model/error.ts';
import { readSecret } from '../../../src/operations/secrets.ts';
import type { MachineRequest, ProviderContext } from '../../../src/providers/provider.ts';
import { openDriver } from '../../../src/providers/vsphere/index.ts';
import { groupsOf } from '../../../src/spec/groups.ts';
import { parseCluster } from '../../../src/spec/load.ts';
import { task } from '../conformance-subject.ts';
import { LOGIN } from './vcenter.ts';

export const BOOT = { userData: '#cloud-config\n', user: 'slipway', publicKey: '' };

/** A cluster called `lab` as its driver sees it, with nothing logging in. Each `open` is a new process. */
export class Lab {
  readonly id = randomUUID();
  readonly cache = mkdtempSync(join(tmpdir(), 'slipway-test-'));
  requests: MachineRequest[];
  readonly #context: object;
  readonly #drivers: Driver[] = [];

  constructor(spec: object) {
    const cluster = parseCluster({ metadata: { name: 'lab' }, spec });
    const memory = new Map<string, string>();
    let ordinal = 0;
    this.requests = groupsOf(cluster.spec).flatMap(({ name: groupName, role, group, size }) =>
      Array.from({ length: size }, (_, index) => {
        const name = `lab-${role === 'control-plane' ? 'cp' : groupName}-${index + 1}`;
        return { name, role, group, groupName, ordinal: ordinal++ };
      }),
    );
    this.#context = {
      clusterId: this.id,
      cluster,
      version: '1.34.3',
      env: LOGIN,
      cacheDirectory: this.cache,
      requests: () => this.requests,
      recall: (key) => memory.get(key),
      remember: async (key, value) => void (value ? memory.set(key, value) : memory.delete(key)),
      secret: (reference) => readSecret(reference, LOGIN),
    } satisfies Partial<ProviderContext>;
  }

  open(): Driver {
    this.#drivers.push(openDriver(this.#context as ProviderContext));
    return this.#drivers.at(-1)!;
  }

  /** Checks, makes all machines side by side, and records them. */
  async create(driver = this.open()): Promise<Instance[]> {
    refuseOnErrors(await driver.check(task().signal));
    await driver.prepareImage!(task());
    const instances = await Promise.all(this.requests.map((request) => driver.ensure(request, BOOT, task())));
    this.requests = this.requests.map((request, index) => ({ ...request, identity: instances[index]!.id }));
    return instances;
  }

  delete(driver = this.open()): ReturnType<Driver['removeInfrastructure']> {
    return driver.removeInfrastructure(task(), { wipe: false });
  }

  async dispose(): Promise<void> {
    await this.delete();
    for (const driver of this.#drivers) await driver.close();
    rmSync(this.cache, { recursive: true });
  }
}
