import ipaddr from 'ipaddr.js';
import { dialDirectly } from '../host/ssh/reach.ts';
import { codeOf, SlipwayError } from '../model/error.ts';
import { clusterSubject, type Finding, machineSubject } from '../model/finding.ts';
import { floatingAddress } from '../node/system/needs.ts';
import type { MachineRequest, ProviderContext } from '../providers/provider.ts';
import type { Group } from '../spec/schema.ts';
import { canonicalAddress, contains, familyOf } from '../util/cidr.ts';
import { within } from '../util/deadline.ts';
import { madeRequests, type Roster } from './requests.ts';

const PROBE_MS = 1000;

export interface FixedAddress {
  readonly address: string;
  readonly prefixLength: number;
  readonly gateway?: string | undefined;
  readonly nameservers?: readonly string[] | undefined;
}

type Network = NonNullable<Group['machine']['networks']>[number];
type Pools = Roster & Pick<ProviderContext, 'cluster'>;

const toNumber = (address: string): bigint =>
  BigInt(`0x${Buffer.from(ipaddr.parse(address).toByteArray()).toString('hex')}`);

const bitsOf = (address: string): number => (familyOf(address) === 'ipv4' ? 32 : 128);

const toAddress = (value: bigint, bits: number): string =>
  ipaddr.fromByteArray([...Buffer.from(value.toString(16).padStart(bits / 4, '0'), 'hex')]).toString();

/** Each address of `FIRST-LAST`, or the one that is given alone. */
export function* addressesIn(span: string): Generator<string> {
  const [first = '', last = first] = span.split('-');
  if (familyOf(first) !== familyOf(last)) return;
  for (let value = toNumber(first), end = toNumber(last); value <= end; value++) yield toAddress(value, bitsOf(first));
}

/** The fewest CIDR ranges that hold exactly those addresses. */
export function rangesIn(span: string): string[] {
  const [first = '', last = first] = span.split('-');
  if (familyOf(first) !== familyOf(last)) return [];
  const [bits, end] = [bitsOf(first), toNumber(last)];
  const ranges: string[] = [];
  for (let value = toNumber(first); value <= end;) {
    let [size, prefix] = [1n, bits];
    while (value % (size * 2n) === 0n && value + size * 2n - 1n <= end) [size, prefix] = [size * 2n, prefix - 1];
    ranges.push(`${toAddress(value, bits)}/${prefix}`);
    value += size;
  }
  return ranges;
}

const keyOf = (name: string): string => `addresses/${name}`;
/** One for each of its interfaces; that of one with DHCP is empty. */
const givenTo = ({ recall }: Pools, name: string): string[] => recall(keyOf(name))?.split(',') ?? [];

function takenIn(context: Pools): Set<string> {
  const { endpoint } = context.cluster.spec;
  const held = context
    .requests()
    .flatMap(({ name, addresses = [], host, group }) => [
      ...givenTo(context, name),
      ...addresses,
      ...(host ? [host.address, ...(host.nodeAddresses ?? [])] : []),
      ...(group.machine.networks ?? []).flatMap(({ gateway }) => gateway ?? []),
    ]);
  return new Set(
    [...held, endpoint?.host ?? ''].filter((each) => ipaddr.isValid(each)).map((each) => canonicalAddress(each)),
  );
}

function firstFree({ addresses = [] }: Network, taken: Set<string>): string | undefined {
  for (const span of addresses) {
    for (const address of addressesIn(span)) {
      if (taken.has(address)) continue;
      taken.add(address);
      return address;
    }
  }
  return undefined;
}

/** An empty text stands for DHCP, and nothing for a pool that has run out. */
function assign(context: Pools, { name, group, identity }: MachineRequest, taken: Set<string>): (string | undefined)[] {
  // An earlier machine of this name may have left its address on record, and another may have it by now.
  const others = identity ? [] : context.requests().filter((other) => other.name !== name);
  const held = new Set(others.flatMap((other) => givenTo(context, other.name)));
  const kept = givenTo(context, name).map((address) => (held.has(address) ? '' : address));
  return (group.machine.networks ?? []).map(
    (network, index) => kept[index] || (network.addresses?.length ? firstFree(network, taken) : ''),
  );
}

