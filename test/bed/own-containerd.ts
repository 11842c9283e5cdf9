import { dirname } from 'node:path';
import { cachedRelease } from './cluster.ts';
import type { HostBed } from './hosts.ts';
import { podman } from './seal.ts';

/** Gives a host a running containerd of its own in /usr, configured as Docker's package leaves it: with no CRI. */
export async function installOwnContainerd(bed: HostBed, name: string): Promise<void> {
  for (const file of (await cachedRelease()).files.filter(({ part }) => part === 'runtime')) {
    const target = file.target.replace('/usr/local/', '/usr/');
    await bed.on(name, `mkdir -p ${dirname(target)}`);
    podman('cp', file.path, `${bed.host(name).container}:${target}`);
    await bed.on(name, `chmod 755 ${target}`);
  }
  await bed.on(
    name,
    `mkdir -p /etc/containerd
    printf 'version = 2\\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\\n' >/etc/containerd/config.toml
    printf '[Service]\\nType=notify\\nExecStart=/usr/bin/containerd\\nKillMode=process\\nDelegate=yes\\n[Install]\\nWantedBy=multi-user.target\\n' >/lib/systemd/system/containerd.service
    systemctl enable --now containerd`,
  );
}
