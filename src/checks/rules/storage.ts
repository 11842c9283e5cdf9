import { runsEtcd } from '../../node/system/needs.ts';
import { type Disk, error, type Rule, unchecked, warning } from '../site.ts';

const MIB = 2 ** 20;
const LEAST_INODES = 10_000;

/** What is written under each path, and the share of its file system below which the kubelet starts to evict. */
const NEEDS: Readonly<Record<string, { mib: number; reserve: number }>> = {
  '/var/lib/kubelet': { mib: 256, reserve: 0.1 },
  '/var/lib/containerd': { mib: 1536, reserve: 0.15 },
  '/var/lib/etcd': { mib: 512, reserve: 0 },
  '/usr/local/bin': { mib: 400, reserve: 0 },
  '/opt/cni/bin': { mib: 150, reserve: 0 },
  '/etc': { mib: 5, reserve: 0 },
};

const amount = (bytes: number): string =>
  bytes >= 10_240 * MIB ? `${Math.round(bytes / 1024 / MIB)} GiB` : `${Math.round(bytes / MIB)} MiB`;
const pathsOf = (disks: readonly Disk[]): string => disks.map(({ path }) => path).join(', ');

export const space: Rule = function* (machine) {
  const { name, facts, survey } = machine;
  for (const disk of survey.disks) {
    const sharing = survey.disks.filter(({ device }) => device === disk.device);
    if (sharing[0] !== disk) continue;
    const { mount, bytes, freeBytes, inodes, freeInodes } = disk;
    if (Number.isNaN(freeBytes)) yield unchecked(machine, `The space under ${disk.path}`, 'stat gave no answer');
    const needs = sharing.flatMap(({ path }) => NEEDS[path] ?? []);
    // In a container the kubelet is given small fixed thresholds.
    const reserve = facts.container ? 0 : Math.max(0, ...needs.map((need) => need.reserve));
    const written = needs.reduce((sum, { mib }) => sum + mib * MIB, 0);
    const fix = `Free or enlarge ${mount} on ${name}.`;
    if (freeBytes < written + bytes * reserve) {
      const floor = reserve > 0 ? `, above the ${amount(bytes * reserve)} at which the kubelet evicts pods` : '';
      const message = `${name} has ${amount(freeBytes)} free on ${mount}, and needs ${amount(written)} there for ${pathsOf(sharing)}${floor}.`;
      yield error(machine, 'DISK_FULL', message, fix, `${mount} (${disk.type}): ${freeBytes} of ${bytes} bytes free`);
    }
    const leastInodes = Math.ceil(LEAST_INODES + (reserve > 0 ? inodes * 0.05 : 0));
    if (inodes > 0 && freeInodes < leastInodes) {
      const message = `${name} has ${freeInodes} free inodes on ${mount}, and needs ${leastInodes} for ${pathsOf(sharing)}.`;
      yield error(machine, 'DISK_INODES_LOW', message, fix);
    }
  }
};

export const mounts: Rule = function* (machine) {
  const { name, survey } = machine;
  for (const { path, mount, type, options } of survey.disks) {
    const seen = `${mount} ${type} ${options.join(',')}`;
    if (options.includes('ro')) {
      yield error(machine, 'PATH_READ_ONLY', `${path} is read-only on ${name}.`, `Mount ${mount} writable.`, seen);
    }
    if (options.includes('noexec') && path !== '/etc' && path !== '/var/lib/etcd') {
      const report = path.endsWith('/bin') ? error : warning;
      const message = `Programs under ${path} cannot run on ${name}, because ${mount} is mounted noexec.`;
      yield report(machine, 'PATH_NOEXEC', message, `Mount ${mount} without noexec.`, seen);
    }
    if (path === '/var/lib/containerd' && ['overlay', 'nfs', 'nfs4'].includes(type)) {
      const message = `${path} lies on ${type} on ${name}, where containerd cannot stack images.`;
      yield error(machine, 'FILESYSTEM_UNSUPPORTED', message, 'Mount an ext4 or XFS file system there.', seen);
    }
  }
};

/** etcd asks for 10 ms. At half of its election timeout of a second, it cannot keep a leader. */
export const fsync: Rule = function* (machine, { spec }) {
  const { name, role, survey } = machine;
  if (!runsEtcd(spec, role)) return;
  if (!survey.fsync) yield unchecked(machine, "The speed of etcd's disk", 'no test file could be written');
  else if (survey.fsync.meanMs > 10) {
    const { meanMs, writes } = survey.fsync;
    yield (meanMs > 500 ? error : warning)(
      machine,
      'ETCD_DISK_SLOW',
      `A synced write under /var/lib/etcd takes ${Math.round(meanMs)} ms on ${name}, and etcd needs it to take under 10.`,
      'Put /var/lib/etcd on a fast disk of its own.',
      `the mean of ${writes} writes of 2300 bytes`,
    );
  }
};
