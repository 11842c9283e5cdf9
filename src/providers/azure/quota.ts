import type { VirtualMachine } from '@azure/arm-compute';
import type { Finding } from '../../model/finding.ts';
import { rolloutOf } from '../../spec/groups.ts';
import type { MachineRequest } from '../provider.ts';
import type { Arm } from './arm.ts';
import { sizeNameOf } from './catalog.ts';
import { addressesFor } from './infrastructure.ts';
import { type Layout, named } from './layout.ts';
import { error } from './settings.ts';
import { balancerIn, type Site } from './site.ts';
import type { Size } from './sizes.ts';

const ADDRESS_QUOTAS = ['PublicIPAddresses', 'StandardSkuPublicIpAddresses', 'IPv4StandardSkuPublicIpAddresses'];

export interface Demand {
  readonly site: Site;
  readonly sizes: readonly Size[];
  readonly requests: readonly MachineRequest[];
  /** The cluster's. */
  readonly vms: readonly VirtualMachine[];
}

/** How much more of each quota, by its name in lower case, the cluster needs at its peak. */
function needsOf(layout: Layout, { site, sizes, requests, vms }: Demand): Map<string, number> {
  const needs = new Map<string, number>();
  const add = (quota: string, amount: number): void =>
    void needs.set(quota.toLowerCase(), (needs.get(quota.toLowerCase()) ?? 0) + amount);
  const count = (sizeName: string, spot: boolean, sign: 1 | -1): void => {
    const { cpus = 0, family = '' } = named(sizes, sizeName) ?? {};
    for (const quota of spot ? ['lowPriorityCores'] : ['cores', family]) add(quota, sign * cpus);
    add('virtualMachines', sign);
  };
  const coming = requests.filter(({ name, leaving }) => !leaving && !named(vms, name));
  for (const { group } of coming) count(sizeNameOf(group), !!group.machine.spot, 1);
  // Machines are replaced in turns, so all but the last turn's have given their share back by the peak.
  for (const [groupName, group] of new Map(coming.map((each) => [each.groupName, each.group]))) {
    const ofGroup = (each: MachineRequest): boolean => each.groupName === groupName;
    const leavers = requests
      .filter((each) => ofGroup(each) && each.leaving)
      .flatMap(({ name }) => named(vms, name) ?? []);
    const replaced = leavers.slice(0, coming.filter(ofGroup).length).slice(rolloutOf(group).maxSurge);
    for (const vm of replaced) count(vm.hardwareProfile?.vmSize ?? '', vm.priority === 'Spot', -1);
  }
  const shared = addressesFor(layout, site).filter((name) => !named(site.addresses, name));
  const own = coming.filter(({ group }) => group.machine.publicAddress);
  for (const quota of ADDRESS_QUOTAS) add(quota, shared.length + own.length);
  if (!site.network) add('VirtualNetworks', 1);
  if (layout.balancer && !balancerIn(layout, site)) add('StandardSkuLoadBalancers', 1);
  return needs;
}

export async function checkQuota(arm: Arm, layout: Layout, demand: Demand, signal: AbortSignal): Promise<Finding[]> {
  const { location } = arm.settings;
  const needs = needsOf(layout, demand);
  if (![...needs.values()].some((amount) => amount > 0)) return [];
  const usages = await Promise.all([
    arm.list('the quotas of Compute', signal, (sdk) => sdk.compute.usage.list(location)),
    arm.list('the quotas of Network', signal, (sdk) => sdk.network.usages.list(location)),
  ]);
  return usages.flat().flatMap(({ name: { value = '', localizedValue = value }, currentValue, limit }) => {
    const need = needs.get(value.toLowerCase()) ?? 0;
    if (need <= 0 || limit < 0 || currentValue + need <= limit) return [];
    return error(
      'QUOTA_EXCEEDED',
      `The quota "${localizedValue}" in ${location} is too small: the cluster needs ${need} more, and ${Math.max(limit - currentValue, 0)} of ${limit} are free.`,
      `Ask for at least ${currentValue + need} on the Quotas page of the Azure portal, or use fewer or smaller machines, another family or another region.`,
      { kind: 'Quota', name: value },
    );
  });
}
