// oxlint-disable vitest/no-standalone-expect -- Tests call these functions.
import { createHash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { expect, onTestFinished } from 'vitest';
import type { Task } from '../../../src/engine/step.ts';
import { Ledger } from '../../../src/guest/ledger.ts';
import { runScript } from '../../../src/host/script.ts';
import { refuseOnErrors } from '../../../src/model/error.ts';
import type { Machine, Provider } from '../../../src/providers/provider.ts';
import { measured } from '../cluster.ts';
import { Subject, task } from '../conformance-subject.ts';
import { call } from '../hosts/programs.ts';
import { DEBIAN_IMAGE } from './qemu-image.ts';
import { OPERATOR, serveImage } from './qemu-site.ts';
import type { QemuServer } from './qemu.ts';
import { RACK_ENV } from './rack.ts';

const ADDRESS = '192.0.2.10';
export const DISK = { serial: 'SYSTEM-1', mebibytes: 2048 };

/** A group's `machine`. */
export const debianMachine = async () => ({
  image: await serveImage('debian.raw.zst', DEBIAN_IMAGE),
  imageChecksum: `sha256:${createHash('sha256')
    .update(await readFile(DEBIAN_IMAGE))
    .digest('hex')}`,
});

/** Prints what it is told, with the time, when the tests are verbose. */
export function watchedTask(minutes: number): Task {
  const started = Date.now();
  let last = '';
  const progress = (detail: string) => {
    if (process.env.SLIPWAY_TEST_VERBOSE && detail !== last)
      console.error(`${(Date.now() - started) / 1000} ${detail}`);
    last = detail;
  };
  return { ...task(minutes * 60_000), progress };
}

export interface Installed {
  readonly subject: Subject;
  readonly provider: Provider;
  readonly machine: Machine;
}

/** The provider's part of an `apply`, on one server that is off. */
export async function installDebian(server: QemuServer, bmc: object, boot: object = {}): Promise<Installed> {
  const { mac, firmware } = server.options;
  const entry = { name: 'rack1', mac, address: ADDRESS, prefixLength: 24, disk: `serial:${DISK.serial}`, bmc };
  const metal = { machines: [entry], boot: { address: OPERATOR, ...boot } };
  const spec = { provider: { metal }, controlPlane: { machine: await debianMachine() } };
  const subject = new Subject('metal', { spec, env: { ...process.env, ...RACK_ENV }, others: () => [] });
  onTestFinished(() => subject.close());
  const [provider, own, started] = [await subject.open(), watchedTask(9), Date.now()];
  refuseOnErrors(await provider.check(own.signal));
  await provider.observe(own.signal);
  await provider.prepareImage?.(own);
  expect(server.boots).toEqual([]);
  const machine = await provider.ensureMachine(subject.requests[0]!, own);
  measured(`from powered off to a login, with ${firmware}`, (Date.now() - started) / 1000);
  subject.record({ machines: [machine] });
  return { subject, provider, machine };
}

/** The machine is a Debian that cloud-init has set up from the seed, and OpenSSH sees the key that Slipway has pinned. */
export async function expectDebian({ subject, provider, machine }: Installed, firmware: string): Promise<void> {
  expect(machine).toMatchObject({ name: 'rack1', state: 'running', addresses: [ADDRESS] });
  const ledger = new Ledger({ recall: (key) => subject.memory.get(key), remember: async () => undefined });
  const pinned = ledger.guest({ name: machine.name, id: machine.identity })?.hostKey?.split(' ') ?? [];
  const scanned = await call('ssh-keyscan', ['-T', '60', '-t', 'ed25519', ADDRESS]);
  expect(scanned.trim().split(' ')).toEqual([ADDRESS, 'ssh-ed25519', pinned[1]]);

  const text = `. /etc/os-release
echo "$ID $(hostname) $([ -d /sys/firmware/efi ] && echo uefi || echo bios)"
ip -4 -o address show scope global
cat /run/cloud-init/result.json`;
  const output = await runScript(provider.host(machine), { purpose: 'describe itself', text }, task().signal);
  const [system, address, ...result] = output.split('\n');
  expect(system).toBe(`debian rack1 ${firmware}`);
  expect(address).toMatch(/inet 192\.0\.2\.10\/24 .*valid_lft forever/);
  expect(JSON.parse(result.join('')).v1).toMatchObject({ datasource: expect.stringMatching(/NoCloud/), errors: [] });
}
