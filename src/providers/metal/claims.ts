import { fingerprint } from '../../util/fingerprint.ts';
import type { MachineRequest, ProviderContext } from '../provider.ts';
import type { Outcome } from './boot/index.ts';
import { isSameHardware, type Server } from './inventory.ts';

const KEY = 'metal/claims';

/** A cluster's hold on a server. It is stored before the server is touched, and dropped last. */
export interface Claim {
  /** Of this installation. */
  readonly id: string;
  /** As it was installed, so that it can still be powered off when it has left the inventory. */
  readonly server: Server;
  /** The machine's name: the server's, unless another machine of the cluster has that. */
  readonly machine: string;
  /** The name that the machine has on record until it is renamed. */
  readonly requestedAs: string;
  /** What its BMC called it. */
  readonly uuid?: string | undefined;
  readonly installed?: Outcome & { readonly recipe: string };
  /** Kept for when there is no BMC to ask. */
  readonly isOff?: boolean;
}

export const claimsIn = (memory: Readonly<Record<string, string | undefined>>): Claim[] =>
  JSON.parse(memory[KEY] || '[]') as Claim[];

/** Within one cluster a name counts too: a server whose card or BMC was exchanged must not look free. */
export const isClaimOn = ({ server }: Claim, other: Server): boolean =>
  server.name === other.name || isSameHardware(server, other);

type Memory = Pick<ProviderContext, 'recall' | 'remember' | 'requests'>;

export class Claims {
  readonly #context: Memory;

  constructor(context: Memory) {
    this.#context = context;
  }

  all(): Claim[] {
    return claimsIn({ [KEY]: this.#context.recall(KEY) });
  }

  withId(id: string): Claim | undefined {
    return this.all().find((claim) => claim.id === id);
  }

  of({ name, identity }: MachineRequest): Claim | undefined {
    return identity ? this.withId(identity) : this.all().find((claim) => this.nameOf(claim) === name);
  }

  /** The name that its machine has on record now. */
  nameOf({ id, machine, requestedAs }: Claim): string {
    const requests = this.#context.requests();
    const found =
      requests.find(({ identity }) => identity === id) ??
      requests.find(({ name }) => name === machine) ??
      requests.find(({ name, identity }) => name === requestedAs && !identity);
    return found?.name ?? machine;
  }

  async save(claim: Claim, replaced: Claim = claim): Promise<Claim> {
    const all = this.all();
    const index = all.findIndex(({ id }) => id === replaced.id);
    await this.#context.remember(KEY, JSON.stringify(index < 0 ? [...all, claim] : all.with(index, claim)));
    return claim;
  }

  drop({ id }: Claim): Promise<void> {
    const rest = this.all().filter((claim) => claim.id !== id);
    return this.#context.remember(KEY, rest.length > 0 ? JSON.stringify(rest) : '');
  }
}

/** A claim as it stands in a BMC's asset tag, where Slipway on any computer sees it. It fits Dell's 63 characters. */
export const tagFor = (id: string, name: string): string => `slipway:${id}:${fingerprint(name).slice(0, 8)}`;

export const clusterIdIn = (tag: string | undefined): string | undefined => /^slipway:(.+):\w{8}$/.exec(tag ?? '')?.[1];
