import type { Finding } from '../../model/finding.ts';
import type { MachineRequest } from '../provider.ts';
import type { Fields, Xml } from './api/xml.ts';
import { type Catalog, type Entity, plainName } from './catalog.ts';
import { fieldOf, switchUuidOf } from './place.ts';
import { finding } from './settings.ts';
import { diskOf, GIB } from './template.ts';
import { cardsOf, MARK, optionsOf, type Vm } from './vms.ts';

/** The storage driver needs this much. */
export const CSI_HARDWARE_VERSION = 15;
const MOST_CARDS = 10;
/** A SCSI controller is unit 7 of its own bus. */
const UNITS = [0, 1, 2, 3, 4, 5, 6, 8, 9, 10, 11, 12, 13, 14, 15];

export function sizeOf({ group: { machine } }: MachineRequest): { cpus: number; memoryMiB: number } {
  return { cpus: machine.cpus ?? Math.max(machine.coresPerSocket ?? 0, 2), memoryMiB: machine.memoryMiB ?? 4096 };
}

/** What vCenter would refuse only after the clone. */
export function hardwareFindings(request: MachineRequest): Finding[] {
  const { coresPerSocket = 1, networks = [], dataDisks = [] } = request.group.machine;
  const { cpus, memoryMiB } = sizeOf(request);
  const rules: [wrong: boolean, field: string, says: string][] = [
    [cpus % coresPerSocket !== 0, 'coresPerSocket', `does not divide the ${cpus} CPUs`],
    [memoryMiB % 4 !== 0, 'memoryMiB', 'is not a multiple of 4'],
    [networks.length > MOST_CARDS, 'networks', `has more than ${MOST_CARDS} entries`],
    [networks.some(({ subnet }) => subnet), 'networks', 'names a subnet, which vSphere does not have'],
    [dataDisks.length >= UNITS.length, 'dataDisks', `has more than ${UNITS.length - 1} entries`],
  ];
  return rules
    .filter(([wrong]) => wrong)
    .map(([, field, says]) => finding('VSPHERE_MACHINE_INVALID', `${fieldOf(request, field)} ${says}.`, 'Correct it.'));
}

function backingOf(catalog: Catalog, network: Entity): Fields {
  const { ref, name, item } = network;
  if (ref.type === 'DistributedVirtualPortgroup') {
    const port = { switchUuid: switchUuidOf(catalog, network), portgroupKey: item.text('key') };
    return { $kind: 'VirtualEthernetCardDistributedVirtualPortBackingInfo', port };
  }
  if (ref.type !== 'OpaqueNetwork')
    return { $kind: 'VirtualEthernetCardNetworkBackingInfo', deviceName: plainName(name), network: ref };
  return {
    $kind: 'VirtualEthernetCardOpaqueNetworkBackingInfo',
    opaqueNetworkId: item.get('summary')?.text('opaqueNetworkId'),
    opaqueNetworkType: item.get('summary')?.text('opaqueNetworkType'),
  };
}

export const profileOf = (profileId: string | undefined): Fields | undefined =>
  profileId === undefined ? undefined : { $kind: 'VirtualMachineDefinedProfileSpec', profileId };

export const deviceChange = (operation: 'add' | 'edit' | 'remove', device: Xml | Fields): Fields => ({
  $kind: 'VirtualDeviceConfigSpec',
  operation,
  device,
});

function grown(disk: Xml, bytes: number): Fields {
  const kept = ['key', 'deviceInfo', 'backing', 'controllerKey', 'unitNumber'].map((field) => [field, disk.get(field)]);
  return { $kind: 'VirtualDisk', ...Object.fromEntries(kept), capacityInKB: bytes / 1024, capacityInBytes: bytes };
}

export interface Equipment {
  readonly catalog: Catalog;
  readonly networks: readonly Entity[];
  /** The id of a storage policy, if one is named. */
  policy(name: string | undefined): string | undefined;
}

function dataDiskChanges(
  { devices, item }: Vm,
  { group: { machine } }: MachineRequest,
  { policy }: Equipment,
): Fields[] {
  const { dataDisks = [], diskType } = machine;
  const existing = devices
    .find(({ kind }) => /SCSIController$|^Virtual(LsiLogic|BusLogic)/.test(kind ?? ''))
    ?.text('key');
  const controllerKey = existing ?? -100;
  const controller = { $kind: 'ParaVirtualSCSIController', key: controllerKey, busNumber: 0, sharedBus: 'noSharing' };
  const taken = devices
    .filter((each) => existing && each.text('controllerKey') === existing)
    .map((each) => Number(each.text('unitNumber')));
  const free = UNITS.filter((unit) => !taken.includes(unit));
  // With only a datastore for a name, the file goes into the VM's folder there.
  const fileName = /^\[[^\]]*\]/.exec(item.text('config.files.vmPathName') ?? '')?.[0] ?? '';
  const disks = dataDisks.map(({ sizeGiB, type }, index) => ({
    $kind: 'VirtualDeviceConfigSpec',
    operation: 'add',
    fileOperation: 'create',
    device: {
      $kind: 'VirtualDisk',
      key: -101 - index,
      backing: { $kind: 'VirtualDiskFlatVer2BackingInfo', fileName, diskMode: 'persistent', thinProvisioned: true },
      controllerKey,
      unitNumber: free[index],
      capacityInKB: (sizeGiB * GIB) / 1024,
    },
    profile: profileOf(policy(type ?? diskType)),
  }));
  return disks.length > 0 && !existing ? [deviceChange('add', controller), ...disks] : disks;
}

/** From a copy of the template to the machine that the spec asks for, in one change that cannot be made twice. */
export function hardwareFor(vm: Vm, request: MachineRequest, equipment: Equipment): Fields {
  const { cpus, memoryMiB } = sizeOf(request);
  const disk = vm.devices.find(({ kind }) => kind === 'VirtualDisk');
  const has = Number(disk?.text('capacityInKB') ?? 0) * 1024;
  const wanted = diskOf(request, has);
  const cards = equipment.networks.map((network, index) => ({
    $kind: 'VirtualVmxnet3',
    key: -1 - index,
    backing: backingOf(equipment.catalog, network),
    connectable: { startConnected: true, allowGuestControl: true, connected: false },
    addressType: 'generated',
  }));
  return {
    changeVersion: vm.item.text('config.changeVersion'),
    numCPUs: cpus,
    numCoresPerSocket: request.group.machine.coresPerSocket ?? 1,
    memoryMB: memoryMiB,
    deviceChange: [
      ...cardsOf(vm).map((card) => deviceChange('remove', card)),
      ...cards.map((card) => deviceChange('add', card)),
      ...(disk && wanted > has ? [deviceChange('edit', grown(disk, wanted))] : []),
      ...dataDiskChanges(vm, request, equipment),
    ],
    // The storage driver finds a volume by its disk's UUID.
    extraConfig: optionsOf({ 'disk.EnableUUID': 'TRUE', [MARK.stage]: 'sized' }),
    // With vApp options, cloud-init before 25.1 takes the OVF datasource and never reads guestinfo.
    // Removing them takes a privilege of its own.
    vAppConfigRemoved: vm.item.get('config.vAppConfig') && true,
  };
}
