import { minorOf } from '../../spec/versions.ts';
import type { Disk, HostState } from '../snapshot.ts';
import { type Fault, onMachine, type Part, quote } from './fault.ts';
import { lastMatch } from './log-lines.ts';
import { journalOf } from './logs.ts';
import { conditionIn, type View } from './view.ts';
import { inBytes } from './words.ts';

const UNITS: Record<string, number> = { Ki: 2 ** 10, Mi: 2 ** 20, Gi: 2 ** 30, k: 1e3, M: 1e6, G: 1e9 };
const EVICTION_DEFAULTS: Record<string, string> = {
  'nodefs.available': '10%',
  'nodefs.inodesFree': '5%',
  'imagefs.available': '15%',
  'imagefs.inodesFree': '5%',
  'memory.available': '100Mi',
};

/** The amount under which the kubelet evicts. Setting any signal turns the defaults of the others off. */
function threshold(host: HostState, signal: string, total: number): number {
  const config = host.kubelet?.config ?? {};
  const isSet = Object.keys(config).some((key) => key.startsWith('evictionHard.'));
  const unknown = host.container && Object.keys(config).length === 0;
  const text = isSet ? config[`evictionHard.${signal}`] : unknown ? undefined : EVICTION_DEFAULTS[signal];
  const [, amount = '0', unit = ''] = /^([\d.]+)(.*)$/.exec(text ?? '') ?? [];
  return Number(amount) * (unit === '%' ? total / 100 : (UNITS[unit] ?? 1));
}

function shortage(host: HostState, { path, totalBytes, freeBytes, totalInodes, freeInodes }: Disk): string | undefined {
  const signal = path.includes('kubelet') ? 'nodefs' : path.includes('containerd') ? 'imagefs' : 'none';
  const least = Math.max(threshold(host, `${signal}.available`, totalBytes), Math.min(totalBytes / 100, 2 ** 26));
  if (freeBytes < least)
    return `${inBytes(freeBytes)} of ${inBytes(totalBytes)} are free, under the threshold of ${inBytes(least)}`;
  if (!totalInodes || freeInodes === undefined) return undefined;
  const fewest = Math.max(threshold(host, `${signal}.inodesFree`, totalInodes), 10);
  return freeInodes < fewest ? `${freeInodes} of ${totalInodes} inodes are free` : undefined;
}

export function* resources(view: View): Iterable<Fault> {
  for (const machine of view.inspected) {
    const { name, host } = machine;
    const breaks = [`host/${name}`] as const;
    const mounts = new Set<string>();
    for (const disk of host.disks ?? []) {
      const lack = shortage(host, disk);
      const readOnly = disk.readOnly && disk.path.startsWith('/var');
      if (mounts.has(disk.mount) || !(readOnly || (lack && !disk.readOnly))) continue;
      mounts.add(disk.mount);
      const what = disk.mount === disk.path ? disk.mount : `${disk.mount}, which holds ${disk.path},`;
      const pressure = conditionIn(view.nodes.get(name), 'DiskPressure');
      yield onMachine(name, readOnly ? 'DISK_READ_ONLY' : 'DISK_FULL', {
        summary: (where) => `The filesystem ${what} is ${readOnly ? 'read-only' : 'full'} on ${where}.`,
        evidence: [
          quote(`${name}: ${disk.mount}`, readOnly ? 'mounted read-only' : lack),
          quote('DiskPressure', pressure?.status === 'True' ? pressure.message : undefined),
          quote(
            `${name}: kernel`,
            lastMatch(journalOf(view, machine, 'kernel', 3600), /I\/O error|remount.*read-only/i),
          ),
        ],
        fix: readOnly
          ? 'Check the disk for errors, and mount it writable again.'
          : 'Free or enlarge that filesystem, then load again any images that the kubelet removed.',
        breaks,
      });
    }
    const { memory, inotify } = host;
    if (memory && memory.availableBytes < Math.max(threshold(host, 'memory.available', memory.totalBytes), 2 ** 26)) {
      yield onMachine(name, 'MEMORY_EXHAUSTED', {
        summary: (where) => `Memory is used up on ${where}.`,
        evidence: [
          quote(`${name}: memory`, `${inBytes(memory.availableBytes)} of ${inBytes(memory.totalBytes)} are available`),
          quote(`${name}: kernel`, lastMatch(journalOf(view, machine, 'kernel', 600), /Killed process/)),
        ],
        fix: 'Stop or limit what takes the memory, or give the machine more.',
        breaks,
      });
    }
    for (const [limit, used, most] of [
      ['max_user_instances', inotify?.instances, inotify?.maxInstances],
      ['max_user_watches', inotify?.watches, inotify?.maxWatches],
    ] as const) {
      if (used === undefined || most === undefined || used < most) continue;
      yield onMachine(name, 'INOTIFY_LIMIT', {
        summary: (where) => `The limit fs.inotify.${limit} is used up on ${where}.`,
        evidence: [
          quote(`${name}: inotify`, `${used} in use, of ${most}`),
          quote(`${name}: kubelet`, lastMatch(journalOf(view, machine, 'kubelet'), /inotify|too many open files/)),
        ],
        fix: 'Raise fs.inotify.max_user_instances and fs.inotify.max_user_watches on the host, then restart what failed.',
        breaks,
      });
    }
  }
}

