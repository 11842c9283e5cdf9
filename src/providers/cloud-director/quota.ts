import type { Finding } from '../../model/finding.ts';
import type { QueryRecord } from './api.ts';
import type { Blueprint } from './blueprint.ts';
import { fault } from './settings.ts';
import { attribute, type Element, numberAt, textAt } from './xml.ts';

const sum = (numbers: readonly number[]): number => numbers.reduce((total, each) => total + each, 0);

/** Every limit that these new machines would pass. A limit of 0 is none. */
export function quotaFindings(
  vdc: Element,
  vdcRecord: QueryRecord | undefined,
  machines: readonly Blueprint[],
): Finding[] {
  const name = attribute(vdc, 'name');
  const findings: Finding[] = [];
  const compare = (what: string, place: string, needed: number, limit: number, used: number): void => {
    if (!limit || needed === 0 || used + needed <= limit) return;
    const message = `The new machines need ${needed} ${what}, and ${place} has ${Math.max(limit - used, 0)} of ${limit} left.`;
    findings.push(
      fault('QUOTA_EXCEEDED', message, 'Free something, ask for more quota, or ask for less.', { kind: 'Quota', name }),
    );
  };
  const whole = `the virtual data center "${name}"`;
  const capacity = (kind: string): [limit: number, used: number] => [
    numberAt(vdc, `ComputeCapacity/${kind}/Limit`),
    numberAt(vdc, `ComputeCapacity/${kind}/Used`),
  ];
  compare('VMs', whole, machines.length, numberAt(vdc, 'VmQuota'), Number(vdcRecord?.numberOfVMs ?? 0));
  // A reservation pool may be overcommitted.
  if (textAt(vdc, 'AllocationModel') !== 'ReservationPool') {
    compare('MB of memory', whole, sum(machines.map(({ size }) => size.memoryMiB)), ...capacity('Memory'));
    compare(
      'MHz of CPU',
      whole,
      sum(machines.map(({ size }) => size.cpus)) * numberAt(vdc, 'VCpuInMhz2'),
      ...capacity('Cpu'),
    );
  }
  for (const profile of new Set(machines.flatMap((each) => (each.profile ? [each.profile] : [])))) {
    const needed = sum(machines.filter((each) => each.profile === profile).map(({ size }) => size.diskMiB));
    compare(
      'MB of storage',
      `the storage policy "${profile.name}"`,
      needed,
      Number(profile.storageLimitMB),
      Number(profile.storageUsedMB),
    );
  }
  const pooled = machines.flatMap(({ nics }) =>
    nics.filter(({ mode }) => mode === 'POOL').map(({ network }) => network),
  );
  for (const network of new Set(pooled)) {
    const needed = pooled.filter((each) => each === network).length;
    compare(
      'addresses',
      `the static pool of "${network.name}"`,
      needed,
      network.totalIpCount ?? 0,
      network.usedIpCount ?? 0,
    );
  }
  return findings;
}
