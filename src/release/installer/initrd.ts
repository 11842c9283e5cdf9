import { readdir, readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { Member } from '../oci/tar.ts';
import type { DebianTree } from '../packages/debian-tree.ts';
import { scripts } from './recipe.ts';

const PROGRAMS = ['usr/bin/kmod', 'usr/bin/zstd', 'usr/bin/sha256sum', 'usr/sbin/blkid', 'usr/sbin/blkdiscard'];

// prettier-ignore
const WANTED = new RegExp(`^kernel/(${[
  'drivers/net/(ethernet/|phy/|hyperv/|vmxnet3/|virtio_net)', 'net/8021q/',
  'drivers/(ata/|scsi/|message/fusion/|nvme/host/nvme\\.|block/virtio_blk|virtio/virtio_pci|pci/controller/vmd)',
  'fs/(ext4|xfs|btrfs)/', '(crypto|arch/x86/crypto)/(crc32c|xxhash|blake2b)',
].join('|')})`);

/** Without drivers for Fibre Channel, iSCSI and USB, the installer cannot see disks that are not the machine's own. */
const UNWANTED =
  /\/scsi\/(lpfc|qla|bfa|fnic|snic|bnx2|qed|cxgb|csiostor|be2iscsi|elx|fcoe|libfc|iscsi|scsi_debug|sr_mod|st\.)/;

/** Removes all other modules from the tree, so that the index which is made last names only these. */
async function moduleMembers(tree: DebianTree, version: string): Promise<Member[]> {
  const folder = `usr/lib/modules/${version}`;
  const index = (): Promise<string> => tree.run('usr/sbin/depmod', ['-b', join(tree.root, 'usr'), version]);
  await index();
  const rows = (await readFile(join(tree.root, folder, 'modules.dep'), 'utf8'))
    .split('\n')
    .filter(Boolean)
    .map((line) => line.split(/:? /).map((path) => path.replace(/:$/, '')));
  const kept = new Set(rows.filter(([path = '']) => WANTED.test(path) && !UNWANTED.test(path)).flat());
  for (const [path = ''] of rows) if (!kept.has(path)) await rm(join(tree.root, folder, path));
  await index();
  const indexes = (await readdir(join(tree.root, folder))).filter((name) => /^modules\..*\.bin$/.test(name));
  return tree.members(
    [...kept, ...indexes, 'modules.softdep'].map((path) => join(folder, path)),
    0o644,
  );
}

/** The installer's whole file system. */
export async function initrdMembers(tree: DebianTree, version: string): Promise<Member[]> {
  const { loader, loaderFolder } = tree.platform;
  const libraries = new Set([loader, ...(await tree.librariesOf(PROGRAMS))]);
  return [
    ...Object.entries(scripts()).map(([path, text]) => ({ path, text })),
    { path: 'bin/busybox', file: join(tree.root, 'usr/bin/busybox') },
    ...tree.members([...PROGRAMS, ...[...libraries].map((name) => tree.library(name))]),
    { path: 'usr/sbin/modprobe', link: '../bin/kmod' },
    { path: `${loaderFolder}/${loader}`, link: `/${tree.library(loader)}` },
    ...['lib', 'lib64'].map((path) => ({ path, link: `usr/${path}` })),
    ...['dev', 'proc', 'sys', 'run', 'mnt'].map((path) => ({ path, directory: true as const })),
    ...(await moduleMembers(tree, version)),
  ];
}
