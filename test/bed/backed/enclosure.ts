import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { quote, quoteAll } from '../../../src/host/quote.ts';
import { call } from '../hosts/programs.ts';
import { SHARED } from './image.ts';

const CAPABILITIES = 'chown dac_override fowner fsetid kill setgid setuid net_bind_service sys_chroot audit_write';
const CONFINE = [
  ...'env -i PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/root setpriv'.split(' '),
  `--bounding-set=-all,+${CAPABILITIES.replaceAll(' ', ',+')}`,
];

export interface EnclosureOptions {
  /** Seen inside as `SHARED`. What the programs write elsewhere ends up in its folder `upper`. */
  readonly directory: string;
  /** The system's folders, as overlayfs takes them. They are only read. */
  readonly layers: string;
  readonly hostname: string;
  /** Without a network of its own, it has that of the test. */
  readonly ownNetwork: boolean;
  /** Starts the programs in the background. */
  readonly script: string;
}

/** Programs of another system in namespaces of their own, for far less than a container costs. They end with this process. */
export class Enclosure {
  readonly #child: ChildProcessWithoutNullStreams;
  readonly #root: string;

  private constructor({ directory, layers, hostname, ownNetwork, script }: EnclosureOptions) {
    const setup = `cd ${quote(directory)}
mkdir -p root upper work
mount -t overlay -o ${quote(`lowerdir=${layers},upperdir=upper,workdir=work`)} overlay root
mount -t proc -o ro proc root/proc
for each in dev run; do mount -t tmpfs -o mode=755 tmpfs root/$each; done
for each in null zero random urandom; do : >root/dev/$each; mount --bind /dev/$each root/dev/$each; done
ln -s /proc/self/fd root/dev/fd; ln -s fd/0 root/dev/stdin; ln -s fd/1 root/dev/stdout; ln -s fd/2 root/dev/stderr
mkdir -p root/dev/shm root${SHARED}; mount --bind . root${SHARED}
hostname ${quote(hostname)}
${ownNetwork ? 'ip link set lo up' : ''}
exec chroot root ${quoteAll([...CONFINE, 'bash', '-ec', `${script}\necho up\nread -r never`])}`;
    const namespaces = `--pdeathsig=KILL unshare ${ownNetwork ? '--net ' : ''}--mount --uts --ipc --pid --fork --kill-child`;
    this.#child = spawn('setpriv', [...namespaces.split(' '), 'sh', '-ec', setup]);
    this.#root = join(directory, 'root');
  }

  /** Returns when the script has ended. It must print nothing to standard output. */
  static async start(options: EnclosureOptions): Promise<Enclosure> {
    const enclosure = new Enclosure(options);
    const child = enclosure.#child;
    let said = '';
    child.stderr.on('data', (text) => (said = (said + text).slice(-4000)));
    await new Promise((resolve, reject) => {
      child.stdout.once('data', resolve);
      child.on('error', reject).on('close', () => reject(new Error(`${options.hostname} did not start: ${said}`)));
    });
    return enclosure;
  }

  /** Of a process in its network namespace. */
  get pid(): number {
    return this.#child.pid!;
  }

  run(script: string): Promise<string> {
    const enter = [`--target=${this.pid}`, '--net', '--mount', '--uts', `--pid=/proc/${this.pid}/ns/pid_for_children`];
    return call('nsenter', [...enter, 'chroot', this.#root, ...CONFINE, 'bash', '-ec', script]);
  }

  /** Kills all its programs. */
  async stop(): Promise<void> {
    const child = this.#child;
    if (child.exitCode !== null || child.signalCode !== null) return;
    child.stdin.end();
    await once(child, 'close');
  }
}
