import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import type { ExecOptions, Host } from '../../src/host/host.ts';
import { run } from '../../src/util/process.ts';

const MOVED =
  /\/etc\/(slipway|systemd|kubernetes)|\/(run|var\/lib|opt)\/slipway|\/usr\/local\/sbin|\/proc\/(uptime|sys\/kernel\/random\/boot_id)/g;

/**
 * A machine that is a folder. Slipway's real scripts run on this computer, with the paths that they use moved into the
 * folder. Its clock since boot is a file, and its systemctl does nothing.
 */
export class FolderHost implements Host {
  readonly name: string;
  readonly root = mkdtempSync(join(tmpdir(), 'slipway-host-'));
  down = false;

  constructor(name: string, clusterId: string) {
    this.name = name;
    for (const folder of ['run', 'var/lib']) mkdirSync(join(this.root, folder), { recursive: true });
    this.write('/etc/slipway/stamps/cluster', `${clusterId}\n`);
    this.write('/usr/local/sbin/systemctl', '#!/bin/sh\n[ "$1" != is-active ] || echo active\n');
    this.boot('first', 1000);
  }

  boot(id: string, seconds: number): void {
    this.write('/proc/sys/kernel/random/boot_id', `${id}\n`);
    this.write('/proc/uptime', `${seconds}.25 0.00\n`);
  }

  write(path: string, content: string | Buffer): void {
    mkdirSync(dirname(join(this.root, path)), { recursive: true });
    writeFileSync(join(this.root, path), content, { mode: 0o700 });
  }

  read(path: string): string {
    return readFileSync(join(this.root, path), 'utf8');
  }

  async exec(command: readonly string[], { input, signal }: ExecOptions) {
    if (this.down) throw new Error(`${this.name} is down`);
    if (command.join(' ') !== 'sh -s' || typeof input !== 'string') throw new Error('Only scripts run here.');
    return run('/bin/sh', ['-s'], { env: {}, signal, input: input.replace(MOVED, (path) => this.root + path) });
  }

  dial(): never {
    throw new Error('A folder has no network.');
  }

  attach(): never {
    throw new Error('A folder has no terminal.');
  }

  remove(): void {
    rmSync(this.root, { recursive: true, force: true });
  }
}
