import { PACKAGES_VERSIONS } from '../../spec/versions.ts';
import { readAsset } from '../../util/assets.ts';
import { type Entry, entry } from '../cache.ts';
import type { Artifact } from '../release.ts';

/** A small Linux that writes an image to a bare-metal machine's disk, and what boots it. For amd64. */
export interface Installer {
  readonly kernel: Artifact;
  readonly initrd: Artifact;
  /** iPXE, for a network card's own PXE firmware to load. */
  readonly ipxe: { readonly bios: Artifact; readonly uefi: Artifact };
  readonly iso: Artifact;
  /** The offsets in `iso` at which `ARGUMENT_ROOM` bytes are left for the kernel's arguments. */
  readonly isoSlots: readonly number[];
}

export const ARGUMENT_ROOM = 1024;

/** Raise it when a change to the code should make cached installers be built anew. */
const REVISION = 1;

// prettier-ignore
export const PACKAGES: readonly string[] = [
  'linux-image-amd64', 'busybox-static', 'kmod', 'zstd', 'coreutils', 'util-linux', 'ipxe',
  'isolinux', 'syslinux-common', 'grub-efi-amd64-unsigned', 'xorriso', 'mtools',
];

/** By their paths in the installer. */
export const scripts = (): Record<string, string> => ({
  init: readAsset('installer/init.sh'),
  ...Object.fromEntries(
    ['network', 'lease', 'facts', 'disk'].map((name) => [`installer/${name}.sh`, readAsset(`installer/${name}.sh`)]),
  ),
});

/** An imported installer is used as it is, so the boot server must go on answering those of earlier Slipways. */
export const installerEntry = (): Entry<Installer> => ({
  ...entry<Installer>('installer-amd64', [REVISION, PACKAGES_VERSIONS.debianSuite, PACKAGES, scripts()]),
  accepts: 'imported',
});
