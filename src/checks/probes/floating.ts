import type { Finding } from '../../model/finding.ts';
import { floatingAddress } from '../../node/system/needs.ts';
import { canonicalAddress } from '../../util/cidr.ts';
import { error, ownAddresses, type Site, subnetWith, unchecked } from '../site.ts';
import { call, type Prober } from './prober.ts';

/** Asks the control planes' subnet who has the floating address. */
export async function probeFloatingAddress({ spec, machines }: Site, prober: Prober): Promise<Finding[]> {
  const address = floatingAddress(spec);
  // The rules have already spoken of a holder among the hosts, and of an address that is off the subnet.
  if (!address || machines.some((machine) => ownAddresses(machine).includes(canonicalAddress(address)))) return [];
  const asker = machines.find(
    (machine) => machine.fresh && machine.role === 'control-plane' && subnetWith(machine, address),
  );
  if (!asker) return [];
  const report = (await prober.round([asker], () => [call('ask_who_has', address)]))(asker);
  if (report('neighbour').length === 0) {
    return [unchecked(asker, `Whether ${address} is free`, report('problem')[0] ?? 'no request for it could be sent')];
  }
  const entry = report('neighbour').find((line) => line.includes('lladdr')) ?? '';
  const mac = /lladdr (\S+)/.exec(entry)?.[1];
  const ours = machines.some(({ claimed, survey }) => claimed && survey.links.some((link) => link.mac === mac));
  if (!mac || ours) return [];
  const message = `The floating address ${address} is in use: the machine with the MAC address ${mac} answers ${asker.name} for it.`;
  return [
    error(asker, 'FLOATING_ADDRESS_IN_USE', message, 'Choose a free address outside the DHCP range.', entry.trim()),
  ];
}
