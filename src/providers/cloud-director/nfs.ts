import type { ProviderContext } from '../provider.ts';
import type { MachineSpec } from './blueprint.ts';
import { settingsOf } from './settings.ts';

export const NFS_GROUP = 'nfs';

export const nfsNames = (context: Pick<ProviderContext, 'cluster'>): string[] =>
  Array.from(
    { length: settingsOf(context).nfs?.count ?? 0 },
    (_, index) => `${context.cluster.metadata.name}-nfsd-${index + 1}`,
  );

export const isNfsName = ({ cluster }: ProviderContext, name: string): boolean =>
  name.replace(/-nfsd-\d+$/, '') === cluster.metadata.name;

/** The control planes' image and first network, but an address from Cloud Director or DHCP. */
export function nfsMachine(context: ProviderContext): MachineSpec {
  const { image, imageChecksum, catalog, networks } = context.cluster.spec.controlPlane.machine;
  const [{ name, nameservers } = {}] = networks ?? [];
  return {
    mounts: [],
    ports: [],
    image,
    imageChecksum,
    catalog,
    networks: [{ name, nameservers }],
    ...settingsOf(context).nfs?.machine,
  };
}

const install = (program: string, debian: string): string => `if ! command -v ${program} >/dev/null; then
  if command -v apt-get >/dev/null; then
    apt-get -o DPkg::Lock::Timeout=300 update -qq
    DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -qq ${debian}
  else
    dnf install -qy nfs-utils
  fi
fi`;

/** As in CSE, what is exported and to whom is left to the administrator. */
export const NFS_SERVER_SCRIPT = `${install('exportfs', 'nfs-kernel-server')}
mkdir -p /export
systemctl enable --now nfs-server.service`;

/** The kubelet mounts an NFS volume with the machine's own helper. */
export const NFS_CLIENT_SCRIPT = install('mount.nfs', 'nfs-common');
