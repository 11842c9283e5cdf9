import type {
  LoadBalancer,
  NatGateway,
  NetworkSecurityGroup,
  PublicIPAddress,
  RouteTable,
  Subnet,
  VirtualNetwork,
} from '@azure/arm-network';
import type { ResourceGroup } from '@azure/arm-resources';
import type { Arm } from './arm.ts';
import { type Layout, named, same, type SubnetPlan } from './layout.ts';

/** The network around the machines, as Azure has it now. The lists hold all of the resource group, whoever made it. */
export interface Site {
  readonly group: ResourceGroup | undefined;
  readonly network: VirtualNetwork | undefined;
  readonly addresses: readonly PublicIPAddress[];
  readonly gateways: readonly NatGateway[];
  readonly securityGroups: readonly NetworkSecurityGroup[];
  readonly routeTables: readonly RouteTable[];
  readonly balancers: readonly LoadBalancer[];
  /** The user's public address that `spec.endpoint` names. */
  readonly borrowedAddress: PublicIPAddress | undefined;
}

/** The host of `spec.endpoint`, if the public load balancer is to answer at it. */
export const publicEndpointOf = (layout: Layout): string | undefined =>
  layout.balancesApi && !layout.internal ? layout.context.cluster.spec.endpoint?.host : undefined;

export async function readSite(arm: Arm, layout: Layout, signal: AbortSignal): Promise<Site> {
  const { group: name } = arm.settings;
  const { network: vnet } = layout;
  const host = publicEndpointOf(layout);
  const [group, network, addresses, gateways, securityGroups, routeTables, balancers, everywhere] = await Promise.all([
    arm.find(`the resource group ${name}`, signal, (sdk) => sdk.resources.resourceGroups.get(name)),
    arm.find(`the network ${vnet.name}`, signal, (sdk) => sdk.network.virtualNetworks.get(vnet.group, vnet.name)),
    arm.list('the public addresses', signal, (sdk) => sdk.network.publicIPAddresses.list(name)),
    arm.list('the NAT gateways', signal, (sdk) => sdk.network.natGateways.list(name)),
    arm.list('the security groups', signal, (sdk) => sdk.network.networkSecurityGroups.list(name)),
    arm.list('the route tables', signal, (sdk) => sdk.network.routeTables.list(name)),
    arm.list('the load balancers', signal, (sdk) => sdk.network.loadBalancers.list(name)),
    host ? arm.list('the public addresses', signal, (sdk) => sdk.network.publicIPAddresses.listAll()) : [],
  ]);
  const borrowedAddress = everywhere.find((each) => each.ipAddress === host || same(each.dnsSettings?.fqdn, host));
  return { group, network, addresses, gateways, securityGroups, routeTables, balancers, borrowedAddress };
}

export const rangesOf = (subnet: Subnet): string[] =>
  subnet.addressPrefix ? [subnet.addressPrefix] : (subnet.addressPrefixes ?? []);

/** A subnet has no tags, so one that is added to the user's network is put on record before it is made. */
export const subnetKey = (name: string): string => `azure/subnet/${name.toLowerCase()}`;

export const ownsSubnet = (layout: Layout, name: string): boolean => !!layout.context.recall(subnetKey(name));

export const subnetIn = (site: Site, { name }: Pick<SubnetPlan, 'name'>): Subnet | undefined =>
  named(site.network?.subnets, name);

/** The subnet exists, and Slipway did not make it. */
export const isBorrowed = (layout: Layout, site: Site, plan: SubnetPlan): boolean =>
  !!subnetIn(site, plan) && !ownsSubnet(layout, plan.name) && !layout.owns(site.network);

/** The group that guards a subnet's machines: the subnet's own, or else the one that the layout names. */
export const securityGroupId = (layout: Layout, site: Site, plan: SubnetPlan): string =>
  subnetIn(site, plan)?.networkSecurityGroup?.id ??
  layout.idOf(`Microsoft.Network/networkSecurityGroups/${plan.securityGroup}`);

export const balancerIn = (layout: Layout, site: Site): LoadBalancer | undefined =>
  layout.balancer ? named(site.balancers, layout.balancer) : undefined;

/** The public load balancer's address. */
export const frontAddress = (layout: Layout, site: Site): PublicIPAddress | undefined =>
  publicEndpointOf(layout) ? site.borrowedAddress : named(site.addresses, layout.balancerAddress);
