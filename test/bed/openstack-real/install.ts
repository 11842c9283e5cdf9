import { existsSync, readFileSync } from 'node:fs';
import { cp, mkdir, mkdtemp, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { fingerprint } from '../../../src/util/fingerprint.ts';
import { Enclosure } from '../backed/enclosure.ts';
import { CACHE } from '../cli.ts';
import { call } from '../hosts/programs.ts';

/** It has OpenStack Zed. */
const SUITE = 'bookworm';
const PACKAGES =
  `base-files base-passwd bash dash coreutils sed grep mawk hostname libc-bin util-linux findutils netbase tzdata
  python3-keystone keystone glance-api python3-placement placement-common neutron-server nova-api nova-conductor
  nova-scheduler python3-pymysql mariadb-server rabbitmq-server cinder-api octavia-api`.split(/\s+/);

const FILES = fileURLToPath(new URL('files', import.meta.url));
const HOME = join(CACHE, 'bed');
const SYSTEM = join(HOME, `openstack-${fingerprint([SUITE, PACKAGES])}`);
const DATABASES = `${SYSTEM}-${fingerprint(readFileSync(join(FILES, 'set-up.sh'), 'utf8'))}`;

/** The unpacked packages under the empty databases, as overlayfs takes them. */
export const LAYERS = `${DATABASES}:${SYSTEM}`;

export const copyFiles = (directory: string): Promise<void> => cp(FILES, join(directory, 'files'), { recursive: true });

async function unless(target: string, make: (scratch: string) => Promise<string>): Promise<void> {
  if (existsSync(target)) return;
  await mkdir(HOME, { recursive: true });
  const scratch = await mkdtemp(join(HOME, 'build-'));
  try {
    await rename(await make(scratch), target);
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}

/** Needs Debian's archive, so it comes before sealing. The packages are only unpacked: none of their scripts runs. */
export async function prepareOpenStack(): Promise<void> {
  await unless(SYSTEM, async (scratch) => {
    const options = ['--mode=root', '--variant=extract', '--format=directory', '--skip=chroot/mount'];
    await call('mmdebstrap', [...options, `--include=${PACKAGES.join()}`, SUITE, join(scratch, 'root')]);
    return join(scratch, 'root');
  });
  await unless(DATABASES, async (directory) => {
    await copyFiles(directory);
    const script = 'bash -e /mnt/bed/files/set-up.sh >&2';
    await (await Enclosure.start({ directory, layers: SYSTEM, hostname: 'cloud', ownNetwork: true, script })).stop();
    return join(directory, 'upper');
  });
}
