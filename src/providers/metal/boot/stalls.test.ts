import type { NetworkInterfaceInfo } from 'node:os';
import { describe, expect, test } from 'vitest';
import { codeOf } from '../../../model/error.ts';
import { serverFindings, settingFindings } from './check.ts';
import type { Broadcast } from './dhcp-watch.ts';
import type { Server } from './job.ts';
import { type Settings, type Site, siteOf } from './site.ts';
import { type Sightings, stallOf } from './stalls.ts';

const SERVER: Server = { name: 'rack1', mac: '52:54:00:12:34:56', address: '192.0.2.10', prefixLength: 24 };
const card = (cidr: string): NetworkInterfaceInfo[] => [
  { family: 'IPv4', address: cidr.split('/')[0]!, cidr, internal: cidr.startsWith('127.'), mac: '', netmask: '' },
];
const CARDS = { lo: card('127.0.0.1/8'), wifi: card('198.51.100.7/24'), 'eth0.30': card('192.0.2.1/24') };
const site = (settings: Settings = {}, server = SERVER): Promise<Site> => siteOf(settings, [server], CARDS);

describe('the site', () => {
  test("is the interface on the machines' network, with DHCP of its own if all have addresses", async () => {
    expect(await site()).toMatchObject({ interface: 'eth0.30', address: '192.0.2.1', mode: 'server' });
    expect(await site({ interface: 'wifi' }, { ...SERVER, address: undefined })).toMatchObject({ mode: 'proxy' });
  });

  test.each<[Settings, Partial<Server>, string]>([
    [{}, { address: '203.0.113.4' }, 'BOOT_ADDRESS'],
    [{ address: '192.0.2.9' }, {}, 'BOOT_ADDRESS'],
    [{ address: '192.0.2.1', interface: 'wifi' }, {}, 'BOOT_ADDRESS'],
    [{}, { address: '192.0.2.1' }, 'BOOT_ADDRESS'],
    [{ interface: 'wifi' }, {}, 'BOOT_NEEDS_RELAY'],
    [{ interface: 'wifi', dhcp: 'server' }, { address: undefined }, 'BOOT_NO_ADDRESS'],
    [{ kernelArgs: ['console=ttyS1,57600 a=${b}'] }, {}, 'BOOT_SETTING'],
    [{ method: 'iso', dhcp: 'proxy' }, {}, 'BOOT_SETTING'],
    [{}, { disk: '/dev/mapper/mpatha' }, 'DISK_SELECTOR'],
  ])('%j with %j is %s', async (settings, change, code) => {
    const server = { ...SERVER, ...change };
    const codes = await site(settings, server).then(
      (found) => [...settingFindings(settings, found), ...serverFindings(found, server)].map((each) => each.code),
      (error: unknown) => [codeOf(error)],
    );
    expect(codes).toEqual([code]);
  });
});

const UUID = 'ab'.repeat(16);
const asking = (more: Partial<Broadcast> = {}, architecture = 7, uuid = UUID): Broadcast => ({
  mac: SERVER.mac,
  pxe: { architecture, uuid },
  ...more,
});
const stranger = (uuid: string): Sightings['strangers'] =>
  new Map([['', asking({ mac: '02:00:00:00:00:09' }, 7, uuid)]]);

test.each<[string, Settings, Partial<Sightings>]>([
  ['BOOT_NO_DHCP', {}, {}],
  ['BOOT_NO_DHCP', {}, { strangers: stranger('cd'.repeat(16)) }],
  ['WRONG_MAC', {}, { strangers: stranger(UUID) }],
  ['WRONG_MAC', {}, { strangers: stranger('') }],
  ['BOOT_FROM_DISK', {}, { own: [{ mac: SERVER.mac }] }],
  ['BOOT_NO_MEDIA', { method: 'iso' }, {}],
  ['BOOT_WRONG_NETWORK', {}, { step: 'asked', own: [asking()] }],
  ['BOOT_FIRMWARE', {}, { step: 'asked', own: [asking({}, 11)] }],
  ['BOOT_NO_ADDRESS', { dhcp: 'proxy' }, { step: 'asked', answered: true, own: [asking()] }],
  ['BOOT_OTHER_DHCP', {}, { step: 'addressed', answered: true, own: [asking({ server: '192.0.2.2' })] }],
  ['BOOT_NO_FILE', { dhcp: 'proxy' }, { step: 'addressed', answered: true, own: [asking({ server: '192.0.2.2' })] }],
  ['BOOT_NO_SCRIPT', {}, { step: 'loader' }],
  ['INSTALLER_SILENT', {}, { step: 'loaded' }],
])('a stall is %s (case %#)', async (code, settings, seen) => {
  const nothing: Sightings = { step: 'armed', own: [], strangers: new Map(), answered: false, restarted: false };
  const job = { kind: 'wipe', server: SERVER, expect: { uuid: UUID } } as const;
  expect(stallOf(await site(settings), job, { ...nothing, ...seen }).code).toBe(code);
});
