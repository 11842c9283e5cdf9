import { familyOf } from '../util/cidr.ts';
import type { FixedAddress } from './addresses.ts';

export interface Interface {
  /** What it is found by. Without one, only a machine with a single interface can be configured. */
  readonly mac?: string | undefined;
  /** What the guest is to call it. By default it keeps its name. */
  readonly name?: string | undefined;
  /** Without one it uses DHCP. */
  readonly fixed?: FixedAddress | undefined;
  /** Beside DHCP's. */
  readonly nameservers?: readonly string[] | undefined;
}

/** cloud-init's network configuration, version 2. Only the first interface's gateway is the default route. */
export function networkConfig(interfaces: readonly Interface[]): { version: 2; ethernets: Record<string, object> } {
  const entries = interfaces.map(({ mac, name, fixed, nameservers = fixed?.nameservers }, index): [string, object] => {
    const metric = 100 * (index + 1);
    const everywhere = fixed && familyOf(fixed.address) === 'ipv6' ? '::/0' : '0.0.0.0/0';
    const addressing = fixed
      ? {
          addresses: [`${fixed.address}/${fixed.prefixLength}`],
          ...(fixed.gateway && { routes: [{ to: everywhere, via: fixed.gateway, metric }] }),
        }
      : // Clones of one template may share the machine-id that a lease is otherwise known by.
        { dhcp4: true, 'dhcp-identifier': 'mac', 'dhcp4-overrides': { 'route-metric': metric } };
    const settings = {
      match: mac ? { macaddress: mac.toLowerCase() } : { name: 'e*' },
      ...(mac && name && { 'set-name': name }),
      ...addressing,
      ...(nameservers?.length && { nameservers: { addresses: [...nameservers] } }),
    };
    return [name ?? `nic${index}`, settings];
  });
  return { version: 2, ethernets: Object.fromEntries(entries) };
}
