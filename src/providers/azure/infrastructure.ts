import type { PublicIPAddress } from '@azure/arm-network';
import type { Task } from '../../engine/step.ts';
import { SlipwayError } from '../../model/error.ts';
import { mapLimit } from '../../util/concurrency.ts';
import { type Arm, type Clients, pauses, POLLING } from './arm.ts';
import { balancerModel, isComplete } from './balancer.ts';
import { ruleChanges, rulesFor } from './firewall.ts';
import { type Layout, named, same, type Tagged } from './layout.ts';
import { rangesFor, spacesFor } from './ranges.ts';
import { AZURE, FIELD } from './settings.ts';
import {
  balancerIn,
  frontAddress,
  isBorrowed,
  publicEndpointOf,
  rangesOf,
  readSite,
  securityGroupId,
  type Site,
  subnetIn,
  subnetKey,
} from './site.ts';

/** One thing that is missing or wrong. It has no `run` while something that it needs is missing too. */
interface Work {
  readonly doing: string;
  readonly run?: ((sdk: Clients) => Promise<unknown>) | undefined;
}

/** Each round makes all that the last has made possible. A sound site takes five. */
const MOST_ROUNDS = 12;

export const STANDARD_ADDRESS: PublicIPAddress = { sku: { name: 'Standard' }, publicIPAllocationMethod: 'Static' };

const isSound = (resource: { provisioningState?: string } | undefined): boolean =>
  !!resource && !['Failed', 'Deleting'].includes(resource.provisioningState ?? '');

const when = (ready: unknown, doing: string, run: Work['run']): Work => ({ doing, run: ready ? run : undefined });

/** Only subnets that Slipway makes get its NAT gateway. */
const needsEgress = (layout: Layout, site: Site): boolean =>
  layout.subnets.some((plan) => !isBorrowed(layout, site, plan));

export const addressesFor = (layout: Layout, site: Site): string[] => [
  ...(needsEgress(layout, site) ? [layout.egress] : []),
  ...(layout.balancer && !layout.internal && !publicEndpointOf(layout) ? [layout.balancerAddress] : []),
];

function* outsideWork(layout: Layout, site: Site): Generator<Work> {
  const { group } = layout.settings;
  for (const name of addressesFor(layout, site)) {
    const present = named(site.addresses, name);
    if (isSound(present) && present?.ipAddress) continue;
    yield when(site.group, `make the public address ${name}`, ({ network }) =>
      network.publicIPAddresses.beginCreateOrUpdateAndWait(
        group,
        name,
        { ...layout.envelope(), ...STANDARD_ADDRESS },
        POLLING,
      ),
    );
  }
  if (!needsEgress(layout, site) || isSound(named(site.gateways, layout.egress))) return;
  const address = named(site.addresses, layout.egress);
  const model = { ...layout.envelope(), sku: { name: 'Standard' }, publicIpAddresses: [{ id: address?.id }] };
  yield when(address?.ipAddress, `make the NAT gateway ${layout.egress}`, ({ network }) =>
    network.natGateways.beginCreateOrUpdateAndWait(group, layout.egress, model, POLLING),
  );
}

function* securityWork(layout: Layout, site: Site): Generator<Work> {
  const { group } = layout.settings;
  const egress = named(site.addresses, layout.egress)?.ipAddress;
  const ready = site.group && (egress || !needsEgress(layout, site));
  const plans = layout.subnets.filter(
    (plan) => !isBorrowed(layout, site, plan) || !subnetIn(site, plan)?.networkSecurityGroup,
  );
  for (const name of new Set(plans.map((plan) => plan.securityGroup))) {
    const [present, rules] = [named(site.securityGroups, name), rulesFor(layout, name, egress)];
    if (present && !layout.owns(present)) continue;
    if (!isSound(present)) {
      const model = { ...layout.envelope(), securityRules: present?.securityRules ?? rules };
      yield when(ready, `make the security group ${name}`, ({ network }) =>
        network.networkSecurityGroups.beginCreateOrUpdateAndWait(group, name, model, POLLING),
      );
      continue;
    }
    const changes = ruleChanges(rules, present?.securityRules);
    if (changes.length === 0) continue;
    yield when(ready, `change the rules of ${name}`, async ({ network: { securityRules } }) => {
      for (const { name: each, rule } of changes) {
        if (rule) await securityRules.beginCreateOrUpdateAndWait(group, name, each, rule, POLLING);
        else await securityRules.beginDeleteAndWait(group, name, each, POLLING);
      }
    });
  }
}

