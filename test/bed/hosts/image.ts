import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { directoriesOf } from '../../../src/cli/directories.ts';
import { readAsset } from '../../../src/util/assets.ts';
import { fingerprint } from '../../../src/util/fingerprint.ts';
import { call, podman } from './programs.ts';

export const USER = 'ops';
export const BOOT = '/usr/local/sbin/bed-boot';

// Older than the Debian that releases are built from, so that their programs meet an older glibc.
const SUITE = 'bookworm';

interface Recipe {
  readonly name: string;
  readonly packages: string;
  readonly setup: string;
}

const HOST: Recipe = {
  name: 'host',
  packages: 'systemd,systemd-sysv,dbus,kmod,openssh-server,sudo,iproute2,nftables,procps,openssl,ca-certificates',
  setup: `${readAsset('node/image-system.sh')}
cat >${BOOT} <<'END_OF_BOOT'
${readAsset('node/boot.sh')}
END_OF_BOOT
chmod 755 ${BOOT}
rm -f /etc/ssh/ssh_host_*
# Setting the login uid takes a capability that nodes lack.
sed -i '/pam_loginuid/d' /etc/pam.d/sshd
useradd --create-home --shell /bin/bash ${USER}
echo '${USER} ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/${USER}
chmod 440 /etc/sudoers.d/${USER}`,
};

const SERVICES: Recipe = {
  name: 'services',
  packages: 'tinyproxy-bin,docker-registry,haproxy,apache2-utils',
  setup: '',
};

const tag = (recipe: Recipe): string => `${recipe.name}-${fingerprint([SUITE, recipe])}`;
const imageOf = (recipe: Recipe): string => `localhost/slipway-bed:${tag(recipe)}`;

export const HOST_IMAGE = imageOf(HOST);
export const SERVICES_IMAGE = imageOf(SERVICES);

async function build(recipe: Recipe, cache: string, archive: string): Promise<void> {
  await mkdir(cache, { recursive: true });
  const scratch = await mkdtemp(join(cache, 'build-'));
  const root = join(scratch, 'root');
  const settings = '"$1/etc/dpkg/dpkg.cfg.d"';
  try {
    await call('mmdebstrap', [
      '--mode=root',
      '--variant=minbase',
      '--format=directory',
      '--skip=chroot/mount',
      `--setup-hook=mkdir -p ${settings} && echo force-unsafe-io >${settings}/fast`,
      `--include=${recipe.packages}`,
      SUITE,
      root,
    ]);
    await writeFile(join(root, 'setup'), recipe.setup);
    await call('chroot', [root, 'sh', '-e', '/setup']);
    const left = ['setup', 'dev/*', 'etc/hostname', 'etc/resolv.conf', 'usr/share/doc/*', 'usr/share/locale/*'];
    const options = ['--numeric-owner', '--xattrs', ...left.map((path) => `--exclude=./${path}`)];
    await call('tar', ['-c', '-f', `${root}.tar`, '-C', root, ...options, '.']);
    await rename(`${root}.tar`, archive);
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}

/** Builds the bed's images unless they are there. The first call needs Debian's archive, so it comes before sealing. */
export async function prepareHostImage(): Promise<void> {
  const cache = join(directoriesOf(process.env).cache, 'bed');
  await Promise.all(
    [HOST, SERVICES].map(async (recipe) => {
      if ((await podman.try(['image', 'exists', imageOf(recipe)])).exitCode === 0) return;
      const archive = join(cache, `${tag(recipe)}.tar`);
      if (!existsSync(archive)) await build(recipe, cache, archive);
      await podman.call(['import', archive, imageOf(recipe)]);
    }),
  );
}
