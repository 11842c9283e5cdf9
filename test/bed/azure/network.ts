import { contains, hasHostBits, isCidr, nthAddress, overlaps, prefixOf } from '../../../src/util/cidr.ts';
import { PUBLIC_PREFIX } from '../backed/index.ts';
import type { Subscription } from './subscription.ts';
import { demand, type Kind, referencesIn, type Resource, same, shouting, type Store, topOf } from './store.ts';

const isUnique = (values: unknown[]) => new Set(values).size === values.length;

/** The parts of interfaces and load balancers that hold an address. */
const ipConfigurations = (store: Store): Resource[] => [
  ...store.ofType('networkInterfaces').flatMap(({ properties }) => properties.ipConfigurations),
  ...store.ofType('loadBalancers').flatMap(({ properties }) => properties.frontendIPConfigurations),
];

export const configurationsUsing = (store: Store, id: string): Resource[] =>
  ipConfigurations(store).filter((part) => [...referencesIn(part)].some((reference) => same(reference, id)));

/** No two machines of a backing may have one address, so all networks share them out together. */
function giveAddress(store: Store, part: Resource, taken: Set<string>): void {
  const { properties } = part;
  const range = store.get(properties.subnet?.id)?.properties.addressPrefix;
  demand(range, 'IpConfigurationSubnetRequired', `${part.id} has no subnet.`);
  for (const other of ipConfigurations(store))
    if (!same(other.id, part.id)) taken.add(other.properties.privateIPAddress);
  const usable = Array.from({ length: Math.min(2 ** (32 - prefixOf(range)) - 5, 250) }, (_, n) =>
    nthAddress(range, n + 4),
  );
  if (properties.privateIPAllocationMethod === 'Static') {
    const address = properties.privateIPAddress;
    demand(contains(range, address), 'PrivateIPAddressNotInSubnet', `${address} is not in ${range}.`);
    demand(
      ![0, 1, 2, 3].some((n) => nthAddress(range, n) === address),
      'PrivateIPAddressInReservedRange',
      `${address} is reserved.`,
    );
    demand(!taken.has(address), 'PrivateIPAddressInUse', `${address} is in use.`);
  } else {
    const before = store.get(part.id)?.properties.privateIPAddress;
    properties.privateIPAddress = before ?? usable.find((address) => !taken.has(address));
    demand(properties.privateIPAddress, 'SubnetIsFull', `The subnet with ${range} has no address left.`);
  }
  taken.add(properties.privateIPAddress);
}

function demandSoleUser(store: Store, resource: Resource, id: string | undefined, code: string): void {
  const [other] = id ? store.usersOf(id).filter((user) => !same(user.id, resource.id)) : [];
  demand(!other, code, `${id} is in use by ${other?.id}.`);
}

function admitRules({ id, properties: { securityRules } }: Resource): void {
  const rules = securityRules.map(({ properties }: Resource) => properties);
  demand(
    isUnique(rules.map((rule: any) => `${rule.direction} ${rule.priority}`)),
    'SecurityRuleConflict',
    `Rules of ${id} share a priority.`,
  );
  for (const { priority, sourceAddressPrefix: one, sourceAddressPrefixes: many = [] } of rules) {
    demand(priority >= 100 && priority <= 4096, 'SecurityRuleInvalidPriority', `${priority} is not a priority.`);
    demand(!one !== (many.length === 0), 'SecurityRuleParametersMissing', 'A rule needs exactly one kind of source.');
    demand(
      isUnique(many) && many.every((each: string) => isCidr(each) && !hasHostBits(each)),
      'SecurityRuleInvalidAddressPrefix',
      `${many} is invalid.`,
    );
    demand(
      many.every((each: string) => many.every((other: string) => other === each || !contains(other, each))),
      'OverlappingSubnetsNotPermittedInSecurityRule',
      `${many} overlap.`,
    );
  }
}

function admitSubnets({ properties: { addressSpace, subnets } }: Resource): void {
  const ranges: string[] = subnets.map(({ properties }: Resource) => properties.addressPrefix);
  for (const [index, range] of ranges.entries()) {
    demand(
      range && !hasHostBits(range) && prefixOf(range) <= 29,
      'InvalidCIDRNotation',
      `${range} is not a subnet's range.`,
    );
    demand(
      addressSpace.addressPrefixes.some((space: string) => contains(space, range)),
      'NetcfgSubnetRangeOutsideVnet',
      `${range} is outside the network.`,
    );
    demand(
      !ranges.slice(0, index).some((other) => overlaps(other, range)),
      'NetcfgSubnetRangesOverlap',
      `${range} overlaps another subnet.`,
    );
  }
}