function* networkWork(layout: Layout, site: Site): Generator<Work> {
  const { network: vnet, settings } = layout;
  if (!site.network || (layout.owns(site.network) && !isSound(site.network))) {
    const addressSpace = { addressPrefixes: spacesFor(settings.spec.networkRange, layout.subnets) };
    const model = site.network ?? { ...layout.envelope(), addressSpace };
    yield when(site.group, `make the network ${vnet.name}`, ({ network }) =>
      network.virtualNetworks.beginCreateOrUpdateAndWait(vnet.group, vnet.name, model, POLLING),
    );
  }
  const missing = layout.subnets.filter((plan) => !isBorrowed(layout, site, plan) && !isSound(subnetIn(site, plan)));
  if (missing.length === 0) return;
  const tables = new Set(missing.flatMap(({ routeTable }) => routeTable ?? []));
  const newTables = [...tables].filter((name) => !named(site.routeTables, name));
  for (const name of newTables) {
    yield when(site.group, `make the route table ${name}`, ({ network }) =>
      network.routeTables.beginCreateOrUpdateAndWait(settings.group, name, layout.envelope(), POLLING),
    );
  }
  const gateway = named(site.gateways, layout.egress);
  const guards = missing.map((plan) => named(site.securityGroups, plan.securityGroup));
  const ready = [site.network, gateway, ...guards].every(isSound) && newTables.length === 0;
  // A network takes one change at a time.
  yield when(ready, `make the subnets of ${vnet.name}`, async ({ network }) => {
    const spaces = site.network?.addressSpace?.addressPrefixes ?? [];
    const plans = missing.map((plan) => ({ ...plan, range: subnetIn(site, plan)?.addressPrefix ?? plan.range }));
    const ranges = rangesFor(plans, spaces, site.network?.subnets?.flatMap(rangesOf) ?? []);
    for (const [index, plan] of missing.entries()) {
      await layout.context.remember(subnetKey(plan.name), 'made');
      const model = {
        addressPrefix: ranges[index],
        networkSecurityGroup: { id: securityGroupId(layout, site, plan) },
        natGateway: { id: gateway?.id },
        routeTable: plan.routeTable ? { id: named(site.routeTables, plan.routeTable)?.id } : undefined,
        defaultOutboundAccess: false,
      };
      await network.subnets.beginCreateOrUpdateAndWait(vnet.group, vnet.name, plan.name, model, POLLING);
    }
  });
}

function* balancerWork(layout: Layout, site: Site): Generator<Work> {
  const [name, present] = [layout.balancer, balancerIn(layout, site)];
  // One that a Service's rule has left in a failed state goes on serving, and is the cloud controller's to mend.
  const shared = (present?.frontendIPConfigurations?.length ?? 0) > 1;
  if (!name || (present && isComplete(layout, present) && (isSound(present) || shared))) return;
  const front = layout.internal ? subnetIn(site, layout.controlPlaneSubnet) : frontAddress(layout, site)?.ipAddress;
  yield when(site.group && front, `make the load balancer ${name}`, ({ network }) =>
    network.loadBalancers.beginCreateOrUpdateAndWait(
      layout.settings.group,
      name,
      balancerModel(layout, site, present),
      POLLING,
    ),
  );
}

/** All that stands between the site and the spec. */
export function workFor(layout: Layout, site: Site): Work[] {
  const { group } = layout.settings;
  const makeGroup: Work = {
    doing: `make the resource group ${group}`,
    run: ({ resources }) => resources.resourceGroups.createOrUpdate(group, layout.envelope()),
  };
  const parts = [outsideWork, securityWork, networkWork, balancerWork];
  return [...(site.group ? [] : [makeGroup]), ...parts.flatMap((part) => [...part(layout, site)])];
}

/** Those that the user may bring are found by name, and these must be the cluster's. */
function refuseStrangers(layout: Layout, site: Site): void {
  const all: Tagged[] = [...site.addresses, ...site.gateways, ...site.balancers];
  const names = [layout.egress, layout.balancerAddress, layout.balancer];
  for (const each of all) if (names.some((name) => same(name, each.name))) layout.ours(each);
}

export async function ensureSite(arm: Arm, layout: Layout, task: Task): Promise<Site> {
  const pause = pauses(task.signal);
  let last = '';
  for (let round = 1; ; round++) {
    const site = await readSite(arm, layout, task.signal);
    refuseStrangers(layout, site);
    const work = workFor(layout, site);
    if (work.length === 0) return site;
    const left = work.map(({ doing }) => doing).join('; ');
    if (round > MOST_ROUNDS) {
      throw new SlipwayError(`The network on Azure does not become what the spec says. Still to do: ${left}.`, {
        code: 'PROVIDER_REFUSED',
        subject: AZURE,
        fix: `Look in the resource group's activity log for a policy that undoes changes, and check ${FIELD}.`,
      });
    }
    if (left === last) await pause();
    last = left;
    await mapLimit(work, work.length, async ({ doing, run }) => run && arm.change(doing, task, run));
  }
}
