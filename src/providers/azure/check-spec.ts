import { type Finding, groupSubject, machineSubject, type Subject } from '../../model/finding.ts';
import { groupsOf, type NamedGroup } from '../../spec/groups.ts';
import { endpointType } from '../../spec/schema.ts';
import { familyOf, isAddress } from '../../util/cidr.ts';
import { didYouMean } from '../../util/suggest.ts';
import { madeRequests } from '../../guest/requests.ts';
import { isImageName, STOCK_IMAGES } from './images.ts';
import { API_PORT, type Layout, same } from './layout.ts';
import { error, FIELD, warning } from './settings.ts';

const UNSUPPORTED = 'PROVIDER_FIELD_UNSUPPORTED';
const INVALID = 'PROVIDER_SETTING_INVALID';
const SYSTEM_DISKS = ['Standard_LRS', 'StandardSSD_LRS', 'StandardSSD_ZRS', 'Premium_LRS', 'Premium_ZRS'];
const DATA_DISKS = [...SYSTEM_DISKS, 'PremiumV2_LRS'];
const LONGEST_VM_NAME = 63;
/** Azure allows 50, and three are Slipway's. */
const MOST_TAGS = 47;
const IDENTITY =
  /^\/subscriptions\/[^/]+\/resourceGroups\/[^/]+\/providers\/Microsoft\.ManagedIdentity\/userAssignedIdentities\/[^/]+$/i;

function* checkDiskType(
  field: string,
  type: string | undefined,
  known: string[],
  subject?: Subject,
): Generator<Finding> {
  if (type === undefined || known.includes(type)) return;
  const fix = `${didYouMean(type, known)}Use one of: ${known.join(', ')}.`;
  yield error(INVALID, `${field} is "${type}", which such a disk cannot be.`, fix, subject);
}

function* checkTags(
  field: string,
  tags: Record<string, string> = {},
  more: number,
  subject?: Subject,
): Generator<Finding> {
  const bad = Object.entries(tags).find(([name, value]) => /[<>%&\\?/]/.test(name) || value.length > 256);
  const fix = 'A name may have none of < > % & \\ ? /, and a value at most 256 characters.';
  if (bad) yield error(INVALID, `${field} has "${bad[0]}", which Azure does not take as a tag.`, fix, subject);
  if (Object.keys(tags).length + more > MOST_TAGS)
    yield error(INVALID, `${field} makes for too many tags.`, `Keep to ${MOST_TAGS} in all.`, subject);
}

function* checkGroup(layout: Layout, { name, role, group }: NamedGroup): Generator<Finding> {
  const { machine, zones = [], pool } = group;
  const subject = groupSubject(name);
  const refuse = (field: string, says: string, fix: string, code: Finding['code'] = UNSUPPORTED): Finding =>
    error(code, `machine.${field} of ${name} ${says}.`, fix, subject);
  if (machine.image && !isImageName(machine.image))
    yield refuse(
      'image',
      'is not an image of Azure',
      'Write publisher:offer:sku:version, or the id of an image.',
      INVALID,
    );
  if (!machine.image && group.os.family && !STOCK_IMAGES[group.os.family])
    yield refuse(
      'image',
      `is not set, and Slipway knows no image of ${group.os.family}`,
      'Name one.',
      'IMAGE_NOT_FOUND',
    );
  if (machine.spot && role !== 'worker')
    yield refuse('spot', 'would let Azure take etcd or the API away', 'Use spot machines for workers only.');
  if (machine.placement && (pool || zones.length > 0 || machine.spot))
    yield refuse('placement', 'is an availability set, which goes with none of pool, zones and spot', 'Remove one.');
  if ((machine.securityGroups?.length ?? 0) > 1)
    yield refuse('securityGroups', 'has several, and an interface takes one', 'Put their rules in one group.');
  if (machine.identity && machine.identity !== 'system' && !IDENTITY.test(machine.identity))
    yield refuse('identity', 'is neither `system` nor the id of an identity', 'See `az identity list`.', INVALID);
  if ((machine.diskGiB ?? 0) > 4095) yield refuse('diskGiB', 'is more than 4095', 'Add dataDisks instead.', INVALID);
  yield* checkDiskType(`machine.diskType of ${name}`, machine.diskType, SYSTEM_DISKS, subject);
  for (const { type } of machine.dataDisks ?? [])
    yield* checkDiskType(`The type of a data disk of ${name}`, type, DATA_DISKS, subject);
  const shared = Object.keys(layout.settings.spec.metadata ?? {}).length;
  if (machine.metadata) yield* checkTags(`machine.metadata of ${name}`, machine.metadata, shared, subject);
  for (const [index, network] of (machine.networks ?? []).entries()) {
    if (network.name && !same(network.name, layout.network.name))
      yield refuse(`networks[${index}].name`, `is not the cluster's network`, `Set ${FIELD}.network instead.`);
    for (const field of ['gateway', 'prefixLength'] as const)
      if (network[field]) yield refuse(`networks[${index}].${field}`, 'follows from the subnet on Azure', 'Remove it.');
  }
}

