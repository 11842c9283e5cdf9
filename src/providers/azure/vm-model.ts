import type { VirtualMachine } from '@azure/arm-compute';
import type { NetworkInterface } from '@azure/arm-network';
import type { FixedAddress } from '../../guest/addresses.ts';
import type { Boot } from '../../guest/driver.ts';
import type { MachineRequest } from '../provider.ts';
import { sizeNameOf } from './catalog.ts';
import type { Image } from './images.ts';
import { type Layout, TAG } from './layout.ts';
import { securityGroupId, type Site, subnetIn } from './site.ts';
import type { Size } from './sizes.ts';

export const cardName = (machine: string, index: number): string => `${machine}-nic${index === 0 ? '' : index}`;
export const addressName = (machine: string): string => `${machine}-ip`;
export const sshRuleName = (port: number): string => `slipway-ssh-${port}`;

export const sshPortIn = (ruleId: string | undefined): number | undefined =>
  Number(/\/slipway-ssh-(\d+)$/i.exec(ruleId ?? '')?.[1]) || undefined;

export const envelopeOf = (layout: Layout, { name, group }: MachineRequest): ReturnType<Layout['envelope']> =>
  layout.envelope({ ...group.machine.metadata, [TAG.machine]: name });

/** A name in the cluster's resource group, or a whole id. */
export const resolve = (layout: Layout, type: string, name: string): string =>
  name.startsWith('/') ? name : layout.idOf(`${type}/${name}`);

export const SECURITY_GROUPS = 'Microsoft.Network/networkSecurityGroups';
export const AVAILABILITY_SETS = 'Microsoft.Compute/availabilitySets';

/** One for each of the machine's networks. The first has what leads in from outside. */
export function cardModels(
  layout: Layout,
  site: Site,
  request: MachineRequest,
  fixed: readonly (FixedAddress | undefined)[],
): NetworkInterface[] {
  const { networks = [], publicAddress, securityGroups: [own] = [] } = request.group.machine;
  const usual = layout.subnetOf(request);
  const addressId = layout.idOf(`Microsoft.Network/publicIPAddresses/${addressName(request.name)}`);
  const ruleId = layout.balancerPart(`inboundNatRules/${sshRuleName(layout.sshPortOf(request))}`);
  const outside = {
    ...(publicAddress && { publicIPAddress: { id: addressId, deleteOption: 'Delete' } }),
    ...(layout.forwardsSsh && { loadBalancerInboundNatRules: [{ id: ruleId }] }),
  };
  return Array.from({ length: Math.max(networks.length, 1) }, (_, index) => {
    const { subnet: name = usual.name, nameservers } = networks[index] ?? {};
    const unguarded = !subnetIn(site, { name })?.networkSecurityGroup;
    const guard = own ? resolve(layout, SECURITY_GROUPS, own) : unguarded && securityGroupId(layout, site, usual);
    const address = fixed[index]?.address;
    return {
      ...envelopeOf(layout, request),
      ...(guard && { networkSecurityGroup: { id: guard } }),
      ...(nameservers?.length && { dnsSettings: { dnsServers: nameservers } }),
      ipConfigurations: [
        {
          name: 'primary',
          primary: true,
          subnet: { id: layout.subnetId(name) },
          privateIPAllocationMethod: address ? 'Static' : 'Dynamic',
          privateIPAddress: address,
          ...(index === 0 && outside),
        },
      ],
    };
  });
}

export interface Makings {
  readonly boot: Boot;
  readonly image: Image;
  readonly size: Size | undefined;
  readonly zone: string | undefined;
  readonly cardIds: readonly string[];
}

function identityOf(identity: string | undefined): VirtualMachine['identity'] {
  if (identity === undefined) return undefined;
  if (identity === 'system') return { type: 'SystemAssigned' };
  return { type: 'UserAssigned', userAssignedIdentities: { [identity]: {} } };
}

/** Its disks and interfaces are marked to go with it, which is not Azure's default. */
export function vmModel(layout: Layout, request: MachineRequest, makings: Makings): VirtualMachine {
  const { boot, image, size, zone, cardIds } = makings;
  const { name, group } = request;
  const { diskGiB, dataDisks = [], placement, identity, spot } = group.machine;
  const { diskType = size?.premiumDisks ? 'Premium_LRS' : 'StandardSSD_LRS' } = group.machine;
  const scaleSet = layout.scaleSetOf(request);
  const key = { path: `/home/${boot.user}/.ssh/authorized_keys`, keyData: boot.publicKey.trim() };
  return {
    ...envelopeOf(layout, request),
    zones: zone ? [zone] : undefined,
    plan: image.plan,
    identity: identityOf(identity),
    hardwareProfile: { vmSize: sizeNameOf(group) },
    storageProfile: {
      imageReference: image.reference,
      osDisk: {
        name: `${name}-os`,
        createOption: 'FromImage',
        deleteOption: 'Delete',
        caching: 'ReadWrite',
        diskSizeGB: diskGiB,
        managedDisk: { storageAccountType: diskType },
      },
      dataDisks: dataDisks.map((disk, lun) => ({
        lun,
        name: `${name}-${disk.name ?? `data${lun}`}`,
        createOption: 'Empty',
        deleteOption: 'Delete',
        diskSizeGB: disk.sizeGiB,
        managedDisk: { storageAccountType: disk.type ?? diskType },
      })),
    },
    osProfile: {
      computerName: name,
      adminUsername: boot.user,
      customData: Buffer.from(boot.userData).toString('base64'),
      linuxConfiguration: { disablePasswordAuthentication: true, ssh: { publicKeys: [key] } },
    },
    networkProfile: {
      networkInterfaces: cardIds.map((id, index) => ({ id, primary: index === 0, deleteOption: 'Delete' })),
    },
    diagnosticsProfile: { bootDiagnostics: { enabled: true } },
    ...(placement && { availabilitySet: { id: resolve(layout, AVAILABILITY_SETS, placement) } }),
    ...(scaleSet && {
      virtualMachineScaleSet: { id: layout.idOf(`Microsoft.Compute/virtualMachineScaleSets/${scaleSet}`) },
    }),
    // An evicted machine keeps its disk, so that `apply` can start it again.
    ...(spot && {
      priority: 'Spot',
      evictionPolicy: 'Deallocate',
      billingProfile: { maxPrice: Number(spot.maxPrice ?? -1) },
    }),
  };
}
