import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { type Build, store } from '../build.ts';
import { readBytes } from '../cache.ts';
import { DebianTree } from '../packages/debian-tree.ts';
import { mmdebstrap } from '../packages/mmdebstrap.ts';
import type { Artifact } from '../release.ts';
import { cpioOf } from './cpio.ts';
import { initrdMembers } from './initrd.ts';
import { buildIso } from './iso.ts';
import { type Installer, PACKAGES } from './recipe.ts';

export async function buildInstaller(build: Build): Promise<Installer> {
  const tree = new DebianTree(build, join(build.scratch, 'debian'));
  await build.doing("unpacking the installer's kernel and programs from Debian", () =>
    mmdebstrap(build, tree.root, PACKAGES, ['--mode=chrootless', '--variant=extract']),
  );
  return build.doing('assembling the installer', async () => {
    const stored = (path: string): Promise<Artifact> => store(build, readBytes(join(tree.root, path)));
    const [version = ''] = await readdir(join(tree.root, 'usr/lib/modules'));
    const kernel = await stored(`boot/vmlinuz-${version}`);
    // Most of it is modules, which are compressed already.
    const initrd = await store(build, cpioOf(await initrdMembers(tree, version)));
    const ipxe = { bios: await stored('usr/lib/ipxe/undionly.kpxe'), uefi: await stored('usr/lib/ipxe/snponly.efi') };
    return { kernel, initrd, ipxe, ...(await buildIso(build, tree, { kernel, initrd })) };
  });
}