export function* prerequisites(view: View): Iterable<Fault> {
  for (const machine of view.inspected) {
    const { name, host, role } = machine;
    if (view.isBeingSetUp(machine) || role === 'etcd') continue;
    const { sysctls = {}, modules, programs } = host;
    const ranges = view.facts.podCidrs ?? ['0.0.0.0/0'];
    const switches = ranges.map((range) =>
      range.includes(':') ? 'net.ipv6.conf.all.forwarding' : 'net.ipv4.ip_forward',
    );
    for (const key of switches.filter((each) => sysctls[each] === '0')) {
      yield onMachine(name, 'FORWARDING_OFF', {
        summary: (where) => `${key} is 0 on ${where}, so packets to and from its pods are not forwarded.`,
        evidence: [quote(`${name}: sysctl`, `${key} = 0`)],
        fix: `Run \`sysctl -w ${key}=1\`, and remove whatever in /etc/sysctl.d turns it off.`,
        breaks: [`traffic/${name}`],
      });
    }
    const bridged = host.cniConfigs?.[0]?.types?.some((type) => type === 'bridge' || type === 'flannel');
    const filtering = sysctls['net.bridge.bridge-nf-call-iptables'];
    if (bridged && (filtering === '0' || (filtering === undefined && modules?.br_netfilter === false))) {
      const what = filtering ? 'net.bridge.bridge-nf-call-iptables is 0' : 'The module br_netfilter is not loaded';
      yield onMachine(name, 'MODULE_NOT_LOADED', {
        summary: (where) => `${what} on ${where}, so a Service fails when client and backend share the node's bridge.`,
        evidence: [quote(`${name}: kernel`, what), quote(`${name}: CNI`, host.cniConfigs?.[0]?.file)],
        fix: 'Load br_netfilter and set net.bridge.bridge-nf-call-iptables=1, both also for the next boot.',
        breaks: [`proxy/${name}`],
      });
    }
    // kubeadm asks for conntrack only before 1.32.
    if (programs?.conntrack === false && minorOf(view.facts.version ?? view.api.version ?? '') < 32) {
      yield onMachine(name, 'HOST_PROGRAM_MISSING', {
        summary: (where) => `The program conntrack, which kubeadm needs before 1.32, is not installed on ${where}.`,
        evidence: [quote(`${name}: programs`, 'conntrack is not on the PATH')],
        fix: 'Install the conntrack package.',
        breaks: view.nodes.has(name) ? [] : [`host/${name}`],
        suspect: true,
      });
    }
  }
}

/** As the kernel shortens them, to 15 characters. */
const PORT_OWNERS = new Map([
  [6443, 'kube-apiserver'],
  [2379, 'etcd'],
  [2380, 'etcd'],
  [10250, 'kubelet'],
  [10248, 'kubelet'],
  [10257, 'kube-controller-manager'],
  [10259, 'kube-scheduler'],
  [10256, 'kube-proxy'],
  [10249, 'kube-proxy'],
]);

const isProcess = (component: string, process: string): boolean => component.slice(0, 15) === process.slice(0, 15);

function partOf(node: string, program: string): Part {
  const parts: Record<string, Part> = {
    kubelet: `kubelet/${node}`,
    containerd: `runtime/${node}`,
    'kube-proxy': `proxy/${node}`,
    coredns: 'dns',
  };
  return parts[program] ?? `component/${node}/${program}`;
}

export function* processes(view: View): Iterable<Fault> {
  for (const { name, host } of view.inspected) {
    for (const component of new Set([...PORT_OWNERS.values(), 'containerd', 'coredns'])) {
      if (!host.frozen?.some((process) => isProcess(component, process))) continue;
      yield onMachine(name, 'PROCESS_FROZEN', {
        summary: (where) => `The process ${component} is suspended on ${where}: it exists but does not run.`,
        evidence: [quote(`${name}: processes`, `${component} is stopped by a signal or frozen`)],
        fix: 'Let it continue with `kill -CONT`, or restart it.',
        breaks: [partOf(name, component)],
      });
    }
    for (const { protocol, port, address, process } of host.listeners ?? []) {
      const owner = PORT_OWNERS.get(port);
      if (protocol !== 'tcp' || !owner || !process || isProcess(owner, process)) continue;
      yield onMachine(name, 'PORT_IN_USE', {
        summary: (where) => `Port ${port}, which ${owner} needs, is held by ${process} on ${where}.`,
        evidence: [quote(`${name}: listeners`, `${process} listens on ${address} port ${port}`)],
        fix: `Stop ${process}, or move it to another port.`,
        breaks: [`port/${name}/${owner}`],
        suspect: true,
      });
    }
  }
}
