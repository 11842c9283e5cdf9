import { quote } from '../../../src/host/quote.ts';
import { call } from '../hosts/programs.ts';
import { prefixOf } from './addresses.ts';
import type { Placed } from './bed.ts';
import { cloudConfigScript } from './cloud-config.ts';
import { Enclosure } from './enclosure.ts';
import { SHARED } from './image.ts';
import { readSeed, staticAddress } from './seed.ts';
import { WiredMachine, withoutRelease } from './wired.ts';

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

/** Debian's sshd on a copy-on-write view of the guest image. */
export class LightMachine extends WiredMachine {
  #enclosure: Enclosure | undefined;

  protected async boot(vm: Placed): Promise<number> {
    const deaf = vm.image === 'ignores-user-data';
    const { userData, hostname, network } = deaf ? { userData: '' } : readSeed(vm);
    const config = cloudConfigScript(userData, hostname);
    const result = JSON.stringify({ v1: { datasource: `DataSource${vm.seed.datasource}`, errors: [] } });
    const script = `if [ ! -s /etc/machine-id ]; then
${STAND_INS}
${(vm.image ?? 'preloaded') === 'preloaded' ? '' : withoutRelease}
tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id
echo "127.0.0.1 localhost $(uname -n)" >/etc/hosts
{\n${config.script}\n} >>${SHARED}/console 2>&1 </dev/null
fi
mkdir -p /run/sshd /run/cloud-init
${deaf ? '' : `echo ${quote(result)} >/run/cloud-init/result.json`}
/usr/sbin/sshd`;
    const system = { directory: this.shared, layers: this.disk.layers, hostname: config.hostname };
    const { pid } = (this.#enclosure = await Enclosure.start({ ...system, ownNetwork: true, script }));
    const address = staticAddress(network) ?? (vm.image === 'no-lease' ? undefined : vm.address);
    await this.wiring.plug(pid, vm.mac, address ?? vm.address);
    const lines = ['link set eth0 up'];
    if (address) {
      const { cidr, gateway } = this.networkOf(address);
      lines.push(`address add ${address}/${prefixOf(cidr)} dev eth0`, `route add default via ${gateway}`);
    }
    await call('nsenter', [`--net=/proc/${pid}/ns/net`, 'ip', '-batch', '-'], lines.join('\n'));
    return pid;
  }

  protected async halt(): Promise<void> {
    await this.#enclosure?.stop();
  }

  protected discard(): Promise<void> {
    return this.halt();
  }

  run(script: string): Promise<string> {
    return this.#enclosure!.run(script);
  }
}
