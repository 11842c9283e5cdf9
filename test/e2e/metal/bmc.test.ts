import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { IpmiBmc, type IpmiSettings } from '../../../src/providers/metal/bmc/ipmi.ts';
import { findProgram, run } from '../../../src/util/process.ts';
import { BMC_LOGIN, IdleChassis } from '../../bed/metal/chassis.ts';
import { startIpmi } from '../../bed/metal/ipmi.ts';
import { startRedfish } from '../../bed/metal/redfish.ts';
import { assertSealed } from '../../bed/seal.ts';

const signal = new AbortController().signal;
const task = { signal, progress: () => undefined };

function folder(): string {
  const path = mkdtempSync(join(tmpdir(), 'slipway-bmc-'));
  onTestFinished(() => rmSync(path, { recursive: true }));
  return path;
}

beforeAll(assertSealed);

describe('IPMI, against ipmi_sim', () => {
  async function setUp() {
    const chassis = new IdleChassis();
    const { address, port, stop } = await startIpmi({ chassis });
    onTestFinished(stop);
    const usual = { machine: 'rack1', address, port, ...BMC_LOGIN, loginSource: 'row 2', env: process.env };
    return { chassis, stop, open: (settings: Partial<IpmiSettings> = {}) => new IpmiBmc({ ...usual, ...settings }) };
  }

  test('finds the cipher suite, boots once from the network, and keeps the password off the command line', async () => {
    const { chassis, open } = await setUp();
    const bin = folder();
    const logging = `#!/bin/sh\necho "$*" >>${bin}/log\nexec ${findProgram('ipmitool', process.env)} "$@"\n`;
    writeFileSync(join(bin, 'ipmitool'), logging, { mode: 0o700 });
    const bmc = open({ env: { PATH: bin } });
    await bmc.bootOnce('pxe', task);
    for (const state of ['on', 'on', 'off', 'on'] as const) await bmc.setPower(state, task);
    await bmc.shutDown(task);
    expect([chassis.starts, await bmc.power(signal)]).toEqual([[{ device: 'pxe' }, { device: 'disk' }], 'off']);
    const { stdout: log } = await run('cat', [join(bin, 'log')], { env: process.env });
    expect(log).toContain('-C 3 -U admin -E chassis bootdev pxe options=efiboot');
    expect(log).not.toContain(BMC_LOGIN.password);
  });

  test.each<[Partial<IpmiSettings>, string]>([
    [{ password: 'wrong' }, 'BMC_LOGIN_FAILED'],
    [{ username: 'nobody' }, 'BMC_LOGIN_FAILED'],
    [{ cipherSuite: 17 }, 'BMC_CIPHER_REFUSED'],
  ])('tells %o apart as %s', async (settings, code) => {
    const { open } = await setUp();
    await expect(open(settings).inspect(signal)).rejects.toMatchObject({ code });
  });

  test('names a BMC that is gone', async () => {
    const { open, stop } = await setUp();
    await stop();
    await expect(open().inspect(signal)).rejects.toMatchObject({ code: 'BMC_UNREACHABLE', transient: true });
  });
});

describe("the Redfish fake, against OpenStack's sushy", () => {
  test.each(['hpe', 'lenovo', 'dell'] as const)('boots a %s machine from an ISO', async (vendor) => {
    const chassis = new IdleChassis();
    const fake = await startRedfish({ chassis, vendor, macs: ['52:54:00:aa:00:01'] });
    onTestFinished(() => fake.stop());
    const [ca, media] = [join(folder(), 'ca.pem'), 'http://boot.example.com/installer.iso'];
    writeFileSync(ca, fake.ca);
    const script = fileURLToPath(new URL('../../bed/metal/sushy-check.py', import.meta.url));
    const url = `https://${fake.address}:${fake.port}/redfish/v1`;
    const env = { BMC_PASSWORD: BMC_LOGIN.password };
    const { stdout, stderr } = await run('/usr/bin/python3', [script, url, ca, BMC_LOGIN.username, media], { env });
    expect(stdout, stderr).toBe('On 52:54:00:AA:00:01\n');
    expect(chassis.starts).toEqual([{ device: 'cd', media }]);
  });
});