function admitBalancer(store: Store, balancer: Resource): void {
  const { frontendIPConfigurations: fronts, loadBalancingRules, inboundNatRules, probes } = balancer.properties;
  demand(balancer.sku?.name === 'Standard', 'BasicSkuRetired', 'Only Standard load balancers can be made.');
  demand(
    new Set(fronts.map(({ properties }: Resource) => !properties.subnet)).size === 1,
    'LoadBalancerFrontendsMixed',
    'Frontends are all public or all private.',
  );
  for (const front of fronts) {
    if (front.properties.subnet) giveAddress(store, front, new Set());
    else
      demand(
        front.properties.publicIPAddress?.id,
        'FrontendIPConfigurationHasNoSubnetOrPublicIP',
        `${front.id} has no address.`,
      );
    demandSoleUser(store, balancer, front.properties.publicIPAddress?.id, 'PublicIPReferencedByMultipleIPConfigs');
  }
  const ports = [...loadBalancingRules, ...inboundNatRules].map(
    ({ properties }) => `${properties.frontendIPConfiguration.id.toLowerCase()} ${properties.frontendPort}`,
  );
  demand(isUnique(ports), 'RulesUseSameFrontendPort', 'Two rules use one port of a frontend.');
  for (const { properties } of probes)
    demand(
      (properties.protocol === 'Tcp') === !properties.requestPath,
      'ProbeRequestPathInvalid',
      'Only an HTTP probe has a path.',
    );
}

function admitCard(store: Store, card: Resource): void {
  const taken = new Set<string>();
  delete card.properties.virtualMachine;
  for (const part of card.properties.ipConfigurations) {
    const { loadBalancerInboundNatRules = [], loadBalancerBackendAddressPools = [], publicIPAddress } = part.properties;
    giveAddress(store, part, taken);
    demandSoleUser(store, card, publicIPAddress?.id, 'PublicIPAddressInUse');
    for (const { id } of loadBalancerInboundNatRules) demandSoleUser(store, card, id, 'InboundNatRuleInUse');
    const balancers = new Set(
      [...loadBalancerInboundNatRules, ...loadBalancerBackendAddressPools].map(({ id }) => store.get(topOf(id))!),
    );
    const kinds = [...balancers].map(({ properties }) => !properties.frontendIPConfigurations[0].properties.subnet);
    demand(
      isUnique(kinds),
      'NetworkInterfaceUsesMultipleLoadBalancersOfSameType',
      `${card.id} is behind two load balancers.`,
    );
  }
}

export function networkKinds(subscription: Subscription): Record<string, Kind> {
  const { store } = subscription;
  const linkTo = ({ id }: Resource) => ({ id: shouting(id) });
  return {
    publicIPAddresses: {
      inUse: { publicIPAddresses: 'PublicIPAddressCannotBeDeleted' },
      admit(next, present) {
        const isStandard = next.sku?.name === 'Standard' && next.properties.publicIPAllocationMethod === 'Static';
        demand(isStandard, 'StandardSkuPublicIPAddressesMustBeStatic', 'Only static Standard addresses can be made.');
        if (!present) subscription.demandQuota('PublicIPAddresses', 1, 'PublicIPCountLimitReached', 400);
        next.properties.ipAddress = present?.properties.ipAddress;
      },
      provision({ properties }) {
        const taken = store.ofType('publicIPAddresses').map((each) => each.properties.ipAddress);
        properties.ipAddress ??= Array.from({ length: 254 }, (_, n) => `${PUBLIC_PREFIX}${n + 1}`).find(
          (each) => !taken.includes(each),
        );
      },
      view({ id, properties }) {
        const [gateway] = store.usersOf(id).filter(({ type }) => type?.endsWith('/natGateways'));
        properties.ipConfiguration = configurationsUsing(store, id).map(linkTo)[0];
        properties.natGateway = gateway && linkTo(gateway);
      },
    },
    natGateways: {
      inUse: { natGateways: 'NatGatewayInUseBySubnets' },
      admit(next) {
        for (const { id } of next.properties.publicIpAddresses) demandSoleUser(store, next, id, 'PublicIPAddressInUse');
      },
    },
    routeTables: { inUse: { routeTables: 'InUseRouteTableCannotBeDeleted' } },
    networkSecurityGroups: {
      parts: ['securityRules'],
      inUse: { networkSecurityGroups: 'InUseNetworkSecurityGroupCannotBeDeleted' },
      admit: admitRules,
    },
    virtualNetworks: {
      parts: ['subnets'],
      inUse: { virtualNetworks: 'InUseSubnetCannotBeDeleted', subnets: 'InUseSubnetCannotBeDeleted' },
      admit: admitSubnets,
      view({ properties }) {
        for (const subnet of properties.subnets)
          subnet.properties.ipConfigurations = configurationsUsing(store, subnet.id).map(linkTo);
      },
    },
    loadBalancers: {
      parts: ['frontendIPConfigurations', 'backendAddressPools', 'probes', 'loadBalancingRules', 'inboundNatRules'],
      inUse: {
        loadBalancers: 'LoadBalancerInUse',
        inboundNatRules: 'InboundNatRuleInUse',
        backendAddressPools: 'LoadBalancerBackendAddressPoolInUse',
      },
      admit: (next) => admitBalancer(store, next),
      view({ properties }) {
        for (const rule of properties.inboundNatRules)
          rule.properties.backendIPConfiguration = configurationsUsing(store, rule.id).map(linkTo)[0];
      },
    },
    networkInterfaces: {
      parts: ['ipConfigurations'],
      inUse: { networkInterfaces: 'NicInUse' },
      admit: (next) => admitCard(store, next),
      view({ id, properties }) {
        properties.virtualMachine = store.usersOf(id).map(linkTo)[0];
      },
    },
  };
}
