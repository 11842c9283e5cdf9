import { createHash, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { buffer } from 'node:stream/consumers';
import { Parser } from 'tar';
import { DEFAULT_PORT, SEED_FOLDER } from '../../../src/providers/metal/boot/index.ts';
import { type Backing, NETWORK, type Seed, TESTER } from '../backed/index.ts';
import type { Chassis, Start } from './chassis.ts';

async function seedIn(tar: Buffer): Promise<Seed> {
  const files = new Map<string, Promise<Buffer>>();
  const parser = new Parser({ onReadEntry: (entry) => void files.set(entry.path, buffer(entry)) });
  const ended = once(parser, 'end');
  parser.end(tar);
  await ended;
  const read = async (name: string) => String(await files.get(`${SEED_FOLDER}/${name}`)!);
  const [userData, metaData, networkConfig] = await Promise.all([
    read('user-data'),
    read('meta-data'),
    read('network-config'),
  ]);
  return { datasource: 'NoCloud', userData, metaData, networkConfig };
}

/**
 * A server whose system is one of the bed's guests. It stands in for the firmware and the installer only: it speaks their
 * protocol to the real boot service, and boots the guest with the seed that it was given.
 */
export class ContainerServer implements Chassis {
  readonly name: string;
  readonly mac: string;
  readonly uuid = randomUUID();
  readonly starts: Start[] = [];
  /** What was done to which disk, as `install sda`. */
  readonly jobs: string[] = [];
  /** The names of its disks by their serial numbers. Change it to let the names move. */
  disks: Record<string, string>;
  seed: Seed | undefined;
  readonly #backing: Backing;
  #power: AbortController | undefined;
  #running: Promise<void> = Promise.resolve();

  constructor(backing: Backing, name: string, mac: string) {
    this.#backing = backing;
    this.name = name;
    this.mac = mac;
    this.disks = { [`SYSTEM-${name}`]: 'sda', [`DATA-${name}`]: 'sdb' };
  }

  isOn(): boolean {
    return this.#power !== undefined;
  }

  powerOn(start: Start): void {
    const { signal } = (this.#power = new AbortController());
    this.starts.push(start);
    this.#running = this.#boot(start, signal).catch((error: unknown) => {
      if (!signal.aborted) console.error(`${this.name} has stopped booting:`, error);
    });
  }

  async powerOff(): Promise<void> {
    this.#power?.abort();
    this.#power = undefined;
    await this.#running;
    await this.#backing.powerOff(this.name);
  }

  async #boot({ device, media }: Start, signal: AbortSignal): Promise<void> {
    // In place of DHCP's broadcast, it asks at each address that the test's bridge has.
    const scripts = [TESTER, NETWORK.gateway].map((address) => `http://${address}:${DEFAULT_PORT}/boot/${this.mac}`);
    const sources = { pxe: scripts, cd: media ? [media] : [], disk: [] }[device];
    const load = async (source: string) => Buffer.from(await (await fetch(source, { signal })).arrayBuffer());
    const loaded = await Promise.any(sources.map(load)).then(
      (bytes) => bytes.toString('latin1'),
      () => '',
    );
    const url = /slipway\.url=(http:\S+)/.exec(loaded)?.[1];
    if (url && !(await this.#runInstaller(url, signal))) return;
    signal.throwIfAborted();
    if (this.seed) await this.#backing.powerOn({ id: this.name, name: this.name, mac: this.mac, seed: this.seed });
  }

  /** Returns whether the machine restarts. */
  async #runInstaller(url: string, signal: AbortSignal): Promise<boolean> {
    const headers = { authorization: `Bearer ${randomUUID()}` };
    const call = async (name: string, body?: string): Promise<Buffer> => {
      const response = await fetch(`${url}/${name}`, { headers, signal, ...(body && { method: 'POST', body }) });
      if (!response.ok) throw new Error(`The boot service answered ${name} with ${response.status}.`);
      return Buffer.from(await response.arrayBuffer());
    };
    const facts = [
      ['mac', this.mac],
      ['uuid', this.uuid],
      ['firmware', 'uefi'],
      ...Object.entries(this.disks).map(([serial, name]) => ['disk', name, 2 ** 36, serial, '', 'Test', 'fixed']),
    ];
    const answer = await call('hello', facts.map((row) => row.join('\t')).join('\n'));
    const { order, disk, sha256 } = Object.fromEntries(
      String(answer)
        .split('\n')
        .map((line) => line.split('=')),
    );
    if (order !== 'install' && order !== 'wipe') return false;

    this.jobs.push(`${order} ${disk}`);
    this.seed = undefined;
    await this.#backing.destroy(this.name);
    if (order === 'install') {
      const written = createHash('sha256').update(await call('image'));
      if (written.digest('hex') !== sha256) return call('report', 'failed checksum').then(() => false);
      await call('report', 'configuring');
      this.seed = await seedIn(await call('seed'));
    } else await call('report', 'wiping');
    await call('report', 'done');
    if (order === 'wipe') this.#power = undefined;
    return order === 'install';
  }
}
