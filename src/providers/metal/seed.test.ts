import { expect, test } from 'vitest';
import { parse } from 'yaml';
import type { Server } from './inventory.ts';
import { seedFor } from './seed.ts';

const [MAC, OTHER] = ['52:54:00:12:34:56', '52:54:00:12:34:57'];
const seed = (server: Partial<Server>) =>
  seedFor({ id: 'id', machine: 'no', server: { name: 'no', mac: MAC, ...server } }, '');
const read = (text: string): unknown => parse(text, { version: '1.1' });

test('a name and a MAC address stay text in YAML 1.1, and a machine with no address uses DHCP', () => {
  expect(read(seed({}).metaData)).toEqual({ 'instance-id': 'id', 'local-hostname': 'no' });
  expect(read(seed({}).networkConfig)).toEqual({
    version: 2,
    ethernets: { nic0: { match: { macaddress: MAC }, dhcp4: true, 'dhcp-identifier': 'mac' } },
  });
});

test('the address goes on the VLAN over the bond, and the MTU on every layer', () => {
  const fixed = { address: '192.0.2.11', prefixLength: 25, gateway: '192.0.2.1', nameservers: ['192.0.2.53'] };
  const { networkConfig } = seed({ ...fixed, vlan: 30, mtu: 9000, bond: { macs: [MAC, OTHER] } });
  const parameters = { mode: '802.3ad', 'mii-monitor-interval': 100 };
  expect(read(networkConfig)).toEqual({
    version: 2,
    ethernets: {
      nic0: { match: { macaddress: MAC }, 'set-name': 'nic0', mtu: 9000 },
      nic1: { match: { macaddress: OTHER }, 'set-name': 'nic1', mtu: 9000 },
    },
    bonds: { bond0: { interfaces: ['nic0', 'nic1'], macaddress: MAC, parameters, mtu: 9000 } },
    vlans: {
      'bond0.30': {
        id: 30,
        link: 'bond0',
        mtu: 9000,
        addresses: ['192.0.2.11/25'],
        routes: [{ to: '0.0.0.0/0', via: '192.0.2.1' }],
        nameservers: { addresses: ['192.0.2.53'] },
      },
    },
  });
});
