import { contains } from '../../../src/util/cidr.ts';
import { type Backing, type Target, TESTER } from '../backed/index.ts';
import { configurationsUsing } from './network.ts';
import { type Resource, type Store, topOf } from './store.ts';

/** Whether a connection from outside the network gets to this port of an interface. With no security group, none does. */
export function admits(store: Store, configuration: Resource, port: number, source: string): boolean {
  const holders = [store.get(configuration.properties.subnet.id), store.get(topOf(configuration.id))];
  const groups = holders.flatMap((holder) => store.get(holder?.properties.networkSecurityGroup?.id) ?? []);
  const matches = ({ direction, destinationPortRange, sourceAddressPrefix, sourceAddressPrefixes }: any) =>
    direction === 'Inbound' &&
    ['*', String(port)].includes(destinationPortRange) &&
    (sourceAddressPrefix ? [sourceAddressPrefix] : sourceAddressPrefixes).some(
      (range: string) => range === '*' || contains(range, source),
    );
  const allows = ({ properties }: Resource) =>
    properties.securityRules
      .map((rule: Resource) => rule.properties)
      .toSorted((a: any, b: any) => a.priority - b.priority)
      .find(matches)?.access === 'Allow';
  return groups.length > 0 && groups.every(allows);
}

/** Makes the backing carry what the load balancers, public addresses and security groups let through for the tester. */
export class Wiring {
  readonly #store: Store;
  readonly #backing: Backing;
  #applied = new Map<string, string>();
  #turn: Promise<void> = Promise.resolve();

  constructor(store: Store, backing: Backing) {
    this.#store = store;
    this.#backing = backing;
  }

  update(): Promise<void> {
    return (this.#turn = this.#turn.then(async () => {
      const [before, wanted] = [this.#applied, new Map(this.#wanted())];
      for (const front of before.keys()) if (!wanted.has(front)) await this.#lead(front, undefined);
      for (const [front, to] of wanted) if (before.get(front) !== to) await this.#lead(front, JSON.parse(to));
      this.#applied = wanted;
    }));
  }

  #lead(front: string, targets: Target[] | undefined): Promise<void> {
    const [address = '', port] = front.split(':');
    return port
      ? this.#backing.balance({ address, port: Number(port) }, targets)
      : this.#backing.expose(address, targets?.[0]?.address);
  }

  *#wanted(): Generator<[front: string, targets: string]> {
    const store = this.#store;
    const behind = (id: string, port: number, inside = false) =>
      configurationsUsing(store, id)
        .filter((each) => /\/networkInterfaces\//i.test(each.id) && (inside || admits(store, each, port, TESTER)))
        .map((each) => ({ address: each.properties.privateIPAddress, port }));
    for (const { properties } of store.ofType('loadBalancers')) {
      for (const { id, properties: rule } of [...properties.loadBalancingRules, ...properties.inboundNatRules]) {
        const { privateIPAddress, publicIPAddress } = store.get(rule.frontendIPConfiguration.id)!.properties;
        const address = privateIPAddress ?? store.get(publicIPAddress.id)!.properties.ipAddress;
        const targets = behind(rule.backendAddressPool?.id ?? id, rule.backendPort, !!privateIPAddress);
        if (targets.length > 0) yield [`${address}:${rule.frontendPort}`, JSON.stringify(targets)];
      }
    }
    for (const { id, properties } of store.ofType('publicIPAddresses')) {
      const targets = behind(id, 22);
      if (targets.length > 0) yield [properties.ipAddress, JSON.stringify(targets)];
    }
  }
}
