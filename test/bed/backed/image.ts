import { randomBytes } from 'node:crypto';
import { nodeImageName } from '../../../src/providers/local/node-image.ts';
import { limitFlags } from '../../../src/providers/local/run-flags.ts';
import { fingerprint } from '../../../src/util/fingerprint.ts';
import { cachedRelease } from '../cluster.ts';
import { podman } from '../hosts/programs.ts';

/** Where a VM sees the folder that it shares with the bed. */
export const SHARED = '/mnt/bed';

// The modules that are left out act on disks, the clock or package archives, which a container shares or lacks.
const CLOUD_CONFIG = {
  cloud_init_modules:
    'bootcmd write_files set_hostname update_hostname update_etc_hosts ca_certs users_groups ssh set_passwords'.split(
      ' ',
    ),
  cloud_config_modules: ['runcmd'],
  cloud_final_modules: 'write_files_deferred scripts_vendor scripts_user keys_to_console final_message'.split(' '),
  ssh_genkeytypes: ['ed25519', 'ecdsa'],
  datasource_list: ['None'],
  datasource: { NoCloud: { fs_label: null } },
  output: { all: `| tee -a /var/log/cloud-init-output.log ${SHARED}/console` },
  system_info: { network: { renderers: ['networkd'], activators: ['networkd'] } },
};

const SETUP = `export DEBIAN_FRONTEND=noninteractive
umask 022
apt-get update -q --error-on=any
apt-get install -qy --no-install-recommends cloud-init openssh-server sudo
apt-get clean
rm -rf /var/lib/apt/lists/* /etc/ssh/ssh_host_*
# Setting the login uid takes a capability that nodes lack.
sed -i '/pam_loginuid/d; /pam_motd/d' /etc/pam.d/sshd
echo '${JSON.stringify(CLOUD_CONFIG)}' >/etc/cloud/cloud.cfg.d/90_bed.cfg
mkdir -p /etc/systemd/system/cloud-init-main.service.d
printf '[Service]\\nEnvironmentFile=-${SHARED}/environment\\n' >/etc/systemd/system/cloud-init-main.service.d/bed.conf
systemctl enable systemd-networkd
systemctl mask systemd-network-generator cloud-init-hotplugd.socket
: >/etc/machine-id
rm -f /var/lib/dbus/machine-id
touch /etc/.updated /var/.updated`;

async function names(): Promise<{ base: string; guest: string }> {
  const base = nodeImageName(await cachedRelease());
  return { base, guest: `localhost/slipway-bed:guest-${fingerprint([base, SETUP])}` };
}

const exists = async (image: string): Promise<boolean> => (await podman.try(['image', 'exists', image])).exitCode === 0;

/** Adds cloud-init and sshd to the test release's node image. It needs Debian's archive, so it comes before sealing. */
export async function prepareGuestImage(): Promise<void> {
  const { base, guest } = await names();
  if (await exists(guest)) return;
  const builder = `slipway-bed-builder-${randomBytes(4).toString('hex')}`;
  try {
    const flags = [`--name=${builder}`, '--network=host', '--entrypoint=sh', ...limitFlags()];
    await podman.call(['run', ...flags, base, '-ec', SETUP]);
    await podman.call(['commit', builder, guest]);
  } finally {
    await podman.remove([builder]);
  }
}

export interface GuestDisk {
  readonly image: string;
  /** The image's folders, as overlayfs takes them. */
  readonly layers: string;
}

export async function guestDisk(): Promise<GuestDisk> {
  const { guest: image } = await names();
  if (!(await exists(image))) throw new Error('The guest image is missing. Add `backed` to the test in needs.ts.');
  const format = '--format={{.GraphDriver.Data.UpperDir}}:{{.GraphDriver.Data.LowerDir}}';
  return { image, layers: (await podman.call(['image', 'inspect', format, image])).trim() };
}
