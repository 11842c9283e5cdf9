import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, expect } from 'vitest';
import type { Host } from '../../../src/host/host.ts';
import { quote } from '../../../src/host/quote.ts';
import { SshHosts, type SshOptions } from '../../../src/host/ssh/hosts.ts';
import { readCredential } from '../../../src/operations/secrets.ts';
import type { HostEntry } from '../../../src/spec/schema.ts';
import { type HostBed, prepareHostImage, startHosts } from '../../bed/hosts.ts';

export const signal = new AbortController().signal;
export const task = { signal, progress: () => undefined };
export const PATIENT = { timeout: 90_000, interval: 300 };
export const PASSWORD = `it's a "pass" $word`;
export const cleanups: (() => unknown)[] = [];
let directory: string;
export let bed: HostBed;
export const pins: Record<string, string> = {};

export const file = (name: string, content?: string): string => {
  const path = join(directory, name);
  mkdirSync(join(path, '..'), { recursive: true });
  if (content !== undefined) writeFileSync(path, content, { mode: 0o600 });
  return path;
};

export function context(variables: Record<string, string> = {}): Omit<SshOptions, 'settings'> {
  const env = { HOME: file('nobody'), PASSWORD, WRONG: 'wrong', ...variables };
  return {
    env,
    recall: (key) => pins[key],
    remember: async (key, value) => void (pins[key] = value),
    secret: (reference) => readCredential(reference, env),
  };
}

export function open(settings: SshOptions['settings'] = {}, env?: Record<string, string>): SshHosts {
  const hosts = new SshHosts({ ...context(env), settings: { user: bed.user, keyFile: bed.keyFile, ...settings } });
  cleanups.push(() => hosts.close());
  return hosts;
}

export const address = (name: string): string => bed.host(name).address;
/** The jump host is the one that can be reached directly. */
export const near = (
  entry: Partial<HostEntry> = {},
  settings?: SshOptions['settings'],
  env?: Record<string, string>,
): Host => open(settings, env).host('near', { address: address('jump'), ...entry });
export const far = (name: string): Host =>
  open({ jump: [{ address: address('jump') }] }).host(name, { address: address(name) });
export const uid = async (host: Host): Promise<string> => (await host.exec(['id', '-u'], { signal })).stdout;
export const expectFailure = (host: Host, code: string, ...parts: string[]): Promise<void> =>
  uid(host).then(
    () => expect.unreachable(`${code} was expected`),
    (error: Error) => {
      expect(error, error.message).toMatchObject({ code });
      for (const part of parts) expect(error.message).toContain(part);
    },
  );

export const addUser = (name: string, sudoers: string, shell = '/bin/bash'): Promise<string> =>
  bed.on(
    'jump',
    `useradd -m -s ${shell} ${name}; cp -r /home/ops/.ssh /home/${name}/; chown -R ${name} /home/${name}
    echo ${quote(`${name}:${PASSWORD}`)} | chpasswd; echo ${quote(sudoers)} >/etc/sudoers.d/${name}`,
  );

export const forgetPins = () => Object.keys(pins).forEach((name) => delete pins[name]);

/** A second sshd on the jump host. */
export const sshd = (port: number, ...options: string[]): Promise<string> =>
  bed.on(
    'jump',
    `/usr/sbin/sshd -p ${port} -o PidFile=none ${options.map((option) => `-o ${quote(option)}`).join(' ')}
    until ss -Hltn sport ${port} | grep -q .; do sleep 0.05; done`,
  );

/** The hosts a and b behind a jump host, for the tests of one file. */
export function useJumpBed(): void {
  beforeAll(async () => {
    directory = mkdtempSync(join(tmpdir(), 'slipway-ssh-'));
    await prepareHostImage();
    bed = await startHosts({ names: ['a', 'b'], jump: true, ipv6: true, subnets: 2, directory });
  });
  afterEach(async () => {
    forgetPins();
    for (const cleanup of cleanups.splice(0)) await cleanup();
  });
  afterAll(async () => {
    await bed?.stop();
    rmSync(directory, { recursive: true, force: true });
  });
}
