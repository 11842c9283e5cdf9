import { type Finding, machineSubject, type Severity } from '../../model/finding.ts';
import { floatingAddress } from '../../node/system/needs.ts';
import type { ClusterSpec } from '../../spec/schema.ts';
import { canonicalAddress, contains, isCidr, overlaps } from '../../util/cidr.ts';
import { isSameHardware, type Server } from './inventory.ts';
import { BOND_MODES, subnetOf } from './seed.ts';

type Fault = readonly [code: Uppercase<string>, says: string, fix: string, severity?: Severity];

function* addressFaults(server: Server, spec: ClusterSpec): Generator<Fault> {
  const { address, gateway, prefixLength } = server;
  if (!address) {
    if (gateway || prefixLength)
      yield [
        'HARDWARE_INVALID',
        'has a gateway or a prefixLength, but no address',
        'Give it an address, or remove them.',
      ];
    else
      yield [
        'ADDRESS_NOT_FIXED',
        'has no address, and a node cannot change the one that it gets',
        'Give it one, or reserve one in the DHCP server.',
        'warning',
      ];
    return;
  }
  const subnet = subnetOf(address, server);
  if (!isCidr(subnet))
    yield ['HARDWARE_INVALID', `has the prefixLength ${prefixLength}, which is too long for ${address}`, 'Correct it.'];
  else if (gateway && !contains(subnet, gateway) && !contains('fe80::/10', gateway))
    yield [
      'HARDWARE_INVALID',
      `has the gateway ${gateway}, which is not on the subnet of ${subnet}`,
      'Correct gateway or prefixLength.',
    ];
  const floating = floatingAddress(spec);
  if (floating && canonicalAddress(floating) === canonicalAddress(address))
    yield [
      'ADDRESS_IN_USE',
      `has the address ${address}, which is also the floating endpoint`,
      'Give the endpoint a free address.',
    ];
  const range = [...spec.network.pods, ...spec.network.services].find((cidr) => overlaps(cidr, address));
  if (range)
    yield [
      'HARDWARE_INVALID',
      `has the address ${address}, which is in the cluster's own range ${range}`,
      'Choose other ranges under spec.network.',
    ];
}

function* faultsOf(server: Server, all: readonly Server[], spec: ClusterSpec): Generator<Fault> {
  const { bond, address } = server;
  yield* addressFaults(server, spec);
  if (bond?.mode !== undefined && !BOND_MODES.includes(bond.mode))
    yield ['HARDWARE_INVALID', `has the bond mode "${bond.mode}"`, `Use one of ${BOND_MODES.join(', ')}.`];
  const twin = all.find(
    (other) => other !== server && (isSameHardware(server, other) || (address && other.address === address)),
  );
  if (twin)
    yield [
      'HARDWARE_DUPLICATE',
      `shares an address, a MAC address or a BMC with ${twin.name}`,
      'Give each machine its own.',
    ];
}

/** What is wrong with one entry of the inventory, as far as the spec alone shows. */
export const entryFindings = (server: Server, all: readonly Server[], spec: ClusterSpec): Finding[] =>
  [...faultsOf(server, all, spec)].map(([code, says, fix, severity = 'error']) => ({
    code,
    severity,
    subject: machineSubject(server.name),
    message: `${server.name} ${says}.`,
    fix,
  }));