function* checkEndpoint(layout: Layout): Generator<Finding> {
  const { endpoint, controlPlane } = layout.context.cluster.spec;
  const type = endpoint && endpointType(endpoint);
  if (!endpoint && (controlPlane.hosts?.length ?? 0) > 1) {
    const fix = 'Put a load balancer of your own before them, and name it in spec.endpoint with the type external.';
    yield error('ENDPOINT_MISSING', 'Several control planes that are hosts of yours need an endpoint.', fix);
  }
  if (type === 'floating') {
    yield error(
      UNSUPPORTED,
      "spec.endpoint is a floating address, and Azure's networks do not carry ARP or VRRP.",
      'Leave the endpoint out, or set its type to provider or external.',
    );
  }
  if (endpoint && type === 'provider') {
    if (controlPlane.hosts) {
      const fix = 'Put a load balancer of your own before them, and set the type to external.';
      yield error(UNSUPPORTED, "spec.endpoint.type is provider, but the control planes are the user's hosts.", fix);
    } else if (layout.internal && (!isAddress(endpoint.host) || endpoint.port !== API_PORT)) {
      const fix = `Give a free address of the control planes' subnet and port ${API_PORT}. Names go in kubernetes.certSANs.`;
      yield error(UNSUPPORTED, 'spec.endpoint cannot be that of an internal load balancer.', fix);
    }
  }
}

/** What is wrong whatever Azure holds. */
export function* checkSpec(layout: Layout): Generator<Finding> {
  const { spec } = layout.settings;
  const { spec: cluster } = layout.context.cluster;
  const { allowedRanges: { api = [], ssh = [] } = {} } = spec;
  const ranges = {
    'spec.network.pods': cluster.network.pods,
    [`${FIELD}.allowedRanges`]: [...api, ...ssh],
    [`${FIELD}.networkRange`]: [spec.networkRange ?? ''],
    [`A subnet of ${FIELD}`]: layout.subnets.map(({ range }) => range ?? ''),
  };
  for (const [field, list] of Object.entries(ranges)) {
    if (list.some((range) => familyOf(range) === 'ipv6'))
      yield error(UNSUPPORTED, `${field} has an IPv6 range, and Slipway makes IPv4 networks on Azure.`, 'Remove it.');
  }
  if (cluster.network.mode === 'direct') {
    const message = "spec.network.mode is direct, and Azure's networks do not deliver packets to pods' addresses.";
    yield error(UNSUPPORTED, message, 'Remove it, so that pods talk over VXLAN.');
  }
  if (!/^[-\p{L}\p{N}_.()]{1,90}(?<!\.)$/u.test(layout.settings.group)) {
    const fix = 'Use at most 90 letters, digits and - _ . ( ), with no full stop at the end.';
    yield error(INVALID, `${FIELD}.resourceGroup is not the name of a resource group.`, fix);
  }
  if (spec.allowedRanges && layout.internal && !layout.bastion) {
    yield warning(
      'ALLOWED_RANGES_UNUSED',
      `${FIELD}.allowedRanges narrows only what comes from outside the virtual network and its peers.`,
      'To narrow what is inside too, name a securityGroup of your own for each subnet.',
    );
  }
  yield* checkEndpoint(layout);
  yield* checkTags(`${FIELD}.metadata`, spec.metadata, 0);
  yield* checkDiskType(`${FIELD}.csi.diskType`, spec.csi?.diskType, [...DATA_DISKS, 'UltraSSD_LRS']);
  for (const group of groupsOf(cluster)) if (!group.group.hosts) yield* checkGroup(layout, group);
  const long = madeRequests(layout.context).find(({ name }) => name.length > LONGEST_VM_NAME);
  if (long) {
    const message = `${long.name} is longer than the ${LONGEST_VM_NAME} characters that a VM's name may have.`;
    yield error(INVALID, message, 'Shorten the name of its group.', machineSubject(long.name));
  }
}
