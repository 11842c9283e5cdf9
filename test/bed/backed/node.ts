import { copyFile, mkdir, rm, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { BOOT } from '../../../src/providers/local/node-image.ts';
import { nodeFlags } from '../../../src/providers/local/run-flags.ts';
import { cachedRelease } from '../cluster.ts';
import { bedLabels } from '../hosts.ts';
import { podman } from '../hosts/programs.ts';
import type { Placed } from './bed.ts';
import { SHARED } from './image.ts';
import { seedFiles } from './seed.ts';
import { type Surroundings, WiredMachine, withoutRelease } from './wired.ts';

const OTHER_VERSION = '1.33.4';

const DEAF = `touch /etc/cloud/cloud-init.disabled
printf '[Match]\\nName=eth0\\n[Network]\\nDHCP=ipv4\\n' >/etc/systemd/network/eth0.network
ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key`;

const RPCTOOL = `#!/bin/sh
[ "$1" = "info-get guestinfo.ovfEnv" ] && exec cat ${SHARED}/ovf-env.xml`;

const bootScript = ({ seed, image = 'preloaded' }: Placed, gateway: string): string => `umount /etc/hostname
if [ ! -e /var/lib/cloud/seed ]; then
  mkdir -p /var/lib/cloud
  ln -s ${SHARED}/seed /var/lib/cloud/seed
  echo localhost >/etc/hostname
  printf '127.0.0.1 localhost\\n::1 localhost\\n' >/etc/hosts
  echo 'nameserver ${gateway}' >/etc/resolv.conf
  ${image === 'preloaded' ? '' : withoutRelease}
  ${image === 'other-kubernetes' ? `install ${SHARED}/kube* /usr/bin/` : ''}
  ${image === 'ignores-user-data' ? DEAF : ''}
  ${seed.datasource === 'OVF' ? `echo '${RPCTOOL}' | install /dev/stdin /usr/bin/vmware-rpctool` : ''}
fi
echo 'datasource_list: [ ${seed.datasource} ]' >/etc/cloud/cloud.cfg.d/99_datasource.cfg
[ ! -d /proc/sys/net/ipv6 ] || echo 0 | tee /proc/sys/net/ipv6/conf/*/accept_dad >/dev/null
until [ -e /sys/class/net/eth0 ]; do sleep 0.05; done
exec ${BOOT}`;

/** A container with systemd, in which the real cloud-init reads the seed. */
export class NodeMachine extends WiredMachine {
  readonly #container: string;
  #made = false;

  constructor(surroundings: Surroundings) {
    super(surroundings);
    this.#container = `slipway-bed-${basename(this.shared)}-${process.pid}`;
  }

  protected async boot(vm: Placed): Promise<number> {
    const files = { ...seedFiles(vm), boot: bootScript(vm, this.networkOf(vm.address).gateway) };
    await mkdir(join(this.shared, 'seed'), { recursive: true });
    for (const [path, content] of Object.entries(files)) {
      await mkdir(dirname(join(this.shared, path)), { recursive: true });
      await (content === undefined
        ? rm(join(this.shared, path), { force: true })
        : writeFile(join(this.shared, path), content));
    }
    if (vm.image === 'other-kubernetes') {
      for (const { path, target } of (await cachedRelease(OTHER_VERSION)).files) {
        if (basename(target).startsWith('kube')) await copyFile(path, join(this.shared, basename(target)));
      }
    }
    await this.wiring.lease(vm.mac, vm.image === 'no-lease' ? undefined : vm.address);
    const flags = [
      ...`--detach --pull=never --network=none --no-hosts --hostname=localhost --volume=/var --entrypoint=sh`.split(
        ' ',
      ),
      `--name=${this.#container}`,
      `--volume=${this.shared}:${SHARED}`,
      ...bedLabels(this.shared),
      ...nodeFlags(podman),
    ];
    const made = this.#made;
    this.#made = true;
    await podman.call(made ? ['start', this.#container] : ['run', ...flags, this.disk.image, '-e', `${SHARED}/boot`]);
    const pid = Number(await podman.call(['container', 'inspect', '--format={{.State.Pid}}', this.#container]));
    if (pid === 0) throw new Error(`${vm.name} did not start: ${(await podman.try(['logs', this.#container])).stderr}`);
    await this.wiring.plug(pid, vm.mac, vm.address);
    return pid;
  }

  protected async halt(): Promise<void> {
    await podman.call(['stop', '--time=0', this.#container]);
  }

  protected async discard(): Promise<void> {
    await podman.remove([this.#container]);
  }

  async run(script: string): Promise<string> {
    const { exitCode, stdout, stderr } = await podman.try(['exec', this.#container, 'bash', '-ec', script]);
    if (exitCode !== 0) throw new Error(`A script exited with ${exitCode}: ${stderr || stdout}`);
    return stdout;
  }
}
