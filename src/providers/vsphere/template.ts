import type { Finding } from '../../model/finding.ts';
import type { MachineRequest } from '../provider.ts';
import { notYet } from './api/faults.ts';
import { read } from './api/properties.ts';
import type { Soap } from './api/soap.ts';
import type { Ref } from './api/xml.ts';
import type { Entity } from './catalog.ts';
import { fieldOf } from './place.ts';
import { finding } from './settings.ts';

export const GIB = 2 ** 30;
/** A stock cloud image has half of this, which a node's images and logs soon fill. */
const LEAST_DISK_GIB = 20;

export interface Template {
  readonly ref: Ref;
  readonly path: string;
  /** False for a plain VM, which can be cloned as well. */
  readonly isTemplate: boolean;
  readonly snapshot: Ref | undefined;
  /** The size of its first disk, and the space that its files take, in bytes. */
  readonly disk: number;
  readonly used: number;
  readonly diskKeys: readonly string[];
  readonly hardwareVersion: number;
  readonly description: string;
  /** It has vApp options, as what was imported from an OVA has. */
  readonly isVApp: boolean;
}

export const hardwareVersionOf = (version: string | undefined): number => Number(version?.replace('vmx-', ''));

export async function readTemplate(
  soap: Soap,
  { ref, path }: Pick<Entity, 'ref' | 'path'>,
  signal: AbortSignal,
): Promise<Template> {
  const config = ['template', 'version', 'guestFullName', 'hardware.device', 'vAppConfig'].map(
    (each) => `config.${each}`,
  );
  const [item] = await read(soap, [ref], [...config, 'snapshot.currentSnapshot', 'summary.storage.committed'], signal);
  if (!item) throw notYet(`The template ${path} has just been removed.`);
  const disks = item.list('config.hardware.device').filter(({ kind }) => kind === 'VirtualDisk');
  return {
    ref,
    path,
    isTemplate: item.text('config.template') === 'true',
    snapshot: item.get('snapshot.currentSnapshot')?.asRef,
    disk: Number(disks[0]?.text('capacityInKB') ?? 0) * 1024,
    diskKeys: disks.flatMap((disk) => disk.text('key') ?? []),
    used: Number(item.text('summary.storage.committed') ?? 0),
    hardwareVersion: hardwareVersionOf(item.text('config.version')),
    description: item.text('config.guestFullName') ?? '',
    isVApp: item.get('config.vAppConfig') !== undefined,
  };
}

/** The size of a machine's first disk. It is never below the template's. */
export function diskOf({ group: { machine } }: MachineRequest, templateDisk: number): number {
  const least = machine.cloneMode === 'linked' ? 0 : LEAST_DISK_GIB;
  return Math.max((machine.diskGiB ?? least) * GIB, templateDisk);
}

/** A linked clone needs a snapshot, and its disk cannot grow. */
export const isLinked = (request: MachineRequest, { snapshot, disk }: Template): boolean =>
  request.group.machine.cloneMode !== 'full' && snapshot !== undefined && diskOf(request, disk) === disk;

export function templateFindings(request: MachineRequest, template: Template): Finding[] {
  const { cloneMode, diskGiB } = request.group.machine;
  const { path, disk, snapshot } = template;
  const has = `${path} has ${Math.ceil(disk / GIB)} GiB`;
  const unusable = (message: string, fix: string): Finding[] => [finding('VSPHERE_TEMPLATE_UNUSABLE', message, fix)];
  if (disk === 0) return unusable(`The template ${path} has no disk, or cannot be read.`, 'Name another.');
  if (cloneMode === 'linked' && !snapshot) {
    const fix = 'Give it one, or remove cloneMode.';
    return unusable(`${fieldOf(request, 'cloneMode')} is linked, and the template ${path} has no snapshot.`, fix);
  }
  if (cloneMode === 'linked' && !isLinked(request, template)) {
    const message = `${fieldOf(request, 'diskGiB')} is ${diskGiB}, but a linked clone's disk cannot grow, and ${has}.`;
    return unusable(message, 'Remove diskGiB or cloneMode.');
  }
  if (diskGiB === undefined || diskGiB * GIB >= disk) return [];
  const message = `${fieldOf(request, 'diskGiB')} is ${diskGiB}, but a disk cannot shrink, and ${has}.`;
  return [finding('VSPHERE_DISK_LARGER', message, 'Remove diskGiB, or use a smaller template.', 'warning')];
}
