import { afterAll, afterEach, beforeAll } from 'vitest';
import { BackedCluster, STAND_IN } from '../backed/cluster.ts';
import { type Backing, type BackingKind, startBacking } from '../backed/index.ts';
import { Subject } from '../conformance-subject.ts';
import { Lab } from './lab.ts';
import { LOGIN, SimulatedVcenter, TEMPLATE } from './vcenter.ts';

/** Free in the bed's network, outside its DHCP range. */
export const ENDPOINT = '10.78.1.200';

/** A vCenter with guests of this kind, for the tests of one file. */
export class TestSite {
  backing!: Backing;
  vcenter!: SimulatedVcenter;
  readonly #clusters: BackedCluster[] = [];
  readonly #subjects: Subject[] = [];
  readonly #labs: Lab[] = [];

  constructor(kind: BackingKind) {
    beforeAll(async () => {
      this.backing = await startBacking(kind);
      this.vcenter = await SimulatedVcenter.start(this.backing);
    });
    afterEach(async () => {
      this.vcenter.image = undefined;
      await this.vcenter.set({});
      for (const cluster of this.#clusters.splice(0)) await cluster.dispose();
      for (const subject of this.#subjects.splice(0)) await subject.close();
      for (const lab of this.#labs.splice(0)) await lab.dispose();
    });
    afterAll(async () => {
      await this.vcenter?.stop();
      await this.backing?.stop();
    });
  }

  /** One control plane and this many workers, all from the template. */
  spec(workers: number, vsphere: object = {}): object {
    return {
      kubernetes: { version: '1.34.3' },
      provider: { vsphere: { ...this.vcenter.settings, ...STAND_IN, ...vsphere } },
      controlPlane: { machine: { image: TEMPLATE } },
      workers: [{ name: 'general', count: workers, machine: { image: TEMPLATE } }],
    };
  }

  /** For the command line. Like the real cloud controller, the stand-in finds a Node's VM by its BIOS UUID. */
  cluster(name: string, spec: object, env: NodeJS.ProcessEnv = LOGIN): BackedCluster {
    const findVm = async ({ providerId }: { providerId: string | undefined }) => {
      const vm = (await this.vcenter.vms()).find(({ uuid }) => providerId === `vsphere://${uuid}`);
      return vm && this.backing.guest(vm.id);
    };
    const cluster = new BackedCluster(name, spec, { backing: this.backing, env, findVm });
    this.#clusters.push(cluster);
    return cluster;
  }

  /** For the driver alone. */
  lab(spec: object): Lab {
    this.#labs.push(new Lab(spec));
    return this.#labs.at(-1)!;
  }

  /** For the provider alone. */
  subject(name: string, spec: object, env: NodeJS.ProcessEnv = LOGIN): Subject {
    const subject = new Subject(name, { spec, env: { PATH: process.env.PATH, ...env }, others: () => [] });
    this.#subjects.push(subject);
    return subject;
  }
}
