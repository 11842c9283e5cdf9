import { dialDirectly } from '../../host/ssh/reach.ts';
import { within } from '../../util/deadline.ts';
import { Once } from '../../util/once.ts';
import type { ProviderContext } from '../provider.ts';
import type { Bmc } from './bmc/bmc.ts';
import { BmcPool } from './bmc/pool.ts';
import { type BootService, openBootService } from './boot/index.ts';
import { type Claim, Claims, isClaimOn, tagFor } from './claims.ts';
import { type Inventory, isSameHardware, loadInventory, type MetalSpec, type Server } from './inventory.ts';

const PROBE_MS = 1000;
export const BMCS_AT_ONCE = 32;
export const SSH_PORT = 22;

export const answers = (address: string | undefined, port: number, signal: AbortSignal): Promise<boolean> =>
  address === undefined
    ? Promise.resolve(false)
    : dialDirectly(address, port, within(signal, PROBE_MS)).then(
        (socket) => (socket.destroy(), true),
        () => (signal.throwIfAborted(), false),
      );

/** One cluster's view of the machine room. Each part is opened when it is first needed. */
export class Site {
  readonly context: ProviderContext;
  readonly spec: MetalSpec;
  readonly claims: Claims;
  readonly bmcs: BmcPool;
  /** This cluster's mark on a BMC. */
  readonly tag: string;
  readonly #inventory = new Once<Inventory>();
  #boot: BootService | undefined;

  constructor(context: ProviderContext) {
    this.context = context;
    this.spec = context.cluster.spec.provider.metal ?? {};
    this.claims = new Claims(context);
    this.bmcs = new BmcPool(context, () => this.inventory());
    this.tag = tagFor(context.clusterId, context.cluster.metadata.name);
  }

  inventory(): Promise<Inventory> {
    return this.#inventory.get('', () => loadInventory(this.spec));
  }

  async boot(): Promise<BootService> {
    const { servers } = await this.inventory();
    return (this.#boot ??= openBootService(this.context, [...servers]));
  }

  /** What the inventory says of a claimed server today. */
  async entryOf(claim: Claim): Promise<Server | undefined> {
    const { servers } = await this.inventory();
    return servers.find((each) => isSameHardware(claim.server, each)) ?? servers.find((each) => isClaimOn(claim, each));
  }

  async bmcOf(claim: Claim, signal: AbortSignal): Promise<Bmc | undefined> {
    return this.bmcs.of((await this.entryOf(claim)) ?? claim.server, signal);
  }

  async close(): Promise<void> {
    await Promise.all([this.bmcs.close(), this.#boot?.close()]);
  }
}
