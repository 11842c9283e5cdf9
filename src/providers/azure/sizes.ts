import type { ResourceSku } from '@azure/arm-compute';
import type { Arm } from './arm.ts';
import { same } from './layout.ts';

export const DEFAULT_SIZE = 'Standard_D2s_v5';

/** A VM size, as the subscription is offered it in the region. */
export interface Size {
  readonly name: string;
  /** The name of the quota that its cores count against. */
  readonly family: string;
  readonly cpus: number;
  readonly memoryGiB: number;
  readonly arm: boolean;
  /** `V1`, `V2` or both. */
  readonly generations: readonly string[];
  readonly premiumDisks: boolean;
  readonly spot: boolean;
  readonly maxDataDisks: number;
  readonly maxInterfaces: number;
  readonly zones: readonly string[];
  /** Why the subscription may not use it. */
  readonly barred: string | undefined;
}

function sizeOf(sku: ResourceSku, location: string): Size {
  const of = (name: string): string | undefined => sku.capabilities?.find((each) => each.name === name)?.value;
  const limits = (type: string): NonNullable<ResourceSku['restrictions']> =>
    sku.restrictions?.filter((each) => each.type === type) ?? [];
  const barredZones = limits('Zone').flatMap((each) => each.restrictionInfo?.zones ?? []);
  const zones = sku.locationInfo?.find((each) => same(each.location, location))?.zones ?? [];
  return {
    name: sku.name ?? '',
    family: sku.family ?? '',
    cpus: Number(of('vCPUs') ?? 0),
    memoryGiB: Number(of('MemoryGB') ?? 0),
    arm: of('CpuArchitectureType') === 'Arm64',
    generations: (of('HyperVGenerations') ?? 'V1').split(','),
    premiumDisks: of('PremiumIO') === 'True',
    spot: of('LowPriorityCapable') !== 'False',
    maxDataDisks: Number(of('MaxDataDiskCount') ?? Infinity),
    maxInterfaces: Number(of('MaxNetworkInterfaces') ?? Infinity),
    zones: zones.filter((zone) => !barredZones.includes(zone)).toSorted(),
    barred: limits('Location')[0]?.reasonCode,
  };
}

export async function readSizes(arm: Arm, signal: AbortSignal): Promise<Size[]> {
  const { location } = arm.settings;
  const filter = `location eq '${location.replaceAll("'", "''")}'`;
  const skus = await arm.list('the VM sizes', signal, (sdk) => sdk.compute.resourceSkus.list({ filter }));
  return skus.filter((sku) => sku.resourceType === 'virtualMachines').map((sku) => sizeOf(sku, location));
}
