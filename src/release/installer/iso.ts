import { copyFile, mkdir, readFile, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { type Build, store } from '../build.ts';
import type { DebianTree } from '../packages/debian-tree.ts';
import { ARGUMENT_ROOM, type Installer } from './recipe.ts';

const SLOT = 'slipway.slot='.padEnd(ARGUMENT_ROOM, 'x');

const TEXTS = {
  'isolinux/isolinux.cfg': `default installer\nlabel installer\nkernel /kernel\ninitrd /initrd\nappend ${SLOT}\n`,
  'boot/grub/grub.cfg': `linux /kernel ${SLOT}\ninitrd /initrd\nboot\n`,
  // Debian's GRUB for CDs finds its drive by this file.
  '.disk/info': 'Slipway installer\n',
};

/** One ISO for all machines, for BIOS and UEFI. A machine's own arguments are put in as it is served. */
export async function buildIso(
  build: Build,
  tree: DebianTree,
  { kernel, initrd }: Pick<Installer, 'kernel' | 'initrd'>,
): Promise<Pick<Installer, 'iso' | 'isoSlots'>> {
  const [root, file] = [join(build.scratch, 'iso'), join(build.scratch, 'installer.iso')];
  const placed = async (path: string): Promise<string> => {
    await mkdir(dirname(join(root, path)), { recursive: true });
    return join(root, path);
  };
  const copies = {
    kernel: kernel.path,
    initrd: initrd.path,
    'isolinux/isolinux.bin': join(tree.root, 'usr/lib/ISOLINUX/isolinux.bin'),
    'isolinux/ldlinux.c32': join(tree.root, 'usr/lib/syslinux/modules/bios/ldlinux.c32'),
  };
  for (const [path, source] of Object.entries(copies)) await copyFile(source, await placed(path));
  for (const [path, text] of Object.entries(TEXTS)) await writeFile(await placed(path), text);

  const fat = ['-i', join(root, 'efi.img')];
  const grub = join(tree.root, 'usr/lib/grub/x86_64-efi/monolithic/gcdx64.efi');
  await tree.run('usr/bin/mformat', [...fat, '-C', '-T', '16384', '-h', '2', '-s', '32', '::']);
  await tree.run('usr/bin/mmd', [...fat, '::EFI', '::EFI/BOOT']);
  await tree.run('usr/bin/mcopy', [...fat, grub, '::EFI/BOOT/BOOTX64.EFI']);
  const bios = '-b isolinux/isolinux.bin -c isolinux/boot.cat -no-emul-boot -boot-load-size 4 -boot-info-table';
  const options = `-no_rc -as mkisofs -quiet -r -V SLIPWAY ${bios} -eltorito-alt-boot -e efi.img -no-emul-boot`;
  await tree.run('usr/bin/xorriso', [...options.split(' '), '-o', file, root]);

  const bytes = await readFile(file);
  const isoSlots = [bytes.indexOf(SLOT), bytes.lastIndexOf(SLOT)];
  return { iso: await store(build, [bytes]), isoSlots };
}
