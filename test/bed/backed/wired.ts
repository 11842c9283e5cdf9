import { mkdtempSync, readFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { holds } from './addresses.ts';
import type { Machine, Placed } from './bed.ts';
import type { GuestDisk } from './image.ts';
import type { Guest, Network } from './index.ts';
import type { Wiring } from './network.ts';

export interface Surroundings {
  readonly wiring: Wiring;
  readonly disk: GuestDisk;
  readonly directory: string;
}

/** Takes from the guest image what a distribution would not have put there. */
export const withoutRelease =
  'rm -rf /opt/slipway /opt/cni /opt/containerd /etc/slipway /usr/local/*bin/kube* /usr/local/*bin/containerd* /usr/local/*bin/ctr /usr/local/*bin/runc';

function readOrNothing(path: string): string {
  try {
    return readFileSync(path, 'utf8');
  } catch {
    return '';
  }
}

/** A VM that has a network namespace on the bed's bridge, and a folder in which it writes its console. */
export abstract class WiredMachine implements Machine {
  protected readonly wiring: Wiring;
  protected readonly disk: GuestDisk;
  protected readonly shared: string;
  /** A process in its network namespace, while it is on. */
  protected pid: number | undefined;
  #vm: Placed | undefined;

  constructor({ wiring, disk, directory }: Surroundings) {
    this.wiring = wiring;
    this.disk = disk;
    this.shared = mkdtempSync(join(directory, 'vm-'));
  }

  protected abstract boot(vm: Placed): Promise<number>;
  protected abstract halt(): Promise<void>;
  protected abstract discard(): Promise<void>;
  abstract run(script: string): Promise<string>;

  async start(vm: Placed): Promise<void> {
    this.#vm = vm;
    this.pid = await this.boot(vm);
  }

  async kill(): Promise<void> {
    this.pid = undefined;
    await this.halt();
  }

  async remove(): Promise<void> {
    this.pid = undefined;
    if (this.#vm) await this.wiring.lease(this.#vm.mac);
    await this.discard();
    await rm(this.shared, { recursive: true, force: true });
  }

  see(): Pick<Guest, 'addresses' | 'console'> {
    const table = this.pid ? readOrNothing(`/proc/${this.pid}/net/fib_trie`) : '';
    const local = new Set([...table.matchAll(/([\d.]+)\n\s+\/32 host LOCAL/g)].map((match) => match[1]!));
    const wired = [...local].filter((address) => this.wiring.networks.some(({ cidr }) => holds(cidr, address)));
    const rank = (address: string): number => (address === this.#vm?.address ? 0 : 1);
    return {
      addresses: wired.toSorted((a, b) => rank(a) - rank(b)),
      console: readOrNothing(join(this.shared, 'console')),
    };
  }

  protected networkOf(address: string): Required<Network> {
    const network = this.wiring.networks.findLast(({ cidr }) => holds(cidr, address));
    if (!network) throw new Error(`No network of the bed holds ${address}. Call addNetwork first.`);
    return network;
  }
}
