import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { quote, quoteAll } from '../../../src/host/quote.ts';
import { call } from '../hosts/programs.ts';
import { prefixOf } from './addresses.ts';
import type { Placed } from './bed.ts';
import { cloudConfigScript } from './cloud-config.ts';
import { SHARED } from './image.ts';
import { readSeed, staticAddress } from './seed.ts';
import { WiredMachine, withoutRelease } from './wired.ts';

const CAPABILITIES = 'chown dac_override fowner fsetid kill setgid setuid net_bind_service sys_chroot audit_write';
const CONFINE = [
  ...'env -i PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin HOME=/root setpriv'.split(' '),
  `--bounding-set=-all,+${CAPABILITIES.replaceAll(' ', ',+')}`,
];

/** Stand-ins for the two programs that do not run here. Each refuses all but what a first login asks of it. */
const STAND_INS = `install /dev/stdin /usr/bin/systemctl <<'END'
#!/bin/sh
case "$*" in *reload*ssh* | *restart*ssh* | *kill*ssh*) exec kill -HUP "$(cat /run/sshd.pid)" ;; esac
echo 'A light VM has no systemd.' >&2; exit 1
END
install /dev/stdin /usr/bin/cloud-init <<'END'
#!/bin/sh
case "$1" in
  status) echo 'status: done' ;;
  -v | --version) dpkg-query -Wf '/usr/bin/cloud-init \${Version}\\n' cloud-init ;;
  *) echo 'A light VM has no cloud-init.' >&2; exit 1 ;;
esac
END`;

/** Debian's sshd on a copy-on-write view of the guest image. It ends when this process does. */
export class LightMachine extends WiredMachine {
  #child: ChildProcess | undefined;
  readonly #root = join(this.shared, 'root');

  protected async boot(vm: Placed): Promise<number> {
    const deaf = vm.image === 'ignores-user-data';
    const { userData, hostname, network } = deaf ? { userData: '' } : readSeed(vm);
    const config = cloudConfigScript(userData, hostname);
    const result = JSON.stringify({ v1: { datasource: `DataSource${vm.seed.datasource}`, errors: [] } });
    const inside = `if [ ! -s /etc/machine-id ]; then
${STAND_INS}
${(vm.image ?? 'preloaded') === 'preloaded' ? '' : withoutRelease}
tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id
echo "127.0.0.1 localhost $(uname -n)" >/etc/hosts
{\n${config.script}\n} >>${SHARED}/console 2>&1 </dev/null
fi
mkdir -p /run/sshd /run/cloud-init
${deaf ? '' : `echo ${quote(result)} >/run/cloud-init/result.json`}
/usr/sbin/sshd
echo up
read -r never`;
    await writeFile(join(this.shared, 'boot'), inside);
    const outside = `cd ${quote(this.shared)}
mkdir -p root upper work
mount -t overlay -o lowerdir=${this.disk.layers},upperdir=upper,workdir=work overlay root
mount -t proc -o ro proc root/proc
for each in dev run; do mount -t tmpfs -o mode=755 tmpfs root/$each; done
for each in null zero random urandom; do : >root/dev/$each; mount --bind /dev/$each root/dev/$each; done
ln -s /proc/self/fd root/dev/fd; ln -s fd/0 root/dev/stdin; ln -s fd/1 root/dev/stdout; ln -s fd/2 root/dev/stderr
mkdir -p root${SHARED}; mount --bind . root${SHARED}
hostname ${quote(config.hostname)}
exec chroot root ${quoteAll(CONFINE)} sh -e ${SHARED}/boot`;
    const namespaces = '--pdeathsig=KILL unshare --net --mount --uts --ipc --pid --fork --kill-child'.split(' ');
    const child = (this.#child = spawn('setpriv', [...namespaces, 'sh', '-ec', outside]));
    let said = '';
    child.stderr.on('data', (text) => (said += text));
    await new Promise((resolve, reject) => {
      child.stdout.once('data', resolve);
      child.on('error', reject).on('close', () => reject(new Error(`${vm.name}: ${said}${this.see().console}`)));
    });
    const pid = child.pid!;
    const address = staticAddress(network) ?? (vm.image === 'no-lease' ? undefined : vm.address);
    await this.wiring.plug(pid, vm.mac, address ?? vm.address);
    const lines = ['link set lo up', 'link set eth0 up'];
    if (address) {
      const { cidr, gateway } = this.networkOf(address);
      lines.push(`address add ${address}/${prefixOf(cidr)} dev eth0`, `route add default via ${gateway}`);
    }
    await call('nsenter', [`--net=/proc/${pid}/ns/net`, 'ip', '-batch', '-'], lines.join('\n'));
    return pid;
  }

  protected async halt(): Promise<void> {
    if (this.#child?.kill('SIGKILL')) await once(this.#child, 'close');
  }

  protected discard(): Promise<void> {
    return this.halt();
  }

  run(script: string): Promise<string> {
    const enter = [`--target=${this.pid}`, '--net', '--mount', '--uts', `--pid=/proc/${this.pid}/ns/pid_for_children`];
    return call('nsenter', [...enter, 'chroot', this.#root, ...CONFINE, 'bash', '-ec', script]);
  }
}
