import { notFound } from '../../guest/names.ts';
import { type Finding, groupSubject, type Subject } from '../../model/finding.ts';
import { contains, familyOf, hasHostBits, overlaps, prefixOf } from '../../util/cidr.ts';
import type { MachineRequest } from '../provider.ts';
import { lastPart, type Layout, named, same, type SubnetPlan } from './layout.ts';
import { rangesFor, spacesFor } from './ranges.ts';
import { error, FIELD, regionName, warning } from './settings.ts';
import { isBorrowed, publicEndpointOf, rangesOf, type Site, subnetIn } from './site.ts';

/** Azure keeps these of each subnet for itself. */
const RESERVED_ADDRESSES = 5;

const subnetSubject = (name: string): Subject => ({ kind: 'Subnet', name });

/** The ranges of the network and of each subnet by its name in lower case, as they are or will be. */
function addressPlan(layout: Layout, site: Site): { spaces: string[]; subnets: Map<string, string[]> } {
  const existing = site.network?.subnets ?? [];
  const spaces =
    site.network?.addressSpace?.addressPrefixes ?? spacesFor(layout.settings.spec.networkRange, layout.subnets);
  const missing = layout.subnets.filter((plan) => !subnetIn(site, plan));
  const ranges = rangesFor(missing, spaces, existing.flatMap(rangesOf));
  const subnets = new Map(existing.map((subnet) => [subnet.name?.toLowerCase() ?? '', rangesOf(subnet)]));
  for (const [index, { name }] of missing.entries()) subnets.set(name.toLowerCase(), [ranges[index] ?? []].flat());
  return { spaces, subnets };
}

function* checkNewSubnet(
  { name }: SubnetPlan,
  { spaces, subnets }: ReturnType<typeof addressPlan>,
): Generator<Finding> {
  const [range] = subnets.get(name.toLowerCase()) ?? [];
  const refuse = (says: string): Finding =>
    error(
      'SUBNET_RANGE_INVALID',
      `The subnet ${name} ${says}.`,
      `Give it a free range within ${spaces.join(', ')}.`,
      subnetSubject(name),
    );
  const [other] =
    [...subnets].find(([each, ranges]) => !same(each, name) && ranges.some((r) => range && overlaps(r, range))) ?? [];
  if (!range) yield refuse('is to be made, and the network has no room for it');
  else if (hasHostBits(range) || prefixOf(range) > 29) yield refuse(`cannot have the range ${range}`);
  else if (!spaces.some((space) => contains(space, range))) yield refuse(`has ${range}, which is outside the network`);
  else if (other) yield refuse(`has ${range}, which overlaps the subnet ${other}`);
}

function* checkBorrowedSubnet(layout: Layout, site: Site, plan: SubnetPlan): Generator<Finding> {
  const { natGateway, routeTable, networkSecurityGroup } = subnetIn(site, plan) ?? {};
  const subject = subnetSubject(plan.name);
  if (!natGateway && !routeTable) {
    const message = `The subnet ${plan.name} has neither a NAT gateway nor a route table, so its machines may have no way out.`;
    yield warning('OUTBOUND_ACCESS_MISSING', message, 'Give it one, or name a subnet for Slipway to make.', subject);
  }
  if (plan.routeTable && !same(lastPart(routeTable?.id), plan.routeTable)) {
    const message = `The subnet ${plan.name} exists, and Slipway does not give it the route table ${plan.routeTable}.`;
    yield warning('SUBNET_UNCHANGED', message, 'Attach the table yourself.', subject);
  }
  if (plan.api && !networkSecurityGroup && !layout.internal && layout.settings.spec.allowedRanges?.api) {
    const message = `The nodes reach the API from the outbound address of ${plan.name}, which Slipway did not make.`;
    yield warning('ALLOWED_RANGES_INCOMPLETE', message, 'See that allowedRanges.api has that address.', subject);
  }
}

function* checkSecurityGroup(layout: Layout, site: Site, plan: SubnetPlan): Generator<Finding> {
  const attached = subnetIn(site, plan)?.networkSecurityGroup?.id;
  const guard = attached
    ? (site.securityGroups.find(({ id }) => same(id, attached)) ?? { name: lastPart(attached) })
    : named(site.securityGroups, plan.securityGroup);
  if (!guard || layout.owns(guard)) return;
  const unused = layout.settings.spec.allowedRanges ? ', so allowedRanges does not apply there' : '';
  yield {
    ...warning(
      'SECURITY_GROUP_BORROWED',
      `The subnet ${plan.name} is guarded by your own security group ${guard.name}, which Slipway does not change${unused}.`,
      `See that it lets in SSH${plan.api ? ', and port 6443 from you and from the nodes' : ''}.`,
      subnetSubject(plan.name),
    ),
    ...(!unused && { severity: 'info' }),
  };
}

/** The subnet of each of the machine's interfaces, with its fixed addresses. */
function interfacesOf(layout: Layout, request: MachineRequest): { name: string; addresses: readonly string[] }[] {
  const usual = layout.subnetOf(request).name;
  const { networks = [] } = request.group.machine;
  if (networks.length === 0) return [{ name: usual, addresses: [] }];
  return networks.map(({ subnet = usual, addresses = [] }) => ({ name: subnet, addresses }));
}

