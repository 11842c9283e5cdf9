import type { FixedAddress } from '../../guest/addresses.ts';
import type { Boot, Signs } from '../../guest/driver.ts';
import { networkConfig } from '../../guest/metadata.ts';
import type { MachineRequest, ProviderContext } from '../provider.ts';
import { cardsOf, guestAddressesOf, identityOf, MARK, type Vm } from './vms.ts';

const USER_DATA = 'guestinfo.userdata';
const base64 = (text: string): string => Buffer.from(text).toString('base64');

/** The advanced settings that cloud-init's VMware datasource reads. */
export function guestinfoFor(
  vm: Vm,
  { name, group }: MachineRequest,
  { userData }: Boot,
  fixed: readonly (FixedAddress | undefined)[],
): Record<string, string> {
  const interfaces = cardsOf(vm).map((card, index) => ({
    mac: card.text('macAddress'),
    fixed: fixed[index],
    nameservers: group.machine.networks?.[index]?.nameservers,
  }));
  const metadata = {
    'instance-id': identityOf(vm).replace('/', '-'),
    'local-hostname': name,
    network: networkConfig(interfaces),
    // The user data holds a host key, and anyone who can see the VM can read its settings.
    redact: ['userdata'],
  };
  return {
    'guestinfo.metadata': base64(JSON.stringify(metadata)),
    'guestinfo.metadata.encoding': 'base64',
    [USER_DATA]: base64(userData),
    [`${USER_DATA}.encoding`]: 'base64',
  };
}

/** What vCenter can tell of a guest. Without VMware Tools it cannot know whether there is an address. */
export function signsOf(vm: Vm, context: ProviderContext): Signs {
  const { item, extra } = vm;
  const agent = item.text('guest.toolsRunningStatus') === 'guestToolsRunning';
  const blanked = (extra.get(USER_DATA) ?? '').replace(/[-\s]/g, '') === '';
  const hostname = agent ? item.text('guest.hostName') : undefined;
  // cloud-init sets the host name and blanks its user data before it touches the network.
  const unread = hostname !== undefined && hostname.split('.')[0] !== extra.get(MARK.machine)?.split('.')[0];
  const unplugged = cardsOf(vm).some((card) => vm.on && card.text('connectable.status') === 'unrecoverableError');
  const facts = [
    `${item.text('runtime.powerState')}, and ${item.text('runtime.connectionState')}`,
    `${USER_DATA} ${blanked ? 'is blank, as cloud-init leaves it' : 'has not been blanked, as cloud-init does once it has read it'}`,
    ...(unplugged ? ['a network adapter could not be connected'] : []),
    ...(item.get('runtime.question')?.all('text') ?? []).map(({ content }) => `it waits for an answer: ${content}`),
  ];
  return {
    agent,
    guestAddresses: agent ? guestAddressesOf(vm, context) : undefined,
    hostname,
    userDataRead: blanked || (unread ? false : undefined),
    evidence: facts.map((text) => ({ source: 'vCenter', text })),
  };
}
