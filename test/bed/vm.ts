import { type ChildProcessWithoutNullStreams, execFile, spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { homedir, tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { promisify } from 'node:util';
import type { ExecOptions, Host } from '../../src/host/host.ts';
import { quoteAll } from '../../src/host/quote.ts';
import type { Output } from '../../src/util/process.ts';

const run = promisify(execFile);

const PACKAGES = 'linux-image-cloud-amd64 systemd-sysv udev dbus kmod iproute2 nftables procps firewalld ufw';

/** Takes one command a line, and answers with its exit code and output. The machine needs no network for it. */
const SHELL = `#!/bin/sh
until [ -e /dev/virtio-ports/shell ]; do sleep 0.2; done
exec <>/dev/virtio-ports/shell >&0
echo ready
while read -r command input; do
  echo "$input" | base64 -d | sh -c "$(echo "$command" | base64 -d)" >/run/out 2>/run/err
  echo "$?,$(base64 -w0 /run/out),$(base64 -w0 /run/err)"
done
`;

const CUSTOMIZE = `set -eu
cd "$1"
install -m 755 "$2" usr/local/sbin/test-shell
printf '[Unit]\\nAfter=multi-user.target\\n[Service]\\nExecStart=/usr/local/sbin/test-shell\\n[Install]\\nWantedBy=multi-user.target\\n' \\
  >etc/systemd/system/test-shell.service
systemctl --root=. -q enable test-shell
systemctl --root=. -q disable firewalld
systemctl --root=. -q mask getty.target serial-getty@.service apt-daily.timer apt-daily-upgrade.timer e2scrub_reap
echo '/dev/vda / ext4 defaults 0 0' >etc/fstab
echo vm >etc/hostname
: >etc/resolv.conf
cp boot/vmlinuz-* ../kernel
cp boot/initrd.img-* ../initrd
mke2fs -q -t ext4 -d . ../disk 2G`;

const FOLDER = join(
  process.env['SLIPWAY_CACHE'] ?? join(homedir(), '.cache', 'slipway'),
  'test-bed',
  `vm-${createHash('sha256').update([PACKAGES, SHELL, CUSTOMIZE].join()).digest('hex').slice(0, 12)}`,
);

/** Builds the disk of a Debian machine, once. It needs root and the Debian archive, so call it before sealing. */
export async function prepareVm(): Promise<void> {
  if (existsSync(FOLDER)) return;
  await mkdir(join(FOLDER, '..'), { recursive: true });
  const draft = await mkdtemp(`${FOLDER}.`);
  try {
    const root = join(draft, 'root');
    const options = ['--mode=root', '--variant=essential', '--skip=chroot/mount', '--dpkgopt=force-unsafe-io'];
    await run('mmdebstrap', [...options, `--include=${PACKAGES}`, 'bookworm', root], { maxBuffer: 2 ** 26 });
    await writeFile(join(draft, 'shell'), SHELL);
    await run('sh', ['-c', CUSTOMIZE, 'sh', root, join(draft, 'shell')]);
    await rm(root, { recursive: true });
    await rename(draft, FOLDER);
  } finally {
    await rm(draft, { recursive: true, force: true });
  }
}

/** An emulated machine with a kernel of its own and a network card that leads nowhere. Its writes end with it. */
export class Vm implements Host {
  readonly name: string = 'vm';
  readonly #qemu: ChildProcessWithoutNullStreams;
  readonly #lines: AsyncIterator<string>;
  readonly #scratch: string;
  #errors = '';

  private constructor(scratch: string) {
    this.#scratch = scratch;
    const flags = `-accel tcg -m 768 -nodefaults -display none -device virtio-rng-pci
      -netdev hubport,id=nowhere,hubid=0 -device virtio-net-pci,netdev=nowhere,romfile=
      -chardev stdio,id=shell,signal=off -device virtio-serial-pci -device virtserialport,chardev=shell,name=shell`;
    this.#qemu = spawn('nice', [
      ...`-n 19 qemu-system-x86_64 ${flags}`.split(/\s+/),
      ...Object.entries({
        '-kernel': join(FOLDER, 'kernel'),
        '-initrd': join(FOLDER, 'initrd'),
        '-append': 'root=/dev/vda rw console=ttyS0 net.ifnames=0 mitigations=off systemd.default_timeout_start_sec=900',
        '-drive': `file=${join(FOLDER, 'disk')},format=raw,if=virtio,snapshot=on`,
        '-serial': `file:${join(scratch, 'console')}`,
      }).flat(),
    ]);
    this.#qemu.stderr.on('data', (chunk: Buffer) => (this.#errors += chunk.toString()));
    this.#lines = createInterface({ input: this.#qemu.stdout })[Symbol.asyncIterator]();
  }

  static async start(): Promise<Vm> {
    if (!existsSync(FOLDER)) throw new Error('Call prepareVm() first, where the Debian archive is in reach.');
    const vm = new Vm(await mkdtemp(join(tmpdir(), 'slipway-vm-')));
    await vm.#line();
    return vm;
  }

  async #line(): Promise<string> {
    const next = await this.#lines.next();
    if (!next.done) return next.value;
    const log = await readFile(join(this.#scratch, 'console'), 'utf8').catch(() => '');
    throw new Error(`QEMU ended: ${this.#errors}\n${log.slice(-2000)}`);
  }

  async exec(command: readonly string[], { input = '' }: Partial<ExecOptions> = {}): Promise<Output> {
    if (typeof input !== 'string') throw new TypeError('This machine takes no streams.');
    this.#qemu.stdin.write(
      `${[quoteAll(command), input].map((text) => Buffer.from(text).toString('base64')).join(' ')}\n`,
    );
    const [code, ...parts] = (await this.#line()).split(',');
    const [stdout = '', stderr = ''] = parts.map((part) => Buffer.from(part, 'base64').toString());
    return { exitCode: Number(code), stdout, stderr };
  }

  async reboot(): Promise<void> {
    this.#qemu.stdin.write(`${Buffer.from('systemctl reboot; sleep 1000').toString('base64')}\n`);
    while ((await this.#line()) !== 'ready');
  }

  dial(): never {
    throw new TypeError('This machine has no network.');
  }

  attach(): never {
    throw new TypeError('This machine has no terminal.');
  }

  async stop(): Promise<void> {
    if (this.#qemu.kill('SIGKILL')) await once(this.#qemu, 'close');
    await rm(this.#scratch, { recursive: true, force: true });
  }
}