const exhausted = ({ name, groupName }: MachineRequest): Finding => ({
  code: 'ADDRESS_POOL_EXHAUSTED',
  severity: 'error',
  subject: machineSubject(name),
  message: `machine.networks of ${groupName} has no free address left for ${name}.`,
  fix: 'Add addresses. A machine that replaces another needs one more than the group has machines.',
});

/** The fixed address of each of the machine's `networks`, or nothing for one that has no pool. Once given, it is kept. */
export async function fixedAddresses(context: Pools, request: MachineRequest): Promise<(FixedAddress | undefined)[]> {
  const chosen = assign(context, request, takenIn(context));
  if (chosen.includes(undefined)) throw new SlipwayError(exhausted(request).message, exhausted(request));
  if (chosen.some(Boolean)) await context.remember(keyOf(request.name), chosen.join(','));
  return (request.group.machine.networks ?? []).map(({ prefixLength, gateway, nameservers }, index) => {
    const address = chosen[index];
    if (!address) return undefined;
    return { address, prefixLength: prefixLength ?? (familyOf(address) === 'ipv4' ? 24 : 64), gateway, nameservers };
  });
}

/** Pools that are too small for the machines to come, and gateways that those could not reach. */
export function addressFindings(context: Pools): Finding[] {
  const taken = takenIn(context);
  const findings = new Map<string, Finding>();
  for (const request of madeRequests(context).filter(({ identity, leaving }) => !identity && !leaving)) {
    const { groupName, group } = request;
    const chosen = assign(context, request, taken);
    if (chosen.includes(undefined) && !findings.has(groupName)) findings.set(groupName, exhausted(request));
    for (const [index, { gateway, prefixLength }] of (group.machine.networks ?? []).entries()) {
      const address = chosen[index];
      if (!address || !gateway) continue;
      const longest = familyOf(address) === 'ipv4' ? 32 : 128;
      const subnet = `${address}/${prefixLength ?? (longest === 32 ? 24 : 64)}`;
      if ((prefixLength ?? 0) <= longest && contains(subnet, gateway)) continue;
      findings.set(`${groupName} ${index}`, {
        code: 'ADDRESS_POOL_INVALID',
        severity: 'error',
        subject: { kind: 'Group', name: groupName },
        message: `The gateway ${gateway} of ${groupName} is not on the subnet of ${subnet}.`,
        fix: 'Correct gateway, prefixLength or addresses under machine.networks.',
      });
    }
  }
  return [...findings.values()];
}

/** Whether something already holds the floating address of a cluster that has no control plane yet. */
export async function endpointFindings(context: Pools, signal: AbortSignal): Promise<Finding[]> {
  const { spec, metadata } = context.cluster;
  const address = floatingAddress(spec);
  if (!address || context.requests().some(({ role, identity }) => role === 'control-plane' && identity)) return [];
  const answers = await Promise.all(
    [6443, 22, 443].map((port) =>
      dialDirectly(address, port, within(signal, PROBE_MS)).then(
        (socket) => (socket.destroy(), { port, open: true }),
        (error: unknown) => (codeOf(error) === 'ECONNREFUSED' ? { port, open: false } : undefined),
      ),
    ),
  );
  signal.throwIfAborted();
  const answer = answers.find((each) => each?.open) ?? answers.find(Boolean);
  if (!answer) return [];
  return [
    {
      code: 'FLOATING_ADDRESS_IN_USE',
      // A refusal may also come from a firewall on the way.
      severity: answer.open ? 'error' : 'warning',
      subject: clusterSubject(metadata.name),
      message: answer.open
        ? `The floating address ${address} is in use: something answers on its port ${answer.port}.`
        : `The floating address ${address} may be in use: something refuses connections to it.`,
      fix: 'Choose a free address outside the DHCP range.',
    },
  ];
}