function* checkInterfaces(layout: Layout, request: MachineRequest, subnets: Map<string, string[]>): Generator<Finding> {
  const [field, subject] = [`machine.networks of ${request.groupName}`, groupSubject(request.groupName)];
  for (const { name, addresses } of interfacesOf(layout, request)) {
    const ranges = subnets.get(name.toLowerCase());
    if (!ranges) {
      yield notFound({ code: 'SUBNET_NOT_FOUND', what: 'subnet', name, field, candidates: subnets.keys(), subject });
      continue;
    }
    const ends = addresses.flatMap((span) => span.split('-'));
    const stray = ends.find((each) => !ranges.some((range) => contains(range, each)));
    const message = `${field} has ${stray}, which is not in the subnet ${name}.`;
    if (stray) yield error('ADDRESS_POOL_INVALID', message, `Use addresses of ${ranges.join(', ')}.`, subject);
  }
}

function* checkRoom(
  layout: Layout,
  site: Site,
  coming: readonly MachineRequest[],
  subnets: Map<string, string[]>,
): Generator<Finding> {
  const wanted = new Map<string, number>();
  for (const { name } of coming.flatMap((request) => interfacesOf(layout, request)))
    wanted.set(name.toLowerCase(), (wanted.get(name.toLowerCase()) ?? 0) + 1);
  for (const [name, count] of wanted) {
    const ranges = subnets.get(name)?.filter((range) => familyOf(range) === 'ipv4') ?? [];
    const size = ranges.reduce((sum, range) => sum + 2 ** (32 - prefixOf(range)) - RESERVED_ADDRESSES, 0);
    const free = size - (subnetIn(site, { name })?.ipConfigurations?.length ?? 0);
    if (ranges.length === 0 || count <= free) continue;
    const message = `The subnet ${name} has ${Math.max(free, 0)} free addresses, and ${count} are needed.`;
    yield error('SUBNET_FULL', message, 'Use a larger subnet, or fewer machines.', subnetSubject(name));
  }
}

function* checkFront(layout: Layout, site: Site, subnets: Map<string, string[]>): Generator<Finding> {
  const { endpoint } = layout.context.cluster.spec;
  const subject = { kind: 'Endpoint', name: endpoint?.host ?? '' };
  const refuse = (says: string, fix: string): Finding =>
    error('ENDPOINT_UNAVAILABLE', `spec.endpoint.host ${says}.`, `${fix}, or leave the endpoint out.`, subject);
  const ranges = subnets.get(layout.controlPlaneSubnet.name.toLowerCase()) ?? [];
  if (endpoint && layout.balancesApi && layout.internal && !ranges.some((range) => contains(range, endpoint.host)))
    yield refuse(`is not in the control planes' subnet`, `Choose a free address of ${ranges.join(', ')}`);
  if (!publicEndpointOf(layout)) return;
  const address = site.borrowedAddress;
  const user = address?.ipConfiguration?.id ?? address?.natGateway?.id;
  if (!address)
    yield refuse('is neither the address nor the DNS name of a public address in the subscription', 'Make that first');
  else if (!same(address.sku?.name, 'Standard') || regionName(address.location ?? '') !== layout.settings.location)
    yield refuse(
      `is ${address.name}, which is not a Standard address of ${layout.settings.location}`,
      'Use one that is',
    );
  else if (user && !user.toLowerCase().startsWith(layout.balancerPart('').toLowerCase()))
    yield refuse(`is in use by ${user}`, 'Free it');
}

/** Whether the network can be had as the spec says, with room for the machines to come. */
export function* checkSite(layout: Layout, site: Site, coming: readonly MachineRequest[]): Generator<Finding> {
  const { location } = layout.settings;
  const { network } = layout.context.cluster.spec;
  const subject = { kind: 'Network', name: layout.network.name };
  if (site.network && regionName(site.network.location ?? '') !== location) {
    const message = `The network ${layout.network.name} is in ${site.network.location}, and the cluster in ${location}.`;
    yield error('NETWORK_UNSUITABLE', message, `Change ${FIELD}.location or ${FIELD}.network.`, subject);
  }
  const plan = addressPlan(layout, site);
  const used = layout.subnets.flatMap(({ name }) => plan.subnets.get(name.toLowerCase()) ?? []);
  for (const field of ['pods', 'services'] as const) {
    const clashes = (range: string): boolean => network[field].some((each) => overlaps(each, range));
    const [near, far] = [used.find(clashes), [...plan.subnets.values()].flat().find(clashes)];
    if (!far) continue;
    const message = `spec.network.${field} overlaps ${near ?? far}, a subnet of ${layout.network.name}.`;
    yield (near ? error : warning)('NETWORK_OVERLAP', message, `Choose another range for the ${field}.`, subject);
  }
  for (const subnet of layout.subnets) {
    if (!subnetIn(site, subnet)) yield* checkNewSubnet(subnet, plan);
    else if (isBorrowed(layout, site, subnet)) yield* checkBorrowedSubnet(layout, site, subnet);
    yield* checkSecurityGroup(layout, site, subnet);
  }
  for (const request of coming) yield* checkInterfaces(layout, request, plan.subnets);
  yield* checkRoom(layout, site, coming, plan.subnets);
  yield* checkFront(layout, site, plan.subnets);
}
