import { randomUUID } from 'node:crypto';
import { generationsOf, imageOf, SIZES, zonesOf } from './offers.ts';
import { ArmError, demand, groupIdOf, type Kind, type Resource, same, shouting } from './store.ts';
import type { Subscription } from './subscription.ts';

const RESERVED_USERS = ['admin', 'administrator', 'root', 'user', 'test', 'guest'];

const disksOf = ({ properties: { storageProfile } }: Resource): any[] => [
  storageProfile.osDisk,
  ...(storageProfile.dataDisks ?? []),
];
const diskId = (vm: Resource, name: string) => `${groupIdOf(vm.id)}/providers/Microsoft.Compute/disks/${name}`;
const sizeOf = (vm: Resource) => SIZES.find(({ name }) => same(name, vm.properties.hardwareProfile?.vmSize));

/** The quotas that a VM counts against, and by how much. */
export function costOf(vm: Resource): Record<string, number> {
  const { cpus, family } = sizeOf(vm)!;
  return {
    virtualMachines: 1,
    ...(vm.properties.priority === 'Spot' ? { lowPriorityCores: cpus } : { cores: cpus, [family]: cpus }),
  };
}

function admitGuest(vm: Resource): void {
  const { osProfile: { computerName, adminUsername, customData = '', linuxConfiguration } = {} as any } = vm.properties;
  const [key] = linuxConfiguration?.ssh?.publicKeys ?? [];
  demand(/^[-a-z0-9.]{1,64}$/i.test(computerName ?? ''), 'InvalidParameter', 'The computer name is invalid.');
  demand(
    adminUsername && !RESERVED_USERS.includes(adminUsername),
    'InvalidParameter',
    'That admin user name is not allowed.',
  );
  demand(
    /^ssh-(rsa|ed25519) \S+/.test(key?.keyData ?? ''),
    'InvalidParameter',
    'A Linux VM needs an RSA or Ed25519 key, or a password.',
  );
  demand(
    key.path === `/home/${adminUsername}/.ssh/authorized_keys`,
    'InvalidParameter',
    'The key has a path that is not allowed.',
  );
  demand(
    /^[A-Za-z0-9+/]*=*$/.test(customData) && customData.length <= 87_380,
    'InvalidParameter',
    'Custom data must be base64, and at most 87380 characters.',
  );
}

function admitNewVm(subscription: Subscription, vm: Resource): void {
  const { store } = subscription;
  const { storageProfile, networkProfile, virtualMachineScaleSet, availabilitySet, priority, evictionPolicy } =
    vm.properties;
  const [size, image, [zone] = []] = [sizeOf(vm), imageOf(storageProfile.imageReference), vm.zones];
  demand(size, 'InvalidParameter', 'The VM size is not valid.');
  demand(
    !size.barred && (!zone || zonesOf(size).includes(zone)),
    'SkuNotAvailable',
    `${size.name} is not available there.`,
    409,
  );
  demand(image, 'PlatformImageNotFound', 'The platform image is not available.', 404);
  demand(generationsOf(size).includes('V2'), 'BadRequest', `${size.name} cannot boot Hypervisor Generation '2'.`);
  demand(
    (image.architecture === 'Arm64') === !!size.arm,
    'BadRequest',
    'The CPU architectures of the size and the image differ.',
  );
  demand(image.plan?.product === vm.plan?.product, 'VMMarketplaceInvalidInput', 'The plan must be that of the image.');
  demand(!evictionPolicy || priority === 'Spot', 'InvalidParameter', 'Only a spot VM has an eviction policy.');
  demand(
    !availabilitySet || !(zone || virtualMachineScaleSet),
    'BadRequest',
    'An availability set goes with neither zones nor a scale set.',
  );
  admitGuest(vm);
  for (const { name, managedDisk } of disksOf(vm)) {
    const isPremium = managedDisk.storageAccountType.startsWith('Premium');
    demand(!(isPremium && size.standardDisksOnly), 'InvalidParameter', `${size.name} takes no premium storage.`);
    demand(!store.get(diskId(vm, name)), 'ConflictingUserInput', `The disk ${name} already exists.`, 409);
  }
  const cards = networkProfile.networkInterfaces;
  demand(
    cards.length === 1 || cards.filter(({ properties }: any) => properties?.primary).length === 1,
    'VirtualMachineMustHaveOneNetworkInterfaceAsPrimary',
    'One interface must be the primary one.',
  );
  for (const { id } of cards) demand(store.usersOf(id).length === 0, 'NicInUse', `${id} is in use.`);
  for (const id of Object.keys(vm.identity?.userAssignedIdentities ?? {}))
    demand(store.get(id), 'FailedIdentityOperation', `The identity ${id} was not found.`);
  const set = store.get(virtualMachineScaleSet?.id);
  demand(
    !set || (zone ? set.zones?.includes(zone) : !set.zones),
    'BadRequest',
    "The VM's zone is not among those of its scale set.",
  );
  for (const [quota, amount] of Object.entries(costOf(vm)))
    subscription.demandQuota(quota, amount, 'OperationNotAllowed', 409);
}

