import { spawn } from 'node:child_process';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { waitUntil } from '../../../src/engine/wait.ts';
import type { BootDevice } from '../../../src/providers/metal/bmc/bmc.ts';
import { within } from '../../../src/util/deadline.ts';
import { run } from '../../../src/util/process.ts';
import { BMC_LOGIN, type BmcOptions, type Chassis } from './chassis.ts';

export interface IpmiSim {
  readonly address: string;
  readonly port: number;
  stop(): Promise<void>;
}

const DEVICES: Readonly<Record<string, BootDevice>> = { pxe: 'pxe', cdrom: 'cd' };

/** Answers what ipmi_sim asks of its chassis. It forgets "only once", so the choice is used up here. */
function chassisControl(chassis: Chassis): (line: string) => Promise<string> {
  let boot = 'default';
  return async (line) => {
    const [verb, what, value = ''] = line.split(' ');
    if (verb === 'get') return what === 'power' ? `power:${Number(chassis.isOn())}` : `boot:${boot}`;
    if (what === 'boot') boot = value;
    else if (what === 'shutdown' || (what === 'power' && value === '0')) await chassis.powerOff();
    else if (what === 'power' && !chassis.isOn()) {
      const device = DEVICES[boot] ?? 'disk';
      boot = 'default';
      await chassis.powerOn({ device });
    }
    return '';
  };
}

async function freePort(address: string): Promise<number> {
  const socket = createSocket('udp4').bind(0, address);
  await once(socket, 'listening');
  const { port } = socket.address();
  await once(socket.close(), 'close');
  return port;
}

/** OpenIPMI's simulator, with a chassis behind it. It takes cipher suite 3 and not 17. */
export async function startIpmi(options: BmcOptions): Promise<IpmiSim> {
  const { chassis, address = '127.0.0.1', username = BMC_LOGIN.username, password = BMC_LOGIN.password } = options;
  const port = options.port ?? (await freePort(address));
  const control = chassisControl(chassis);
  const hooks = createServer((socket) => {
    socket.on('error', () => undefined);
    createInterface(socket).once('line', async (line) => socket.end(`${await control(line)}\n`));
  }).listen(0, '127.0.0.1');
  await once(hooks, 'listening');

  const cwd = mkdtempSync(join(tmpdir(), 'slipway-ipmi-'));
  const write = (name: string, lines: string[]) =>
    writeFileSync(join(cwd, name), `${lines.join('\n')}\n`, { mode: 0o700 });
  mkdirSync(join(cwd, 'state'));
  write('hook', [
    '#!/bin/bash',
    `exec 3<>/dev/tcp/127.0.0.1/${(hooks.address() as AddressInfo).port}`,
    'echo "$*" >&3',
    'grep . <&3 || true',
  ]);
  write('lan.conf', [
    'name "bmc"',
    'set_working_mc 0x20',
    'startlan 1',
    `addr ${address} ${port}`,
    'priv_limit admin',
    ...['callback', 'user', 'operator', 'admin'].map((level) => `allowed_auths_${level} md5`),
    `guid ${'5a'.repeat(16)}`,
    'endlan',
    `chassis_control "${join(cwd, 'hook')}"`,
    `user 2 true "${username}" "${password}" admin 10 md5`,
  ]);
  write('bmc.emu', [
    'mc_setbmc 0x20',
    'mc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02 persist_sdr',
    'sel_enable 0x20 1000 0x0a',
    'mc_enable 0x20',
  ]);
  const child = spawn('ipmi_sim', ['-c', 'lan.conf', '-f', 'bmc.emu', '-s', 'state', '-n'], { cwd, stdio: 'ignore' });
  const ended = once(child, 'exit');
  const stop = async () => {
    child.kill('SIGKILL');
    await ended;
    hooks.close();
    rmSync(cwd, { recursive: true, force: true });
  };

  const signal = within(new AbortController().signal, 30_000);
  const ask = ['-I', 'lanplus', '-C', '3', '-H', address, '-p', String(port), '-U', username, '-E', 'mc', 'info'];
  await waitUntil({ signal, progress: () => undefined }, async () => {
    if (child.exitCode !== null) throw new Error(`ipmi_sim ended with ${child.exitCode}.`);
    const { exitCode, stderr } = await run('ipmitool', ask, {
      env: { ...process.env, IPMI_PASSWORD: password },
      signal,
    });
    return exitCode === 0 ? undefined : stderr;
  }).catch(async (error: unknown) => {
    await stop();
    throw error;
  });
  return { address, port, stop };
}
