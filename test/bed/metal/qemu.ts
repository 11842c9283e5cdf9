import { type ChildProcess, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { appendFileSync, copyFileSync, mkdtempSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { BootDevice } from '../../../src/providers/metal/bmc/bmc.ts';
import { call } from '../hosts/programs.ts';
import { assertSealed } from '../seal.ts';
import type { Chassis, Start } from './chassis.ts';
import { startTrunk, trunkFlags } from './qemu-trunk.ts';

export interface QemuOptions {
  readonly bridge: string;
  readonly firmware: 'bios' | 'uefi';
  readonly mac: string;
  /** Blank at first. NVMe unless said otherwise. */
  readonly disks: readonly { readonly serial: string; readonly mebibytes: number; readonly sata?: boolean }[];
  readonly memoryMiB?: number;
  /** Its switch port carries the bridge's network under this tag, and nothing untagged. */
  readonly vlan?: number;
  /** What it boots from when it restarts by itself. By default the disk; `none` leaves it off. */
  readonly restartsFrom?: BootDevice | 'none';
}

let taps = 0;

/** As a BMC does it: piece by piece. */
async function readMedia(url: string, file: string): Promise<void> {
  const size = Number((await fetch(url, { method: 'HEAD' })).headers.get('content-length'));
  const piece = 3_000_001;
  writeFileSync(file, '');
  for (let at = 0; at < size; at += piece) {
    const response = await fetch(url, { headers: { range: `bytes=${at}-${at + piece - 1}` } });
    if (response.status !== 206) throw new Error(`The ISO's server answered ${response.status}.`);
    appendFileSync(file, Buffer.from(await response.arrayBuffer()));
  }
}

/** An emulated server on a bridge of the test's own namespace. */
export class QemuServer implements Chassis {
  readonly uuid = randomUUID();
  readonly options: QemuOptions;
  /** What each start, and each restart, tried first. */
  readonly boots: BootDevice[] = [];
  readonly #folder = mkdtempSync(join(tmpdir(), 'slipway-qemu-'));
  readonly #tap = `qemu${taps++}`;
  #qemu: ChildProcess | undefined;
  #stopTrunk: (() => void) | undefined;

  private constructor(options: QemuOptions) {
    this.options = options;
  }

  static async rack(options: QemuOptions): Promise<QemuServer> {
    assertSealed();
    const server = new QemuServer(options);
    await call('ip', ['tuntap', 'add', server.#tap, 'mode', 'tap']);
    await call('ip', ['link', 'set', server.#tap, 'master', options.bridge, 'up']);
    for (const { serial, mebibytes } of options.disks) {
      writeFileSync(server.disk(serial), '');
      truncateSync(server.disk(serial), mebibytes * 2 ** 20);
    }
    writeFileSync(server.#path('console'), '');
    if (options.firmware === 'uefi') copyFileSync('/usr/share/OVMF/OVMF_VARS_4M.fd', server.#path('variables'));
    if (options.vlan) server.#stopTrunk = startTrunk(server.#folder, options.vlan);
    return server;
  }

  #path(name: string): string {
    return join(this.#folder, name);
  }

  /** The file that holds a disk. */
  disk(serial: string): string {
    return this.#path(`disk-${serial}`);
  }

  /** The serial line of all its starts, and what QEMU has complained of. */
  get console(): string {
    // oxlint-disable-next-line no-control-regex
    return readFileSync(this.#path('console'), 'latin1').replace(/\x1b\[?[\d;=?]*[a-zA-Z]|\r/g, '');
  }

  #flags(device: BootDevice): string[] {
    const { firmware, mac, disks, vlan, memoryMiB = 768 } = this.options;
    const isUefi = firmware === 'uefi';
    // Without the card's own ROM, which is iPXE already, OVMF boots by its plain PXE client as a server does.
    const card = `virtio-net-pci,netdev=net,mac=${mac}${isUefi ? ',romfile=' : ''}${device === 'pxe' ? ',bootindex=0' : ''}`;
    return [
      `-accel tcg -M q35,graphics=off -cpu qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt -m ${memoryMiB} -uuid ${this.uuid}`,
      '-nodefaults -display none -no-reboot -qmp stdio -device virtio-rng-pci',
      `-chardev file,id=console,append=on,path=${this.#path('console')} -serial chardev:console`,
      `-netdev tap,id=${vlan ? 'tap' : 'net'},ifname=${this.#tap},script=no,downscript=no`,
      ...(vlan ? trunkFlags(this.#folder, 'net', 'tap') : []),
      `-device ${card}`,
      ...disks.flatMap(({ serial, sata }, index) => [
        `-drive if=none,id=disk${index},format=raw,cache=unsafe,file=${this.disk(serial)}`,
        `-device ${sata ? `ide-hd,bus=ide.${index}` : 'nvme'},drive=disk${index},serial=${serial},bootindex=${index + 1}`,
      ]),
      ...(device === 'cd'
        ? [
            `-drive if=none,id=cd,media=cdrom,format=raw,file=${this.#path('iso')} -device ide-cd,bus=ide.5,drive=cd,bootindex=0`,
          ]
        : []),
      ...(isUefi
        ? [
            '-drive if=pflash,format=raw,readonly=on,file=/usr/share/OVMF/OVMF_CODE_4M.fd',
            `-drive if=pflash,format=raw,file=${this.#path('variables')}`,
          ]
        : []),
    ].flatMap((words) => words.split(' '));
  }

  #start(device: BootDevice): void {
    this.boots.push(device);
    const qemu = (this.#qemu = spawn('setpriv', ['--pdeathsig=KILL', 'qemu-system-x86_64', ...this.#flags(device)]));
    let events = '';
    qemu.stdin.on('error', () => undefined).write('{"execute":"qmp_capabilities"}\n');
    qemu.stdout.on('data', (text) => (events += text));
    qemu.stderr.on('data', (text) => appendFileSync(this.#path('console'), text));
    qemu.on('close', () => {
      if (this.#qemu !== qemu) return;
      this.#qemu = undefined;
      const { restartsFrom = 'disk' } = this.options;
      if (events.includes('guest-reset') && restartsFrom !== 'none') this.#start(restartsFrom);
    });
  }

  isOn(): boolean {
    return this.#qemu !== undefined;
  }

  async powerOn({ device, media }: Start): Promise<void> {
    if (device === 'cd' && media) await readMedia(media, this.#path('iso'));
    if (!this.isOn()) this.#start(device === 'cd' && !media ? 'disk' : device);
  }

  async powerOff(): Promise<void> {
    const qemu = this.#qemu;
    this.#qemu = undefined;
    if (qemu?.kill('SIGKILL')) await once(qemu, 'close');
  }

  async remove(): Promise<void> {
    await this.powerOff();
    this.#stopTrunk?.();
    await call('ip', ['link', 'delete', this.#tap]);
    rmSync(this.#folder, { recursive: true });
  }
}
