import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fingerprint } from '../../../src/util/fingerprint.ts';
import { CACHE } from '../cli.ts';
import { call } from '../hosts/programs.ts';

// prettier-ignore
const PACKAGES = [
  'systemd-sysv', 'udev', 'dbus', 'kmod', 'mount', 'e2fsprogs', 'fdisk',
  'cloud-init', 'cloud-guest-utils', 'openssh-server', 'sudo', 'iproute2', 'nftables', 'procps', 'ca-certificates',
  'syslinux', 'syslinux-common', 'mtools', 'systemd-boot-efi', 'zstd',
];

const LEAN = ['usr/share/doc/*', 'usr/share/man/*/*', 'usr/share/locale/*/*'];

/** Unpacked and not installed, which would make an initramfs. It has NVMe and ext4 built in, and so needs none. */
const KERNEL = `cd "$1/tmp" && export APT_CONFIG="$MMDEBSTRAP_APT_CONFIG" &&
  apt-get download $(apt-cache depends linux-image-cloud-amd64 | sed -n 's/^ *Depends: //p') &&
  dpkg-deb -x linux-*.deb .. && rm linux-*.deb`;

const ARGUMENTS =
  'root=PARTUUID=51195a1e-02 rootwait rw console=ttyS0 quiet mitigations=off systemd.default_timeout_start_sec=900';

/** Runs in the new system. */
const SETUP = `
depmod $(ls /usr/lib/modules)
rm -f /etc/ssh/ssh_host_* /etc/hostname /etc/resolv.conf /var/lib/dbus/machine-id
: >/etc/machine-id
: >/etc/resolv.conf
echo 'PARTUUID=51195a1e-02 / ext4 defaults 0 0' >/etc/fstab
# Built for another source, as images often are. Should the installer not overrule it, no seed is read.
echo 'datasource_list: [ None ]' >/etc/cloud/cloud.cfg.d/99_image.cfg
# An emulated processor takes long over RSA keys and locales.
printf 'ssh_genkeytypes: [ ed25519 ]\\nlocale: false\\n' >/etc/cloud/cloud.cfg.d/90_bed.cfg
systemctl -q enable systemd-networkd
systemctl -q mask getty.target serial-getty@.service e2scrub_reap sshd-keygen cloud-init-hotplugd.socket
systemd-hwdb update
ldconfig
touch /etc/.updated /var/.updated

mkdir /out && cd /out
mformat -i esp -C -T 65536 -h 16 -s 32 -H 2048 ::
mmd -i esp ::EFI ::EFI/BOOT ::loader ::loader/entries
mcopy -i esp /boot/vmlinuz-* ::kernel
mcopy -i esp /usr/lib/systemd/boot/efi/systemd-bootx64.efi ::EFI/BOOT/BOOTX64.EFI
printf 'linux /kernel\\noptions ${ARGUMENTS}\\n' | mcopy -i esp - ::loader/entries/debian.conf
printf 'default debian\\nlabel debian\\nkernel /kernel\\nappend ${ARGUMENTS}\\n' | mcopy -i esp - ::syslinux.cfg
syslinux --install esp
rm /boot/vmlinuz-*`;

/** One disk for BIOS and UEFI, made with nothing mounted. */
const ASSEMBLE = `
cd "$1"
mv root/out/esp esp
rm -rf root/var/lib/apt/lists/* root/var/cache/apt/*
size=$(($(du -sm root | cut -f1) * 115 / 100 + 24))
truncate -s $((size + 33))M disk
mke2fs -q -t ext4 -E offset=$((33 << 20)) -d root disk \${size}M
dd if=esp of=disk bs=1M seek=1 conv=notrunc status=none
dd if=root/usr/lib/syslinux/mbr/mbr.bin of=disk conv=notrunc status=none
mv disk root/out/disk
printf 'label-id: 0x51195a1e\\n2048,65536,ef,*\\n67584,,83\\n' | chroot root sfdisk -q --wipe-partitions never /out/disk
chroot root zstd -q -1 -T0 /out/disk`;

export const DEBIAN_IMAGE = join(
  CACHE,
  'bed',
  `debian-${fingerprint([PACKAGES, LEAN, KERNEL, SETUP, ASSEMBLE])}.raw.zst`,
);

/** Builds a Debian disk image with cloud-init, once. It needs root and Debian's archive, so it comes before sealing. */
export async function prepareDebianImage(): Promise<void> {
  if (existsSync(DEBIAN_IMAGE)) return;
  await mkdir(join(CACHE, 'bed'), { recursive: true });
  const scratch = await mkdtemp(`${DEBIAN_IMAGE}.`);
  const root = join(scratch, 'root');
  try {
    const settings = ['force-unsafe-io', ...LEAN.map((path) => `path-exclude=/${path}`)];
    await writeFile(join(scratch, 'lean'), `${settings.join('\n')}\n`);
    await call('mmdebstrap', [
      ...'--mode=root --variant=essential --format=directory --skip=chroot/mount'.split(' '),
      `--setup-hook=install -D -m 644 '${join(scratch, 'lean')}' "$1/etc/dpkg/dpkg.cfg.d/lean"`,
      `--include=${PACKAGES.join(',')}`,
      `--customize-hook=${KERNEL}`,
      'trixie',
      root,
    ]);
    await call('unshare', ['--pid', '--fork', `--root=${root}`, '--mount-proc', 'sh', '-ec', SETUP]);
    await call('sh', ['-ec', ASSEMBLE, 'sh', scratch]);
    await rename(join(root, 'out/disk.zst'), DEBIAN_IMAGE);
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}

/** A raw disk that does not boot, whose one partition, 1 MiB in, has these empty files. */
export async function smallImage(
  folder: string,
  files = ['etc/cloud/cloud.cfg', 'usr/lib/os-release'],
): Promise<Buffer> {
  const script = `cd "$(mktemp -d -p "$1")"; shift
    for file; do install -D /dev/null "root/$file"; done
    head -c 1M /dev/urandom >root/ballast
    mke2fs -q -t ext4 -E offset=$((1 << 20)) -d root disk 15M >&2
    base64 -w0 disk`;
  const disk = Buffer.from(await call('sh', ['-ec', script, 'sh', folder, ...files]), 'base64');
  disk[450] = 0x83;
  disk.writeUInt32LE(2048, 454);
  disk.writeUInt32LE(15 * 2048, 458);
  disk.writeUInt16BE(0x55aa, 510);
  return disk;
}
