import { readFileSync } from 'node:fs';
import type { Group } from '../../spec/schema.ts';
import type { Engine } from './engine.ts';

/** No node may load modules, set the clock, or reach hardware or the kernel's log. */
const WITHHELD = [
  'SYS_MODULE',
  'SYS_TIME',
  'SYS_RAWIO',
  'SYS_BOOT',
  'SYSLOG',
  'WAKE_ALARM',
  'BLOCK_SUSPEND',
  'AUDIT_CONTROL',
  'AUDIT_READ',
  'MAC_ADMIN',
  'MAC_OVERRIDE',
];

/** In the kernel's order, so that an index is a bit of /proc/self/status. */
const CAPABILITIES = `CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP LINUX_IMMUTABLE
  NET_BIND_SERVICE NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER SYS_MODULE SYS_RAWIO SYS_CHROOT SYS_PTRACE SYS_PACCT
  SYS_ADMIN SYS_BOOT SYS_NICE SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG MKNOD LEASE AUDIT_WRITE AUDIT_CONTROL SETFCAP
  MAC_OVERRIDE MAC_ADMIN SYSLOG WAKE_ALARM BLOCK_SUSPEND AUDIT_READ PERFMON BPF CHECKPOINT_RESTORE`.split(/\s+/);

const own = (file: string): string => (process.platform === 'linux' ? readFileSync(`/proc/self/${file}`, 'utf8') : '');

/** Those that this computer can grant: inside another sandbox, that is not all of them. */
function capabilities(): string[] {
  const bound = /^CapBnd:\s*(\w+)/m.exec(own('status'))?.[1];
  return CAPABILITIES.filter((_, bit) => bound === undefined || (BigInt(`0x${bound}`) >> BigInt(bit)) & 1n);
}

/** Without CAP_SYS_RESOURCE the engines' own default limits cannot be set, and the container would not start. */
export function limitFlags(): string[] {
  if (capabilities().includes('SYS_RESOURCE')) return [];
  const hard = (title: string): number =>
    Number(new RegExp(`^Max ${title}\\s+\\S+\\s+(\\d+)`, 'm').exec(own('limits'))?.[1] ?? Infinity);
  const files = Math.min(hard('open files'), 1_048_576);
  // Podman lowers its own limit to pid_max before it starts the container.
  const processes = Math.min(hard('processes'), Number(readFileSync('/proc/sys/kernel/pid_max', 'utf8')));
  return [`--ulimit=nofile=${files}:${files}`, `--ulimit=nproc=${processes}:${processes}`];
}

function capabilityFlags(engine: Engine): string[] {
  const granted = capabilities().filter((name) => !WITHHELD.includes(name));
  if (engine.name === 'podman') return granted.map((name) => `--cap-add=${name}`);
  // Docker 20.10 refuses the names from PERFMON on, so it is told what to leave out.
  const dropped = CAPABILITIES.slice(0, CAPABILITIES.indexOf('PERFMON')).filter((name) => !granted.includes(name));
  return ['--cap-add=ALL', ...dropped.map((name) => `--cap-drop=${name}`)];
}

/** What systemd and containerd need. This is not `--privileged`, which would show the node the computer's devices. */
export function nodeFlags(engine: Engine): string[] {
  return [
    ...capabilityFlags(engine),
    ...['seccomp=unconfined', 'apparmor=unconfined', 'label=disable'].map((option) => `--security-opt=${option}`),
    ...(engine.name === 'podman'
      ? ['--security-opt=unmask=ALL', '--systemd=false', '--cgroups=no-conmon', '--http-proxy=false']
      : ['--security-opt=systempaths=unconfined', '--init=false']),
    // Privileged pods ask for all devices, and a cgroup cannot grant what its parent lacks.
    '--device-cgroup-rule=a *:* rwm',
    '--cgroupns=private',
    '--pids-limit=-1',
    ...limitFlags(),
    `--env=container=${engine.name}`,
    '--tmpfs=/run:exec',
    '--tmpfs=/tmp:exec',
  ];
}

/** The engines read a mount as one row of CSV. */
const csvField = (text: string): string => (/[",\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);

export const groupFlags = ({ machine }: Group): string[] => [
  ...machine.mounts.map(({ hostPath, path, readOnly }) => {
    const fields = ['type=bind', `source=${hostPath}`, `target=${path}`, ...(readOnly ? ['readonly=true'] : [])];
    return `--mount=${fields.map(csvField).join(',')}`;
  }),
  ...machine.ports.map(({ hostAddress, hostPort, port, protocol }) => {
    const address = hostAddress.includes(':') ? `[${hostAddress}]` : hostAddress;
    return `--publish=${address}:${hostPort}:${port}/${protocol}`;
  }),
];
