import { expect, test } from 'vitest';
import type { Family } from '../../util/cidr.ts';
import type { Machine, MachineRequest } from '../provider.ts';
import { machinesOf } from './machines.ts';
import { parseSurvey } from './survey.ts';

interface Seen {
  /** "device cidr [flags]" */
  readonly has: readonly string[];
  readonly reachedAt?: string;
  readonly request?: Partial<MachineRequest>;
}

function observe(hosts: readonly Seen[], families: readonly Family[] = ['ipv4']): Machine[] {
  const sightings = hosts.map(({ has, reachedAt = '127.0.0.1', request }, index) => {
    const addresses = has.map((text) => {
      const [device, cidr = '', flags = ''] = text.split(' ');
      return `address=2: ${device}    ${cidr.includes(':') ? 'inet6' : 'inet'} ${cidr} scope global ${flags} \\  valid_lft forever`;
    });
    const lines = [
      `id=${String(index).repeat(32)}`,
      `connection=192.0.2.9 5000 ${reachedAt} 22`,
      'ipv4=default via 198.51.100.1 dev wan',
      ...addresses,
    ];
    return {
      request: { name: `m${index}`, host: { address: 'alias' }, ...request } as MachineRequest,
      survey: parseSurvey(lines.join('\n')),
    };
  });
  return machinesOf(sightings, { families, floating: '10.0.0.250' });
}

const twoCards = ['lan 10.0.0.1/24', 'wan 198.51.100.7/24'];

test.for<[string, Seen[], string]>([
  ['the address that SSH reached', [{ has: twoCards, reachedAt: '10.0.0.1' }], '10.0.0.1'],
  ["the default route's", [{ has: twoCards }], '198.51.100.7'],
  ['the shared subnet', [{ has: twoCards }, { has: ['lan 10.0.0.2/24'] }], '10.0.0.1'],
  [
    'never the floating address',
    [{ has: ['lan 10.0.0.250/32', 'lan 10.0.0.1/24'], reachedAt: '10.0.0.250' }],
    '10.0.0.1',
  ],
  ["never a container runtime's", [{ has: ['docker0 172.17.0.1/16', 'lan 10.0.0.1/24'] }], '10.0.0.1'],
  [
    'never one that each host has',
    [
      { has: ['wan 10.0.2.15/24', 'lan 10.0.0.1/24'], reachedAt: '10.0.2.15' },
      { has: ['wan 10.0.2.15/24', 'lan 10.0.0.2/24'] },
    ],
    '10.0.0.1',
  ],
  ["the spec's", [{ has: twoCards, request: { host: { address: 'alias', nodeAddresses: ['10.0.0.1'] } } }], '10.0.0.1'],
  [
    'the recorded one',
    [{ has: twoCards, reachedAt: '198.51.100.7', request: { addresses: ['10.0.0.1'] } }],
    '10.0.0.1',
  ],
])('chooses %s', ([, hosts, address]) => {
  expect(observe(hosts)[0]).toEqual({ name: 'm0', identity: '0'.repeat(32), addresses: [address], state: 'running' });
});

test('takes the other family from the same interface, and no temporary address', () => {
  const has = ['wan 2001:db8:1::7/64', 'lan 2001:db8::99/64 temporary', 'lan 2001:db8::1/64', ...twoCards];
  expect(observe([{ has, reachedAt: '10.0.0.1' }], ['ipv6', 'ipv4'])[0]?.addresses).toEqual([
    '2001:db8::1',
    '10.0.0.1',
  ]);
});

test('a missing family and a lost address are problems', () => {
  expect(observe([{ has: twoCards }], ['ipv4', 'ipv6'])[0]?.problem?.message).toContain('no IPv6 address');
  expect(observe([{ has: twoCards, request: { addresses: ['10.0.0.5'] } }])[0]).toMatchObject({
    addresses: ['10.0.0.5'],
    problem: { code: 'HOST_ADDRESS_CHANGED' },
  });
});
