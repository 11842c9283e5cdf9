import { X509Certificate } from 'node:crypto';
import { describe, expect, onTestFinished, test } from 'vitest';
import { BMC_LOGIN, IdleChassis } from '../../../../test/bed/metal/chassis.ts';
import { startRedfish } from '../../../../test/bed/metal/redfish.ts';
import { type Vendor, VENDORS } from '../../../../test/bed/metal/redfish-vendors.ts';
import type { RedfishSettings } from './redfish-session.ts';
import { RedfishBmc } from './redfish.ts';

const MAC = '52:54:00:aa:00:01';
const ISO = 'http://boot.example.com/installer.iso';
const signal = new AbortController().signal;
const task = { signal, progress: () => undefined };

async function setUp(vendor: Vendor, finished = onTestFinished) {
  const chassis = new IdleChassis();
  const fake = await startRedfish({ chassis, vendor, macs: [MAC] });
  finished(() => fake.stop());
  const open = (settings: Partial<RedfishSettings> = {}) => {
    const { address, port, ca } = fake;
    const usual = { machine: 'rack1', address, port, ...BMC_LOGIN, loginSource: 'row 2', tls: { ca }, env: {} };
    const bmc = new RedfishBmc({ ...usual, ...settings });
    finished(() => bmc.close());
    return bmc;
  };
  return { chassis, fake, open };
}

describe.concurrent('boots once from an ISO, and logs out, on', () => {
  test.for(Object.keys(VENDORS) as Vendor[])('%s', async (vendor, context) => {
    const { chassis, fake, open } = await setUp(vendor, context.onTestFinished);
    const bmc = open();
    fake.service.media = 'http://boot.example.com/old.iso';
    expect(await bmc.inspect(signal)).toMatchObject({ power: 'off', macs: [MAC], bootsFrom: ['pxe', 'cd', 'disk'] });
    await bmc.setPower('off', task);
    await bmc.insertMedia(ISO, task);
    await bmc.bootOnce('cd', task);
    await bmc.setPower('on', task);
    await bmc.ejectMedia(task);
    await bmc.ejectMedia(task);
    await bmc.setTag('ours', task);
    expect(chassis.starts).toEqual([{ device: 'cd', media: ISO }]);
    expect([fake.service.media, await bmc.tag(signal)]).toEqual([undefined, 'ours']);
    await bmc.close();
    expect(fake.sessions.size).toBe(0);
  });
});

test('a choice of the network holds for one start', async () => {
  const { chassis, open } = await setUp('generic');
  const bmc = open();
  await bmc.bootOnce('pxe', task);
  for (const state of ['on', 'on', 'off', 'on'] as const) await bmc.setPower(state, task);
  expect(chassis.starts).toEqual([{ device: 'pxe' }, { device: 'disk' }]);
});

test('logs in again when its session has expired, and does without one when all are taken', async () => {
  const { fake, open } = await setUp('generic');
  const bmc = open();
  await bmc.power(signal);
  fake.sessions.clear();
  await Promise.all([bmc.power(signal), bmc.power(signal)]);
  expect(fake.sessions.size).toBe(1);
  for (const other of ['a', 'b', 'c']) fake.sessions.set(other, other);
  expect(await open().power(signal)).toBe('off');
});

test.each(['generic', 'ami'] as const)('a wrong password is named, and tried once (%s)', async (vendor) => {
  const { fake, open } = await setUp(vendor);
  const bmc = open({ password: 'wrong' });
  const finding = { code: 'BMC_LOGIN_FAILED', fix: expect.stringContaining('row 2') };
  await expect(bmc.inspect(signal)).rejects.toMatchObject({ finding });
  await expect(bmc.power(signal)).rejects.toMatchObject({ finding });
  expect(fake.calls.filter((call) => call.endsWith(' 401'))).toHaveLength(1);
});

test('sends nothing to a certificate that it does not trust, and takes a thumbprint', async () => {
  const { fake, open } = await setUp('generic');
  await expect(open({ tls: {} }).power(signal)).rejects.toMatchObject({ code: 'BMC_UNTRUSTED' });
  expect(fake.calls).toEqual([]);
  const thumbprint = new X509Certificate(fake.ca).fingerprint256;
  expect(await open({ tls: { thumbprint } }).power(signal)).toBe('off');
});

test('names the systems when the one asked for is not among them', async () => {
  const { open } = await setUp('dell');
  await expect(open({ system: '2' }).power(signal)).rejects.toMatchObject({
    finding: { code: 'BMC_SYSTEM_UNKNOWN', fix: expect.stringContaining('System.Embedded.1') },
  });
});