export function computeKinds(subscription: Subscription): Record<string, Kind> {
  const { store } = subscription;
  return {
    virtualMachines: {
      admit(next, present) {
        if (!present) admitNewVm(subscription, next);
        const kept = present?.properties.osProfile.customData === next.properties.osProfile?.customData;
        demand(
          !present || kept,
          'PropertyChangeNotAllowed',
          "Changing property 'osProfile.customData' is not allowed.",
          409,
        );
        next.properties.vmId = present?.properties.vmId ?? randomUUID();
        next.hidden = present?.hidden ?? {};
      },
      async provision(vm) {
        if (vm.hidden.power) return;
        for (const { name, diskSizeGB = 30 } of disksOf(vm)) {
          const properties = { provisioningState: 'Succeeded', diskSizeGB, creationData: { createOption: 'Empty' } };
          const { location, tags } = vm;
          store.set({
            id: diskId(vm, name),
            name,
            type: 'Microsoft.Compute/disks',
            location,
            tags,
            managedBy: shouting(vm.id),
            properties,
          });
        }
        await subscription.powerOn(vm);
      },
      async destroy(vm) {
        await subscription.backing.destroy(vm.properties.vmId);
        for (const disk of store.ofType('disks').filter(({ managedBy }) => same(managedBy, vm.id))) {
          if (disksOf(vm).some(({ name, deleteOption }) => name === disk.name && deleteOption === 'Delete'))
            store.delete(disk.id);
          else delete disk.managedBy;
        }
        for (const { id, properties } of vm.properties.networkProfile.networkInterfaces) {
          if (properties?.deleteOption !== 'Delete') continue;
          const address = store.get(id)?.properties.ipConfigurations[0].properties.publicIPAddress;
          store.delete(id);
          if (address?.properties?.deleteOption === 'Delete') store.delete(address.id);
        }
      },
      view(vm, query) {
        const { power, fault } = vm.hidden;
        const state = vm.properties.provisioningState.toLowerCase();
        const statuses = [
          {
            code: `ProvisioningState/${state}${state === 'failed' ? `/${fault.code}` : ''}`,
            message: state === 'failed' ? fault.message : undefined,
          },
          ...(power ? [{ code: `PowerState/${power}` }] : []),
        ];
        if (query.get('$expand') === 'instanceView') vm.properties.instanceView = { statuses };
        delete vm.properties.osProfile.customData;
      },
    },
    virtualMachineScaleSets: {
      admit(next, present) {
        const { orchestrationMode, platformFaultDomainCount, virtualMachineProfile, singlePlacementGroup } =
          next.properties;
        if (orchestrationMode !== 'Flexible' || virtualMachineProfile)
          throw new ArmError(501, 'NotImplemented', 'The fake has only flexible scale sets with no profile.');
        demand(
          platformFaultDomainCount && !singlePlacementGroup,
          'InvalidParameter',
          'A flexible scale set needs platformFaultDomainCount, and has no single placement group.',
        );
        demand(
          !next.zones || platformFaultDomainCount === 1,
          'InvalidParameter',
          'A zonal flexible scale set has one fault domain.',
        );
        demand(
          !present || String(present.zones) === String(next.zones),
          'PropertyChangeNotAllowed',
          "Changing property 'zones' is not allowed.",
          409,
        );
      },
      inUse: { virtualMachineScaleSets: 'OperationNotAllowed' },
    },
    availabilitySets: { inUse: { availabilitySets: 'OperationNotAllowed' } },
    disks: {
      destroy: ({ managedBy, name }) =>
        demand(!managedBy, 'OperationNotAllowed', `The disk ${name} is attached to ${managedBy}.`, 409),
    },
    userAssignedIdentities: {},
  };
}
