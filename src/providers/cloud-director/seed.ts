import { parseDocument } from 'yaml';
import type { FixedAddress } from '../../guest/addresses.ts';
import { type Interface, networkConfig } from '../../guest/metadata.ts';
import { contains } from '../../util/cidr.ts';
import type { Nic } from './blueprint.ts';
import { cidrOf, uuidIn } from './directory.ts';
import { all, attribute, type Element, numberAt, textAt } from './xml.ts';

export const USER_DATA_KEY = 'guestinfo.userdata';

/** The guest sets it when cloud-init runs its user data, and it then shows among the VM's extraConfig. */
export const RECEIPT_KEY = 'guestinfo.slipway.userdata';

function withReceipt(userData: string): string {
  const config = parseDocument(userData, { version: '1.1' });
  if (!config.has('bootcmd')) config.set('bootcmd', config.createNode([]));
  config.addIn(['bootcmd'], `vmtoolsd --cmd "info-set ${RECEIPT_KEY} read" || true`);
  return config.toString({ lineWidth: 0 });
}

export const connectionsOf = (vm: Element): Element[] =>
  all(vm, 'NetworkConnectionSection/NetworkConnection').toSorted(
    (a, b) => numberAt(a, 'NetworkConnectionIndex') - numberAt(b, 'NetworkConnectionIndex'),
  );

/** Cloud Director only reserves an address. It is cloud-init that gives it to the guest. */
function interfaceOf({ network, mode, spec }: Nic, connection: Element | undefined): Interface {
  const [mac, address] = [textAt(connection, 'MACAddress'), textAt(connection, 'IpAddress')];
  const subnet = address ? network.subnets.values.find((each) => contains(cidrOf(each), address)) : undefined;
  if (mode === 'DHCP' || !address || !subnet) return { mac, nameservers: spec.nameservers };
  const fixed: FixedAddress = {
    address,
    prefixLength: spec.prefixLength ?? subnet.prefixLength,
    gateway: spec.gateway ?? subnet.gateway,
    nameservers: spec.nameservers ?? [subnet.dnsServer1, subnet.dnsServer2].flatMap((each) => each || []),
  };
  return { mac, fixed };
}

const base64 = (text: string): string => Buffer.from(text).toString('base64');

/**
 * The same for both of cloud-init's datasources. Every VM of Cloud Director has an OVF environment, and which of the
 * two an image tries first depends on the image and on its cloud-init's version.
 */
export function seedFor(
  vm: Element,
  nics: readonly Nic[],
  userData: string,
): Record<'extraConfig' | 'properties', Record<string, string>> {
  const connections = connectionsOf(vm);
  const network = networkConfig(nics.map((nic, index) => interfaceOf(nic, connections[index])));
  const encoded = base64(withReceipt(userData));
  const identity = { 'instance-id': uuidIn(attribute(vm, 'id')), 'local-hostname': attribute(vm, 'name') };
  return {
    extraConfig: {
      [USER_DATA_KEY]: encoded,
      [`${USER_DATA_KEY}.encoding`]: 'base64',
      'guestinfo.metadata': base64(JSON.stringify({ ...identity, network, redact: ['userdata'] })),
      'guestinfo.metadata.encoding': 'base64',
      // The storage driver finds its disks by their UUIDs.
      'disk.enableUUID': '1',
    },
    properties: {
      ...identity,
      hostname: identity['local-hostname'],
      'user-data': encoded,
      'network-config': base64(JSON.stringify({ network })),
    },
  };
}
