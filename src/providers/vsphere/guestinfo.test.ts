import { expect, test } from 'vitest';
import { BootWatch } from '../../guest/verdict.ts';
import { parseCluster } from '../../spec/load.ts';
import type { ProviderContext } from '../provider.ts';
import { Item } from './api/properties.ts';
import { encode, parseXml, Ref } from './api/xml.ts';
import { signsOf } from './guestinfo.ts';
import { instanceOf, MARK, type Vm } from './vms.ts';

const context = { cluster: parseCluster({ metadata: { name: 'prod' } }) } as ProviderContext;

/** The verdict on a VM that runs, and that nothing can log in to. */
function verdictOn(tools: string, hostName: string, userData: string): string | undefined {
  const properties = Object.entries({ 'guest.toolsRunningStatus': tools, 'guest.hostName': hostName });
  const ref = new Ref('VirtualMachine', 'vm-1');
  const item = new Item(
    ref,
    parseXml(
      encode(
        'propSet',
        properties.map(([name, val]) => ({ name, val })),
      ),
    ).children,
  );
  const extra = new Map([
    [MARK.machine, 'prod-cp-1'],
    ['guestinfo.userdata', userData],
  ]);
  const vm: Vm = { ref, item, extra, instanceUuid: 'a', on: true, devices: [], owner: 'ours' };
  const seen = { ...instanceOf(vm, context), ...signsOf(vm, context) };
  const watch = new BootWatch();
  return [0, 100_000, 700_000].map((at) => watch.judge({ at, seen })?.code).find(Boolean);
}

test('a VM with no address is told apart by what VMware Tools and guestinfo show', () => {
  expect(verdictOn('guestToolsRunning', 'prod-cp-1', '---')).toBe('NO_DHCP_LEASE');
  expect(verdictOn('guestToolsRunning', 'prod-cp-1', 'I2Nsb3Vk')).toBe('NO_DHCP_LEASE');
  expect(verdictOn('guestToolsRunning', 'ubuntu', 'I2Nsb3Vk')).toBe('USER_DATA_IGNORED');
  expect(verdictOn('guestToolsNotRunning', '', 'I2Nsb3Vk')).toBe('MACHINE_SILENT');
});
