import type { Finding } from '../../model/finding.ts';
import type { MachineRequest } from '../provider.ts';
import type { Entity } from './catalog.ts';
import { sizeOf } from './hardware.ts';
import { finding } from './settings.ts';
import { freeSpaceOf } from './site.ts';
import { diskOf, GIB, isLinked, type Template } from './template.ts';

export interface Demand {
  readonly request: MachineRequest;
  readonly datastores: readonly Entity[];
  /** Unknown for one that is yet to be imported. */
  readonly template: Template | undefined;
}

/** A VM needs its swap file and its copy of the template at once. Its thin disks may fill up later. */
function bytesFor({ request, template }: Demand): { now: number; full: number } {
  const swap = sizeOf(request).memoryMiB * 2 ** 20;
  const copy = template && !isLinked(request, template) ? template.used : 0;
  const data = (request.group.machine.dataDisks ?? []).reduce((sum, { sizeGiB }) => sum + sizeGiB * GIB, 0);
  return { now: swap + copy, full: swap + Math.max(diskOf(request, template?.disk ?? 0), copy) + data };
}

export function spaceFindings(demands: readonly Demand[]): Finding[] {
  const totals = new Map<string, { free: number; now: number; full: number }>();
  for (const demand of demands) {
    const name = demand.datastores.map(({ path }) => path).join(' with ');
    const free = demand.datastores.reduce((sum, each) => sum + freeSpaceOf(each), 0);
    const [{ now, full }, before] = [bytesFor(demand), totals.get(name)];
    totals.set(name, { free, now: now + (before?.now ?? 0), full: full + (before?.full ?? 0) });
  }
  return [...totals].flatMap(([name, { free, now, full }]) => {
    const has = `${name} has ${Math.floor(free / GIB)} GiB free, and the new machines`;
    const fix = 'Free some space, or name another datastore.';
    if (now > free) return finding('VSPHERE_DATASTORE_FULL', `${has} need ${Math.ceil(now / GIB)} GiB to start.`, fix);
    return full > free
      ? finding('VSPHERE_DATASTORE_TIGHT', `${has} may grow to ${Math.ceil(full / GIB)} GiB.`, fix, 'warning')
      : [];
  });
}
